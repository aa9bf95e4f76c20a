/* Showing operators the commands that have run, without their passwords: MONITOR and SLOWLOG. */
#pragma once

#include "commands/call.h"

/* A command as it was asked for. */
struct trace {
    const struct known_command *known;
    const struct bytes *args;
    size_t count;
    struct client *client;
    bool in_script;
};

static inline struct trace trace_of(const struct call *call)
{
    return (struct trace){call->known, call->args, call->count, call->client, call->in_script};
}

/* An argument, or REDACTED if it may be a password. */
struct bytes trace_argument(struct trace trace, size_t index);

/* Shows the monitors a command that has run, or has begun to wait. The second disregards its flags. */
void monitors_feed(struct instance *instance, struct trace trace);
void monitors_show(struct instance *instance, struct trace trace);

/* Notes that a run of commands, of which this was the first, was slow. */
void slowlog_add(struct instance *instance, struct trace trace, size_t run_length, int64_t duration_us);

/* Drops the oldest entries, down to that many. */
void slowlog_trim(struct instance *instance, size_t length);
