#include "server/deputy.h"

#include "base/clock.h"
#include "server/loop.h"

#include <sys/eventfd.h>
#include <unistd.h>

enum {
    LOOK_US = 1000,
    DISTRUST_US = 1000 * 1000,
};

static bool change_count(struct deputy *deputy, uint_fast64_t from, uint_fast64_t to)
{
    return atomic_compare_exchange_strong(&deputy->count, &from, to);
}

void deputy_job_run(struct server *server)
{
    struct deputy *deputy = &server->deputy;
    uint_fast64_t count = deputy->count;
    for (; count != 0; count = deputy->count) {
        usleep(LOOK_US);
        if (change_count(deputy, count, 0))
            break;
    }
    if (count % 2 == 0)
        return;
    deputy->stands_in = true;
    deputy->takeovers++;
    loop_stand_in(server, deputy->batch);
    deputy->stands_in = false;
    sem_post(&deputy->has_left);
}

/* Returns false if the last one has yet to leave. */
static bool summon(struct server *server)
{
    struct deputy *deputy = &server->deputy;
    if (worker_is_busy(WORKER_DEPUTY) && !worker_collect(WORKER_DEPUTY))
        return false;
    sem_init(&deputy->has_left, 0, 0);
    deputy->is_recalled = false;
    deputy->count = 2;
    worker_start(WORKER_DEPUTY, server);
    return true;
}

static void take_back(struct deputy *deputy)
{
    deputy->is_recalled = true;
    eventfd_write(worker_signal_fd(), 1);
    while (sem_wait(&deputy->has_left) != 0)
        ;
    deputy->next_write_us = clock_steady_us() + DISTRUST_US;
}

bool deputy_write_log(struct server *server, struct batch *batch, int64_t now_us)
{
    struct deputy *deputy = &server->deputy;
    struct log *log = server->instance.store->log;
    if (!log || !log_has_brief_write(log) || deputy->stands_in || now_us < deputy->next_write_us ||
        keeper_is_saving(&server->keeper) || (deputy->count == 0 && !summon(server)))
        return true;

    struct write_job *job = log_prepare_write(log, now_us / 1000);
    uint_fast64_t count = deputy->count;
    deputy->batch = batch;
    worker_mark(WORKER_LOG_WRITE, WORKER_IS_RUNNING);
    if (count == 0 || !change_count(deputy, count, count + 1)) {
        /* It has just gone. */
        worker_mark(WORKER_LOG_WRITE, WORKER_IS_IDLE);
        worker_start(WORKER_LOG_WRITE, job);
        return true;
    }
    write_job_run(job);
    worker_mark(WORKER_LOG_WRITE, WORKER_IS_DONE);
    if (change_count(deputy, count + 1, count + 2))
        return true;
    take_back(deputy);
    return false;
}

void deputy_dismiss(struct deputy *deputy)
{
    deputy->count = 0;
}
