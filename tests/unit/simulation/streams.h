/* Random changes to a stream, and a digest of all that a restart has to bring back of one. */
#pragma once

#include "store/store.h"

/* The key may be missing, or of another type. `count` is about how many entries the change is to touch. */
void stream_change_at_random(struct store *store, struct key *key, uint64_t *dice, size_t count);

/* Of a stream that was just found. Also asserts that its parts agree with each other. */
uint64_t stream_digest(const struct key *key);
