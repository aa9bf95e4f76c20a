/* The time zones that schedules name. A worker reads them, and they are read again when they are old, so that
 * an update of the system's files takes effect. Command thread only, but for zone_job_run. */
#pragma once

#include "base/schedule.h"

struct named_zone {
    char name[ZONE_NAME_SIZE];
    int64_t loaded_ms; /* by the steady clock */
    struct zone zone;
    struct failure failure; /* empty if the zone can be used */
};

struct zones {
    VECTOR(struct named_zone *) known; /* the oldest first */
    struct named_zone *loading;
    struct named_zone utc;
};

/* NULL if it has to be read first: ask again once zones_collect has returned true. It lasts until that call.
 */
const struct named_zone *zones_find(struct zones *zones, const char *name);
bool zones_collect(struct zones *zones);

void zones_close(struct zones *zones);

void zone_job_run(struct named_zone *job);
