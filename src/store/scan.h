/* Going over the keys of a database, for SCAN, KEYS and RANDOMKEY. Command thread only.
 *
 * A place in a walk takes more than the 53 bits that every client can hold, so the store keeps it, and a SCAN
 * cursor is a ticket. A cursor that it does not know starts the walk over, which repeats keys but misses
 * none. */
#pragma once

#include "store/store.h"

struct scan_filter {
    struct bytes pattern; /* a glob; NULL data for any key */
    bool by_type;
    enum value_type type;
    bool may_wait; /* for cold rows */
    bool by_slot;
    unsigned slot; /* of a cluster */
};

/* Names, each after its length: see prefixed_read. */
struct key_list {
    struct buffer names;
    size_t count;
    enum status status; /* of the last step: with STATUS_NOT_YET or STATUS_COLD_FAILED, it came no further */
};

/* Looks at about `wanted` more keys, and appends those that pass. Returns the next cursor, or 0 at the end.
 */
uint64_t scan_keys(struct store *store, unsigned database, uint64_t cursor, size_t wanted,
                   const struct scan_filter *filter, struct key_list *found);

/* A walk that meets each key that exists throughout exactly once, whatever runs between its steps. It follows
 * its database through a swap, and ends at a flush. */
struct census;

struct census *census_start(struct store *store, unsigned database);
void census_end(struct store *store, struct census *census);

/* Looks at a few more keys, and appends those that pass. Returns whether any are left. */
bool census_step(struct store *store, struct census *census, const struct scan_filter *filter,
                 struct key_list *found);

/* Appends the name of a key picked by the seed. STATUS_NOT_FOUND if there is none. */
MUST_USE enum status scan_random_key(struct store *store, unsigned database, uint64_t seed, bool may_wait,
                                     struct buffer *name);

/* The rest is private to the store. */

/* Closes the scans that nobody has continued for a while. */
void scans_close_idle(struct store *store);

void scans_free(struct scans *scans);
