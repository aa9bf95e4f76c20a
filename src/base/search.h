/* Binary search of anything that is in order. */
#pragma once

#include <stddef.h>

/* The first index below `count` at which `is_before` is false, or else `count`. That is an expression of a
 * variable named by `index`, and once false it stays false. */
#define SEARCH_FIRST(index, count, is_before)                         \
    __extension__({                                                   \
        size_t search_low = 0;                                        \
        for (size_t search_end = (count); search_low < search_end;) { \
            const size_t index = (search_low + search_end) / 2;       \
            if (is_before)                                            \
                search_low = (index) + 1;                             \
            else                                                      \
                search_end = (index);                                 \
        }                                                             \
        search_low;                                                   \
    })
