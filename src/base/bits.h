/* Bits in a word, and strings of bits packed from the low end of each byte. Any thread.
 *
 * Reading or writing a string loads up to 16 bytes past its end, and stores them back unchanged. */
#pragma once

#include "base/bytes.h"

typedef unsigned __int128 uint128_t;

/* Whether x86's PDEP may be used, and its AVX2. The host sets these before any thread starts. */
extern EXPORTED bool processor_deposits_quickly, processor_has_avx2;

/* The lowest `count` bits, for a count below 64. */
static ALWAYS_INLINE uint64_t bits_below(unsigned count)
{
    return ((uint64_t)1 << count) - 1;
}

/* The same for any count up to 64. */
static ALWAYS_INLINE uint64_t bits_mask(unsigned count)
{
    return count < 64 ? bits_below(count) : UINT64_MAX;
}

static ALWAYS_INLINE unsigned bits_count(uint64_t word)
{
    return (unsigned)__builtin_popcountll(word);
}

/* The place of the lowest set bit, which must exist. */
static ALWAYS_INLINE unsigned bits_lowest(uint64_t word)
{
    return (unsigned)__builtin_ctzll(word);
}

/* How many bits it takes to write `word`: 0 for zero. */
static ALWAYS_INLINE unsigned bits_needed(uint64_t word)
{
    return word ? 64 - (unsigned)__builtin_clzll(word) : 0;
}

unsigned bits_select_portably(uint64_t word, unsigned rank);

/* The place of the set bit that has `rank` set bits below it, which must exist. */
static ALWAYS_INLINE unsigned bits_select(uint64_t word, unsigned rank)
{
#ifdef __x86_64__
    if (LIKELY(processor_deposits_quickly)) {
        uint64_t bit;
        __asm__ volatile("pdep %2, %1, %0" : "=r"(bit) : "r"((uint64_t)1 << rank), "r"(word));
        return bits_lowest(bit);
    }
#endif
    return bits_select_portably(word, rank);
}

static ALWAYS_INLINE uint64_t bits_read(const uint8_t *string, size_t at, unsigned width)
{
    const uint8_t *from = string + at / 8;
    if (LIKELY(width <= 57))
        return load_u64(from) >> at % 8 & bits_below(width);
    return (uint64_t)(((uint128_t)from[8] << 64 | load_u64(from)) >> at % 8) & bits_mask(width);
}

/* `value` must fit `width`. */
static ALWAYS_INLINE void bits_write(uint8_t *string, size_t at, unsigned width, uint64_t value)
{
    uint8_t *to = string + at / 8;
    unsigned shift = at % 8;
    save_u64(to, (load_u64(to) & ~(bits_mask(width) << shift)) | value << shift);
    if (UNLIKELY(shift + width > 64))
        to[8] = (uint8_t)((to[8] & ~bits_below(shift + width - 64)) | value >> (64 - shift));
}

/* As memmove, within one string. */
void bits_move(uint8_t *string, size_t to, size_t from, size_t count);

/* Writes a fresh string front to back, faster than bits_write. It overwrites 8 bytes past the end. */
struct bit_writer {
    uint8_t *to;
    uint64_t pending;
    unsigned pending_bits;
};

static ALWAYS_INLINE void bit_writer_add(struct bit_writer *writer, uint64_t value, unsigned width)
{
    writer->pending |= value << writer->pending_bits;
    unsigned total = writer->pending_bits + width;
    if (total >= 64) {
        save_u64(writer->to, writer->pending);
        writer->to += 8;
        writer->pending = value >> 1 >> (63 - writer->pending_bits);
    }
    writer->pending_bits = total % 64;
}

/* Returns the end of the string. */
static ALWAYS_INLINE uint8_t *bit_writer_finish(struct bit_writer *writer)
{
    save_u64(writer->to, writer->pending);
    return writer->to + (writer->pending_bits + 7) / 8;
}

static ALWAYS_INLINE size_t bits_to_bytes(size_t bits)
{
    return (bits + 7) / 8;
}

/* Interleaves the signs, so that a small magnitude gives a small number: 0, -1, 1, -2, ... */
static ALWAYS_INLINE uint64_t zigzag(int64_t value)
{
    return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static ALWAYS_INLINE int64_t unzigzag(uint64_t code)
{
    return (int64_t)(code >> 1 ^ (0 - (code & 1)));
}
