#include "commands/inquiry.h"

#include "base/clock.h"
#include "commands/blocking.h"
#include "commands/inquiry_syntax.h"
#include "query/search.h"
#include "table/depot.h"

enum {
    /* The first is short, since every client may be starting a query in the same turn. */
    FIRST_SLICE_US = 50,
    SLICE_US = 400,
    MAX_REPLY_MIB = 64,
    STEP_KEYS = 128,
    /* After so many waits in vain, because the cache lost what was read, a slice reads on the spot. */
    MOST_STALLS = 8,
};

/* The rows are written apart from the client's output, for the same reasons as those of KEYS. */
struct inquiry {
    struct search search;
    struct layout layout;
    size_t next_row, rows_written;
    unsigned stalls;
    struct output_parts parts;
    struct reply rest;
};

static bool may_await_reads(const struct call *call, const struct inquiry *inquiry)
{
    return call->may_wait && inquiry->stalls < MOST_STALLS;
}

static void inquiry_free(struct store *store, struct inquiry *inquiry)
{
    search_free(&inquiry->search, store);
    layout_free(&inquiry->layout);
    discard_output(store, &inquiry->parts);
    buffer_free(&inquiry->rest.buffer);
}

void inquiry_end(struct store *store, struct client *client)
{
    if (!client->inquiry)
        return;
    inquiry_free(store, client->inquiry);
    memory_free(client->inquiry);
    client->inquiry = NULL;
}

static void forget_rows(struct store *store, struct inquiry *inquiry)
{
    discard_output(store, &inquiry->parts);
    inquiry->rest.buffer.length = inquiry->rows_written = 0;
    inquiry->next_row = inquiry->layout.offset;
}

static index_entry entry_at(const struct search *search, size_t row)
{
    return query_flip(&search->query, search->shortlist.ranks.items[row]);
}

/* All names are made before any is copied, which would have to wait for the stores that made it. */
static HOT_PATH void write_keys(struct inquiry *inquiry, struct reply *reply, size_t count)
{
    const struct search *search = &inquiry->search;
    char rooms[STEP_KEYS][PATTERN_KEY_SIZE];
    struct bytes names[STEP_KEYS];
    for (size_t i = 0; i < count; i++) {
        uint64_t id = ordinal_id((uint64_t)entry_at(search, inquiry->next_row + i));
        names[i] = pattern_key(&search->query.pattern, id, rooms[i]);
    }
    for (size_t i = 0; i < count; i++) {
        reply_bulk(reply, names[i]);
        if (inquiry->layout.kind == LAYOUT_TOP)
            reply_bulk_integer(reply, index_entry_value(entry_at(search, inquiry->next_row + i)));
    }
    inquiry->next_row += count;
    inquiry->rows_written += count;
}

/* What is looked up for some rows: their keys, and then those of each pattern that is fetched. */
struct page {
    size_t rows;
    struct members members;
    struct bytes fields[FAMILY_STEP_KEYS]; /* of each pattern's fetch_source */
};

static enum status find_page(const struct call *call, const struct inquiry *inquiry,
                             const struct family *family, struct page *page)
{
    const struct layout *layout = &inquiry->layout;
    for (size_t i = 0; i <= layout->fetches.count; i++) {
        struct fetch_source source = {*family->pattern};
        bool valid = i == 0 || fetch_parse(call->args[layout->fetches.items[i - 1]], &source);
        ASSERT(valid);
        page->fields[i] = source.field;
        for (size_t row = 0; row < page->rows; row++)
            members_add(&page->members, family, &source.pattern,
                        ordinal_id((uint64_t)entry_at(&inquiry->search, inquiry->next_row + row)));
    }
    return members_find(&page->members, family, may_await_reads(call, inquiry));
}

