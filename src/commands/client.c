/* CLIENT: naming, listing, pausing and closing connections. */
#include "commands/client.h"

#include "commands/blocking.h"
#include "commands/families.h"
#include "commands/tracking.h"
#include "commands/transaction.h"

#include <inttypes.h>

/* So that CLIENT LIST can be split at spaces and lines. */
static bool is_one_word(struct bytes text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] < '!' || text.data[i] > '~')
            return false;
    }
    return true;
}

static void set_label(char **label, struct bytes text)
{
    memory_free(*label);
    *label = text.length ? bytes_duplicate(text) : NULL;
}

static const char *label_or_nothing(const char *label)
{
    return label ? label : "";
}

enum status client_check_name(struct call *call, struct bytes name)
{
    if (is_one_word(name))
        return STATUS_OK;
    return reply_error(call->reply,
                       "ERR Client names cannot contain spaces, newlines or special characters.");
}

void client_set_name(struct client *client, struct bytes name)
{
    set_label(&client->name, name);
}

static enum status client_setname(struct call *call)
{
    TRY(client_check_name(call, call->args[2]));
    client_set_name(call->client, call->args[2]);
    return reply_ok(call->reply);
}

static enum status client_getname(struct call *call)
{
    return call->client->name ? reply_text(call->reply, call->client->name) : reply_null(call->reply);
}

static enum status client_setinfo(struct call *call)
{
    bool is_name = call_is(call, 2, "lib-name");
    if (!is_name && !call_is(call, 2, "lib-ver"))
        return reply_error(call->reply, "ERR Unrecognized option '%.*s'", SHOWN(call->args[2]));
    if (!is_one_word(call->args[3]))
        return reply_error(call->reply, "ERR %.*s cannot contain spaces, newlines or special characters.",
                           SHOWN(call->args[2]));
    set_label(is_name ? &call->client->library_name : &call->client->library_version, call->args[3]);
    return reply_ok(call->reply);
}

static enum status client_id(struct call *call)
{
    return reply_integer(call->reply, (int64_t)call->client->id);
}

static void describe_flags(struct store *store, const struct client *client, struct buffer *text)
{
    const struct {
        char letter;
        bool applies;
    } flags[] = {
        {'O', client->modes & MODE_MONITOR},
        {'S', client->modes & MODE_REPLICA},
        {'M', client->modes & MODE_UPSTREAM},
        {'P', client->modes & MODE_SUBSCRIBED},
        {'x', client->transaction.open},
        {'b', client->wait != WAIT_NONE},
        {'t', client->tracker},
        {'R', client->tracker && client->tracker->told_of_break},
        {'B', client->tracker && client->tracker->options & TRACKS_BCAST},
        {'d', transaction_is_stale(store, &client->transaction)},
        {'c', client->closing},
        {'U', connection_is_unix(&client->connection)},
        {'e', client->no_evict},
        {'T', client->no_touch},
    };
    size_t start = text->length;
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (flags[i].applies)
            buffer_append_byte(text, flags[i].letter);
    }
    if (text->length == start)
        buffer_append_byte(text, 'N');
}

