/* Stages a data folder as it was at an earlier position, from its own files. Runs on a worker.
 *
 * That is how a node whose log has gone another way than its new primary's gets back to where they parted,
 * with nothing sent. Whole files are linked, so it takes at most a segment of disk. */
#pragma once

#include "base/status.h"

/* The log is written up to the position, which lies between groups. Fails if no snapshot, nor the beginning
 * of the log, is old enough. */
MUST_USE bool rewind_stage(int folder, uint64_t position, struct failure *failure);
