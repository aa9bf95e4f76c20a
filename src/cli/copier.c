#include "cli/copier.h"

#include "base/clock.h"
#include "base/disk.h"
#include "cli/report.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define DRAFT_NAME "copy.partial"

enum {
    CHUNK_BYTES = 256 * 1024,
    CHUNKS_A_SECOND = 20,
};

static volatile sig_atomic_t interrupted;
static int draft_folder;

static void on_signal(int number)
{
    (void)number;
    interrupted = true;
}

static void remove_draft(void)
{
    disk_remove(draft_folder, DRAFT_NAME);
}

void copier_check(const struct copier *copier, int error)
{
    if (error)
        fail("cannot write to %s: %s", copier->path, strerror(error));
}

struct copier copier_start(const char *path, int folder, uint64_t history, uint64_t rate)
{
    struct copier copier = {path, folder, history, rate};
    int error = disk_lock_folder(folder);
    if (error == EWOULDBLOCK)
        fail("%s is in use by a server, a backup or a restore", path);
    copier_check(&copier, error);

    draft_folder = folder;
    at_quick_exit(remove_draft);
    on_fatal_signals(on_signal);
    return copier;
}

/* How much of `left` to move next. Returns once the pace allows that. */
static size_t next_chunk(struct copier *copier, uint64_t left)
{
    size_t size = MIN(left, CHUNK_BYTES);
    if (copier->rate) {
        size = MIN(size, copier->rate / CHUNKS_A_SECOND + 1);
        int64_t now_ns = clock_steady_ns(), cost_ns = (int64_t)(size * 1000000000 / copier->rate);
        copier->paced_until_ns = MAX(copier->paced_until_ns + cost_ns, now_ns);
        int64_t wait_ns = copier->paced_until_ns - now_ns;
        nanosleep(&(struct timespec){wait_ns / 1000000000, wait_ns % 1000000000}, NULL);
    }
    if (interrupted)
        fail("interrupted");
    return size;
}

void copier_pace(struct copier *copier, uint64_t size)
{
    for (uint64_t left = size; left > 0;)
        left -= next_chunk(copier, left);
    copier->bytes += size;
    progress_update(copier->bytes, -1);
}

static struct bytes read_chunk(const struct archive_file *file, uint64_t offset, size_t size, char *room)
{
    size_t got;
    int error = disk_read(file->frames.fd, offset, room, size, &got);
    if (error || got < size)
        fail("cannot read %s: %s", file->frames.name, error ? strerror(error) : "it has become shorter");
    return (struct bytes){room, size};
}

/* Frames do not depend on the history, so they are copied as they are, many in one write. */
static void catch_up(struct copier *copier, const struct archive_file *file, struct frame_writer *to,
                     uint64_t size)
{
    static char room[CHUNK_BYTES];
    while (to->size < size) {
        struct bytes chunk = read_chunk(file, to->size, next_chunk(copier, size - to->size), room);
        copier_check(copier, disk_write(to->fd, to->size, chunk));
        uint64_t flushed = to->size / MIB * MIB;
        to->size += chunk.length;
        if (to->size >= flushed + MIB)
            copier_check(copier, disk_flush(to->fd, flushed, MIB));
        copier->bytes += chunk.length;
        progress_update(copier->bytes, -1);
    }
}

/* Copies the sound batches that end by `position`. Returns whether the pass is left on one that does not. */
static bool copy_batches(struct copier *copier, struct pass *pass, struct frame_writer *to, uint64_t position)
{
    bool more;
    while ((more = pass_next_batch(pass)) && pass->end <= position) {
        if (pass->batch_offset - to->size >= CHUNK_BYTES)
            catch_up(copier, pass->file, to, pass->batch_offset);
    }
    catch_up(copier, pass->file, to, more ? pass->batch_offset : pass->file->sound_size);
    return more;
}

static void copy_rest(struct copier *copier, struct pass pass, struct frame_writer *to)
{
    copy_batches(copier, &pass, to, UINT64_MAX);
    pass_finish(&pass);
}

static struct frame_writer create_draft(struct copier *copier, const struct archive_file *file)
{
    struct file_header header = file->frames.header;
    header.history = copier->history;
    struct frame_writer draft;
    copier_check(copier, frame_writer_create(&draft, copier->folder, DRAFT_NAME, file->kind, &header));
    copier->bytes += draft.size;
    return draft;
}

static void publish_draft(const struct copier *copier, const struct archive_file *file, int fd)
{
    char name[FILE_NAME_SIZE];
    folder_file_name(name, file->kind, (struct data_file){file->id.number, true});
    copier_check(copier, disk_sync(fd));
    disk_close(fd);
    copier_check(copier, disk_rename(copier->folder, DRAFT_NAME, name));
    copier_check(copier, disk_sync_folder(copier->folder));
}

void copier_copy_segment(struct copier *copier, struct archive_file *segment)
{
    struct frame_writer draft = create_draft(copier, segment);
    copy_rest(copier, pass_start(segment), &draft);
    publish_draft(copier, segment, draft.fd);
}

void copier_copy_head(struct copier *copier, struct archive_file *segment, uint64_t position)
{
    struct frame_writer draft = create_draft(copier, segment);
    struct pass pass = pass_start(segment);
    struct buffer scratch = {0};
    if (copy_batches(copier, &pass, &draft, position)) {
        struct bytes head = bytes_head(pass.records.input, position - pass.batch_position);
        copier_check(copier, frame_writer_add(&draft, head, &scratch));
    } else if (segment->end < position) {
        fail("%s", segment->fault.message);
    }
    copier_check(copier, frame_writer_add(&draft, BYTES(""), &scratch));
    buffer_free(&scratch);
    pass_finish(&pass);
    publish_draft(copier, segment, draft.fd);
}

void copier_extend(struct copier *copier, struct archive_file *segment, const struct archive_file *copy)
{
    struct frame_writer file = {.size = copy->sound_size};
    copier_check(copier, disk_open(copier->folder, copy->frames.name, DISK_UPDATE, &file.fd));
    if (copy->frames.size > file.size)
        copier_check(copier, disk_truncate(file.fd, file.size));
    if (segment)
        copy_rest(copier, pass_resume(segment, file.size, copy->end), &file);
    copier_check(copier, disk_sync(file.fd));
    disk_close(file.fd);
}

bool copier_copy_snapshot(struct copier *copier, struct archive_file *snapshot, uint64_t log_end)
{
    struct frame_writer draft = create_draft(copier, snapshot);
    copy_rest(copier, pass_start(snapshot), &draft);
    if (snapshot->outcome == FRAMES_ENDED && snapshot->end <= log_end) {
        publish_draft(copier, snapshot, draft.fd);
        return true;
    }
    disk_close(draft.fd);
    remove_draft();
    return false;
}

bool copier_is_copy(struct copier *copier, const struct archive_file *file, const struct archive_file *copy)
{
    static char rooms[2][CHUNK_BYTES];
    bool same = file->frames.size >= copy->sound_size;
    for (uint64_t offset = 0, size; same && offset < copy->sound_size; offset += size) {
        size = next_chunk(copier, copy->sound_size - offset);
        same =
            bytes_equal(read_chunk(file, offset, size, rooms[0]), read_chunk(copy, offset, size, rooms[1]));
    }
    return same;
}
