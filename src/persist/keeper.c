#include "persist/keeper.h"

#include "base/clock.h"
#include "base/disk.h"
#include "base/glob.h"
#include "base/worker.h"
#include "store/spill.h"
#include "table/depot.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

enum {
    RETRY_MS = 5000,
    RETENTION_INTERVAL_MS = 1000,
    IDLE_US = 100 * 1000,
    /* A change to a cold row takes as long to replay as this much log. */
    COLD_CHANGE_LOG_BYTES = 256,
    /* So that a tiny data set, or a distant deadline, does not keep the store pinned for nothing. */
    LEAST_GENTLE_RATE = 16 * 1024,
};

/* A server would add to a backup's log, and prune its history. */
static bool check_for_backup(int folder, struct failure *failure)
{
    struct buffer names = {0};
    int error = disk_list(folder, &names);
    bool is_backup = false;
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1)
        is_backup |= glob_matches(BYTES("backup-*.stamp"), bytes_of(names.data + at), false);
    buffer_free(&names);
    if (error)
        return failure_set_errno(failure, error, "the data folder cannot be listed");
    return !is_backup ||
           failure_set(failure, "the data folder is a backup: `suanpan restore` makes a data folder from it");
}

/* Nothing was ever served from a first segment that is unpublished. */
bool keeper_survey(const struct keeper *keeper, bool *is_empty, struct failure *failure)
{
    int folder = keeper->folder;
    data_file_vector files = {0};
    bool listed = folder_list(folder, FILE_SNAPSHOT, &files, failure) &&
                  folder_list(folder, FILE_MARK, &files, failure);
    size_t others = files.count;
    listed = listed && folder_list(folder, FILE_SEGMENT, &files, failure);
    *is_empty = files.count == 0 ||
                (others == 0 && files.count == 1 && files.items[0].number == 1 && !files.items[0].published);
    VECTOR_FREE(&files);
    return listed && check_for_backup(folder, failure);
}

bool keeper_open(struct keeper *keeper, const struct settings *settings, struct store *store,
                 struct failure *failure)
{
    *keeper = (struct keeper){.settings = settings, .store = store, .last_duration_ms = -1};
    int error = disk_open_folder(settings->dir, &keeper->folder);
    if (error)
        return failure_set_errno(failure, error, "the data folder %s cannot be opened", settings->dir);
    store->depot->home = keeper->folder;
    error = disk_lock_folder(keeper->folder);
    if (error == EWOULDBLOCK)
        return failure_set(failure, "the data folder %s is locked: another server is using it",
                           settings->dir);
    return !error || failure_set_errno(failure, error, "the data folder %s cannot be locked", settings->dir);
}

bool keeper_load_from(struct keeper *keeper, int folder, struct failure *failure)
{
    keeper->opened_ms = keeper->store->now_ms;
    keeper->cold_changes_at_last = keeper->store->depot->counts.changed;
    keeper->spilled_before_load = keeper->store->spill->written_bytes;
    keeper->recovery = memory_allocate(sizeof *keeper->recovery);
    return recovery_start(keeper->recovery, folder, keeper->store, failure);
}

bool keeper_load(struct keeper *keeper, struct failure *failure)
{
    bool is_empty;
    return keeper_survey(keeper, &is_empty, failure) && (!is_empty || log_create(keeper->folder, failure)) &&
           keeper_load_from(keeper, keeper->folder, failure);
}

static void tidy_snapshots(int folder, const data_file_vector *damaged)
{
    for (size_t i = 0; i < damaged->count; i++) {
        char name[FILE_NAME_SIZE], aside[FILE_NAME_SIZE + 8];
        snprintf(aside, sizeof aside, "%s.damaged", folder_file_name(name, FILE_SNAPSHOT, damaged->items[i]));
        int error = disk_rename(folder, name, aside);
        notice(NOTICE_WARNING, "%s is set aside as %s: %s", name, aside,
               error ? strerror(error) : "it can be removed");
    }
    data_file_vector files = {0};
    for (size_t i = folder_list(folder, FILE_SNAPSHOT, &files, &(struct failure){0}) ? files.count : 0; i > 0;
         i--) {
        if (!files.items[i - 1].published)
            folder_remove(folder, FILE_SNAPSHOT, files.items[i - 1]);
    }
    VECTOR_FREE(&files);
}

static void end_recovery(struct keeper *keeper)
{
    if (keeper->recovery)
        recovery_free(keeper->recovery);
    memory_free(keeper->recovery);
    keeper->recovery = NULL;
}

