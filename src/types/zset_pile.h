/* Scored members that one command gathers in any order, to sort them once. That is several times faster than
 * adding each to a sorted set. Command thread only. */
#pragma once

#include "base/vector.h"
#include "types/zset_member.h"

/* Zeroed, it is empty. Its members are normal, and it has copies of their text. */
struct zset_pile {
    VECTOR(struct zset_item) items;

    /* A hash table of the items that pile_put has added. A slot has half of a hash, above an index plus 1. */
    uint64_t *slots;
    unsigned slot_bits;

    VECTOR(char *) chunks;
    char *room, *room_end; /* in the last of those */
};

void pile_free(struct zset_pile *pile);

/* A pile is filled by only one of these two. The first is a zset_visitor, for members known to differ. */
void pile_append(void *pile, struct zset_item item);

/* Adds the item and returns NULL, unless its member is there: then it returns that one's score. */
double *pile_put(struct zset_pile *pile, struct zset_item item);

/* The score of a member that was put, or NULL. */
const double *pile_find(const struct zset_pile *pile, struct zset_member member);

/* Into the order of a sorted set, after which nothing can be put or found. Runs that are in order already, or
 * all in reverse, cost little. */
void pile_sort(struct zset_pile *pile);

/* Sorts and frees the pile, and returns a sorted set of its items. */
struct entry *pile_into_zset(struct zset_pile *pile, struct bytes key);
