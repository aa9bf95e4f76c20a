#include "commands/inquiry_syntax.h"

#include "query/listed.h"

enum {
    /* Of conditions, totals, returned columns and fetched patterns, each. */
    MAX_CLAUSES = FAMILY_STEP_KEYS - 1,
    /* Ids and values, in all lists together. They are read and sorted at once. */
    MAX_LISTED = 100 * 1000,
};

enum clause {
    CLAUSE_RANGE = 1 << 0,
    CLAUSE_IDS = 1 << 1,
    CLAUSE_SORTBY = 1 << 2,
    CLAUSE_DIRECTION = 1 << 3,
    CLAUSE_LIMIT = 1 << 4,
    CLAUSE_CURSOR = 1 << 5,
    CLAUSE_RETURN = 1 << 6,
    /* These may be repeated. */
    CLAUSE_MODE = 1 << 7,
    CLAUSE_WHERE = 1 << 8,
    CLAUSE_FETCH = 1 << 9,
    CLAUSE_TOTAL = 1 << 10,

    CLAUSES_OF_ROWS =
        CLAUSE_SORTBY | CLAUSE_DIRECTION | CLAUSE_LIMIT | CLAUSE_CURSOR | CLAUSE_RETURN | CLAUSE_FETCH,
};

_Static_assert((int)MAX_CLAUSES < QUERY_MAX_CONDITIONS, "UNSORTED adds one");

struct parser {
    struct call *call;
    struct query *query;
    struct layout *layout;
    size_t at;            /* the next argument */
    struct bytes keyword; /* of the current clause */
    unsigned clauses;
    size_t listed;
    bool has_after;
    index_entry after;
};

void layout_free(struct layout *layout)
{
    VECTOR_FREE(&layout->columns);
    VECTOR_FREE(&layout->fetches);
}

static enum status take(struct parser *parser, const char *what, struct bytes *argument)
{
    if (parser->at == parser->call->count) {
        reply_error(parser->call->reply, "ERR syntax error: %.*s lacks %s", SHOWN(parser->keyword), what);
        return STATUS_REPLIED;
    }
    *argument = parser->call->args[parser->at++];
    return STATUS_OK;
}

static enum status refuse(const struct parser *parser, const char *what, struct bytes argument)
{
    reply_error(parser->call->reply, "ERR %.*s needs %s, not '%.*s'", SHOWN(parser->keyword), what,
                SHOWN(argument));
    return STATUS_REPLIED;
}

static enum status take_integer(struct parser *parser, int64_t *value)
{
    struct bytes text;
    TRY(take(parser, "a value", &text));
    return bytes_to_i64(text, value) ? STATUS_OK : refuse(parser, "an integer", text);
}

static enum status take_count(struct parser *parser, size_t *count)
{
    struct bytes text;
    int64_t value;
    TRY(take(parser, "a count", &text));
    if (!bytes_to_i64(text, &value) || value < 0)
        return refuse(parser, "a count of 0 or more", text);
    *count = (size_t)value;
    return STATUS_OK;
}

static enum status take_column(struct parser *parser, unsigned *column)
{
    struct bytes name;
    TRY(take(parser, "a column", &name));
    if (!query_column(parser->query, name, column))
        return reply_error(parser->call->reply, "ERR a query names at most %d columns", QUERY_MAX_COLUMNS);
    return STATUS_OK;
}

static enum status check_clauses(const struct parser *parser, size_t count, const char *what)
{
    if (count > MAX_CLAUSES)
        return reply_error(parser->call->reply, "ERR a query has at most %d %s", MAX_CLAUSES, what);
    return STATUS_OK;
}

enum status call_check_shard(struct call *call, struct bytes key)
{
    if (route_holds(call, key))
        return STATUS_OK;
    return reply_error(call->reply, "WRONGSHARD the query reads '%.*s', which another shard holds",
                       SHOWN(key));
}

/* Lists of ids, and of values. */

