/* Commands as data. Each family is one table, which drives dispatch, COMMAND, HELP and the finding of keys.
 */
#pragma once

#include "base/bytes.h"
#include "base/status.h"

struct call;

/* X(name, as COMMAND shows it or "" if it does not) */
#define COMMAND_FLAG_LIST(X)                                                                                 \
    X(WRITE, "write")                                                                                        \
    X(READONLY, "readonly")                                                                                  \
    X(DENYOOM, "denyoom")                                                                                    \
    X(ADMIN, "admin")                                                                                        \
    X(PUBSUB, "pubsub")                                                                                      \
    X(NOSCRIPT, "noscript")                                                                                  \
    X(BLOCKING, "blocking")                                                                                  \
    X(LOADING, "loading")                                                                                    \
    X(STALE, "stale")                                                                                        \
    X(SKIP_MONITOR, "skip_monitor")                                                                          \
    X(SKIP_SLOWLOG, "skip_slowlog")                                                                          \
    X(FAST, "fast")                                                                                          \
    X(NO_AUTH, "no_auth")                                                                                    \
    X(NO_ASYNC_LOADING, "no_async_loading")                                                                  \
    X(NO_MULTI, "no_multi")                                                                                  \
    X(ALLOW_BUSY, "allow_busy")                                                                              \
    /* It runs at once inside MULTI, rather than being queued. */                                            \
    X(IMMEDIATE, "")                                                                                         \
    /* It runs a script, whose own flags add to these. */                                                    \
    X(SCRIPT, "no_mandatory_keys")                                                                           \
    /* That script may not write. Unlike a READONLY command, it need not read the keys that it names. */     \
    X(SCRIPT_READS, "readonly")                                                                              \
    /* A RESP2 client may send it while it has subscriptions. */                                             \
    X(WHILE_SUBSCRIBED, "")                                                                                  \
    /* A replica may send it while it is sent the stream. */                                                 \
    X(FROM_REPLICA, "")                                                                                      \
    /* It changes no key, but CLIENT PAUSE WRITE holds it back too. */                                       \
    X(PUBLISHES, "")                                                                                         \
    /* It does not count as a use of its keys. */                                                            \
    X(PEEKS, "")                                                                                             \
    /* It is in the ACL category @dangerous without being ADMIN. */                                          \
    X(DANGEROUS, "")                                                                                         \
    /* Like a FAST one, it takes time only in proportion to its request and reply, so a run of them is timed \
     * together.                                                                                             \
     */                                                                                                      \
    X(BRIEF, "")

enum command_flag_index {
#define X(name, text) COMMAND_FLAG_INDEX_##name,
    COMMAND_FLAG_LIST(X)
#undef X
};

enum command_flag {
#define X(name, text) COMMAND_##name = 1 << COMMAND_FLAG_INDEX_##name,
    COMMAND_FLAG_LIST(X)
#undef X

    COMMAND_READS = COMMAND_READONLY,
    COMMAND_READS_FAST = COMMAND_READONLY | COMMAND_FAST,
    COMMAND_PEEKS_FAST = COMMAND_READS_FAST | COMMAND_PEEKS,
    COMMAND_LISTS = COMMAND_READONLY | COMMAND_BRIEF,
    COMMAND_WRITES_FAST = COMMAND_WRITE | COMMAND_FAST,
    COMMAND_GROWS = COMMAND_WRITE | COMMAND_DENYOOM,
    COMMAND_GROWS_FAST = COMMAND_GROWS | COMMAND_FAST,
    /* It needs no data. */
    COMMAND_ANYTIME = COMMAND_LOADING | COMMAND_STALE,
    COMMAND_OPERATES = COMMAND_ADMIN | COMMAND_NOSCRIPT | COMMAND_ANYTIME,
};

/* A word among a command's options that keys follow. */
enum key_keyword {
    KEYWORD_NONE,
    KEYWORD_STREAMS, /* half of the rest are keys */
    KEYWORD_KEYS,    /* all the rest are; without the word, the third argument is */
    KEYWORD_STORE,   /* or STOREDIST: one key, after the last of these */
};

/* Which arguments are keys: a range, whose `last` counts from the end if negative; and, if `count_at` is not
 * zero, as many as the argument there says, right after it. */
struct key_spec {
    int8_t first, last, step, count_at;
    int8_t
        member_at; /* the member or field that is looked up in the first key, so that it can be prefetched */
    int8_t keyword, keyword_from; /* in place of a count: the word, and where the options start */
};

/* clang-format off */
#define NO_KEYS {0}
#define ONE_KEY {1, 1, 1}
#define KEY_AND_MEMBER(at) {1, 1, 1, .member_at = (at)}
#define SUBCOMMAND_KEY {2, 2, 1}
#define TWO_KEYS {1, 2, 1}
#define ALL_KEYS {1, -1, 1}
/* clang-format on */

/* Writes the reply and returns STATUS_OK; or returns an error, for which any partial reply is taken back. */
typedef enum status command_handler(struct call *call);

struct command {
    const char *name; /* in lower case */
    command_handler *handler;
    int arity; /* with the name; if negative, at least that many */
    unsigned flags;
    struct key_spec keys;
    const char *usage; /* of the arguments */
    const char *summary;
    const struct command *subcommands; /* ends with a zeroed one; HELP is added to them */
};

struct command_family {
    const char *group;              /* as COMMAND DOCS says it */
    const char *category;           /* for ACLs, or NULL */
    const struct command *commands; /* ends with a zeroed one */
};

/* Arguments `first`, `first + step` and so on. */
struct key_range {
    size_t first, count, step;
};

/* The keys in the spec's range; and those that it counts, which are none if the count is not valid. */
static inline struct key_range key_spec_range(struct key_spec spec, size_t argument_count)
{
    size_t last = (size_t)(spec.last < 0 ? (ptrdiff_t)argument_count + spec.last : spec.last);
    if (spec.first == 0 || last >= argument_count || last < (size_t)spec.first)
        return (struct key_range){.step = 1};
    return (struct key_range){(size_t)spec.first, ((last - (size_t)spec.first) >> (spec.step - 1)) + 1,
                              (size_t)spec.step};
}

struct key_range command_counted_keys(const struct command *command, const struct bytes arguments[],
                                      size_t count);

static inline bool command_takes(const struct command *command, size_t argument_count)
{
    return command->arity > 0 ? argument_count == (size_t)command->arity
                              : argument_count >= (size_t)-command->arity;
}
