/* A Lua 5.1 state for clients' code. It points into the engine's code, so no sandbox stays open through a
 * swap. Command thread only.
 *
 * Invariants:
 *  1. Code can reach no file and load no bytecode.
 *  2. It can change nothing that other code sees. The globals and the libraries are sealed: each is an empty
 *     table in front of the real one, which is never handed out. Settings are put back after each run.
 *  3. Its memory is bounded, and `watch` is called while it runs. Once there is a verdict, no more of it
 * runs.
 *  4. Only under sandbox_run can an allocation fail. An error unwinds C frames, so they own nothing. */
#pragma once

#include "base/buffer.h"
#include "script/heap.h"

#include <lauxlib.h>
#include <lua.h>

struct sandbox {
    struct heap heap;
    lua_State *lua; /* NULL while it is closed */

    /* The owner sets these. */
    void (*watch)(struct sandbox *sandbox);
    const char *verdict; /* the error that ends the run, or NULL */

    size_t limit_bytes; /* there is none between runs */
    size_t collect_at_bytes, settled_bytes;
    bool is_broken; /* it may not run again */
    bool settings_changed, seeded;
    unsigned short random_state[3], unseeded_state[3]; /* a seed holds for one run */
    struct buffer scratch;                             /* for a C function, until it returns or calls Lua */

    lua_CFunction body;
    struct buffer error; /* of the last run, starting with a code */
    struct buffer place; /* where that was raised, as "@name:line", if it was in Lua code */
};

static inline struct sandbox *sandbox_of(lua_State *lua)
{
    void *sandbox;
    lua_getallocf(lua, &sandbox);
    return sandbox;
}

/* `furnish` is called with the real table of globals, to add to it. */
void sandbox_open(struct sandbox *sandbox, lua_CFunction furnish);

/* Takes constant time. The memory is left for heap_free_waste. */
void sandbox_close(struct sandbox *sandbox, struct chain *waste);

/* Calls `body` with no arguments. False if that raised an error. */
MUST_USE bool sandbox_run(struct sandbox *sandbox, lua_CFunction body, size_t limit_bytes);

/* Between runs: whether it is broken, or holds so much that it had better be closed. */
bool sandbox_is_spent(struct sandbox *sandbox, size_t limit_bytes);

/* The rest is for C functions that run inside. */

/* Pushes the function, or else the message. `name` is Lua's name for the chunk. */
MUST_USE bool sandbox_compile(lua_State *lua, struct bytes source, const char *name);

/* For long work: calls `watch`, and raises the verdict if there is one. */
void sandbox_poll(lua_State *lua);

/* Ends the run unless that much more would be within the limit. */
void sandbox_need(lua_State *lua, size_t bytes);

/* Replaces the table on top by a sealed one. In a strict one, reading what is missing is an error. */
void sandbox_seal(lua_State *lua, bool strict);

/* If the value at `index` is sealed, pushes the real table. */
bool sandbox_unseal(lua_State *lua, int index);

/* Pops a table and the function below it, and calls that with the table in place of the real globals. */
void sandbox_call_with_globals(lua_State *lua);

int sandbox_refuse_change(lua_State *lua);

static inline void push_bytes(lua_State *lua, struct bytes bytes)
{
    lua_pushlstring(lua, bytes.data, bytes.length);
}

/* NULL data unless it is a string or a number. */
static inline struct bytes to_bytes(lua_State *lua, int index)
{
    struct bytes bytes;
    bytes.data = lua_tolstring(lua, index, &bytes.length);
    return bytes;
}

static inline struct bytes check_bytes(lua_State *lua, int index)
{
    struct bytes bytes;
    bytes.data = luaL_checklstring(lua, index, &bytes.length);
    return bytes;
}

/* Cut towards zero. What is out of range becomes the least, as in Redis. */
static inline int64_t number_to_i64(lua_Number number)
{
    return number >= -0x1p63 && number < 0x1p63 ? (int64_t)number : INT64_MIN;
}
