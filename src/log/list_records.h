/* The list rows of RECORD_KINDS: codes 20 to 33.
 *
 * The first number is a revision. Unlike other records, a change to a list says how it came about, so it
 * applies only to a list that is at its revision, and takes the list to the next. A missing list is at 0. */
#pragma once

#define LIST_RECORDS(X)                                                                           \
    /* revision, end; members */                                                                  \
    X(LIST_PUSH, 20, SCOPE_KEY, 2, -1)                                                            \
    /* revision, end, count */                                                                    \
    X(LIST_POP, 21, SCOPE_KEY, 3, 0)                                                              \
    /* revision, and the first index and count of what is kept */                                 \
    X(LIST_TRIM, 22, SCOPE_KEY, 3, 0)                                                             \
    /* revision, index; member */                                                                 \
    X(LIST_INSERT, 23, SCOPE_KEY, 2, 1)                                                           \
    X(LIST_SET, 24, SCOPE_KEY, 2, 1)                                                              \
    /* revision, the end to start from, how many to remove; what they equal */                    \
    X(LIST_REMOVE, 25, SCOPE_KEY, 3, 1)                                                           \
    /* Parts of a copy, which come after a DELETE. They add on the right and set the revision. */ \
    /* revision; members */                                                                       \
    X(LIST_COPY_TEXT, 26, SCOPE_KEY, 1, -1)                                                       \
    /* revision; bodies of packs of integers */                                                   \
    X(LIST_COPY_PACKS, 27, SCOPE_KEY, 1, -1)
