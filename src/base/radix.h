/* Sorting by a 64-bit rank, in linear time. Any thread. */
#pragma once

#include "base/macros.h"

struct ranked {
    uint64_t rank;
    size_t offset; /* of what is ranked */
};

/* Stable. `spare` has room for as many items, which are fewer than 2^32. */
void radix_sort(struct ranked items[], struct ranked spare[], size_t count);
