/* How much of `maxmemory` is taken. Command thread only.
 *
 * What counts is the resident memory that compaction could not give back. The allocator's counts follow every
 * change at once; the rest, such as code, stacks and what libraries hold, is measured now and then. So
 * freeing a value makes room at once, although its memory returns to the system later. */
#pragma once

#include "base/memory.h"
#include "base/settings.h"

enum {
    CAPACITY_OVERHEAD_SAMPLES = 16
};

struct capacity {
    const struct settings *settings;
    int64_t machine_bytes;
    int64_t allowed_bytes;  /* what the limit leaves to the allocator */
    int64_t overhead_bytes; /* the least of the samples, which leaves out buffers that were just freed */
    int64_t overhead_samples[CAPACITY_OVERHEAD_SAMPLES];
    int64_t waste_bytes; /* resident, but not counted */
    uint64_t measurements;
};

void capacity_init(struct capacity *capacity, const struct settings *settings);

/* Call about ten times a second. */
void capacity_measure(struct capacity *capacity);

void capacity_apply_settings(struct capacity *capacity);

/* Whether the server is 2% above the limit until it has given back what is wasted. */
bool capacity_is_overdrawn(const struct capacity *capacity);

static ALWAYS_INLINE int64_t capacity_allocated_bytes(void)
{
    return (int64_t)(bulk_live_bytes + memory_general_bytes());
}

static inline int64_t capacity_used_bytes(const struct capacity *capacity)
{
    return capacity_allocated_bytes() + capacity->overhead_bytes;
}

/* How far that is below `maxmemory`: negative above it, and INT64_MAX if there is no limit. */
static inline int64_t capacity_room_bytes(const struct capacity *capacity)
{
    return capacity->settings->maxmemory ? capacity->allowed_bytes - capacity_allocated_bytes() : INT64_MAX;
}

/* At least what is resident of the allocator's memory. */
static ALWAYS_INLINE int64_t capacity_held_bytes(void)
{
    return (int64_t)atomic_load_explicit(&memory_held_bytes, memory_order_relaxed);
}

/* Whether memory is above the limit, if only until it is compacted. Then a write needs eviction_make_room. */
static ALWAYS_INLINE bool capacity_is_exceeded(const struct capacity *capacity)
{
    return capacity_held_bytes() > capacity->allowed_bytes;
}
