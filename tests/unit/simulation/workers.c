/* The simulated clock and workers. */
#include "base/clock.h"
#include "base/random.h"
#include "base/worker.h"
#include "machine.h"
#include "persist/keeper.h"

static struct {
    enum {
        IDLE,
        WAITING,
        RUNNING,
        DONE
    } phase;
    void *job;
} workers[WORKER_COUNT];

/* Each look at the clock takes a microsecond, so a budget of time is a number of steps. */
int64_t clock_steady_ns(void)
{
    return machine.now_ns += 1000;
}

int64_t clock_unix_us(void)
{
    return 1700000000000000 + clock_steady_us();
}

static void run(enum worker worker)
{
    workers[worker].phase = RUNNING;
    keeper_run_job(worker, workers[worker].job);
    workers[worker].phase = DONE;
}

void machine_run_workers(unsigned odds)
{
    for (enum worker worker = 0; worker < WORKER_COUNT; worker++) {
        if (workers[worker].phase == WAITING && random_below(&machine.dice, odds) == 0)
            run(worker);
    }
}

void worker_start(enum worker worker, void *job)
{
    ASSERT(workers[worker].phase == IDLE);
    workers[worker].phase = WAITING;
    workers[worker].job = job;
}

bool worker_is_busy(enum worker worker)
{
    return workers[worker].phase != IDLE;
}

bool worker_collect(enum worker worker)
{
    if (workers[worker].phase != DONE)
        return false;
    workers[worker].phase = IDLE;
    return true;
}

void worker_await(enum worker worker)
{
    machine.now_ns += 1000000;
    if (workers[worker].phase == WAITING)
        run(worker);
}
