/* What happens above `maxmemory`. Command thread only.
 *
 * In turn: what has been deleted is freed, rows spill to disk, and keys are evicted as `maxmemory-policy`
 * allows. A write that may grow the data waits for those, and is refused once they can do no more. A replica
 * evicts nothing. */
#pragma once

#include "store/upkeep.h"

/* Call between groups, before a write that may grow the data. STATUS_OK, STATUS_NOT_YET,
 * STATUS_OUT_OF_MEMORY, or what the log answers to an eviction. */
MUST_USE enum status eviction_make_room(struct store *store);

/* Call at the start, and whenever the settings have changed. */
void eviction_apply_settings(struct store *store);

/* The rest is private to the store. */

enum upkeep_need eviction_step(struct store *store);

struct eviction *eviction_create(void);
void eviction_free(struct eviction *eviction);
