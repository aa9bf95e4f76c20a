/* When and how often keys are used, for the LRU and LFU policies. Command thread only.
 *
 * Neither an entry nor a row has room for that, so it lies beside them, in grids whose ids are the hashes of
 * the keys. Under any other policy there are none. Every ordinary key that is made or used has a record. Rows
 * are too many: only those last used have one. A key without counts as unused since tracking began. */
#pragma once

#include "store/store.h"

enum use_grid {
    USE_OF_ENTRIES,
    USE_OF_ROWS,
    USE_GRIDS,
};

/* Of one database. */
struct uses {
    struct store *store;
    int64_t since_ms;
    struct grid grids[USE_GRIDS];
};

struct use {
    int64_t idle_ms;
    unsigned frequency; /* logarithmic, up to 255, as of now */
};

/* Starts or stops tracking as the policy demands, in each database. */
void use_follow_policy(struct store *store);

/* Counts a use, by a command that is about to run. The key need not exist. */
void use_touch(struct store *store, struct key *key);

/* For a key that was just found, in a database that has `uses`. */
struct use use_of(struct key *key);

/* Brings in the records that use_of and use_touch will read. At most STORE_PREFETCH_KEYS. */
void use_prefetch(struct key keys[], size_t count);

/* For RESTORE, of a key that was just found. A part that is negative, or that the policy does not track, is
 * left. */
void use_set(struct key *key, int64_t idle_ms, int frequency);

/* The rest is private to the store. */

void use_begin(struct key *key);
void use_end(struct key *key);

/* Call once the key has its place, and before it loses it. */
static inline void use_note_new(struct key *key)
{
    if (UNLIKELY(key->database->uses))
        use_begin(key);
}

static inline void use_note_gone(struct key *key)
{
    if (UNLIKELY(key->database->uses))
        use_end(key);
}

/* Frees part of a database's `uses`, if it has them. Returns whether any is left. */
bool use_free_some(struct database *database);
