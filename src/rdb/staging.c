#include "rdb/staging.h"

#include "base/clock.h"
#include "base/random.h"
#include "log/folder.h"
#include "persist/stage.h"

enum {
    FLUSH_STEP = 4 * 1024 * 1024
};

struct staging *staging_create(int folder, const struct settings *settings, bool keeps_expired)
{
    int64_t now_ms = clock_unix_ms();
    struct staging *staging = memory_allocate(sizeof *staging);
    *staging = (struct staging){
        .translation = {(unsigned)settings->databases, keeps_expired ? 0 : now_ms, .records.now_ms = now_ms},
        .folder = folder,
        .stage = -1,
        .segment_size = (uint64_t)settings->log_segment_size,
        .header = {.history = random_secret() | 1, .time_ms = now_ms},
        .segment.fd = -1};
    return staging;
}

static int open_segment(struct staging *staging)
{
    char name[FILE_NAME_SIZE];
    struct file_header *header = &staging->header;
    header->sequence++;
    header->position = staging->log_end;
    header->salt = random_secret();
    folder_file_name(name, FILE_SEGMENT, (struct data_file){header->sequence, true});
    int error = staging->stage < 0 ? stage_create(staging->folder, &staging->stage) : 0;
    return error ? error : frame_writer_create(&staging->segment, staging->stage, name, FILE_SEGMENT, header);
}

/* The empty batch says that the rest was synced, so that no damage to it can pass for a torn end. */
static int close_segment(struct staging *staging, bool is_last)
{
    int error = is_last ? frame_writer_add(&staging->segment, BYTES(""), &staging->scratch) : 0;
    error = error ? error : disk_sync(staging->segment.fd);
    disk_close(staging->segment.fd);
    staging->segment.fd = -1;
    record_reset(&staging->translation.records);
    return error;
}

static int write_batch(struct staging *staging, bool is_last)
{
    struct frame_writer *segment = &staging->segment;
    struct buffer *batch = &staging->translation.records.output;
    int error = segment->fd < 0 ? open_segment(staging) : 0;
    uint64_t from = segment->size / FLUSH_STEP * FLUSH_STEP;
    error = error ? error : frame_writer_add(segment, buffer_bytes(batch), &staging->scratch);
    if (error)
        return error;
    staging->log_end += batch->length;
    batch->length = 0;

    uint64_t to = segment->size / FLUSH_STEP * FLUSH_STEP;
    if (is_last || segment->size >= staging->segment_size)
        return close_segment(staging, is_last);
    return from < to ? disk_flush(segment->fd, from, to - from) : 0;
}

static void write_source(struct staging *staging)
{
    struct translation *translation = &staging->translation;
    struct source_mark mark = source_is_set(&staging->source) ? staging->source : translation->reader.source;
    mark.database = translation->reader.source.database;
    if (translation->expired_keys == 0 && mark.database < translation->database_count)
        source_write(&translation->records, &mark);
}

enum translation_outcome staging_run(struct staging *staging)
{
    enum translation_outcome outcome = translation_run(&staging->translation);
    if (outcome == TRANSLATION_STARVED || outcome == TRANSLATION_REFUSED)
        return outcome;
    if (outcome == TRANSLATION_DONE)
        write_source(staging);
    int error = write_batch(staging, outcome == TRANSLATION_DONE);
    if (error)
        failure_set_errno(&staging->translation.reader.failure, error,
                          "its keys cannot be written to the data folder");
    return error ? TRANSLATION_REFUSED : outcome;
}

void staging_free(struct staging *staging)
{
    if (!staging)
        return;
    if (staging->segment.fd >= 0)
        disk_close(staging->segment.fd);
    if (staging->stage >= 0)
        disk_close(staging->stage);
    translation_free(&staging->translation);
    buffer_free(&staging->scratch);
    memory_free(staging);
}
