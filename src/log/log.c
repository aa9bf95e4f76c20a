#include "log/log.h"

#include "base/clock.h"
#include "base/disk.h"
#include "base/notice.h"
#include "base/random.h"
#include "base/worker.h"

#include <errno.h>

enum {
    /* Half the promised second, which leaves the other half to the timer and the disk. */
    SYNC_DELAY_MS = 500,
    RETRY_MS = 200,
    /* Reserved beyond what is admitted, for frames, and for records that are longer than their estimate. */
    MARGIN_BYTES = 32 * 1024,
    RESERVE_BYTES = 2 * 1024 * 1024,
    /* Writes wait while this much has not reached the write worker. */
    BACKLOG_BYTES = 32 * 1024 * 1024,
    /* The file is told how much of it is synced only this often, so that a sync for each write adds little.
     */
    NOTE_STEP_BYTES = 4096,
    /* Takes about as long to write as a worker takes to wake. */
    BRIEF_WRITE_BYTES = 32 * 1024,
    KEPT_BUFFER_BYTES = 128 * 1024,
    /* Bounds what has to be read, or sent to a replica, before a position that has no reset of its own. */
    RESET_STEP_BYTES = 4 * 1024 * 1024,
};

bool log_create(int folder, struct failure *failure)
{
    struct sync_job job = {.folder = folder, .segments = {NO_SEGMENT}};
    struct file_header header = {
        .history = random_secret() | 1, .sequence = 1, .time_ms = clock_unix_ms(), .salt = random_secret()};
    job.error = segment_create(&job.segments[1], folder, &header);
    if (!job.error)
        sync_job_run(&job);
    segment_close(&job.segments[1]);
    return !job.error ||
           failure_set_errno(failure, job.error, "the log cannot be created in the data folder");
}

static uint64_t reserve_for(uint64_t bytes)
{
    return frames_size(bytes) + bytes / 1024 + 2 * (uint64_t)MARGIN_BYTES;
}

static void update_admitted(struct log *log)
{
    const struct segment *segment = &log->current;
    uint64_t reserved = MAX(segment->reserved_size, segment->file.size) - segment->file.size;
    uint64_t overhead = frames_size(reserved) - reserved + MARGIN_BYTES;
    uint64_t backlog = MAX(BACKLOG_BYTES, log->records.output.length == 0 ? reserved : 0);
    if (log->mode != LOG_ON)
        log->admitted = UINT64_MAX;
    else if (log_error(log) || reserved < overhead)
        log->admitted = 0;
    else
        log->admitted = MIN(log->written + reserved - overhead, log->handed + backlog);
}

enum status log_ask_for_room(struct log *log, uint64_t bytes)
{
    if (log_error(log) || (log->space_error && reserve_for(bytes) >= log->refused_bytes))
        return STATUS_LOG_FAILED;
    log->needed_bytes = MAX(log->needed_bytes, reserve_for(bytes));
    return STATUS_NOT_YET;
}

/* Tells the operator when a kind of trouble starts and when it ends. */
static void set_error(int *current, int error, const char *activity)
{
    if (error && !*current)
        notice(NOTICE_WARNING, "%s failed: %s. Writes are refused until it works.", activity,
               strerror(error));
    if (!error && *current)
        notice(NOTICE_WARNING, "%s works again.", activity);
    *current = error;
}

static void finish_roll(struct log *log, int64_t now_ms)
{
    const struct write_job *job = &log->write_job;
    if (job->roll_error) {
        notice(NOTICE_VERBOSE, "A new log segment cannot be created: %s", strerror(job->roll_error));
        log->retry_roll_ms = now_ms + 5 * (int64_t)RETRY_MS;
    } else {
        log->previous = log->current;
        log->current = job->next;
        log->context_ends_at = job->next_header.position;
    }
    if (job->next_header.after_gap && log->mode == LOG_RESUMING) {
        log->mode = job->roll_error ? LOG_OFF : LOG_ON;
        log->resume_error = job->roll_error;
    }
}

static void finish_write(struct log *log, int64_t now_ms)
{
    struct write_job *job = &log->write_job;
    set_error(&log->write_error, job->write_error, "Writing the log");
    if (job->write_error) {
        log->retry_write_ms = now_ms + RETRY_MS;
        return;
    }

    if (log->written == MAX(log->synced, log->syncing))
        log->unsynced_since_ms = now_ms;
    log->written = log->handed;
    log->current.file = job->segment.file;
    log->current.reserved_size = job->segment.reserved_size;
    if (job->rolls)
        finish_roll(log, now_ms);
    if (job->reserve_error || job->needed_bytes >= log->refused_bytes) {
        set_error(&log->space_error, job->reserve_error, "Reserving disk space for the log");
        log->refused_bytes = job->reserve_error ? job->needed_bytes : 0;
        log->retry_space_ms = now_ms + RETRY_MS;
    }
    job->batch.length = 0;
}

