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
    /* The same two with deadlines: see timed_hash.h. */
    HASH_TIMED_PACKED,
    HASH_TIMED_DICT,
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

/* NULL if the hash is packed. */
static ALWAYS_INLINE struct dict *hash_dict(const struct entry *hash)
{
    unsigned encoding = entry_encoding(hash);
    return encoding == HASH_DICT || encoding == HASH_TIMED_DICT ? entry_object(hash) : NULL;
}

/* For a packed hash, whose pairs are numbered from 0. A missing field's number is the length of the hash. */
size_t hash_packed_number(const struct entry *hash, struct bytes field);
struct hash_pair hash_packed_pair(const struct entry *hash, size_t number);
