/* The store's HyperLogLog sketches, which are strings. Command thread only. */
#pragma once

#include "store/store.h"
#include "types/hll.h"

/* The sketch of a key that was just found. STATUS_OK, STATUS_NOT_FOUND, STATUS_WRONG_TYPE or
 * STATUS_NOT_SKETCH.
 */
MUST_USE enum status store_sketch(const struct key *key, struct bytes *sketch);

/* As in Redis, damage is found only where an element meets it, and those before stay added. */
MUST_USE enum status store_hll_add(struct store *store, struct key *key, const struct bytes elements[],
                                   size_t count, bool *changed);

/* Reads, and counts a hit or a miss. With `may_write`, keeps the count in the sketch if the log can take
 * that.
 */
MUST_USE enum status store_hll_count(struct store *store, struct key *key, bool may_write, uint64_t *count);

/* For a key that is missing or has a sketch. The deadline stays. */
void store_hll_set(struct store *store, struct key *key, const uint8_t registers[HLL_REGISTERS], bool dense);

/* Replays a STRING_SPLICE. False if it is not valid. Private to the store. */
MUST_USE bool store_apply_splice(struct store *store, struct key *key, const struct record_head *head,
                                 struct bytes added);
