#include "persist/snapshot.h"

#include "base/clock.h"
#include "base/disk.h"
#include "base/random.h"
#include "base/worker.h"

#include <errno.h>

enum {
    /* Small, so that neither a write's time on a shared core nor its size on the disk is felt. */
    MAX_BATCH_BYTES = 128 * 1024,
    BATCHES_A_SECOND = 50,
    /* How much of the pace may be made up after falling behind it. */
    CATCH_UP_NS = 40 * 1000 * 1000,
};

static int write_batch(struct snapshot_job *job)
{
    char name[FILE_NAME_SIZE];
    folder_file_name(name, FILE_SNAPSHOT, (struct data_file){job->header.position, false});
    int error = job->file.fd < 0
                    ? frame_writer_create(&job->file, job->folder, name, FILE_SNAPSHOT, &job->header)
                    : 0;
    uint64_t start = job->file.size;
    error = error ? error : frame_writer_add(&job->file, buffer_bytes(&job->batch), &job->scratch);

    /* Whole megabytes are sent on to the disk as they fill, so that the final sync finds almost nothing to
     * do. */
    uint64_t from = start / MIB * MIB, to = job->file.size / MIB * MIB;
    return error || from == to ? error : disk_flush(job->file.fd, from, to - from);
}

void snapshot_job_run(struct snapshot_job *job)
{
    if (job->action == SNAPSHOT_JOB_WRITE) {
        job->error = write_batch(job);
        return;
    }
    bool publishes = job->action == SNAPSHOT_JOB_PUBLISH;
    job->error = publishes ? disk_sync(job->file.fd) : 0;
    if (publishes && !job->error)
        job->error = folder_publish(job->folder, FILE_SNAPSHOT, job->header.position);
    if (job->file.fd >= 0 && (!publishes || job->error))
        folder_remove(job->folder, FILE_SNAPSHOT, (struct data_file){job->header.position, false});
    if (job->file.fd >= 0)
        disk_close(job->file.fd);
    job->file.fd = -1;
}

void snapshot_start(struct snapshot *snapshot, struct log *log)
{
    ASSERT(snapshot->phase == SNAPSHOT_IDLE);
    *snapshot = (struct snapshot){.phase = SNAPSHOT_STARTING, .job = {.folder = log->folder, .file.fd = -1}};
    log_turn_on(log);
}

static void give_up(struct snapshot *snapshot, struct store *store, int error)
{
    dump_stop(&snapshot->dump, store);
    snapshot->phase = SNAPSHOT_DISCARDING;
    snapshot->error = error;
}

bool snapshot_cancel(struct snapshot *snapshot, struct store *store)
{
    bool in_time = snapshot->phase != SNAPSHOT_IDLE && snapshot->phase < SNAPSHOT_PUBLISHING;
    if (in_time)
        give_up(snapshot, store, ECANCELED);
    return in_time;
}

static void collect(struct snapshot *snapshot, struct store *store)
{
    struct snapshot_job *job = &snapshot->job;
    snapshot->facts.bytes = job->file.size;
    job->batch.length = 0;
    if (job->action == SNAPSHOT_JOB_WRITE) {
        if (job->error && snapshot->phase != SNAPSHOT_DISCARDING)
            give_up(snapshot, store, job->error);
        return;
    }
    if (job->action == SNAPSHOT_JOB_PUBLISH)
        snapshot->error = job->error;
    record_writer_free(&snapshot->records);
    buffer_free(&job->batch);
    buffer_free(&job->scratch);
    snapshot->phase = SNAPSHOT_IDLE;
}

static void begin_walk(struct snapshot *snapshot, struct store *store)
{
    struct log *log = store->log;
    enum status room = log->mode == LOG_ON ? log_admit(log, 64) : STATUS_NOT_YET;
    if (log->mode == LOG_OFF || room == STATUS_LOG_FAILED || log_error(log))
        give_up(snapshot, store, log_refusal(log) ? log_refusal(log) : log->resume_error);
    if (room != STATUS_OK)
        return;

    struct log_start start = log_mark(log);
    snapshot->job.header =
        (struct file_header){start.history, start.sequence, start.position, store->now_ms, random_secret()};
    snapshot->facts = (struct snapshot_facts){.position = start.position, .time_ms = store->now_ms};
    snapshot->records.now_ms = store->now_ms;
    snapshot->paced_until_ns = clock_steady_ns();
    snapshot->phase = SNAPSHOT_WALKING;
    log_describe_lineage(log, &snapshot->records);
    dump_start(&snapshot->dump, store, &snapshot->records);
}

