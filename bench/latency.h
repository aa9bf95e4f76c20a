/* A histogram of waits, accurate to 1%. A zeroed one is empty. */
#pragma once

#include "base/macros.h"

enum {
    /* Each power of two is split into 2^LATENCY_PRECISION_BITS buckets. */
    LATENCY_PRECISION_BITS = 7
};

struct latency {
    uint64_t buckets[64 << LATENCY_PRECISION_BITS];
    uint64_t count;
    uint64_t worst_ns;
};

void latency_record(struct latency *latency, uint64_t wait_ns);

/* The wait that `share` of those recorded did not exceed. */
uint64_t latency_quantile_ns(const struct latency *latency, double share);
