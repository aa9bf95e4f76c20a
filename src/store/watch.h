/* Keys whose changes someone needs to know of. Command thread only.
 *
 * A watched key has a version, which goes up with each change, for as long as anyone watches it. Watches
 * belong to a database's number, and so stay where they are in a swap. */
#pragma once

#include "store/store.h"

/* Each call needs a watch_stop. Returns the version. */
uint64_t watch_start(struct store *store, unsigned database, struct bytes name);
void watch_stop(struct store *store, unsigned database, struct bytes name);

/* Of a watched key. Reaching its deadline counts as a change. */
uint64_t watch_version(struct store *store, unsigned database, struct bytes name);

/* These two are private to the store. */
void watch_touch(struct store *store, struct key *key);
void watch_touch_existing(struct store *store, unsigned database);
