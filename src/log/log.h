/* The log as it is written. Command thread only; workers do the disk work.
 *
 * Records gather in `records`, and leave as one batch whenever the write worker is free. A position counts
 * the bytes of records since the beginning of time. A log that follows another takes that one's bytes as they
 * are, so a position means the same on a primary and on all its replicas.
 *
 * Invariants:
 *  1. synced <= settled <= written <= log_end, and each lies between batches, and so between groups.
 *  2. Disk space is set aside before a write is admitted, so a full disk refuses writes rather than fails
 * them.
 *  3. A batch that could not be written or synced is kept and tried again. Nothing is admitted meanwhile.
 *  4. A segment starts by resetting the records' context, and so does a batch every few megabytes.
 */
#pragma once

#include "base/settings.h"
#include "log/reader.h"
#include "log/segment.h"
#include "log/tail.h"

enum log_mode {
    LOG_OFF,      /* changes go unlogged */
    LOG_RESUMING, /* they still do, while a segment that says so is created */
    LOG_ON,
};

struct log {
    struct record_writer records;
    uint64_t handed;     /* the position of the first byte in `records` */
    uint64_t written;    /* survives the death of the process */
    uint64_t settled;    /* may be acknowledged: written or synced, as `appendfsync` says, and replicated */
    uint64_t synced;     /* survives a power cut */
    uint64_t admitted;   /* how far the log may grow without asking again */
    uint64_t replicated; /* the owner keeps this at what enough replicas hold, or at UINT64_MAX */

    enum log_mode mode;
    int write_error, sync_error; /* errno values, until a retry succeeds */
    int space_error;             /* why `refused_bytes` could not be reserved */
    int resume_error;            /* why the log could not be turned on */
    uint64_t history;
    struct lineage lineage; /* the last epoch may be one that has yet to write anything */

    bool follows;
    struct record_reader context; /* as at the end of the log, unless an epoch of its own has begun */
    uint64_t reset_at;            /* where a batch last started, or is about to start, with a reset */
    uint64_t context_ends_at;     /* where nothing but a reset can come next */
    bool reset_waits;             /* for the records before it to be handed over */

    const struct settings *settings;
    int folder;
    struct segment current, previous;
    struct write_job write_job;
    struct sync_job sync_job;
    uint64_t syncing;       /* the position that the running sync will reach */
    uint64_t sync_wanted;   /* a position that someone waits to see synced */
    uint64_t needed_bytes;  /* by the largest write that waits for room */
    uint64_t refused_bytes; /* the smallest reserve that the disk has refused lately */
    int64_t unsynced_since_ms, retry_write_ms, retry_sync_ms, retry_space_ms, retry_roll_ms;
    uint64_t opened_at, looked_at;
};

/* Starts the log of an empty folder, and leaves it for a reader. */
MUST_USE bool log_create(int folder, struct failure *failure);

/* Goes on from where a reader ended, cutting off whatever did not count. The log is on, and leads. */
MUST_USE bool log_open(struct log *log, struct log_reader *reader, const struct settings *settings,
                       struct failure *failure);

/* Writes and syncs all that is left. Blocks. Returns 0 or an errno value. */
MUST_USE int log_close(struct log *log);

static inline uint64_t log_end(const struct log *log)
{
    return log->handed + log->records.output.length;
}

static inline size_t log_buffer_bytes(const struct log *log)
{
    return log->records.output.capacity + log->write_job.batch.capacity;
}

/* 0, or why memory holds changes that the log could not take. */
static inline int log_error(const struct log *log)
{
    return log->write_error ? log->write_error : log->sync_error;
}

/* Why log_admit said STATUS_LOG_FAILED, as an errno value. */
static inline int log_refusal(const struct log *log)
{
    return log_error(log) ? log_error(log) : log->space_error;
}

MUST_USE enum status log_ask_for_room(struct log *log, uint64_t bytes);

/* Asks before a change of about that many bytes. STATUS_NOT_YET if the log is behind; STATUS_LOG_FAILED if
 * the disk is full or failing. */
MUST_USE static inline enum status log_admit(struct log *log, uint64_t bytes)
{
    return LIKELY(log_end(log) + bytes <= log->admitted) ? STATUS_OK : log_ask_for_room(log, bytes);
}

/* Collects the workers' results, and gives them what is due. Between groups only. Returns whether any job had
 * finished. */
bool log_advance(struct log *log, int64_t now_ms);

/* For an owner that would rather do the write worker's job itself, and then have log_advance collect it. The
 * second gives the job, or NULL if there is none, which is never so after the first was true. */
bool log_has_brief_write(const struct log *log);
struct write_job *log_prepare_write(struct log *log, int64_t now_ms);

/* Has everything so far synced soon, whatever `appendfsync` says. */
void log_request_sync(struct log *log);

/* Where a snapshot starts. Between groups only. The place is marked by a record, unless that would be the
 * first in which this log differs from its old primary's. */
struct log_start log_mark(struct log *log);

/* Writes the epochs that have begun, as a snapshot has them. */
void log_describe_lineage(const struct log *log, struct record_writer *records);

static inline struct log_extent log_extent(const struct log *log)
{
    return (struct log_extent){log->written, log->current.name.number, log->current.file.size};
}

/* Has the next record begin a new epoch; or has the log take no records but another's. Between groups only.
 */
void log_lead(struct log *log);
void log_follow(struct log *log);

/* log_admit for whole groups from the log that this one follows. STATUS_NOT_FOUND if they need a context that
 * this log has not kept. Once admitted they are read with `context`, and appended to `records.output`. */
MUST_USE enum status log_admit_copy(struct log *log, struct bytes records);

/* Adds one group that was written elsewhere, and starts with a reset. The log has an epoch of its own. */
void log_add_group(struct log *log, struct bytes records);

/* Its epochs end with it, since the same position will stand for other data. */
void log_turn_off(struct log *log);

/* Takes effect in a later log_advance; if it fails, the log is off again, and `resume_error` says why. */
void log_turn_on(struct log *log);

/* Frees large buffers that are empty. The second spares them if they have been filled since its last call. */
void log_trim(struct log *log);
void log_trim_if_quiet(struct log *log);
