/* Intersections, differences and unions of sets, a batch of members at a time. Command thread only.
 *
 * In a list of sets, NULL is an empty one. Nothing here changes a set that it reads. */
#pragma once

#include "types/set.h"

enum sieve_rule {
    SIEVE_IN_ALL,
    SIEVE_IN_NONE,
};

/* A walk over the members of `source` that are in all of the others, or in none. No set may change meanwhile.
 */
struct sieve {
    enum sieve_rule rule;
    const struct entry *source;
    const struct entry *const *others;
    size_t other_count;
    struct cursor cursor;
};

/* These two borrow the list, which has at least one set. The first sorts it. */
struct sieve sieve_intersection(const struct entry *sets[], size_t count);
struct sieve sieve_difference(const struct entry *const sets[], size_t count);

/* False at the end. The batch may be empty before that. */
bool sieve_next(struct sieve *sieve, struct set_batch *batch);

/* Whether the difference is found sooner by uniting all sets but the first than by asking each of them. */
bool set_difference_wants_union(const struct entry *const sets[], size_t count);

/* Whether a union is best listed without being made: as each set's difference from those after it. */
bool set_union_wants_sieves(const struct entry *const sets[], size_t count);

/* A new set, with the given key and no deadline. */
struct entry *set_union(const struct entry *const sets[], size_t count, struct bytes key);
