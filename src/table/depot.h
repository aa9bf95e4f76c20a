/* What the cold rows of all sheets share: a cache of their blocks, the reads that fill it, and the record of
 * which files are in use. Command thread only.
 *
 * Reads go by lanes. Each does its own in order, so one number says how far it is, and a long scan holds up
 * no lookup. A lane's queue is bounded by the requests that clients have sent. */
#pragma once

#include "table/extent.h"
#include "table/page_reader.h"
#include "table/tracker.h"

enum {
    DEPOT_LEAST_CACHE_BYTES = 256 * 1024
};

enum read_lane {
    LANE_QUICK, /* a worker's, for commands with few keys */
    LANE_BULK,  /* a worker's, for scans and commands with many */
    LANE_SPOT,  /* the command thread's own, for what cannot wait: see depot_read_now */
    READ_LANES,
};

enum fetch {
    FETCH_BLOCK,
    /* The whole page, and the next few in that direction, which only pass through the cache. */
    FETCH_ONWARD,
    FETCH_BACKWARD,
};

struct depot_counts {
    uint64_t reads, spot_reads, read_errors, warmed;
    uint64_t changed; /* lookups for a change, whose reads a replay would repeat */
};

struct depot {
    int home; /* the data folder, or -1 if there is none, and nothing can spill */
    size_t cache_limit_bytes;
    uint64_t clock;       /* goes up with each use of the cache */
    uint64_t needed_from; /* what has been used since is kept for commands that wait, within reason */

    /* Set whenever a row is found to be unreadable. Its user clears it. */
    bool faulted;
    struct failure fault;
    bool deferred; /* the same for a fetch in LANE_BULK that has to wait */
    struct depot_counts counts;

    struct chain shelves;
    uint64_t serials; /* of extents */
    uint64_t next_file_id;
    uint64_t unsettled_file_id; /* files from this one on may be in the making */
    cold_file_vector doomed;    /* files that nothing refers to any more */
    cold_file_vector promised;  /* those in the snapshot that was started last */

    struct cache {
        struct chain pieces; /* the least recently used first */
        size_t bytes;
    } kept, passing;
    struct piece **buckets;
    size_t bucket_count;
    struct tracker tracker;

    struct lane_state {
        VECTOR(struct page_read) queue;
        size_t taken; /* from the front of the queue */
        uint64_t asked, done;
        struct read_job job;
    } lanes[READ_LANES];
    int64_t noticed_ms;
};

struct depot *depot_create(void);

/* Both block until its workers are done. */
void depot_stop(struct depot *depot);
void depot_free(struct depot *depot);

/* The piece for an id in the extent's range, which lasts until depot_trim or, if it is not among the last few
 * hundred that were asked for, depot_read_now. STATUS_NOT_YET: ask again once the lane's `done` has reached
 * what its `asked` is now. STATUS_COLD_FAILED: `fault` says why. */
MUST_USE enum status depot_fetch(struct depot *depot, const struct extent *extent, uint64_t id,
                                 enum read_lane lane, enum fetch fetch, struct piece **piece);

/* Notes that some rows cannot be had, for the reason that an errno value gives. STATUS_COLD_FAILED. */
enum status depot_fail(struct depot *depot, const struct extent *extent, int error);

/* Does the reads of LANE_SPOT, together, and blocks meanwhile. */
void depot_read_now(struct depot *depot);

/* Takes in what a worker's lane has read. Returns whether there was anything. */
bool depot_collect(struct depot *depot, enum read_lane lane);

/* Gives idle workers what has been asked for. */
void depot_dispatch(struct depot *depot);

/* Whether the lane has so much to read that nothing should be asked for before it is needed. */
bool depot_is_backlogged(const struct depot *depot, enum read_lane lane);

/* About how many blocks one command can have read, and count on finding. */
size_t depot_room_for_reads(const struct depot *depot);

void depot_trim(struct depot *depot);

static inline size_t depot_cache_bytes(const struct depot *depot)
{
    return depot->kept.bytes + depot->passing.bytes + depot->bucket_count * sizeof(struct piece *) +
           depot->tracker.word_count * sizeof(uint64_t);
}
