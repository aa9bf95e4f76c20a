/* The sources of the scripts that clients have sent. It knows nothing of Lua. Private to scripting.
 *
 * A script that came by SCRIPT LOAD stays until a flush. One that only came by EVAL is passing: when there
 * are too many of those, the one that was used longest ago goes. */
#pragma once

#include "base/chain.h"
#include "base/vector.h"
#include "types/dict.h"

struct call;

enum {
    SHA_TEXT_LENGTH = 40
};

struct script {
    struct bytes source;
    unsigned flags;
    int reference; /* to its function, in that generation of the interpreter */
    uint64_t generation;
    struct link in_passing;
    char sha[SHA_TEXT_LENGTH + 1];
};

/* A zeroed cache is empty. */
struct script_cache {
    struct dict by_sha;    /* whose values are the scripts */
    struct dict by_source; /* whose values point to them, so that EVAL need not work out a SHA-1 */
    struct script *latest;
    struct chain passing;
    size_t passing_bytes, loaded_bytes;
    VECTOR(struct dict) flushed;
};

void script_sha(struct bytes source, char sha[SHA_TEXT_LENGTH + 1]);

/* NULL if there is none. These count as a use. */
struct script *script_cache_find_sha(struct script_cache *cache, struct bytes sha);
struct script *script_cache_find_source(struct script_cache *cache, struct bytes source);

/* Adds a new source, as a passing script. NULL if another has its SHA-1. */
struct script *script_cache_add(struct script_cache *cache, struct bytes source, unsigned flags);

void script_cache_keep(struct script_cache *cache, struct script *script);

/* The passing script that should go now, or NULL. Never the newest. */
struct script *script_cache_surplus(const struct script_cache *cache);

/* For a passing script. */
void script_cache_remove(struct script_cache *cache, struct script *script);

/* Takes constant time, and leaves the memory for the second. */
void script_cache_flush(struct script_cache *cache);
void script_cache_free_some(struct script_cache *cache);

/* The flags of the script that an EVAL or EVALSHA names; SCRIPT_UNDECLARED if that cannot be told. */
unsigned script_flags_for(const struct call *call);
