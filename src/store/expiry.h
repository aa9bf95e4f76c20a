/* Removes keys whose deadline has passed, though nobody asks for them. Private to the store.
 *
 * There is no index of deadlines. A pass goes over the database, skipping blocks and slots that have none,
 * and notes the earliest that it leaves; the next pass starts when that one is due. */
#pragma once

#include "store/store.h"

struct expiry_yield {
    uint64_t examined, expired;
};

bool expiry_is_due(const struct store *store, const struct database *database);

/* Starts a pass, or takes it a step further. Adds to `yield`. */
void expiry_step(struct store *store, struct database *database, struct expiry_yield *yield);
