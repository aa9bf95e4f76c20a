/* The jobs of CRON, as data: they are logged, in snapshots and replicated as keys are, but no flush removes
 * them. The store does not know what they mean. Command thread only. */
#pragma once

#include "log/record.h"

struct store;

/* A job is these texts, and then its command. */
enum job_item {
    JOB_NAME,
    JOB_SCHEDULE,
    JOB_USER,
    JOB_COMMAND,
};

struct cron_job {
    uint64_t serial; /* changes when the job is replaced */
    unsigned database;
    bool is_admin;
    int64_t last_due_ms; /* of the last run that a primary began, or 0 */
    size_t size;         /* of the items, in bytes */
    size_t item_count;
    struct bytes items[];
};

struct cron_jobs {
    VECTOR(struct cron_job *) all; /* in the order of their serials */
    uint64_t version;              /* changes whenever one is added or removed */
    size_t bytes;
};

/* NULL if there is none. */
struct cron_job *jobs_find(const struct store *store, struct bytes name);

/* Adds a job, in place of any with its name. */
void jobs_put(struct store *store, unsigned database, bool is_admin, const struct bytes items[],
              size_t count);
void jobs_remove(struct store *store, struct cron_job *job);
void jobs_note_run(struct store *store, struct cron_job *job, int64_t due_ms);

/* The rest is private to the store. */

void jobs_write(const struct cron_jobs *jobs, struct record_writer *records);
MUST_USE bool jobs_apply(struct store *store, const struct record_head *head, const struct bytes items[],
                         size_t count);
void jobs_clear(struct cron_jobs *jobs);

static inline bool record_is_of_job(enum record_kind kind)
{
    return kind == RECORD_CRON_SET || kind == RECORD_CRON_DELETE || kind == RECORD_CRON_RUN;
}
