#include "query/plan.h"

#include "table/shelf.h"

enum {
    /* Either takes about a millisecond. */
    MAX_CANDIDATES = 128 * 1024,
    MAX_RUNS = 4096,
    SAMPLED_RUNS = 16,
    PREFETCHED_RUNS = 16,

    /* The time for a row, where that of a scan is 1. */
    ENTRY_COST = 4,
    LOOKUP_COST = 48,
    COLD_LOOKUP_COST = 2000,
    /* Below this a scan is not worth the risk that it has been misjudged. */
    TRIFLING_COST = 1024 * LOOKUP_COST,
};

/* The parts of an index that the conditions on its column leave: one for each of some values, or else one for
 * a range of them. */
struct runs {
    int64_t low, high;
    const struct number_set *among; /* or NULL */
    size_t count;
    bool narrowed;
};

static struct runs runs_of(const struct query *query, unsigned column)
{
    struct runs runs = {INT64_MIN, INT64_MAX, NULL, 1};
    for (size_t i = 0; i < query->conditions.count; i++) {
        const struct condition *condition = &query->conditions.items[i];
        if (condition->column != column)
            continue;
        runs.narrowed = true;
        if (condition->negated)
            continue;
        runs.low = MAX(runs.low, condition->low);
        runs.high = MIN(runs.high, condition->high);
        if (condition->among.count > 0 && (!runs.among || condition->among.count < runs.count)) {
            runs.among = &condition->among;
            runs.count = condition->among.count;
        }
    }
    return runs;
}

static struct index_range range_of(const struct query *query, unsigned column, const struct runs *runs,
                                   size_t run)
{
    int64_t low = runs->low, high = runs->high;
    if (runs->among) {
        int64_t value = ordinal_value(runs->among->items[run]);
        low = MAX(low, value);
        high = MIN(high, value);
    }
    struct index_range range = {index_entry_of(low, query->first), index_entry_of(high, query->last)};
    index_entry start = query_flip(query, query->first_rank);
    if (column == query->sort_column && query->descending)
        range.last = MIN(range.last, start);
    else if (column == query->sort_column)
        range.first = MAX(range.first, start);
    return range;
}

static bool reads_only(const struct query *query, unsigned column)
{
    bool only = query->sort_column == column || query->sort_column == QUERY_BY_ID;
    for (size_t i = 0; i < query->conditions.count; i++)
        only &= query->conditions.items[i].column == column;
    for (size_t i = 0; i < query->totals.count; i++)
        only &= query->totals.items[i].kind == TOTAL_COUNT || query->totals.items[i].column == column;
    return only;
}

static uint64_t estimate(const struct query *query, const struct index *index, unsigned column,
                         const struct runs *runs)
{
    size_t samples = MIN(runs->count, SAMPLED_RUNS);
    uint64_t rows = 0;
    for (size_t i = 0; i < samples; i++)
        rows += index_estimate(index, range_of(query, column, runs, i * runs->count / samples));
    return rows * runs->count / MAX(samples, 1);
}

static bool wants_ids_in_order(const struct query *query)
{
    return query->totals.count == 0 && query->sort_column == QUERY_BY_ID;
}

static uint64_t lookup_cost(const struct table *table)
{
    return LOOKUP_COST + (table && table->rows ? COLD_LOOKUP_COST * table_cold_rows(table) / table->rows : 0);
}

static uint64_t rows_in_range(const struct query *query, uint64_t rows)
{
    return query->first > query->last
               ? 0
               : MIN(rows, ordinal_number(query->last) - ordinal_number(query->first) + 1);
}

/* A way to use one index, and the rows that its column's conditions leave. */
struct choice {
    struct plan plan;
    uint64_t matches;
};

/* False if the column has no index, or one that is of no use. */
static bool consider(const struct query *query, const struct family *family, unsigned column, size_t depth,
                     struct choice *choice)
{
    const struct index *index = family_index(family, query->columns.items[column]);
    struct runs runs = runs_of(query, column);
    if (!index || runs.count > MAX_RUNS || (!runs.narrowed && column != query->sort_column))
        return false;
    struct plan *plan = &choice->plan;
    *plan = (struct plan){PLAN_INDEX, depth * runs.count, column, runs.count, reads_only(query, column)};
    plan->ordered =
        column == query->sort_column || (wants_ids_in_order(query) && (runs.among || runs.low == runs.high));
    /* Nothing could be much better than such a plan, so the estimate is not worth its time. */
    bool ideal = plan->ordered && plan->covering && plan->rows * ENTRY_COST <= TRIFLING_COST;
    choice->matches = ideal ? plan->rows : estimate(query, index, column, &runs);
    plan->rows = plan->ordered ? MIN(plan->rows, choice->matches) : choice->matches;
    return true;
}

/* How many of `rows` are read, in order, until enough have passed the conditions that the other choices know
 * of. */
static uint64_t rows_until_enough(const struct query *query, const struct choice choices[], size_t count,
                                  const struct choice *own, uint64_t rows)
{
    uint64_t fewest = rows;
    for (const struct choice *other = choices; other < choices + count; other++)
        fewest = other == own ? fewest : MIN(fewest, other->matches);
    return rows / MAX(fewest / MAX(query->wanted, 1), 1);
}