static enum status make_room(struct parser *parser, struct number_set *numbers, size_t count)
{
    if (count > MAX_LISTED - parser->listed)
        return reply_error(parser->call->reply,
                           "ERR a query lists at most %d ids and values in all, and %.*s has %zu", MAX_LISTED,
                           SHOWN(parser->keyword), count);
    parser->listed += count;
    VECTOR_RESERVE(numbers, count);
    return STATUS_OK;
}

static enum status take_list(struct parser *parser, struct number_set *numbers, bool of_ids)
{
    size_t count;
    TRY(take_count(parser, &count));
    TRY(make_room(parser, numbers, count));
    for (size_t i = 0; i < count; i++) {
        struct bytes text;
        TRY(take(parser, of_ids ? "some of the ids that it counts" : "some of the values that it counts",
                 &text));
        if (!listed_add(numbers, of_ids, scalar_of_bytes(text)))
            return refuse(parser, of_ids ? "an id" : "an integer", text);
    }
    numbers_settle(numbers);
    return STATUS_OK;
}

static enum status take_collection(struct parser *parser, struct number_set *numbers, bool of_ids)
{
    struct call *call = parser->call;
    struct bytes name;
    struct key key;
    TRY(take(parser, "a key", &name));
    TRY(call_check_shard(call, name));
    store_resolve(call->store, call->client->database, name, &key);
    enum value_type type = store_read(call->store, &key);
    if (type != TYPE_NONE && type != TYPE_SET && type != TYPE_LIST && type != TYPE_ZSET)
        return reply_error(call->reply, "WRONGTYPE '%.*s' is not a set, a list or a sorted set", SHOWN(name));
    TRY(make_room(parser, numbers, listed_length(&key)));
    listed_add_members(numbers, of_ids, &key);
    numbers_settle(numbers);
    return STATUS_OK;
}

/* The clauses. */

/* The lowest ordinal that a lower bound lets in, or that an upper one keeps out. */
static enum status take_bound(struct parser *parser, bool upper, uint64_t *ordinal)
{
    struct bytes text;
    TRY(take(parser, "a bound", &text));
    bool lowest = bytes_is(text, "-") || bytes_is(text, "-inf");
    if (lowest || bytes_is(text, "+") || bytes_is(text, "+inf")) {
        *ordinal = lowest ? 0 : LAST_ORDINAL + 1;
        return STATUS_OK;
    }
    bool open = text.length > 0 && text.data[0] == '(';
    struct bytes digits = bytes_slice(text, open, text.length);
    while (digits.length > 1 && digits.data[0] == '0')
        digits = bytes_slice(digits, 1, digits.length);
    uint64_t number;
    if (digits.length == 0 || !digits_to_u64(digits, &number))
        return refuse(parser, "an id, with ( before it to leave it out, or - or +", text);
    *ordinal = ordinal_from_number(number + (open != upper && number < UINT64_MAX));
    return STATUS_OK;
}

/* Keeps the ordinals from `first` up to before `end`. */
static void narrow(struct query *query, uint64_t first, uint64_t end)
{
    query->first = end == 0 ? LAST_ORDINAL + 1 : MAX(query->first, first);
    query->last = MIN(query->last, end - 1);
}

static enum status read_range(struct parser *parser)
{
    uint64_t first, end;
    TRY(take_bound(parser, false, &first));
    TRY(take_bound(parser, true, &end));
    narrow(parser->query, first, end);
    return STATUS_OK;
}

static enum status read_ids(struct parser *parser)
{
    parser->query->has_ids = true;
    return (bytes_is(parser->keyword, "ids") ? take_list : take_collection)(parser, &parser->query->ids,
                                                                            true);
}

