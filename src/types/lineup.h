/* Things with names, in the order of those: a stream's groups, or a group's consumers. Command thread only.
 *
 * Each also has a number, which is its own for as long as it is listed, and is then given out again. */
#pragma once

#include "base/bytes.h"

/* What each thing starts with. */
struct listed {
    struct bytes name;
    uint32_t number;
};

/* A zeroed lineup is empty. It owns the things, which are in general memory. */
struct lineup {
    struct listed **by_name;
    struct listed **by_number; /* with NULL for those that are free */
    uint32_t count, numbers;
};

/* NULL if there is none. */
void *lineup_find(const struct lineup *lineup, struct bytes name);

/* The name is new. Returns a thing of that size, zeroed but for its start. */
void *lineup_add(struct lineup *lineup, struct bytes name, size_t size);

/* Frees the thing, but not what it points to. */
void lineup_remove(struct lineup *lineup, struct listed *listed);

/* The thing with the lowest number that is not below this one, or NULL. */
void *lineup_from(const struct lineup *lineup, uint64_t number);
