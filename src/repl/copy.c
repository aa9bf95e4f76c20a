#include "repl/copy.h"

#include "base/random.h"
#include "persist/stage.h"

#include <inttypes.h>

static void close_fd(int *fd)
{
    if (*fd >= 0)
        disk_close(*fd);
    *fd = -1;
}

void copy_close(struct copy *copy)
{
    close_fd(&copy->stage);
    close_fd(&copy->snapshot.fd);
    close_fd(&copy->log.fd);
    buffer_free(&copy->scratch);
    copy->facts = (struct wire_copy){0};
    copy->announced = copy->whole = copy->spoiled = false;
    copy->flushed_size = 0;
}

static bool take_up(struct copy *copy, struct data_file snapshot)
{
    char name[FILE_NAME_SIZE];
    struct frame_reader file;
    struct failure failure;
    enum frames_outcome outcome = frame_reader_open(
        &file, copy->stage, folder_file_name(name, FILE_SNAPSHOT, snapshot), FILE_SNAPSHOT, &failure);
    bool usable = outcome == FRAMES_READ;
    while (outcome == FRAMES_READ)
        outcome = frame_reader_next(&file, &(struct bytes){0}, &failure);
    frame_reader_close(&file);

    const struct file_header *header = &file.header;
    copy->facts = (struct wire_copy){header->history, header->position, header->salt, .offset = file.offset};
    copy->snapshot = (struct frame_writer){-1, header->salt, file.offset};
    return usable && disk_open(copy->stage, name, DISK_UPDATE, &copy->snapshot.fd) == 0 &&
           disk_truncate(copy->snapshot.fd, file.offset) == 0;
}

void copy_find(struct copy *copy)
{
    if (copy->stage >= 0 || stage_open(copy->folder, &copy->stage) != 0)
        return;
    /* One that is published may be a link to the folder's own. */
    data_file_vector files = {0};
    if (!folder_list(copy->stage, FILE_SNAPSHOT, &files, &(struct failure){0}) || files.count != 1 ||
        files.items[0].published || !take_up(copy, files.items[0])) {
        copy_close(copy);
        stage_discard(copy->folder);
    }
    VECTOR_FREE(&files);
}

struct partial_copy copy_progress(const struct copy *copy, bool with_log)
{
    const struct wire_copy *facts = &copy->facts;
    return (struct partial_copy){facts->position, facts->salt, facts->offset,
                                 with_log && copy->log.fd >= 0 ? facts->log_start : 0};
}

static struct file_header snapshot_header(const struct copy *copy)
{
    const struct wire_copy *facts = &copy->facts;
    return (struct file_header){facts->history, copy->sequence, facts->position, facts->time_ms, facts->salt};
}

static int create_snapshot(struct copy *copy, const struct wire_copy *facts)
{
    char name[FILE_NAME_SIZE];
    copy_close(copy);
    copy->facts = *facts;
    struct file_header header = snapshot_header(copy);
    folder_file_name(name, FILE_SNAPSHOT, (struct data_file){facts->position, false});
    int error = stage_create(copy->folder, &copy->stage);
    return error ? error : frame_writer_create(&copy->snapshot, copy->stage, name, FILE_SNAPSHOT, &header);
}

static int create_segment(struct copy *copy)
{
    data_file_vector old = {0};
    for (bool listed = folder_list(copy->stage, FILE_SEGMENT, &old, &(struct failure){0});
         listed && old.count;)
        folder_remove(copy->stage, FILE_SEGMENT, old.items[--old.count]);
    VECTOR_FREE(&old);
    close_fd(&copy->log.fd);

    /* The snapshot's header names the segment, and may have been written by a process that chose another. */
    char name[FILE_NAME_SIZE], packed[FILE_HEADER_SIZE];
    struct file_header header = snapshot_header(copy);
    file_header_pack(packed, FILE_SNAPSHOT, &header);
    int error = disk_write(copy->snapshot.fd, 0, (struct bytes){packed, sizeof packed});
    header.position = copy->facts.log_start;
    header.salt = random_secret();
    folder_file_name(name, FILE_SEGMENT, (struct data_file){copy->sequence, true});
    return error ? error : frame_writer_create(&copy->log, copy->stage, name, FILE_SEGMENT, &header);
}

static int begin(struct copy *copy, const struct wire_copy *facts)
{
    bool goes_on = copy->stage >= 0 && facts->salt == copy->facts.salt && facts->offset == copy->facts.offset;
    bool keeps_log = goes_on && copy->log.fd >= 0 && facts->log_start == copy->facts.log_start;
    int error = goes_on ? 0 : create_snapshot(copy, facts);
    copy->facts = *facts;
    copy->announced = true;
    return error || keeps_log ? error : create_segment(copy);
}

/* Sends the file on to the disk as it grows, so that the final sync has little to do. */
static int add_to_snapshot(struct copy *copy, struct bytes batch)
{
    int error = frame_writer_add(&copy->snapshot, batch, &copy->scratch);
    uint64_t from = copy->flushed_size, to = copy->snapshot.size / (4 * MIB) * (4 * MIB);
    copy->facts.offset = copy->snapshot.size;
    copy->flushed_size = to;
    return error || from >= to ? error : disk_flush(copy->snapshot.fd, from, to - from);
}

/* It goes straight to its place: no other file has its name, and none is removed while there is a stage. */
static int add_cold_file(struct copy *copy, struct bytes image)
{
    uint64_t id;
    int error = cold_image_take(image, &copy->scratch, &id);
    return error ? error : cold_file_store(copy->folder, id, image);
}

static int seal(struct copy *copy)
{
    int error = disk_sync(copy->log.fd);
    error = error ? error : disk_sync(copy->snapshot.fd);
    error = error ? error : folder_publish(copy->stage, FILE_SNAPSHOT, copy->facts.position);
    copy->whole = !error;
    return error;
}

static bool take(struct copy *copy, const struct wire_message *message, struct failure *failure)
{
    struct wire_copy *facts = &copy->facts, announced;
    bool in_log = copy->announced && facts->offset == facts->size;
    int error = 0;
    if (message->kind == WIRE_FAULT)
        return failure_set(failure, "the primary cannot send a copy: %.*s", BYTES_ARGS(message->payload));
    if (message->kind == WIRE_COPY && wire_unpack(message->payload, &announced, sizeof announced)) {
        error = begin(copy, &announced);
    } else if (message->kind == WIRE_SNAPSHOT && copy->announced && facts->offset < facts->size) {
        error = add_to_snapshot(copy, message->payload);
    } else if (message->kind == WIRE_COLD && copy->announced) {
        error = add_cold_file(copy, message->payload);
    } else if (message->kind == WIRE_LOG && in_log) {
        error = frame_writer_add(&copy->log, message->payload, &copy->scratch);
        facts->log_start += message->payload.length;
    } else if (message->kind != WIRE_BEAT) {
        return failure_set(failure,
                           "the stream has a message out of place, at offset %" PRIu64 " of the snapshot",
                           facts->offset);
    }
    if (!error && copy->announced && facts->offset == facts->size && facts->log_start >= facts->whole_at)
        error = seal(copy);
    return !error || failure_set_errno(failure, error, "the copy cannot be written");
}

bool copy_receive(struct copy *copy, struct wire_reader *reader, struct failure *failure)
{
    while (!copy->whole) {
        struct wire_message message;
        enum wire_outcome outcome = wire_read(reader, &message, failure);
        if (outcome != WIRE_READ)
            return outcome == WIRE_INCOMPLETE;
        copy->spoiled = !take(copy, &message, failure);
        if (copy->spoiled)
            return false;
    }
    return true;
}
