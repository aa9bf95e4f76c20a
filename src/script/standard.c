/* Lua's own libraries and `bit`, with guards on whatever could break the sandbox or crash Lua 5.1. */
#include "base/number.h"
#include "base/random.h"
#include "script/modules.h"

#include <limits.h>
#include <lua-bitop.h>
#include <lualib.h>
#include <math.h>
#include <stdlib.h>

enum {
    /* How far before a table's start table.insert may put a value, which takes a step for each place. */
    INSERT_LEAST_POSITION = -1000 * 1000,
};

void guard_function(lua_State *lua, const char *name, lua_CFunction guard)
{
    lua_getfield(lua, -1, name);
    if (!lua_getupvalue(lua, -1, 1))
        lua_pushnil(lua);
    lua_insert(lua, -2);
    lua_pushcclosure(lua, guard, 2);
    lua_setfield(lua, -2, name);
}

static int guard_change(lua_State *lua)
{
    return sandbox_unseal(lua, 1) ? sandbox_refuse_change(lua) : call_guarded(lua);
}

static int guard_read(lua_State *lua)
{
    if (sandbox_unseal(lua, 1))
        lua_replace(lua, 1);
    return call_guarded(lua);
}

/* It hands back the table that it is given, so it gets a copy. */
static int guard_pairs(lua_State *lua)
{
    if (sandbox_unseal(lua, 1)) {
        lua_newtable(lua);
        lua_replace(lua, 1);
        for (lua_pushnil(lua); lua_next(lua, -2);) {
            lua_pushvalue(lua, -2);
            lua_insert(lua, -2);
            lua_rawset(lua, 1);
        }
    }
    return call_guarded(lua);
}

static int guard_insert(lua_State *lua)
{
    if (lua_gettop(lua) == 3)
        luaL_argcheck(lua, luaL_checkint(lua, 2) >= INSERT_LEAST_POSITION, 2, "position out of bounds");
    return guard_change(lua);
}

/* Lua's own count of the results can overflow. */
static int guard_unpack(lua_State *lua)
{
    luaL_checktype(lua, 1, LUA_TTABLE);
    int64_t first = luaL_optint(lua, 2, 1), last = luaL_optint(lua, 3, (int)lua_objlen(lua, 1));
    if (last - first >= LUAI_MAXCSTACK || (last == INT_MAX && first <= last))
        return luaL_error(lua, "too many results to unpack");
    return call_guarded(lua);
}

/* As in Redis, an error of redis.call comes back as its text. */
static int guard_pcall(lua_State *lua)
{
    int count = call_guarded(lua);
    if (!lua_toboolean(lua, -count) && lua_istable(lua, -1)) {
        lua_pushliteral(lua, "err");
        lua_rawget(lua, -2);
        lua_remove(lua, lua_isstring(lua, -1) ? -2 : -1);
    }
    return count;
}

/* A verdict is raised where hooks are off, so a handler that ran then could never be stopped. */
static int handle_unless_ended(lua_State *lua)
{
    if (!sandbox_of(lua)->verdict) {
        lua_pushvalue(lua, lua_upvalueindex(1));
        lua_insert(lua, 1);
        lua_call(lua, 1, 1);
    }
    return 1;
}

static int guard_xpcall(lua_State *lua)
{
    luaL_checkany(lua, 2);
    lua_settop(lua, 2);
    lua_pushcclosure(lua, handle_unless_ended, 1);
    return call_guarded(lua);
}

/* Each coroutine counts its own instructions, so short ones would never be polled. */
static int guard_coroutine(lua_State *lua)
{
    sandbox_poll(lua);
    return call_guarded(lua);
}

/* Most of what scripts convert is whole numbers, on which Lua would call strtod twice. */
static int quick_tonumber(lua_State *lua)
{
    int64_t integer;
    if (lua_gettop(lua) != 1 || lua_type(lua, 1) != LUA_TSTRING || !bytes_to_i64(to_bytes(lua, 1), &integer))
        return call_guarded(lua);
    lua_pushnumber(lua, (lua_Number)integer);
    return 1;
}

static int guard_collector(lua_State *lua)
{
    sandbox_of(lua)->settings_changed = true;
    return call_guarded(lua);
}

void standard_reset(lua_State *lua)
{
    lua_gc(lua, LUA_GCSETPAUSE, LUAI_GCPAUSE);
    lua_gc(lua, LUA_GCSETSTEPMUL, LUAI_GCMUL);
    lua_gc(lua, LUA_GCRESTART, 0);
}

static int push_compiled(lua_State *lua, struct bytes source, const char *name)
{
    if (sandbox_compile(lua, source, name))
        return 1;
    lua_pushnil(lua);
    lua_insert(lua, -2);
    return 2;
}

static int load_string(lua_State *lua)
{
    struct bytes source = check_bytes(lua, 1);
    return push_compiled(lua, source, luaL_optstring(lua, 2, source.data));
}

