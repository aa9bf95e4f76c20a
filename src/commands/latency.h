/* How long things took: a histogram for each command, and a history of the spikes of each kind of work.
 * LATENCY and INFO latencystats show them. Command thread only. */
#pragma once

#include "base/bits.h"
#include "base/buffer.h"
#include "base/memory.h"
#include "base/status.h"

enum {
    /* Each power of two has this many buckets, as a power of two; so a bucket is at most an eighth wide. */
    HISTOGRAM_FINE_BITS = 3,
    HISTOGRAM_RANGE_BITS = 40, /* 18 minutes */
    HISTOGRAM_BUCKETS = (HISTOGRAM_RANGE_BITS - HISTOGRAM_FINE_BITS + 1) << HISTOGRAM_FINE_BITS,

    LATENCY_SAMPLES = 160,
    LATENCY_PERCENTILES_MAX = 16,
};

struct histogram {
    uint64_t counts[HISTOGRAM_BUCKETS];
};

/* Counts `count` durations that came to `total_ns`, each as their mean. The histogram is made at its first
 * use. */
static inline void histogram_add(struct histogram **histogram, uint64_t total_ns, size_t count)
{
    if (UNLIKELY(!*histogram))
        *histogram = memory_allocate_zeroed(sizeof **histogram);
    uint64_t ns = MIN(count > 1 ? total_ns / count : total_ns, ((uint64_t)1 << HISTOGRAM_RANGE_BITS) - 1);
    unsigned shift = bits_needed(ns >> (HISTOGRAM_FINE_BITS + 1));
    (*histogram)->counts[(shift << HISTOGRAM_FINE_BITS) + (ns >> shift)] += count;
}

/* X(name, as LATENCY shows it, what LATENCY DOCTOR says of it) */
#define LATENCY_EVENT_LIST(X)                                                                    \
    X(COMMAND, "command", "SLOWLOG GET names the commands. Read large collections in pieces")    \
    X(FAST_COMMAND, "fast-command",                                                              \
      "These do little, so the process probably lacked a processor or was swapped out")          \
    X(UPKEEP, "upkeep",                                                                          \
      "A slice of expiry, freeing or compaction overran. Look for swapping or a busy machine")   \
    X(SNAPSHOT, "snapshot", "A slice of a snapshot overran. Look for strings of many megabytes") \
    X(REPLICATION, "replication", "A replica applies a transaction or a large value in one go")  \
    X(ENGINE_SWAP, "engine-swap", "The pause of an upgrade")

enum latency_event {
#define X(name, text, advice) LATENCY_##name,
    LATENCY_EVENT_LIST(X)
#undef X
    LATENCY_EVENTS,
};

struct latency_history {
    uint64_t count; /* of all samples ever taken, of which the last are kept */
    int64_t worst_ms;
    struct latency_sample {
        int64_t unix_seconds, ms;
    } samples[LATENCY_SAMPLES];
};

struct instance;

/* Notes a spike, if it reaches `latency-monitor-threshold`. */
void latency_note(struct instance *instance, enum latency_event event, int64_t duration_us);

/* Reads `latency-tracking-info-percentiles`. */
MUST_USE bool latency_read_percentiles(const char *text, double percentiles[LATENCY_PERCENTILES_MAX],
                                       size_t *count, struct failure *failure);

void latency_add_info(const struct instance *instance, struct buffer *text);
