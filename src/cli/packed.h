/* Strings laid end to end, each after its length: one byte, or PACKED_LONG and four more. */
#pragma once

#include "base/buffer.h"

enum {
    PACKED_LONG = UINT8_MAX,
    PACKED_PREFIX_MAX = 1 + sizeof(uint32_t),
};

static ALWAYS_INLINE void packed_append(struct buffer *list, struct bytes item)
{
    char *end = buffer_reserve(list, PACKED_PREFIX_MAX + item.length);
    *end++ = (char)MIN(item.length, PACKED_LONG);
    if (UNLIKELY(item.length >= PACKED_LONG)) {
        ASSERT(item.length <= UINT32_MAX);
        save_u32(end, (uint32_t)item.length);
        end += sizeof(uint32_t);
    }
    buffer_commit(list, bytes_copy(end, item));
}

/* The string that starts at `start`. Reads only its length. */
static ALWAYS_INLINE struct bytes packed_at(const char *start)
{
    size_t length = (unsigned char)*start;
    if (UNLIKELY(length == PACKED_LONG))
        return (struct bytes){start + PACKED_PREFIX_MAX, load_u32(start + 1)};
    return (struct bytes){start + 1, length};
}

/* Removes the first string from a list that is not empty. */
static ALWAYS_INLINE struct bytes packed_take(struct bytes *list)
{
    struct bytes item = packed_at(list->data);
    *list = bytes_slice(*list, (size_t)(item.data + item.length - list->data), list->length);
    return item;
}
