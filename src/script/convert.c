#include "script/convert.h"

#include "base/score.h"

#include <stdlib.h>

enum {
    MAX_DEPTH = 1000,
    POLL_BYTES = 1024 * 1024,
};

void wrap_in_table(lua_State *lua, const char *name)
{
    lua_createtable(lua, 0, 1);
    lua_insert(lua, -2);
    lua_setfield(lua, -2, name);
}

/* These two take the rest of a line. */

static struct bytes take_line(const char **at)
{
    struct bytes line = {*at, (size_t)((const char *)rawmemchr(*at, '\r') - *at)};
    *at += line.length + 2;
    return line;
}

static ALWAYS_INLINE int64_t take_integer(const char **at)
{
    bool is_negative = **at == '-';
    uint64_t magnitude = 0;
    for (*at += is_negative; **at != '\r'; ++*at)
        magnitude = magnitude * 10 + (uint64_t)(**at - '0');
    *at += 2;
    return (int64_t)(is_negative ? 0 - magnitude : magnitude);
}

static void push_value(lua_State *lua, const char **at);

static void push_elements(lua_State *lua, const char **at, char type, int count)
{
    luaL_checkstack(lua, 4, "in a reply");
    lua_createtable(lua, type == '*' ? count : 0, 0);
    for (int i = 1; i <= count; i++) {
        push_value(lua, at);
        if (type == '*') {
            lua_rawseti(lua, -2, i);
            continue;
        }
        if (type == '%')
            push_value(lua, at);
        else
            lua_pushboolean(lua, true);
        lua_rawset(lua, -3);
    }
    if (type != '*')
        wrap_in_table(lua, type == '%' ? "map" : "set");
}

static void push_sized(lua_State *lua, const char **at, char type, int64_t size)
{
    if (size < 0) {
        lua_pushboolean(lua, false);
    } else if (type == '$') {
        lua_pushlstring(lua, *at, (size_t)size);
        *at += size + 2;
    } else if (type == '=') {
        lua_pushlstring(lua, *at + 4, (size_t)size - 4);
        wrap_in_table(lua, "string");
        lua_pushlstring(lua, *at, 3);
        lua_setfield(lua, -2, "format");
        wrap_in_table(lua, "verbatim_string");
        *at += size + 2;
    } else {
        push_elements(lua, at, type, (int)size);
    }
}

static void push_value(lua_State *lua, const char **at)
{
    char type = *(*at)++;
    switch (type) {
    case ':':
        lua_pushnumber(lua, (lua_Number)take_integer(at));
        break;
    case '+':
    case '-':
        push_bytes(lua, take_line(at));
        wrap_in_table(lua, type == '+' ? "ok" : "err");
        break;
    case ',':
        lua_pushnumber(lua, strtod(take_line(at).data, NULL));
        wrap_in_table(lua, "double");
        break;
    case '#':
        lua_pushboolean(lua, take_line(at).data[0] == 't');
        break;
    case '_':
        take_line(at);
        lua_pushnil(lua);
        break;
    default:
        push_sized(lua, at, type, take_integer(at));
    }
}

void convert_from_reply(lua_State *lua, const struct reply *reply)
{
    const char *at = reply->buffer.data;
    push_value(lua, &at);
}

struct writer {
    lua_State *lua;
    struct reply *reply;
    bool speaks_resp3;
    size_t start, polled_bytes;
};

static void write_value(struct writer *writer, unsigned depth);

/* Pushes the member of the table on top, if it has that type. No metamethod runs. */
static bool push_member(lua_State *lua, const char *name, int type)
{
    lua_pushstring(lua, name);
    lua_rawget(lua, -2);
    if (lua_type(lua, -1) == type)
        return true;
    lua_pop(lua, 1);
    return false;
}

static void write_double(struct reply *reply, double number)
{
    char room[SCORE_TEXT_SIZE];
    struct bytes text =
        number != number ? BYTES("nan") : (struct bytes){room, (size_t)(format_score(room, number) - room)};
    if (reply->resp3)
        buffer_printf(&reply->buffer, ",%.*s\r\n", BYTES_ARGS(text));
    else
        reply_bulk(reply, text);
}

static void write_big_number(struct reply *reply, struct bytes digits)
{
    if (reply->resp3)
        buffer_printf(&reply->buffer, "(%.*s\r\n", BYTES_ARGS(digits));
    else
        reply_bulk(reply, digits);
    if (reply->overflowed)
        return;
    size_t length = reply->resp3 ? strlen(digits.data) : digits.length;
    char *end = reply->buffer.data + reply_length(reply) - 2;
    for (char *at = end - length; at < end; at++) {
        if (*at == '\r' || *at == '\n')
            *at = ' ';
    }
}

