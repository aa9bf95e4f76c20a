/* cjson, kept within the sandbox's limit. It has buffers outside Lua's memory, ends the process if one cannot
 * grow, and leaks them if Lua runs out of memory. So the room for a call is made sure of beforehand. */
#include "script/modules.h"

#include <lua-cjson.h>

enum {
    MAX_DEPTH = 1000,
    NUMBER_BYTES = 24,
    /* What a decoded value may take beyond its text, while the table that it is in is being grown. */
    VALUE_BYTES = 160,
    POLL_VALUES = 64 * 1024,
};

/* cjson counts in an int, reserves six bytes for each one of a string, and doubles its buffer. */
#define TEXT_MAX_BYTES (128 * MIB)

struct survey {
    size_t bytes, values;
};

static size_t quoted_size(struct bytes text)
{
    size_t size = text.length + 2;
    for (size_t i = 0; i < text.length; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        size += byte < ' ' || byte == 127 ? 5 : byte == '"' || byte == '\\' || byte == '/';
    }
    return size;
}

/* Whether an array with that many gaps would be written with a null in each. */
static bool fills_gaps(lua_State *lua, lua_Number highest, size_t count)
{
    lua_pushvalue(lua, lua_upvalueindex(3));
    lua_call(lua, 0, 3);
    lua_Number ratio = lua_tonumber(lua, -2), safe = lua_tonumber(lua, -1);
    lua_pop(lua, 3);
    return ratio == 0 || highest <= safe || highest <= ratio * (lua_Number)count;
}

static void survey_value(lua_State *lua, struct survey *survey, unsigned depth);

static void survey_table(lua_State *lua, struct survey *survey, unsigned depth)
{
    if (depth > MAX_DEPTH || !lua_checkstack(lua, 6))
        luaL_error(lua, "Cannot serialise, excessive nesting (%d)", depth);
    lua_Number highest = 0;
    size_t count = 0;
    for (lua_pushnil(lua); lua_next(lua, -2); count++) {
        if (lua_type(lua, -2) == LUA_TSTRING)
            survey->bytes += quoted_size(to_bytes(lua, -2));
        else
            highest = MAX(highest, lua_tonumber(lua, -2));
        survey_value(lua, survey, depth);
        lua_pop(lua, 1);
    }
    if (highest <= (lua_Number)count)
        return;
    survey->bytes += count * NUMBER_BYTES;
    if (fills_gaps(lua, highest, count))
        survey->bytes += (size_t)MIN(highest, TEXT_MAX_BYTES) * sizeof "null";
}

/* Adds no less than the length of the text for the value on top. */
static void survey_value(lua_State *lua, struct survey *survey, unsigned depth)
{
    int type = lua_type(lua, -1);
    survey->bytes += 2 + (type == LUA_TSTRING ? quoted_size(to_bytes(lua, -1)) : NUMBER_BYTES);
    if (type == LUA_TTABLE)
        survey_table(lua, survey, depth + 1);
    if (survey->bytes > TEXT_MAX_BYTES)
        luaL_error(lua, "Cannot serialise, the text might be longer than 128 MB");
    if (++survey->values % POLL_VALUES == 0)
        sandbox_poll(lua);
}

static int guard_encode(lua_State *lua)
{
    struct survey survey = {0};
    if (lua_gettop(lua) == 1)
        survey_value(lua, &survey, 0);
    sandbox_need(lua, 2 * survey.bytes + 64 * KIB);
    return call_guarded(lua);
}

static int guard_decode(lua_State *lua)
{
    struct bytes text = lua_gettop(lua) == 1 ? check_bytes(lua, 1) : BYTES("");
    luaL_argcheck(lua, text.length < GIB, 1, "the text is longer than 1 GB");
    size_t values = 0;
    for (size_t i = 0; i < text.length; i++)
        values += text.data[i] == ',' || text.data[i] == '[' || text.data[i] == '{';
    sandbox_need(lua, 2 * text.length + values * VALUE_BYTES + 64 * KIB);
    return call_guarded(lua);
}

static int guard_setting(lua_State *lua)
{
    sandbox_of(lua)->settings_changed = true;
    return call_guarded(lua);
}

/* No buffer is kept, since a sandbox is closed without its finalizers. Results are the same either way. */
static int keep_buffer(lua_State *lua)
{
    lua_pushboolean(lua, false);
    return 1;
}

static int new_instance(lua_State *lua)
{
    static const char *const settings[] = {"encode_sparse_array",    "encode_max_depth",
                                           "decode_max_depth",       "encode_number_precision",
                                           "encode_invalid_numbers", "decode_invalid_numbers"};
    lua_pushcfunction(lua, luaopen_cjson);
    lua_call(lua, 0, 1);
    lua_getfield(lua, -1, "encode_keep_buffer");
    lua_pushboolean(lua, false);
    lua_call(lua, 1, 0);

    lua_getfield(lua, -1, "encode");
    lua_getupvalue(lua, -1, 1);
    lua_insert(lua, -2);
    lua_getfield(lua, -3, "encode_sparse_array");
    lua_pushcclosure(lua, guard_encode, 3);
    lua_setfield(lua, -2, "encode");
    guard_function(lua, "decode", guard_decode);
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        guard_function(lua, settings[i], guard_setting);
    luaL_register(lua, NULL,
                  (const luaL_Reg[]){{"encode_keep_buffer", keep_buffer}, {"new", new_instance}, {0}});
    return 1;
}

void json_open(lua_State *lua)
{
    new_instance(lua);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, LUA_REGISTRYINDEX, "cjson");
}

void json_reset(lua_State *lua)
{
    static const char reset[] = "local cjson = ... "
                                "cjson.encode_sparse_array(false, 2, 10) cjson.encode_number_precision(14) "
                                "cjson.encode_max_depth(1000) cjson.decode_max_depth(1000) "
                                "cjson.encode_invalid_numbers(false) cjson.decode_invalid_numbers(true)";
    if (!sandbox_compile(lua, bytes_of(reset), "=reset"))
        lua_error(lua);
    lua_getfield(lua, LUA_REGISTRYINDEX, "cjson");
    lua_call(lua, 1, 0);
}
