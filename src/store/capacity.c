#include "store/capacity.h"

#include "base/machine.h"
#include "base/worker.h"

static int64_t measure_overhead(int64_t waste_bytes)
{
#ifdef SANITIZED
    /* Most of the resident memory is the sanitizer's. */
    (void)waste_bytes;
    return 0;
#else
    return (int64_t)machine_resident_bytes() - waste_bytes - capacity_allocated_bytes();
#endif
}

void capacity_init(struct capacity *capacity, const struct settings *settings)
{
    *capacity = (struct capacity){.settings = settings, .machine_bytes = (int64_t)machine_memory_bytes()};
    capacity_measure(capacity);
}

void capacity_measure(struct capacity *capacity)
{
    struct bulk_waste waste = bulk_waste();
    capacity->waste_bytes = (int64_t)(waste.scattered_bytes + waste.spare_bytes);
    /* zstd takes some MB for that moment, which would count as if they stayed. */
    if (worker_is_busy(WORKER_TRAIN))
        return;
    capacity->overhead_samples[capacity->measurements++ % CAPACITY_OVERHEAD_SAMPLES] =
        measure_overhead(capacity->waste_bytes);
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < MIN(capacity->measurements, CAPACITY_OVERHEAD_SAMPLES); i++)
        least = MIN(least, capacity->overhead_samples[i]);
    /* Memory that is allocated counts even while it is untouched. */
    capacity->overhead_bytes = MAX(least, 0);
    capacity_apply_settings(capacity);
}

bool capacity_is_overdrawn(const struct capacity *capacity)
{
    return capacity->waste_bytes - capacity->settings->maxmemory / 50 > capacity_room_bytes(capacity);
}

void capacity_apply_settings(struct capacity *capacity)
{
    int64_t limit = capacity->settings->maxmemory;
    capacity->allowed_bytes = limit ? limit - capacity->overhead_bytes : INT64_MAX;
    /* A limit near the machine's memory, or above it, says that there is swap. */
    uint64_t ceiling = MAX((uint64_t)capacity->machine_bytes / 16 * 15, (uint64_t)limit / 8 * 9);
    memory_set_ceiling(ceiling - MIN(ceiling, (uint64_t)capacity->overhead_bytes));
}
