#include "server/forecast.h"

#include "server/info.h"

#include <stdio.h>

enum {
    MINUTE_MS = 60 * 1000,
    /* A state is left only this far below where it is entered, so that the log does not flap. */
    MARGIN_PERCENT = 2,
};

static const struct {
    const char *name, *words;
    int percent;
} STATES[] = {
    [CAPACITY_FINE] = {"fine", "fine", 0},
    [CAPACITY_PAST_HALF] = {"past_half", "past half, so plan to grow", 50},
    [CAPACITY_NEAR_LIMIT] = {"near_limit", "near the limit", 90},
};

static double used_percent(const struct capacity *capacity)
{
    int64_t limit = capacity->settings->maxmemory;
    return limit ? 100 * (double)capacity_used_bytes(capacity) / (double)limit : 0;
}

/* Until the limit; -1 if it is not being approached. */
static int64_t seconds_left(const struct forecast *forecast, const struct capacity *capacity)
{
    int64_t room = capacity_room_bytes(capacity);
    if (room <= 0)
        return 0;
    return room < INT64_MAX && forecast->growth_rate > 0 ? room / forecast->growth_rate : -1;
}

/* Over the last hour, or since a load or a mass deletion, neither of which says anything of what is to come.
 */
static void measure_growth(struct forecast *forecast, const struct store *store, int64_t now_ms)
{
    int64_t bytes = (int64_t)bulk_live_bytes;
    const struct growth_sample *last = &forecast->samples[(forecast->sample_count - 1) % FORECAST_SAMPLES];
    if (!store->log || bytes < last->bytes - last->bytes / 8)
        forecast->sample_count = 0;
    forecast->growth_rate = 0;
    if (!store->log)
        return;
    if (forecast->sample_count == 0 || now_ms - last->time_ms >= MINUTE_MS)
        forecast->samples[forecast->sample_count++ % FORECAST_SAMPLES] =
            (struct growth_sample){now_ms, bytes};
    const struct growth_sample *first =
        &forecast
             ->samples[forecast->sample_count > FORECAST_SAMPLES ? forecast->sample_count % FORECAST_SAMPLES
                                                                 : 0];
    forecast->growth_rate = (bytes - first->bytes) * 1000 / MAX(now_ms - first->time_ms, 1000);
}

static enum capacity_state next_state(enum capacity_state current, double percent)
{
    enum capacity_state state = CAPACITY_NEAR_LIMIT;
    while (state > CAPACITY_FINE && percent < STATES[state].percent - (state <= current ? MARGIN_PERCENT : 0))
        state--;
    return state;
}

static void tell_state(const struct forecast *forecast, const struct capacity *capacity)
{
    static const struct {
        const char *name;
        int64_t seconds;
    } units[] = {{"days", 86400}, {"hours", 3600}, {"minutes", 60}, {"seconds", 1}};

    char outlook[128] = "";
    int64_t left = seconds_left(forecast, capacity);
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && left < 2 * units[unit].seconds)
        unit++;
    if (left > 1)
        snprintf(outlook, sizeof outlook, "; growing by %.1f MB an hour, which leaves about %" PRId64 " %s",
                 (double)forecast->growth_rate * 3600 / MIB, left / units[unit].seconds, units[unit].name);
    notice(forecast->state == CAPACITY_FINE ? NOTICE_NORMAL : NOTICE_WARNING,
           "Memory is %s: %.1f MB, or %.0f%% of maxmemory%s", STATES[forecast->state].words,
           (double)capacity_used_bytes(capacity) / MIB, used_percent(capacity), outlook);
}

static void tell_losses(struct forecast *forecast, const struct store *store, int64_t now_ms)
{
    const struct store_counts *counts = &store->counts;
    bool refused = counts->refused > forecast->told_refused,
         evicted = counts->evicted > forecast->told_evicted;
    if (refused)
        notice(NOTICE_WARNING, "Memory is at maxmemory, and writes are being refused (%" PRIu64 " so far)",
               counts->refused);
    else if (evicted)
        notice(forecast->told_evicted ? NOTICE_VERBOSE : NOTICE_NORMAL,
               "Memory is at maxmemory, and keys are being evicted (%" PRIu64 " so far)", counts->evicted);
    forecast->told_refused = counts->refused;
    forecast->told_evicted = counts->evicted;
    if (refused || evicted)
        forecast->next_telling_ms = now_ms + MINUTE_MS;
}

void forecast_update(struct forecast *forecast, const struct store *store, int64_t now_ms)
{
    measure_growth(forecast, store, now_ms);
    enum capacity_state before = forecast->state;
    forecast->state = next_state(before, used_percent(&store->capacity));
    if (forecast->state != before)
        tell_state(forecast, &store->capacity);
    if (now_ms >= forecast->next_telling_ms)
        tell_losses(forecast, store, now_ms);
}

void forecast_add_info(const struct forecast *forecast, const struct store *store, struct buffer *text)
{
    const struct capacity *capacity = &store->capacity;
    add_size(text, "maxmemory", (uint64_t)store->settings->maxmemory);
    add_text(text, "maxmemory_policy", POLICY_NAMES[store->settings->maxmemory_policy]);
    add_text(text, "capacity_state", STATES[next_state(forecast->state, used_percent(capacity))].name);
    add_size(text, "capacity_used", (uint64_t)capacity_used_bytes(capacity));
    add_decimal(text, "capacity_used_perc", used_percent(capacity));
    add_number(text, "capacity_growth_rate", forecast->growth_rate);
    add_number(text, "capacity_seconds_left", seconds_left(forecast, capacity));
}