static enum status read_comparison(struct parser *parser, struct bytes sign, struct condition *condition)
{
    static const struct {
        char symbol[3], word[3];
        bool below, equal, above;
    } comparisons[] = {{"=", "eq", false, true, false}, {"!=", "ne", true, false, true},
                       {"<", "lt", true, false, false}, {"<=", "le", true, true, false},
                       {">", "gt", false, false, true}, {">=", "ge", false, true, true}};
    for (size_t i = 0; i < COUNT_OF(comparisons); i++) {
        if (!bytes_is(sign, comparisons[i].symbol) && !bytes_is(sign, comparisons[i].word))
            continue;
        int64_t value;
        TRY(take_integer(parser, &value));
        condition->negated = comparisons[i].below && comparisons[i].above;
        int step = !comparisons[i].equal && !condition->negated;
        __int128 low = comparisons[i].below && !condition->negated ? INT64_MIN : (__int128)value + step;
        __int128 high = comparisons[i].above && !condition->negated ? INT64_MAX : (__int128)value - step;
        if (low <= high) {
            condition->low = (int64_t)low;
            condition->high = (int64_t)high;
        }
        return STATUS_OK;
    }
    return refuse(parser, "one of = != < <= > >= BETWEEN IN INKEY", sign);
}

static enum status read_where(struct parser *parser)
{
    struct query *query = parser->query;
    TRY(check_clauses(parser, query->conditions.count + 1, "conditions"));
    VECTOR_PUSH(&query->conditions, (struct condition){.low = INT64_MAX, .high = INT64_MIN});
    struct condition *condition = &query->conditions.items[query->conditions.count - 1];
    struct bytes sign;
    TRY(take_column(parser, &condition->column));
    TRY(take(parser, "an operator", &sign));
    if (bytes_is(sign, "between")) {
        TRY(take_integer(parser, &condition->low));
        return take_integer(parser, &condition->high);
    }
    if (!bytes_is(sign, "in") && !bytes_is(sign, "inkey"))
        return read_comparison(parser, sign, condition);

    struct number_set *among = &condition->among;
    TRY((bytes_is(sign, "in") ? take_list : take_collection)(parser, among, false));
    if (among->count > 0) {
        numbers_make_filter(among);
        condition->low = ordinal_value(among->items[0]);
        condition->high = ordinal_value(among->items[among->count - 1]);
    }
    return STATUS_OK;
}

static enum status read_sortby(struct parser *parser)
{
    return take_column(parser, &parser->query->sort_column);
}

static enum status read_direction(struct parser *parser)
{
    parser->query->descending = bytes_is(parser->keyword, "desc");
    return STATUS_OK;
}

static enum status take_row_count(struct parser *parser)
{
    size_t count, offset = parser->layout->offset;
    TRY(take_count(parser, &count));
    if (offset > QUERY_MAX_ROWS || count > QUERY_MAX_ROWS - offset)
        return reply_error(
            parser->call->reply,
            "ERR a query gives at most %d rows, its offset included; CURSOR pages through more",
            QUERY_MAX_ROWS);
    parser->query->wanted = MAX(offset + count, 1);
    if (count == 0)
        narrow(parser->query, 0, 0);
    return STATUS_OK;
}

static enum status read_limit(struct parser *parser)
{
    TRY(take_count(parser, &parser->layout->offset));
    int64_t count;
    if (parser->at < parser->call->count && bytes_to_i64(parser->call->args[parser->at], &count) && count < 0)
        return take_integer(parser, &count);
    return take_row_count(parser);
}

void reply_query_cursor(struct reply *reply, index_entry last)
{
    char room[2 * INTEGER_TEXT_SIZE], *end = format_i64(room, index_entry_value(last));
    *end = ':';
    reply_bulk(reply, (struct bytes){room, (size_t)(format_u64(end + 1, (uint64_t)last) - room)});
}

static enum status read_cursor(struct parser *parser)
{
    struct bytes text;
    TRY(take(parser, "a cursor", &text));
    parser->layout->has_cursor = true;
    if (bytes_is(text, "0"))
        return STATUS_OK;
    const char *colon = memchr(text.data, ':', text.length);
    size_t at = colon ? (size_t)(colon - text.data) : text.length;
    int64_t value;
    uint64_t ordinal;
    if (at + 1 >= text.length || !bytes_to_i64(bytes_head(text, at), &value) ||
        !digits_to_u64(bytes_slice(text, at + 1, text.length), &ordinal) || ordinal > LAST_ORDINAL)
        return refuse(parser, "0, or the cursor of the page before", text);
    parser->has_after = true;
    parser->after = index_entry_of(value, ordinal);
    return STATUS_OK;
}

