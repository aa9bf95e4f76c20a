/* The host's side of the workers. */
#pragma once

#include "base/worker.h"

typedef void job_function(enum worker worker, void *job);

/* Sets the code that does jobs. No worker may be running the old. */
void worker_set_function(job_function *function);
