#include "cli/archive.h"

#include "base/clock.h"
#include "base/disk.h"
#include "cli/report.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>

enum {
    /* A server removes files about once a second, and opening takes milliseconds. */
    OPEN_ATTEMPTS = 100
};

static void list(const struct archive *archive, enum file_kind kind, data_file_vector *files)
{
    struct failure failure;
    if (!folder_list(archive->folder, kind, files, &failure))
        fail("%s: %s", archive->path, failure.message);
}

static bool has_gone(const struct archive *archive, const struct archive_file *file)
{
    return disk_describe(archive->folder, file->frames.name, &(struct disk_facts){0}) == ENOENT;
}

/* False if the file has gone since it was listed. */
static bool add_file(struct archive *archive, enum file_kind kind, struct data_file id)
{
    char name[FILE_NAME_SIZE];
    struct archive_file file = {kind, id};
    file.outcome =
        frame_reader_open(&file.frames, archive->folder, folder_file_name(name, kind, id), kind, &file.fault);
    file.has_header = file.outcome == FRAMES_READ;
    if (!file.has_header && has_gone(archive, &file)) {
        frame_reader_close(&file.frames);
        return !id.published && add_file(archive, kind, (struct data_file){id.number, true});
    }
    archive_file_vector *files = kind == FILE_SEGMENT ? &archive->segments : &archive->snapshots;
    VECTOR_PUSH(files, file);
    return true;
}

static bool add_files(struct archive *archive, enum file_kind kind)
{
    /* A listing may miss a file that is renamed meanwhile, but two cannot both. Only the newest segment can
     * have been missed at the end; any after it were created later. */
    data_file_vector ids = {0};
    list(archive, kind, &ids);
    uint64_t last = kind == FILE_SEGMENT && ids.count ? ids.items[ids.count - 1].number + 1 : UINT64_MAX;
    list(archive, kind, &ids);

    bool added = true;
    for (size_t i = 0; added && i < ids.count && ids.items[i].number <= last; i++) {
        bool repeated = i > 0 && ids.items[i].number == ids.items[i - 1].number;
        if (!repeated && (kind == FILE_SEGMENT || ids.items[i].published))
            added = add_file(archive, kind, ids.items[i]);
    }
    VECTOR_FREE(&ids);
    return added;
}

static void close_files(archive_file_vector *files)
{
    for (size_t i = 0; i < files->count; i++)
        frame_reader_close(&files->items[i].frames);
    VECTOR_FREE(files);
}

static void release(struct archive *archive)
{
    close_files(&archive->segments);
    close_files(&archive->snapshots);
    VECTOR_FREE(&archive->stamps.drops);
}

/* Whatever makes a claim about the log is taken before the log, which can only have grown by then. */
static bool try_to_hold(struct archive *archive)
{
    archive->opened_ms = clock_unix_ms();
    archive->stamps = stamps_read(archive->folder, archive->path);
    data_file_vector marks = {0};
    list(archive, FILE_MARK, &marks);
    archive->mark = marks.count ? marks.items[marks.count - 1].number : 0;
    VECTOR_FREE(&marks);

    bool held = add_files(archive, FILE_SNAPSHOT) && add_files(archive, FILE_SEGMENT);
    /* A snapshot is removed before its log is. */
    for (size_t i = 0; held && i < archive->snapshots.count; i++)
        held = !has_gone(archive, &archive->snapshots.items[i]);
    return held;
}

static void check_headers(struct archive *archive, const archive_file_vector *files)
{
    for (size_t i = 0; i < files->count; i++) {
        struct archive_file *file = &files->items[i];
        const struct file_header *header = &file->frames.header;
        if (!file->has_header)
            continue;
        if (archive->history == 0)
            archive->history = header->history;
        if (header->history != archive->history)
            file->has_header = failure_set(
                &file->fault, "%s belongs to another data set than the files before it", file->frames.name);
        else if (file->id.number != (file->kind == FILE_SEGMENT ? header->sequence : header->position))
            file->has_header =
                failure_set(&file->fault, "%s was renamed: its header, at offset 0, has another number",
                            file->frames.name);
        if (!file->has_header)
            file->outcome = FRAMES_UNREADABLE;
    }
}