void client_describe(struct store *store, const struct client *client, struct buffer *text)
{
    int64_t now_ms = store->now_ms;
    const struct connection *connection = &client->connection;
    const struct transaction *transaction = &client->transaction;
    char peer[ADDRESS_TEXT_SIZE], local[ADDRESS_TEXT_SIZE];
    connection_address(connection, false, peer);
    connection_address(connection, true, local);
    buffer_printf(text,
                  "id=%" PRIu64 " addr=%s laddr=%s fd=%d name=%s age=%" PRId64 " idle=%" PRId64 " flags=",
                  client->id, peer, local, connection->fd, label_or_nothing(client->name),
                  (now_ms - client->created_ms) / 1000, (now_ms - client->active_ms) / 1000);
    describe_flags(store, client, text);
    buffer_printf(text, " db=%u sub=%zu psub=%zu ssub=%zu multi=%td", client->database,
                  client->subscriptions[TOPIC_CHANNEL].length, client->subscriptions[TOPIC_PATTERN].length,
                  client->subscriptions[TOPIC_SHARD].length,
                  transaction->open ? (ptrdiff_t)transaction->count : -1);
    buffer_printf(text,
                  " qbuf=%zu qbuf-free=%zu argv-mem=%zu multi-mem=%zu rbs=%zu rbp=%zu obl=%zu oll=%zu "
                  "omem=%zu tot-mem=%zu",
                  connection->unparsed.length, connection->input.capacity - connection->input.length,
                  blocking_memory(client), transaction->commands.length, connection->reply.buffer.capacity,
                  connection->reply.buffer.capacity, reply_length(&connection->reply),
                  connection->parts.chain.length, connection_unsent(connection), client_memory(client));
    buffer_printf(text, " events=%s cmd=%s user=%s redir=%" PRId64 " resp=%d lib-name=%s lib-ver=%s\n",
                  connection->congested ? "rw" : "r",
                  client->last_command ? client->last_command->name : "NULL", client_user_name(client),
                  client_redirect_id(client), connection->reply.resp3 ? 3 : 2,
                  label_or_nothing(client->library_name), label_or_nothing(client->library_version));
}

/* What CLIENT LIST and CLIENT KILL pick clients by. Zeroed, it picks all. */
struct filter {
    bool by_class;
    enum client_class class;
    uint64_t id;
    struct bytes address, local_address;
    const char *user;
};

static enum status parse_class(struct call *call, size_t index, struct filter *filter)
{
    filter->by_class = true;
    if (call_is(call, index, "normal"))
        filter->class = CLIENT_NORMAL;
    else if (call_is(call, index, "pubsub"))
        filter->class = CLIENT_PUBSUB;
    else if (call_is(call, index, "replica") || call_is(call, index, "slave"))
        filter->class = CLIENT_REPLICA;
    else if (call_is(call, index, "master"))
        filter->class = CLIENT_CLASSES;
    else
        return reply_error(call->reply, "ERR Unknown client type '%.*s'", SHOWN(call->args[index]));
    return STATUS_OK;
}

static bool has_address(const struct client *client, bool local, struct bytes wanted)
{
    char address[ADDRESS_TEXT_SIZE];
    if (wanted.data)
        connection_address(&client->connection, local, address);
    return !wanted.data || bytes_equal(bytes_of(address), wanted);
}

static bool passes(const struct filter *filter, const struct client *client)
{
    return !client->connection.broken && (!filter->by_class || client_class(client) == filter->class) &&
           (!filter->id || client->id == filter->id) && has_address(client, false, filter->address) &&
           has_address(client, true, filter->local_address) &&
           (!filter->user ||
            (strcmp(client_user_name(client), filter->user) == 0 && !(client->modes & MODE_UPSTREAM)));
}

static void describe_all(struct call *call, const struct filter *filter, struct buffer *text)
{
    FOR_EACH_CLIENT (client, call->instance) {
        if (passes(filter, client))
            client_describe(call->store, client, text);
    }
}

static enum status client_info(struct call *call)
{
    struct buffer text = {0};
    client_describe(call->store, call->client, &text);
    return reply_report(call->reply, &text);
}

static enum status client_list_by_id(struct call *call)
{
    int64_t id;
    for (size_t i = 3; i < call->count; i++) {
        if (!bytes_to_i64(call->args[i], &id))
            return reply_error(call->reply, "ERR Invalid client ID");
    }
    struct buffer text = {0};
    for (size_t i = 3; i < call->count; i++) {
        if (bytes_to_i64(call->args[i], &id) && id > 0)
            describe_all(call, &(struct filter){.id = (uint64_t)id}, &text);
    }
    return reply_report(call->reply, &text);
}

static enum status client_list(struct call *call)
{
    struct filter filter = {0};
    if (call->count > 3 && call_is(call, 2, "id"))
        return client_list_by_id(call);
    if (call->count == 4 && call_is(call, 2, "type"))
        TRY(parse_class(call, 3, &filter));
    else if (call->count > 2)
        return STATUS_SYNTAX;
    struct buffer text = {0};
    describe_all(call, &filter, &text);
    return reply_report(call->reply, &text);
}

