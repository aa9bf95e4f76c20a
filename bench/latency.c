#include "latency.h"

void latency_record(struct latency *latency, uint64_t wait_ns)
{
    unsigned shift = 63 - (unsigned)__builtin_clzll(wait_ns >> LATENCY_PRECISION_BITS | 1);
    latency->buckets[(shift << LATENCY_PRECISION_BITS) + (wait_ns >> shift)]++;
    latency->count++;
    latency->worst_ns = MAX(latency->worst_ns, wait_ns);
}

static uint64_t bucket_limit_ns(size_t bucket)
{
    size_t shift = MAX(bucket >> LATENCY_PRECISION_BITS, 1) - 1;
    return ((bucket - (shift << LATENCY_PRECISION_BITS) + 1) << shift) - 1;
}

uint64_t latency_quantile_ns(const struct latency *latency, double share)
{
    size_t bucket = 0;
    for (uint64_t seen = latency->buckets[0]; (double)seen < share * (double)latency->count;)
        seen += latency->buckets[++bucket];
    return MIN(bucket_limit_ns(bucket), latency->worst_ns);
}