static bool write_verbatim(lua_State *lua, struct reply *reply)
{
    if (!push_member(lua, "verbatim_string", LUA_TTABLE) || !push_member(lua, "format", LUA_TSTRING))
        return false;
    lua_insert(lua, -2);
    if (!push_member(lua, "string", LUA_TSTRING))
        return false;
    struct bytes text = to_bytes(lua, -1);
    if (!reply->resp3) {
        reply_bulk(reply, text);
        return true;
    }
    buffer_printf(&reply->buffer, "=%zu\r\n%-3.3s:", text.length + 4, lua_tostring(lua, -3));
    reply_raw(reply, text);
    reply_raw(reply, BYTES("\r\n"));
    return true;
}

static void write_members(struct writer *writer, unsigned depth, bool with_values)
{
    lua_State *lua = writer->lua;
    size_t count = 0;
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1))
        count++;
    (with_values ? reply_map : reply_set)(writer->reply, count);
    for (lua_pushnil(lua); lua_next(lua, -2);) {
        lua_pushvalue(lua, -2);
        write_value(writer, depth);
        if (with_values)
            write_value(writer, depth);
        else
            lua_pop(lua, 1);
    }
}

/* Whether the table on top stands for another type than an array. May leave more on the stack. */
static bool write_tagged(struct writer *writer, unsigned depth)
{
    lua_State *lua = writer->lua;
    if (push_member(lua, "err", LUA_TSTRING))
        reply_error(writer->reply, "%s", lua_tostring(lua, -1));
    else if (push_member(lua, "ok", LUA_TSTRING))
        reply_simple(writer->reply, "%s", lua_tostring(lua, -1));
    else if (push_member(lua, "double", LUA_TNUMBER))
        write_double(writer->reply, lua_tonumber(lua, -1));
    else if (push_member(lua, "big_number", LUA_TSTRING))
        write_big_number(writer->reply, to_bytes(lua, -1));
    else if (push_member(lua, "map", LUA_TTABLE))
        write_members(writer, depth, true);
    else if (push_member(lua, "set", LUA_TTABLE))
        write_members(writer, depth, false);
    else
        return write_verbatim(lua, writer->reply);
    return true;
}

/* How many elements come before the first nil. Sets `is_plain` if the table has nothing else, which takes
 * less time to see than looking for each tag. */
static int count_elements(lua_State *lua, bool *is_plain)
{
    int count = 0;
    for (; lua_rawgeti(lua, -1, count + 1), !lua_isnil(lua, -1); lua_pop(lua, 1))
        count++;
    *is_plain = true;
    while (*is_plain && lua_next(lua, -2)) {
        *is_plain = lua_type(lua, -2) != LUA_TSTRING;
        lua_pop(lua, *is_plain ? 1 : 2);
    }
    return count;
}

static void write_table(struct writer *writer, unsigned depth)
{
    lua_State *lua = writer->lua;
    if (depth > MAX_DEPTH || !lua_checkstack(lua, 6)) {
        reply_error(writer->reply, "ERR reached lua stack limit");
        return;
    }
    bool is_plain;
    int count = count_elements(lua, &is_plain);
    if (!is_plain) {
        int top = lua_gettop(lua);
        bool is_tagged = write_tagged(writer, depth);
        lua_settop(lua, top);
        if (is_tagged)
            return;
    }
    reply_array(writer->reply, (size_t)count);
    for (int i = 1; i <= count; i++) {
        lua_rawgeti(lua, -1, i);
        write_value(writer, depth);
    }
}

/* Pops it. */
static void write_value(struct writer *writer, unsigned depth)
{
    lua_State *lua = writer->lua;
    struct reply *reply = writer->reply;
    int type = lua_type(lua, -1);
    if (type == LUA_TNUMBER)
        reply_integer(reply, number_to_i64(lua_tonumber(lua, -1)));
    else if (type == LUA_TSTRING)
        reply_bulk(reply, to_bytes(lua, -1));
    else if (type == LUA_TTABLE)
        write_table(writer, depth + 1);
    else if (type == LUA_TBOOLEAN && writer->speaks_resp3 && reply->resp3)
        reply_raw(reply, lua_toboolean(lua, -1) ? BYTES("#t\r\n") : BYTES("#f\r\n"));
    else if (type == LUA_TBOOLEAN && (writer->speaks_resp3 || lua_toboolean(lua, -1)))
        reply_integer(reply, lua_toboolean(lua, -1));
    else
        reply_null(reply);
    lua_pop(lua, 1);

    /* A small table that holds another many times can make a reply of any length. */
    size_t written = reply->overflowed ? SIZE_MAX : reply_length(reply) - writer->start;
    if (UNLIKELY(written - writer->polled_bytes > POLL_BYTES)) {
        writer->polled_bytes = written;
        sandbox_need(lua, written);
        sandbox_poll(lua);
    }
}

void convert_to_reply(lua_State *lua, struct reply *reply, bool speaks_resp3)
{
    write_value(&(struct writer){lua, reply, speaks_resp3, reply_length(reply)}, 0);
}
