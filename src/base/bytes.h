/* A borrowed run of bytes, which may hold NULs and need not end with one. Any thread. */
#pragma once

#include "base/macros.h"

#include <string.h>

struct bytes {
    const char *data;
    size_t length;
};

#define BYTES(literal) ((struct bytes){"" literal, sizeof(literal) - 1})

/* The two arguments that "%.*s" takes. */
#define BYTES_ARGS(bytes) (int)(bytes).length, (bytes).data

static inline struct bytes bytes_of(const char *text)
{
    return (struct bytes){text, strlen(text)};
}

static inline struct bytes bytes_slice(struct bytes bytes, size_t start, size_t end)
{
    return (struct bytes){bytes.data + start, end - start};
}

/* At most the first `length` bytes. */
static inline struct bytes bytes_head(struct bytes bytes, size_t length)
{
    return (struct bytes){bytes.data, MIN(bytes.length, length)};
}

static inline uint16_t load_u16(const void *from)
{
    uint16_t value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline uint32_t load_u32(const void *from)
{
    uint32_t value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline uint64_t load_u64(const void *from)
{
    uint64_t value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline void save_u16(void *to, uint16_t value)
{
    memcpy(to, &value, sizeof value);
}

static inline void save_u32(void *to, uint32_t value)
{
    memcpy(to, &value, sizeof value);
}

static inline void save_u64(void *to, uint64_t value)
{
    memcpy(to, &value, sizeof value);
}

/* Up to eight bytes as a number, the first in its lowest byte. Reads no others. */
static ALWAYS_INLINE uint64_t bytes_to_word(struct bytes bytes)
{
    const uint8_t *data = (const uint8_t *)bytes.data;
    size_t length = bytes.length;
    if (length >= 4)
        return load_u32(data) | (uint64_t)load_u32(data + length - 4) << 8 * (length - 4);
    if (length == 0)
        return 0;
    return data[0] | (uint64_t)data[length / 2] << 8 * (length / 2) |
           (uint64_t)data[length - 1] << 8 * (length - 1);
}

/* Keys and fields are mostly short, and for those two overlapping loads beat a call to memcmp. */
static ALWAYS_INLINE bool memory_equal(const char *a, const char *b, size_t length)
{
    if (length > 16)
        return memcmp(a, b, length) == 0;
    if (length >= 8)
        return load_u64(a) == load_u64(b) && load_u64(a + length - 8) == load_u64(b + length - 8);
    if (length >= 4)
        return load_u32(a) == load_u32(b) && load_u32(a + length - 4) == load_u32(b + length - 4);
    return length == 0 || (a[0] == b[0] && a[length / 2] == b[length / 2] && a[length - 1] == b[length - 1]);
}

/* Copies `from` to `to`, which must not overlap it, and returns the end of the copy. */
static ALWAYS_INLINE char *bytes_copy(char *to, struct bytes from)
{
    size_t length = from.length;
    if (length > 16) {
        memcpy(to, from.data, length);
    } else if (length >= 8) {
        save_u64(to, load_u64(from.data));
        save_u64(to + length - 8, load_u64(from.data + length - 8));
    } else if (length >= 4) {
        save_u32(to, load_u32(from.data));
        save_u32(to + length - 4, load_u32(from.data + length - 4));
    } else if (length > 0) {
        to[0] = from.data[0];
        to[length / 2] = from.data[length / 2];
        to[length - 1] = from.data[length - 1];
    }
    return to + length;
}

static ALWAYS_INLINE bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.length == b.length && memory_equal(a.data, b.data, a.length);
}

/* Orders as memcmp does; a prefix comes first. */
int bytes_compare(struct bytes a, struct bytes b);

/* Whether `bytes` is `word`, ignoring ASCII case. */
bool bytes_is(struct bytes bytes, const char *word);

/* A NUL-terminated copy, which the caller frees. */
char *bytes_duplicate(struct bytes bytes);