static bool read_fetched(const struct store *store, const struct key *key, struct bytes field,
                         struct scalar *value)
{
    return key->type == (field.data ? TYPE_HASH : TYPE_STRING) && !member_has_expired(store, key) &&
           member_get(key, field.data ? field : FAMILY_VALUE_NAME, value);
}

/* A row that has gone since it was ranked, or no longer matches, is left out. The sort column shows the value
 * by which it was ranked. */
static bool write_row(struct inquiry *inquiry, const struct store *store, const struct page *page, size_t row)
{
    const struct query *query = &inquiry->search.query;
    const struct layout *layout = &inquiry->layout;
    const struct key *key = &page->members.keys[row];
    struct reply *reply = &inquiry->rest;
    index_entry entry = entry_at(&inquiry->search, inquiry->next_row++);
    if (!query_admits(query, store, key))
        return true;
    inquiry->rows_written++;
    reply_array(reply, 1 + layout->columns.count + layout->fetches.count);
    reply_bulk(reply, key->name);

    for (size_t i = 0; i < layout->columns.count + layout->fetches.count; i++) {
        struct scalar value = scalar_of_integer(index_entry_value(entry));
        bool found = true;
        if (i >= layout->columns.count) {
            size_t source = 1 + i - layout->columns.count;
            found = read_fetched(store, key + source * page->rows, page->fields[source], &value);
        } else if (layout->columns.items[i] != query->sort_column) {
            found = member_get(key, query->columns.items[layout->columns.items[i]], &value);
        }
        if (found && inquiry->parts.bytes + reply_length(reply) + (value.data ? value.length : 0) >
                         MAX_REPLY_MIB * MIB)
            return false;
        (void)(found ? reply_scalar(reply, value) : reply_null(reply));
    }
    return true;
}

static enum status write_rows(struct call *call, struct inquiry *inquiry, const struct family *family,
                              size_t left)
{
    struct page page;
    page.rows = MIN(left, FAMILY_STEP_KEYS / (1 + inquiry->layout.fetches.count));
    page.members.count = 0;
    TRY(find_page(call, inquiry, family, &page));
    size_t start = reply_length(&inquiry->rest);
    for (size_t row = 0; row < page.rows && reply_length(&inquiry->rest) - start < OUTPUT_PART_SIZE; row++) {
        if (!write_row(inquiry, call->store, &page, row))
            return reply_error(call->reply, "ERR the reply would be over %d MB; ask for fewer rows",
                               MAX_REPLY_MIB);
    }
    return STATUS_OK;
}

static void start_rows(struct reply *reply, const struct inquiry *inquiry, size_t rows)
{
    const struct search *search = &inquiry->search;
    if (inquiry->layout.has_cursor) {
        reply_array(reply, 2);
        if (shortlist_is_full(&search->shortlist))
            reply_query_cursor(reply, entry_at(search, search->shortlist.ranks.count - 1));
        else
            reply_text(reply, "0");
    }
    reply_array(reply, rows * (inquiry->layout.kind == LAYOUT_TOP ? 2 : 1));
}

static enum status reply_rows(struct call *call, struct inquiry *inquiry, const struct family *family,
                              int64_t end_us)
{
    size_t count = MAX(inquiry->search.shortlist.ranks.count, inquiry->layout.offset);
    if (inquiry->layout.kind != LAYOUT_ROWS && count - inquiry->layout.offset <= STEP_KEYS) {
        start_rows(call->reply, inquiry, count - inquiry->next_row);
        write_keys(inquiry, call->reply, count - inquiry->next_row);
        return STATUS_OK;
    }

    while (inquiry->next_row < count) {
        if (inquiry->layout.kind == LAYOUT_ROWS)
            TRY(write_rows(call, inquiry, family, count - inquiry->next_row));
        else
            write_keys(inquiry, &inquiry->rest, MIN(count - inquiry->next_row, STEP_KEYS));
        if (call->may_wait && reply_length(&inquiry->rest) >= OUTPUT_PART_SIZE)
            output_parts_take(&inquiry->parts, &inquiry->rest.buffer);
        if (inquiry->next_row < count && clock_steady_us() >= end_us)
            return call_yield(call);
    }
    start_rows(call->reply, inquiry, inquiry->rows_written);
    if (inquiry->parts.bytes > 0 && !client_is_muted(call->client))
        connection_add_parts(&call->client->connection, &inquiry->parts);
    return reply_raw(call->reply, buffer_bytes(&inquiry->rest.buffer));
}

