/* The functions of `string` that take a pattern, as Lua 5.1 has them. */
#include "script/matcher.h"
#include "script/modules.h"

enum {
    /* Matching keeps a choice for each repeated item, outside the sandbox's heap. */
    PATTERN_MAX_LENGTH = 16 * 1024
};

static struct bytes check_pattern(lua_State *lua)
{
    struct bytes pattern = check_bytes(lua, 2);
    luaL_argcheck(lua, pattern.length <= PATTERN_MAX_LENGTH, 2, "pattern is longer than 16384 bytes");
    return pattern;
}

static void prepare(struct matcher *matcher, lua_State *lua, struct bytes subject, const char *pattern)
{
    matcher->lua = lua;
    matcher->subject = subject;
    matcher->pattern = pattern;
    matcher->work = 0;
}

/* The first match from `start` on, or with `is_anchored` only there. NULL data if there is none. */
static struct bytes search(struct matcher *matcher, size_t start, bool is_anchored)
{
    size_t last = is_anchored ? MIN(start, matcher->subject.length) : matcher->subject.length;
    for (; start <= last; start++) {
        const char *at = matcher->subject.data + start, *end = matcher_try(matcher, at);
        if (end)
            return (struct bytes){at, (size_t)(end - at)};
    }
    return (struct bytes){0};
}

static size_t offset_of(const struct matcher *matcher, const char *at)
{
    return (size_t)(at - matcher->subject.data);
}

/* The whole match stands in for the first capture of a pattern that has none. */
static void push_capture(const struct matcher *matcher, unsigned index, struct bytes match)
{
    lua_State *lua = matcher->lua;
    const struct capture *capture = &matcher->captures[index];
    if (index == 0 && matcher->capture_count == 0)
        push_bytes(lua, match);
    else if (index >= matcher->capture_count)
        luaL_error(lua, "invalid capture index");
    else if (matcher->unclosed >> index & 1)
        luaL_error(lua, "unfinished capture");
    else if (capture->end)
        lua_pushlstring(lua, capture->start, (size_t)(capture->end - capture->start));
    else
        lua_pushinteger(lua, (lua_Integer)offset_of(matcher, capture->start) + 1);
}

static int push_captures(const struct matcher *matcher, struct bytes match, unsigned least)
{
    unsigned count = MAX(matcher->capture_count, least);
    luaL_checkstack(matcher->lua, (int)count, "too many captures");
    for (unsigned i = 0; i < count; i++)
        push_capture(matcher, i, match);
    return (int)count;
}

/* The third argument counts from 1, or back from the end. */
static size_t check_start(lua_State *lua, struct bytes subject)
{
    lua_Integer length = (lua_Integer)subject.length, start = luaL_optinteger(lua, 3, 1);
    start = start < 0 ? start + length : start - 1;
    return (size_t)MIN(MAX(start, 0), length);
}

static struct bytes search_as_asked(struct matcher *matcher, lua_State *lua, bool may_be_plain)
{
    struct bytes subject = check_bytes(lua, 1), pattern = check_bytes(lua, 2);
    size_t start = check_start(lua, subject);
    bool is_anchored = pattern.data[0] == '^';
    prepare(matcher, lua, subject, pattern.data + is_anchored);
    if (may_be_plain && (lua_toboolean(lua, 4) || !strpbrk(pattern.data, "^$*+?.([%-"))) {
        matcher->capture_count = 0;
        return (struct bytes){
            memmem(subject.data + start, subject.length - start, pattern.data, pattern.length),
            pattern.length};
    }
    check_pattern(lua);
    return search(matcher, start, is_anchored);
}

static int push_nil(lua_State *lua)
{
    lua_pushnil(lua);
    return 1;
}

static int string_find(lua_State *lua)
{
    struct matcher matcher;
    struct bytes match = search_as_asked(&matcher, lua, true);
    if (!match.data)
        return push_nil(lua);
    lua_pushinteger(lua, (lua_Integer)offset_of(&matcher, match.data) + 1);
    lua_pushinteger(lua, (lua_Integer)offset_of(&matcher, match.data + match.length));
    return 2 + push_captures(&matcher, match, 0);
}

static int string_match(lua_State *lua)
{
    struct matcher matcher;
    struct bytes match = search_as_asked(&matcher, lua, false);
    return match.data ? push_captures(&matcher, match, 1) : push_nil(lua);
}

