/* The store's sets. Command thread only. */
#pragma once

#include "store/store.h"
#include "types/set.h"

/* Finds a set for the reads below, and counts a hit or a miss. STATUS_OK or STATUS_WRONG_TYPE: a missing key
 * reads as an empty set. The reads also take a key that store_find or store_read just found to be a set. */
MUST_USE enum status store_read_set(struct store *store, struct key *key);

size_t store_set_length(const struct key *key);
bool store_set_has(const struct key *key, struct bytes member);

/* The same for up to SET_STEP_MEMBERS at once, which is faster. */
void store_set_probe(const struct key *key, const struct bytes members[], size_t count, bool found[]);

/* About `wanted` more members, and none only at the end. A small set comes whole. */
size_t store_set_next(const struct key *key, struct cursor *cursor, size_t wanted,
                      struct scalar members[SET_STEP_MEMBERS]);

/* The set is not empty. */
struct bytes store_set_random(struct store *store, const struct key *key, char room[INTEGER_TEXT_SIZE]);

/* The value, for types/set.h and types/set_algebra.h, or NULL if the key is missing. Unlike the key, it stays
 * good while other keys are looked up. */
const struct entry *store_set_value(const struct key *key);

MUST_USE enum status store_set_add(struct store *store, struct key *key, const struct bytes members[],
                                   size_t count, size_t *added);

MUST_USE enum status store_set_remove(struct store *store, struct key *key, const struct bytes members[],
                                      size_t count, size_t *removed);

/* Removes `count` members at random, and shows each to `take` first. The key was just found to be a set with
 * at least that many. */
void store_set_pop(struct store *store, struct key *key, size_t count,
                   void (*take)(void *context, struct bytes member), void *context);

/* Takes a set that has the key's name, as its whole value. An empty one deletes the key. */
void store_set_replace(struct store *store, struct key *key, struct entry *set, enum event event);
