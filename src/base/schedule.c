#include "base/schedule.h"

#include "base/bits.h"
#include "base/number.h"

#include <ctype.h>

enum {
    FIELD_COUNT = 5,
    DAY_MINUTES = 24 * 60,
    DAY_SECONDS = DAY_MINUTES * 60,
    LEAST_INTERVAL_MS = 100,
};

#define LONGEST_INTERVAL_MS (366 * (int64_t)DAY_SECONDS * 1000)
#define SHOWN_WORD(word) BYTES_ARGS(bytes_head(word, 64))

static const struct field {
    const char *name;
    unsigned least, most;
    const char *names; /* three letters each, from the least value on */
} FIELDS[FIELD_COUNT] = {
    {"minute", 0, 59, ""},
    {"hour", 0, 23, ""},
    {"day of the month", 1, 31, ""},
    {"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
    {"day of the week", 0, 7, "sunmontuewedthufrisat"},
};

static const struct {
    const char *name, *fields;
} SHORTHANDS[] = {
    {"@hourly", "0 * * * *"},  {"@daily", "0 0 * * *"},  {"@midnight", "0 0 * * *"}, {"@weekly", "0 0 * * 0"},
    {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"},
};

/* Takes the longest run of such bytes off the front. */
static struct bytes take_run(struct bytes *text, int (*belongs)(int))
{
    size_t length = 0;
    while (length < text->length && belongs((unsigned char)text->data[length]))
        length++;
    struct bytes run = bytes_head(*text, length);
    *text = bytes_slice(*text, length, text->length);
    return run;
}

static bool take(struct bytes *text, const char *start)
{
    bool found = bytes_is(bytes_head(*text, strlen(start)), start);
    *text = bytes_slice(*text, found ? strlen(start) : 0, text->length);
    return found;
}

static int is_not_space(int byte)
{
    return !isspace(byte);
}

static struct bytes take_word(struct bytes *text)
{
    take_run(text, isspace);
    return take_run(text, is_not_space);
}

static bool take_value(struct bytes *text, const struct field *field, uint64_t *value)
{
    struct bytes word = take_run(text, isalnum);
    for (size_t i = 0; field->names[3 * i]; i++) {
        char name[4] = "";
        memcpy(name, field->names + 3 * i, 3);
        *value = field->least + i;
        if (bytes_is(word, name))
            return true;
    }
    return digits_to_u64(word, value) && *value >= field->least && *value <= field->most;
}

/* A star, a value or a range; then perhaps a step, with which a value is the start of a range. */
static bool take_range(struct bytes *text, const struct field *field, uint64_t *bits)
{
    uint64_t first = field->least, last = field->most, step = 1;
    if (!take(text, "*")) {
        if (!take_value(text, field, &first))
            return false;
        bool is_range = take(text, "-");
        if (is_range && !take_value(text, field, &last))
            return false;
        if (!is_range && (text->length == 0 || text->data[0] != '/'))
            last = first;
    }
    /* As in sat-sun. */
    last = field->most == 7 && last == 0 && first > 0 ? 7 : last;
    if (first > last || (take(text, "/") && !(digits_to_u64(take_run(text, isdigit), &step) && step > 0 &&
                                              step <= field->most + 1 - field->least)))
        return false;
    for (uint64_t value = first; value <= last; value += step)
        *bits |= (uint64_t)1 << value;
    return true;
}

static bool read_field(struct bytes word, const struct field *field, uint64_t *bits, struct failure *failure)
{
    if (word.length == 0)
        return failure_set(failure,
                           "the %s is missing: give five fields in one argument, as in \"30 4 * * *\"",
                           field->name);
    struct bytes rest = word;
    bool valid;
    do
        valid = take_range(&rest, field, bits);
    while (valid && take(&rest, ","));
    return (valid && rest.length == 0) ||
           failure_set(failure, "'%.*s' is not valid as the %s, which goes from %u to %u", SHOWN_WORD(word),
                       field->name, field->least, field->most);
}

static bool has_a_day(const struct schedule *schedule)
{
    static const unsigned longest[] = {0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool found = schedule->either_day;
    for (unsigned month = 1; month <= 12; month++)
        found |= schedule->months >> month & 1 && bits_lowest(schedule->days) <= longest[month];
    return found;
}

static bool take_fields(struct bytes *text, struct schedule *schedule, struct failure *failure)
{
    uint64_t *sets[] = {&schedule->minutes, &schedule->hours, &schedule->days, &schedule->months,
                        &schedule->weekdays};
    bool is_starred[FIELD_COUNT];
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        struct bytes word = take_word(text);
        if (!read_field(word, &FIELDS[i], sets[i], failure))
            return false;
        is_starred[i] = word.data[0] == '*';
    }
    schedule->weekdays |= schedule->weekdays >> 7;
    schedule->fixed_times = !is_starred[0] && !is_starred[1];
    schedule->either_day = !is_starred[2] && !is_starred[4];
    return has_a_day(schedule) || failure_set(failure, "none of those months has such a day");
}

static bool read_interval(struct bytes text, struct schedule *schedule, struct failure *failure)
{
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {{"ms", 1}, {"s", 1000}, {"m", 60 * 1000}, {"h", 3600 * 1000}, {"d", DAY_SECONDS * 1000}};

    struct bytes word = take_word(&text);
    bool valid = take_word(&text).length == 0;
    while (valid && word.length > 0) {
        uint64_t count = 0;
        valid = digits_to_u64(take_run(&word, isdigit), &count) && count <= LONGEST_INTERVAL_MS;
        size_t unit = 0;
        while (unit < COUNT_OF(units) && !take(&word, units[unit].name))
            unit++;
        valid = valid && unit < COUNT_OF(units) && schedule->every_ms <= LONGEST_INTERVAL_MS;
        schedule->every_ms += valid ? (int64_t)count * units[unit].ms : 0;
    }
    return (valid && schedule->every_ms >= LEAST_INTERVAL_MS && schedule->every_ms <= LONGEST_INTERVAL_MS) ||
           failure_set(failure,
                       "@every takes a time from 100ms to 366d, such as 10s or 1h30m, and no time zone");
}

static int is_of_zone_name(int byte)
{
    return isalnum(byte) || (byte && strchr("/_+-", byte));
}

static bool read_zone(struct bytes word, struct schedule *schedule, struct failure *failure)
{
    struct bytes rest = word;
    take_run(&rest, is_of_zone_name);
    if (word.length == 0 || !isalpha((unsigned char)word.data[0]) || word.length >= ZONE_NAME_SIZE ||
        rest.length > 0)
        return failure_set(failure, "'%.*s' is not the name of a time zone, such as Asia/Shanghai",
                           SHOWN_WORD(word));
    if (!bytes_is(word, "UTC"))
        memcpy(schedule->zone, word.data, word.length);
    return true;
}

static bool take_times(struct bytes *text, struct schedule *schedule, struct failure *failure)
{
    struct bytes rest = *text, word = take_word(&rest);
    if (word.length == 0 || word.data[0] != '@')
        return take_fields(text, schedule, failure);
    *text = rest;
    for (size_t i = 0; i < COUNT_OF(SHORTHANDS); i++) {
        struct bytes fields = bytes_of(SHORTHANDS[i].fields);
        if (bytes_is(word, SHORTHANDS[i].name))
            return take_fields(&fields, schedule, failure);
    }
    return failure_set(failure,
                       "'%.*s' is not @hourly, @daily, @weekly, @monthly or @yearly, or an @every by itself",
                       SHOWN_WORD(word));
}

bool schedule_parse(struct bytes text, struct schedule *schedule, struct failure *failure)
{
    *schedule = (struct schedule){0};
    take_run(&text, isspace);
    if (take(&text, "@every"))
        return read_interval(text, schedule, failure);
    bool zone_is_first = take(&text, "CRON_TZ=") || take(&text, "TZ=");
    if ((zone_is_first && !read_zone(take_word(&text), schedule, failure)) ||
        !take_times(&text, schedule, failure))
        return false;
    struct bytes word = take_word(&text);
    if (!zone_is_first && word.length > 0) {
        if (!read_zone(word, schedule, failure))
            return false;
        word = take_word(&text);
    }
    return word.length == 0 || failure_set(failure, "'%.*s' is one word too many", SHOWN_WORD(word));
}

static bool is_on_day(const struct schedule *schedule, struct date date, int64_t day)
{
    bool by_month = schedule->days >> date.day & 1, by_week = schedule->weekdays >> weekday_of(day) & 1;
    return schedule->either_day ? by_month || by_week : by_month && by_week;
}

/* The first matching minute of a day, from one on; DAY_MINUTES if there is none. */
static unsigned first_minute(const struct schedule *schedule, unsigned from)
{
    for (unsigned hour = from / 60; hour < 24; hour++) {
        uint64_t minutes = schedule->minutes & UINT64_MAX << (hour == from / 60 ? from % 60 : 0);
        if (schedule->hours >> hour & 1 && minutes)
            return 60 * hour + bits_lowest(minutes);
    }
    return DAY_MINUTES;
}

/* In seconds of local time: the first match from one on; or, if that is past `end`, some time past `end`. */
static int64_t first_match(const struct schedule *schedule, int64_t from, int64_t end)
{
    int64_t minute = (from + 59) / 60, day = minute / DAY_MINUTES;
    for (minute %= DAY_MINUTES; day * DAY_SECONDS < end; minute = 0) {
        struct date date = date_from_days(day);
        if (!(schedule->months >> date.month & 1)) {
            day = date_to_days((struct date){date.year + date.month / 12, date.month % 12 + 1, 1});
            continue;
        }
        minute = is_on_day(schedule, date, day) ? first_minute(schedule, (unsigned)minute) : DAY_MINUTES;
        if (minute < DAY_MINUTES)
            return day * DAY_SECONDS + minute * 60;
        day++;
    }
    return day * DAY_SECONDS;
}

/* Goes over the stretches in which the offset stays the same. For fixed times each stretch takes up local
 * time where the last left off: so a repeated hour is passed over, and what falls in a skipped one is due at
 * its end. */
int64_t schedule_next_ms(const struct schedule *schedule, const struct zone *zone, int64_t after_ms)
{
    if (schedule->every_ms)
        return (after_ms / schedule->every_ms + 1) * schedule->every_ms;
    int64_t earliest = after_ms / 1000 + 1, left_off = 0;
    for (int64_t start = earliest - 2 * DAY_SECONDS, end;; start = end) {
        int offset = zone_offset(zone, start, &end);
        int64_t from = MAX(start, earliest) + offset, local_end = end == INT64_MAX ? end : end + offset;
        if (schedule->fixed_times)
            from = start >= earliest ? left_off : MAX(from, left_off);
        int64_t match = end > earliest ? first_match(schedule, from, local_end) : local_end;
        if (match < local_end)
            return MAX(match - offset, start) * 1000;
        left_off = local_end;
    }
}
