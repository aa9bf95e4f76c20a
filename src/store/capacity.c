#include "store/capacity.h"

#include "base/machine.h"
#include "base/memory.h"

static int64_t allocated_bytes(void)
{
    struct memory_usage usage = memory_usage();
    return (int64_t)(usage.general_bytes + usage.slab_live_bytes);
}

static int64_t measure_overhead(void)
{
#ifdef __SANITIZE_ADDRESS__
    /* Most of the resident memory is the sanitizer's. */
    return 0;
#else
    return (int64_t)machine_resident_bytes() - (int64_t)bulk_reclaimable_bytes() - allocated_bytes();
#endif
}

void capacity_init(struct capacity *capacity, const struct settings *settings)
{
    *capacity = (struct capacity){.settings = settings};
    capacity_measure(capacity);
}

void capacity_measure(struct capacity *capacity)
{
    capacity->overhead_samples[capacity->measurements++ % CAPACITY_OVERHEAD_SAMPLES] = measure_overhead();
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < MIN(capacity->measurements, CAPACITY_OVERHEAD_SAMPLES); i++)
        least = MIN(least, capacity->overhead_samples[i]);
    /* Memory that is allocated counts even while it is untouched. */
    capacity->overhead_bytes = MAX(least, 0);
}

int64_t capacity_used_bytes(const struct capacity *capacity)
{
    return allocated_bytes() + capacity->overhead_bytes;
}

int64_t capacity_room_bytes(const struct capacity *capacity)
{
    int64_t limit = capacity->settings->maxmemory;
    return limit ? limit - capacity_used_bytes(capacity) : INT64_MAX;
}
