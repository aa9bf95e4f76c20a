/* The memory of one Lua state. Command thread only.
 *
 * Small objects are cut from chunks, and kept by size once freed. Every chunk and every large object is on
 * one list, so a whole state can be given up in constant time, without Lua walking it. */
#pragma once

#include "base/chain.h"

enum {
    HEAP_GRAIN = 16,
    HEAP_SMALL_BYTES = 512,
};

/* A zeroed heap is empty. */
struct heap {
    void *unused[HEAP_SMALL_BYTES / HEAP_GRAIN + 1]; /* by size in grains; each points to the next */
    char *chunk_at;
    size_t chunk_left;
    struct chain blocks;
    size_t held_bytes;
};

/* As lua_Alloc. NULL if it would have to hold more than `limit_bytes`; shrinking never fails. */
void *heap_resize(struct heap *heap, void *memory, size_t old_size, size_t size, size_t limit_bytes);

/* Empties the heap, and moves its memory to `waste`. */
void heap_give_up(struct heap *heap, struct chain *waste);

/* Frees a little of that. */
void heap_free_waste(struct chain *waste);