/* Where the next search starts. */
static size_t offset_after(const struct matcher *matcher, struct bytes match)
{
    return offset_of(matcher, match.data) + MAX(match.length, 1);
}

/* Its upvalues are the subject, the pattern and that offset. */
static int next_match(lua_State *lua)
{
    struct matcher matcher;
    prepare(&matcher, lua, to_bytes(lua, lua_upvalueindex(1)), lua_tostring(lua, lua_upvalueindex(2)));
    struct bytes match = search(&matcher, (size_t)lua_tointeger(lua, lua_upvalueindex(3)), false);
    if (!match.data)
        return 0;
    lua_pushinteger(lua, (lua_Integer)offset_after(&matcher, match));
    lua_replace(lua, lua_upvalueindex(3));
    return push_captures(&matcher, match, 1);
}

static int string_gmatch(lua_State *lua)
{
    check_bytes(lua, 1);
    check_pattern(lua);
    lua_settop(lua, 2);
    lua_pushinteger(lua, 0);
    lua_pushcclosure(lua, next_match, 3);
    return 1;
}

/* A `%` at the very end stands for the NUL that follows every string. */
static void add_expansion(luaL_Buffer *result, const struct matcher *matcher, struct bytes match)
{
    struct bytes text = to_bytes(matcher->lua, 3);
    for (size_t i = 0; i < text.length; i++) {
        bool is_escaped = text.data[i] == '%';
        char byte = text.data[i += is_escaped];
        if (!is_escaped || byte < '0' || byte > '9') {
            luaL_addchar(result, byte);
        } else if (byte == '0') {
            luaL_addlstring(result, match.data, match.length);
        } else {
            push_capture(matcher, (unsigned)(byte - '1'), match);
            luaL_addvalue(result);
        }
    }
}

/* What the function or the table gives for the match; or if that is nil or false, the match itself. */
static void add_lookup(luaL_Buffer *result, const struct matcher *matcher, struct bytes match)
{
    lua_State *lua = matcher->lua;
    if (lua_istable(lua, 3)) {
        push_capture(matcher, 0, match);
        lua_gettable(lua, 3);
    } else {
        lua_pushvalue(lua, 3);
        lua_call(lua, push_captures(matcher, match, 1), 1);
    }
    if (lua_isstring(lua, -1)) {
        luaL_addvalue(result);
        return;
    }
    if (lua_toboolean(lua, -1))
        luaL_error(lua, "invalid replacement value (a %s)", luaL_typename(lua, -1));
    lua_pop(lua, 1);
    luaL_addlstring(result, match.data, match.length);
}

static int string_gsub(lua_State *lua)
{
    struct bytes subject = check_bytes(lua, 1), pattern = check_pattern(lua);
    int most = luaL_optint(lua, 4, (int)subject.length + 1), count = 0;
    bool is_anchored = pattern.data[0] == '^', is_text = lua_isstring(lua, 3);
    luaL_argcheck(lua, is_text || lua_istable(lua, 3) || lua_isfunction(lua, 3), 3,
                  "string/function/table expected");
    struct matcher matcher;
    prepare(&matcher, lua, subject, pattern.data + is_anchored);
    luaL_Buffer result;
    luaL_buffinit(lua, &result);

    size_t start = 0, copied = 0;
    for (most = is_anchored ? MIN(most, 1) : most; count < most; count++) {
        struct bytes match = search(&matcher, start, is_anchored);
        if (!match.data)
            break;
        luaL_addlstring(&result, subject.data + copied, offset_of(&matcher, match.data) - copied);
        (is_text ? add_expansion : add_lookup)(&result, &matcher, match);
        matcher.work += is_text ? lua_objlen(lua, 3) : 0;
        copied = offset_of(&matcher, match.data + match.length);
        start = offset_after(&matcher, match);
    }
    luaL_addlstring(&result, subject.data + copied, subject.length - copied);
    luaL_pushresult(&result);
    lua_pushinteger(lua, count);
    return 2;
}

void patterns_replace(lua_State *lua)
{
    static const luaL_Reg functions[] = {{"find", string_find},     {"match", string_match},
                                         {"gmatch", string_gmatch}, {"gfind", string_gmatch},
                                         {"gsub", string_gsub},     {0}};
    luaL_register(lua, NULL, functions);
}
