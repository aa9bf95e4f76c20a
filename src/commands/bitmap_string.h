/* A string as the bitmap commands see it: bit 0 is the highest of the first byte. Any thread.
 *
 * Unlike base/bits.h, these touch nothing past the end of the string. */
#pragma once

#include "base/bytes.h"

/* Bits `start` up to, and not including, `end`. */
struct bit_range {
    uint64_t start, end;
};

/* The bit of its byte that an offset means. */
static inline uint8_t bitmap_bit(uint64_t offset)
{
    return 0x80 >> offset % 8;
}

/* Zero past the end. */
static inline uint8_t bitmap_byte(struct bytes bitmap, size_t index)
{
    return index < bitmap.length ? (uint8_t)bitmap.data[index] : 0;
}

/* These two take a range within the string that is not empty. */
uint64_t bitmap_count(struct bytes bitmap, struct bit_range range);

/* The offset of the first such bit, or the end of the range. */
uint64_t bitmap_find(struct bytes bitmap, struct bit_range range, bool bit);

enum bitmap_operator {
    BITMAP_AND,
    BITMAP_OR,
    BITMAP_XOR,
    BITMAP_NOT,
};

/* Works `source` into as many bytes of `result`. BITMAP_NOT only overwrites them. */
void bitmap_combine(char *result, struct bytes source, enum bitmap_operator how);