bool keeper_resume(struct keeper *keeper, struct failure *failure)
{
    struct recovery *recovery = keeper->recovery;
    recovery->log.folder = keeper->folder;
    tidy_snapshots(keeper->folder, &recovery->damaged);
    if (!log_open(&keeper->log, &recovery->log, keeper->settings, failure))
        return false;
    if (!keeper_logs(keeper))
        log_turn_off(&keeper->log);
    store_attach_log(keeper->store, &keeper->log);

    keeper->last = recovery->snapshot;
    keeper->last_save_ms = recovery->snapshot.bytes ? recovery->snapshot.time_ms : keeper->opened_ms;
    keeper->changes_at_last = keeper->store->changes - recovery->log_records + recovery->replay.marks;
    keeper->needs_snapshot = recovery->damaged.count > 0;
    /* Until a snapshot lists the cold files that loading wrote, every restart would write them again. */
    uint64_t worthwhile_bytes = (uint64_t)keeper->settings->snapshot_after_log;
    keeper->scheduled |=
        worthwhile_bytes &&
        keeper->store->spill->written_bytes - keeper->spilled_before_load >= worthwhile_bytes;
    notice(NOTICE_NORMAL, "Loaded %" PRIu64 " bytes of snapshot and %" PRIu64 " log records in %.3f seconds",
           recovery->snapshot.bytes, recovery->log_records,
           (double)(clock_unix_ms() - keeper->opened_ms) / 1000);
    end_recovery(keeper);
    return true;
}

/* When a snapshot that started at that time is to be done; 0 if there is no deadline. */
static int64_t deadline_ms(const struct snapshot_deadline *deadline, int64_t started_ms)
{
    if (deadline->kind != DEADLINE_TIME_OF_DAY)
        return deadline->kind == DEADLINE_DURATION ? started_ms + deadline->seconds * 1000 : 0;
    for (int days = 0;; days++) {
        struct tm local;
        localtime_r(&(time_t){started_ms / 1000}, &local);
        local = (struct tm){.tm_year = local.tm_year,
                            .tm_mon = local.tm_mon,
                            .tm_mday = local.tm_mday + days,
                            .tm_hour = (int)deadline->seconds / 3600,
                            .tm_min = (int)deadline->seconds / 60 % 60,
                            .tm_isdst = -1};
        int64_t at_ms = mktime(&local) * 1000;
        if (at_ms > started_ms)
            return at_ms;
    }
}

/* The rate that the deadline asks for, leaving `spare_percent` of the time; 0 if there is none. */
static uint64_t needed_rate(const struct keeper *keeper, int64_t spare_percent)
{
    int64_t now_ms = keeper->store->now_ms,
            started_ms = keeper_is_saving(keeper) ? keeper->started_ms : now_ms;
    int64_t end_ms = deadline_ms(&keeper->settings->snapshot_deadline, started_ms);
    if (end_ms == 0)
        return 0;
    int64_t left_ms = end_ms - (end_ms - started_ms) * spare_percent / 100 - now_ms;
    return left_ms > 0 ? snapshot_bytes_left(&keeper->snapshot) * 1000 / (uint64_t)left_ms + 1 : INT64_MAX;
}

bool keeper_check_deadline(const struct keeper *keeper, struct failure *failure)
{
    uint64_t cap = (uint64_t)keeper->settings->snapshot_rate, needed = needed_rate(keeper, 0);
    if (cap == 0 || needed <= cap)
        return true;
    uint64_t bytes = snapshot_bytes_left(&keeper->snapshot);
    return failure_set(failure,
                       "snapshot-deadline cannot be met: about %" PRIu64 " bytes take %.1f seconds at a "
                       "snapshot-rate of %" PRIu64,
                       bytes, (double)bytes / (double)cap, cap);
}

static void set_pace(struct keeper *keeper)
{
    uint64_t cap = keeper->haste == HASTE_FULL ? 0 : (uint64_t)keeper->settings->snapshot_rate;
    uint64_t needed = keeper->haste == HASTE_GENTLE ? needed_rate(keeper, 10) : 0;
    keeper->rate =
        needed && (!cap || needed < cap) ? MIN(MAX(needed, LEAST_GENTLE_RATE), cap ? cap : UINT64_MAX) : cap;

    struct failure failure;
    bool misses =
        needed && keeper->snapshot.phase <= SNAPSHOT_WALKING && !keeper_check_deadline(keeper, &failure);
    if (misses && !keeper->misses_deadline)
        notice(NOTICE_WARNING, "%s.", failure.message);
    keeper->misses_deadline |= misses;
}

