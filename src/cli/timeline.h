/* Which moments an archive can restore, and from which of its files. Only the files that an answer depends
 * on are read. */
#pragma once

#include "cli/archive.h"
#include "cli/moment.h"

/* A place between two groups. */
struct cut {
    struct archive_file *segment;
    uint64_t position;
    int64_t time_ms; /* of the record before it, or else of the start of its segment */

    const char *next_kind; /* of the record after it; NULL at the end of its segment */
    int64_t next_ms;
};

/* A sound snapshot, or none for the beginning of the log; and sound, unbroken log from there to a cut. */
struct plan {
    struct archive_file *snapshot;
    struct archive_file *first_segment;
    struct cut cut;
};

/* The segment in which to start looking for a moment. */
struct archive_file *timeline_segment_before(const struct archive *archive, struct moment moment);

/* The last cut at or before a position in that segment. */
struct cut timeline_cut(struct archive_file *segment, uint64_t position);

/* The segment in which a snapshot ends. NULL, and why, unless the snapshot and its log are sound. */
struct archive_file *timeline_snapshot_end(const struct archive *archive, struct archive_file *snapshot,
                                           struct failure *why);

/* For all groups that are wholly before the moment. */
MUST_USE bool timeline_plan_until(const struct archive *archive, struct moment moment, struct plan *plan,
                                  struct failure *why);

/* For the newest state that can be rebuilt. False if there is none. `loses` tells whether damage keeps a
 * newer one out of reach; `why` is set in both cases. */
MUST_USE bool timeline_plan_newest(const struct archive *archive, struct plan *plan, bool *loses,
                                   struct failure *why);

/* Every cut from where a plan's snapshot ends up to its own can be restored. */
typedef VECTOR(struct plan) plan_vector;

/* The plans that cover all that can be restored, oldest first. Reads the whole log. */
plan_vector timeline_ranges(const struct archive *archive);

/* Appends a line for each of those. */
void timeline_describe(const struct archive *archive, struct buffer *text);
