/* Reading the arguments of TABLE TOP and TABLE QUERY. */
#pragma once

#include "commands/call.h"
#include "query/query.h"

enum layout_kind {
    LAYOUT_KEYS,
    LAYOUT_TOP,  /* each key is followed by its value */
    LAYOUT_ROWS, /* an array for each key, with the columns and the fetched strings */
    LAYOUT_TOTALS,
    LAYOUT_EXTREME, /* a lone MIN or MAX, which is asked as the first row by that column */
};

/* What the reply shows of the answer. A zeroed one shows the keys. */
struct layout {
    enum layout_kind kind;
    bool explains, has_cursor;
    bool partial;     /* it is to be merged with those of other shards */
    bool is_unsorted; /* rows come by id, with their value of `unsorted_column` in their cursors */
    unsigned unsorted_column;
    size_t offset;
    VECTOR(unsigned) columns;
    VECTOR(size_t) fetches; /* which arguments are their patterns */
};

void layout_free(struct layout *layout);

/* What FETCH reads: a string; or, as in SORT, a hash's field if the pattern ends with `->field`. */
struct fetch_source {
    struct pattern pattern;
    struct bytes field; /* NULL data for a string */
};

MUST_USE bool fetch_parse(struct bytes text, struct fetch_source *source);

/* Both are zeroed, and are to be freed whatever comes of it. */
MUST_USE enum status call_top(struct call *call, struct query *query, struct layout *layout);
MUST_USE enum status call_query(struct call *call, struct query *query, struct layout *layout);

/* Refuses a key that is read without being named as one, and that another shard holds. */
MUST_USE enum status call_check_shard(struct call *call, struct bytes key);

/* The cursor for the rows that come after this one. */
void reply_query_cursor(struct reply *reply, index_entry last);
