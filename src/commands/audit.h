/* The record of what operators do and of what clients are refused: lines in the server's log, and ACL LOG.
 * Command thread only.
 *
 * So that no client can flood the log, only so many lines of a kind are written in a period, and a last line
 * counts the rest. Each watched command is a kind of its own, so a flood of one does not hide another. */
#pragma once

#include "base/buffer.h"
#include "base/chain.h"
#include "commands/registry.h"

struct call;
struct instance;

/* X(name, in ACL LOG, in INFO) */
#define DENIAL_LIST(X)           \
    X(AUTH, "auth", "auth")      \
    X(COMMAND, "command", "cmd") \
    X(KEY, "key", "key")         \
    X(CHANNEL, "channel", "channel")

enum denial {
#define X(name, reason, field) DENIAL_##name,
    DENIAL_LIST(X)
#undef X
    DENIAL_KINDS,
};

/* How often a kind of line has come up in this period. */
struct audit_tally {
    const struct command_stats *command; /* NULL for all that are not watched */
    bool refused;
    uint64_t count;
};

struct audit {
    int64_t period_end_ms; /* by the steady clock */
    VECTOR(struct audit_tally) tallies;

    struct chain denials; /* the oldest first */
    int64_t denial_ids;
    uint64_t denial_counts[DENIAL_KINDS];
};

void audit_action(const struct call *call);
void audit_refusal(const struct call *call, const char *why);

/* For ACL LOG. `object` is what was denied, and `user` to whom. */
void audit_denial(const struct call *call, enum denial denial, struct bytes object, struct bytes user);

enum status audit_log_command(struct call *call);

/* Ends the period if it is over. Call about once a second. */
void audit_review(struct audit *audit);

void audit_add_info(const struct audit *audit, struct buffer *text);
void audit_trim(struct audit *audit, size_t denials);
void audit_free(struct audit *audit);
