/* An ordered set of entries, each a column's value and the id that has it. Command thread only.
 *
 * Leaves stand in racks, and racks in one array: two levels are enough for billions of entries. Changes
 * wait in a short queue, and are made together, so that their cache misses overlap.
 *
 * Invariants:
 *  1. An entry belongs to the last rack, and in it the last leaf, whose fence is not above it; or else to the
 * first.
 *  2. No leaf and no rack is empty. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"
#include "table/index_leaf.h"

struct rack;

enum {
    INDEX_QUEUE_CHANGES = 64
};

/* A zeroed index is empty. Nothing points back at it, so it can be moved. */
struct index {
    VECTOR(index_entry) fences;
    VECTOR(struct rack *) racks;
    uint64_t entries, leaves, leaf_bytes; /* as of the last index_settle */

    size_t queued;
    uint64_t queued_additions; /* as bits */
    index_entry queue[INDEX_QUEUE_CHANGES];
};

/* Both ends are included. */
struct index_range {
    index_entry first, last;
};

uint64_t index_bytes(const struct index *index);

/* Adds an entry or removes it, unless that is so already. */
void index_change(struct index *index, index_entry entry, bool present);

/* Makes the changes that wait. The next three functions need that. */
void index_settle(struct index *index);

/* Starts to load the leaves of at most INDEX_QUEUE_CHANGES entries, all together. */
void index_prefetch(const struct index *index, const index_entry entries[], size_t count);

/* The first `wanted` entries of the range, or the last ones in descending order. Returns how many there are.
 */
size_t index_read(const struct index *index, struct index_range range, bool backward, index_entry entries[],
                  size_t wanted);

/* About how many entries the range has. */
uint64_t index_estimate(const struct index *index, struct index_range range);

/* Lets the allocator move the next few leaves. */
void index_compact(struct index *index, struct cursor *cursor);

/* Frees some of the entries. Returns whether any are left. */
bool index_free_some(struct index *index);
