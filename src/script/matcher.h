/* Matches Lua 5.1's patterns. Lua's own matcher cannot be interrupted, and a pattern of twenty bytes can keep
 * it busy for years; this one polls the sandbox. Private to the sandbox. */
#pragma once

#include "script/sandbox.h"

struct capture {
    const char *start, *end; /* one of a position has no end */
};

struct matcher {
    lua_State *lua;
    struct bytes subject;
    const char *pattern; /* up to its first NUL */
    size_t work;         /* since the last poll */

    /* Of the last match. */
    unsigned capture_count;
    uint32_t unclosed; /* a bit for each capture */
    struct capture captures[LUA_MAXCAPTURES];
};

/* The end of the match that starts at `at`, or NULL. Raises an error if it comes to a fault in the pattern.
 * Uses the sandbox's scratch buffer. */
const char *matcher_try(struct matcher *matcher, const char *at);
