#include "repl/feed.h"

#include "persist/sweep.h"

enum {
    /* Of log for one message to a taker, which applies it at once. */
    SIFTED_BYTES = 64 * 1024
};

static bool open_snapshot(struct feed *feed, int folder, uint64_t position)
{
    char name[FILE_NAME_SIZE];
    frame_reader_close(&feed->snapshot);
    folder_file_name(name, FILE_SNAPSHOT, (struct data_file){position, true});
    return frame_reader_open(&feed->snapshot, folder, name, FILE_SNAPSHOT, &feed->failure) == FRAMES_READ;
}

static bool open_copy(struct feed *feed, const struct feed_job *job)
{
    const struct partial_copy *partial = &feed->partial;
    struct frame_reader *file = &feed->snapshot;
    feed->resumed_copy = partial->offset >= FILE_HEADER_SIZE &&
                         open_snapshot(feed, job->folder, partial->position) &&
                         file->header.salt == partial->salt && partial->offset <= file->size;
    if (!feed->resumed_copy && !open_snapshot(feed, job->folder, feed->snapshot_position))
        return false;
    if (feed->resumed_copy)
        file->offset = partial->offset;
    bool has_log = feed->resumed_copy && partial->log_end > 0 && partial->log_end <= job->extent.end;
    if (!log_tail_open(&feed->tail, job->folder, &job->extent,
                       has_log ? partial->log_end : file->header.position,
                       has_log ? TAIL_EXACTLY : TAIL_WITH_CONTEXT, &feed->failure))
        return false;

    struct wire_copy copy = {
        file->header.history, file->header.position, file->header.salt,   file->header.time_ms,
        file->size,           file->offset,          feed->tail.position, feed->whole_at};
    wire_write(&feed->wire, WIRE_COPY, WIRE_PAYLOAD(copy));
    feed->phase = FEED_SENDS_SNAPSHOT;
    return true;
}

/* Returns how much it sent. */
static size_t send_part(struct feed *feed, const struct feed_job *job, enum wire_kind kind,
                        struct bytes *left)
{
    size_t length = left->length;
    wire_write_part(&feed->wire, kind, left, job->budget, job->compressor);
    feed->in_message = left->length > 0;
    return length - left->length;
}

static enum frames_outcome read_snapshot(struct feed *feed)
{
    enum frames_outcome outcome = frame_reader_next(&feed->snapshot, &feed->batch, &feed->failure);
    feed->records.input = feed->batch;
    if (outcome != FRAMES_READ || records_list_cold_files(&feed->records, &feed->cold_files))
        return outcome;
    failure_set(&feed->failure, "%s has a record that is malformed", feed->snapshot.name);
    return FRAMES_DAMAGED;
}

static bool read_cold_file(struct feed *feed, const struct feed_job *job)
{
    struct cold_file file = feed->cold_files.items[--feed->cold_files.count];
    int error = cold_file_load(job->folder, file, &feed->cold_image);
    feed->cold_left = buffer_bytes(&feed->cold_image);
    return !error || cold_file_failure(&feed->failure, file.id, error);
}

/* Each batch is a message, so that the replica's file gets the same frames at the same offsets. */
static bool send_snapshot(struct feed *feed, const struct feed_job *job)
{
    for (size_t sent = 0; sent < job->budget;) {
        enum frames_outcome outcome = feed->batch.length > 0 ? FRAMES_READ : read_snapshot(feed);
        if (outcome == FRAMES_ENDED) {
            frame_reader_close(&feed->snapshot);
            buffer_free(&feed->cold_image);
            feed->phase = FEED_SENDS_LOG;
        }
        if (outcome != FRAMES_READ)
            return outcome == FRAMES_ENDED;
        if (feed->cold_left.length == 0 && feed->cold_files.count > 0 && !read_cold_file(feed, job))
            return false;
        sent += feed->cold_left.length > 0 ? send_part(feed, job, WIRE_COLD, &feed->cold_left)
                                           : send_part(feed, job, WIRE_SNAPSHOT, &feed->batch);
    }
    return true;
}

