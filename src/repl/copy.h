/* Writes a primary's snapshot and log, as they arrive, into the stage. Runs on a worker. */
#pragma once

#include "repl/feed.h"

/* Outlasts a connection, so that the next one can go on with it. */
struct copy {
    int folder;
    uint64_t sequence; /* for its segment: above the folder's own, so that a backup sees a gap between them */

    struct wire_copy facts; /* `offset` and `log_start` are those of what comes next */
    bool announced;         /* on this connection */
    bool whole;             /* and synced */
    bool spoiled;           /* there is no going on with it */

    int stage;
    struct frame_writer snapshot, log;
    uint64_t flushed_size;
    struct buffer scratch;
};

#define NO_COPY ((struct copy){.stage = -1, .snapshot.fd = -1, .log.fd = -1})

/* Takes up a snapshot that an earlier process left in the stage, if there is one. */
void copy_find(struct copy *copy);

/* What to tell the primary. The log is kept only if it is known to be that primary's. */
struct partial_copy copy_progress(const struct copy *copy, bool with_log);

/* Takes the messages that the reader holds, until the copy is whole. */
MUST_USE bool copy_receive(struct copy *copy, struct wire_reader *reader, struct failure *failure);

/* Forgets it, and leaves the stage as it is. */
void copy_close(struct copy *copy);
