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
    bool all_are_live; /* none has expired, and none is another server's */
};

void answer_open(struct answer *answer, struct query *query, struct shortlist *shortlist,
                 const struct family *family);

/* What a row now needs in order to count. Returns how many there are. */
size_t answer_bounds(const struct answer *answer, struct column_bounds bounds[QUERY_MAX_CONDITIONS + 1]);

/* Whether a cold file whose rows are all within those need not be read; and taking one such. */
bool answer_takes_tallies(const struct answer *answer);
void answer_take_tallies(const struct answer *answer, const struct extent *extent);

/* Rows of the table, whose ids are in the query's range and all have the same width. */
void answer_take_rows(const struct answer *answer, const struct row_batch batches[], size_t count);

/* A key that was found, of any type or none. */
void answer_take_member(const struct answer *answer, const struct key *key, uint64_t ordinal);

/* Live rows that meet the conditions, of a query that reads no other column than theirs. */
void answer_take_entries(const struct answer *answer, const index_entry entries[], size_t first, size_t end);
