/* Allocation, which the host provides. Nothing here returns NULL: running out of memory ends the process,
 * and the log holds every acknowledged write. */
#pragma once

#include "base/macros.h"

#include <stdatomic.h>

/* General memory, for buffers and bookkeeping. Any thread. */
EXPORTED void *memory_allocate(size_t size) __attribute__((malloc, returns_nonnull));
EXPORTED void *memory_allocate_zeroed(size_t size) __attribute__((malloc, returns_nonnull));
EXPORTED void *memory_resize(void *memory, size_t size) __attribute__((returns_nonnull));
EXPORTED void memory_free(void *memory);

/* How far the process is from the ceiling, past which the kernel may end it. Until one is set there is none.
 */
EXPORTED size_t memory_spare_bytes(void);
EXPORTED void memory_set_ceiling(size_t held_bytes);

enum {
    /* Less than this is never refused, or a server at its ceiling could do nothing. */
    MEMORY_MODEST_BYTES = 128 * 1024
};

/* Ask first wherever a client can cause a large allocation. What grows in steps asks for as much again as it
 * has taken, since a buffer grows by being copied. */
static inline bool memory_can_take(size_t size)
{
    return LIKELY(size < MEMORY_MODEST_BYTES) || size <= memory_spare_bytes();
}

/* Bulk memory, for the data itself. Command thread only.
 *
 * An allocation has no header, so its one owner passes the size back. It is aligned to 8 bytes, and the
 * BULK_PADDING bytes after it may be loaded, and stored back unchanged. */
enum {
    BULK_PADDING = 16
};

EXPORTED void *bulk_allocate(size_t size) __attribute__((malloc, returns_nonnull));
EXPORTED void *bulk_resize(void *memory, size_t old_size, size_t new_size) __attribute__((returns_nonnull));
EXPORTED void bulk_free(void *memory, size_t size);

/* The bytes that an allocation of `size` really takes. */
EXPORTED size_t bulk_footprint(size_t size) __attribute__((const));

/* Moves the allocation if that helps to free pages, and returns where it now is. */
EXPORTED void *bulk_compact(void *memory, size_t size) __attribute__((returns_nonnull));

/* Lets bulk_compact move about that many bytes of large allocations from now on. At first there is no bound.
 */
EXPORTED void bulk_ration(size_t bytes);

/* Whether one has since stayed for want of ration. Those that did move will not move again. */
EXPORTED bool bulk_ration_fell_short(void);

/* Gives some free pages back to the system; without `hurry`, not those that were in use a moment ago. Returns
 * whether there may be more. */
EXPORTED bool bulk_release(bool hurry);

struct bulk_waste {
    size_t scattered_bytes; /* what compaction could free, at best */
    size_t spare_bytes;     /* what bulk_release could give back */
    size_t rack_bytes;      /* the allocations of 8 KB to 1 MB, which compaction packs without gaps */
    size_t moved_bytes;     /* by compaction, ever */
};

/* Takes a microsecond. */
EXPORTED struct bulk_waste bulk_waste(void);

/* What is in use, for those who ask with every command. Only the allocator writes them. */
EXPORTED extern size_t bulk_live_bytes;
EXPORTED extern size_t bulk_resident_bytes;      /* with the gaps, and the pages that are yet to go back */
EXPORTED extern atomic_size_t memory_held_bytes; /* that, and all general memory */

static inline size_t memory_general_bytes(void)
{
    return atomic_load_explicit(&memory_held_bytes, memory_order_relaxed) - bulk_resident_bytes;
}

struct memory_usage {
    size_t general_bytes;   /* general memory, with the bulk allocations that are over 1 MB */
    size_t large_bytes;     /* those alone */
    size_t slab_live_bytes; /* the other bulk allocations */
    size_t slab_held_bytes; /* the slabs and racks that hold them */
};

EXPORTED struct memory_usage memory_usage(void);
