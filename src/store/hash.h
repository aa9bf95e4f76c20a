/* The store's hashes. Command thread only. */
#pragma once

#include "store/store.h"
#include "types/hash.h"

/* Finds a hash for the reads below, and counts a hit or a miss. STATUS_OK or STATUS_WRONG_TYPE: a missing key
 * reads as an empty hash. */
MUST_USE enum status store_read_hash(struct store *store, struct key *key);

size_t store_hash_length(const struct key *key);
bool store_hash_get(const struct key *key, struct bytes field, struct scalar *value);

enum {
    STORE_STEP_FIELDS = HASH_STEP_PAIRS
};

/* About `wanted` more fields, and none only at the end. A small hash comes whole. */
size_t store_hash_next(const struct key *key, struct cursor *cursor, size_t wanted,
                       struct hash_pair fields[STORE_STEP_FIELDS]);

/* The hash is not empty. */
struct hash_pair store_hash_random(struct store *store, const struct key *key);

/* `pairs` has `count` items: fields and values in turn. The first takes their deadlines away, and the second
 * keeps them. */
MUST_USE enum status store_hash_set(struct store *store, struct key *key, const struct bytes pairs[],
                                    size_t count, enum event event, size_t *added);
MUST_USE enum status store_hash_update(struct store *store, struct key *key, const struct bytes pairs[],
                                       size_t count, enum event event, size_t *added);

MUST_USE enum status store_hash_add(struct store *store, struct key *key, struct bytes field, int64_t delta,
                                    int64_t *sum);

MUST_USE enum status store_hash_delete(struct store *store, struct key *key, const struct bytes fields[],
                                       size_t count, size_t *removed);
