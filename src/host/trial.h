/* Trying an engine in another process: the same executable runs it as a server of its own, on an empty folder
 * and a Unix socket, has it answer some commands and take a snapshot, and stops it. */
#pragma once

#include "base/status.h"

/* The command line of that process is: TRIAL_OPTION PATH FINGERPRINT, and then a server's settings. */
#define TRIAL_OPTION "--try-engine"

enum {
    TRIAL_ARGUMENTS = 3,
    /* Its exit status if it has said why the engine cannot be loaded. */
    TRIAL_REFUSED = 3,
};

/* Blocks until the trial is over. Any thread. */
MUST_USE bool trial_run(const char *path, uint64_t fingerprint, struct failure *failure);

/* In that process, once it listens: starts the thread that plays the client. */
void trial_start_client(void);
