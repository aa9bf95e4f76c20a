#include "query/answer.h"

#include "grid/sieve.h"

enum {
    BLOCKS_AHEAD = 6
};

void answer_open(struct answer *answer, struct query *query, struct shortlist *shortlist,
                 const struct family *family)
{
    *answer = (struct answer){query, shortlist, family, .checks_deadlines = family_may_have_expired(family)};
    answer->all_are_live = !answer->checks_deadlines && !family->store->share.has_strays;
    for (size_t i = 0; i < query->columns.count; i++)
        answer->places[i] = (uint8_t)family_column(family->table, query->columns.items[i]);
}

static ALWAYS_INLINE void offer(const struct answer *answer, int64_t value, uint64_t ordinal)
{
    uint128_t rank = query_rank(answer->query, value, ordinal);
    if (rank >= answer->query->first_rank && shortlist_would_take(answer->shortlist, rank))
        shortlist_add(answer->shortlist, rank);
}

static ALWAYS_INLINE void add_to(struct total *total, int64_t value)
{
    if (total->kind == TOTAL_COUNT || total->kind == TOTAL_SUM)
        total->value += total->kind == TOTAL_SUM ? value : 1;
    else if (!total->has_value || (total->kind == TOTAL_MIN ? value < total->value : value > total->value))
        total->value = value;
    total->has_value = true;
}

void answer_take_entries(const struct answer *answer, const index_entry entries[], size_t first, size_t end)
{
    const struct query *query = answer->query;
    for (size_t i = 0; i < query->totals.count; i++) {
        for (size_t at = first; at < end; at++)
            add_to(&query->totals.items[i], index_entry_value(entries[at]));
    }
    for (size_t at = first; at < end && query->totals.count == 0; at++)
        offer(answer, index_entry_value(entries[at]), (uint64_t)entries[at]);
}

void answer_take_member(const struct answer *answer, const struct key *key, uint64_t ordinal)
{
    const struct query *query = answer->query;
    if (!query_admits(query, answer->family->store, key))
        return;
    int64_t value = 0;
    for (size_t i = 0; i < query->totals.count; i++) {
        struct total *total = &query->totals.items[i];
        if (total->kind == TOTAL_COUNT ||
            member_get_integer(key, query->columns.items[total->column], &value))
            add_to(total, value);
    }
    if (query->totals.count == 0 &&
        (query->sort_column == QUERY_BY_ID ||
         member_get_integer(key, query->columns.items[query->sort_column], &value)))
        offer(answer, value, ordinal);
}

static ALWAYS_INLINE uint64_t rows_present(const struct block *block, unsigned place, uint64_t rows)
{
    if (!block_has_column(block, place))
        return 0;
    struct column column = block_column(block, place);
    return rows & column_present(&column);
}

static uint64_t rows_among(const struct block *block, unsigned place, uint64_t rows,
                           const struct number_set *among)
{
    int64_t values[BLOCK_ROWS];
    sieve_values(block, place, rows, values);
    uint64_t passed = 0;
    for (; rows; rows &= rows - 1)
        passed |= (uint64_t)numbers_have(among, value_ordinal(values[bits_lowest(rows)]))
                  << bits_lowest(rows);
    return passed;
}

static ALWAYS_INLINE uint64_t rows_meeting(const struct block *block, unsigned place, uint64_t rows,
                                           const struct condition *condition)
{
    if (condition->low > condition->high)
        return 0;
    uint64_t within = sieve_between(block, place, rows, condition->low, condition->high);
    if (condition->negated)
        return rows_present(block, place, rows) & ~within;
    return within && condition->among.count > 1 ? rows_among(block, place, within, &condition->among)
                                                : within;
}

static NEVER_INLINE uint64_t rows_live(const struct answer *answer, const struct block *block, uint64_t rows)
{
    const struct family *family = answer->family;
    if (answer->checks_deadlines)
        rows &=
            ~sieve_between(block, family->table->deadline_column, rows, INT64_MIN, family->store->now_ms - 1);
    for (uint64_t rest = family->store->share.has_strays ? rows : 0; rest; rest &= rest - 1) {
        char room[PATTERN_KEY_SIZE];
        struct bytes name = pattern_key(family->pattern, block_id(block, bits_lowest(rest)), room);
        rows ^= (uint64_t)share_hides(&family->store->share, name) << bits_lowest(rest);
    }
    return rows;
}

static ALWAYS_INLINE uint64_t rows_admitted(const struct answer *answer, const struct block *block,
                                            uint64_t rows)
{
    const struct query *query = answer->query;
    for (size_t i = 0; i < query->conditions.count && rows; i++) {
        const struct condition *condition = &query->conditions.items[i];
        rows = rows_meeting(block, answer->places[condition->column], rows, condition);
    }
    return answer->all_are_live || !rows ? rows : rows_live(answer, block, rows);
}

static ALWAYS_INLINE uint64_t rows_beyond(const struct total *total, const struct block *block,
                                          unsigned place, uint64_t rows)
{
    int64_t best = (int64_t)total->value;
    return rows & ~(total->kind == TOTAL_MIN ? sieve_between(block, place, rows, best, INT64_MAX)
                                             : sieve_between(block, place, rows, INT64_MIN, best));
}

static ALWAYS_INLINE void add_rows_to(struct total *total, const struct block *block, unsigned place,
                                      uint64_t rows)
{
    rows = rows_present(block, place, rows);
    if (total->kind != TOTAL_SUM && total->has_value)
        rows = rows_beyond(total, block, place, rows);
    if (!rows)
        return;
    int64_t values[BLOCK_ROWS];
    sieve_values(block, place, rows, values);
    __int128 sum = 0;
    for (; rows && total->kind == TOTAL_SUM; rows &= rows - 1)
        sum += values[bits_lowest(rows)];
    total->value += sum;
    for (; rows; rows &= rows - 1)
        add_to(total, values[bits_lowest(rows)]);
}

