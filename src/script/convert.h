/* Replies as Lua values and back, by Redis's rules. For C functions inside a sandbox. */
#pragma once

#include "net/reply.h"
#include "script/sandbox.h"

/* Pushes the value of a reply that this server wrote. */
void convert_from_reply(lua_State *lua, const struct reply *reply);

/* Pops a value, and writes it as a reply. `speaks_resp3` is the script's choice, by redis.setresp. */
void convert_to_reply(lua_State *lua, struct reply *reply, bool speaks_resp3);

/* Replaces the value on top by a table that has it under that name. */
void wrap_in_table(lua_State *lua, const char *name);
