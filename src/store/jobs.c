#include "store/jobs.h"

#include "store/change.h"

struct cron_job *jobs_find(const struct store *store, struct bytes name)
{
    for (size_t i = 0; i < store->jobs.all.count; i++) {
        if (bytes_equal(store->jobs.all.items[i]->items[JOB_NAME], name))
            return store->jobs.all.items[i];
    }
    return NULL;
}

static void drop(struct cron_jobs *jobs, struct cron_job *job)
{
    size_t index = 0;
    while (jobs->all.items[index] != job)
        index++;
    VECTOR_REMOVE(&jobs->all, index);
    jobs->bytes -= job->size;
    jobs->version++;
    memory_free(job);
}

static void write_job(struct record_writer *records, const struct cron_job *job)
{
    record_write(
        records,
        &(struct record_head){RECORD_CRON_SET, job->database, .numbers = {job->is_admin, job->last_due_ms}},
        job->items, job->item_count);
}

static struct cron_job *put(struct store *store, unsigned database, bool is_admin, const struct bytes items[],
                            size_t count)
{
    struct cron_jobs *jobs = &store->jobs;
    struct cron_job *job = jobs_find(store, items[JOB_NAME]);
    if (job)
        drop(jobs, job);

    size_t size = count * sizeof(struct bytes);
    for (size_t i = 0; i < count; i++)
        size += items[i].length;
    job = memory_allocate(sizeof *job + size);
    *job = (struct cron_job){++jobs->version, database, is_admin, 0, size, count};
    char *end = (char *)(job->items + count);
    for (size_t i = 0; i < count; i++) {
        job->items[i] = (struct bytes){end, items[i].length};
        end = bytes_copy(end, items[i]);
    }
    VECTOR_PUSH(&jobs->all, job);
    jobs->bytes += size;
    return job;
}

void jobs_put(struct store *store, unsigned database, bool is_admin, const struct bytes items[], size_t count)
{
    struct cron_job *job = put(store, database, is_admin, items, count);
    if (store->records)
        write_job(store->records, job);
    change_announce_all(store);
}

void jobs_remove(struct store *store, struct cron_job *job)
{
    change_log(store, &(struct record_head){RECORD_CRON_DELETE}, &job->items[JOB_NAME], 1);
    drop(&store->jobs, job);
    change_announce_all(store);
}

/* No reply depends on this, so none is held up for it. */
void jobs_note_run(struct store *store, struct cron_job *job, int64_t due_ms)
{
    job->last_due_ms = due_ms;
    change_log(store, &(struct record_head){RECORD_CRON_RUN, .numbers = {due_ms}}, &job->items[JOB_NAME], 1);
    store->changes++;
}

void jobs_write(const struct cron_jobs *jobs, struct record_writer *records)
{
    for (size_t i = 0; i < jobs->all.count; i++)
        write_job(records, jobs->all.items[i]);
}

bool jobs_apply(struct store *store, const struct record_head *head, const struct bytes items[], size_t count)
{
    if (head->kind == RECORD_CRON_SET) {
        if (count <= JOB_COMMAND)
            return false;
        put(store, head->database, head->numbers[0], items, count)->last_due_ms = head->numbers[1];
        change_announce_all(store);
        return true;
    }
    struct cron_job *job = jobs_find(store, items[JOB_NAME]);
    if (job && head->kind == RECORD_CRON_DELETE)
        jobs_remove(store, job);
    else if (job)
        jobs_note_run(store, job, head->numbers[0]);
    return true;
}

void jobs_clear(struct cron_jobs *jobs)
{
    while (jobs->all.count > 0)
        drop(jobs, jobs->all.items[0]);
    VECTOR_FREE(&jobs->all);
}