static enum status read_return(struct parser *parser)
{
    size_t count;
    TRY(take_count(parser, &count));
    TRY(check_clauses(parser, count, "columns to return"));
    for (size_t i = 0; i < count; i++) {
        unsigned column;
        TRY(take_column(parser, &column));
        VECTOR_PUSH(&parser->layout->columns, column);
    }
    parser->layout->kind = LAYOUT_ROWS;
    return STATUS_OK;
}

static enum status refuse_pattern(struct call *call, struct bytes text)
{
    return reply_error(call->reply, "%s: '%.*s' is not one", status_message(STATUS_BAD_PATTERN), SHOWN(text));
}

bool fetch_parse(struct bytes text, struct fetch_source *source)
{
    if (!pattern_parse(text, &source->pattern))
        return false;
    struct bytes *suffix = &source->pattern.suffix;
    const char *arrow = suffix->length > 2 ? memmem(suffix->data, suffix->length - 1, "->", 2) : NULL;
    size_t end = arrow ? (size_t)(arrow - suffix->data) : suffix->length;
    source->field = arrow ? bytes_slice(*suffix, end + 2, suffix->length) : (struct bytes){0};
    suffix->length = end;
    return true;
}

static enum status read_fetch(struct parser *parser)
{
    struct bytes text;
    TRY(take(parser, "a pattern", &text));
    TRY(check_clauses(parser, parser->layout->fetches.count + 1, "patterns to fetch"));
    if (!fetch_parse(text, &(struct fetch_source){0}))
        return refuse_pattern(parser->call, text);
    VECTOR_PUSH(&parser->layout->fetches, parser->at - 1);
    parser->layout->kind = LAYOUT_ROWS;
    return STATUS_OK;
}

static enum status read_total(struct parser *parser)
{
    struct bytes word = parser->keyword;
    struct total total = {bytes_is(word, "count") ? TOTAL_COUNT
                          : bytes_is(word, "sum") ? TOTAL_SUM
                          : bytes_is(word, "min") ? TOTAL_MIN
                                                  : TOTAL_MAX};
    TRY(check_clauses(parser, parser->query->totals.count + 1, "totals"));
    if (total.kind != TOTAL_COUNT)
        TRY(take_column(parser, &total.column));
    VECTOR_PUSH(&parser->query->totals, total);
    return STATUS_OK;
}

static enum status read_mode(struct parser *parser)
{
    parser->layout->explains |= bytes_is(parser->keyword, "explain");
    parser->layout->partial |= bytes_is(parser->keyword, "partial");
    parser->layout->is_unsorted |= bytes_is(parser->keyword, "unsorted");
    return STATUS_OK;
}

static enum status read_clause(struct parser *parser)
{
    static const struct {
        const char *keyword;
        enum status (*read)(struct parser *parser);
        enum clause clause;
    } clauses[] = {
        {"where", read_where, CLAUSE_WHERE},
        {"limit", read_limit, CLAUSE_LIMIT},
        {"desc", read_direction, CLAUSE_DIRECTION},
        {"asc", read_direction, CLAUSE_DIRECTION},
        {"sortby", read_sortby, CLAUSE_SORTBY},
        {"return", read_return, CLAUSE_RETURN},
        {"fetch", read_fetch, CLAUSE_FETCH},
        {"cursor", read_cursor, CLAUSE_CURSOR},
        {"range", read_range, CLAUSE_RANGE},
        {"ids", read_ids, CLAUSE_IDS},
        {"from", read_ids, CLAUSE_IDS},
        {"count", read_total, CLAUSE_TOTAL},
        {"sum", read_total, CLAUSE_TOTAL},
        {"min", read_total, CLAUSE_TOTAL},
        {"max", read_total, CLAUSE_TOTAL},
        {"explain", read_mode, CLAUSE_MODE},
        {"partial", read_mode, CLAUSE_MODE},
        {"unsorted", read_mode, CLAUSE_MODE},
    };
    struct reply *reply = parser->call->reply;
    parser->keyword = parser->call->args[parser->at++];
    for (size_t i = 0; i < COUNT_OF(clauses); i++) {
        if (!bytes_is(parser->keyword, clauses[i].keyword))
            continue;
        if (clauses[i].clause < CLAUSE_MODE && parser->clauses & clauses[i].clause)
            return reply_error(reply, "ERR syntax error: %.*s repeats or contradicts an earlier clause",
                               SHOWN(parser->keyword));
        parser->clauses |= clauses[i].clause;
        return clauses[i].read(parser);
    }
    return reply_error(reply, "ERR syntax error: '%.*s' does not start a clause of TABLE QUERY",
                       SHOWN(parser->keyword));
}

