/* Reads the table in a CSV or TSV file: finds its delimiter and its header, and passes on the rows below. */
#pragma once

#include "cli/splitter.h"

struct sheet_options {
    const char *path, *encoding;
    char delimiter; /* or 0, to find it */
    enum dialect dialect;
    const char *id_name; /* or NULL, for the usual names */
    const char *names;   /* a comma-separated header for a file that has none, or NULL */
};

struct sheet_handler {
    /* Called once, before any row. */
    void (*on_header)(void *context, const struct row *header, size_t id_column);
    row_handler *on_row;
    void *context;
};

/* Shows progress. Fails if the file holds no table. */
void sheet_read(const struct sheet_options *options, struct sheet_handler handler);

/* Splits an option's value as one row of CSV, so that an item with a comma can be quoted. */
void split_option(const char *flag, const char *value, row_handler *on_items, void *context);
