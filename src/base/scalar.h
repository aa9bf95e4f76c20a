/* A value as it is stored: borrowed text, or an integer that stands for its digits. Any thread. */
#pragma once

#include "base/number.h"

struct scalar {
    const char *data; /* NULL for an integer */
    union {
        size_t length;
        int64_t integer;
    };
};

static ALWAYS_INLINE struct scalar scalar_of_bytes(struct bytes bytes)
{
    return (struct scalar){bytes.data, .length = bytes.length};
}

static ALWAYS_INLINE struct scalar scalar_of_integer(int64_t integer)
{
    return (struct scalar){NULL, .integer = integer};
}

/* As an integer if that gives back the same bytes. */
static ALWAYS_INLINE struct scalar scalar_parse(struct bytes text)
{
    int64_t integer;
    return bytes_to_i64(text, &integer) ? scalar_of_integer(integer) : scalar_of_bytes(text);
}

static ALWAYS_INLINE struct bytes scalar_bytes(struct scalar scalar, char room[INTEGER_TEXT_SIZE])
{
    return scalar.data ? (struct bytes){scalar.data, scalar.length} : i64_to_bytes(room, scalar.integer);
}

MUST_USE static inline bool scalar_to_i64(struct scalar scalar, int64_t *value)
{
    *value = scalar.integer;
    return !scalar.data || bytes_to_i64((struct bytes){scalar.data, scalar.length}, value);
}
