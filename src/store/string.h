/* The store's strings, counters among them. Command thread only. */
#pragma once

#include "store/store.h"

/* For store_set. */
#define DEADLINE_KEEP ((int64_t)-1)

/* Reads, and counts a hit or a miss. STATUS_OK, STATUS_NOT_FOUND or STATUS_WRONG_TYPE. */
MUST_USE enum status store_get(struct store *store, struct key *key, struct scalar *value);

/* The value of a string that was just found. */
struct scalar store_string(const struct key *key);

/* The same as text, which is empty for a missing key. A row's is written in `room`. The first is for a
 * command that reads, as store_read is. STATUS_OK or STATUS_WRONG_TYPE. */
MUST_USE enum status store_read_text(struct store *store, struct key *key, char room[INTEGER_TEXT_SIZE],
                                     struct bytes *text);
MUST_USE enum status store_find_text(struct store *store, struct key *key, char room[INTEGER_TEXT_SIZE],
                                     struct bytes *text);

/* Replaces whatever the key holds. `value` must not lie in the store. */
void store_set(struct store *store, struct key *key, struct bytes value, int64_t deadline_ms,
               enum event event);

/* The same for an integer; the deadline stays. */
void store_set_integer(struct store *store, struct key *key, int64_t value, enum event event);

/* So that a long result need not be copied: a string for the caller to fill, and then to store in place of
 * whatever the key of that name holds. */
struct entry *store_draft_string(struct bytes name, size_t length);
void store_set_draft(struct store *store, struct key *key, struct entry *draft);

MUST_USE enum status store_add(struct store *store, struct key *key, int64_t delta, int64_t *sum);

/* Writes at an offset, with zeros before it as needed; creates the key if it is missing. */
MUST_USE enum status store_set_range(struct store *store, struct key *key, uint64_t offset,
                                     struct bytes bytes, enum event event, size_t *length);

/* Brings the ends of a range, which count from the back if negative, within a string of that length. Unlike a
 * list's, one that lies wholly before the string takes in its start. False if the range is empty. */
static inline bool string_clip_range(int64_t *first, int64_t *last, int64_t length)
{
    *first = *first < 0 ? MAX(*first + length, 0) : *first;
    *last = MIN(*last < 0 ? MAX(*last + length, 0) : *last, length - 1);
    return *first <= *last;
}
