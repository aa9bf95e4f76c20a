/* Running a query, in steps between which anything may change. Command thread only.
 *
 * A key that exists throughout is met exactly once, as it was at some moment of the search. A search follows
 * its database through a swap, and starts over if that is flushed, or if the keys get another owner. */
#pragma once

#include "query/plan.h"
#include "query/shortlist.h"

enum search_phase {
    SEARCH_PLANNING,
    SEARCH_TAKING, /* candidates from an index */
    SEARCH_LOOKING_UP,
    SEARCH_SCANNING,
    SEARCH_CHECKING, /* whether the pattern and the columns mean anything */
    SEARCH_SORTING,
    SEARCH_DONE,
};

/* Zeroed, with a query, it is ready to start. */
struct search {
    struct query query;
    bool only_plans;

    /* The results, with the query's totals. */
    struct plan plan;
    struct shortlist shortlist;
    bool knows_pattern;       /* there is a table, or a member */
    uint64_t unknown_columns; /* as bits: those that neither a table nor any member has */

    enum search_phase phase;
    size_t steps; /* that it has completed */
    uint64_t database_serial;
    uint64_t owners;           /* a digest of which tables, and which server, own the keys */
    struct roster *own_roster; /* for a family without a table */
    size_t depth;
    struct candidates candidates;
    size_t looked_up;
    unsigned width; /* of the ids that are being scanned */
    struct id_span span;
    size_t step_blocks;
};

void search_free(struct search *search, struct store *store);

/* The family as it is now, for the steps that follow until the store changes. `database` is the client's. */
struct family search_resume(struct search *search, struct store *store, unsigned database);

/* Works until the phase is SEARCH_DONE, or the steady clock reaches `end_us`. STATUS_NOT_YET if it waits for
 * rows from disk. */
MUST_USE enum status search_run(struct search *search, const struct family *family, int64_t end_us,
                                bool may_wait);
