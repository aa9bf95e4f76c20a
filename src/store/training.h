/* Trains the dictionaries of text tables on a worker, one at a time. Command thread only, but for the job.
 *
 * Dictionaries are a node's own. The log holds plain texts, and a snapshot starts with the dictionaries that
 * its blocks use; so a table that a running snapshot covers gets no new one. */
#pragma once

#include "store/store.h"

/* Call often, during replay too. Without it, tables keep the dictionaries that they have. */
void training_advance(struct store *store);

void training_job_run(void *job);

/* Waits for the worker, and drops what it has made. */
void training_stop(struct store *store);
