/* The log's disk work: the two jobs that its workers do on the open segments. */
#pragma once

#include "log/folder.h"

struct segment {
    struct frame_writer file; /* its `fd` is -1 if there is no segment */
    struct data_file name;
    uint64_t reserved_size;
    uint64_t synced_size;
};

#define NO_SEGMENT ((struct segment){.file.fd = -1})

/* Appends a batch, starts the next segment if asked to, and sets space aside for what is to come. */
struct write_job {
    int folder;
    struct segment segment;
    struct buffer batch;
    struct buffer scratch;
    bool writes; /* the batch, even if it is empty */
    bool rolls;
    struct file_header next_header;
    uint64_t needed_bytes, wanted_bytes; /* to have in reserve afterwards */

    struct segment next; /* set if it rolled */
    int write_error, roll_error, reserve_error;
};

void write_job_run(struct write_job *job);

/* Syncs what was written, and publishes a new segment once the one before it is synced. */
struct sync_job {
    int folder;
    struct segment segments[2]; /* the previous, if it is still open, and the current */
    bool rewrites;              /* after a failure */
    struct buffer rescued[2];   /* their bytes from `synced_size` on, kept until a sync succeeds */

    int error;
};

void sync_job_run(struct sync_job *job);

/* Creates an unpublished segment. Returns 0 or an errno value. */
MUST_USE int segment_create(struct segment *segment, int folder, const struct file_header *header);

void segment_close(struct segment *segment);
