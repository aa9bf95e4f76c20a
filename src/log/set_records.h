/* The set rows of RECORD_KINDS: codes 34 to 43. */
#pragma once

#define SET_RECORDS(X)                                                                               \
    /* members */                                                                                    \
    X(SET_ADD, 34, SCOPE_KEY, 0, -1)                                                                 \
    X(SET_REMOVE, 35, SCOPE_KEY, 0, -1)                                                              \
    /* Integers to add, as blocks with no columns. An id is the integer with its top bit flipped. */ \
    X(SET_BLOCKS, 36, SCOPE_KEY, 0, -1)
