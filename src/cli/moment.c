#include "cli/moment.h"

#include "base/number.h"
#include "cli/report.h"

#include <stdio.h>
#include <time.h>

/* As seconds this is the year 5138, and as milliseconds 1973. */
#define LEAST_UNIX_MS UINT64_C(100000000000)

static struct bytes take_digits(const char **text)
{
    struct bytes digits = {*text, strspn(*text, "0123456789")};
    *text += digits.length;
    return digits;
}

static int64_t take_fraction_ms(const char **text)
{
    if ((**text != '.' && **text != ',') || !is_digit((*text)[1]))
        return 0;
    ++*text;
    struct bytes digits = take_digits(text);
    int64_t ms = 0;
    for (size_t i = 0; i < 3; i++)
        ms = 10 * ms + (i < digits.length ? digits.data[i] - '0' : 0);
    return ms + (digits.length > 3 && strspn(digits.data + 3, "0") < digits.length - 3);
}

static bool parse_unix(const char *text, int64_t *time_ms)
{
    uint64_t number;
    if (!digits_to_u64(take_digits(&text), &number) || number >= 1000 * LEAST_UNIX_MS)
        return false;
    *time_ms = number < LEAST_UNIX_MS ? (int64_t)number * 1000 + take_fraction_ms(&text) : (int64_t)number;
    return *text == '\0';
}

/* The C library takes 30 February for a day in March, and says so only by changing its argument. */
static bool convert(time_t (*to_seconds)(struct tm *), struct tm fields, time_t *seconds)
{
    struct tm normal = fields;
    time_t result = to_seconds(&normal);
    bool exists = normal.tm_mday == fields.tm_mday && normal.tm_hour == fields.tm_hour &&
                  normal.tm_min == fields.tm_min;
    if (exists)
        *seconds = result;
    return exists;
}

static bool convert_local(const char *text, struct tm fields, time_t *seconds)
{
    fields.tm_isdst = -1;
    if (!convert(mktime, fields, seconds))
        return false;
    for (fields.tm_isdst = 0; fields.tm_isdst < 2; fields.tm_isdst++) {
        time_t other;
        if (convert(mktime, fields, &other) && other != *seconds)
            fail_usage("the local time %s happens twice, as the clocks change; add its zone", text);
    }
    return true;
}

static bool parse_iso(const char *text, int64_t *time_ms)
{
    struct tm fields = {0};
    const char *rest = strspn(text, "0123456789") == 4 ? strptime(text, "%Y-%m-%d", &fields) : NULL;
    if (rest && *rest)
        rest = strchr("Tt ", *rest) ? strptime(rest + 1, "%H:%M", &fields) : NULL;
    int64_t fraction_ms = 0;
    if (rest && *rest == ':' && (rest = strptime(rest, ":%S", &fields)))
        fraction_ms = take_fraction_ms(&rest);
    bool zoned = rest && *rest;
    if (zoned)
        rest = strptime(rest, "%z", &fields);

    time_t seconds;
    if (!rest || *rest ||
        !(zoned ? convert(timegm, fields, &seconds) : convert_local(text, fields, &seconds)))
        return false;
    *time_ms = (seconds - fields.tm_gmtoff) * 1000 + fraction_ms;
    return true;
}

struct moment moment_parse(const char *flag, const char *text)
{
    struct moment moment = {0};
    if (digits_to_u64(bytes_of(text), &moment.position))
        return moment;
    moment.is_time = true;
    if (!(*text == '@' ? parse_unix(text + 1, &moment.time_ms) : parse_iso(text, &moment.time_ms)))
        fail_usage("--%s takes a log position, a time such as 2027-01-31T08:30:00+08:00, or @ and Unix "
                   "seconds or milliseconds; not %s",
                   flag, show(bytes_of(text)).text);
    return moment;
}

struct time_text show_time(int64_t time_ms)
{
    struct time_text shown;
    struct tm local = {0};
    char zone[8];
    localtime_r(&(time_t){time_ms / 1000}, &local);
    strftime(zone, sizeof zone, "%z", &local);
    size_t length = strftime(shown.text, sizeof shown.text, "%Y-%m-%dT%H:%M:%S", &local);
    snprintf(shown.text + length, sizeof shown.text - length, ".%03d%.3s:%s", (int)(time_ms % 1000), zone,
             zone + 3);
    return shown;
}
