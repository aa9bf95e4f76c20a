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

/* Moves the allocation if that helps to empty a slab, and returns where it now is. */
EXPORTED void *bulk_compact(void *memory, size_t size) __attribute__((returns_nonnull));

/* What compaction and release could give back, at best. */
EXPORTED size_t bulk_reclaimable_bytes(void);

/* Gives some empty slabs back to the system. Returns whether there are more. */
EXPORTED bool bulk_release(void);

/* What is in use, for those who ask with every command. Only the allocator writes them. */
EXPORTED extern size_t bulk_live_bytes;
EXPORTED extern atomic_size_t memory_general_bytes;

struct memory_usage {
    size_t general_bytes;   /* general memory, with the bulk allocations that are too large for a slab */
    size_t large_bytes;     /* those alone */
    size_t slab_live_bytes; /* bulk allocations in slabs */
    size_t slab_held_bytes; /* the slabs that hold them */
};

EXPORTED struct memory_usage memory_usage(void);
