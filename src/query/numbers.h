/* A set of numbers that is filled once, and then searched. Any thread. */
#pragma once

#include "base/vector.h"

typedef VECTOR(uint64_t) number_set;

/* Sorts the numbers, and removes repeats, in time that is linear in their count. */
void numbers_settle(number_set *numbers);

/* They are settled, and there is at least one. */
static ALWAYS_INLINE bool numbers_have(const number_set *numbers, uint64_t number)
{
    const uint64_t *at = numbers->items;
    for (size_t left = numbers->count; left > 1; left -= left / 2)
        at = EITHER_WAY(at[left / 2] <= number) ? at + left / 2 : at;
    return *at == number;
}
