/* HyperLogLog sketches, in Redis's bytes, since clients copy them between servers as strings. Any thread.
 *
 * A header of 16 bytes is followed by 16,384 registers: dense, in six bits each, or sparse, as runs. Any
 * client can write such a string, so nothing here trusts more than hll_is_sketch has checked. */
#pragma once

#include "base/bytes.h"

enum {
    HLL_REGISTERS = 16384,
    HLL_HEADER_SIZE = 16,
    HLL_DENSE_SIZE = HLL_HEADER_SIZE + HLL_REGISTERS * 6 / 8,
    /* Room for a sketch that hll_encode writes. */
    HLL_MAX_SIZE = HLL_HEADER_SIZE + HLL_REGISTERS + 8,
};

/* Whether the header is right, and for a dense one the length. */
bool hll_is_sketch(struct bytes text);

/* Whether any text is a sparse sketch that hll_plan_raise may shorten or lengthen. */
bool hll_is_elastic(struct bytes text);

bool hll_is_dense(struct bytes sketch);

/* What an element does: it raises one register to at least a rank. */
struct hll_vote {
    unsigned index, rank;
};

struct hll_vote hll_vote_of(struct bytes element);

/* Where in a dense sketch the register lies. */
static inline size_t hll_dense_offset(unsigned index)
{
    return HLL_HEADER_SIZE + index * 6 / 8;
}

/* Puts `added` bytes in place of `removed` ones. Of a dense sketch, the two are equal. */
struct hll_edit {
    size_t offset, removed, added;
    char bytes[24];
};

enum hll_plan {
    HLL_UNCHANGED,
    HLL_EDIT,
    HLL_OUTGROWN, /* it has to be made dense first */
    HLL_DAMAGED,
};

enum hll_plan hll_plan_raise(struct bytes sketch, struct hll_vote vote, size_t max_sparse_size,
                             struct hll_edit *edit);

/* The header keeps the last count, until it is marked as stale. */
bool hll_cached_count(struct bytes sketch, uint64_t *count);
struct hll_edit hll_plan_cache(uint64_t count);
struct hll_edit hll_plan_staleness(struct bytes sketch);

/* These are false if the sketch is damaged. */
MUST_USE bool hll_count(struct bytes sketch, uint64_t *count);
MUST_USE bool hll_count_registers(const uint8_t registers[HLL_REGISTERS], uint64_t *count);

/* Raises each of the registers to the sketch's. */
MUST_USE bool hll_merge(uint8_t registers[HLL_REGISTERS], struct bytes sketch);

/* An empty sketch, with a stale count. */
struct bytes hll_empty(void);

/* A sketch with the header of `old`, marked as stale: sparse if that takes at most `max_sparse_size`. */
struct bytes hll_encode(char room[HLL_MAX_SIZE], struct bytes old, const uint8_t registers[HLL_REGISTERS],
                        size_t max_sparse_size);
