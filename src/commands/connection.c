/* Commands on the caller's own connection. */
#include "commands/client.h"
#include "commands/families.h"

static enum status ping(struct call *call)
{
    if (call->count > 2)
        return STATUS_WRONG_ARITY;
    if (UNLIKELY(client_only_listens(call->client))) {
        reply_array(call->reply, 2);
        reply_text(call->reply, "pong");
        return reply_bulk(call->reply, call->count == 2 ? call->args[1] : BYTES(""));
    }
    return call->count == 2 ? reply_bulk(call->reply, call->args[1])
                            : reply_raw(call->reply, BYTES("+PONG\r\n"));
}

static enum status echo(struct call *call)
{
    return reply_bulk(call->reply, call->args[1]);
}

static enum status select_database(struct call *call)
{
    unsigned database;
    TRY(call_database(call, 1, &database));
    call->client->database = database;
    return reply_ok(call->reply);
}

static enum status auth(struct call *call)
{
    if (call->count > 3)
        return STATUS_SYNTAX;
    TRY(access_log_in(call, call->count == 3 ? call->args[1] : (struct bytes){0},
                      call->args[call->count - 1]));
    return reply_ok(call->reply);
}

static enum status reply_hello(struct call *call)
{
    struct reply *reply = call->reply;
    reply_map(reply, 7);
    reply_named_text(reply, "server", "redis");
    reply_named_text(reply, "version", REDIS_VERSION);
    reply_named_integer(reply, "proto", reply->resp3 ? 3 : 2);
    reply_named_integer(reply, "id", (int64_t)call->client->id);
    reply_named_text(reply, "mode", call->instance->routes.clustered ? "cluster" : "standalone");
    reply_named_text(reply, "role", call->instance->write_gate == STATUS_READ_ONLY ? "replica" : "master");
    reply_text(reply, "modules");
    return reply_array(reply, 0);
}

static enum status hello(struct call *call)
{
    int64_t version = call->reply->resp3 ? 3 : 2;
    if (call->count > 1 && !bytes_to_i64(call->args[1], &version))
        return reply_error(call->reply, "ERR Protocol version is not an integer or out of range");
    if (version != 2 && version != 3)
        return reply_error(call->reply, "NOPROTO unsupported protocol version");

    const struct bytes *credentials = NULL, *name = NULL;
    for (size_t i = 2; i < call->count; i++) {
        if (call_is(call, i, "auth") && i + 2 < call->count) {
            credentials = &call->args[i + 1];
            i += 2;
        } else if (call_is(call, i, "setname") && i + 1 < call->count) {
            name = &call->args[++i];
            TRY(client_check_name(call, *name));
        } else {
            return reply_error(call->reply, "ERR Syntax error in HELLO option '%.*s'", SHOWN(call->args[i]));
        }
    }
    if (credentials)
        TRY(access_log_in(call, credentials[0], credentials[1]));
    if (client_needs_password(call->instance, call->client))
        return reply_error(call->reply,
                           "NOAUTH HELLO must be called with the client already authenticated, otherwise "
                           "the HELLO <proto> AUTH <user> <pass> option can be used to authenticate the "
                           "client and select the RESP protocol version at the same time");
    if (name)
        client_set_name(call->client, *name);
    call->reply->resp3 = version == 3;
    return reply_hello(call);
}

static enum status quit(struct call *call)
{
    client_close_soon(call->instance, call->client);
    return reply_ok(call->reply);
}

static enum status reset(struct call *call)
{
    client_reset(call->instance, call->client);
    return reply_simple(call->reply, "RESET");
}

enum {
    OPEN_TO_ALL = COMMAND_NOSCRIPT | COMMAND_ANYTIME | COMMAND_FAST | COMMAND_NO_AUTH | COMMAND_ALLOW_BUSY,
    LEAVES = OPEN_TO_ALL | COMMAND_IMMEDIATE | COMMAND_WHILE_SUBSCRIBED,
};

static const struct command COMMANDS[] = {
    {"ping", ping, -1, COMMAND_FAST | COMMAND_WHILE_SUBSCRIBED, NO_KEYS, "[message]",
     "Answers PONG, or the message."},
    {"echo", echo, 2, COMMAND_ANYTIME | COMMAND_FAST, NO_KEYS, "message", "Answers the message."},
    {"select", select_database, 2, COMMAND_ANYTIME | COMMAND_FAST, NO_KEYS, "db",
     "Changes to another database."},
    {"auth", auth, -2, OPEN_TO_ALL, NO_KEYS, "[username] password", "Gives the password."},
    {"hello", hello, -1, OPEN_TO_ALL, NO_KEYS, "[protover [AUTH username password] [SETNAME name]]",
     "Chooses RESP2 or RESP3, and describes the server."},
    {"quit", quit, -1, LEAVES, NO_KEYS, "", "Closes the connection."},
    {"reset", reset, 1, LEAVES, NO_KEYS, "", "Makes the connection as it was when it opened."},
    {0},
};

const struct command_family connection_commands = {"connection", "connection", COMMANDS};