static bool refill(struct feed *feed, const struct feed_job *job)
{
    return feed->batch.length > 0 || log_tail_next(&feed->tail, &job->extent, &feed->batch, &feed->failure);
}

/* Small batches go together, but one that resets the context starts a message: the replica starts its own
 * batches and segments there. */
static bool send_log(struct feed *feed, struct feed_job *job)
{
    struct buffer *gathered = &job->gathered;
    bool sound = refill(feed, job);
    if (sound && (feed->in_message || feed->batch.length > job->budget)) {
        send_part(feed, job, WIRE_LOG, &feed->batch);
    } else if (sound && feed->batch.length > 0) {
        gathered->length = 0;
        do {
            buffer_append(gathered, feed->batch);
            feed->batch.length = 0;
            sound = refill(feed, job);
        } while (sound && feed->batch.length > 0 && gathered->length + feed->batch.length <= job->budget &&
                 !record_starts_anew(feed->batch));
        struct bytes records = buffer_bytes(gathered);
        wire_write_part(&feed->wire, WIRE_LOG, &records, job->budget, job->compressor);
    }
    feed->position = feed->tail.position - feed->batch.length;
    if (feed->batch.length == 0 && feed->tail.file.batch.capacity > WIRE_PART_SIZE)
        buffer_free(&feed->tail.file.batch);
    return sound;
}

/* It is sent even if nothing passes, for the position. */
static bool send_sifted(struct feed *feed, struct feed_job *job)
{
    struct buffer *gathered = &job->gathered;
    gathered->length = 0;
    for (bool more = !feed->in_message; more; feed->batch.length = 0) {
        if (!refill(feed, job))
            return false;
        buffer_append(gathered, feed->batch);
        more = feed->batch.length > 0 && gathered->length < SIFTED_BYTES;
    }
    if (!feed->in_message) {
        feed->batch = buffer_bytes(gathered);
        if (!sieve_sift(feed->sieve, &feed->batch, feed->tail.position, &feed->failure))
            return false;
    }
    send_part(feed, job, WIRE_SLICE, &feed->batch);
    feed->position = feed->in_message ? 0 : feed->tail.position;
    if (gathered->capacity > 2 * (size_t)WIRE_PART_SIZE)
        buffer_free(gathered);
    return true;
}

static bool advance(struct feed *feed, struct feed_job *job)
{
    if (feed->phase == FEED_OPENS_COPY && !open_copy(feed, job))
        return false;
    if (feed->phase == FEED_OPENS_LOG) {
        feed->phase = FEED_SENDS_LOG;
        if (!log_tail_open(&feed->tail, job->folder, &job->extent, feed->position,
                           feed->sieve ? TAIL_WITH_CONTEXT : TAIL_EXACTLY, &feed->failure))
            return false;
    }
    if (feed->sieve)
        return send_sifted(feed, job);
    return feed->phase == FEED_SENDS_SNAPSHOT ? send_snapshot(feed, job) : send_log(feed, job);
}

void feed_job_run(struct feed_job *job)
{
    if (!job->compressor)
        job->compressor = ZSTD_createCCtx();
    ASSERT(job->compressor && job->budget <= WIRE_PART_SIZE);
    for (size_t i = 0; i < job->feeds.count; i++) {
        struct feed *feed = job->feeds.items[i];
        if (advance(feed, job))
            continue;
        feed->phase = FEED_FAILED;
        wire_write(&feed->wire, WIRE_FAULT, bytes_of(feed->failure.message));
    }
}

void feed_job_free(struct feed_job *job)
{
    VECTOR_FREE(&job->feeds);
    buffer_free(&job->gathered);
    ZSTD_freeCCtx(job->compressor);
    job->compressor = NULL;
}

void feed_close(struct feed *feed)
{
    frame_reader_close(&feed->snapshot);
    log_tail_close(&feed->tail);
    sieve_free(feed->sieve);
    buffer_free(&feed->wire.output);
    record_reader_clear(&feed->records);
    VECTOR_FREE(&feed->cold_files);
    buffer_free(&feed->cold_image);
}
