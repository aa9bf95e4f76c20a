#include "persist/recovery.h"

#include "base/clock.h"
#include "base/disk.h"
#include "store/upkeep.h"
#include "table/depot.h"

#include <inttypes.h>

static void close_files(struct recovery *recovery)
{
    log_reader_close(&recovery->log);
    frame_reader_close(&recovery->snapshot_file);
    record_reader_clear(&recovery->snapshot_records);
    recovery->snapshot_records.input = BYTES("");
}

/* A fallback that fails is explained by the damage that called for it. */
static bool explain(const struct recovery *recovery, struct failure *failure)
{
    struct failure cause = *failure;
    if (recovery->damaged.count > 0)
        failure_set(failure, "%s, and the data cannot be rebuilt without it: %s",
                    recovery->first_damage.message, cause.message);
    return false;
}

static void pass_over(struct recovery *recovery, const struct failure *damage)
{
    if (recovery->damaged.count == 0)
        recovery->first_damage = *damage;
    VECTOR_PUSH(&recovery->damaged, (struct data_file){recovery->snapshot.position, true});
    notice(NOTICE_WARNING, "%s. Falling back to what came before it, and more of the log.", damage->message);
}

/* Starts on the newest snapshot not yet tried, or with none left on the log from its origin. */
static bool open_next(struct recovery *recovery, struct failure *failure)
{
    close_files(recovery);
    recovery->snapshot = (struct snapshot_facts){0};
    recovery->replay.records = recovery->replay.marks = recovery->replay.snapshot_end = 0;
    recovery->in_snapshot = recovery->candidates.count > 0;
    if (!recovery->in_snapshot)
        return log_reader_open(&recovery->log, recovery->folder, LOG_ORIGIN, failure) ||
               explain(recovery, failure);

    struct data_file file = recovery->candidates.items[--recovery->candidates.count];
    if (!file.published)
        return open_next(recovery, failure);
    char name[FILE_NAME_SIZE];
    struct frame_reader *reader = &recovery->snapshot_file;
    enum frames_outcome outcome = frame_reader_open(
        reader, recovery->folder, folder_file_name(name, FILE_SNAPSHOT, file), FILE_SNAPSHOT, failure);
    recovery->snapshot = (struct snapshot_facts){file.number, reader->size, 0, reader->header.time_ms};
    if (outcome == FRAMES_TORN || outcome == FRAMES_DAMAGED) {
        pass_over(recovery, failure);
        return open_next(recovery, failure);
    }
    struct log_start start = {reader->header.sequence, reader->header.position, reader->header.history};
    return (outcome == FRAMES_READ && log_reader_open(&recovery->log, recovery->folder, start, failure)) ||
           explain(recovery, failure);
}

bool recovery_start(struct recovery *recovery, int folder, struct store *store, struct failure *failure)
{
    memset(recovery, 0, sizeof *recovery);
    recovery->folder = folder;
    recovery->replay.store = store;
    store->depot->home = store->depot->home < 0 ? folder : store->depot->home;
    recovery->snapshot_records.lineage = &recovery->log.lineage;
    return folder_list(folder, FILE_SNAPSHOT, &recovery->candidates, failure) && open_next(recovery, failure);
}

/* What passed its checksum and is still refused is not damage, so there is no falling back from it. */
static enum recovery_outcome apply(struct recovery *recovery, struct record_reader *records,
                                   const struct frame_reader *file, struct failure *failure)
{
    struct failure cause;
    if (replay_some(&recovery->replay, records, &cause))
        return RECOVERY_GOES_ON;
    failure_set(failure, "%s cannot be loaded: before offset %" PRIu64 ", %s", file->name, file->offset,
                cause.message);
    return RECOVERY_FAILED;
}

static enum recovery_outcome step_in_snapshot(struct recovery *recovery, struct failure *failure)
{
    struct frame_reader *file = &recovery->snapshot_file;
    struct record_reader *records = &recovery->snapshot_records;
    if (records->input.length > 0)
        return apply(recovery, records, file, failure);

