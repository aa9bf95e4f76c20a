/* The store's lists. Command thread only.
 *
 * Each function takes a key that was just found, by either of the first two, and to which a missing key is an
 * empty list. Indexes and counts must be in range. A list that is left empty is deleted. */
#pragma once

#include "store/store.h"
#include "types/list.h"

/* STATUS_OK or STATUS_WRONG_TYPE. The first counts a hit or a miss; the second is for a write. */
MUST_USE enum status store_read_list(struct store *store, struct key *key);
MUST_USE enum status store_find_list(struct store *store, struct key *key);

uint64_t store_list_length(const struct key *key);

enum {
    STORE_STEP_MEMBERS = PACK_MAX_MEMBERS
};

/* At most STORE_STEP_MEMBERS of them. */
void store_list_read(const struct key *key, uint64_t first, size_t count, struct scalar members[]);

/* The index of the next match. False if there is none. */
bool store_list_search(const struct key *key, struct list_search *search, uint64_t *index);

/* One after the other, so that on the left they end up reversed. */
void store_list_push(struct store *store, struct key *key, enum list_end end, const struct bytes members[],
                     size_t count);

/* The list exists. */
void store_list_pop(struct store *store, struct key *key, enum list_end end, uint64_t count);
void store_list_trim(struct store *store, struct key *key, uint64_t first_kept, uint64_t kept);
void store_list_insert(struct store *store, struct key *key, uint64_t index, struct bytes member);
void store_list_set(struct store *store, struct key *key, uint64_t index, struct bytes member);

/* `member` is a copy of the one at that end of the source. The keys may be the same. */
void store_list_move(struct store *store, struct key *source, enum list_end from, struct key *destination,
                     enum list_end to, struct bytes member);

/* Removes at most `most` members that equal this one, starting from an end. Returns how many. */
uint64_t store_list_remove(struct store *store, struct key *key, enum list_end from, uint64_t most,
                           struct bytes member);

/* Makes a list that was built with list_create, under the key's name, and list_push the whole value of a key
 * of any type, which need not have been found. Takes the list over. If it is empty, the key is deleted. */
void store_list_replace(struct store *store, struct key *key, struct entry *list, enum event event);
