/* Puts any number of records in order of id, in bounded memory: sorted runs go to a nameless file in $TMPDIR
 * or /var/tmp, and are merged as they are read.
 *
 * Ids of digits come first, by value and then by width; other ids follow in byte order. Records with the same
 * id keep the order in which they were added. */
#pragma once

#include "base/bytes.h"

struct sorter;

struct record {
    struct bytes id, payload;
};

struct sorter *sorter_create(void);
void sorter_free(struct sorter *sorter);

void sorter_add(struct sorter *sorter, struct record record);

/* Ends adding, and starts a pass over the records. There may be several passes. */
void sorter_rewind(struct sorter *sorter);

/* False after the last record. The record's bytes last until the next call. */
MUST_USE bool sorter_next(struct sorter *sorter, struct record *record);
