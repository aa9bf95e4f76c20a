/* The table `redis`, through which a script reaches the server. Private to scripting. */
#pragma once

#include <lua.h>

/* For sandbox_open. */
int script_api_furnish(lua_State *lua);

/* Pushes a table with the part that a library may use while it is loaded. */
void script_api_push_basics(lua_State *lua);

/* Raises an error with the code ERR, and no place in its text. */
int script_raise(lua_State *lua, const char *message);
