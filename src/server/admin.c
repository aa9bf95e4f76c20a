/* TIME, SHUTDOWN and DEBUG. */
#include "base/clock.h"
#include "commands/script_gates.h"
#include "commands/scripts.h"
#include "server/server.h"

#include <unistd.h>

static enum status time_command(struct call *call)
{
    int64_t now_us = call->in_script ? script_time_us(call->instance) : clock_unix_us();
    reply_array(call->reply, 2);
    reply_bulk_integer(call->reply, now_us / 1000000);
    return reply_bulk_integer(call->reply, now_us % 1000000);
}

static enum status shutdown_command(struct call *call)
{
    enum final_snapshot snapshot = FINAL_IF_NEEDED;
    bool forced = false, now = false;
    if (call->count == 2 && call_is(call, 1, "abort"))
        return reply_error(call->reply, "ERR No shutdown in progress.");
    for (size_t i = 1; i < call->count; i++) {
        if (call_is(call, i, "save") && snapshot != FINAL_NEVER)
            snapshot = FINAL_ALWAYS;
        else if (call_is(call, i, "nosave") && snapshot != FINAL_ALWAYS)
            snapshot = FINAL_NEVER;
        else if (call_is(call, i, "force"))
            forced = true;
        else if (call_is(call, i, "now"))
            now = true;
        else
            return STATUS_SYNTAX;
    }

    if (call->instance->concerns & CONCERN_BUSY && snapshot != FINAL_NEVER)
        return script_reply_busy(call);

    struct server *server = server_of(call);
    notice(NOTICE_NORMAL, "A client asked for a shutdown");
    if (!server_request_stop(server, snapshot) && !(forced && server_request_stop(server, FINAL_NEVER)))
        return reply_error(call->reply, "ERR Errors trying to SHUTDOWN. Check logs.");
    if (now)
        server->replication.linger_until_ms = 0;
    return STATUS_OK;
}

static enum status debug_sleep(struct call *call)
{
    long double seconds;
    if (!bytes_to_long_double(call->args[2], &seconds) || seconds < 0 || seconds > 3600)
        return STATUS_NOT_FLOAT;
    usleep((useconds_t)(seconds * 1e6L));
    return reply_ok(call->reply);
}

static enum status debug_set_active_expire(struct call *call)
{
    int64_t expiring;
    TRY(call_integer(call, 2, &expiring));
    upkeep_set_expiring(call->store, expiring != 0);
    return reply_ok(call->reply);
}

static const struct command DEBUG_SUBCOMMANDS[] = {
    {"sleep", debug_sleep, 3, COMMAND_OPERATES, NO_KEYS, "seconds", "Stops the whole server for a while."},
    {"set-active-expire", debug_set_active_expire, 3, COMMAND_OPERATES, NO_KEYS, "0|1",
     "Turns the background removal of expired keys off or on."},
    {0},
};

static const struct command COMMANDS[] = {
    {"time", time_command, 1, COMMAND_ANYTIME | COMMAND_FAST, NO_KEYS, "", "Tells the server's Unix time."},
    {"shutdown", shutdown_command, -1, COMMAND_OPERATES | COMMAND_NO_MULTI | COMMAND_ALLOW_BUSY, NO_KEYS,
     "[NOSAVE|SAVE] [NOW] [FORCE]", "Syncs the log and stops the server."},
    {"debug", NULL, -2, COMMAND_OPERATES, NO_KEYS, "subcommand ...", "Helps to test the server.",
     DEBUG_SUBCOMMANDS},
    {0},
};

const struct command_family admin_commands = {"server", NULL, COMMANDS};
