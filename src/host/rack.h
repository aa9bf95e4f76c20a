/* The part of bulk memory that is too large for slabs: see rack.c. The functions are those of base/memory.h.
 */
#pragma once

#include "base/macros.h"

#define RACK_SMALLEST_SLOT (8 * KIB + 1)
#define RACK_LARGEST_SLOT MIB

size_t rack_footprint(size_t size);

/* With `growing`, it gets some room to grow further. */
void *rack_allocate(size_t size, bool growing);
void rack_free(void *memory);

/* Whether the allocation can have that size where it is. */
bool rack_fits(const void *memory, size_t size);

/* Whether it lies as compaction would leave it. */
bool rack_is_compact(const void *memory, size_t size);

bool rack_release(bool hurry);

struct rack_usage {
    size_t held_bytes;  /* up to the last allocation of each rack */
    size_t spare_bytes; /* resident beyond that */
};

struct rack_usage rack_usage(void);
