#include "table/tracker.h"

#include "base/memory.h"
#include "base/random.h"

enum {
    FULL = 3,
    /* So a word, with its 32 counters, takes this many reads between clearings. */
    READS_PER_WORD = 4,
};

struct counters {
    size_t word;
    unsigned shifts[2];
};

static struct counters counters_of(const struct tracker *tracker, uint64_t row)
{
    uint64_t mixed = random_next(&row);
    return (struct counters){(size_t)((uint128_t)mixed * tracker->word_count >> 64),
                             {mixed & 30, 32 + (mixed >> 5 & 30)}};
}

static unsigned lesser(uint64_t word, struct counters counters)
{
    return (unsigned)MIN(word >> counters.shifts[0] & FULL, word >> counters.shifts[1] & FULL);
}

void tracker_count(struct tracker *tracker, size_t bytes, uint64_t row)
{
    if (tracker->word_count != bytes / sizeof *tracker->words) {
        tracker_free(tracker);
        *tracker = (struct tracker){memory_allocate_zeroed(bytes), bytes / sizeof *tracker->words};
    }
    if (tracker->reads++ % READS_PER_WORD == 0)
        tracker->words[tracker->reads / READS_PER_WORD % tracker->word_count] = 0;

    struct counters counters = counters_of(tracker, row);
    uint64_t *word = &tracker->words[counters.word];
    unsigned count = lesser(*word, counters);
    for (size_t i = 0; count < FULL && i < COUNT_OF(counters.shifts); i++)
        *word += (uint64_t)((*word >> counters.shifts[i] & FULL) == count) << counters.shifts[i];
}

bool tracker_is_frequent(const struct tracker *tracker, uint64_t row)
{
    struct counters counters = counters_of(tracker, row);
    return tracker->words && lesser(tracker->words[counters.word], counters) == FULL;
}

void tracker_free(struct tracker *tracker)
{
    memory_free(tracker->words);
}
