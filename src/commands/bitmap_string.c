#include "commands/bitmap_string.h"

#include "base/bits.h"

/* What every x86-64 and arm64 processor has. Wider ones would wait for memory all the same. */
typedef uint64_t lane __attribute__((vector_size(16), aligned(1), may_alias));

enum {
    STRIDE = 4 * sizeof(lane)
};

/* The bits of an offset's byte that come before it. */
static uint8_t bits_before(uint64_t offset)
{
    return (uint8_t)(0xff00 >> offset % 8);
}

static uint64_t count_in_bytes(const char *at, const char *end)
{
    uint64_t count = 0;
    for (; end - at >= STRIDE; at += STRIDE) {
#pragma GCC unroll 8
        for (size_t i = 0; i < STRIDE; i += 8)
            count += bits_count(load_u64(at + i));
    }
    for (; end - at >= 8; at += 8)
        count += bits_count(load_u64(at));
    for (; at < end; at++)
        count += bits_count((uint8_t)*at);
    return count;
}

uint64_t bitmap_count(struct bytes bitmap, struct bit_range range)
{
    size_t first = range.start / 8, last = range.end / 8;
    return count_in_bytes(bitmap.data + first, bitmap.data + last) +
           bits_count(bitmap_byte(bitmap, last) & bits_before(range.end)) -
           bits_count(bitmap_byte(bitmap, first) & bits_before(range.start));
}

/* Passes over bytes that are the same as those of `filler`. */
static const char *skip(const char *at, const char *end, uint64_t filler)
{
    for (; end - at >= STRIDE; at += STRIDE) {
        const lane *lanes = (const lane *)at;
        lane others = (lanes[0] ^ filler) | (lanes[1] ^ filler) | (lanes[2] ^ filler) | (lanes[3] ^ filler);
        if (others[0] | others[1])
            break;
    }
    while (end - at >= 8 && load_u64(at) == filler)
        at += 8;
    while (at < end && *at == (char)filler)
        at++;
    return at;
}

uint64_t bitmap_find(struct bytes bitmap, struct bit_range range, bool bit)
{
    uint64_t filler = bit ? 0 : UINT64_MAX;
    const char *at = bitmap.data + range.start / 8, *end = bitmap.data + bits_to_bytes(range.end);
    uint8_t wanted = (uint8_t)(((uint8_t)*at ^ filler) & ~bits_before(range.start));
    if (!wanted) {
        at = skip(at + 1, end, filler);
        if (at == end)
            return range.end;
        wanted = (uint8_t)((uint8_t)*at ^ filler);
    }
    uint64_t offset = (uint64_t)(at - bitmap.data) * 8 + 8 - bits_needed(wanted);
    return MIN(offset, range.end);
}

static ALWAYS_INLINE lane combined(lane result, lane source, enum bitmap_operator how)
{
    if (how == BITMAP_AND)
        return result & source;
    if (how == BITMAP_OR)
        return result | source;
    if (how == BITMAP_XOR)
        return result ^ source;
    return ~source;
}

static ALWAYS_INLINE void combine(char *result, struct bytes source, enum bitmap_operator how)
{
    size_t at = 0;
#pragma GCC unroll 4
    for (; at < source.length - source.length % sizeof(lane); at += sizeof(lane))
        *(lane *)(result + at) = combined(*(lane *)(result + at), *(const lane *)(source.data + at), how);
    for (; at < source.length; at++)
        result[at] = (char)combined((lane){(uint8_t)result[at]}, (lane){(uint8_t)source.data[at]}, how)[0];
}

void bitmap_combine(char *result, struct bytes source, enum bitmap_operator how)
{
    /* Each gets a loop of its own. */
    if (how == BITMAP_AND)
        combine(result, source, BITMAP_AND);
    else if (how == BITMAP_OR)
        combine(result, source, BITMAP_OR);
    else if (how == BITMAP_XOR)
        combine(result, source, BITMAP_XOR);
    else
        combine(result, source, BITMAP_NOT);
}
