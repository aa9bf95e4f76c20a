/* Goes ahead of a replica's replay, and has the cold rows that it will change read in the background, so that
 * the replica's clients do not wait for them. Command thread only. */
#pragma once

#include "store/store.h"

/* Zeroed, it has seen nothing. */
struct scout {
    uint64_t position; /* in the log, as far as which replay can go without reading */
    uint64_t ticket;   /* once LANE_BULK has done this many */
};

/* Whether the first of these records, which have the reader's context and start at that position, can be
 * replayed now. If not, a worker's signal follows. */
bool scout_clears(struct scout *scout, struct store *store, const struct record_reader *context,
                  struct bytes records, uint64_t position);
