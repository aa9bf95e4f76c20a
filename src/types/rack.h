/* Sheaves of bytes in the order of their stream ids: what a stream's entries, and its groups' pending ones,
 * are kept in. Command thread only.
 *
 * Invariants:
 *  1. No two sheaves have the same base, and a sheaf's base does not change while it is in a rack.
 *  2. The last sheaf lies outside the tree, so that appending to it, and a rack of one, need none.
 *
 * A slot is where the rack keeps a sheaf. It is valid until one is added or taken. */
#pragma once

#include "types/stream_id.h"

/* One bulk allocation. */
struct sheaf {
    stream_id base; /* nothing in it has a lower id, and all in the sheaf before it has */
    uint32_t size, capacity;
    char data[];
};

/* A zeroed rack is empty. */
struct rack {
    struct sheaf *last;
    struct rack_node *root;
    uint64_t count, bytes;
};

/* The last sheaf whose base is not above `id`, or NULL. */
struct sheaf **rack_seek(const struct rack *rack, stream_id id);

/* The first whose base is not below it, or NULL. */
struct sheaf **rack_from(const struct rack *rack, stream_id id);

/* The sheaf that would hold `id`, or else the first. NULL if there is none. */
static inline struct sheaf **rack_near(const struct rack *rack, stream_id id)
{
    struct sheaf **slot = rack_seek(rack, id);
    return slot ? slot : rack_from(rack, id);
}

static inline struct sheaf **rack_after(const struct rack *rack, const struct sheaf *sheaf)
{
    return sheaf == rack->last ? NULL : rack_from(rack, sheaf->base + 1);
}

static inline struct sheaf **rack_before(const struct rack *rack, const struct sheaf *sheaf)
{
    return sheaf->base == 0 ? NULL : rack_seek(rack, sheaf->base - 1);
}

/* Adds a sheaf with a copy of `data`, which may lie in another. */
void rack_add(struct rack *rack, stream_id base, struct bytes data);

void rack_remove(struct rack *rack, struct sheaf *sheaf);

/* Replaces `removed` bytes, from `offset` on, by `added` bytes for the caller to fill. May move the sheaf. */
char *rack_splice(struct rack *rack, struct sheaf **slot, size_t offset, size_t removed, size_t added);

/* Gives up the room that a sheaf has kept for growing. */
void rack_fit(struct rack *rack, struct sheaf **slot);

struct rack rack_copy(const struct rack *rack);

/* Lets the allocator move a few sheaves from about `*from` on, and advances that. Returns whether more
 * follow.
 */
bool rack_compact(struct rack *rack, stream_id *from);

/* Frees a few sheaves, and returns whether any are left. */
bool rack_free_some(struct rack *rack);
