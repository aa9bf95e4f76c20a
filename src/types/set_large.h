/* A set outside its entry: the integers in a grid with no columns, and the other members in a dict. For the
 * set type and its records. Command thread only. */
#pragma once

#include "grid/grid.h"
#include "types/dict.h"
#include "types/set.h"

/* In bulk memory. */
struct large_set {
    struct grid ids;
    struct dict texts;
};

struct large_set *large_set_create(void);
struct large_set *large_set_copy(const struct large_set *set);

/* Packs all the ids anew, into full blocks. */
void large_set_tighten(struct large_set *set);

/* Frees part of the set, and returns whether any is left. */
bool large_set_free_some(struct large_set *set);

/* Lets the allocator move the next part, and returns where the set now is. */
struct large_set *large_set_compact(struct large_set *set, struct cursor *cursor);

static inline size_t large_set_length(const struct large_set *set)
{
    return set->ids.rows + set->texts.count;
}

/* As their namesakes in set.h, for at most SET_STEP_MEMBERS at a time. */
void large_set_probe(const struct large_set *set, const struct bytes members[], size_t count, bool found[]);
void large_set_probe_ids(const struct large_set *set, const uint64_t ids[], size_t count, bool found[]);
size_t large_set_add(struct large_set *set, const struct bytes members[], size_t count);
void large_set_add_ids(struct large_set *set, const uint64_t ids[], size_t count);
size_t large_set_remove(struct large_set *set, const struct bytes members[], size_t count);
struct bytes large_set_random(const struct large_set *set, uint64_t *random_state,
                              char room[INTEGER_TEXT_SIZE]);

/* A walk goes over the texts and then the ids. Its position is half of the dict's or of the grid's, with the
 * top bit for which; so the ids 2n and 2n + 1 share one, and always come in the same step. */
void large_set_next(const struct large_set *set, struct cursor *cursor, size_t wanted,
                    struct set_batch *batch);

/* The next step as texts, or else as up to `wanted` whole blocks, whose number is returned. These may repeat
 * ids that came before. */
size_t large_set_next_blocks(const struct large_set *set, struct cursor *cursor, struct set_batch *texts,
                             const struct block *blocks[], size_t wanted);

/* Moves a walk of any large set, if it has come to the ids, past those that this set cannot have. */
void large_set_skip_absent(const struct large_set *set, struct cursor *cursor);

/* A cursor as a number below 2^53, which a double holds. Not every position has one, but a walk in steps of
 * one member comes to such a position within 4,096 members. */
MUST_USE bool set_cursor_for_client(struct cursor cursor, uint64_t *number);
struct cursor set_cursor_from_client(uint64_t number);
