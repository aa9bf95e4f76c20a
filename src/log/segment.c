#include "log/segment.h"

#include "base/disk.h"

#include <errno.h>

int segment_create(struct segment *segment, int folder, const struct file_header *header)
{
    char name[FILE_NAME_SIZE];
    *segment = (struct segment){.name = {header->sequence, false}, .reserved_size = FILE_HEADER_SIZE};
    return frame_writer_create(&segment->file, folder, folder_file_name(name, FILE_SEGMENT, segment->name),
                               FILE_SEGMENT, header);
}

void segment_close(struct segment *segment)
{
    if (segment->file.fd >= 0)
        disk_close(segment->file.fd);
    *segment = NO_SEGMENT;
}

/* Takes what it can get of `wanted`, and fails if that is less than `needed`. */
static int reserve(struct segment *segment, uint64_t needed, uint64_t wanted)
{
    uint64_t size = segment->file.size, held = MAX(segment->reserved_size, size) - size;
    if (held >= MAX(needed, wanted / 2))
        return 0;
    for (uint64_t asked = MAX(needed, wanted);; asked = MAX(asked / 2, needed)) {
        int error = asked > held ? disk_reserve(segment->file.fd, size + held, asked - held) : 0;
        if (!error)
            segment->reserved_size = size + MAX(asked, held);
        if (!error || asked == needed)
            return error;
    }
}

static int roll(struct write_job *job)
{
    int error = segment_create(&job->next, job->folder, &job->next_header);
    if (error)
        return error;
    /* Writes have been admitted against the reserve of the old segment. */
    uint64_t promised = MAX(job->segment.reserved_size, job->segment.file.size) - job->segment.file.size;
    error = reserve(&job->next, MAX(promised, job->needed_bytes), job->wanted_bytes);
    if (error) {
        folder_remove(job->folder, FILE_SEGMENT, job->next.name);
        segment_close(&job->next);
    }
    return error;
}

void write_job_run(struct write_job *job)
{
    job->next = NO_SEGMENT;
    job->roll_error = job->reserve_error = 0;
    job->write_error =
        job->writes ? frame_writer_add(&job->segment.file, buffer_bytes(&job->batch), &job->scratch) : 0;
    if (job->write_error)
        return;
    if (job->rolls)
        job->roll_error = roll(job);
    if (job->next.file.fd < 0)
        job->reserve_error = reserve(&job->segment, job->needed_bytes, job->wanted_bytes);
}

/* Whether the file still holds whole batches from `offset` to its size. */
static bool is_intact(int folder, const struct segment *segment, uint64_t offset)
{
    char name[FILE_NAME_SIZE];
    struct frame_reader reader;
    struct failure failure;
    /* It has been renamed already if only the folder's sync failed. */
    struct data_file file = {segment->name.number, true};
    file.published =
        disk_describe(folder, folder_file_name(name, FILE_SEGMENT, file), &(struct disk_facts){0}) == 0;
    enum frames_outcome outcome = frame_reader_open(
        &reader, folder, folder_file_name(name, FILE_SEGMENT, file), FILE_SEGMENT, &failure);
    reader.offset = MAX(offset, FILE_HEADER_SIZE);
    while (outcome == FRAMES_READ && reader.offset < segment->file.size)
        outcome = frame_reader_next(&reader, &(struct bytes){0}, &failure);
    frame_reader_close(&reader);
    return outcome == FRAMES_READ;
}

/* After a failed sync the kernel may count the pages as clean, or drop them, so that a second sync could
 * succeed and lie. So they are read back while they are still there, checked, and written again. */
static int rewrite(int folder, const struct segment *segment, struct buffer *rescued)
{
    uint64_t offset = segment->synced_size + rescued->length;
    size_t size = segment->file.size - offset, got;
    ASSERT(offset <= segment->file.size);
    if (size > 0) {
        int error = disk_read(segment->file.fd, offset, buffer_reserve(rescued, size), size, &got);
        if (error || got < size || !is_intact(folder, segment, offset))
            return error ? error : EBADMSG;
        rescued->length += size;
    }
    return disk_write(segment->file.fd, segment->synced_size, buffer_bytes(rescued));
}

static int sync_segment(struct sync_job *job, size_t index)
{
    struct segment *segment = &job->segments[index];
    int error = job->rewrites ? rewrite(job->folder, segment, &job->rescued[index]) : 0;
    if (!error && index == 0)
        error = disk_truncate(segment->file.fd, segment->file.size);
    error = error ? error : disk_sync(segment->file.fd);
    if (error)
        return error;
    segment->synced_size = segment->file.size;
    buffer_free(&job->rescued[index]);

    if (segment->name.published)
        return 0;
    error = folder_publish(job->folder, FILE_SEGMENT, segment->name.number);
    segment->name.published = !error;
    return error ? error : folder_move_mark(job->folder, segment->name.number);
}

void sync_job_run(struct sync_job *job)
{
    job->error = job->segments[0].file.fd >= 0 ? sync_segment(job, 0) : 0;
    if (!job->error)
        job->error = sync_segment(job, 1);
}
