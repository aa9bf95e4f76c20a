/* The host's side of the workers. */
#pragma once

#include "base/worker.h"

/* `claim` is called as each job is given out. It returns the code that is to do the job, which `run` then
 * gets on the worker's thread. */
struct job_runner {
    void *(*claim)(void);
    void (*run)(void *code, enum worker worker, void *job);
};

/* Before the first job. */
void worker_set_runner(struct job_runner runner);
