/* The answer to a query as it grows: takes rows, in whichever form, and keeps those that count. Command
 * thread only. */
#pragma once

#include "query/query.h"
#include "query/shortlist.h"

/* Good until the store changes. Totals are added up in the query. */
struct answer {
    struct query *query;
    struct shortlist *shortlist;
    const struct family *family;
    uint8_t places[QUERY_MAX_COLUMNS]; /* each column's family_column */
    bool checks_deadlines;
};

void answer_open(struct answer *answer, struct query *query, struct shortlist *shortlist,
                 const struct family *family);

/* Rows of the table, whose ids are in the query's range and all have the same width. */
void answer_take_rows(const struct answer *answer, const struct row_batch batches[], size_t count);

/* A key that was found, of any type or none. */
void answer_take_member(const struct answer *answer, const struct key *key, uint64_t ordinal);

/* A live row that meets the conditions, of a query that reads no other column than the entry's. */
void answer_take_entry(const struct answer *answer, index_entry entry);