static enum status parse_kill_option(struct call *call, size_t index, struct filter *filter,
                                     bool *spares_caller)
{
    struct bytes value = call->args[index + 1];
    int64_t id;
    if (call_is(call, index, "id")) {
        if (!bytes_to_i64(value, &id) || id < 1)
            return reply_error(call->reply, "ERR client-id should be greater than 0");
        filter->id = (uint64_t)id;
    } else if (call_is(call, index, "type")) {
        return parse_class(call, index + 1, filter);
    } else if (call_is(call, index, "addr")) {
        filter->address = value;
    } else if (call_is(call, index, "laddr")) {
        filter->local_address = value;
    } else if (call_is(call, index, "user")) {
        const struct acl_user *user = access_find_user(&call->instance->access, value);
        if (!user)
            return reply_error(call->reply, "ERR No such user '%.*s'", SHOWN(value));
        filter->user = user->name;
    } else if (call_is(call, index, "skipme") && (bytes_is(value, "yes") || bytes_is(value, "no"))) {
        *spares_caller = bytes_is(value, "yes");
    } else {
        return STATUS_SYNTAX;
    }
    return STATUS_OK;
}

static enum status client_kill_command(struct call *call)
{
    bool is_old_form = call->count == 3, spares_caller = !is_old_form;
    struct filter filter = {.address = is_old_form ? call->args[2] : (struct bytes){0}};
    for (size_t i = 2; !is_old_form && i < call->count; i += 2)
        TRY(i + 1 < call->count ? parse_kill_option(call, i, &filter, &spares_caller) : STATUS_SYNTAX);

    int64_t killed = 0;
    FOR_EACH_CLIENT (client, call->instance) {
        if (!passes(&filter, client) || (client == call->client && spares_caller))
            continue;
        (client == call->client ? client_close_soon : client_kill)(call->instance, client);
        killed++;
    }
    if (!is_old_form)
        return reply_integer(call->reply, killed);
    return killed ? reply_ok(call->reply) : reply_error(call->reply, "ERR No such client");
}

static enum status client_pause(struct call *call)
{
    struct instance *instance = call->instance;
    int64_t timeout_ms;
    if (call->count > 4)
        return STATUS_BAD_SUBCOMMAND;
    bool pauses_reads = call->count == 3 || call_is(call, 3, "all");
    if (!pauses_reads && !call_is(call, 3, "write"))
        return reply_error(call->reply, "ERR CLIENT PAUSE mode must be WRITE or ALL");
    TRY(call_timeout_ms(call, 2, &timeout_ms));

    /* A pause that is in force is made neither shorter nor milder. */
    int64_t end_us = deadline_us_after(timeout_ms);
    instance->pause_end_us = MAX(instance->pause_end_us, end_us);
    instance->pauses_reads |= pauses_reads;
    instance->store->paused = true;
    instance_set_concern(instance, CONCERN_PAUSE, true);
    return reply_ok(call->reply);
}

static enum status client_unpause(struct call *call)
{
    instance_unpause(call->instance);
    return reply_ok(call->reply);
}

static enum status client_unblock(struct call *call)
{
    if (call->count > 4)
        return STATUS_BAD_SUBCOMMAND;
    bool fails = call->count == 4 && call_is(call, 3, "error");
    if (call->count == 4 && !fails && !call_is(call, 3, "timeout"))
        return reply_error(call->reply, "ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR");
    int64_t id;
    TRY(call_integer(call, 2, &id));
    FOR_EACH_CLIENT (client, call->instance) {
        if (client->id == (uint64_t)id && client_is_blocked(client)) {
            blocking_interrupt(call, client, fails ? "UNBLOCKED client unblocked via CLIENT UNBLOCK" : NULL);
            return reply_integer(call->reply, 1);
        }
    }
    return reply_integer(call->reply, 0);
}

