/* The patterns of SORT's BY and GET, and the values that they lead to. Command thread only. */
#pragma once

#include "commands/call.h"
#include "commands/sort_ranking.h"

struct lookup {
    enum {
        LOOKUP_NOTHING, /* there is no '*' */
        LOOKUP_ELEMENT, /* # */
        LOOKUP_STRING,  /* prefix*suffix */
        LOOKUP_FIELD,   /* prefix*suffix->field */
    } kind;
    struct bytes prefix, suffix, field;
};

/* The result points into `pattern`. Any text is valid. */
struct lookup lookup_parse(struct bytes pattern);

/* Each of `lookups` for each of the ranking's items from `start` up to `end`. */
struct lookup_run {
    const struct lookup *lookups;
    size_t lookup_count;
    struct ranking *ranking;
    size_t start, end;
};

/* `value` is NULL if there is no such key or field, or the key has another type. */
typedef enum status lookup_visitor(void *context, struct ranked *item, const struct scalar *value);

/* Shows the values to `visit` item by item, until it returns an error. */
MUST_USE enum status lookup_each(struct call *call, struct lookup_run run, lookup_visitor *visit,
                                 void *context);
