/* cmsgpack: MessagePack, with the calls and the choices of encoding that Redis's scripts rely on. */
#include "script/modules.h"

#include <float.h>
#include <math.h>

enum {
    /* A table nested deeper is packed as nil, which also ends cycles. */
    PACK_MAX_DEPTH = 16,
    UNPACK_MAX_DEPTH = 1000,
    POLL_BYTES = 1024 * 1024,
};

/* Where a type has several sizes, each next code doubles the size. */
enum code {
    CODE_SMALL_MAP = 0x80,
    CODE_SMALL_ARRAY = 0x90,
    CODE_SMALL_STRING = 0xa0,
    CODE_NIL = 0xc0,
    CODE_FALSE = 0xc2,
    CODE_TRUE = 0xc3,
    CODE_BINARY_8 = 0xc4,
    CODE_FLOAT = 0xca,
    CODE_DOUBLE = 0xcb,
    CODE_UNSIGNED_8 = 0xcc,
    CODE_SIGNED_8 = 0xd0,
    CODE_STRING_8 = 0xd9,
    CODE_ARRAY_16 = 0xdc,
    CODE_MAP_16 = 0xde,
    CODE_SMALL_NEGATIVE = 0xe0,
};

static void put(struct buffer *packed, unsigned code, uint64_t value, unsigned size)
{
    char *to = buffer_reserve(packed, 1 + sizeof value);
    *to = (char)code;
    save_u64(to + 1, size ? __builtin_bswap64(value << (64 - 8 * size)) : 0);
    packed->length += 1 + size;
}

/* In the fewest bytes that hold `magnitude`, from `size` up. */
static void put_sized(struct buffer *packed, unsigned code, unsigned size, uint64_t value, uint64_t magnitude)
{
    for (; size < 8 && magnitude >> 8 * size; size *= 2)
        code++;
    put(packed, code, value, size);
}

static void pack_number(struct buffer *packed, lua_Number number)
{
    int64_t integer = number_to_i64(number);
    if ((lua_Number)integer == number && integer >= -32 && integer < 128) {
        put(packed, (uint8_t)integer, 0, 0);
    } else if ((lua_Number)integer == number) {
        uint64_t bits = (uint64_t)integer;
        put_sized(packed, integer < 0 ? CODE_SIGNED_8 : CODE_UNSIGNED_8, 1, bits,
                  integer < 0 ? ~bits << 1 : bits);
    } else if (isinf(number) || (fabs(number) <= FLT_MAX && (float)number == number)) {
        put(packed, CODE_FLOAT, load_u32(&(float){(float)number}), 4);
    } else {
        put(packed, CODE_DOUBLE, load_u64(&number), 8);
    }
}

static void pack_value(lua_State *lua, struct buffer *packed, unsigned depth);

static void pack_table(lua_State *lua, struct buffer *packed, unsigned depth)
{
    luaL_checkstack(lua, 4, "in cmsgpack.pack");
    size_t count = 0;
    lua_Number highest = 0;
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1), count++) {
        lua_Number key = lua_type(lua, -2) == LUA_TNUMBER ? lua_tonumber(lua, -2) : 0;
        highest = key >= 1 && floor(key) == key ? MAX(highest, key) : HUGE_VAL;
    }
    bool is_array = highest == (lua_Number)count;
    if (count < 16)
        put(packed, (is_array ? CODE_SMALL_ARRAY : CODE_SMALL_MAP) | (unsigned)count, 0, 0);
    else
        put_sized(packed, is_array ? CODE_ARRAY_16 : CODE_MAP_16, 2, count, count);

    if (is_array) {
        for (int i = 1; i <= (int)count; i++) {
            lua_rawgeti(lua, -1, i);
            pack_value(lua, packed, depth);
        }
        return;
    }
    for (lua_pushnil(lua); lua_next(lua, -2);) {
        lua_pushvalue(lua, -2);
        pack_value(lua, packed, depth);
        pack_value(lua, packed, depth);
    }
}

/* Pops it. */
static void pack_value(lua_State *lua, struct buffer *packed, unsigned depth)
{
    size_t start = packed->length;
    int type = lua_type(lua, -1);
    if (type == LUA_TSTRING) {
        struct bytes text = to_bytes(lua, -1);
        if (text.length < 32)
            put(packed, CODE_SMALL_STRING | (unsigned)text.length, 0, 0);
        else
            put_sized(packed, CODE_STRING_8, 1, text.length, text.length);
        buffer_append(packed, text);
    } else if (type == LUA_TNUMBER) {
        pack_number(packed, lua_tonumber(lua, -1));
    } else if (type == LUA_TTABLE && depth < PACK_MAX_DEPTH) {
        pack_table(lua, packed, depth + 1);
    } else {
        put(packed, type != LUA_TBOOLEAN ? CODE_NIL : lua_toboolean(lua, -1) ? CODE_TRUE : CODE_FALSE, 0, 0);
    }
    lua_pop(lua, 1);
    if (packed->length / POLL_BYTES != start / POLL_BYTES) {
        sandbox_need(lua, packed->length);
        sandbox_poll(lua);
    }
}

static int pack(lua_State *lua)
{
    int count = lua_gettop(lua);
    luaL_argcheck(lua, count > 0, 0, "MessagePack pack needs input.");
    struct buffer *packed = &sandbox_of(lua)->scratch;
    packed->length = 0;
    for (int i = 1; i <= count; i++) {
        lua_pushvalue(lua, i);
        pack_value(lua, packed, 0);
    }
    push_bytes(lua, buffer_bytes(packed));
    return 1;
}

