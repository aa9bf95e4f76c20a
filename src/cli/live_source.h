/* What a backup asks of a running server. Any fault is fatal. */
#pragma once

#include "cli/address.h"

struct live_source {
    char *path;        /* of its data folder; the caller frees it */
    uint64_t position; /* that the log in that folder has reached */
};

/* Returns once the server's files hold every write that it has acknowledged. That takes a snapshot under
 * `appendonly no`, or if the caller has found that the files lack one since then. */
struct live_source live_source_prepare(const struct address *address, bool lacks_snapshot);
