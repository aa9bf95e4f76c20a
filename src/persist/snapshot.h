/* Takes one snapshot: walks the store at a pace, and has a worker write the file. Command thread only.
 *
 * A snapshot is published only once the log is synced through the end of its walk, since it is whole only
 * together with that log. It needs two buffers of memory, whatever the size of the data and the pace. */
#pragma once

#include "persist/recovery.h"
#include "store/dump.h"

enum snapshot_phase {
    SNAPSHOT_IDLE,
    SNAPSHOT_STARTING, /* the log has to be on, and to have room for the mark */
    SNAPSHOT_WALKING,
    SNAPSHOT_SETTLING, /* the last records are written, and the log is synced */
    SNAPSHOT_PUBLISHING,
    SNAPSHOT_DISCARDING,
};

struct snapshot_job {
    enum {
        SNAPSHOT_JOB_WRITE,
        SNAPSHOT_JOB_PUBLISH,
        SNAPSHOT_JOB_DISCARD
    } action;
    int folder;
    struct file_header header;
    struct frame_writer file; /* created by the first write */
    struct buffer batch, scratch;
    int error;
};

/* On the snapshot worker. */
void snapshot_job_run(struct snapshot_job *job);

/* A zeroed snapshot is idle. */
struct snapshot {
    enum snapshot_phase phase;
    int error;                   /* once idle again: 0, an errno value, or ECANCELED */
    struct snapshot_facts facts; /* so far; `bytes` are those written */

    struct dump dump;
    struct record_writer records;
    uint64_t produced_bytes;
    int64_t paced_until_ns; /* when the bytes produced so far will have been earned */
    struct snapshot_job job;
};

void snapshot_start(struct snapshot *snapshot, struct log *log);

/* False if there is none, or it is too late. */
bool snapshot_cancel(struct snapshot *snapshot, struct store *store);

/* Works for about `budget_us` at most, between groups, at `rate` bytes a second, or unpaced if that is 0.
 * Returns the microseconds until there is more to do, or SNAPSHOT_AWAITS_WORKER. */
#define SNAPSHOT_AWAITS_WORKER INT32_MAX
int64_t snapshot_advance(struct snapshot *snapshot, struct store *store, uint64_t rate, int64_t budget_us);

/* An estimate of what is yet to be produced; if it is idle, by a snapshot that started now. */
uint64_t snapshot_bytes_left(const struct snapshot *snapshot);