static enum status client_reply(struct call *call)
{
    unsigned *modes = &call->client->modes;
    /* EXEC's reply has an element for each command, or it could not be read. */
    if (!call->may_wait)
        return reply_error(call->reply, "ERR Command not allowed inside a transaction");
    if (call_is(call, 2, "on"))
        *modes &= ~(unsigned)(MODE_REPLY_OFF | MODE_SKIP_REPLY);
    else if (call_is(call, 2, "off"))
        *modes |= MODE_REPLY_OFF;
    else if (call_is(call, 2, "skip"))
        *modes |= MODE_SKIP_REPLY | MODE_SKIP_NEXT_REPLY;
    else
        return STATUS_SYNTAX;
    return reply_ok(call->reply);
}

static enum status set_switch(struct call *call, bool *place)
{
    if (!call_is(call, 2, "on") && !call_is(call, 2, "off"))
        return STATUS_SYNTAX;
    *place = call_is(call, 2, "on");
    return reply_ok(call->reply);
}

static enum status client_no_evict(struct call *call)
{
    return set_switch(call, &call->client->no_evict);
}

static enum status client_no_touch(struct call *call)
{
    return set_switch(call, &call->client->no_touch);
}

enum {
    OWN = COMMAND_NOSCRIPT | COMMAND_ANYTIME
};

static const struct command SUBCOMMANDS[] = {
    {"id", client_id, 2, OWN, NO_KEYS, "", "Tells this connection's number."},
    {"info", client_info, 2, OWN, NO_KEYS, "", "Describes this connection."},
    {"getname", client_getname, 2, OWN, NO_KEYS, "", "Tells this connection's name."},
    {"setname", client_setname, 3, OWN, NO_KEYS, "name", "Names this connection."},
    {"setinfo", client_setinfo, 4, OWN, NO_KEYS, "LIB-NAME name|LIB-VER version",
     "Notes which library is calling."},
    {"list", client_list, -2, COMMAND_OPERATES, NO_KEYS, "[TYPE type|ID id [id ...]]",
     "Describes connections."},
    {"kill", client_kill_command, -3, COMMAND_OPERATES, NO_KEYS,
     "ip:port|[ID id] [TYPE type] [USER name] [ADDR ip:port] [LADDR ip:port] [SKIPME yes|no]",
     "Closes connections."},
    {"pause", client_pause, -3, COMMAND_OPERATES, NO_KEYS, "milliseconds [WRITE|ALL]",
     "Holds back all commands, or those that write."},
    {"unpause", client_unpause, 2, COMMAND_OPERATES, NO_KEYS, "", "Ends a pause."},
    {"unblock", client_unblock, -3, COMMAND_OPERATES, NO_KEYS, "id [TIMEOUT|ERROR]",
     "Ends the wait of a blocked connection."},
    {"reply", client_reply, 3, OWN, NO_KEYS, "ON|OFF|SKIP",
     "Turns this connection's replies on or off, or drops the next."},
    {"no-evict", client_no_evict, 3, COMMAND_OPERATES, NO_KEYS, "ON|OFF",
     "Exempts this connection from maxmemory-clients."},
    {"no-touch", client_no_touch, 3, OWN, NO_KEYS, "ON|OFF",
     "Keeps this connection's commands, but for TOUCH, from counting as a use of their keys."},
    {"getredir", client_getredir, 2, OWN, NO_KEYS, "",
     "Tells to which connection this one's invalidations go."},
    {"tracking", client_tracking, -3, OWN, NO_KEYS,
     "ON|OFF [REDIRECT id] [BCAST] [PREFIX prefix ...] [OPTIN|OPTOUT] [NOLOOP]",
     "Has this connection told when keys that it may have cached change."},
    {"caching", client_caching, 3, OWN, NO_KEYS, "YES|NO",
     "Says whether the keys of the next command are tracked."},
    {"trackinginfo", client_trackinginfo, 2, OWN, NO_KEYS, "", "Tells how this connection tracks keys."},
    {0},
};

static const struct command COMMANDS[] = {
    {"client", NULL, -2, 0, NO_KEYS, "subcommand ...", "Manages connections.", SUBCOMMANDS},
    {0},
};

const struct command_family client_commands = {"connection", "connection", COMMANDS};