static ALWAYS_INLINE void total_rows(const struct answer *answer, const struct block *block, uint64_t rows)
{
    const struct query *query = answer->query;
    rows = rows_admitted(answer, block, rows);
    for (size_t i = 0; i < query->totals.count && rows; i++) {
        struct total *total = &query->totals.items[i];
        if (total->kind == TOTAL_COUNT)
            total->value += bits_count(rows);
        else
            add_rows_to(total, block, answer->places[total->column], rows);
    }
}

static ALWAYS_INLINE unsigned leading_row(const struct query *query, uint64_t rows)
{
    return query->descending ? bits_needed(rows) - 1 : bits_lowest(rows);
}

/* The values of the sort column up to a rank. */
static ALWAYS_INLINE struct column_bounds values_up_to(const struct answer *answer, uint128_t last_rank)
{
    const struct query *query = answer->query;
    int64_t best = index_entry_value(query_flip(query, query->first_rank)),
            worst = index_entry_value(query_flip(query, last_rank));
    return (struct column_bounds){answer->places[query->sort_column], MIN(best, worst), MAX(best, worst)};
}

size_t answer_bounds(const struct answer *answer, struct column_bounds bounds[QUERY_MAX_CONDITIONS + 1])
{
    const struct query *query = answer->query;
    size_t count = 0;
    for (size_t i = 0; i < query->conditions.count; i++) {
        const struct condition *condition = &query->conditions.items[i];
        if (!condition->negated)
            bounds[count++] =
                (struct column_bounds){answer->places[condition->column], condition->low, condition->high};
    }
    if (query->sort_column != QUERY_BY_ID)
        bounds[count++] =
            values_up_to(answer, shortlist_is_full(answer->shortlist) ? shortlist_worst(answer->shortlist)
                                                                      : ~(uint128_t)0);
    return count;
}

/* A tally's least and most are only bounds. */
bool answer_takes_tallies(const struct answer *answer)
{
    const struct query *query = answer->query;
    bool takes = query->totals.count > 0 && answer->all_are_live;
    for (size_t i = 0; i < query->totals.count; i++)
        takes &= query->totals.items[i].kind == TOTAL_COUNT || query->totals.items[i].kind == TOTAL_SUM;
    for (size_t i = 0; i < query->conditions.count; i++)
        takes &= !query->conditions.items[i].negated && query->conditions.items[i].among.count <= 1;
    return takes;
}

void answer_take_tallies(const struct answer *answer, const struct extent *extent)
{
    for (size_t i = 0; i < answer->query->totals.count; i++) {
        struct total *total = &answer->query->totals.items[i];
        total->value += total->kind == TOTAL_COUNT
                            ? (__int128)family_rows_in_file(answer->family->table, extent)
                            : (__int128)extent_tally(extent, answer->places[total->column]).sum;
    }
}

/* Those whose value in the sort column could earn a place. Soon that is hardly any, so this is asked first.
 */
static ALWAYS_INLINE uint64_t rows_in_contention(const struct answer *answer, const struct block *block,
                                                 uint64_t rows)
{
    const struct query *query = answer->query;
    uint128_t last_rank = ~(uint128_t)0;
    if (shortlist_is_full(answer->shortlist)) {
        last_rank = shortlist_worst(answer->shortlist);
        /* A walk goes the way of the ranks, so mostly the block has lost every tie already. */
        uint64_t best = (uint64_t)query_flip(query, ordinal_of_id(block_id(block, leading_row(query, rows))));
        if (best > (uint64_t)last_rank) {
            if (last_rank >> 64 == query->first_rank >> 64)
                return 0;
            last_rank -= (uint128_t)1 << 64;
        }
    }
    struct column_bounds bounds = values_up_to(answer, last_rank);
    return sieve_between(block, bounds.column, rows, bounds.low, bounds.high);
}

static ALWAYS_INLINE void rank_rows(const struct answer *answer, const struct block *block, uint64_t rows)
{
    const struct query *query = answer->query;
    bool by_id = query->sort_column == QUERY_BY_ID;
    rows = rows_admitted(answer, block, by_id ? rows : rows_in_contention(answer, block, rows));
    if (!rows)
        return;
    int64_t values[BLOCK_ROWS];
    if (!by_id)
        sieve_values(block, answer->places[query->sort_column], rows, values);
    while (rows) {
        unsigned row = leading_row(query, rows);
        rows ^= (uint64_t)1 << row;
        offer(answer, by_id ? 0 : values[row], ordinal_of_id(block_id(block, row)));
    }
}

/* The far end goes first: if values rise along the walk, the blocks before it are then out of contention. */
HOT_PATH void answer_take_rows(const struct answer *answer, const struct row_batch batches[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (i + BLOCKS_AHEAD < count)
            cache_fetch_range(batches[i + BLOCKS_AHEAD].block, block_size(batches[i + BLOCKS_AHEAD].block));
        const struct row_batch *batch =
            &batches[answer->query->sort_column == QUERY_BY_ID ? i : (i > 0 ? i : count) - 1];
        if (!batch->rows)
            continue;
        if (answer->query->totals.count > 0)
            total_rows(answer, batch->block, batch->rows);
        else
            rank_rows(answer, batch->block, batch->rows);
    }
}