    disk_leave_behind(file->fd, file->offset);
    enum frames_outcome outcome = frame_reader_next(file, &records->input, failure);
    if (outcome == FRAMES_READ)
        return RECOVERY_GOES_ON;
    if (outcome == FRAMES_ENDED && recovery->replay.snapshot_end > 0) {
        recovery->in_snapshot = false;
        recovery->snapshot.records = recovery->replay.records;
        recovery->snapshot.end = recovery->replay.snapshot_end;
        recovery->replay.marks = 0;
        frame_reader_close(file);
        return RECOVERY_GOES_ON;
    }
    if (outcome == FRAMES_ENDED)
        failure_set(failure, "%s is cut short at offset %" PRIu64, file->name, file->offset);
    pass_over(recovery, failure);
    store_start_over(recovery->replay.store);
    return open_next(recovery, failure) ? RECOVERY_GOES_ON : RECOVERY_FAILED;
}

/* Whether the log reaches as far as the snapshots show that it once did. */
static bool check_end(const struct recovery *recovery, struct failure *failure)
{
    const struct log_reader *log = &recovery->log;
    /* A snapshot that starts at a gap holds changes that came after the log before it. */
    uint64_t needed =
        MAX(recovery->replay.snapshot_end,
            recovery->damaged.count ? recovery->damaged.items[0].number + log->stopped_at_gap : 0);
    if (log->end_position >= needed)
        return true;
    failure_set(failure,
                "the log stops at offset %" PRIu64 " of %s, at position %" PRIu64
                ", but the newest snapshot needs it up to %" PRIu64 "%s",
                log->file.offset, log->file.name, log->end_position, needed,
                log->stopped_at_gap ? ", and `appendonly no` left changes in between unlogged" : "");
    return false;
}

static enum recovery_outcome step_in_log(struct recovery *recovery, struct failure *failure)
{
    struct log_reader *log = &recovery->log;
    if (log->records.input.length > 0)
        return apply(recovery, &log->records, &log->file, failure);

    enum log_outcome outcome = log_reader_next(log, failure);
    if (outcome == LOG_BATCH)
        return RECOVERY_GOES_ON;
    struct failure tear = *failure;
    if (outcome == LOG_FAILED || !check_end(recovery, failure)) {
        explain(recovery, failure);
        return RECOVERY_FAILED;
    }
    if (log->torn)
        notice(NOTICE_WARNING, "The end of the log is torn, and is dropped: %s.", tear.message);
    if (log->stopped_at_gap)
        notice(NOTICE_WARNING,
               "The log after %s is dropped: it follows changes that `appendonly no` left unlogged, and no "
               "snapshot of them was completed.",
               log->file.name);
    /* It may hold one vast group, and the last segment is about to be read once more. */
    buffer_free(&log->file.batch);
    recovery->log_records = recovery->replay.records - recovery->snapshot.records;
    return RECOVERY_DONE;
}

enum recovery_outcome recovery_run(struct recovery *recovery, int64_t budget_us, struct failure *failure)
{
    int64_t end_us = clock_steady_us() + budget_us;
    enum recovery_outcome outcome;
    do
        outcome =
            recovery->in_snapshot ? step_in_snapshot(recovery, failure) : step_in_log(recovery, failure);
    while (outcome == RECOVERY_GOES_ON && clock_steady_us() < end_us);

    /* So that a log with many flushes and deletions needs no more memory than the server did. A snapshot's
     * blocks have to find their grids undisturbed. */
    while (upkeep_free_some(recovery->replay.store))
        ;
    if (!recovery->in_snapshot)
        upkeep_run(recovery->replay.store, budget_us / 8);
    return outcome;
}

struct recovery_progress recovery_progress(const struct recovery *recovery)
{
    const struct log_reader *log = &recovery->log;
    uint64_t done = recovery->in_snapshot ? recovery->snapshot_file.offset
                                          : recovery->snapshot.bytes + log->finished_bytes + log->file.offset;
    return (struct recovery_progress){done, recovery->snapshot.bytes + log->total_bytes};
}

void recovery_free(struct recovery *recovery)
{
    close_files(recovery);
    replay_free(&recovery->replay);
    VECTOR_FREE(&recovery->candidates);
    VECTOR_FREE(&recovery->damaged);
}
