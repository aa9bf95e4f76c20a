/* What a script, and each command that it calls, is allowed. Command thread only.
 *
 * A script cannot wait once it has started. So the log is asked, and room is made, beforehand; and if the
 * answer is a refusal, it is kept for the script's first write. */
#pragma once

#include "commands/call.h"

/* The flags of commands that amount to those of the script that the request names. */
unsigned script_command_flags(const struct call *call);

static inline unsigned call_flags(const struct call *call)
{
    unsigned flags = call->known->command.flags;
    return flags & COMMAND_SCRIPT ? flags | script_command_flags(call) : flags;
}

/* Between groups, for a request of this size that runs scripts. STATUS_OK or STATUS_NOT_YET. */
MUST_USE enum status script_admit(struct call *call, size_t size);

/* Whether a script with these flags may start. Adds those that the command implies. */
MUST_USE enum status script_check_start(struct call *call, unsigned *flags);

/* For a command that a script calls: what comes before the checks that all commands have, and what after. */
MUST_USE enum status script_check_command(struct call *call);
MUST_USE enum status script_check_state(struct call *call);

/* The error for others while a script runs. */
enum status script_reply_busy(struct call *call);