static enum status reply_totals(struct reply *reply, const struct query *query)
{
    const struct total *totals = query->totals.items;
    for (size_t i = 0; i < query->totals.count; i++) {
        if (totals[i].value != (int64_t)totals[i].value)
            return reply_error(reply, "ERR the sum of '%.*s' overflows a 64-bit integer",
                               SHOWN(query->columns.items[totals[i].column]));
    }
    if (query->totals.count > 1)
        reply_array(reply, query->totals.count);
    for (size_t i = 0; i < query->totals.count; i++) {
        if (totals[i].has_value || totals[i].kind == TOTAL_COUNT || totals[i].kind == TOTAL_SUM)
            reply_integer(reply, (int64_t)totals[i].value);
        else
            reply_null(reply);
    }
    return STATUS_OK;
}

static enum status reply_column_names(const struct call *call, const struct inquiry *inquiry)
{
    static const char *const words[] = {
        [TOTAL_COUNT] = "count", [TOTAL_SUM] = "sum", [TOTAL_MIN] = "min", [TOTAL_MAX] = "max"};
    const struct query *query = &inquiry->search.query;
    const struct layout *layout = &inquiry->layout;
    if (layout->kind != LAYOUT_TOTALS && layout->kind != LAYOUT_EXTREME) {
        reply_array(call->reply, 1 + layout->columns.count + layout->fetches.count);
        reply_text(call->reply, "key");
        for (size_t i = 0; i < layout->columns.count; i++)
            reply_bulk(call->reply, query->columns.items[layout->columns.items[i]]);
        for (size_t i = 0; i < layout->fetches.count; i++)
            reply_bulk(call->reply, call->args[layout->fetches.items[i]]);
        return STATUS_OK;
    }

    struct total extreme = {query->descending ? TOTAL_MAX : TOTAL_MIN, query->sort_column};
    size_t count = MAX(query->totals.count, 1);
    reply_array(call->reply, count);
    for (size_t i = 0; i < count; i++) {
        const struct total *total = layout->kind == LAYOUT_EXTREME ? &extreme : &query->totals.items[i];
        struct buffer name = {0};
        buffer_printf(&name, "%s", words[total->kind]);
        if (total->kind != TOTAL_COUNT)
            buffer_printf(&name, "(%.*s)", BYTES_ARGS(query->columns.items[total->column]));
        reply_bulk(call->reply, buffer_bytes(&name));
        buffer_free(&name);
    }
    return STATUS_OK;
}

static enum status reply_plan(const struct call *call, const struct inquiry *inquiry,
                              const struct family *family)
{
    struct reply *reply = call->reply;
    const struct search *search = &inquiry->search;
    static const char *const names[] = {[PLAN_SCAN] = "scan", [PLAN_IDS] = "ids", [PLAN_INDEX] = "index"};
    const struct plan *plan = &search->plan;
    reply_map(reply, 7);
    reply_named_text(reply, "plan", names[plan->kind]);
    reply_text(reply, "index");
    if (plan->kind == PLAN_INDEX)
        reply_bulk(reply, search->query.columns.items[plan->column]);
    else
        reply_null(reply);
    reply_named_integer(reply, "rows", (int64_t)plan->rows);
    reply_named_integer(reply, "ordered", plan->ordered);
    reply_named_integer(reply, "covering", plan->covering);
    bool surveys = plan->kind == PLAN_SCAN && (!family->table || !family->roster->survey.done);
    reply_named_integer(reply, "ordinary_keys", surveys ? (int64_t)family->database->keys.count : 0);
    reply_text(reply, "columns");
    return reply_column_names(call, inquiry);
}

