/* The steps of a change, from which each type's operations are made. Private to the store.
 *
 * An operation finds its key, checks all that can fail, and then changes memory, logs the result, and calls
 * change_announce. The functions here that take a key keep what was found about it up to date. */
#pragma once

#include "store/store.h"

static ALWAYS_INLINE uint64_t key_hash(struct key *key)
{
    if (!key->hash)
        key->hash = digest_keyed(key->name);
    return key->hash;
}

static ALWAYS_INLINE struct entry *key_entry(const struct key *key)
{
    return dict_entry(key->slot);
}

/* store_find without the look at the deadline. */
enum value_type key_find(struct store *store, struct key *key);

/* The same, but a cold row stays cold, even during a write. */
enum value_type key_peek(struct store *store, struct key *key);

/* Whether its id is one that its sheet's grid lacks, and its shelf may have. */
bool key_may_be_cold(struct store *store, struct key *key);

/* Whether a key that is being read may be changed in passing. A write has been admitted already; a read goes
 * on when the log cannot. */
static inline bool change_is_possible(struct store *store, const struct key *key)
{
    return store->writing ||
           (!store->paused && !store->following && log_admit(store->log, key->name.length) == STATUS_OK);
}

/* Memory only. */

/* Stores a new entry, which has no deadline or one that is yet to be counted, for a key that does not exist.
 */
void change_insert(struct key *key, struct entry *entry);

/* To be called once a type's function may have moved the key's entry. */
static ALWAYS_INLINE void change_moved(struct key *key, const struct entry *entry)
{
    dict_replace(key->slot, entry);
}

/* Takes an ordinary key's entry out, for the caller to keep. */
struct entry *change_take(struct key *key);

/* Removes a key that exists, in whichever form. */
void change_remove(struct store *store, struct key *key);

void change_deadline(struct key *key, int64_t deadline_ms);

/* The log only. */

/* The head of a record about this key. Its numbers follow the kind. */
#define RECORD_OF(of_key, kind, ...) \
    (&(struct record_head){RECORD_##kind, (of_key)->database_index, (of_key)->name, {__VA_ARGS__}})

static ALWAYS_INLINE void change_log(struct store *store, const struct record_head *head,
                                     const struct bytes items[], size_t count)
{
    if (store->records)
        record_write(store->records, head, items, count);
}

/* Logs one cell of a row, in a few bytes. */
void change_log_cell(struct store *store, const struct key *key, unsigned column, int64_t value);

void change_log_deadline(struct store *store, const struct key *key, int64_t deadline_ms);

/* Everyone else. Both come after the log. */

void change_announce(struct store *store, struct key *key, enum event event);
void change_announce_all(struct store *store);

/* For a change that WATCH does not see, and that nobody waits for. */
void change_announce_unwatched(struct store *store, struct key *key, enum event event);

/* Whether a change to the key may be among those that the log has yet to settle. */
bool change_is_unsettled(struct store *store, struct key *key);

/* Queues an event, if anyone listens, that is no change by itself. */
void change_queue_event(struct store *store, const struct key *key, enum event event);

/* All three together. */

/* Deletes a key that exists. */
void change_delete(struct store *store, struct key *key, enum event event);

/* For the end of a write that took members from a collection. Replay leaves an empty one, which keeps its
 * deadline for the records to come; if it really was the end of the key, a record says so. */
static inline void change_delete_if_empty(struct store *store, struct key *key, size_t length)
{
    if (length == 0 && store->log)
        change_delete(store, key, EVENT_DEL);
}

/* Makes `entry`, which has the key's name, its whole value, in place of any other. */
void change_replace(struct store *store, struct key *key, struct entry *entry, enum event event);

/* For the start of a write to a collection: STATUS_OK if the key has the type or is missing. In replay, a key
 * of another type is a copy from the future, and is removed. */
MUST_USE enum status change_expect(struct store *store, struct key *key, enum value_type type);
