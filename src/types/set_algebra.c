#include "types/set_algebra.h"

#include "types/set_large.h"
#include "types/value.h"

#include <stdlib.h>

enum {
    PROBES_PER_ADDITION = 4
};

static size_t length_of(const struct entry *set)
{
    return set ? set_length(set) : 0;
}

static int compare_lengths(const void *first, const void *second)
{
    size_t a = length_of(*(const struct entry *const *)first),
           b = length_of(*(const struct entry *const *)second);
    return (a > b) - (a < b);
}

/* The smallest set is walked, and the next smallest, which is likely to reject the most, is asked first. */
struct sieve sieve_intersection(const struct entry *sets[], size_t count)
{
    if (count > 2) {
        qsort(sets, count, sizeof(const struct entry *), compare_lengths);
    } else if (length_of(sets[count - 1]) < length_of(sets[0])) {
        const struct entry *smaller = sets[1];
        sets[1] = sets[0];
        sets[0] = smaller;
    }
    return (struct sieve){SIEVE_IN_ALL, sets[0], sets + 1, count - 1, {.done = !sets[0]}};
}

struct sieve sieve_difference(const struct entry *const sets[], size_t count)
{
    return (struct sieve){SIEVE_IN_NONE, sets[0], sets + 1, count - 1, {.done = !sets[0]}};
}

/* Keeps the members that are in the set, or those that are not. */
static void sift(struct set_batch *batch, const struct entry *set, bool keeps_found)
{
    bool found[SET_STEP_MEMBERS];
    set_probe_batch(set, batch, found);
    size_t kept = 0;
    for (size_t i = 0, count = batch->count; i < count; i++) {
        if (batch->has_ids)
            batch->ids[kept] = batch->ids[i];
        else
            batch->texts[kept] = batch->texts[i];
        kept += found[i] == keeps_found;
    }
    batch->count = kept;
}

bool sieve_next(struct sieve *sieve, struct set_batch *batch)
{
    if (sieve->cursor.done)
        return false;
    set_next(sieve->source, &sieve->cursor, SET_STEP_MEMBERS, batch);
    for (size_t i = 0; i < sieve->other_count && batch->count > 0; i++) {
        const struct entry *other = sieve->others[i];
        if (!other)
            continue;
        sift(batch, other, sieve->rule == SIEVE_IN_ALL);
        /* The two may have parted for many blocks. */
        if (batch->count == 0 && sieve->rule == SIEVE_IN_ALL && set_large(other))
            large_set_skip_absent(set_large(other), &sieve->cursor);
    }
    return true;
}

bool set_difference_wants_union(const struct entry *const sets[], size_t count)
{
    size_t additions = 0;
    for (size_t i = 1; i < count; i++)
        additions += length_of(sets[i]);
    return count > 2 && length_of(sets[0]) * (count - 2) > PROBES_PER_ADDITION * additions;
}

bool set_union_wants_sieves(const struct entry *const sets[], size_t count)
{
    /* A union of small sets of integers comes in order, as in Redis. */
    bool any_is_large = false;
    for (size_t i = 0; i < count; i++)
        any_is_large |= sets[i] && set_large(sets[i]);
    return any_is_large && count <= PROBES_PER_ADDITION;
}

struct entry *set_union(const struct entry *const sets[], size_t count, struct bytes key)
{
    /* A copy takes whole blocks. */
    const struct entry *largest = NULL;
    for (size_t i = 0; i < count; i++) {
        if (length_of(sets[i]) > length_of(largest))
            largest = sets[i];
    }
    struct entry *result = largest ? value_copy(largest, key) : set_create(key);
    entry_set_deadline(&result, DEADLINE_NONE);

    struct set_batch batch;
    for (size_t i = 0; i < count; i++) {
        for (struct cursor cursor = {.done = !sets[i] || sets[i] == largest}; !cursor.done;) {
            set_next(sets[i], &cursor, SET_STEP_MEMBERS, &batch);
            set_add_batch(&result, &batch);
        }
    }
    return result;
}
