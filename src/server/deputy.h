/* Lets the command thread write the log itself, and still never hold up the loop for the disk.
 *
 * A brief write to the page cache costs less than waking a worker for it, and far less than waiting for that.
 * But any write may stall. So a worker, the deputy, looks each millisecond. If it finds the same write twice,
 * it runs the loop until that write has ended, and the log is left to its own worker for a while.
 *
 * Invariants:
 *  1. Between the two changes of `count` around a write, the command thread touches only the write's job.
 *  2. While the deputy stands in, it is the command thread for all purposes, but changes no engine.
 */
#pragma once

#include "base/macros.h"

#include <semaphore.h>
#include <stdatomic.h>

struct batch;
struct server;

struct deputy {
    /* Odd during a write. Either thread sends the other away by making it 0. */
    atomic_uint_fast64_t count;
    struct batch *batch; /* the loop's, which is empty during a write */

    bool stands_in;
    atomic_bool is_recalled;
    sem_t has_left;

    int64_t next_write_us; /* the earliest */
    uint64_t takeovers;
};

/* Writes what the log has gathered, if that promises to be brief. Returns false if the deputy has meanwhile
 * run the loop, in which case anything may have changed. Between batches only. */
MUST_USE bool deputy_write_log(struct server *server, struct batch *batch, int64_t now_us);

/* Ends its job within a millisecond. Before another engine runs, or none. */
void deputy_dismiss(struct deputy *deputy);

void deputy_job_run(struct server *server);
