/* A question about a family of keys, as data that owns all its text. Command thread only.
 *
 * Only integers count: to a condition, an order or a total, a column that holds text is absent. Ids appear as
 * their ordinals (see table/ordinal.h), and columns as their places in `columns`. */
#pragma once

#include "query/numbers.h"
#include "store/family.h"
#include "table/ordinal.h"

enum {
    QUERY_MAX_COLUMNS = 64,
    QUERY_MAX_CONDITIONS = 64,
    QUERY_MAX_ROWS = 100 * 1000,
    /* For `sort_column`. */
    QUERY_BY_ID = QUERY_MAX_COLUMNS,
};

/* The column has a value from `low` to `high`; or, if `negated`, one outside them. */
struct condition {
    unsigned column;
    bool negated;
    int64_t low, high;       /* out of order if no value passes */
    struct number_set among; /* if it has any, the value_ordinal must be one of them too */
};

enum total_kind {
    TOTAL_COUNT,
    TOTAL_SUM,
    TOTAL_MIN,
    TOTAL_MAX,
};

struct total {
    enum total_kind kind;
    unsigned column; /* but for a count */
    bool has_value;
    __int128 value;
};

struct query {
    struct pattern pattern; /* into `text` */
    struct bytes text;
    bytes_vector columns;

    uint64_t first, last; /* out of order if no id passes */
    bool has_ids;
    struct number_set ids;
    VECTOR(struct condition) conditions;

    /* It asks either for totals, or for the first `wanted` rows from a rank on. */
    VECTOR(struct total) totals;
    unsigned sort_column;
    bool descending;
    uint128_t first_rank;
    size_t wanted;
};

/* For all rows, by id. False if the pattern is not one, and then there is nothing to free. */
MUST_USE bool query_init(struct query *query, struct bytes pattern);
void query_free(struct query *query);

/* Finds or adds a column. False if there is no room. */
MUST_USE bool query_column(struct query *query, struct bytes name, unsigned *column);

/* Rows come by ascending rank, which is their index_entry, or its complement if they descend. So this is its
 * own inverse. */
static ALWAYS_INLINE uint128_t query_flip(const struct query *query, uint128_t entry_or_rank)
{
    return query->descending ? ~entry_or_rank : entry_or_rank;
}

/* `value` is the sort column's, if there is one. */
static ALWAYS_INLINE uint128_t query_rank(const struct query *query, int64_t value, uint64_t ordinal)
{
    return query_flip(query, index_entry_of(query->sort_column == QUERY_BY_ID ? 0 : value, ordinal));
}

static ALWAYS_INLINE bool condition_holds(const struct condition *condition, int64_t value)
{
    return (value >= condition->low && value <= condition->high) != condition->negated &&
           (condition->among.count == 0 || numbers_have(&condition->among, value_ordinal(value)));
}

/* Whether a key that was found is a live member, and meets the conditions. */
bool query_admits(const struct query *query, const struct store *store, const struct key *key);
