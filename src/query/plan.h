/* Choosing how to answer a query, and taking candidates from an index. Command thread only.
 *
 * A write moves a row within an index, so a walk that paused in one could miss the row, or meet it twice.
 * Candidates are therefore taken all at once, and only if that is quick. If the index has them in the order
 * that the query wants, the first few will often do; if they do not, the query is planned again, with more.
 */
#pragma once

#include "query/query.h"

enum plan_kind {
    PLAN_SCAN,
    PLAN_IDS,
    PLAN_INDEX,
};

struct plan {
    enum plan_kind kind;
    uint64_t rows; /* about how many it reads */

    /* For an index. */
    unsigned column;
    size_t runs;   /* the places in it that are read */
    bool covering; /* the query reads no other column */

    bool ordered; /* a candidate's rank is known without looking it up */
};

/* `depth` is how many candidates to take from each stretch of an index that is in order; 0 rules indexes out.
 */
struct plan plan_choose(const struct query *query, const struct family *family, size_t depth);

struct candidates {
    VECTOR(index_entry) entries; /* which meet the conditions on the index's column, and on ids */
    size_t foreigners;           /* but for this many at the start, whose values are not known */
    bool partial;
    uint128_t frontier; /* if so, the lowest rank of those left behind */
};

/* False if there turn out to be too many. */
MUST_USE bool plan_take_candidates(const struct plan *plan, const struct query *query,
                                   const struct family *family, size_t depth, struct candidates *candidates);
