/* Running a script or a function. Private to scripting.
 *
 * Invariants:
 *  1. At most one runs, from its start to its end within one command, so its records are in one group.
 *  2. The sources are the state. An interpreter can be closed between any two commands, and whatever was
 *     compiled in it is then compiled again when it is next used. */
#pragma once

#include "commands/call.h"
#include "commands/function_index.h"
#include "commands/script_cache.h"
#include "commands/scripts.h"
#include "script/sandbox.h"

/* X(name, as scripts spell it) */
#define SCRIPT_FLAG_LIST(X)       \
    X(NO_WRITES, "no-writes")     \
    X(ALLOW_OOM, "allow-oom")     \
    X(ALLOW_STALE, "allow-stale") \
    X(NO_CLUSTER, "no-cluster")   \
    X(ALLOW_CROSS_SLOT, "allow-cross-slot-keys")

enum script_flag_index {
#define X(name, text) SCRIPT_FLAG_INDEX_##name,
    SCRIPT_FLAG_LIST(X)
#undef X
    SCRIPT_FLAG_COUNT
};

enum script_flag {
#define X(name, text) SCRIPT_##name = 1 << SCRIPT_FLAG_INDEX_##name,
    SCRIPT_FLAG_LIST(X)
#undef X
    /* It has no #! line, and so is refused nothing until it tries. */
    SCRIPT_UNDECLARED = 1 << SCRIPT_FLAG_COUNT,
};

/* 0 if there is none. */
unsigned script_flag_named(struct bytes name);
const char *script_flag_name(unsigned index);

/* Scripts have one and functions another, so that dropping the first leaves the libraries' variables alone.
 */
struct interpreter {
    struct sandbox sandbox; /* first, for scripts_of */
    struct scripts *scripts;
    uint64_t generation; /* goes up whenever it is closed */
};

struct script_run {
    /* The caller sets these. */
    struct call *call;
    struct interpreter *interpreter;
    int reference; /* to the Lua function */
    const char *name;
    unsigned flags;
    size_t key_count;

    bool has_written, is_busy, has_slot;
    unsigned slot;                   /* of its keys, in a cluster */
    int64_t started_us, attended_us; /* by the steady clock, from the first look at it on */
    int64_t time_us;
    int64_t held_at_start; /* the server's memory */
    uint64_t log_start;
    uint64_t counted_error; /* the digest of the last error that a command gave it */
};

struct scripts {
    struct interpreter for_scripts, for_functions;
    struct script_cache cache;
    struct function_index index;
    struct chain waste;

    script_attendant *attendant;
    void *attendant_context;

    /* What script_admit found that a write, and one that may grow the data, is to be told. */
    enum status write_refusal, growth_refusal;

    struct script_run *run; /* or NULL */
    bytes_vector arguments; /* of its current command */
    struct reply reply;     /* to that, in the protocol that it has chosen */
    bool told_of_set_repl;
};

static inline struct scripts *scripts_of(lua_State *lua)
{
    return ((struct interpreter *)sandbox_of(lua))->scripts;
}

/* Opens it if need be, and calls `body` in it. False if that raised an error. */
MUST_USE bool interpreter_run(struct interpreter *interpreter, const struct settings *settings,
                              lua_CFunction body, void (*watch)(struct sandbox *));
void interpreter_close(struct interpreter *interpreter);

/* Closes it if it is spent. Call at the end of a command that has run anything in it. */
void interpreter_review(struct interpreter *interpreter, const struct settings *settings);

/* Lets Lua collect a function, unless the interpreter has been closed since that generation. */
void interpreter_forget(struct interpreter *interpreter, uint64_t generation, int reference);

/* Reads the third argument. `not_integer` is the error for one that is no number. */
MUST_USE enum status script_count_keys(struct call *call, const char *not_integer, size_t *count);

/* Checks that it may run, runs it, and replies. */
MUST_USE enum status script_execute(struct script_run *run);

/* SCRIPT KILL and FUNCTION KILL. */
MUST_USE enum status script_kill(struct call *call, const struct interpreter *interpreter);

/* The argument of SCRIPT FLUSH and FUNCTION FLUSH. */
static inline bool is_flush_mode(const struct call *call, size_t index)
{
    return call_is(call, index, "sync") || call_is(call, index, "async");
}

enum {
    /* What the commands that run one share. They show themselves to monitors, ahead of what they call. */
    RUNS_SCRIPT = COMMAND_SCRIPT | COMMAND_NOSCRIPT | COMMAND_STALE | COMMAND_SKIP_MONITOR,
};

/* clang-format off */
#define SCRIPT_KEYS {.count_at = 2}
/* clang-format on */
