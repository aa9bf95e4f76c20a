/* The hash type, as an entry's value. Command thread only.
 *
 * A small hash is packed into its entry, in the order of insertion. A larger one is a dict, and stays one.
 * Functions that take a `struct entry **` may move the entry. */
#pragma once

#include "base/scalar.h"
#include "types/dict.h"

enum hash_encoding {
    HASH_PACKED,
    HASH_DICT,
    HASH_TIMED, /* see timed_hash.h */
};

struct hash_pair {
    struct scalar field, value;
};

enum {
    /* Room for the result of hash_next. */
    HASH_STEP_PAIRS = 128
};

struct entry *hash_create(struct bytes key);

size_t hash_length(const struct entry *hash);
bool hash_get(const struct entry *hash, struct bytes field, struct scalar *value);

/* Whether the field is new. */
bool hash_set(struct entry **hash, struct bytes field, struct bytes value);

/* For `count` fields and values in turn. Returns how many fields are new. */
size_t hash_set_pairs(struct entry **hash, const struct bytes pairs[], size_t count);

/* Whether the field was there. The hash may be left empty. */
bool hash_delete(struct entry **hash, struct bytes field);

/* About `wanted` more pairs, and none only at the end. A packed hash comes whole. */
size_t hash_next(const struct entry *hash, struct cursor *cursor, size_t wanted,
                 struct hash_pair pairs[HASH_STEP_PAIRS]);

/* The hash is not empty. */
struct hash_pair hash_random(const struct entry *hash, uint64_t *random_state);
