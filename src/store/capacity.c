#include "store/capacity.h"

#include "base/machine.h"

static int64_t measure_overhead(void)
{
#ifdef __SANITIZE_ADDRESS__
    /* Most of the resident memory is the sanitizer's. */
    return 0;
#else
    return (int64_t)machine_resident_bytes() - (int64_t)bulk_reclaimable_bytes() - capacity_allocated_bytes();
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
    capacity_apply_settings(capacity);
}

void capacity_apply_settings(struct capacity *capacity)
{
    int64_t limit = capacity->settings->maxmemory;
    capacity->allowed_bytes = limit ? limit - capacity->overhead_bytes : INT64_MAX;
}
