/* The files are those of RFC 8536. */
#include "base/zone.h"

#include "base/number.h"

#include <ctype.h>
#include <stdio.h>

#define FOLDER "/usr/share/zoneinfo/"

enum {
    FILE_MAX_BYTES = 64 * KIB,
    HEADER_SIZE = 44,
    TYPE_SIZE = 6,
    HOUR = 3600,
    DAY = 24 * HOUR,
};

/* Counted in years that start in March, which puts the leap day last. */
int64_t date_to_days(struct date date)
{
    int64_t year = date.year - (date.month < 3), month = (date.month + 9) % 12;
    return 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + date.day - 719469;
}

struct date date_from_days(int64_t days)
{
    /* No later than the month that is sought. */
    struct date date = {1969 + (int)(days * 400 / 146097) - (days < 0), 1, 1};
    while (date_to_days((struct date){date.year + 1, 1, 1}) <= days)
        date.year++;
    while (date.month < 12 && date_to_days((struct date){date.year, date.month + 1, 1}) <= days)
        date.month++;
    date.day += (int)(days - date_to_days(date));
    return date;
}

static void skip_abbreviation(const char **at)
{
    if (**at == '<')
        *at += strcspn(*at, ">") + (strchr(*at, '>') != NULL);
    else
        while (isalpha((unsigned char)**at))
            ++*at;
}

static int take_number(const char **at)
{
    int number = 0;
    for (; is_digit(**at) && number < 1000; ++*at)
        number = 10 * number + **at - '0';
    return number;
}

static bool take(const char **at, char byte)
{
    bool found = **at == byte;
    *at += found;
    return found;
}

/* [+|-]hh[:mm[:ss]] */
static int take_seconds(const char **at)
{
    int sign = take(at, '+') || !take(at, '-') ? 1 : -1, seconds = take_number(at) * HOUR;
    for (int unit = 60; unit > 0 && take(at, ':'); unit /= 60)
        seconds += take_number(at) * unit;
    return sign * seconds;
}

/* ,Mm.w.d[/time]. No zone uses the other forms of a date. */
static bool take_date(const char **at, struct zone_date *date)
{
    date->month = take(at, ',') && take(at, 'M') ? take_number(at) : 0;
    date->week = take(at, '.') ? take_number(at) : 0;
    date->weekday = take(at, '.') ? take_number(at) : 7;
    date->seconds = take(at, '/') ? take_seconds(at) : 2 * HOUR;
    return date->month >= 1 && date->month <= 12 && date->week >= 1 && date->week <= 5 && date->weekday < 7;
}

/* As in CET-1CEST,M3.5.0,M10.5.0/3, whose offsets count westward. Without a summer, the last change holds. */
static bool read_rule(struct zone *zone, const char *at)
{
    skip_abbreviation(&at);
    zone->standard_offset = -take_seconds(&at);
    zone->has_summer = *at != '\n';
    if (!zone->has_summer)
        return true;
    skip_abbreviation(&at);
    zone->summer_offset = *at == ',' ? zone->standard_offset + HOUR : -take_seconds(&at);
    return take_date(&at, &zone->summer_start) && take_date(&at, &zone->summer_end) && *at == '\n';
}

static uint32_t load_big_u32(const char *from)
{
    return __builtin_bswap32(load_u32(from));
}

struct counts {
    size_t changes, types, leaps, section_size;
};

/* A file has two sections, with times of 4 bytes and of 8. */
static bool read_header(struct bytes rest, size_t time_size, struct counts *counts)
{
    if (rest.length < HEADER_SIZE || memcmp(rest.data, "TZif", 4) != 0)
        return false;
    const char *at = rest.data + 20;
    size_t flags = (size_t)load_big_u32(at) + load_big_u32(at + 4), letters = load_big_u32(at + 20);
    *counts = (struct counts){load_big_u32(at + 12), load_big_u32(at + 16), load_big_u32(at + 8)};
    counts->section_size = HEADER_SIZE + counts->changes * (time_size + 1) + counts->types * TYPE_SIZE +
                           letters + counts->leaps * (time_size + 4) + flags;
    return counts->section_size < rest.length;
}

bool zone_parse(struct zone *zone, struct bytes file)
{
    struct counts counts;
    if (!read_header(file, 4, &counts))
        return false;
    file = bytes_slice(file, counts.section_size, file.length);
    if (!read_header(file, 8, &counts) || counts.types == 0 || counts.leaps > 0)
        return false;
    const char *times = file.data + HEADER_SIZE, *choices = times + 8 * counts.changes,
               *types = choices + counts.changes;
    zone->first_offset = (int32_t)load_big_u32(types);
    for (size_t i = 0; i < counts.changes; i++) {
        size_t type = (uint8_t)choices[i];
        if (type >= counts.types)
            return false;
        VECTOR_PUSH(&zone->changes, (struct zone_change){(int64_t)__builtin_bswap64(load_u64(times + 8 * i)),
                                                         (int32_t)load_big_u32(types + TYPE_SIZE * type)});
    }
    return read_rule(zone, file.data + counts.section_size + 1);
}

bool zone_load(struct zone *zone, const char *name, struct failure *failure)
{
    *zone = (struct zone){0};
    char path[256];
    snprintf(path, sizeof path, FOLDER "%s", name);
    FILE *file = strchr(name, '.') ? NULL : fopen(path, "re");
    if (!file)
        return failure_set(failure, "there is no time zone '%s' in " FOLDER, name);
    char *data = memory_allocate_zeroed(FILE_MAX_BYTES + 1);
    bool valid = zone_parse(zone, (struct bytes){data, fread(data, 1, FILE_MAX_BYTES, file)});
    memory_free(data);
    fclose(file);
    return valid || failure_set(failure, "%s is not a time zone that can be used", path);
}

void zone_free(struct zone *zone)
{
    VECTOR_FREE(&zone->changes);
}

static int64_t time_of(struct zone_date date, int year, int offset_before)
{
    int64_t first = date_to_days((struct date){year, date.month, 1});
    int64_t day = first + (date.weekday + 7 - weekday_of(first)) % 7 + 7 * (date.week - 1);
    day -= date_from_days(day).month == date.month ? 0 : 7;
    return day * DAY + date.seconds - offset_before;
}

/* The offset is the one that the next change ends. */
static int offset_by_rule(const struct zone *zone, int64_t time, int64_t *until)
{
    int64_t start = INT64_MAX, end = INT64_MAX;
    for (int this_year = date_from_days(time / DAY).year, year = this_year + 1; year >= this_year - 1;
         year--) {
        int64_t its_start = time_of(zone->summer_start, year, zone->standard_offset);
        int64_t its_end = time_of(zone->summer_end, year, zone->summer_offset);
        start = its_start > time ? its_start : start;
        end = its_end > time ? its_end : end;
    }
    *until = MIN(start, end);
    return start < end ? zone->standard_offset : zone->summer_offset;
}

int zone_offset(const struct zone *zone, int64_t time, int64_t *until)
{
    size_t next = zone->changes.count;
    while (next > 0 && zone->changes.items[next - 1].time > time)
        next--;
    if (next == zone->changes.count && zone->has_summer)
        return offset_by_rule(zone, time, until);
    *until = next < zone->changes.count ? zone->changes.items[next].time : INT64_MAX;
    return next > 0 ? zone->changes.items[next - 1].offset : zone->first_offset;
}
