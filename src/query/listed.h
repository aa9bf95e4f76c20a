/* Makes numbers of what a query lists: ids, or else integer values. The set of numbers has room for them, and
 * is yet to be settled. Command thread only. */
#pragma once

#include "base/scalar.h"
#include "query/numbers.h"
#include "store/store.h"

/* False if the member is not an id, or not an integer. */
bool listed_add(struct number_set *numbers, bool of_ids, struct scalar member);

/* These take a key that was just found: a set, a list, a sorted set, or none. A member that listed_add
 * refuses stands for no row. */
size_t listed_length(const struct key *key);
void listed_add_members(struct number_set *numbers, bool of_ids, const struct key *key);
