/* Applies records, from a snapshot or from the log, to a store that has no log attached. Command thread only.
 */
#pragma once

#include "store/store.h"

enum {
    REPLAY_WINDOW = 48
};

/* A zeroed replay is ready, once it has a store. */
struct replay {
    struct store *store;
    uint64_t records;      /* applied so far */
    uint64_t marks;        /* those of them that only mark the start of a snapshot */
    bool in_group;         /* the last was not the end of its group */
    uint64_t snapshot_end; /* from the SNAPSHOT_END record, or 0 */
    bytes_vector items;
    struct record window[REPLAY_WINDOW];
};

/* Applies the next few records of the reader's input. A failure says what is wrong, but not where: that is at
 * about the reader's position. */
MUST_USE bool replay_some(struct replay *replay, struct record_reader *reader, struct failure *failure);

void replay_free(struct replay *replay);
