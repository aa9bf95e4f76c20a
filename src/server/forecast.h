/* The capacity state: how full memory is, how fast the data grows, and how long that leaves. It is shown in
 * INFO, and its changes go to the server's log. Command thread only. */
#pragma once

#include "base/buffer.h"
#include "store/store.h"

enum capacity_state {
    CAPACITY_FINE,
    CAPACITY_PAST_HALF,
    CAPACITY_NEAR_LIMIT,
};

enum {
    FORECAST_SAMPLES = 60
};

/* Zeroed, it has seen nothing. */
struct forecast {
    enum capacity_state state;
    int64_t growth_rate; /* bytes a second */

    /* One a minute. */
    struct growth_sample {
        int64_t time_ms, bytes;
    } samples[FORECAST_SAMPLES];
    uint64_t sample_count;

    /* The store's counts, and when the log may next tell of a change in them. */
    uint64_t told_evicted, told_refused;
    int64_t next_telling_ms;
};

/* Call several times a second, with the steady clock. */
void forecast_update(struct forecast *forecast, const struct store *store, int64_t now_ms);

void forecast_add_info(const struct forecast *forecast, const struct store *store, struct buffer *text);
