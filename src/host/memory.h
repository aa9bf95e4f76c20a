/* What the parts of the allocator share. */
#pragma once

#include "base/macros.h"

/* Ends the process if an allocation of `size` has given NULL. */
void *memory_obtained(void *memory, size_t size) __attribute__((returns_nonnull));

/* Untouched pages at a multiple of `size`, which is a power of two. */
void *memory_map_aligned(size_t size);
