#include "server/migrate.h"

#include "commands/blocking.h"
#include "commands/cold_gate.h"
#include "commands/transit.h"
#include "rdb/writer.h"
#include "server/server.h"
#include "table/depot.h"

enum {
    DEFAULT_TIMEOUT_MS = 1000,
    IDLE_CONNECTION_MS = 10 * 1000,
};

struct migrate_options {
    int64_t port, database, timeout_ms;
    bool copies, replaces;
    const struct bytes *credentials;
    size_t credential_count;
};

static enum status parse_options(struct call *call, struct migrate_options *options)
{
    for (size_t i = 6; i < call->count; i++) {
        size_t following = call_is(call, i, "auth") ? 1 : call_is(call, i, "auth2") ? 2 : 0;
        if (following > 0 && i + following < call->count) {
            options->credentials = &call->args[i + 1];
            options->credential_count = following;
            i += following;
        } else if (call_is(call, i, "copy")) {
            options->copies = true;
        } else if (call_is(call, i, "replace")) {
            options->replaces = true;
        } else if (!call_is(call, i, "keys")) {
            return STATUS_SYNTAX;
        } else if (call->args[3].length > 0) {
            return reply_error(call->reply,
                               "ERR When using MIGRATE KEYS option, the key argument must be set to "
                               "the empty string");
        } else {
            break;
        }
    }
    TRY(call_integer(call, 5, &options->timeout_ms));
    TRY(call_integer(call, 4, &options->database));
    return call_integer_between(call, 2, 0, UINT16_MAX, &options->port);
}

static struct courier_route route_of(const struct call *call, const struct migrate_options *options)
{
    struct reply greeting = {0};
    if (options->credentials) {
        reply_array(&greeting, 1 + options->credential_count);
        reply_text(&greeting, "AUTH");
        for (size_t i = 0; i < options->credential_count; i++)
            reply_bulk(&greeting, options->credentials[i]);
    }
    reply_array(&greeting, 2);
    reply_text(&greeting, "SELECT");
    reply_bulk_integer(&greeting, options->database);
    return (struct courier_route){bytes_duplicate(call->args[1]), (unsigned)options->port, greeting.buffer,
                                  options->credentials ? 2 : 1};
}

static void write_restore(struct reply *request, const struct store *store, const struct key *key,
                          bool replaces)
{
    int64_t deadline_ms = store_deadline_ms(key);
    struct buffer payload = {0};
    rdb_write_payload(&payload, key);
    reply_array(request, 4 + (size_t)replaces);
    reply_text(request, "RESTORE");
    reply_bulk(request, key->name);
    reply_bulk_integer(request, deadline_ms == DEADLINE_NONE ? 0 : MAX(deadline_ms - store->now_ms, 1));
    reply_bulk(request, buffer_bytes(&payload));
    if (replaces)
        reply_text(request, "REPLACE");
    buffer_free(&payload);
}

static void pack(struct call *call, struct migrate *migrate, const struct migrate_options *options)
{
    struct key_range keys = command_counted_keys(&call->known->command, call->args, call->count);
    struct reply requests = {0};
    for (size_t at = keys.first; at < keys.first + keys.count; at++) {
        struct key *key = call_key(call, at);
        if (store_read(call->store, key) != TYPE_NONE && transit_add(call->instance, key->name)) {
            write_restore(&requests, call->store, key, options->replaces);
            VECTOR_PUSH(&migrate->sent, at);
        }
    }
    migrate->courier.requests = requests.buffer;
    migrate->courier.request_count = migrate->sent.count;
    migrate->courier.timeout_ms = options->timeout_ms > 0 ? options->timeout_ms : DEFAULT_TIMEOUT_MS;
}

static void end(struct instance *instance, struct migrate *migrate)
{
    transit_end(instance);
    courier_forget_job(&migrate->courier);
    VECTOR_FREE(&migrate->sent);
    migrate->client_id = 0;
    migrate->used_ms = instance->store->now_ms;
}

