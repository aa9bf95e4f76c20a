/* The functions that the store's libraries register. Private to scripting.
 *
 * Only running a library tells what its functions are. Replay runs none, so the index catches up with the
 * store when it is next needed. It outlives the interpreter: after a swap, a library is run again only once
 * one of its functions is called. */
#pragma once

#include "base/buffer.h"
#include "base/status.h"
#include "base/vector.h"
#include "types/dict.h"

struct call;
struct scripts;

enum {
    FUNCTION_NAME_MAX_LENGTH = 1024
};

struct function {
    struct roster *roster;
    char *name;
    struct bytes description; /* owned; NULL data for none */
    unsigned flags;
    int reference; /* to its Lua function */
};

/* What one library has registered. */
struct roster {
    char *library_name;
    uint64_t library_version;
    uint64_t generation; /* of the interpreter that it was run in */
    VECTOR(struct function) functions;
};

struct function_index {
    uint64_t version;                /* of the store's libraries, when it last caught up */
    VECTOR(struct roster *) rosters; /* one for each of those, in their order */
    struct dict by_name;             /* in lower case; the values point to the functions */
    struct buffer lower_name;
    struct registration *registration; /* while a library is being run */
};

/* Runs a library's code. NULL if that fails. */
struct roster *roster_make(const struct call *call, struct bytes code, int64_t timeout_ms,
                           struct failure *failure);
void roster_free(struct scripts *scripts, struct roster *roster);

/* Catches up with the store. It takes over the rosters that are `made`, for libraries that have just been
 * put, so as not to run those again. */
struct function_index *function_index_update(const struct call *call, struct roster *made[],
                                             size_t made_count);

/* The name in lower case, until the next call of this or of function_find. */
struct bytes function_key(struct function_index *index, struct bytes name);

/* In any case; NULL if there is none. */
struct function *function_find(struct function_index *index, struct bytes name);

/* Runs the function's library again, since its interpreter was closed. Ends the use of all its functions. */
MUST_USE bool function_revive(const struct call *call, const struct function *function,
                              struct failure *failure);

void function_index_free(struct scripts *scripts);

/* The flags of the function that an FCALL names; SCRIPT_UNDECLARED if there is none. */
unsigned function_flags_for(const struct call *call);
