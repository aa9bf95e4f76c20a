/* Keeps the lowest ranks of those that it is offered. Any thread.
 *
 * While ranks come in order, as they do from an index, they are only appended. The first that does not turns
 * them into a heap, with the highest on top. */
#pragma once

#include "base/bits.h"
#include "base/vector.h"

/* A zeroed shortlist, once it has been given a `room`, is empty. */
struct shortlist {
    VECTOR(uint128_t) ranks;
    size_t room;
    size_t taken;      /* ever, with those that it has since dropped */
    size_t heap_count; /* the ranks from here on are in order */
};

static inline bool shortlist_is_full(const struct shortlist *shortlist)
{
    return shortlist->ranks.count == shortlist->room;
}

/* Of a shortlist that is not empty. */
static inline uint128_t shortlist_worst(const struct shortlist *shortlist)
{
    return shortlist->ranks.items[shortlist->heap_count ? 0 : shortlist->ranks.count - 1];
}

static inline bool shortlist_would_take(const struct shortlist *shortlist, uint128_t rank)
{
    return !shortlist_is_full(shortlist) || rank < shortlist_worst(shortlist);
}

void shortlist_add_to_heap(struct shortlist *shortlist, uint128_t rank);

/* For a rank that it would take. */
static ALWAYS_INLINE void shortlist_add(struct shortlist *shortlist, uint128_t rank)
{
    shortlist->taken++;
    if (shortlist->heap_count == 0 && (shortlist->ranks.count == 0 || rank > shortlist_worst(shortlist)))
        VECTOR_PUSH(&shortlist->ranks, rank);
    else
        shortlist_add_to_heap(shortlist, rank);
}

/* Puts some ranks in order, after which none may be added. Returns whether there are more. */
bool shortlist_sort_some(struct shortlist *shortlist);
