/* Tells the cold rows that have been read several times lately, in two bits a counter. Command thread only.
 *
 * A row has two counters, which it shares with others, and the lesser counts. Each read also clears the next
 * few counters, which is how old reads are forgotten. */
#pragma once

#include "base/macros.h"

/* Zeroed, it has no memory, and knows of no read. */
struct tracker {
    uint64_t *words;
    size_t word_count;
    uint64_t reads;
};

/* Forgets all if the size changes. `row` is any number that stands for the row. */
void tracker_count(struct tracker *tracker, size_t bytes, uint64_t row);

bool tracker_is_frequent(const struct tracker *tracker, uint64_t row);

void tracker_free(struct tracker *tracker);
