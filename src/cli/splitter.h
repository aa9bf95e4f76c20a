/* Splits text, fed in pieces of any size, into rows of cells. */
#pragma once

#include "base/bytes.h"

/* In the order of DIALECT_CHOICES. */
enum dialect {
    DIALECT_CSV,      /* RFC 4180: quotes, which are doubled inside a quoted cell */
    DIALECT_MYSQL,    /* backslash escapes; quotes too, unless the delimiter is a tab */
    DIALECT_UNSTATED, /* split as DIALECT_CSV */
};

#define DIALECT_CHOICES "csv|mysql"

/* Lasts only for the call that it is passed to. An unquoted NULL or \N has become an empty cell. */
struct row {
    uint64_t number; /* from 1, as a spreadsheet counts: empty rows too, line breaks inside a cell not */
    const struct bytes *cells;
    size_t count;
    bool mysql_likely; /* the file has tabs for delimiters, or has had a \N */
};

typedef void row_handler(void *context, const struct row *row);

struct splitter;

/* Rows with nothing in them are not passed on. */
struct splitter *splitter_create(char delimiter, enum dialect dialect, row_handler *on_row, void *context);
void splitter_free(struct splitter *splitter);

/* These return NULL, or what is wrong at splitter_row and splitter_column; then no more rows follow. */
MUST_USE const char *splitter_feed(struct splitter *splitter, struct bytes text);
MUST_USE const char *splitter_finish(struct splitter *splitter);

uint64_t splitter_row(const struct splitter *splitter);
size_t splitter_column(const struct splitter *splitter);