/* The pieces are joined first, so that no code runs in the middle of the parser. */
static int load_pieces(lua_State *lua)
{
    luaL_checktype(lua, 1, LUA_TFUNCTION);
    const char *name = luaL_optstring(lua, 2, "=(load)");
    luaL_Buffer source;
    luaL_buffinit(lua, &source);
    for (;;) {
        lua_pushvalue(lua, 1);
        lua_call(lua, 0, 1);
        if (!lua_isnil(lua, -1) && !lua_isstring(lua, -1))
            return luaL_error(lua, "reader function must return a string");
        if (lua_objlen(lua, -1) == 0)
            break;
        luaL_addvalue(&source);
    }
    lua_pop(lua, 1);
    luaL_pushresult(&source);
    return push_compiled(lua, to_bytes(lua, -1), name);
}

/* Lua's goes a byte at a time, and finds out only at the end that there is no room. */
static int repeat_string(lua_State *lua)
{
    struct bytes part = check_bytes(lua, 1);
    int64_t times = number_to_i64(luaL_checknumber(lua, 2));
    size_t length;
    if (__builtin_mul_overflow(part.length, (size_t)MAX(times, 0), &length))
        length = SIZE_MAX;
    sandbox_need(lua, length);
    struct buffer *text = &sandbox_of(lua)->scratch;
    text->length = 0;
    buffer_reserve(text, length);
    buffer_append(text, bytes_head(part, length));
    while (text->length < length)
        buffer_append(text, bytes_head(buffer_bytes(text), length - text->length));
    push_bytes(lua, buffer_bytes(text));
    return 1;
}

/* The generator is drand48's, so a seed gives the numbers that it gives in Redis. */
static void seed(struct sandbox *sandbox, uint32_t value)
{
    sandbox->random_state[0] = 0x330e;
    sandbox->random_state[1] = (unsigned short)value;
    sandbox->random_state[2] = (unsigned short)(value >> 16);
    sandbox->seeded = true;
}

static int random_seed(lua_State *lua)
{
    seed(sandbox_of(lua), (uint32_t)luaL_checkint(lua, 1));
    return 0;
}

static int random_number(lua_State *lua)
{
    struct sandbox *sandbox = sandbox_of(lua);
    unsigned short *state = sandbox->seeded ? sandbox->random_state : sandbox->unseeded_state;
    lua_Number fraction = (lua_Number)(nrand48(state) % INT32_MAX) / INT32_MAX;
    int count = lua_gettop(lua);
    if (count > 2)
        return luaL_error(lua, "wrong number of arguments");
    if (count > 0) {
        lua_Number least = count == 2 ? luaL_checkint(lua, 1) : 1, most = luaL_checkint(lua, count);
        luaL_argcheck(lua, least <= most, count, "interval is empty");
        fraction = floor(fraction * (most - least + 1)) + least;
    }
    lua_pushnumber(lua, fraction);
    return 1;
}

/* It takes at most eight digits, but negates the count first. */
static int guard_tohex(lua_State *lua)
{
    if (!lua_isnone(lua, 2)) {
        lua_Number digits = luaL_checknumber(lua, 2);
        lua_pushnumber(lua, digits < -8 ? -8 : digits < 8 ? digits : 8);
        lua_replace(lua, 2);
    }
    return call_guarded(lua);
}

/* Leaves the library's table alone on the stack. */
static void open_library(lua_State *lua, lua_CFunction open)
{
    lua_settop(lua, 0);
    lua_pushcfunction(lua, open);
    lua_call(lua, 0, 1);
}

static void open_base(lua_State *lua)
{
    static const char *const removed[] = {"dofile", "loadfile", "print", "getfenv", "setfenv", "newproxy"};
    open_library(lua, luaopen_base);
    for (size_t i = 0; i < COUNT_OF(removed); i++) {
        lua_pushnil(lua);
        lua_setglobal(lua, removed[i]);
    }
    lua_register(lua, "load", load_pieces);
    lua_register(lua, "loadstring", load_string);
    guard_function(lua, "rawset", guard_change);
    guard_function(lua, "setmetatable", guard_change);
    guard_function(lua, "rawget", guard_read);
    guard_function(lua, "next", guard_read);
    guard_function(lua, "pairs", guard_pairs);
    guard_function(lua, "unpack", guard_unpack);
    guard_function(lua, "tonumber", quick_tonumber);
    guard_function(lua, "pcall", guard_pcall);
    guard_function(lua, "xpcall", guard_xpcall);
    guard_function(lua, "collectgarbage", guard_collector);
    lua_getglobal(lua, "coroutine");
    guard_function(lua, "create", guard_coroutine);
    guard_function(lua, "wrap", guard_coroutine);
}

void standard_open(lua_State *lua)
{
    open_base(lua);

    open_library(lua, luaopen_table);
    guard_function(lua, "insert", guard_insert);

    open_library(lua, luaopen_string);
    luaL_register(lua, NULL, (const luaL_Reg[]){{"rep", repeat_string}, {0}});
    patterns_replace(lua);

    open_library(lua, luaopen_math);
    luaL_register(lua, NULL, (const luaL_Reg[]){{"random", random_number}, {"randomseed", random_seed}, {0}});
    uint64_t secret = random_secret();
    memcpy(sandbox_of(lua)->unseeded_state, &secret, sizeof sandbox_of(lua)->unseeded_state);

    open_library(lua, luaopen_bit);
    guard_function(lua, "tohex", guard_tohex);
    lua_settop(lua, 0);
}
