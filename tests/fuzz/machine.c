/* A clock that moves when it is read, workers that do their jobs at once, and secrets that repeat. */
#include "base/clock.h"
#include "base/random.h"
#include "base/worker.h"
#include "fuzz.h"
#include "store/training.h"
#include "table/merge.h"
#include "table/page_reader.h"

static struct {
    int64_t now_ns;
    uint64_t dice;
} machine;

static bool has_result[WORKER_COUNT];

void machine_restart(void)
{
    machine.now_ns = 1000000000;
    machine.dice = 0;
}

void machine_sleep(int64_t duration_ms)
{
    machine.now_ns += duration_ms * 1000000;
}

int64_t clock_steady_ns(void)
{
    return machine.now_ns += 5000;
}

int64_t clock_unix_us(void)
{
    return 1700000000000000 + machine.now_ns / 1000;
}

void make_secret(char *to, size_t size) __asm__("__wrap_arc4random_buf");
void make_secret(char *to, size_t size)
{
    while (size-- > 0)
        *to++ = (char)random_next(&machine.dice);
}

void worker_start(enum worker worker, void *job)
{
    ASSERT(!has_result[worker]);
    has_result[worker] = true;
    if (worker == WORKER_SPILL) {
        merge_job_run(job);
    } else if (worker == WORKER_TRAIN) {
        training_job_run(job);
    } else {
        ASSERT(worker == WORKER_COLD_READ || worker == WORKER_COLD_SCAN);
        read_job_run(job);
    }
}

bool worker_is_busy(enum worker worker)
{
    return has_result[worker];
}

bool worker_collect(enum worker worker)
{
    bool had_result = has_result[worker];
    has_result[worker] = false;
    return had_result;
}

void worker_await(enum worker worker)
{
    (void)worker;
}
