#include "host/worker.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

struct thread {
    sem_t wake;
    void *code, *job;
    _Atomic enum worker_phase phase;
    bool exists;
};

static struct thread threads[WORKER_COUNT];
static struct job_runner job_runner;
static int signal_fd = -1;

void worker_mark(enum worker worker, enum worker_phase phase)
{
    atomic_store_explicit(&threads[worker].phase, phase, memory_order_release);
}

static void *run_thread(void *argument)
{
    struct thread *thread = argument;
    enum worker worker = (enum worker)(thread - threads);
    /* Training, and removing a large file, take a while, which clients on the same core should not wait for.
     */
    if (worker == WORKER_RETENTION || worker == WORKER_TRAIN)
        setpriority(PRIO_PROCESS, (id_t)gettid(), getpriority(PRIO_PROCESS, 0) + 10);
    for (;;) {
        if (sem_wait(&thread->wake) != 0)
            continue;
        job_runner.run(thread->code, worker, thread->job);
        worker_mark(worker, WORKER_IS_DONE);
        eventfd_write(signal_fd, 1);
    }
    return NULL;
}

static void create_thread(enum worker worker)
{
    static const char *const names[] = {
#define X(name, text) text,
        WORKER_LIST(X)
#undef X
    };

    struct thread *thread = &threads[worker];
    worker_signal_fd();
    sem_init(&thread->wake, 0, 0);
    pthread_t handle;
    int error = pthread_create(&handle, NULL, run_thread, thread);
    ASSERT(error == 0);
    pthread_setname_np(handle, names[MIN(worker, WORKER_IO)]);
    pthread_detach(handle);
    thread->exists = true;
}

static enum worker_phase phase_of(enum worker worker)
{
    return atomic_load_explicit(&threads[worker].phase, memory_order_acquire);
}

void worker_start(enum worker worker, void *job)
{
    struct thread *thread = &threads[worker];
    ASSERT(phase_of(worker) == WORKER_IS_IDLE);
    if (!thread->exists)
        create_thread(worker);
    thread->code = job_runner.claim();
    thread->job = job;
    worker_mark(worker, WORKER_IS_RUNNING);
    sem_post(&thread->wake);
}

bool worker_is_busy(enum worker worker)
{
    return phase_of(worker) != WORKER_IS_IDLE;
}

bool worker_collect(enum worker worker)
{
    if (phase_of(worker) != WORKER_IS_DONE)
        return false;
    worker_mark(worker, WORKER_IS_IDLE);
    return true;
}

void worker_await(enum worker worker)
{
    while (phase_of(worker) == WORKER_IS_RUNNING) {
        poll(&(struct pollfd){.fd = signal_fd, .events = POLLIN}, 1, -1);
        eventfd_read(signal_fd, &(eventfd_t){0});
    }
}

int worker_signal_fd(void)
{
    if (signal_fd < 0)
        signal_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    ASSERT(signal_fd >= 0);
    return signal_fd;
}

void worker_set_runner(struct job_runner runner)
{
    job_runner = runner;
}

bool worker_any_running(void)
{
    for (enum worker worker = 0; worker < WORKER_DEPUTY; worker++) {
        if (phase_of(worker) == WORKER_IS_RUNNING)
            return true;
    }
    return false;
}
