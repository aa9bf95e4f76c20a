/* Numbers in seven bits a byte, lowest first, and byte strings prefixed by their length. Any thread. */
#pragma once

#include "base/bits.h"

enum {
    VARINT_MAX_SIZE = 10
};

static ALWAYS_INLINE size_t varint_size(uint64_t value)
{
    return (bits_needed(value | 1) + 6) / 7;
}

static ALWAYS_INLINE char *varint_write(char *to, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *to++ = (char)(value | 0x80);
    *to = (char)value;
    return to + 1;
}

/* The same with no branch on the size, for sizes that vary. It may overwrite VARINT_MAX_SIZE bytes. */
static ALWAYS_INLINE char *varint_write_wide(char *to, uint64_t value)
{
    if (UNLIKELY(value >> 56))
        return varint_write(to, value);
    size_t size = varint_size(value);
    value = (value & 0x000000000fffffffU) | (value & 0x00fffffff0000000U) << 4;
    value = (value & 0x00003fff00003fffU) | (value & 0x0fffc0000fffc000U) << 2;
    value = (value & 0x007f007f007f007fU) | (value & 0x3f803f803f803f80U) << 1;
    save_u64(to, value | (0x8080808080808080U & bits_below(8 * (unsigned)size - 8)));
    return to + size;
}

static ALWAYS_INLINE char *prefixed_write(char *to, struct bytes bytes)
{
    return bytes_copy(varint_write(to, bytes.length), bytes);
}

static ALWAYS_INLINE size_t prefixed_size(struct bytes bytes)
{
    return varint_size(bytes.length) + bytes.length;
}

/* These two read what this process wrote, and move `from` past it. */
static ALWAYS_INLINE uint64_t varint_read(const char **from)
{
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
        uint8_t byte = (uint8_t) * (*from)++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (LIKELY(byte < 0x80))
            return value;
    }
}

static ALWAYS_INLINE struct bytes prefixed_read(const char **from)
{
    size_t length = varint_read(from);
    *from += length;
    return (struct bytes){*from - length, length};
}

/* These two take from the front of untrusted input, and are false if it is cut short or malformed. */
static ALWAYS_INLINE bool varint_take(struct bytes *input, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < MIN(input->length, VARINT_MAX_SIZE); i++) {
        uint8_t byte = (uint8_t)input->data[i];
        *value |= (uint64_t)(byte & 0x7f) << 7 * i;
        if (byte < 0x80) {
            *input = bytes_slice(*input, i + 1, input->length);
            return true;
        }
    }
    return false;
}

static ALWAYS_INLINE bool prefixed_take(struct bytes *input, struct bytes *bytes)
{
    uint64_t length;
    if (!varint_take(input, &length) || length > input->length)
        return false;
    *bytes = bytes_head(*input, length);
    *input = bytes_slice(*input, length, input->length);
    return true;
}
