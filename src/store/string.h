/* The store's strings, counters among them. Command thread only. */
#pragma once

#include "store/store.h"

/* For store_set. */
#define DEADLINE_KEEP ((int64_t)-1)

/* Reads, and counts a hit or a miss. STATUS_OK, STATUS_NOT_FOUND or STATUS_WRONG_TYPE. */
MUST_USE enum status store_get(struct store *store, struct key *key, struct scalar *value);

/* The value of a string that was just found. */
struct scalar store_string(const struct key *key);

/* Replaces whatever the key holds. `value` must not lie in the store. */
void store_set(struct store *store, struct key *key, struct bytes value, int64_t deadline_ms,
               enum event event);

/* The same for an integer; the deadline stays. */
void store_set_integer(struct store *store, struct key *key, int64_t value, enum event event);

MUST_USE enum status store_add(struct store *store, struct key *key, int64_t delta, int64_t *sum);

/* Writes at an offset, with zeros before it as needed; creates the key if it is missing. */
MUST_USE enum status store_set_range(struct store *store, struct key *key, uint64_t offset,
                                     struct bytes bytes, enum event event, size_t *length);
