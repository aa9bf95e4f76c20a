/* Keys that may be cold rows. Command thread only.
 *
 * Looking a key up never answers "not yet": if its row is on disk and not in the cache, it is read on the
 * spot. If that fails the key looks missing, and the depot is `faulted`. So whoever knows its keys ahead
 * reaches for them first, which lets it wait, and tells it of damage before anything has changed. */
#pragma once

#include "store/store.h"
#include "table/depot.h"

static inline bool store_has_cold_rows(const struct store *store)
{
    return store->depot->shelves.first;
}

/* A short cut, for a key that has been prefetched. False tells nothing. */
static inline bool store_is_surely_hot(const struct store *store, const struct key *key)
{
    if (key->epoch != store->epoch)
        return false;
    const struct sheet *sheet = key->table ? key->table->sheet : NULL;
    return !sheet || !sheet->shelf ||
           (key->place.slot && key->has_row && key->tree_version == sheet->grid.tree.version &&
            key->row_version == sheet->grid.row_version);
}

/* Has what it takes to look the key up read in that lane. STATUS_OK, STATUS_NOT_YET or STATUS_COLD_FAILED. */
MUST_USE enum status store_reach_in(struct store *store, struct key *key, enum read_lane lane);

/* The same for some keys together: in LANE_BULK, or on the spot. At most STORE_PREFETCH_KEYS. */
MUST_USE enum status store_reach(struct store *store, struct key keys[], size_t count, bool may_wait);

/* Makes a key that has just been reached need the cache no more, until it spills again. */
void store_pin(struct store *store, struct key *key);

/* Reaches for keys only to have them at hand later. */
void store_read_ahead(struct store *store, struct key keys[], size_t count, enum read_lane lane);

/* The rest is private to the store. */

/* For a key whose sheet has a shelf, and whose id the grid lacks. If it is a cold row's, this finds the row:
 * in the cache, or if the key `may_change` after moving it to the grid. */
bool cold_find(struct store *store, struct key *key, bool may_change);

/* For a record that cannot be replayed, since its key could not be reached. */
void cold_mark_outdated(const struct key *key);

/* Expires some cold rows that are due. False if it has to wait for a read. */
bool cold_expiry_is_due(const struct store *store, const struct database *database);
bool cold_expiry_step(struct store *store, struct database *database);

/* For a snapshot that is about to copy a sheet's hot rows from the start of the span on. Ends the span before
 * the next extent or merge. If one starts right there it ends it with that, writes any extent, and returns
 * true: the hot rows must then be copied at once. */
bool cold_dump(struct shelf *shelf, struct id_span *span, const struct record_head *sheet_head,
               struct record_writer *records, bool *spoiled);

/* Applies a TABLE_COLD record. False if it is not valid. */
MUST_USE bool cold_load(struct store *store, struct database *database, const struct table *named,
                        const struct record_head *head, const struct bytes items[], size_t count);
