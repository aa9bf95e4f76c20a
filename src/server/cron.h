/* Runs the store's jobs when they are due. Command thread only.
 *
 * A run is a client like any other, at the far end of a socket pair: it is sent the job's command, and closed
 * after its reply. So rights, pauses, the log, cold rows and an upgrade all treat a job as they would its
 * creator. */
#pragma once

#include "commands/call.h"
#include "server/zones.h"

struct server;

enum {
    CRON_RUNS_AT_ONCE = 8,
    CRON_RESULT_SIZE = 256,
};

/* What this server alone knows of a job. */
struct cron_entry {
    uint64_t serial; /* the job's */
    struct schedule schedule;
    bool is_valid;
    int64_t after_ms; /* runs that were due until then are done with */
    int64_t next_ms;  /* 0 while it is yet to be worked out */
    bool is_asked;    /* by CRON RUN */

    int fd; /* of the run, or -1 */
    int64_t started_ms, duration_ms;
    size_t reply_length;
    char reply[CRON_RESULT_SIZE]; /* the start of it */

    uint64_t runs, failures, overruns;
    bool has_failed;
    char result[CRON_RESULT_SIZE];
};

struct cron {
    VECTOR(struct cron_entry) entries; /* one for each job, at the same index, as of `version` */
    uint64_t version;
    struct zones zones;
    size_t running, rotation;
    int64_t looked_ms, next_ms; /* until then there is nothing to do */
    uint64_t runs, failures;
};

/* Call once a turn, when no batch holds any client. */
void cron_advance(const struct call *outer);
void cron_close(struct cron *cron);

/* How long until it has something to do, or a second if that is longer. */
int64_t cron_rest_us(const struct server *server);

/* Gives each job its entry. */
void cron_catch_up(struct server *server);

/* Works out `next_ms` if need be. False if that has to wait for a time zone. */
bool cron_plan(struct cron *cron, struct cron_entry *entry, const struct cron_job *job);

bool cron_is_for_primary(const struct registry *registry, const struct cron_job *job);

void cron_add_info(const struct cron *cron, struct buffer *text);
