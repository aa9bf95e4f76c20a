/* Reads a folder's log from a position on, across segments, and checks that nothing is missing. It changes no
 * file. Any thread. */
#pragma once

#include "log/folder.h"
#include "log/record.h"

/* Where reading starts: anywhere between groups. */
struct log_start {
    uint64_t sequence; /* of the segment that holds the position, or of one before it */
    uint64_t position;
    uint64_t history; /* 0 for any */
};

/* The beginning of time. */
#define LOG_ORIGIN ((struct log_start){.sequence = 1})

struct log_reader {
    struct record_reader records; /* its input is the current batch */
    struct lineage lineage;       /* as far as the records have been read */

    /* The current segment. At the end, the last one that counts, and `file.offset` is its sound size. */
    struct frame_reader file;
    struct data_file segment;
    uint64_t end_position; /* of the batches so far */

    /* At the end: whether a torn write was passed over, as the failure then says, and whether reading stopped
     * before a segment that follows unlogged changes. */
    bool torn, stopped_at_gap;

    uint64_t total_bytes, finished_bytes; /* of the segments to read, and of those before the current */
    int folder;
    uint64_t start_position;
    struct buffer context; /* the records before that position, back to a reset */
    data_file_vector segments;
    size_t next_index;
};

enum log_outcome {
    LOG_BATCH,
    LOG_ENDED,
    LOG_FAILED,
};

/* The reader is to be closed even if this fails. */
MUST_USE bool log_reader_open(struct log_reader *reader, int folder, struct log_start start,
                              struct failure *failure);

/* Refills `records`, which ends the life of those read before. */
MUST_USE enum log_outcome log_reader_next(struct log_reader *reader, struct failure *failure);

void log_reader_close(struct log_reader *reader);
