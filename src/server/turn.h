/* The line in which the heavy jobs of all servers on a machine take turns. Command thread only.
 *
 * The line is `turn-file`, a row of places. A job owns its place by a lock on those bytes, which the kernel
 * lifts if the process dies, and writes there when it asked, whether it has begun, and a sign of life. Nobody
 * ever waits for a lock, so a process that is stopped at any point holds the others up only until its sign of
 * life is old.
 *
 * Jobs go in the order of asking. One that finds nobody ahead first writes that it has begun, and then looks
 * again; so of two that race, at least one sees the other and steps back. */
#pragma once

#include "base/settings.h"

/* As it is in the file, which outlasts releases. Times are of the steady clock, which all processes share. */
struct turn_place {
    int64_t asked_ms;
    int64_t begun_ms; /* 0 while it waits */
    int64_t alive_ms;
    int64_t process_id;
};

/* A zeroed one is not in the line. */
struct turn {
    struct turn_place place;
    bool in_line; /* if not, and it has asked, the file cannot be used and the job goes ahead */
    int fd;
    size_t index;
    int64_t awaited_process_id;
};

/* Call often, from when the job is due until it is done. Returns whether it may run, which once true stays
 * so. An urgent job runs at once, and only has the others wait. */
bool turn_take(struct turn *turn, const struct settings *settings, bool is_urgent);

void turn_leave(struct turn *turn);
