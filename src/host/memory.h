/* What the parts of the allocator share. */
#pragma once

#include "base/macros.h"

/* Ends the process if an allocation of `size` has given NULL. */
void *memory_obtained(void *memory, size_t size) __attribute__((returns_nonnull));

/* For bulk memory. The change wraps around if it is a loss. */
void memory_count_resident(size_t change);

/* Untouched pages at a multiple of `size`, which is a power of two. */
void *memory_map_aligned(size_t size);

/* For the operator's tool: from now on those pages are of this empty file, which only grows, so that the
 * kernel can take them back. */
void memory_back_with_file(int fd);