static struct bytes take(lua_State *lua, struct bytes *input, uint64_t length)
{
    if (length > input->length)
        luaL_error(lua, "Missing bytes in input.");
    struct bytes taken = bytes_head(*input, length);
    *input = bytes_slice(*input, taken.length, input->length);
    return taken;
}

static uint64_t take_number(lua_State *lua, struct bytes *input, unsigned size)
{
    return __builtin_bswap64(bytes_to_word(take(lua, input, size))) >> (64 - 8 * size);
}

static void unpack_value(lua_State *lua, struct bytes *input, unsigned depth);

static void unpack_table(lua_State *lua, struct bytes *input, unsigned depth, uint64_t count, bool is_array)
{
    if (depth == UNPACK_MAX_DEPTH)
        luaL_error(lua, "Input is nested too deeply.");
    if (count > input->length)
        luaL_error(lua, "Missing bytes in input.");
    /* A map grows as it is filled, and so its order is the one that Redis gives. */
    lua_createtable(lua, is_array ? (int)MIN(count, 1024) : 0, 0);
    for (uint64_t i = 1; i <= count; i++) {
        if (is_array)
            lua_pushnumber(lua, (lua_Number)i);
        else
            unpack_value(lua, input, depth + 1);
        unpack_value(lua, input, depth + 1);
        lua_rawset(lua, -3);
    }
}

static bool is_among(unsigned code, enum code first, unsigned count)
{
    return code - first < count;
}

static void unpack_number(lua_State *lua, struct bytes *input, unsigned code)
{
    if (code < CODE_SMALL_MAP || code >= CODE_SMALL_NEGATIVE) {
        lua_pushnumber(lua, (int8_t)code);
    } else if (is_among(code, CODE_UNSIGNED_8, 4)) {
        lua_pushnumber(lua, (lua_Number)take_number(lua, input, 1U << (code - CODE_UNSIGNED_8)));
    } else if (is_among(code, CODE_SIGNED_8, 4)) {
        unsigned size = 1U << (code - CODE_SIGNED_8), spare = 64 - 8 * size;
        lua_pushnumber(lua, (lua_Number)((int64_t)(take_number(lua, input, size) << spare) >> spare));
    } else if (code == CODE_FLOAT) {
        float number;
        save_u32(&number, (uint32_t)take_number(lua, input, 4));
        lua_pushnumber(lua, number);
    } else if (code == CODE_DOUBLE) {
        double number;
        save_u64(&number, take_number(lua, input, 8));
        lua_pushnumber(lua, number);
    } else {
        luaL_error(lua, "Bad data format in input.");
    }
}

static void unpack_value(lua_State *lua, struct bytes *input, unsigned depth)
{
    luaL_checkstack(lua, 3, "too many return values at once; use unpack_one or unpack_limit instead.");
    unsigned code = (unsigned)take_number(lua, input, 1);
    if (is_among(code, CODE_SMALL_STRING, 32))
        push_bytes(lua, take(lua, input, code - CODE_SMALL_STRING));
    else if (is_among(code, CODE_STRING_8, 3))
        push_bytes(lua, take(lua, input, take_number(lua, input, 1U << (code - CODE_STRING_8))));
    else if (is_among(code, CODE_BINARY_8, 3))
        push_bytes(lua, take(lua, input, take_number(lua, input, 1U << (code - CODE_BINARY_8))));
    else if (is_among(code, CODE_SMALL_MAP, 32))
        unpack_table(lua, input, depth, code % 16, code >= CODE_SMALL_ARRAY);
    else if (is_among(code, CODE_ARRAY_16, 4))
        unpack_table(lua, input, depth, take_number(lua, input, 2U << code % 2), code < CODE_MAP_16);
    else if (is_among(code, CODE_FALSE, 2))
        lua_pushboolean(lua, code == CODE_TRUE);
    else if (code == CODE_NIL)
        lua_pushnil(lua);
    else
        unpack_number(lua, input, code);
}

/* With a limit or an offset, the values come after the next offset, which at the end is -1. */
static int unpack_some(lua_State *lua, int limit, int offset)
{
    struct bytes whole = check_bytes(lua, 1);
    if (limit < 0 || offset < 0)
        return luaL_error(lua, "Invalid request to unpack with offset of %d and limit of %d.", offset, limit);
    if ((size_t)offset > whole.length)
        return luaL_error(lua, "Start offset %d greater than input length %d.", offset, (int)whole.length);
    bool takes_all = limit == 0 && offset == 0;
    struct bytes input = bytes_slice(whole, (size_t)offset, whole.length);
    lua_settop(lua, 2);
    int count = 0;
    for (; input.length > 0 && (takes_all || count < limit); count++)
        unpack_value(lua, &input, 0);
    if (takes_all)
        return count;
    lua_pushnumber(lua, input.length > 0 ? (lua_Number)(whole.length - input.length) : -1);
    lua_replace(lua, 2);
    return count + 1;
}

static int unpack(lua_State *lua)
{
    return unpack_some(lua, 0, 0);
}

static int unpack_one(lua_State *lua)
{
    return unpack_some(lua, 1, luaL_optint(lua, 2, 0));
}

static int unpack_limit(lua_State *lua)
{
    return unpack_some(lua, luaL_checkint(lua, 2), luaL_optint(lua, 3, 0));
}

void msgpack_open(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"pack", pack}, {"unpack", unpack}, {"unpack_one", unpack_one}, {"unpack_limit", unpack_limit}, {0}};
    lua_newtable(lua);
    luaL_register(lua, NULL, functions);
}
