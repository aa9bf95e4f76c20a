/* Keeps the data on disk: owns the folder and the log, recovers at the start, decides when to take a snapshot
 * and how fast, and has old files removed. Command thread only. */
#pragma once

#include "base/worker.h"
#include "persist/retention.h"
#include "persist/snapshot.h"
#include "persist/sweep.h"

enum snapshot_haste {
    HASTE_GENTLE, /* as slowly as `snapshot-deadline` allows */
    HASTE_CAPPED, /* at `snapshot-rate` */
    HASTE_FULL,   /* no client is being served */
};

struct keeper {
    const struct settings *settings;
    struct store *store;
    int folder;
    struct recovery *recovery; /* until the log is open */
    int64_t opened_ms;
    uint64_t spilled_before_load; /* bytes of cold files */
    struct log log;
    bool replicates; /* so the log is on, whatever `appendonly` says; the owner sets this */

    struct snapshot snapshot; /* the running one */
    enum snapshot_haste haste;
    int64_t started_ms;
    uint64_t changes_at_start;
    uint64_t rate;        /* in bytes a second, as last set; 0 for no limit */
    bool misses_deadline; /* the cap is too low for it */
    bool scheduled;       /* another is to follow */
    bool takes_turns;     /* the owner sets this, and then calls keeper_give_turn for each snapshot */
    bool has_turn;
    bool needs_snapshot; /* the files hold less than they should until one is taken */
    uint64_t attempts, successes;
    int last_error;
    int64_t last_attempt_ms, last_duration_ms;

    struct snapshot_facts last; /* the newest published snapshot */
    int64_t last_save_ms;
    uint64_t changes_at_last; /* the store's count when that one started; may wrap */
    uint64_t cold_changes_at_start, cold_changes_at_last;

    struct retention_job retention_job, retained;
    struct sweep_job sweep_job; /* runs right after that */
    int64_t retained_ms;
};

/* Locks the folder. The keeper is to be closed even if this fails. */
MUST_USE bool keeper_open(struct keeper *keeper, const struct settings *settings, struct store *store,
                          struct failure *failure);

/* Finds whether the folder has no trace of a log. False if it is not one that a server may use. */
MUST_USE bool keeper_survey(const struct keeper *keeper, bool *is_empty, struct failure *failure);

/* Starts recovery into the empty store: from its own folder, or from one that is to replace that. */
MUST_USE bool keeper_load(struct keeper *keeper, struct failure *failure);
MUST_USE bool keeper_load_from(struct keeper *keeper, int folder, struct failure *failure);

/* For when recovery_run is done, and the files that it read are in the keeper's folder. Gives the store its
 * log. */
MUST_USE bool keeper_resume(struct keeper *keeper, struct failure *failure);

/* Gives up a recovery or a running snapshot, and closes the log. Blocks. Returns 0 or an errno value. */
int keeper_unload(struct keeper *keeper);

/* Whether changes are meant to be logged. */
static inline bool keeper_logs(const struct keeper *keeper)
{
    return keeper->settings->appendonly || keeper->replicates;
}

/* Does what is due, between groups, for about `budget_us`. Returns the microseconds until more will be. */
int64_t keeper_advance(struct keeper *keeper, int64_t budget_us);

static inline bool keeper_is_saving(const struct keeper *keeper)
{
    return keeper->snapshot.phase != SNAPSHOT_IDLE;
}

/* Whether a snapshot has been asked for that can wait, and does. */
static inline bool keeper_awaits_turn(const struct keeper *keeper)
{
    return keeper->snapshot.phase == SNAPSHOT_STARTING && keeper->takes_turns && !keeper->has_turn &&
           keeper->haste == HASTE_GENTLE && !(keeper_logs(keeper) && keeper->needs_snapshot);
}

void keeper_give_turn(struct keeper *keeper);

/* None may be running. */
void keeper_start_snapshot(struct keeper *keeper, enum snapshot_haste haste);

/* Takes a snapshot now, in place of any that is running, and blocks until it is done. Returns 0 or an errno
 * value. */
MUST_USE int keeper_save_now(struct keeper *keeper);

/* Whether the running snapshot, or one that started now, can meet `snapshot-deadline` under `snapshot-rate`.
 */
MUST_USE bool keeper_check_deadline(const struct keeper *keeper, struct failure *failure);

uint64_t keeper_unsaved_changes(const struct keeper *keeper);

/* How long a restart would take now. */
double keeper_recovery_seconds(const struct keeper *keeper);

/* Does any job that the keeper or its log gave a worker, on that worker. */
void keeper_run_job(enum worker worker, void *job);

/* keeper_unload, and lets go of the folder. */
MUST_USE int keeper_close(struct keeper *keeper);