void keeper_start_snapshot(struct keeper *keeper, enum snapshot_haste haste)
{
    /* Until there is a snapshot after a gap, the log leads nowhere. */
    keeper->needs_snapshot |= keeper->log.mode != LOG_ON;
    keeper->haste = haste;
    keeper->started_ms = keeper->store->now_ms;
    keeper->changes_at_start = keeper->store->changes;
    keeper->cold_changes_at_start = keeper->store->depot->counts.changed;
    keeper->scheduled = keeper->misses_deadline = keeper->has_turn = false;
    snapshot_start(&keeper->snapshot, &keeper->log);
    notice(NOTICE_NORMAL, "Snapshot started");
    set_pace(keeper);
}

void keeper_give_turn(struct keeper *keeper)
{
    if (keeper_awaits_turn(keeper)) {
        keeper->started_ms = keeper->store->now_ms;
        keeper->changes_at_start = keeper->store->changes;
    }
    keeper->has_turn = true;
}

static void end_snapshot(struct keeper *keeper)
{
    const struct snapshot *snapshot = &keeper->snapshot;
    keeper->attempts++;
    keeper->last_attempt_ms = keeper->store->now_ms;
    keeper->last_error = snapshot->error;
    if (snapshot->error) {
        notice(snapshot->error == ECANCELED ? NOTICE_NORMAL : NOTICE_WARNING, "Snapshot %s: %s",
               snapshot->error == ECANCELED ? "stopped" : "failed", strerror(snapshot->error));
        return;
    }
    keeper->successes++;
    keeper->last = snapshot->facts;
    keeper->last_save_ms = keeper->store->now_ms;
    keeper->last_duration_ms = keeper->store->now_ms - keeper->started_ms;
    keeper->changes_at_last = keeper->changes_at_start;
    keeper->cold_changes_at_last = keeper->cold_changes_at_start;
    keeper->needs_snapshot = false;
    keeper->retained_ms = 0;
    notice(NOTICE_NORMAL, "Snapshot saved: %" PRIu64 " bytes in %.3f seconds", snapshot->facts.bytes,
           (double)keeper->last_duration_ms / 1000);
}

uint64_t keeper_unsaved_changes(const struct keeper *keeper)
{
    return keeper->store->changes - keeper->changes_at_last;
}

static uint64_t unsaved_cold_changes(const struct keeper *keeper)
{
    return keeper->store->depot->counts.changed - keeper->cold_changes_at_last;
}

static bool snapshot_is_due(const struct keeper *keeper)
{
    const struct settings *settings = keeper->settings;
    int64_t now_ms = keeper->store->now_ms;
    /* One that was cancelled is not to start again before the operator has had time to change the settings.
     */
    int64_t pause_ms = keeper->last_error == ECANCELED ? 12 * RETRY_MS : RETRY_MS;
    if (keeper->last_error && now_ms - keeper->last_attempt_ms < pause_ms)
        return false;

    /* Never for less log than the snapshot would write, which bounds the extra writing. */
    uint64_t log_bytes =
        log_end(&keeper->log) - keeper->last.position + unsaved_cold_changes(keeper) * COLD_CHANGE_LOG_BYTES;
    bool due = (keeper_logs(keeper) && keeper->needs_snapshot) ||
               (settings->snapshot_after_log &&
                log_bytes >= MAX((uint64_t)settings->snapshot_after_log, keeper->last.bytes));
    for (size_t i = 0; i < settings->save.count; i++) {
        const struct save_point *point = &settings->save.points[i];
        due |= (now_ms - keeper->last_save_ms) / 1000 >= point->seconds &&
               keeper_unsaved_changes(keeper) >= (uint64_t)MAX(point->changes, 1);
    }
    return due;
}

static void start_what_is_due(struct keeper *keeper)
{
    bool logs = keeper_logs(keeper);
    if (!logs && keeper->log.mode != LOG_OFF)
        log_turn_off(&keeper->log);
    keeper->needs_snapshot |= keeper->log.mode == LOG_OFF;
    if (keeper->scheduled || snapshot_is_due(keeper))
        keeper_start_snapshot(keeper, logs && keeper->needs_snapshot ? HASTE_CAPPED : HASTE_GENTLE);
}

