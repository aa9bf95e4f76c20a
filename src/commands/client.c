/* CLIENT: naming, listing and closing connections. */
#include "commands/client.h"

#include "commands/families.h"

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

static void describe_flags(const struct client *client, struct buffer *text)
{
    size_t start = text->length;
    if (client->transaction.open)
        buffer_append_byte(text, 'x');
    if (client->wait != WAIT_NONE)
        buffer_append_byte(text, 'b');
    if (client->closing)
        buffer_append_byte(text, 'c');
    if (text->length == start)
        buffer_append_byte(text, 'N');
}

static void describe(const struct client *client, int64_t now_ms, struct buffer *text)
{
    const struct connection *connection = &client->connection;
    const struct transaction *transaction = &client->transaction;
    char peer[ADDRESS_TEXT_SIZE], local[ADDRESS_TEXT_SIZE];
    connection_address(connection, false, peer);
    connection_address(connection, true, local);
    buffer_printf(text,
                  "id=%" PRIu64 " addr=%s laddr=%s fd=%d name=%s age=%" PRId64 " idle=%" PRId64 " flags=",
                  client->id, peer, local, connection->fd, label_or_nothing(client->name),
                  (now_ms - client->created_ms) / 1000, (now_ms - client->active_ms) / 1000);
    describe_flags(client, text);
    buffer_printf(text, " db=%u sub=0 psub=0 ssub=0 multi=%td", client->database,
                  transaction->open ? (ptrdiff_t)transaction->count : -1);
    buffer_printf(
        text,
        " qbuf=%zu qbuf-free=%zu argv-mem=0 multi-mem=%zu rbs=%zu rbp=%zu obl=0 oll=0 omem=%zu tot-mem=%zu",
        connection->unparsed.length, connection->input.capacity - connection->input.length,
        transaction->commands.length, connection->reply.buffer.capacity, connection->reply.buffer.capacity,
        connection_unsent(connection), client_memory(client));
    buffer_printf(text, " events=%s cmd=%s user=default redir=-1 resp=%d lib-name=%s lib-ver=%s\n",
                  connection->congested ? "rw" : "r",
                  client->last_command ? client->last_command->name : "NULL", connection->reply.resp3 ? 3 : 2,
                  label_or_nothing(client->library_name), label_or_nothing(client->library_version));
}

/* What CLIENT LIST and CLIENT KILL pick clients by. Zeroed, it picks all. */
struct filter {
    bool by_class;
    enum client_class class; /* CLIENT_CLASSES for one that no client has */
    uint64_t id;
    struct bytes address, local_address;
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
           has_address(client, true, filter->local_address);
}

static void describe_all(struct call *call, const struct filter *filter, struct buffer *text)
{
    FOR_EACH_CLIENT (client, call->instance) {
        if (passes(filter, client))
            describe(client, call->store->now_ms, text);
    }
}

static enum status reply_and_free(struct reply *reply, struct buffer *text)
{
    reply_verbatim(reply, buffer_bytes(text));
    buffer_free(text);
    return STATUS_OK;
}

static enum status client_info(struct call *call)
{
    struct buffer text = {0};
    describe(call->client, call->store->now_ms, &text);
    return reply_and_free(call->reply, &text);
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
    return reply_and_free(call->reply, &text);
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
    return reply_and_free(call->reply, &text);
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
        if (!bytes_equal(value, BYTES("default")))
            return reply_error(call->reply, "ERR No such user '%.*s'", SHOWN(value));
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
    {0},
};

static const struct command COMMANDS[] = {
    {"client", NULL, -2, 0, NO_KEYS, "subcommand ...", "Manages connections.", SUBCOMMANDS},
    {0},
};

const struct command_family client_commands = {"connection", "connection", COMMANDS};
