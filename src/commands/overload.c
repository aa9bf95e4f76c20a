#include "commands/overload.h"

#include "base/clock.h"
#include "base/machine.h"
#include "commands/transaction.h"

#include <inttypes.h>

enum {
    /* While more than this of one request is coming in, it is not waiting. */
    UPLOAD_BYTES = 64 * KIB,
};

/* Room for the largest request. */
#define LEAST_AUTOMATIC_LIMIT (2 * GIB)

#define SHED_CODE "OVERLOADED"
#define SHED_REPLY BYTES("-" SHED_CODE " not run: max-queue-delay\r\n")

void overload_note_read(struct client *client, bool had_requests)
{
    const struct connection *connection = &client->connection;
    int64_t now_ns = clock_steady_ns();
    if (!client->unread_ns)
        client->unread_ns = now_ns;
    if (!had_requests || !client->arrived_ns)
        client->arrived_ns = client->unread_ns;
    /* An I/O thread tells for itself when it has emptied the socket. */
    if ((!connection->readable && !connection->loan.hand) ||
        (!had_requests && connection->unparsed.length > UPLOAD_BYTES))
        client->unread_ns = now_ns;
}

static bool is_exempt(const struct client *client)
{
    return client->resumed || client->is_admin || client->is_never_shed;
}

/* A command that sets the connection's state is never shed, nor one that is only queued: what follows would
 * run in another sense than was meant. Nor is one that has begun. */
bool overload_may_shed(const struct call *call)
{
    const struct client *client = call->client;
    unsigned own = call->known->command.flags;
    if (is_exempt(client) || (client->transaction.open && !(own & COMMAND_IMMEDIATE)))
        return false;
    unsigned flags = own | (client->transaction.open ? transaction_flags_to_run(call) : 0);
    return overload_sheds(flags);
}

void overload_shed(struct call *call)
{
    reply_raw(call->reply, SHED_REPLY);
    call->instance->counts.shed++;
}

bool overload_may_shed_many(const struct instance *instance, const struct client *client)
{
    return !client->modes && !client->transaction.open && !is_exempt(client) &&
           !client_needs_password(instance, client) && overload_is_late(instance, client, clock_steady_ns());
}

void overload_shed_many(struct instance *instance, struct client *client, size_t count)
{
    if (count == 0)
        return;
    struct buffer *output = &client->connection.reply.buffer;
    char *end = buffer_reserve(output, count * SHED_REPLY.length);
    for (size_t i = 0; i < count; i++)
        end = bytes_copy(end, SHED_REPLY);
    buffer_commit(output, end);
    instance->counts.shed += count;
    instance_count_errors(instance, (struct error_count){SHED_CODE, count});
    client_has_output(instance, client, false);
}

static enum status turn_away(struct instance *instance, struct client *client)
{
    instance->counts.rejected_connections++;
    client_close_soon(instance, client);
    return reply_error(&client->connection.reply, "ERR max number of clients reached");
}

/* One that has not shown itself to be an operator gives way, so that idle applications cannot take them all.
 */
bool overload_take_spare(struct instance *instance, struct client *client)
{
    size_t open_count = 0;
    struct client *unproven = NULL;
    for (struct link *link = instance->spares.last; link; link = link->previous) {
        struct client *other = LINK_OWNER(link, struct client, in_spares);
        open_count += !other->closing;
        unproven = other->closing || other->is_admin || other->has_operated ? unproven : other;
    }
    if (instance->spares.length == SPARE_DESCRIPTORS || (open_count == SPARE_CLIENTS && !unproven))
        return false;
    if (open_count == SPARE_CLIENTS)
        turn_away(instance, unproven);
    chain_append(&instance->spares, &client->in_spares);
    client->modes |= MODE_SPARE;
    return true;
}

