/* Gives freed memory back to the system: a pass over all the data lets the allocator move what lies in sparse
 * slabs. Private to the store. */
#pragma once

#include "store/indexing.h"

/* A zeroed compaction is not running. */
struct compaction {
    bool running;
    bool packs; /* the blocks of the sheet that it is in are filled, rather than just moved */
    unsigned database;
    struct walk walk;             /* its serial is that of a sheet */
    VECTOR(struct entry *) large; /* stand-ins, with just the name, for large values that are still to do */
    struct cursor large_cursor;
    struct cursor agenda_cursor;
    uint64_t packed_serial; /* of the sheet that was last packed */
    unsigned use_grid;
    struct cursor use_cursor;
    struct roster_walk rosters;

    size_t waste_floor; /* what another pass would not recover */
    struct bulk_waste at_start;
};

void compaction_start(struct compaction *compaction);

/* Starts a pass if enough memory is wasted. Returns whether one is running. */
bool compaction_is_due(struct compaction *compaction);

void compaction_step(struct store *store, struct compaction *compaction);
void compaction_free(struct compaction *compaction);
