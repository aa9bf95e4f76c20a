#include "log/reader.h"

#include "base/disk.h"

#include <inttypes.h>

static bool missing(uint64_t sequence, struct failure *failure)
{
    char name[FILE_NAME_SIZE];
    return failure_set(failure, "the log segment %s is missing",
                       folder_file_name(name, FILE_SEGMENT, (struct data_file){sequence, true}));
}

static enum frames_outcome open_segment(const struct log_reader *reader, struct data_file segment,
                                        uint64_t history, struct frame_reader *file, struct failure *failure)
{
    char name[FILE_NAME_SIZE];
    folder_file_name(name, FILE_SEGMENT, segment);
    enum frames_outcome outcome = frame_reader_open(file, reader->folder, name, FILE_SEGMENT, failure);
    if (outcome != FRAMES_READ)
        return outcome;
    if (history && file->header.history != history)
        failure_set(failure, "%s belongs to another data set than the files before it", name);
    else if (file->header.sequence != segment.number)
        failure_set(failure, "%s was renamed: its header says it is segment %" PRIu64, name,
                    file->header.sequence);
    else
        return FRAMES_READ;
    return FRAMES_UNREADABLE;
}

bool log_reader_open(struct log_reader *reader, int folder, struct log_start start, struct failure *failure)
{
    *reader = (struct log_reader){.folder = folder, .start_position = start.position};
    reader->records.lineage = &reader->lineage;
    /* The mark is listed first, since beside a running server it may move on. */
    if (!folder_list(folder, FILE_MARK, &reader->segments, failure))
        return false;
    uint64_t newest = reader->segments.count ? reader->segments.items[reader->segments.count - 1].number : 0;
    reader->segments.count = 0;
    if (!folder_list(folder, FILE_SEGMENT, &reader->segments, failure))
        return false;
    const struct data_file *segments = reader->segments.items;
    size_t first = 0;
    while (first < reader->segments.count && segments[first].number < start.sequence)
        first++;
    if (first == reader->segments.count)
        return missing(start.sequence, failure);

    for (size_t i = first; i < reader->segments.count; i++) {
        if (segments[i].number != start.sequence + (i - first))
            return missing(start.sequence + (i - first), failure);
        char name[FILE_NAME_SIZE];
        struct disk_facts facts;
        if (disk_describe(folder, folder_file_name(name, FILE_SEGMENT, segments[i]), &facts) == 0)
            reader->total_bytes += facts.size;
    }

    if (segments[reader->segments.count - 1].number < newest)
        return missing(segments[reader->segments.count - 1].number + 1, failure);

    reader->segment = segments[first];
    reader->next_index = first + 1;
    if (open_segment(reader, reader->segment, start.history, &reader->file, failure) != FRAMES_READ)
        return false;
    reader->end_position = reader->file.header.position;
    return reader->end_position <= start.position ||
           failure_set(failure, "%s starts after log position %" PRIu64, reader->file.name, start.position);
}

static bool next_is_published(const struct log_reader *reader)
{
    return reader->next_index < reader->segments.count &&
           reader->segments.items[reader->next_index].published;
}

/* LOG_BATCH if reading goes on. */
static enum log_outcome enter_next_segment(struct log_reader *reader, struct failure *failure)
{
    if (reader->next_index == reader->segments.count)
        return LOG_ENDED;
    struct data_file segment = reader->segments.items[reader->next_index];
    struct frame_reader file;
    enum frames_outcome outcome = open_segment(reader, segment, reader->file.header.history, &file, failure);
    if (outcome == FRAMES_READ && file.header.position != reader->end_position) {
        failure_set(failure,
                    "%s is cut short at offset %" PRIu64 ": it ends at log position %" PRIu64
                    ", but %s starts at %" PRIu64,
                    reader->file.name, reader->file.offset, reader->end_position, file.name,
                    file.header.position);
        outcome = FRAMES_TORN;
    }
    reader->stopped_at_gap = outcome == FRAMES_READ && file.header.after_gap;
    if (outcome != FRAMES_READ || reader->stopped_at_gap) {
        /* Until it is published, a power cut may have kept its header from the disk. */
        reader->torn = !segment.published &&
                       (outcome == FRAMES_TORN || (outcome == FRAMES_DAMAGED && file.header.history == 0));
        frame_reader_close(&file);
        return reader->torn || reader->stopped_at_gap ? LOG_ENDED : LOG_FAILED;
    }

    reader->finished_bytes += reader->file.size;
    frame_reader_close(&reader->file);
    record_reader_clear(&reader->records);
    reader->file = file;
    reader->segment = segment;
    reader->next_index++;
    return LOG_BATCH;
}

static enum log_outcome next_batch(struct log_reader *reader, struct bytes *batch, struct failure *failure)
{
    for (;;) {
        enum frames_outcome outcome = frame_reader_next(&reader->file, batch, failure);
        if (outcome == FRAMES_READ)
            return LOG_BATCH;
        if (outcome != FRAMES_ENDED) {
            reader->torn = outcome == FRAMES_TORN && !next_is_published(reader);
            return reader->torn ? LOG_ENDED : LOG_FAILED;
        }
        enum log_outcome entered = enter_next_segment(reader, failure);
        if (entered != LOG_BATCH)
            return entered;
    }
}

/* Gives the records at the start position their context. */
static bool read_context(struct log_reader *reader, struct failure *failure)
{
    reader->records.input = buffer_bytes(&reader->context);
    bool valid = record_skip(&reader->records, reader->context.length);
    reader->records.input = BYTES("");
    buffer_free(&reader->context);
    return valid || failure_set(failure, "%s has a malformed record before log position %" PRIu64,
                                reader->file.name, reader->start_position);
}

enum log_outcome log_reader_next(struct log_reader *reader, struct failure *failure)
{
    struct bytes batch;
    enum log_outcome outcome = next_batch(reader, &batch, failure);
    if (outcome != LOG_BATCH)
        return outcome == LOG_ENDED && read_context(reader, failure) ? LOG_ENDED : LOG_FAILED;
    uint64_t position = reader->end_position;
    size_t skipped =
        position < reader->start_position ? MIN(reader->start_position - position, batch.length) : 0;
    struct bytes rest = bytes_slice(batch, skipped, batch.length);
    reader->end_position += batch.length;

    if (record_starts_anew(batch) || record_starts_anew(rest))
        reader->context.length = 0;
    if (skipped > 0 && !record_starts_anew(rest))
        buffer_append(&reader->context, bytes_head(batch, skipped));
    if (rest.length > 0 && reader->context.data && !read_context(reader, failure))
        return LOG_FAILED;
    reader->records.input = rest;
    reader->records.position = position + skipped;
    return LOG_BATCH;
}

void log_reader_close(struct log_reader *reader)
{
    frame_reader_close(&reader->file);
    record_reader_clear(&reader->records);
    VECTOR_FREE(&reader->segments);
    buffer_free(&reader->context);
}