enum status overload_check_spare(struct call *call)
{
    struct instance *instance = call->instance;
    struct client *client = call->client;
    unsigned flags = call->known->command.flags;
    if (overload_regular_clients(instance) < (size_t)instance->settings.maxclients) {
        chain_exclude(&instance->spares, &client->in_spares);
        client->modes &= ~(unsigned)MODE_SPARE;
        return STATUS_OK;
    }
    bool is_for_applications = overload_sheds(flags) || flags & (COMMAND_PUBSUB | COMMAND_BLOCKING);
    if (!client->is_admin && !(flags & COMMAND_NO_AUTH) &&
        (is_for_applications || !client_may_operate(instance, client)))
        return turn_away(instance, client);
    client->has_operated |= (flags & COMMAND_ADMIN) != 0;
    return STATUS_OK;
}

void overload_check_large_input(struct instance *instance, struct client *client, size_t bytes)
{
    bool is_over_limit = bytes > (uint64_t)instance->settings.client_query_buffer_limit;
    /* A buffer grows by being copied to one that is half as large again. */
    if (!is_over_limit && (memory_can_take(bytes + bytes / 2) || client->modes & MODE_UPSTREAM))
        return;
    notice(NOTICE_WARNING, "Client %" PRIu64 " is disconnected: its input is over %s", client->id,
           is_over_limit ? "client-query-buffer-limit" : "the memory that is left");
    instance->counts.input_limit_closes++;
    client_kill(instance, client);
}

void overload_evict(struct instance *instance)
{
    while (overload_lacks_memory(instance)) {
        struct client *largest = LINK_OWNER(instance->clients.first, struct client, in_all);
        FOR_EACH_CLIENT (client, instance) {
            overload_count(instance, client);
            largest = client->counted_bytes > largest->counted_bytes ? client : largest;
        }
        if (!overload_lacks_memory(instance))
            return;
        notice(NOTICE_WARNING,
               "Client %" PRIu64
               " is disconnected: it holds %zu bytes, the most, and all together are over %s",
               largest->id, largest->counted_bytes,
               instance->client_bytes > instance->client_bytes_limit ? "maxmemory-clients"
                                                                     : "the memory that is left");
        instance->counts.evicted_clients++;
        client_kill(instance, largest);
        overload_count(instance, largest);
    }
}

bool overload_read_limit(const struct settings *settings, size_t *bytes, struct failure *failure)
{
    size_t machine = machine_memory_bytes();
    struct bytes text = bytes_of(settings->maxmemory_clients);
    *bytes = MAX(machine / 4, LEAST_AUTOMATIC_LIMIT);
    if (bytes_is(text, "auto"))
        return true;

    /* By the rules of the other settings, one of which lends its room. */
    bool is_share = text.length > 0 && text.data[text.length - 1] == '%';
    const struct setting form = {.type = is_share ? SETTING_INTEGER : SETTING_SIZE,
                                 .offset = offsetof(struct settings, port),
                                 .most = is_share ? 100 : INT64_MAX};
    struct settings room;
    if (!setting_set(&form, &room, bytes_head(text, text.length - is_share), failure))
        return failure_set(failure, "maxmemory-clients takes a size, a percentage, auto, or 0 for no limit");
    *bytes = (size_t)room.port *
             (is_share ? (settings->maxmemory ? (size_t)settings->maxmemory : machine) / 100 : 1);
    *bytes = room.port ? *bytes : SIZE_MAX;
    return true;
}

void overload_apply_settings(struct instance *instance)
{
    bool valid =
        overload_read_limit(&instance->settings, &instance->client_bytes_limit, &(struct failure){0});
    ASSERT(valid);
    /* The times are not kept while there is no limit. */
    bool sheds = instance->settings.max_queue_delay > 0;
    if (sheds && !(instance->concerns & CONCERN_DELAY)) {
        FOR_EACH_CLIENT (client, instance)
            client->arrived_ns = client->unread_ns = 0;
        instance->polled_ns = clock_steady_ns();
    }
    instance_set_concern(instance, CONCERN_DELAY, sheds);
}
