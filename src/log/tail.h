/* Reads the batches of a log that is still being written, from any position between groups. Any thread.
 *
 * Unlike a log_reader it is told how far the log reaches, so it never meets a write that is under way, and
 * every fault is damage. */
#pragma once

#include "log/folder.h"

/* How much has been written, as of one moment. */
struct log_extent {
    uint64_t end;            /* as a position */
    uint64_t sequence, size; /* of the newest segment */
};

/* A zeroed tail is closed. */
struct log_tail {
    int folder;
    struct frame_reader file;
    uint64_t position;  /* of the next byte to be returned */
    uint64_t read_end;  /* of the batches read so far, which at first is before that */
    bool has_last_size; /* the segment was complete when its size was taken */
};

enum tail_start {
    TAIL_EXACTLY,
    TAIL_WITH_CONTEXT, /* from as much earlier as it takes to make sense of the records */
};

/* Fails if the log no longer has that position. The tail is to be closed even then. */
MUST_USE bool log_tail_open(struct log_tail *tail, int folder, const struct log_extent *extent,
                            uint64_t position, enum tail_start start, struct failure *failure);

/* The batch is valid until the next call, and empty at the end of the extent. */
MUST_USE bool log_tail_next(struct log_tail *tail, const struct log_extent *extent, struct bytes *batch,
                            struct failure *failure);

void log_tail_close(struct log_tail *tail);