/* Until then its next records may yet come from another log, and need the context that this one ends with. */
static bool has_own_epoch(const struct log *log)
{
    return !log->follows && !log->records.owed_epoch.id;
}

static bool roll_is_due(const struct log *log, int64_t now_ms)
{
    if (log->previous.file.fd >= 0 || log->sync_error)
        return false;
    uint64_t size = log->current.file.size + log->records.output.length;
    return log->mode == LOG_RESUMING ||
           (size >= (uint64_t)log->settings->log_segment_size && now_ms >= log->retry_roll_ms &&
            (has_own_epoch(log) || log->reset_waits));
}

struct write_job *log_prepare_write(struct log *log, int64_t now_ms)
{
    struct write_job *job = &log->write_job;
    if (log->write_error) {
        /* What a failed sync has rescued belongs to the segments as they are now. */
        job->rolls &= !log->sync_error;
        return now_ms >= log->retry_write_ms ? job : NULL;
    }
    bool probes = log->space_error && now_ms >= log->retry_space_ms;
    job->rolls = roll_is_due(log, now_ms);
    job->writes = log->records.output.length > 0;
    if (job->rolls || log->reset_waits ||
        (!log->follows && log_end(log) - log->reset_at >= RESET_STEP_BYTES)) {
        record_reset(&log->records);
        log->reset_at = log_end(log);
        log->reset_waits = false;
    }
    if (!job->writes && !job->rolls && !probes && !log->needed_bytes)
        return NULL;

    struct buffer spare = job->batch;
    job->batch = log->records.output;
    log->records.output = spare;
    log->handed += job->batch.length;
    job->folder = log->folder;
    job->segment = log->current;
    if (log->current.synced_size >= log->current.file.noted_size + NOTE_STEP_BYTES)
        job->segment.file.size_to_note = log->current.synced_size;
    job->needed_bytes = MAX(log->needed_bytes, probes ? log->refused_bytes : 0);
    job->wanted_bytes = RESERVE_BYTES + 4 * MIN(job->batch.length, BACKLOG_BYTES);
    log->needed_bytes = 0;
    if (job->rolls)
        job->next_header =
            (struct file_header){log->history,    log->current.name.number + 1, log->handed, clock_unix_ms(),
                                 random_secret(), log->mode == LOG_RESUMING};
    return job;
}

/* A write to a file that is being synced is the likeliest to stall. */
bool log_has_brief_write(const struct log *log)
{
    return log->records.output.length > 0 && log->records.output.length <= BRIEF_WRITE_BYTES &&
           !log_error(log) && !worker_is_busy(WORKER_LOG_WRITE) && !worker_is_busy(WORKER_LOG_SYNC);
}

static void finish_sync(struct log *log, int64_t now_ms)
{
    const struct sync_job *job = &log->sync_job;
    /* The log may have rolled meanwhile. */
    struct segment *open[] = {&log->previous, &log->current};
    for (size_t i = 0; i < 4; i++) {
        const struct segment *result = &job->segments[i / 2];
        if (result->file.fd >= 0 && result->file.fd == open[i % 2]->file.fd) {
            open[i % 2]->synced_size = result->synced_size;
            open[i % 2]->name = result->name;
        }
    }

    log->retry_sync_ms = log->sync_error ? now_ms + RETRY_MS : now_ms;
    if (job->error == EBADMSG && log->sync_error != EBADMSG)
        notice(NOTICE_WARNING, "The kernel has dropped log pages that it failed to sync. Only memory holds "
                               "those writes: export what matters, and restart.");
    set_error(&log->sync_error, job->error, "Syncing the log");
    if (job->error)
        return;
    log->synced = log->syncing;
    if (job->segments[0].file.fd >= 0)
        segment_close(&log->previous);
}

static bool sync_is_due(const struct log *log, int64_t now_ms)
{
    /* A retry has to cover every write that went before the failure was known. */
    if (log->sync_error)
        return now_ms >= log->retry_sync_ms && !worker_is_busy(WORKER_LOG_WRITE);
    if (log->previous.file.fd >= 0)
        return true;
    enum fsync_policy policy = log->settings->appendfsync;
    return log->synced < log->written &&
           (policy == FSYNC_ALWAYS || (log->synced < log->sync_wanted && log->written >= log->sync_wanted) ||
            (policy == FSYNC_EVERYSEC && now_ms - log->unsynced_since_ms >= SYNC_DELAY_MS));
}

