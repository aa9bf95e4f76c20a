/* The store's background work, in short slices on the command thread: freeing, expiry, moving keys into and
 * out of tables, and compaction. */
#pragma once

#include "store/store.h"

enum upkeep_need {
    UPKEEP_NONE,
    UPKEEP_LOW,    /* there is more, but it yields little */
    UPKEEP_NORMAL, /* there is more */
    UPKEEP_HIGH,   /* memory or a client is waiting for it */
};

/* Works for about `budget_us`, between groups. */
enum upkeep_need upkeep_run(struct store *store, int64_t budget_us);

void upkeep_set_expiring(struct store *store, bool expiring);

/* Starts a pass of compaction, needed or not. */
void upkeep_compact(struct store *store);
bool upkeep_is_compacting(const struct store *store);

/* Starts one if it is worthwhile, and tells whether one is running. */
bool upkeep_compaction_is_due(struct store *store);

/* Frees some of what has been deleted. Returns whether any is left. */
bool upkeep_free_some(struct store *store);

/* These two are private to the store. */
struct upkeep *upkeep_create(void);
void upkeep_free(struct upkeep *upkeep);
