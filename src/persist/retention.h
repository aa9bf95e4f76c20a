/* Removes the snapshots and log segments that are no longer wanted. Runs on the retention worker.
 *
 * A base is a place from which the data can be rebuilt: a snapshot, or the beginning of the log. The two
 * newest bases and the log from the older of them always stay, so that a damaged snapshot has a fallback.
 * Older ones stay while the limits allow, so that an earlier moment can be restored. */
#pragma once

#include "base/macros.h"

struct sweep_job;

struct retention_job {
    int folder;
    int64_t now_ms;
    int64_t keep_ms;     /* moments this recent should stay restorable, */
    uint64_t keep_bytes; /* as long as the log, and the snapshots between the oldest and the two newest, fit
                            this */
    uint64_t abandoned_before;     /* no snapshot that started before this position is still being written */
    const struct sweep_job *sweep; /* tells the cold files that only older snapshots keep, which count too */

    /* What is left. */
    uint64_t log_bytes, snapshot_bytes, segments, snapshots;
    int64_t oldest_ms;
    uint64_t oldest_position;
};

void retention_job_run(struct retention_job *job);
