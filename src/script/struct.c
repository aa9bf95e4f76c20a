/* struct: values to and from the bytes of C's types, as a format lays them out. */
#include "base/number.h"
#include "script/modules.h"

#include <limits.h>

enum {
    INTEGER_MAX_SIZE = 32,
    NATIVE_ALIGNMENT = 8,
};

struct format {
    const char *at;
    bool is_big_endian;
    size_t alignment;
};

struct field {
    enum {
        FIELD_SIGNED,
        FIELD_UNSIGNED,
        FIELD_FLOAT,
        FIELD_PADDING,
        FIELD_CHARACTERS, /* with size 0, as many as there are, or as the value before says */
        FIELD_TERMINATED,
    } kind;
    size_t size;
    size_t gap; /* before it, for alignment */
};

static struct format format_of(lua_State *lua)
{
    return (struct format){luaL_checkstring(lua, 1), false, 1};
}

static size_t read_count(lua_State *lua, struct format *format, size_t otherwise)
{
    size_t count = is_digit(*format->at) ? 0 : otherwise;
    while (is_digit(*format->at)) {
        count = count * 10 + (size_t)(*format->at++ - '0');
        if (count > INT_MAX)
            luaL_error(lua, "integral size overflow");
    }
    return count;
}

static void read_controls(lua_State *lua, struct format *format)
{
    while (*format->at && strchr(" <>!", *format->at)) {
        char control = *format->at++;
        if (control == '!')
            format->alignment = read_count(lua, format, NATIVE_ALIGNMENT);
        else if (control != ' ')
            format->is_big_endian = control == '>';
        if (format->alignment == 0 || format->alignment & (format->alignment - 1))
            luaL_error(lua, "alignment %d is not a power of 2", (int)format->alignment);
    }
}

/* False at the end of the format. `offset` is where the last field ended. */
static bool next_field(lua_State *lua, struct format *format, size_t offset, struct field *field)
{
    static const struct field fields[UCHAR_MAX + 1] = {
        ['b'] = {FIELD_SIGNED, 1},     ['B'] = {FIELD_UNSIGNED, 1},  ['h'] = {FIELD_SIGNED, 2},
        ['H'] = {FIELD_UNSIGNED, 2},   ['i'] = {FIELD_SIGNED, 4},    ['I'] = {FIELD_UNSIGNED, 4},
        ['l'] = {FIELD_SIGNED, 8},     ['L'] = {FIELD_UNSIGNED, 8},  ['T'] = {FIELD_UNSIGNED, 8},
        ['f'] = {FIELD_FLOAT, 4},      ['d'] = {FIELD_FLOAT, 8},     ['x'] = {FIELD_PADDING, 1},
        ['c'] = {FIELD_CHARACTERS, 1}, ['s'] = {FIELD_TERMINATED, 1}};

    read_controls(lua, format);
    if (!*format->at)
        return false;
    char letter = *format->at++;
    *field = fields[(uint8_t)letter];
    if (field->size == 0)
        luaL_argerror(lua, 1, lua_pushfstring(lua, "invalid format option '%c'", letter));
    if (strchr("iIc", letter))
        field->size = read_count(lua, format, field->size);
    if (field->kind > FIELD_FLOAT)
        return true;
    if (field->size > INTEGER_MAX_SIZE)
        luaL_error(lua, "integral size %d is larger than limit of %d", (int)field->size, INTEGER_MAX_SIZE);
    size_t alignment = MIN(field->size, format->alignment);
    field->gap = alignment ? (alignment - (offset & (alignment - 1))) & (alignment - 1) : 0;
    return true;
}

static uint64_t bits_of(lua_Number number, struct field field)
{
    if (field.kind == FIELD_FLOAT)
        return field.size == 4 ? load_u32(&(float){(float)number}) : load_u64(&number);
    return number >= 0 && number < 0x1p64 ? (uint64_t)number : (uint64_t)number_to_i64(number);
}

static void put_number(struct buffer *packed, uint64_t bits, size_t size, bool is_big_endian)
{
    char *to = buffer_reserve(packed, size);
    for (size_t i = 0; i < size; i++, bits >>= 8)
        to[is_big_endian ? size - 1 - i : i] = (char)bits;
    packed->length += size;
}