/* Until a segment is published, its header may not have reached the file. */
static void leave_out_torn_header(struct archive *archive)
{
    archive_file_vector *segments = &archive->segments;
    struct archive_file *last = segments->count > 1 ? &segments->items[segments->count - 1] : NULL;
    archive->has_torn_header = last && !last->id.published &&
                               (last->outcome == FRAMES_TORN ||
                                (last->outcome == FRAMES_DAMAGED && last->frames.header.history == 0));
    if (archive->has_torn_header) {
        archive->torn_header = last->fault;
        frame_reader_close(&last->frames);
        segments->count--;
    }
}

void archive_open_perhaps_empty(struct archive *archive, const char *path)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});

    *archive = (struct archive){.path = path};
    int error = disk_open_folder(path, &archive->folder);
    if (error)
        fail("cannot open the folder %s: %s", path, strerror(error));
    for (int attempts = 1; !try_to_hold(archive); attempts++) {
        if (attempts == OPEN_ATTEMPTS)
            fail("%s lists files that cannot be found", path);
        release(archive);
    }
    leave_out_torn_header(archive);
    check_headers(archive, &archive->segments);
    check_headers(archive, &archive->snapshots);
}

void archive_open(struct archive *archive, const char *path)
{
    archive_open_perhaps_empty(archive, path);
    if (archive->segments.count == 0)
        fail(archive->snapshots.count || archive->mark ? "%s is damaged: all its log segments are missing"
                                                       : "%s holds no Suanpan data",
             path);
}

void archive_close(struct archive *archive)
{
    release(archive);
    disk_close(archive->folder);
}

struct archive_file *archive_find_segment(const struct archive *archive, uint64_t number)
{
    for (size_t i = 0; i < archive->segments.count; i++) {
        if (archive->segments.items[i].id.number == number)
            return &archive->segments.items[i];
    }
    return NULL;
}

struct archive_file *archive_next_segment(const struct archive *archive, struct archive_file *segment)
{
    return segment + 1 < archive->segments.items + archive->segments.count ? segment + 1 : NULL;
}

bool archive_verify(struct archive_file *file)
{
    if (file->outcome == FRAMES_READ) {
        struct pass pass = pass_start(file);
        while (pass_next_batch(&pass))
            ;
        pass_finish(&pass);
    }
    return file->outcome == FRAMES_ENDED;
}

static enum sequel missing_after(const struct archive_file *segment, struct failure *why)
{
    char name[FILE_NAME_SIZE];
    failure_set(why, "the log segment %s is missing",
                folder_file_name(name, FILE_SEGMENT, (struct data_file){segment->id.number + 1, true}));
    return SEQUEL_DAMAGE;
}

static enum sequel cut_short(const struct archive_file *segment, uint64_t needed, struct failure *why)
{
    failure_set(why,
                "%s is damaged or cut short at offset %" PRIu64 ": it ends at log position %" PRIu64
                ", but once reached %" PRIu64,
                segment->frames.name, segment->sound_size, segment->end, needed);
    return SEQUEL_DAMAGE;
}

static enum sequel sequel_of_last(const struct archive *archive, const struct archive_file *segment,
                                  struct failure *why)
{
    if (archive->mark > segment->id.number)
        return missing_after(segment, why);
    if (archive->stamps.finished.position > segment->end)
        return cut_short(segment, archive->stamps.finished.position, why);
    if (segment->outcome == FRAMES_ENDED && archive->has_torn_header)
        *why = archive->torn_header;
    return segment->outcome == FRAMES_TORN || archive->has_torn_header ? SEQUEL_TORN : SEQUEL_END;
}

enum sequel archive_sequel(const struct archive *archive, struct archive_file *segment, struct failure *why)
{
    bool sound = archive_verify(segment);
    *why = segment->fault;
    if (!segment->has_header || (!sound && segment->outcome != FRAMES_TORN))
        return SEQUEL_DAMAGE;
    const struct archive_file *next = archive_next_segment(archive, segment);
    if (!next)
        return sequel_of_last(archive, segment, why);
    if (!next->has_header) {
        *why = next->fault;
        return SEQUEL_DAMAGE;
    }

