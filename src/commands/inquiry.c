#include "commands/inquiry.h"

#include "base/clock.h"
#include "commands/blocking.h"
#include "commands/inquiry_summary.h"
#include "table/depot.h"

enum {
    /* The first is short, since every client may be starting a query in the same turn. */
    FIRST_SLICE_US = 50,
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

/* Which rows an offset skips is known only once all shards' are merged. */
static size_t first_row(const struct inquiry *inquiry)
{
    return inquiry->layout.partial ? 0 : inquiry->layout.offset;
}

static void forget_rows(struct store *store, struct inquiry *inquiry)
{
    discard_output(store, &inquiry->parts);
    inquiry->rest.buffer.length = inquiry->rows_written = 0;
    inquiry->next_row = first_row(inquiry);
}

static index_entry entry_at(const struct search *search, size_t row)
{
    return query_flip(&search->query, search->shortlist.ranks.items[row]);
}

static void start_row(const struct inquiry *inquiry, struct reply *reply, index_entry entry, size_t cells)
{
    reply_array(reply, inquiry->layout.partial + cells);
    if (inquiry->layout.partial)
        reply_query_cursor(reply, entry);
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
        if (UNLIKELY(inquiry->layout.partial))
            start_row(inquiry, reply, entry_at(search, inquiry->next_row + i), 1);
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

static enum status find_page(struct call *call, const struct inquiry *inquiry, const struct family *family,
                             struct page *page)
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
    for (size_t i = page->rows; i < page->members.count; i++)
        TRY(call_check_shard(call, page->members.keys[i].name));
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
    bool matches = query_admits(query, store, key);
    int64_t unsorted;
    if (matches && layout->is_unsorted &&
        member_get_integer(key, query->columns.items[layout->unsorted_column], &unsorted))
        entry = index_entry_of(unsorted, (uint64_t)entry);
    if (matches || layout->partial) {
        inquiry->rows_written++;
        start_row(inquiry, reply, entry, matches ? 1 + layout->columns.count + layout->fetches.count : 0);
    }
    if (!matches)
        return true;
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

static void start_rows(const struct call *call, const struct inquiry *inquiry, size_t rows)
{
    const struct search *search = &inquiry->search;
    struct reply *reply = call->reply;
    if (inquiry->layout.partial) {
        summary_start_partial(call, search, &inquiry->layout);
    } else if (inquiry->layout.has_cursor) {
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
    size_t count = MAX(inquiry->search.shortlist.ranks.count, first_row(inquiry));
    if (inquiry->layout.kind != LAYOUT_ROWS && count - first_row(inquiry) <= STEP_KEYS) {
        start_rows(call, inquiry, count - inquiry->next_row);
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
    start_rows(call, inquiry, inquiry->rows_written);
    if (inquiry->parts.bytes > 0 && !client_is_muted(call->client))
        connection_add_parts(&call->client->connection, &inquiry->parts);
    return reply_raw(call->reply, buffer_bytes(&inquiry->rest.buffer));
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

    const struct layout *layout = &inquiry->layout;
    if (!layout->partial)
        TRY(summary_check_names(call->reply, search));
    if (layout->explains)
        return summary_reply_plan(call->reply, search, &family);
    if (layout->kind == LAYOUT_TOTALS || layout->kind == LAYOUT_EXTREME)
        return summary_reply_totals(call, search, layout);
    return reply_rows(call, inquiry, &family, end_us);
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
        enum status status = advance(call, client->inquiry, call->instance->slice_us);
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
