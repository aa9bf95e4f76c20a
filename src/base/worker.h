/* The host's other threads, which do what may block. Called from the command thread only.
 *
 * Each worker does one kind of job, one at a time, so there is no queue. A job is plain data, which the
 * worker alone touches from worker_start until worker_collect says that it is done. */
#pragma once

#include "base/macros.h"

/* X(name, its thread's name) */
#define WORKER_LIST(X)        \
    X(LOG_WRITE, "log-write") \
    X(LOG_SYNC, "log-sync")   \
    X(SNAPSHOT, "snapshot")   \
    X(CONFIG, "config")       \
    X(HANDSHAKE, "handshake") \
    X(SPILL, "spill")         \
    X(COLD_READ, "cold-read") \
    X(COLD_SCAN, "cold-scan") \
    X(TRAIN, "train")         \
    X(MIGRATE, "migrate")     \
    X(FEED, "feed")           \
    X(CATCH_UP, "catch-up")   \
    X(FOLLOW, "follow")       \
    X(ETCD, "etcd")           \
    X(DIAL, "dial")           \
    X(UPGRADE, "upgrade")     \
    X(ZONES, "zones")         \
    X(RETENTION, "retention") \
    X(DEPUTY, "deputy")       \
    X(IO, "io")

enum {
    IO_WORKERS = 16 /* from WORKER_IO on */
};

enum worker {
#define X(name, text) WORKER_##name,
    WORKER_LIST(X)
#undef X
    WORKER_COUNT = WORKER_IO + IO_WORKERS,
};

enum worker_phase {
    WORKER_IS_IDLE,
    WORKER_IS_RUNNING,
    WORKER_IS_DONE,
};

EXPORTED void worker_start(enum worker worker, void *job);

/* For a thread that does an idle worker's job in its place, so that the rest can be asked as ever. */
EXPORTED void worker_mark(enum worker worker, enum worker_phase phase);

/* Whether it has a job that was not yet collected. */
EXPORTED bool worker_is_busy(enum worker worker);

/* Whether any worker is inside the engine's code, or about to be; but for the last two kinds, which may
 * always be. */
EXPORTED bool worker_any_running(void);

/* True once for each job, when it is done. */
EXPORTED bool worker_collect(enum worker worker);

/* Blocks until the job, if there is one, can be collected. For start-up and shutdown. */
EXPORTED void worker_await(enum worker worker);

/* An eventfd that is written whenever a job is done, and by a job that has news. Watch it edge-triggered; it
 * need not be read. */
EXPORTED int worker_signal_fd(void);
