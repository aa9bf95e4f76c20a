/* FUNCTION. No function can be loaded, so there is only the subcommand that tools send to clean up. */
#include "commands/call.h"
#include "commands/families.h"

static enum status function_flush(struct call *call)
{
    if (call->count > 3)
        return STATUS_BAD_SUBCOMMAND;
    if (call->count == 3 && !call_is(call, 2, "sync") && !call_is(call, 2, "async"))
        return reply_error(call->reply, "ERR FUNCTION FLUSH only supports SYNC|ASYNC option");
    return reply_ok(call->reply);
}

static const struct command SUBCOMMANDS[] = {
    {"flush", function_flush, -2, COMMAND_WRITE | COMMAND_NOSCRIPT, NO_KEYS, "[ASYNC|SYNC]",
     "Leaves the server without functions, as it always is."},
    {0},
};

static const struct command COMMANDS[] = {
    {"function", NULL, -2, 0, NO_KEYS, "subcommand ...", "Manages functions.", SUBCOMMANDS},
    {0},
};

const struct command_family function_commands = {"scripting", "scripting", COMMANDS};
