/* The deadlines of hash fields. Command thread only.
 *
 * A field whose deadline has passed is hidden from every command, on a replica as on its primary, and a hash
 * that has only such fields counts as an expired key. A write first removes those of them that it names. The
 * rest go in the background, where an agenda says which hashes are due. Removal is always a record.
 *
 * Invariant: a database's agenda has each hash with a field deadline, scored no later than the earliest. */
#pragma once

#include "store/expiry.h"
#include "store/hash.h"
#include "types/timed_hash.h"

/* Of a field that exists, in a key that was just found. */
int64_t store_field_deadline_ms(const struct key *key, struct bytes field);

/* Gives those of the fields that exist a deadline, or with DEADLINE_NONE takes theirs away. The key is a hash
 * that was just found for a write. A deadline that has passed deletes them. */
void store_set_field_deadlines(struct store *store, struct key *key, const struct bytes fields[],
                               size_t count, int64_t deadline_ms);

/* Whether setting this deadline would delete a field. */
static inline bool store_field_deadline_has_passed(const struct store *store, int64_t deadline_ms)
{
    return deadline_ms != DEADLINE_NONE && deadline_ms <= store->now_ms && store_expires_keys(store);
}

/* Whether any field in the database is past its deadline. */
bool field_expiry_is_due(const struct store *store, const struct database *database);

/* The rest is private to the store. */

/* Removes some of those. Adds to `yield`. */
void field_expiry_step(struct store *store, struct database *database, struct expiry_yield *yield);

/* For a timed hash that has just been looked up: has the key hide what is due. If that is all, the key is
 * removed or hidden. */
void field_expiry_hide(struct store *store, struct key *key);

static ALWAYS_INLINE bool key_hides_fields(const struct key *key)
{
    return UNLIKELY(key->hidden_before_ms != 0) && key->slot && hash_is_timed(dict_entry(key->slot));
}

/* These two take a key for which that is true. */
bool field_is_hidden(const struct key *key, struct bytes field);

/* Removes the hidden ones among every `step`th item. */
void field_expiry_purge(struct store *store, struct key *key, const struct bytes items[], size_t count,
                        size_t step);

/* Takes the deadlines from every `step`th item of a timed hash, and logs that. */
void field_expiry_clear(struct store *store, struct key *key, const struct bytes items[], size_t count,
                        size_t step);

/* Puts the key on its database's agenda for this time, or with DEADLINE_NONE takes it off. */
void field_expiry_schedule(const struct key *key, int64_t deadline_ms);

/* Writes the deadlines of those of the pairs that have one. */
void field_expiry_emit(struct record_writer *records, struct record_head *head, const struct entry *hash,
                       const struct hash_pair pairs[], size_t count);
