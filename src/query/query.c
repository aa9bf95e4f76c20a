#include "query/query.h"

bool query_init(struct query *query, struct bytes pattern)
{
    *query = (struct query){.last = LAST_ORDINAL, .sort_column = QUERY_BY_ID};
    if (!pattern_parse(pattern, &query->pattern))
        return false;
    query->text = (struct bytes){bytes_duplicate(pattern), pattern.length};
    return pattern_parse(query->text, &query->pattern);
}

void query_free(struct query *query)
{
    memory_free((char *)query->text.data);
    for (size_t i = 0; i < query->columns.count; i++)
        memory_free((char *)query->columns.items[i].data);
    for (size_t i = 0; i < query->conditions.count; i++)
        numbers_free(&query->conditions.items[i].among);
    VECTOR_FREE(&query->columns);
    numbers_free(&query->ids);
    VECTOR_FREE(&query->conditions);
    VECTOR_FREE(&query->totals);
}

bool query_column(struct query *query, struct bytes name, unsigned *column)
{
    for (*column = 0; *column < query->columns.count; ++*column) {
        if (bytes_equal(query->columns.items[*column], name))
            return true;
    }
    if (*column == QUERY_MAX_COLUMNS)
        return false;
    VECTOR_PUSH(&query->columns, (struct bytes){bytes_duplicate(name), name.length});
    return true;
}

bool query_admits(const struct query *query, const struct store *store, const struct key *key)
{
    if (!member_is_live(store, key))
        return false;
    for (size_t i = 0; i < query->conditions.count; i++) {
        const struct condition *condition = &query->conditions.items[i];
        int64_t value;
        if (!member_get_integer(key, query->columns.items[condition->column], &value) ||
            !condition_holds(condition, value))
            return false;
    }
    return true;
}
