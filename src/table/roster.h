/* What queries know of a family besides its table's rows: its stragglers, which are the ordinary keys that
 * fit the pattern, and its indexes. Command thread only.
 *
 * A table gets a roster with its first query or index, so the others pay nothing for one. store/indexing.h
 * keeps it in step with the keys. None of it is ever written to a file, but for which columns have an index.
 */
#pragma once

#include "grid/grid.h"
#include "table/index.h"

struct column_index {
    struct index index;
    unsigned column;
    struct cursor built; /* it has the keys whose ids are below this, rows and stragglers alike */
    bool stalled;        /* the next rows could not be read, and are tried again now and then */
};

/* A zeroed roster knows nothing yet. */
struct roster {
    struct grid stragglers; /* their ids */
    struct cursor survey;   /* over the ordinary keys: until it is done, some stragglers may be missing */
    VECTOR(struct column_index) indexes;
};

/* NULL if the column has none. The roster may be NULL. */
struct column_index *roster_index(const struct roster *roster, unsigned column);

/* The roster may be NULL. */
uint64_t roster_bytes(const struct roster *roster);

void roster_add_straggler(struct roster *roster, uint64_t id);
void roster_remove_straggler(struct roster *roster, uint64_t id);

/* Lets the allocator move a part. Returns whether there is more. `part` and `cursor` start as zero. */
bool roster_compact(struct roster *roster, size_t *part, struct cursor *cursor);

/* Frees a part, and returns whether any is left. When none is, the roster is freed too. */
bool roster_free_some(struct roster *roster);
