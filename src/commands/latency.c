#include "commands/latency.h"

#include "base/clock.h"
#include "commands/call.h"
#include "commands/families.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    GRAPH_WIDTH = 50
};

static const struct {
    const char *name, *advice;
} EVENTS[] = {
#define X(name, text, advice) {text, advice},
    LATENCY_EVENT_LIST(X)
#undef X
};

static uint64_t first_kept(const struct latency_history *history)
{
    return history->count - MIN(history->count, LATENCY_SAMPLES);
}

static struct latency_sample *sample_at(struct latency_history *history, uint64_t number)
{
    return &history->samples[number % LATENCY_SAMPLES];
}

void latency_note(struct instance *instance, enum latency_event event, int64_t duration_us)
{
    int64_t ms = duration_us / 1000, threshold_ms = instance->settings.latency_monitor_threshold;
    if (threshold_ms == 0 || ms < threshold_ms)
        return;
    /* Each second keeps its worst. */
    struct latency_history *history = &instance->latencies[event];
    int64_t now_seconds = clock_unix_ms() / 1000;
    if (history->count == 0 || sample_at(history, history->count - 1)->unix_seconds != now_seconds)
        *sample_at(history, history->count++) = (struct latency_sample){now_seconds};
    struct latency_sample *last = sample_at(history, history->count - 1);
    last->ms = MAX(last->ms, ms);
    history->worst_ms = MAX(history->worst_ms, ms);
}

/* The longest duration that the bucket takes. */
static uint64_t bucket_top_ns(size_t bucket)
{
    size_t shift = MAX(bucket >> HISTOGRAM_FINE_BITS, 1) - 1;
    return ((bucket - (shift << HISTOGRAM_FINE_BITS) + 1) << shift) - 1;
}

static uint64_t count_all(const struct histogram *histogram)
{
    uint64_t count = 0;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        count += histogram->counts[i];
    return count;
}

static uint64_t percentile_ns(const struct histogram *histogram, double percentile)
{
    uint64_t total = count_all(histogram), rank = (uint64_t)ceil((double)total * percentile / 100);
    rank = MIN(MAX(rank, 1), total);
    size_t bucket = 0;
    for (uint64_t seen = histogram->counts[0]; seen < rank;)
        seen += histogram->counts[++bucket];
    return bucket_top_ns(bucket);
}

bool latency_read_percentiles(const char *text, double percentiles[LATENCY_PERCENTILES_MAX], size_t *count,
                              struct failure *failure)
{
    for (*count = 0; *(text += strspn(text, " "));) {
        char *end;
        double percentile = strtod(text, &end);
        if (*count == LATENCY_PERCENTILES_MAX || (*end && *end != ' ') ||
            !(percentile >= 0 && percentile <= 100))
            return failure_set(failure,
                               "latency-tracking-info-percentiles takes up to %d numbers from 0 to 100",
                               LATENCY_PERCENTILES_MAX);
        percentiles[(*count)++] = percentile;
        text = end;
    }
    return true;
}

void latency_add_info(const struct instance *instance, struct buffer *text)
{
    double percentiles[LATENCY_PERCENTILES_MAX];
    size_t count;
    if (!latency_read_percentiles(instance->settings.latency_tracking_info_percentiles, percentiles, &count,
                                  &(struct failure){0}) ||
        count == 0 || !instance->settings.latency_tracking)
        return;
    for (size_t i = 0; i < instance->command_stats.count; i++) {
        const struct command_stats *stats = instance->command_stats.items[i];
        if (!stats->histogram)
            continue;
        buffer_printf(text, "latency_percentiles_usec_%s", stats->name);
        for (size_t j = 0; j < count; j++)
            buffer_printf(text, "%cp%g=%.3f", j ? ',' : ':', percentiles[j],
                          (double)percentile_ns(stats->histogram, percentiles[j]) / 1000);
        buffer_append(text, BYTES("\r\n"));
    }
}

/* NULL if no such event has samples. */
static struct latency_history *find_history(const struct call *call, size_t index)
{
    for (size_t i = 0; i < LATENCY_EVENTS; i++) {
        if (call_is(call, index, EVENTS[i].name) && call->instance->latencies[i].count > 0)
            return &call->instance->latencies[i];
    }
    return NULL;
}

static void reply_sample(struct reply *reply, const struct latency_sample *sample)
{
    reply_integer(reply, sample->unix_seconds);
    reply_integer(reply, sample->ms);
}

static enum status latest(struct call *call)
{
    size_t start = reply_length(call->reply), count = 0;
    for (size_t i = 0; i < LATENCY_EVENTS; i++) {
        struct latency_history *history = &call->instance->latencies[i];
        if (history->count == 0)
            continue;
        reply_array(call->reply, 4);
        reply_text(call->reply, EVENTS[i].name);
        reply_sample(call->reply, sample_at(history, history->count - 1));
        reply_integer(call->reply, history->worst_ms);
        count++;
    }
    return reply_heading_at(call->reply, start, reply_array, count);
}

