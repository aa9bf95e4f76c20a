/* The link when the primary is a Redis or a Valkey: PSYNC, the RDB file, and the stream of commands. Command
 * thread only; the follower's worker stages the file.
 *
 * The commands run as a client's would, so here the log is this server's own, and replicas can follow it.
 * Invariants:
 *  1. Each group in that log ends with the source's mark, and holds only whole transactions.
 *  2. No command is passed over that could change a key. One that cannot be run halts the link.
 *  3. Keys are given up only on an order, or for other keys of the same replication id. */
#pragma once

#include "commands/call.h"
#include "rdb/format.h"
#include "rdb/staging.h"

struct server;
struct follower_job;

/* The RDB file as it comes in. The follower's worker has it during a job. */
struct transfer_job {
    struct staging *staging;
    bool is_marked; /* it ends with `mark`, or else after `size` bytes */
    char mark[RDB_MARK_SIZE];
    uint64_t size;
    bool whole;
};

/* An offset in the source's stream that the log has been given, and will hold at a position. */
struct offset_promise {
    int64_t kept, next;
    uint64_t next_position;
};

struct migration {
    bool active; /* the last to answer was a Redis */
    enum {
        MIGRATION_TELLS_CAPABILITIES,
        MIGRATION_TELLS_VERSION,
        MIGRATION_ASKS,
        MIGRATION_AWAITS_FILE,
    } greeting;
    struct source_mark mark; /* of all that has been applied */
    bool guards;             /* it has keys, and no order to give them up */

    /* Counted from the front of the unread input. */
    size_t ready_bytes;    /* whole groups that can be run */
    size_t surveyed_bytes; /* those, and the commands so far of a transaction */
    struct request_progress progress;
    struct request_parser *parser;

    struct offset_promise settled, synced;
    int64_t asked_offset; /* that the source waits to hear of */
    int64_t told_offset;
};

/* For when the primary turns out to be a Redis. From then on it takes the lines of the greeting. */
void migration_begin(struct server *server);
void migration_take_line(struct server *server, struct bytes line);

/* On the worker: takes what has come of the file. False if it is refused. */
MUST_USE bool migration_receive(struct follower_job *job);
void migration_collect(const struct call *outer);

/* Call when the link is up, and the store holds the mark that the stream goes on from. */
void migration_begin_stream(struct server *server);

/* Returns 0 if there is more to do at once, or else the microseconds to wait. */
int64_t migration_step(const struct call *outer);

void migration_acknowledge(struct server *server);

void migration_free(struct migration *migration);
