#include "commands/inquiry_summary.h"

static const char *const TOTAL_WORDS[] = {
    [TOTAL_COUNT] = "count", [TOTAL_SUM] = "sum", [TOTAL_MIN] = "min", [TOTAL_MAX] = "max"};

static bool has_totals(const struct layout *layout)
{
    return layout->kind == LAYOUT_TOTALS || layout->kind == LAYOUT_EXTREME;
}

static size_t total_count(const struct search *search)
{
    return MAX(search->query.totals.count, 1);
}

static struct total total_at(const struct search *search, size_t at)
{
    const struct query *query = &search->query;
    if (query->totals.count > 0) {
        struct total total = query->totals.items[at];
        total.has_value |= total.kind == TOTAL_COUNT || total.kind == TOTAL_SUM;
        return total;
    }
    struct total extreme = {query->descending ? TOTAL_MAX : TOTAL_MIN, query->sort_column,
                            search->shortlist.ranks.count > 0};
    if (extreme.has_value)
        extreme.value = index_entry_value(query_flip(query, search->shortlist.ranks.items[0]));
    return extreme;
}

/* Writes a complaint, as an error or as text, about each of the first `most` names that are unknown. */
static size_t complain(struct reply *reply, const struct search *search, size_t most, bool as_errors)
{
    const struct query *query = &search->query;
    size_t count = MIN(!search->knows_pattern + bits_count(search->unknown_columns), most);
    for (size_t i = 0; i < count; i++) {
        struct buffer text = {0};
        if (i == 0 && !search->knows_pattern) {
            buffer_printf(&text, "ERR unknown pattern '%.*s': no table has it, and no string or hash fits it",
                          SHOWN(query->text));
        } else {
            unsigned column = bits_select(search->unknown_columns, (unsigned)i - !search->knows_pattern);
            buffer_printf(&text, "ERR unknown column '%.*s': no key like '%.*s' has it",
                          SHOWN(query->columns.items[column]), SHOWN(query->text));
        }
        (void)(as_errors ? reply_error(reply, "%s", text.data) : reply_text(reply, text.data));
        buffer_free(&text);
    }
    return count;
}

enum status summary_check_names(struct reply *reply, const struct search *search)
{
    return complain(reply, search, 1, true) > 0 ? STATUS_REPLIED : STATUS_OK;
}

enum status summary_reply_plan(struct reply *reply, const struct search *search, const struct family *family)
{
    static const char *const names[] = {[PLAN_SCAN] = "scan", [PLAN_IDS] = "ids", [PLAN_INDEX] = "index"};
    const struct plan *plan = &search->plan;
    reply_map(reply, 6);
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
    return reply_named_integer(reply, "ordinary_keys", surveys ? (int64_t)family->database->keys.count : 0);
}

static void reply_total_names(struct reply *reply, const struct search *search)
{
    reply_array(reply, total_count(search));
    for (size_t i = 0; i < total_count(search); i++) {
        struct total total = total_at(search, i);
        struct buffer name = {0};
        buffer_printf(&name, "%s", TOTAL_WORDS[total.kind]);
        if (total.kind != TOTAL_COUNT)
            buffer_printf(&name, "(%.*s)", BYTES_ARGS(search->query.columns.items[total.column]));
        reply_bulk(reply, buffer_bytes(&name));
        buffer_free(&name);
    }
}

static void reply_cell_names(const struct call *call, const struct query *query, const struct layout *layout)
{
    reply_array(call->reply, 1 + layout->columns.count + layout->fetches.count);
    reply_text(call->reply, "key");
    for (size_t i = 0; i < layout->columns.count; i++)
        reply_bulk(call->reply, query->columns.items[layout->columns.items[i]]);
    for (size_t i = 0; i < layout->fetches.count; i++)
        reply_bulk(call->reply, call->args[layout->fetches.items[i]]);
}

void summary_start_partial(const struct call *call, const struct search *search, const struct layout *layout)
{
    const struct query *query = &search->query;
    struct reply *reply = call->reply;
    reply_map(reply, 9);
    reply_named_integer(reply, "version",
                        call->instance->routes.leads ? (int64_t)call->store->share.version : 0);
    reply_text(reply, "unknown");
    size_t start = reply_length(reply);
    reply_heading_at(reply, start, reply_array, complain(reply, search, SIZE_MAX, false));
    reply_text(reply, "columns");
    if (has_totals(layout))
        reply_total_names(reply, search);
    else
        reply_cell_names(call, query, layout);
    reply_named_integer(reply, "descending", query->descending);
    reply_named_integer(reply, "offset", (int64_t)layout->offset);
    reply_named_integer(reply, "end", query->wanted > QUERY_MAX_ROWS ? 0 : (int64_t)query->wanted);
    reply_named_integer(reply, "paged", layout->has_cursor);
    reply_named_integer(reply, "unsorted", layout->is_unsorted);
    reply_text(reply, has_totals(layout) ? "totals" : "rows");
}

/* One shard's sum may overflow where that of all does not, so each is given in two halves. */
static enum status reply_partial_totals(const struct call *call, const struct search *search,
                                        const struct layout *layout)
{
    summary_start_partial(call, search, layout);
    reply_array(call->reply, total_count(search));
    for (size_t i = 0; i < total_count(search); i++) {
        struct total total = total_at(search, i);
        reply_array(call->reply, total.has_value ? 3 : 1);
        reply_text(call->reply, TOTAL_WORDS[total.kind]);
        if (total.has_value) {
            reply_integer(call->reply, (int64_t)(total.value >> 64));
            reply_integer(call->reply, (int64_t)total.value);
        }
    }
    return STATUS_OK;
}

enum status summary_reply_totals(const struct call *call, const struct search *search,
                                 const struct layout *layout)
{
    if (layout->partial)
        return reply_partial_totals(call, search, layout);
    for (size_t i = 0; i < total_count(search); i++) {
        struct total total = total_at(search, i);
        if (total.value != (int64_t)total.value)
            return reply_error(call->reply, "ERR the sum of '%.*s' overflows a 64-bit integer",
                               SHOWN(search->query.columns.items[total.column]));
    }
    if (total_count(search) > 1)
        reply_array(call->reply, total_count(search));
    for (size_t i = 0; i < total_count(search); i++) {
        struct total total = total_at(search, i);
        (void)(total.has_value ? reply_integer(call->reply, (int64_t)total.value) : reply_null(call->reply));
    }
    return STATUS_OK;
}
