/* A point in the log's history as an operator names it: a position or a time. */
#pragma once

#include "base/macros.h"

#define MOMENT_NAME "TIME|POSITION"

struct moment {
    bool is_time;
    uint64_t position;
    int64_t time_ms; /* rounded up, so that a record is before the moment if its time is less than this */
};

/* Digits alone are a position. A time is ISO 8601, local unless it has a zone, or `@` and Unix seconds or
 * milliseconds. Fails on anything else, naming the flag. */
struct moment moment_parse(const char *flag, const char *text);

struct time_text {
    char text[48];
};

/* Local time with its zone, as moment_parse reads it. */
struct time_text show_time(int64_t time_ms);
