#include "repl/rewind.h"

#include "base/random.h"
#include "log/folder.h"
#include "log/record.h"
#include "persist/stage.h"

#include <errno.h>
#include <inttypes.h>

struct rewind {
    int folder, stage;
    uint64_t position;
    uint64_t first_sequence, last_sequence; /* of the segments in the stage */
};

static bool link_file(const struct rewind *rewind, enum file_kind kind, struct data_file file,
                      struct failure *failure)
{
    char from[FILE_NAME_SIZE], to[FILE_NAME_SIZE];
    int error = disk_link(rewind->folder, folder_file_name(from, kind, file), rewind->stage,
                          folder_file_name(to, kind, (struct data_file){file.number, true}));
    return !error || failure_set_errno(failure, error, "%s cannot be linked", from);
}

/* Copies a segment as far as the position. */
static bool copy_head(const struct rewind *rewind, struct frame_reader *file, struct failure *failure)
{
    char name[FILE_NAME_SIZE];
    struct file_header header = file->header;
    struct frame_writer writer;
    struct buffer scratch = {0};
    header.salt = random_secret();
    folder_file_name(name, FILE_SEGMENT, (struct data_file){header.sequence, true});
    int error = frame_writer_create(&writer, rewind->stage, name, FILE_SEGMENT, &header);
    for (uint64_t left = rewind->position - header.position; !error && left > 0;) {
        struct bytes batch = BYTES("");
        error = frame_reader_next(file, &batch, failure) == FRAMES_READ ? 0 : EBADMSG;
        batch = bytes_head(batch, left);
        left -= batch.length;
        /* An empty batch would say that the copy is synced. */
        if (!error && batch.length > 0)
            error = frame_writer_add(&writer, batch, &scratch);
    }
    error = error ? error : disk_sync(writer.fd);
    if (writer.fd >= 0)
        disk_close(writer.fd);
    buffer_free(&scratch);
    return !error || failure_set_errno(failure, error, "%s cannot be copied", file->name);
}

static bool stage_segments(struct rewind *rewind, const data_file_vector *segments, struct failure *failure)
{
    bool sound = true;
    for (size_t i = segments->count; sound && i-- > 0;) {
        struct data_file segment = segments->items[i];
        if (rewind->last_sequence) {
            sound = link_file(rewind, FILE_SEGMENT, segment, failure);
        } else {
            char name[FILE_NAME_SIZE];
            struct frame_reader file;
            sound = frame_reader_open(&file, rewind->folder, folder_file_name(name, FILE_SEGMENT, segment),
                                      FILE_SEGMENT, failure) == FRAMES_READ;
            if (sound && file.header.position < rewind->position) {
                rewind->last_sequence = segment.number;
                sound = copy_head(rewind, &file, failure);
            }
            frame_reader_close(&file);
        }
        rewind->first_sequence = rewind->last_sequence ? segment.number : 0;
    }
    return sound;
}

/* Only a snapshot's last record tells from where it is whole. */
static bool is_whole_by_then(const struct rewind *rewind, struct data_file snapshot)
{
    char name[FILE_NAME_SIZE];
    struct frame_reader file;
    struct failure failure;
    struct record_reader records = {.input = BYTES("")};
    struct record record = {0};
    bool fits = frame_reader_open(&file, rewind->folder, folder_file_name(name, FILE_SNAPSHOT, snapshot),
                                  FILE_SNAPSHOT, &failure) == FRAMES_READ &&
                file.header.sequence >= rewind->first_sequence &&
                file.header.sequence <= rewind->last_sequence;
    while (fits && frame_reader_next(&file, &records.input, &failure) == FRAMES_READ) {
        while (record_read(&records, &record) == RECORD_READ)
            ;
    }
    record_reader_clear(&records);
    frame_reader_close(&file);
    return record.head.kind == RECORD_SNAPSHOT_END && (uint64_t)record.head.numbers[0] <= rewind->position;
}

static bool stage_snapshots(const struct rewind *rewind, const data_file_vector *snapshots,
                            struct failure *failure)
{
    bool found = false;
    for (size_t i = snapshots->count; i-- > 0;) {
        struct data_file snapshot = snapshots->items[i];
        if (!snapshot.published || snapshot.number > rewind->position)
            continue;
        found = found || is_whole_by_then(rewind, snapshot);
        if (found && !link_file(rewind, FILE_SNAPSHOT, snapshot, failure))
            return false;
    }
    return found || rewind->first_sequence == 1 ||
           failure_set(failure, "no snapshot is from before position %" PRIu64, rewind->position);
}

bool rewind_stage(int folder, uint64_t position, struct failure *failure)
{
    struct rewind rewind = {folder, -1, position};
    int error = stage_create(folder, &rewind.stage);
    if (error)
        return failure_set_errno(failure, error, "the folder incoming cannot be created");
    data_file_vector segments = {0}, snapshots = {0};
    bool staged = folder_list(folder, FILE_SEGMENT, &segments, failure) &&
                  folder_list(folder, FILE_SNAPSHOT, &snapshots, failure) &&
                  stage_segments(&rewind, &segments, failure) &&
                  stage_snapshots(&rewind, &snapshots, failure);
    VECTOR_FREE(&segments);
    VECTOR_FREE(&snapshots);
    disk_close(rewind.stage);
    if (!staged)
        stage_discard(folder);
    return staged;
}