static int pack(lua_State *lua)
{
    struct format format = format_of(lua);
    struct buffer *packed = &sandbox_of(lua)->scratch;
    packed->length = 0;
    struct field field;
    for (int argument = 2; next_field(lua, &format, packed->length, &field);) {
        put_number(packed, 0, field.gap, false);
        if (field.kind <= FIELD_FLOAT) {
            put_number(packed, bits_of(luaL_checknumber(lua, argument++), field), field.size,
                       format.is_big_endian);
        } else if (field.kind != FIELD_PADDING) {
            struct bytes text = check_bytes(lua, argument++);
            size_t length = field.kind == FIELD_CHARACTERS && field.size ? field.size : text.length;
            luaL_argcheck(lua, text.length >= length, argument, "string too short");
            buffer_append(packed, bytes_head(text, length));
        }
        if (field.kind == FIELD_PADDING || field.kind == FIELD_TERMINATED)
            buffer_append_byte(packed, '\0');
        sandbox_need(lua, packed->length);
    }
    push_bytes(lua, buffer_bytes(packed));
    return 1;
}

static lua_Number number_of(const char *data, struct field field, bool is_big_endian)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < field.size; i++)
        bits = bits << 8 | (uint8_t)data[is_big_endian ? i : field.size - 1 - i];
    if (field.kind == FIELD_FLOAT) {
        union {
            uint64_t bits;
            float narrow;
            double wide;
        } number = {bits};
        return field.size == 4 ? number.narrow : number.wide;
    }
    size_t spare = field.size > 0 && field.size < 8 ? 64 - 8 * field.size : 0;
    return field.kind == FIELD_SIGNED ? (lua_Number)((int64_t)(bits << spare) >> spare) : (lua_Number)bits;
}

/* Gives the values, and then the position after them. */
static int unpack(lua_State *lua)
{
    struct format format = format_of(lua);
    struct bytes data = check_bytes(lua, 2);
    lua_Integer start = luaL_optinteger(lua, 3, 1);
    luaL_argcheck(lua, start > 0, 3, "offset must be 1 or greater");
    size_t at = (size_t)start - 1;
    lua_settop(lua, 2);
    for (struct field field; next_field(lua, &format, at, &field); at += field.size) {
        luaL_checkstack(lua, 2, "too many results");
        at += field.gap;
        if (field.kind == FIELD_CHARACTERS && field.size == 0) {
            if (lua_gettop(lua) == 2 || !lua_isnumber(lua, -1))
                return luaL_error(lua, "format 'c0' needs a previous size");
            field.size = (size_t)number_to_i64(lua_tonumber(lua, -1));
            lua_pop(lua, 1);
        } else if (field.kind == FIELD_TERMINATED && at <= data.length) {
            field.size = strlen(data.data + at) + 1;
            if (field.size > data.length - at)
                return luaL_error(lua, "unfinished string in data");
        }
        luaL_argcheck(lua, at <= data.length && field.size <= data.length - at, 2, "data string too short");
        if (field.kind <= FIELD_FLOAT)
            lua_pushnumber(lua, number_of(data.data + at, field, format.is_big_endian));
        else if (field.kind != FIELD_PADDING)
            lua_pushlstring(lua, data.data + at, field.size - (field.kind == FIELD_TERMINATED));
    }
    lua_pushnumber(lua, (lua_Number)at + 1);
    return lua_gettop(lua) - 2;
}

static int size(lua_State *lua)
{
    struct format format = format_of(lua);
    size_t total = 0;
    for (struct field field; next_field(lua, &format, total, &field); total += field.gap + field.size) {
        luaL_argcheck(lua, field.kind != FIELD_TERMINATED, 1, "option 's' has no fixed size");
        luaL_argcheck(lua, field.kind != FIELD_CHARACTERS || field.size > 0, 1,
                      "option 'c0' has no fixed size");
    }
    lua_pushnumber(lua, (lua_Number)total);
    return 1;
}

void struct_open(lua_State *lua)
{
    static const luaL_Reg functions[] = {{"pack", pack}, {"unpack", unpack}, {"size", size}, {0}};
    lua_newtable(lua);
    luaL_register(lua, NULL, functions);
}
