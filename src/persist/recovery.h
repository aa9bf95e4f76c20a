/* Rebuilds a store from a data folder, in slices: the newest sound snapshot, and then the log from its start.
 * It changes no file. Command thread only. */
#pragma once

#include "log/reader.h"
#include "store/replay.h"

/* A published snapshot. Zeroed, it is the beginning of time. */
struct snapshot_facts {
    uint64_t position; /* in the log, where its walk started */
    uint64_t bytes;
    uint64_t records;
    int64_t time_ms;
    uint64_t end; /* the position from which it is whole */
};

struct recovery {
    /* Once it is done. */
    struct log_reader log; /* at its end */
    struct snapshot_facts snapshot;
    uint64_t log_records;
    data_file_vector damaged; /* snapshots that were passed over */

    int folder;
    data_file_vector candidates; /* snapshots not yet tried */
    struct failure first_damage;
    bool in_snapshot;
    struct frame_reader snapshot_file;
    struct record_reader snapshot_records;
    struct replay replay;
};

enum recovery_outcome {
    RECOVERY_GOES_ON,
    RECOVERY_DONE,
    RECOVERY_FAILED,
};

/* The store is empty, and has no log. The recovery is to be freed even if this fails. */
MUST_USE bool recovery_start(struct recovery *recovery, int folder, struct store *store,
                             struct failure *failure);

MUST_USE enum recovery_outcome recovery_run(struct recovery *recovery, int64_t budget_us,
                                            struct failure *failure);

struct recovery_progress {
    uint64_t done_bytes, total_bytes;
};

struct recovery_progress recovery_progress(const struct recovery *recovery);

void recovery_free(struct recovery *recovery);
