/* The replicas of a server: what each is to be sent next, and what each has acknowledged. Command thread
 * only.
 *
 * Invariants:
 *  1. All that is sent comes from the files, and only while a replica's socket takes it. So a slow replica
 * holds about a megabyte, and published messages are the only thing that queues for it.
 *  2. Those that are catching up share one worker and `replication-rate`. The others have a worker of their
 *     own, and so never wait for old files to be read. */
#pragma once

#include "net/connection.h"
#include "net/endpoint.h"
#include "persist/keeper.h"
#include "repl/feed.h"

struct replica {
    struct link link;
    struct connection *connection; /* the owner clears this when it closes */
    struct endpoint endpoint;      /* where it takes clients */
    bool takes_mark;               /* in place of the size of an RDB file */

    enum replica_state {
        REPLICA_INTRODUCED, /* it has not asked for anything yet */
        REPLICA_AWAITS_SNAPSHOT,
        REPLICA_AWAITS_KEYS, /* of a slice, which come from memory */
        REPLICA_COPIES,
        REPLICA_ONLINE,
        REPLICA_ENDED, /* the owner is to close the connection, once its output has gone */
    } state;
    uint64_t acknowledged, synced;
    int64_t heard_ms; /* by the steady clock */

    /* If it takes over some keys, it is never online, and `synced` is the position in its own log. */
    struct key_filter *keys;
    uint64_t attempt;
    struct slicer *slicer;

    struct feed feed;
    bool lent;                  /* a worker has the feed */
    bool opening;               /* and has yet to say whether the files hold what was asked for */
    bool catching_up;           /* it has never had the whole log, or has fallen far behind */
    bool has_backlog;           /* its last job left some of the log */
    uint64_t snapshot_attempts; /* the keeper's count when it began to wait */
    uint64_t sync_asked;
    int64_t sent_ms;
    struct publication *next_publication;
};

enum feed_lane {
    LANE_LIVE,
    LANE_CATCH_UP,
    LANE_COUNT,
};

struct replicas_counts {
    uint64_t copies, resumed_copies, resumptions, failed_resumptions;
    uint64_t output_bytes, dropped_publications;
};

/* Zeroed, and given a keeper, it has none. */
struct replicas {
    struct keeper *keeper;
    struct chain all;
    uint64_t sync_wanted; /* the owner raises this, to have the replicas sync their logs that far */
    struct replicas_counts counts;

    struct feed_job jobs[LANE_COUNT];
    int64_t due_us[LANE_COUNT];
    struct chain publications;
    size_t publication_bytes;
};

#define FOR_EACH_REPLICA(replica, replicas)                                                               \
    for (struct replica * (replica) = LINK_OWNER((replicas)->all.first, struct replica, link); (replica); \
         (replica) = LINK_OWNER((replica)->link.next, struct replica, link))

struct replica *replicas_add(struct replicas *replicas, struct connection *connection);

/* These two start the stream, with "+OK": from a position that is in the log's lineage, or with a copy. */
void replicas_resume(struct replica *replica, uint64_t position);
void replicas_copy(struct replicas *replicas, struct replica *replica, const struct partial_copy *partial);

/* The same for a server that takes over those keys. Between groups. */
void replicas_slice(struct replicas *replicas, struct replica *replica, const struct key_filter *keys,
                    uint64_t attempt);

/* NULL if none is connected. */
const struct replica *replicas_find_taker(const struct replicas *replicas, uint64_t attempt);

/* No change from now on reaches any taker. */
void replicas_end_slices(struct replicas *replicas);

/* A position of 0 says only that it lives. */
void replica_acknowledge(struct replica *replica, uint64_t position, uint64_t synced);

static inline bool replica_is_fed(const struct replica *replica)
{
    return replica->connection && replica->state > REPLICA_INTRODUCED && replica->state < REPLICA_ENDED;
}

static inline bool replica_is_attached(const struct replica *replica)
{
    return replica_is_fed(replica) && !replica->keys;
}

static inline bool replica_is_online(const struct replica *replica)
{
    return replica->connection && replica->state == REPLICA_ONLINE;
}

/* How many are online, and were heard from since that time. */
size_t replicas_heard_since(const struct replicas *replicas, int64_t since_ms);

/* How many hold the log up to a position. */
size_t replicas_holding(const struct replicas *replicas, uint64_t position, bool synced);

bool replicas_all_hold(const struct replicas *replicas, uint64_t position); /* of those that are online */

/* The furthest position that `count` of them hold, or 0. */
uint64_t replicas_held_by(const struct replicas *replicas, size_t count);

/* Sends a message, as the payload of WIRE_PUBLISH, to each replica once that has all of the log so far. */
void replicas_publish(struct replicas *replicas, struct bytes head, struct bytes text);

/* Collects the workers' results into the connections' output, and gives them what is due. Unless someone
 * waits for an acknowledgement, the log gathers for a moment first. Returns the microseconds until more is
 * due. */
int64_t replicas_advance(struct replicas *replicas, bool awaited);

/* Ends them all. Blocks until no worker reads the folder. */
void replicas_dismiss(struct replicas *replicas);

/* Their connections have been closed. */
void replicas_free(struct replicas *replicas);
