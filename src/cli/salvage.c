#include "cli/salvage.h"

#include "base/disk.h"
#include "cli/report.h"
#include "cli/timeline.h"

#include <errno.h>
#include <sys/mman.h>

/* Damage hides how many positions it took, so the snapshot's start is found by the bytes that mark it in the
 * log, which hold its time. Gives the rest of the batch from there. */
static bool find_start(struct archive_file *segment, const struct file_header *snapshot, struct bytes *rest)
{
    struct record_writer mark = {.now_ms = snapshot->time_ms};
    record_reset(&mark);
    record_write(&mark, &(struct record_head){RECORD_SNAPSHOT_START}, NULL, 0);

    struct frame_reader *file = &segment->frames;
    uint64_t least_offset = segment->sound_size + (snapshot->position - segment->end);
    const char *found = NULL;
    file->offset = segment->sound_size;
    while (!found) {
        struct bytes batch;
        enum frames_outcome outcome = frame_reader_next(file, &batch, &(struct failure){0});
        if (outcome == FRAMES_DAMAGED)
            file->offset = file->resumes_at;
        else if (outcome != FRAMES_READ)
            break;
        else if (file->offset > least_offset &&
                 (found = memmem(batch.data, batch.length, mark.output.data, mark.output.length)))
            *rest = bytes_slice(batch, (size_t)(found - batch.data), batch.length);
    }
    record_writer_free(&mark);
    return found;
}

static void check(int error)
{
    if (error)
        fail("cannot hold a segment in memory: %s", strerror(error));
}

/* `batch` and the sound ones after it, as a file in memory. Whatever fault ends them ends it too. */
static struct archive_file rewrite(struct archive_file *segment, uint64_t position, struct bytes batch)
{
    struct archive_file mended = {
        FILE_SEGMENT, segment->id, {.header = segment->frames.header}, .has_header = true};
    memcpy(mended.frames.name, segment->frames.name, FILE_NAME_SIZE);
    mended.frames.header.position = position;
    mended.frames.fd = memfd_create("segment", MFD_CLOEXEC);
    check(mended.frames.fd < 0 ? errno : 0);

    struct frame_writer writer = {mended.frames.fd, mended.frames.header.salt, FILE_HEADER_SIZE};
    struct buffer scratch = {0};
    for (mended.end = position; mended.outcome == FRAMES_READ;) {
        check(frame_writer_add(&writer, batch, &scratch));
        mended.end += batch.length;
        mended.outcome = frame_reader_next(&segment->frames, &batch, &mended.fault);
    }
    buffer_free(&scratch);
    mended.sound_size = writer.size;
    mended.frames.size = writer.size + (segment->frames.size - segment->frames.offset);
    return mended;
}

static uint64_t newest_position(const struct archive *archive)
{
    struct plan plan;
    return timeline_plan_newest(archive, &plan, &(bool){0}, &(struct failure){0}) ? plan.cut.position : 0;
}

bool salvage_segment(const struct archive *archive)
{
    uint64_t reached = newest_position(archive);
    for (size_t i = archive->snapshots.count; i-- > 0 && archive->snapshots.items[i].id.number >= reached;) {
        const struct file_header *snapshot = &archive->snapshots.items[i].frames.header;
        struct archive_file *segment = archive_find_segment(archive, snapshot->sequence);
        struct bytes rest;
        if (!archive_verify(&archive->snapshots.items[i]) || !segment || !segment->has_header ||
            archive_verify(segment) || segment->end > snapshot->position ||
            !find_start(segment, snapshot, &rest))
            continue;

        struct archive_file mended = rewrite(segment, snapshot->position, rest), original = *segment;
        *segment = mended;
        if (newest_position(archive) > reached) {
            frame_reader_close(&original.frames);
            return true;
        }
        frame_reader_close(&segment->frames);
        *segment = original;
    }
    return false;
}