static void prepare_sync(struct log *log)
{
    struct sync_job *job = &log->sync_job;
    job->folder = log->folder;
    job->segments[0] = log->previous;
    job->segments[1] = log->current;
    job->rewrites = log->sync_error != 0;
    log->syncing = log->written;
}

bool log_advance(struct log *log, int64_t now_ms)
{
    bool wrote = worker_collect(WORKER_LOG_WRITE), synced = worker_collect(WORKER_LOG_SYNC);
    if (wrote)
        finish_write(log, now_ms);
    if (synced)
        finish_sync(log, now_ms);
    uint64_t kept = log->settings->appendfsync == FSYNC_ALWAYS ? log->synced : log->written;
    log->settled = MAX(log->settled, MIN(kept, log->replicated));

    if (!worker_is_busy(WORKER_LOG_SYNC) && sync_is_due(log, now_ms)) {
        prepare_sync(log);
        worker_start(WORKER_LOG_SYNC, &log->sync_job);
    }
    if (!worker_is_busy(WORKER_LOG_WRITE) && log_prepare_write(log, now_ms))
        worker_start(WORKER_LOG_WRITE, &log->write_job);
    update_admitted(log);
    return wrote || synced;
}

/* The newest go first, so that a crash meanwhile leaves no hole. */
static int remove_after(const struct log_reader *reader)
{
    int error = 0;
    for (size_t i = reader->segments.count; !error && i > reader->next_index; i--) {
        struct data_file file = reader->segments.items[i - 1];
        error = file.published ? folder_move_mark(reader->folder, file.number - 1) : 0;
        error = error ? error : disk_sync_folder(reader->folder);
        error = error ? error : folder_remove(reader->folder, FILE_SEGMENT, file);
    }
    /* Also makes good whatever the last process renamed or removed, and did not live to sync. */
    return error ? error : disk_sync_folder(reader->folder);
}

/* The segment before an unpublished one may not be synced either. */
static int open_previous(struct log *log, const struct log_reader *reader)
{
    if (reader->segment.published || reader->next_index < 2)
        return 0;
    char name[FILE_NAME_SIZE];
    struct disk_facts facts;
    log->previous.name = reader->segments.items[reader->next_index - 2];
    int error = disk_describe(log->folder, folder_file_name(name, FILE_SEGMENT, log->previous.name), &facts);
    if (error)
        return error;
    log->previous.file.size = facts.size;
    return disk_open(log->folder, name, DISK_UPDATE, &log->previous.file.fd);
}

bool log_open(struct log *log, struct log_reader *reader, const struct settings *settings,
              struct failure *failure)
{
    const struct frame_reader *file = &reader->file;
    uint64_t end = reader->end_position, size = file->offset;
    *log = (struct log){
        .handed = end,
        .written = end,
        .settled = end,
        .replicated = UINT64_MAX,
        .opened_at = end,
        .reset_at = end,
        .context_ends_at = file->header.position,
        .lineage = reader->lineage,
        .mode = LOG_ON,
        .history = file->header.history,
        .settings = settings,
        .folder = reader->folder,
        .current = {{-1, file->header.salt, size}, reader->segment, size, MIN(file->noted_size, size)},
        .previous = NO_SEGMENT};
    int error = remove_after(reader);
    error = error ? error : open_previous(log, reader);
    error = error ? error : disk_open(log->folder, file->name, DISK_UPDATE, &log->current.file.fd);
    if (!error && size < file->size)
        error = disk_truncate(log->current.file.fd, size);
    if (error) {
        segment_close(&log->previous);
        segment_close(&log->current);
        return failure_set_errno(failure, error, "%s cannot be opened for writing", file->name);
    }

    /* What was replayed must be synced before anything is built on it, and the last process may have died
     * just after a sync that failed. If this one fails, reads are served while it is tried again. */
    prepare_sync(log);
    log->sync_job.rewrites = true;
    sync_job_run(&log->sync_job);
    finish_sync(log, 0);
    /* Nor may it have lived to do this. The log is sound without it. */
    if (!log->sync_error && folder_move_mark(log->folder, log->current.name.number) != 0)
        notice(NOTICE_VERBOSE, "The mark of the newest log segment could not be written.");
    log->context = reader->records;
    log->context.lineage = &log->lineage;
    reader->records = (struct record_reader){0};
    log_lead(log);
    return true;
}

static int write_the_rest(struct log *log)
{
    struct frame_writer *file = &log->current.file;
    struct write_job *job = &log->write_job;
    int error = log->write_error ? frame_writer_add(file, buffer_bytes(&job->batch), &job->scratch) : 0;
    if (!error && log->records.output.length > 0)
        error = frame_writer_add(file, buffer_bytes(&log->records.output), &job->scratch);
    return error;
}

/* Ends a log that is synced with an empty batch that says so, so that no damage to it can pass for the work
 * of a crash, and gives back the reserve. The log is whole without either. */
