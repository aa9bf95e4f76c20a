/* A time zone, from the system's files. The C library knows only one zone at a time, for the whole process.
 * Times are Unix seconds, and offsets are what local time is ahead by. Any thread. */
#pragma once

#include "base/bytes.h"
#include "base/status.h"
#include "base/vector.h"

/* A day such as the last Sunday of March, and the local time on it. */
struct zone_date {
    int month, week, weekday; /* from 1; 1 to 5, which is the last; from Sunday as 0 */
    int seconds;
};

/* A zeroed zone is UTC. */
struct zone {
    int first_offset;
    VECTOR(struct zone_change {
        int64_t time;
        int offset;
    })
    changes;

    /* After the last of those, the same every year. */
    bool has_summer;
    int standard_offset, summer_offset;
    struct zone_date summer_start, summer_end;
};

/* By a name such as Asia/Shanghai. Blocks. The zone is to be freed even if this fails. */
MUST_USE bool zone_load(struct zone *zone, const char *name, struct failure *failure);
/* The same from the bytes of its file, which a NUL follows. The zone is zeroed. */
MUST_USE bool zone_parse(struct zone *zone, struct bytes file);
void zone_free(struct zone *zone);

/* The offset at a time, and the next time at which it may change, or INT64_MAX. */
int zone_offset(const struct zone *zone, int64_t time, int64_t *until);

/* The proleptic Gregorian calendar, in days since 1970. Unlike gmtime and timegm, these take no lock. */
struct date {
    int year, month, day; /* the last two from 1 */
};

int64_t date_to_days(struct date date);
struct date date_from_days(int64_t days);

static inline int weekday_of(int64_t days)
{
    return (int)((days % 7 + 11) % 7);
}