    uint64_t resumes = next->frames.header.position;
    bool consecutive = next->id.number == segment->id.number + 1;
    if (sound && consecutive && resumes == segment->end) {
        failure_set(why, "`appendonly no` left changes unlogged at position %" PRIu64, resumes);
        return next->frames.header.after_gap ? SEQUEL_GAP : SEQUEL_JOINED;
    }
    if (sound && stamps_find_drop(&archive->stamps, segment->end)) {
        failure_set(why, "the server dropped positions %" PRIu64 " to %" PRIu64 " between two backups",
                    segment->end, resumes);
        return SEQUEL_DROPPED;
    }
    if (!consecutive)
        return missing_after(segment, why);
    if (next->id.published)
        return cut_short(segment, resumes, why);
    /* It had not been synced, so the next one never came to count. */
    failure_set(why, "%s is torn at offset %" PRIu64 ", so %s does not count", segment->frames.name,
                segment->sound_size, next->frames.name);
    return SEQUEL_TORN;
}

struct pass pass_resume(struct archive_file *segment, uint64_t offset, uint64_t position)
{
    segment->frames.offset = offset;
    return (struct pass){segment, .records.input = BYTES(""), .end = position,
                         .stopped = !segment->has_header};
}

struct pass pass_start(struct archive_file *file)
{
    return pass_resume(file, FILE_HEADER_SIZE, file->kind == FILE_SEGMENT ? file->frames.header.position : 0);
}

static void stop(struct pass *pass, enum frames_outcome outcome)
{
    pass->stopped = true;
    pass->records.input = BYTES("");
    pass->file->outcome = outcome;
    pass->file->sound_size = pass->batch_offset;
    pass->file->end = pass->batch_position;
}

void pass_reject_batch(struct pass *pass, const char *cause)
{
    failure_set(&pass->file->fault, "%s cannot be loaded at offset %" PRIu64 ": %s", pass->file->frames.name,
                pass->batch_offset, cause);
    stop(pass, FRAMES_UNREADABLE);
}

/* Within the current batch. */
static bool read_record(struct pass *pass, struct record *record)
{
    enum record_outcome outcome = record_read(&pass->records, record);
    if (outcome == RECORD_MALFORMED)
        pass_reject_batch(pass, "a record is malformed, or of a kind that this release does not know");
    if (outcome == RECORD_READ && record->head.kind == RECORD_SNAPSHOT_END &&
        pass->file->kind == FILE_SNAPSHOT)
        pass->end = (uint64_t)record->head.numbers[0];
    return outcome == RECORD_READ;
}

bool pass_next_batch(struct pass *pass)
{
    struct archive_file *file = pass->file;
    /* Only its last record tells that a snapshot is whole. */
    for (struct record record; file->kind == FILE_SNAPSHOT && read_record(pass, &record);)
        ;
    bool judged = file->outcome != FRAMES_READ;
    if (pass->stopped || (judged && file->frames.offset >= file->sound_size))
        return false;

    pass->batch_offset = file->frames.offset;
    pass->batch_position = pass->records.position = pass->end;
    enum frames_outcome outcome = frame_reader_next(&file->frames, &pass->records.input, &file->fault);
    if (outcome == FRAMES_ENDED && file->kind == FILE_SNAPSHOT && pass->end == 0) {
        failure_set(&file->fault, "%s is cut short at offset %" PRIu64, file->frames.name,
                    file->frames.offset);
        outcome = FRAMES_TORN;
    }
    if (outcome != FRAMES_READ)
        stop(pass, outcome);
    else if (file->kind == FILE_SEGMENT)
        pass->end += pass->records.input.length;
    return !pass->stopped;
}

bool pass_next_record(struct pass *pass, struct record *record)
{
    while (!read_record(pass, record)) {
        if (!pass_next_batch(pass))
            return false;
    }
    return true;
}

void pass_finish(struct pass *pass)
{
    record_reader_clear(&pass->records);
    buffer_free(&pass->file->frames.window);
    buffer_free(&pass->file->frames.batch);
}
