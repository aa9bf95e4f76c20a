/* The libraries that scripts get. Private to the sandbox. */
#pragma once

#include "script/sandbox.h"

/* Opens those of Lua's own libraries that are safe, and `bit`, as globals. */
void standard_open(lua_State *lua);
void standard_reset(lua_State *lua);

/* Of the table on top, which is `string`: puts functions that can be killed in place of those that match. */
void patterns_replace(lua_State *lua);

/* These push the library's table. */
void json_open(lua_State *lua);
void msgpack_open(lua_State *lua);
void struct_open(lua_State *lua);

/* Puts back the settings of the first that json_open made. */
void json_reset(lua_State *lua);

/* Puts `guard` in the place of a C function of the table on top. It gets the same first upvalue, so it can
 * run the original in its own frame by call_guarded, and errors read as they would without it. */
void guard_function(lua_State *lua, const char *name, lua_CFunction guard);

static inline int call_guarded(lua_State *lua)
{
    return lua_tocfunction(lua, lua_upvalueindex(2))(lua);
}
