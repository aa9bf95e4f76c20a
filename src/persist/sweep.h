/* Removes the cold files that neither the server nor any snapshot needs. Runs on the retention worker.
 *
 * The snapshots that count are those of the data folder and of its `diverged-` folders. Each is read once.
 * While a replica is putting a copy together, nothing is removed. */
#pragma once

#include "log/record.h"
#include "table/cold_file.h"

struct depot;

/* Adds the cold files that the reader's input refers to, and uses it up. False if it is malformed. Any
 * thread. */
MUST_USE bool records_list_cold_files(struct record_reader *records, cold_file_vector *files);

/* Zeroed, it has yet to look. It is kept from one run to the next. */
struct sweep_job {
    int folder;
    bool wants_to_sweep; /* the snapshots have changed */
    _Atomic bool cancelled;

    /* From sweep_prepare. */
    bool may_sweep;
    cold_file_vector in_use;
    uint64_t unsettled_id;

    uint64_t swept; /* a digest of the snapshots that there were then */
    VECTOR(struct sweep_root {
        uint64_t salt;
        cold_file_vector files; /* sorted */
        uint64_t own_bytes;     /* of those that the next snapshot in the data folder lacks */
    })
    roots;
};

/* On the command thread, before each run. */
void sweep_prepare(struct sweep_job *job, const struct depot *depot);

void sweep_job_run(struct sweep_job *job);

/* What removing the snapshot with that salt, and those before it, would free that removing only those before
 * it would not; as of the last sweep. On the same worker. */
uint64_t sweep_bytes_only_in(const struct sweep_job *job, uint64_t salt);

/* Leaves it zeroed. */
void sweep_job_free(struct sweep_job *job);
