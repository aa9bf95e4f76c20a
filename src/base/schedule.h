/* When a job is due: the five fields of a crontab line in a time zone, or an interval. docs/cron.md has the
 * rules. Any thread. */
#pragma once

#include "base/zone.h"

enum {
    ZONE_NAME_SIZE = 64
};

struct schedule {
    int64_t every_ms;                                /* if 0, the rest applies */
    uint64_t minutes, hours, days, months, weekdays; /* a bit for each value */
    bool either_day;  /* both kinds of day are restricted, and one that matches is enough */
    bool fixed_times; /* it names times of day, and so runs once at each even if the clocks skip or repeat it
                       */
    char zone[ZONE_NAME_SIZE]; /* empty for UTC */
};

MUST_USE bool schedule_parse(struct bytes text, struct schedule *schedule, struct failure *failure);

/* The first time that it is due after the given one, in Unix milliseconds. */
int64_t schedule_next_ms(const struct schedule *schedule, const struct zone *zone, int64_t after_ms);
