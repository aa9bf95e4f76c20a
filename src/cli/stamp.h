/* A backup is a data folder with stamps: empty files whose names hold a log position and a Unix time in
 * milliseconds. Each says that the log up to that position is all that had been written by that time.
 *
 *   backup-POSITION-TIME.stamp    one, for the last run that finished
 *   dropped-POSITION-TIME.stamp   the server had dropped the log after this when the next run came */
#pragma once

#include "base/vector.h"

struct stamp {
    uint64_t position;
    int64_t time_ms;
};

struct stamps {
    bool is_backup;
    struct stamp finished;
    VECTOR(struct stamp) drops;
};

/* `path` is for messages. Any fault is fatal. The owner frees `drops`. */
struct stamps stamps_read(int folder, const char *path);

/* NULL if there is none at that position. */
const struct stamp *stamps_find_drop(const struct stamps *stamps, uint64_t position);

/* These are durable, and return 0 or an errno value. */
MUST_USE int stamps_finish(struct stamps *stamps, int folder, struct stamp stamp);
MUST_USE int stamps_add_drop(struct stamps *stamps, int folder, struct stamp stamp);
MUST_USE int stamps_remove_drops_before(struct stamps *stamps, int folder, uint64_t position);
