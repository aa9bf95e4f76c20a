/* Values that were built outside the store, of any type. Command thread only. */
#pragma once

#include "store/store.h"

/* Makes a value, which has the key's name and is not empty, the whole value of the key. Takes it over. With a
 * deadline that has passed, the key is only deleted. */
void store_restore(struct store *store, struct key *key, struct entry *value, int64_t deadline_ms);