static enum status history_command(struct call *call)
{
    struct latency_history *history = find_history(call, 2);
    if (!history)
        return reply_array(call->reply, 0);
    reply_array(call->reply, history->count - first_kept(history));
    for (uint64_t i = first_kept(history); i < history->count; i++) {
        reply_array(call->reply, 2);
        reply_sample(call->reply, sample_at(history, i));
    }
    return STATUS_OK;
}

static bool forget(struct latency_history *history)
{
    bool had_samples = history && history->count > 0;
    if (had_samples)
        history->count = (uint64_t)(history->worst_ms = 0);
    return had_samples;
}

static enum status reset(struct call *call)
{
    int64_t count = 0;
    for (size_t i = 0; call->count == 2 && i < LATENCY_EVENTS; i++)
        count += forget(&call->instance->latencies[i]);
    for (size_t i = 2; i < call->count; i++)
        count += forget(find_history(call, i));
    return reply_integer(call->reply, count);
}

static enum status graph(struct call *call)
{
    struct latency_history *history = find_history(call, 2);
    if (!history)
        return reply_error(call->reply, "ERR No samples available for event '%.*s'", SHOWN(call->args[2]));
    struct buffer text = {0};
    for (uint64_t i = first_kept(history); i < history->count; i++) {
        const struct latency_sample *sample = sample_at(history, i);
        buffer_printf(&text, "%7" PRId64 " s ago %6" PRId64 " ms ",
                      call->store->now_ms / 1000 - sample->unix_seconds, sample->ms);
        for (int64_t length = 0; length * history->worst_ms < sample->ms * GRAPH_WIDTH; length++)
            buffer_append_byte(&text, '#');
        buffer_append_byte(&text, '\n');
    }
    return reply_report(call->reply, &text);
}

static enum status doctor(struct call *call)
{
    struct buffer text = {0};
    for (size_t i = 0; i < LATENCY_EVENTS; i++) {
        const struct latency_history *history = &call->instance->latencies[i];
        if (history->count > 0)
            buffer_printf(&text, "%s: spikes in %" PRIu64 " seconds, the worst of %" PRId64 " ms. %s.\n",
                          EVENTS[i].name, history->count, history->worst_ms, EVENTS[i].advice);
    }
    if (text.length == 0)
        buffer_printf(&text,
                      call->instance->settings.latency_monitor_threshold
                          ? "Nothing has reached latency-monitor-threshold.\n"
                          : "Spikes are not recorded: set latency-monitor-threshold, in milliseconds.\n");
    return reply_report(call->reply, &text);
}

/* As in Redis: how many took at most 1, 2, 4 and so on times 1,024 ns, for each bound that adds any. */
static void reply_histogram(struct reply *reply, const struct histogram *histogram)
{
    reply_map(reply, 2);
    reply_named_integer(reply, "calls", (int64_t)count_all(histogram));
    reply_text(reply, "histogram_usec");
    size_t start = reply_length(reply), pairs = 0, bucket = 0;
    for (uint64_t bound_ns = 1024, count = 0; bucket < HISTOGRAM_BUCKETS; bound_ns *= 2) {
        uint64_t before = count;
        for (; bucket < HISTOGRAM_BUCKETS && bucket_top_ns(bucket) < bound_ns; bucket++)
            count += histogram->counts[bucket];
        if (count > before) {
            reply_integer(reply, (int64_t)bound_ns / 1000);
            reply_integer(reply, (int64_t)count);
            pairs++;
        }
    }
    reply_heading_at(reply, start, reply_map, pairs);
}

static enum status histogram_command(struct call *call)
{
    size_t start = reply_length(call->reply), count = 0;
    for (size_t i = 0; i < call->registry->count; i++) {
        const struct known_command *known = &call->registry->commands[i];
        bool is_asked = call->count == 2;
        for (size_t j = 2; j < call->count && known->stats->histogram; j++)
            is_asked |= call_is(call, j, known->stats->name) ||
                        (known->parent && call_is(call, j, known->parent->stats->name));
        if (is_asked && known->stats->histogram) {
            reply_text(call->reply, known->stats->name);
            reply_histogram(call->reply, known->stats->histogram);
            count++;
        }
    }
    return reply_heading_at(call->reply, start, reply_map, count);
}

static const struct command SUBCOMMANDS[] = {
    {"latest", latest, 2, COMMAND_OPERATES, NO_KEYS, "", "Shows the last and the worst spike of each event."},
    {"history", history_command, 3, COMMAND_OPERATES, NO_KEYS, "event", "Shows the last spikes of an event."},
    {"graph", graph, 3, COMMAND_OPERATES, NO_KEYS, "event", "Draws the last spikes of an event."},
    {"doctor", doctor, 2, COMMAND_OPERATES, NO_KEYS, "", "Sums up the spikes, with likely causes."},
    {"reset", reset, -2, COMMAND_OPERATES, NO_KEYS, "[event ...]",
     "Forgets the spikes of these events, or of all."},
    {"histogram", histogram_command, -2, COMMAND_OPERATES, NO_KEYS, "[command ...]",
     "Shows how long commands have taken."},
    {0},
};

static const struct command COMMANDS[] = {
    {"latency", NULL, -2, 0, NO_KEYS, "subcommand ...", "Tells how long things have taken.", SUBCOMMANDS},
    {0},
};

const struct command_family latency_commands = {"server", NULL, COMMANDS};
