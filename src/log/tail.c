#include "log/tail.h"

#include "log/record.h"

#include <inttypes.h>

/* It may be published between two attempts, and never the other way round. */
static bool open_segment(struct frame_reader *file, int folder, uint64_t sequence, struct failure *failure)
{
    for (int published = 0; published <= 1; published++) {
        char name[FILE_NAME_SIZE];
        frame_reader_close(file);
        folder_file_name(name, FILE_SEGMENT, (struct data_file){sequence, published});
        if (frame_reader_open(file, folder, name, FILE_SEGMENT, failure) == FRAMES_READ)
            return true;
    }
    return false;
}

static bool enter_segment(struct log_tail *tail, const struct log_extent *extent, uint64_t sequence,
                          struct failure *failure)
{
    tail->has_last_size = sequence < extent->sequence;
    return open_segment(&tail->file, tail->folder, sequence, failure);
}

/* Leaves the file with a batch to read. There is one, since the extent goes further. */
static bool reach_next_batch(struct log_tail *tail, const struct log_extent *extent, struct failure *failure)
{
    struct frame_reader *file = &tail->file;
    uint64_t sequence = file->header.sequence, offset = file->offset;
    if (sequence == extent->sequence) {
        file->size = extent->size;
        return true;
    }
    if (!tail->has_last_size) {
        if (!enter_segment(tail, extent, sequence, failure))
            return false;
        file->offset = offset;
    }
    if (offset < file->size)
        return true;
    if (!enter_segment(tail, extent, sequence + 1, failure))
        return false;
    if (file->header.position != tail->read_end || file->header.after_gap)
        return failure_set(failure, "%s does not go on from log position %" PRIu64, file->name,
                           tail->read_end);
    return reach_next_batch(tail, extent, failure);
}

static bool read_batch(struct log_tail *tail, const struct log_extent *extent, struct bytes *batch,
                       struct failure *failure)
{
    if (!reach_next_batch(tail, extent, failure))
        return false;
    enum frames_outcome outcome = frame_reader_next(&tail->file, batch, failure);
    if (outcome == FRAMES_ENDED)
        failure_set(failure, "%s is cut short at offset %" PRIu64, tail->file.name, tail->file.offset);
    tail->read_end += outcome == FRAMES_READ ? batch->length : 0;
    return outcome == FRAMES_READ;
}

/* The position lies in the open segment, whose start has no context to miss. */
static bool seek_context(struct log_tail *tail, const struct log_extent *extent, struct failure *failure)
{
    uint64_t sequence = tail->file.header.sequence, offset = tail->file.offset, position = tail->read_end;
    while (tail->read_end <= tail->position && tail->read_end < extent->end) {
        uint64_t batch_offset = tail->file.offset, batch_position = tail->read_end;
        struct bytes batch;
        if (!read_batch(tail, extent, &batch, failure))
            return false;
        size_t before = MIN(tail->position - batch_position, batch.length);
        bool starts_here = record_starts_anew(bytes_slice(batch, before, batch.length));
        if (starts_here || record_starts_anew(batch)) {
            offset = batch_offset;
            position = batch_position;
        }
        if (starts_here)
            break;
        if (tail->read_end > tail->position || tail->read_end == extent->end)
            tail->position = position;
    }
    tail->read_end = position;
    bool entered = enter_segment(tail, extent, sequence, failure);
    tail->file.offset = offset;
    return entered;
}

bool log_tail_open(struct log_tail *tail, int folder, const struct log_extent *extent, uint64_t position,
                   enum tail_start start, struct failure *failure)
{
    *tail = (struct log_tail){.folder = folder, .position = position};
    for (uint64_t sequence = extent->sequence;; sequence--) {
        if (!enter_segment(tail, extent, sequence, failure))
            return failure_set(failure, "the log no longer reaches back to position %" PRIu64, position);
        if (tail->file.header.position <= position)
            break;
    }
    tail->read_end = tail->file.header.position;
    return start == TAIL_EXACTLY || seek_context(tail, extent, failure);
}

bool log_tail_next(struct log_tail *tail, const struct log_extent *extent, struct bytes *batch,
                   struct failure *failure)
{
    *batch = BYTES("");
    if (tail->position >= extent->end)
        return true;
    while (tail->read_end <= tail->position) {
        if (!read_batch(tail, extent, batch, failure))
            return false;
    }
    *batch = bytes_slice(*batch, batch->length - (tail->read_end - tail->position), batch->length);
    tail->position = tail->read_end;
    return true;
}

void log_tail_close(struct log_tail *tail)
{
    frame_reader_close(&tail->file);
}