static void advance_retention(struct keeper *keeper)
{
    const struct settings *settings = keeper->settings;
    int64_t now_ms = keeper->store->now_ms;
    if (worker_collect(WORKER_RETENTION))
        keeper->retained = keeper->retention_job;
    if (worker_is_busy(WORKER_RETENTION) || (uint64_t)(now_ms - keeper->retained_ms) < RETENTION_INTERVAL_MS)
        return;
    keeper->retained_ms = now_ms;
    /* Without a log there are no moments in between to keep. */
    keeper->retention_job = (struct retention_job){
        keeper->folder,
        now_ms,
        settings->log_retention_time * 1000,
        keeper_logs(keeper) ? (uint64_t)settings->log_retention_size : 0,
        keeper->snapshot.phase > SNAPSHOT_STARTING ? keeper->snapshot.facts.position : log_end(&keeper->log),
        &keeper->sweep_job};
    sweep_prepare(&keeper->sweep_job, keeper->store->depot);
    worker_start(WORKER_RETENTION, keeper);
}

static int64_t advance_snapshot(struct keeper *keeper, int64_t budget_us)
{
    set_pace(keeper);
    int64_t pause_us = snapshot_advance(&keeper->snapshot, keeper->store, keeper->rate, budget_us);
    if (keeper_is_saving(keeper))
        return pause_us;
    end_snapshot(keeper);
    return 0;
}

int64_t keeper_advance(struct keeper *keeper, int64_t budget_us)
{
    if (!keeper_is_saving(keeper))
        start_what_is_due(keeper);
    advance_retention(keeper);
    if (keeper_awaits_turn(keeper))
        return keeper->started_ms == keeper->store->now_ms ? 0 : IDLE_US;
    return keeper_is_saving(keeper) ? advance_snapshot(keeper, budget_us) : IDLE_US;
}

static void finish_snapshot(struct keeper *keeper)
{
    keeper->haste = HASTE_FULL;
    while (keeper_is_saving(keeper)) {
        log_advance(&keeper->log, clock_steady_ms());
        store_set_time(keeper->store, clock_unix_ms());
        if (advance_snapshot(keeper, IDLE_US) != SNAPSHOT_AWAITS_WORKER)
            continue;
        worker_await(WORKER_LOG_WRITE);
        worker_await(WORKER_LOG_SYNC);
        worker_await(WORKER_SNAPSHOT);
    }
}

int keeper_save_now(struct keeper *keeper)
{
    snapshot_cancel(&keeper->snapshot, keeper->store);
    finish_snapshot(keeper);
    keeper_start_snapshot(keeper, HASTE_FULL);
    finish_snapshot(keeper);
    return keeper->last_error;
}

double keeper_recovery_seconds(const struct keeper *keeper)
{
    /* Measured on the machine of docs/benchmarks.md, with the files in the page cache. */
    const double seconds_a_byte = 1.5e-9, seconds_a_record = 190e-9, seconds_a_cold_change = 10e-6;
    uint64_t bytes = keeper->last.bytes + log_end(&keeper->log) - keeper->last.position;
    uint64_t records =
        keeper->last.records + (keeper->log.mode == LOG_ON ? keeper_unsaved_changes(keeper) : 0);
    return (double)bytes * seconds_a_byte + (double)records * seconds_a_record +
           (double)unsaved_cold_changes(keeper) * seconds_a_cold_change;
}

static void remove_old_files(struct keeper *keeper)
{
    retention_job_run(&keeper->retention_job);
    sweep_job_run(&keeper->sweep_job);
}

void keeper_run_job(enum worker worker, void *job)
{
    if (worker == WORKER_LOG_WRITE)
        write_job_run(job);
    else if (worker == WORKER_LOG_SYNC)
        sync_job_run(job);
    else if (worker == WORKER_SNAPSHOT)
        snapshot_job_run(job);
    else
        remove_old_files(job);
}

int keeper_unload(struct keeper *keeper)
{
    int error = 0;
    end_recovery(keeper);
    if (keeper->store && keeper->store->log) {
        snapshot_cancel(&keeper->snapshot, keeper->store);
        finish_snapshot(keeper);
        error = log_close(&keeper->log);
        keeper->sweep_job.cancelled = true;
        worker_await(WORKER_RETENTION);
        worker_collect(WORKER_RETENTION);
        sweep_job_free(&keeper->sweep_job);
        store_attach_log(keeper->store, NULL);
    }
    return error;
}

int keeper_close(struct keeper *keeper)
{
    int error = keeper_unload(keeper);
    if (keeper->store && keeper->folder >= 0)
        disk_close(keeper->folder);
    return error;
}