static void seal(struct log *log)
{
    struct frame_writer *file = &log->current.file;
    int error =
        log_end(log) > log->opened_at ? frame_writer_add(file, BYTES(""), &log->write_job.scratch) : 0;
    if (disk_truncate(file->fd, file->size) != 0 || disk_sync(file->fd) != 0 || error)
        notice(NOTICE_VERBOSE, "The log is whole, but its closing mark could not be written.");
}

int log_close(struct log *log)
{
    worker_await(WORKER_LOG_WRITE);
    worker_await(WORKER_LOG_SYNC);
    if (worker_collect(WORKER_LOG_WRITE))
        finish_write(log, 0);
    if (worker_collect(WORKER_LOG_SYNC))
        finish_sync(log, 0);

    int error = write_the_rest(log);
    prepare_sync(log);
    sync_job_run(&log->sync_job);
    if (!error && !log->sync_job.error)
        seal(log);

    segment_close(&log->previous);
    segment_close(&log->current);
    record_writer_free(&log->records);
    record_reader_clear(&log->context);
    buffer_free(&log->write_job.batch);
    buffer_free(&log->write_job.scratch);
    buffer_free(&log->sync_job.rescued[0]);
    buffer_free(&log->sync_job.rescued[1]);
    return error ? error : log->sync_job.error;
}

void log_request_sync(struct log *log)
{
    log->sync_wanted = log_end(log);
}

/* Of those in the lineage. */
static size_t begun_epochs(const struct log *log)
{
    return log->lineage.count - (log->records.owed_epoch.id != 0);
}

struct log_start log_mark(struct log *log)
{
    struct log_start start = {log->current.name.number, log_end(log), log->history};
    /* A log with no epoch shares nothing with any other, and a snapshot cannot end at position 0. */
    bool borrows_epoch = log->follows && begun_epochs(log) == 0;
    if (borrows_epoch)
        log_lead(log);
    if (has_own_epoch(log) || begun_epochs(log) == 0) {
        record_reset(&log->records);
        record_write(&log->records, &(struct record_head){RECORD_SNAPSHOT_START}, NULL, 0);
        record_end_group(&log->records);
    }
    if (borrows_epoch)
        log_follow(log);
    return start;
}

void log_describe_lineage(const struct log *log, struct record_writer *records)
{
    for (size_t i = 0; i < begun_epochs(log); i++)
        record_write_epoch(records, log->lineage.epochs[i]);
}

void log_lead(struct log *log)
{
    log->lineage.count = begun_epochs(log);
    log->follows = log->reset_waits = false;
    log->records.owed_epoch = (struct epoch){random_secret() | (uint64_t)1 << 63, log_end(log)};
    lineage_add(&log->lineage, log->records.owed_epoch);
    record_reset(&log->records);
}

void log_follow(struct log *log)
{
    if (has_own_epoch(log))
        log->context_ends_at = log_end(log);
    log->lineage.count = begun_epochs(log);
    log->records.owed_epoch.id = 0;
    log->follows = true;
    log->replicated = UINT64_MAX;
    log->reset_at = 0;
    record_end_group(&log->records);
}

enum status log_admit_copy(struct log *log, struct bytes records)
{
    if (!record_starts_anew(records))
        return log->context_ends_at == log_end(log) ? STATUS_NOT_FOUND : log_admit(log, records.length);
    log->reset_waits = log->reset_at != log_end(log);
    return log->reset_waits && !log_error(log) ? STATUS_NOT_YET : log_admit(log, records.length);
}

void log_add_group(struct log *log, struct bytes records)
{
    ASSERT(has_own_epoch(log) && log->mode == LOG_ON);
    record_end_group(&log->records);
    buffer_append(&log->records.output, records);
    record_reset(&log->records);
}

void log_turn_off(struct log *log)
{
    log->mode = LOG_OFF;
    log->lineage.count = 0;
    log->records.owed_epoch.id = 0;
    if (!log->follows)
        log_lead(log);
    log_request_sync(log);
    update_admitted(log);
}

void log_turn_on(struct log *log)
{
    if (log->mode == LOG_OFF)
        log->mode = LOG_RESUMING;
}

static void trim(struct buffer *buffer)
{
    if (buffer->length == 0 && buffer->capacity > KEPT_BUFFER_BYTES)
        buffer_free(buffer);
}

void log_trim(struct log *log)
{
    trim(&log->records.output);
    if (!worker_is_busy(WORKER_LOG_WRITE))
        trim(&log->write_job.batch);
}

void log_trim_if_quiet(struct log *log)
{
    if (log_end(log) - log->looked_at <= log_buffer_bytes(log))
        log_trim(log);
    log->looked_at = log_end(log);
}
