/* Up to 128 entries of an index, in order, in one bulk allocation. Command thread only.
 *
 * Entries with the same value are a run, and a run stores its value once. The values are followed by the
 * ordinals. Each is a distance from a base, in as many whole bytes as the leaf needs, so that most changes
 * only move bytes. Functions that take a `struct leaf **` may move the leaf. */
#pragma once

#include "base/bits.h"

/* A value and an id's ordinal (see ordinal.h) as one number, which sorts by the first and then the second. */
typedef uint128_t index_entry;

/* The unsigned number that sorts as the value does. */
static ALWAYS_INLINE uint64_t value_ordinal(int64_t value)
{
    return (uint64_t)value ^ (uint64_t)INT64_MIN;
}

static ALWAYS_INLINE int64_t ordinal_value(uint64_t ordinal)
{
    return (int64_t)(ordinal ^ (uint64_t)INT64_MIN);
}

static ALWAYS_INLINE index_entry index_entry_of(int64_t value, uint64_t ordinal)
{
    return (uint128_t)value_ordinal(value) << 64 | ordinal;
}

static ALWAYS_INLINE int64_t index_entry_value(index_entry entry)
{
    return ordinal_value((uint64_t)(entry >> 64));
}

enum {
    LEAF_ROWS = 128
};

/* A number is `base + (code << shift)`, modulo 2^64. */
struct leaf_frame {
    uint64_t base;
    uint8_t size; /* of a code */
    uint8_t shift;
} __attribute__((packed));

struct leaf {
    uint64_t run_starts[2]; /* rows, as bits */
    struct leaf_frame values, ordinals;
    uint8_t rows, runs;
    uint8_t codes[];
};

static ALWAYS_INLINE size_t leaf_size(const struct leaf *leaf)
{
    return offsetof(struct leaf, codes) + (size_t)leaf->runs * leaf->values.size +
           (size_t)leaf->rows * leaf->ordinals.size;
}

/* From 1 to 128 ascending entries. */
struct leaf *leaf_create(const index_entry entries[], unsigned rows);
void leaf_free(struct leaf *leaf);

/* Whether the leaf has the entry. Either way, `row` is the number of smaller ones. */
bool leaf_find(const struct leaf *leaf, index_entry entry, unsigned *row);

/* At least one. */
void leaf_read(const struct leaf *leaf, unsigned first, unsigned count, index_entry entries[]);

/* Where leaf_find said, in a leaf that is not full. */
void leaf_insert(struct leaf **owner, unsigned row, index_entry entry);

/* Not the only row. */
void leaf_remove(struct leaf **owner, unsigned row);
