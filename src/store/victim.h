/* Finds the key that `maxmemory-policy` would evict next. Private to the store.
 *
 * It is the best of a few that are picked at random, and of the best that earlier picks left. Keys with a
 * deadline have no index, so a pick starts anywhere and walks on until it meets one, which may take steps. */
#pragma once

#include "store/store.h"

enum {
    VICTIM_POOL = 16
};

struct candidate {
    uint64_t score; /* the higher, the sooner it goes */
    unsigned database;
    struct entry *stand_in; /* with just the name */
};

/* Zeroed, it has nothing under way. */
struct victim_search {
    bool walking;
    unsigned database;
    struct walk walk; /* it stays in one table, or in the ordinary keys */

    size_t picks; /* beyond those that the victims so far called for */
    size_t count;
    struct candidate pool[VICTIM_POOL]; /* the best last */
};

/* Whether the policy allows any key to go. */
bool victim_exists(const struct store *store);

/* Takes a step. Once that has found a victim, finds it as `key`, and returns an entry with its name for the
 * caller to free. Else NULL. */
struct entry *victim_search_step(struct store *store, struct victim_search *search, struct key *key);

void victim_search_clear(struct victim_search *search);