/* A key is deleted only if the other server has said that it has it. */
static enum status conclude(struct call *call, const struct migrate *migrate,
                            const struct migrate_options *options)
{
    const struct courier *courier = &migrate->courier;
    if (call->instance->concerns & CONCERN_COLD && call->client->blocked)
        TRY(cold_gate(call));
    for (size_t i = 0; i < courier->accepted.length && !options->copies; i++) {
        if (courier->accepted.data[i])
            store_delete(call->store, call_key(call, migrate->sent.items[i]));
    }
    return courier->failure.message[0] ? reply_error(call->reply, "%s", courier->failure.message)
                                       : reply_ok(call->reply);
}

static enum status migrate_command(struct call *call)
{
    struct migrate *migrate = &server_of(call)->migrate;
    struct migrate_options options = {0};
    TRY(parse_options(call, &options));
    if (migrate->client_id)
        return migrate->client_id == call->client->id ? conclude(call, migrate, &options) : STATUS_NOT_YET;

    pack(call, migrate, &options);
    /* What was read in place of a damaged cold row must not be sent. */
    bool is_damaged = call->instance->concerns & CONCERN_COLD && call->store->depot->faulted;
    if (is_damaged || migrate->sent.count == 0) {
        end(call->instance, migrate);
        return is_damaged ? STATUS_COLD_FAILED : reply_simple(call->reply, "NOKEY");
    }
    courier_set_route(&migrate->courier, route_of(call, &options));
    if (call->may_wait) {
        migrate->client_id = call->client->id;
        worker_start(WORKER_MIGRATE, &migrate->courier);
        return call_await_job(call);
    }
    courier_run(&migrate->courier);
    enum status status = conclude(call, migrate, &options);
    end(call->instance, migrate);
    return status;
}

/* NULL if it has gone, in which case its keys stay. */
static struct client *waiting_client(const struct instance *instance, uint64_t id)
{
    for (struct link *link = instance->waiting[WAIT_JOB].first; link; link = link->next) {
        struct client *client = LINK_OWNER(link, struct client, in_waiting);
        if (client->id == id)
            return client;
    }
    return NULL;
}

void migrate_advance(const struct call *outer)
{
    struct instance *instance = outer->instance;
    struct migrate *migrate = &server_of(outer)->migrate;
    if (!migrate->client_id) {
        if (migrate->courier.route.host && outer->store->now_ms - migrate->used_ms > IDLE_CONNECTION_MS)
            courier_hang_up(&migrate->courier);
        return;
    }
    if ((worker_is_busy(WORKER_MIGRATE) && !worker_collect(WORKER_MIGRATE)) ||
        instance->concerns & CONCERN_PAUSE)
        return;
    /* Those who waited go before this client's next command, which may be another MIGRATE. */
    instance_wake_all(instance, WAIT_PAUSE);
    struct client *client = waiting_client(instance, migrate->client_id);
    if (!client || blocking_resume(outer, client))
        end(instance, migrate);
}

void migrate_close(struct server *server)
{
    struct migrate *migrate = &server->migrate;
    migrate->courier.cancelled = true;
    worker_await(WORKER_MIGRATE);
    if (migrate->client_id)
        end(&server->instance, migrate);
    courier_hang_up(&migrate->courier);
}

static const struct command COMMANDS[] = {
    {"migrate",
     migrate_command,
     -6,
     COMMAND_WRITE | COMMAND_DANGEROUS,
     {.keyword = KEYWORD_KEYS, .keyword_from = -2},
     "host port key|\"\" db milliseconds [COPY] [REPLACE] [AUTH password|AUTH2 user password] [KEYS key [key "
     "...]]",
     "Moves keys to another server, which may be a Redis."},
    {0},
};

const struct command_family migrate_commands = {"generic", "keyspace", COMMANDS};