static enum status settle_totals(struct parser *parser)
{
    struct query *query = parser->query;
    if (parser->clauses & CLAUSES_OF_ROWS)
        return reply_error(parser->call->reply,
                           "ERR syntax error: COUNT, SUM, MIN and MAX do not go with SORTBY, "
                           "ASC, DESC, LIMIT, CURSOR, RETURN or FETCH");
    parser->layout->kind = LAYOUT_TOTALS;
    struct total first = query->totals.items[0];
    if (query->totals.count == 1 && (first.kind == TOTAL_MIN || first.kind == TOTAL_MAX)) {
        parser->layout->kind = LAYOUT_EXTREME;
        query->totals.count = 0;
        query->sort_column = first.column;
        query->descending = first.kind == TOTAL_MAX;
    }
    query->wanted = 1;
    return STATUS_OK;
}

/* A page by id takes up where the last ended, whereas each page by a column without an index is a whole scan.
 */
static void leave_unsorted(struct query *query, struct layout *layout)
{
    VECTOR_PUSH(&query->conditions,
                (struct condition){query->sort_column, .low = INT64_MIN, .high = INT64_MAX});
    layout->unsorted_column = query->sort_column;
    layout->kind = LAYOUT_ROWS;
    query->sort_column = QUERY_BY_ID;
}

static void settle_cursor(struct query *query, index_entry after)
{
    uint64_t ordinal = (uint64_t)after;
    if (query->sort_column == QUERY_BY_ID)
        narrow(query, query->descending ? 0 : ordinal + 1, query->descending ? ordinal : LAST_ORDINAL + 1);
    else if (__builtin_add_overflow(query_flip(query, after), 1, &query->first_rank))
        narrow(query, 0, 0);
}

static enum status start(struct parser *parser)
{
    struct call *call = parser->call;
    parser->keyword = call->args[1];
    parser->at = 3;
    return query_init(parser->query, call->args[2]) ? STATUS_OK : refuse_pattern(call, call->args[2]);
}

enum status call_top(struct call *call, struct query *query, struct layout *layout)
{
    struct parser parser = {call, query, layout};
    TRY(start(&parser));
    layout->kind = LAYOUT_TOP;
    query->descending = true;
    TRY(read_sortby(&parser));
    return take_row_count(&parser);
}

enum status call_query(struct call *call, struct query *query, struct layout *layout)
{
    struct parser parser = {call, query, layout};
    TRY(start(&parser));
    /* One too many, so that it shows if there are. */
    query->wanted = QUERY_MAX_ROWS + 1;
    while (parser.at < call->count)
        TRY(read_clause(&parser));
    if (layout->is_unsorted && !layout->partial)
        return reply_error(call->reply, "ERR syntax error: UNSORTED needs PARTIAL");
    layout->is_unsorted &= query->sort_column != QUERY_BY_ID;
    if (layout->is_unsorted)
        leave_unsorted(query, layout);
    if (query->totals.count > 0)
        return settle_totals(&parser);
    if (layout->has_cursor && !(parser.clauses & CLAUSE_LIMIT))
        return reply_error(call->reply, "ERR syntax error: CURSOR needs a LIMIT, for the size of a page");
    if (parser.has_after)
        settle_cursor(query, parser.after);
    return STATUS_OK;
}
