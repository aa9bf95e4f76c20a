/* A set of numbers that is filled once, and then searched. Any thread. */
#pragma once

#include "base/vector.h"

/* A zeroed set is empty. It is filled as a vector is. */
struct number_set {
    uint64_t *items;
    size_t count, capacity;
    /* A bit for each hash, which turns most other numbers away. */
    uint64_t *filter;
    unsigned filter_shift;
};

/* Sorts the numbers, and removes repeats, in time that is linear in their count. */
void numbers_settle(struct number_set *numbers);

/* Then makes them ready for numbers_have. */
void numbers_make_filter(struct number_set *numbers);

void numbers_free(struct number_set *numbers);

static ALWAYS_INLINE uint64_t numbers_hash(const struct number_set *numbers, uint64_t number)
{
    return number * 0x9e3779b97f4a7c15U >> numbers->filter_shift;
}

static ALWAYS_INLINE bool numbers_have(const struct number_set *numbers, uint64_t number)
{
    uint64_t hash = numbers_hash(numbers, number);
    if (!(numbers->filter[hash / 64] >> hash % 64 & 1))
        return false;
    const uint64_t *at = numbers->items;
    for (size_t left = numbers->count; left > 1; left -= left / 2)
        at = EITHER_WAY(at[left / 2] <= number) ? at + left / 2 : at;
    return *at == number;
}