static enum status check_names(struct reply *reply, const struct search *search)
{
    const struct query *query = &search->query;
    if (!search->knows_pattern)
        return reply_error(reply,
                           "ERR unknown pattern '%.*s': no table has it, and no string or hash fits it",
                           SHOWN(query->text));
    if (search->unknown_columns)
        return reply_error(reply, "ERR unknown column '%.*s': no key like '%.*s' has it",
                           SHOWN(query->columns.items[bits_lowest(search->unknown_columns)]),
                           SHOWN(query->text));
    return STATUS_OK;
}

/* If this has to wait, but has not yielded, it is for rows from disk. */
static enum status work(struct call *call, struct inquiry *inquiry, int64_t slice_us)
{
    struct search *search = &inquiry->search;
    int64_t end_us = call->may_wait ? clock_steady_us() + slice_us : INT64_MAX;
    store_observe_all(call->store);
    struct family family = search_resume(search, call->store, call->client->database);
    if (search->phase != SEARCH_DONE) {
        forget_rows(call->store, inquiry);
        TRY(search_run(search, &family, end_us, may_await_reads(call, inquiry)));
    }
    if (search->shortlist.ranks.count > QUERY_MAX_ROWS)
        return reply_error(call->reply, "ERR more than %d rows match; add a LIMIT, and page with CURSOR",
                           QUERY_MAX_ROWS);
    if (search->phase != SEARCH_DONE)
        return call_yield(call);

    TRY(check_names(call->reply, search));
    if (inquiry->layout.explains)
        return reply_plan(call, inquiry, &family);
    if (inquiry->layout.kind == LAYOUT_TOTALS)
        return reply_totals(call->reply, &search->query);
    if (inquiry->layout.kind != LAYOUT_EXTREME)
        return reply_rows(call, inquiry, &family, end_us);
    if (search->shortlist.ranks.count == 0)
        return reply_null(call->reply);
    return reply_integer(call->reply, index_entry_value(entry_at(search, 0)));
}

static enum status advance(struct call *call, struct inquiry *inquiry, int64_t slice_us)
{
    uint64_t since = call->store->depot->clock;
    size_t progress = inquiry->search.steps + inquiry->next_row;
    enum status status = work(call, inquiry, slice_us);
    inquiry->stalls = progress == inquiry->search.steps + inquiry->next_row ? inquiry->stalls + 1 : 0;
    bool has_yielded = chain_holds(&call->instance->waiting[WAIT_TURN], &call->client->in_waiting);
    return status == STATUS_NOT_YET && !has_yielded ? call_yield_for_reads(call, since) : status;
}

static enum status run(struct call *call,
                       enum status (*parse)(struct call *, struct query *, struct layout *))
{
    struct client *client = call->client;
    if (client->inquiry) {
        enum status status = advance(call, client->inquiry, SLICE_US);
        if (status != STATUS_NOT_YET)
            inquiry_end(call->store, client);
        return status;
    }

    struct inquiry inquiry = {.rest.resp3 = call->reply->resp3};
    enum status status = parse(call, &inquiry.search.query, &inquiry.layout);
    inquiry.search.only_plans = inquiry.layout.explains;
    if (status == STATUS_OK)
        status = advance(call, &inquiry, FIRST_SLICE_US);
    if (status == STATUS_NOT_YET)
        client->inquiry = memcpy(memory_allocate(sizeof inquiry), &inquiry, sizeof inquiry);
    else
        inquiry_free(call->store, &inquiry);
    return status;
}

enum status inquiry_top(struct call *call)
{
    return run(call, call_top);
}

enum status inquiry_query(struct call *call)
{
    return run(call, call_query);
}
