/* Reads the data folder's files, and makes of them the stream for one replica. Runs on a worker.
 *
 * It keeps one batch in memory however far behind the replica is, and pins nothing on disk but the files that
 * it has open. */
#pragma once

#include "log/record.h"
#include "log/tail.h"
#include "repl/slicer.h"
#include "table/cold_file.h"

/* What a replica has of a copy that was interrupted. Zeroed, it has nothing. */
struct partial_copy {
    uint64_t position, salt; /* of the snapshot */
    uint64_t offset;         /* in its file */
    uint64_t log_end;        /* of the log that came after it, or 0 */
};

struct feed {
    enum feed_phase {
        FEED_OPENS_COPY,
        FEED_OPENS_LOG,
        FEED_SENDS_SNAPSHOT,
        FEED_SENDS_LOG,
        FEED_FAILED, /* the stream ends with `failure` */
    } phase;
    uint64_t position; /* up to which the log has been put into the stream; set it for FEED_OPENS_LOG */

    /* For FEED_OPENS_COPY: the newest snapshot, and an older one that the replica would rather go on with. */
    uint64_t snapshot_position, whole_at;
    struct partial_copy partial;
    bool resumed_copy;

    struct sieve *sieve; /* owned; if it is set, only some keys' part of the log is sent */

    struct wire_writer wire;
    struct failure failure;

    struct frame_reader snapshot;
    struct log_tail tail;
    struct bytes batch; /* what is left of the last one read */
    bool in_message;    /* some of it has been sent, so nothing else may be */

    /* The cold files that go before a batch of the snapshot, and what is left of the one being sent. */
    struct record_reader records;
    cold_file_vector cold_files;
    struct buffer cold_image;
    struct bytes cold_left;
};

void feed_close(struct feed *feed);

/* Adds to the streams of some feeds. */
struct feed_job {
    VECTOR(struct feed *) feeds;
    int folder;
    struct log_extent extent;
    size_t budget; /* for each, in bytes before compression */

    ZSTD_CCtx *compressor;
    struct buffer gathered;
};

void feed_job_run(struct feed_job *job);
void feed_job_free(struct feed_job *job);