struct plan plan_choose(const struct query *query, const struct family *family, size_t depth)
{
    bool by_id = wants_ids_in_order(query);
    if (query->has_ids)
        return (struct plan){PLAN_IDS, query->ids.count, .ordered = by_id};
    struct choice choices[QUERY_MAX_COLUMNS];
    size_t count = 0;
    for (unsigned column = 0; depth > 0 && column < query->columns.count; column++)
        count += consider(query, family, column, depth, &choices[count]);

    uint64_t stragglers = family->roster->stragglers.rows,
             rows = stragglers + (family->table ? family->table->rows : 0);
    struct plan best = {PLAN_SCAN, rows_in_range(query, rows), .ordered = by_id};
    uint64_t scanned =
        by_id ? MIN(best.rows, rows_until_enough(query, choices, count, NULL, rows)) : best.rows;
    uint64_t best_cost = MAX(scanned * (1 + LOOKUP_COST * stragglers / MAX(rows, 1)), TRIFLING_COST) + 1;
    for (const struct choice *choice = choices; choice < choices + count; choice++) {
        const struct plan *plan = &choice->plan;
        uint64_t expected = MIN(rows_until_enough(query, choices, count, choice, rows), choice->matches);
        uint64_t cost =
            MAX(plan->rows, expected) * (plan->covering ? ENTRY_COST : lookup_cost(family->table));
        if (plan->rows <= MAX_CANDIDATES && cost < best_cost) {
            best = *plan;
            best_cost = cost;
        }
    }
    return best;
}

static bool is_in_range(const struct query *query, uint64_t ordinal)
{
    return ordinal >= query->first && ordinal <= query->last;
}

/* Whether the value meets the conditions on its column: those with lists, or the others. */
static bool meets(const struct query *query, unsigned column, index_entry entry, bool lists)
{
    bool passes = true;
    for (size_t i = 0; i < query->conditions.count; i++) {
        const struct condition *condition = &query->conditions.items[i];
        if (condition->column == column && (condition->among.count > 0) == lists)
            passes &= condition_holds(condition, index_entry_value(entry));
    }
    return passes;
}

static void prefetch_runs(const struct query *query, const struct index *index, unsigned column,
                          const struct runs *runs, size_t first)
{
    index_entry starts[PREFETCHED_RUNS];
    size_t count = MIN(runs->count - first, PREFETCHED_RUNS);
    for (size_t i = 0; i < count; i++) {
        struct index_range range = range_of(query, column, runs, first + i);
        starts[i] = query->descending ? range.last : range.first;
    }
    index_prefetch(index, starts, count);
}

/* Appends up to `wanted` entries, with no more memory than twice what it finds. */
static size_t append_entries(struct candidates *candidates, const struct index *index,
                             struct index_range range, bool backward, size_t wanted)
{
    size_t count = 0;
    for (size_t step = LEAF_ROWS;; step *= 2) {
        step = MIN(step, wanted - count);
        VECTOR_RESERVE(&candidates->entries, step);
        index_entry *entries = candidates->entries.items + candidates->entries.count;
        size_t read = index_read(index, range, backward, entries, step);
        candidates->entries.count += read;
        count += read;
        if (read < step || count == wanted || entries[read - 1] == (backward ? range.first : range.last))
            return count;
        *(backward ? &range.last : &range.first) = backward ? entries[read - 1] - 1 : entries[read - 1] + 1;
    }
}

bool plan_take_candidates(const struct plan *plan, const struct query *query, const struct family *family,
                          size_t depth, struct candidates *candidates)
{
    *candidates = (struct candidates){candidates->entries, .frontier = ~(uint128_t)0};
    candidates->entries.count = 0;
    uint64_t id;
    for (size_t at = 0; family_next_foreigner(family, &at, &id);) {
        if (is_in_range(query, ordinal_of_id(id)))
            VECTOR_PUSH(&candidates->entries, ordinal_of_id(id));
    }
    candidates->foreigners = candidates->entries.count;

    const struct index *index = family_index(family, query->columns.items[plan->column]);
    struct runs runs = runs_of(query, plan->column);
    size_t left = MAX_CANDIDATES * 3 / 2;
    for (size_t run = 0; run < runs.count; run++) {
        if (runs.count > 1 && run % PREFETCHED_RUNS == 0)
            prefetch_runs(query, index, plan->column, &runs, run);
        size_t start = candidates->entries.count, most = plan->ordered ? MIN(depth, left) : left;
        size_t count = append_entries(candidates, index, range_of(query, plan->column, &runs, run),
                                      query->descending, most + 1);
        if (count > left)
            return false;
        left -= count;
        index_entry *entries = candidates->entries.items + start;
        if (count > most) {
            uint128_t rank = query_rank(query, index_entry_value(entries[most]), (uint64_t)entries[most]);
            candidates->partial = true;
            candidates->frontier = MIN(candidates->frontier, rank);
        }
        /* With a list, a run has only one value. */
        count = count > 0 && meets(query, plan->column, entries[0], true) ? MIN(count, most) : 0;
        size_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            entries[kept] = entries[i];
            kept += is_in_range(query, (uint64_t)entries[i]) && meets(query, plan->column, entries[i], false);
        }
        candidates->entries.count = start + kept;
    }
    return true;
}