static void end_walk(struct snapshot *snapshot, struct store *store)
{
    dump_stop(&snapshot->dump, store);
    snapshot->facts.records = snapshot->dump.keys;
    snapshot->facts.end = log_end(store->log);
    record_write(&snapshot->records,
                 &(struct record_head){RECORD_SNAPSHOT_END, .numbers = {(int64_t)snapshot->facts.end}}, NULL,
                 0);
    log_request_sync(store->log);
    snapshot->phase = SNAPSHOT_SETTLING;
}

static void walk(struct snapshot *snapshot, struct store *store, size_t batch_bytes, int64_t budget_us)
{
    const struct buffer *output = &snapshot->records.output;
    size_t start = output->length;
    for (int64_t end_us = clock_steady_us() + budget_us;
         output->length < batch_bytes && clock_steady_us() < end_us;) {
        bool more = dump_step(&snapshot->dump, store, &snapshot->records);
        if (snapshot->dump.spoiled)
            give_up(snapshot, store, EIO);
        else if (!more)
            end_walk(snapshot, store);
        if (snapshot->phase != SNAPSHOT_WALKING)
            break;
    }
    snapshot->produced_bytes += output->length - start;
}

/* Returns the microseconds until the pace allows it, or 0 if the batch has gone. */
static int64_t hand_over(struct snapshot *snapshot, uint64_t rate)
{
    struct buffer *output = &snapshot->records.output;
    int64_t now_ns = clock_steady_ns(),
            cost_ns = rate ? (int64_t)((double)frames_size(output->length) * 1e9 / (double)rate) : 0;
    int64_t due_ns = snapshot->paced_until_ns + cost_ns;
    if (due_ns > now_ns)
        return (due_ns - now_ns) / 1000 + 1;
    snapshot->paced_until_ns = MAX(due_ns, now_ns - CATCH_UP_NS);

    struct buffer spare = snapshot->job.batch;
    snapshot->job.batch = *output;
    *output = spare;
    worker_start(WORKER_SNAPSHOT, &snapshot->job);
    return 0;
}

int64_t snapshot_advance(struct snapshot *snapshot, struct store *store, uint64_t rate, int64_t budget_us)
{
    if (worker_collect(WORKER_SNAPSHOT))
        collect(snapshot, store);
    if (snapshot->phase == SNAPSHOT_STARTING)
        begin_walk(snapshot, store);
    if (snapshot->phase == SNAPSHOT_SETTLING && log_error(store->log))
        give_up(snapshot, store, log_error(store->log));

    const struct buffer *output = &snapshot->records.output;
    size_t batch_bytes = rate ? MIN(rate / BATCHES_A_SECOND + 1, MAX_BATCH_BYTES) : MAX_BATCH_BYTES;
    if (snapshot->phase == SNAPSHOT_WALKING)
        walk(snapshot, store, batch_bytes, budget_us);
    if (snapshot->phase == SNAPSHOT_WALKING && output->length < batch_bytes)
        return 0;
    if (snapshot->phase <= SNAPSHOT_STARTING || worker_is_busy(WORKER_SNAPSHOT))
        return SNAPSHOT_AWAITS_WORKER;
    if (snapshot->phase != SNAPSHOT_DISCARDING && output->length > 0)
        return hand_over(snapshot, rate);

    if (snapshot->phase == SNAPSHOT_DISCARDING || store->log->synced >= snapshot->facts.end) {
        bool publishes = snapshot->phase == SNAPSHOT_SETTLING;
        snapshot->phase = publishes ? SNAPSHOT_PUBLISHING : SNAPSHOT_DISCARDING;
        snapshot->job.action = publishes ? SNAPSHOT_JOB_PUBLISH : SNAPSHOT_JOB_DISCARD;
        worker_start(WORKER_SNAPSHOT, &snapshot->job);
    }
    return SNAPSHOT_AWAITS_WORKER;
}

uint64_t snapshot_bytes_left(const struct snapshot *snapshot)
{
    uint64_t total = dump_total_bytes(), covered = snapshot->dump.covered_bytes;
    if (snapshot->phase > SNAPSHOT_WALKING)
        return snapshot->records.output.length;
    if (snapshot->phase < SNAPSHOT_WALKING || covered < 64 * KIB)
        return total;
    /* The rest is taken to shrink in the writing as the first part did. */
    double left = (double)(total - MIN(total, covered)) * (double)snapshot->produced_bytes / (double)covered;
    return (uint64_t)left + snapshot->records.output.length;
}
