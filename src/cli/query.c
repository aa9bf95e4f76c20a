/* suanpan query: asks one server, or each shard of a cluster, for its PARTIAL reply to TABLE QUERY, and
 * prints what they come to together. */
#include "base/clock.h"
#include "base/number.h"
#include "base/varint.h"
#include "cli/output.h"
#include "cli/printer.h"
#include "cli/registrar.h"
#include "cli/report.h"
#include "cli/shard_facts.h"
#include "cli/sorter.h"
#include "cli/subcommand.h"

#include <locale.h>
#include <stdlib.h>

enum {
    FLAG_CSV,
    FLAG_ALL,
};

enum {
    PATIENCE_MS = 20 * 1000,
    /* With --all: where the cursor is among the command's words. */
    CURSOR_WORD = 5,
    SORTED_PAGE_ROWS = 100 * 1000,
};

#define PAGE_ROWS "100000"

/* The values of a PARTIAL reply's map. */
enum part {
    PART_VERSION,
    PART_UNKNOWN,
    PART_COLUMNS,
    PART_DESCENDING,
    PART_OFFSET,
    PART_END,
    PART_PAGED,
    PART_UNSORTED,
    PART_RESULT,
    PARTS,
};

struct query_job {
    bytes_vector words;
    redisContext *server; /* or NULL, for a cluster */
    struct registrar registrar;
    VECTOR(redisReply *) replies;
    struct printer printer;
    struct buffer cursor;  /* of the next page */
    struct sorter *sorter; /* of the rows so far, if the servers leave the sorting to this; or NULL */
};

static const redisReply *part_of(const redisReply *reply, enum part part)
{
    return reply->element[2 * part + 1];
}

static bool has_name(const redisReply *map, size_t pair, const char *name)
{
    return 2 * pair + 1 < map->elements && bytes_equal(reply_bytes(map->element[2 * pair]), bytes_of(name));
}

static void forget_replies(struct query_job *job)
{
    while (job->replies.count > 0)
        passing_reply_free(job->replies.items[--job->replies.count]);
}

static const redisReply *ask(struct query_job *job, redisContext *connection)
{
    redisReply *reply = connection_try_words(connection, job->words.items, job->words.count);
    if (reply->type == REDIS_REPLY_ERROR)
        fail("the server refused the query: %s", reply->str);
    if (!has_name(reply, 0, "plan") && !has_name(reply, PART_RESULT, "rows") &&
        !has_name(reply, PART_RESULT, "totals"))
        fail("the server's answer is not that of TABLE QUERY with PARTIAL");
    VECTOR_PUSH(&job->replies, reply);
    return reply;
}

/* Each key is met once only if all shards answer by the same map. Returns whether they did. */
static bool ask_shards(struct query_job *job)
{
    const struct view *view = job->registrar.view;
    if (view->version == 0)
        fail("no shard has slots yet; see suanpan cluster rebalance");
    FOR_EACH_SHARD (shard, view) {
        if (slot_set_count(&shard->slots) == 0)
            continue;
        redisContext *connection = registrar_connect_primary(&job->registrar, shard);
        const redisReply *reply = ask(job, connection);
        connection_close(connection);
        if (!has_name(reply, 0, "plan") && (uint64_t)part_of(reply, PART_VERSION)->integer != view->version)
            return false;
    }
    return true;
}

static void ask_all(struct query_job *job)
{
    forget_replies(job);
    if (job->server) {
        ask(job, job->server);
        return;
    }
    for (int64_t end_ms = 0; !ask_shards(job); registrar_refresh(&job->registrar)) {
        end_ms = end_ms ? end_ms : clock_steady_ms() + PATIENCE_MS;
        if (clock_steady_ms() > end_ms)
            fail("the shards do not agree on who holds which slots; see suanpan cluster status");
        forget_replies(job);
        pause_briefly();
    }
}

static void add_cell(struct printer *printer, const redisReply *reply)
{
    char room[INTEGER_TEXT_SIZE];
    printer_add(printer,
                reply->type == REDIS_REPLY_INTEGER ? i64_to_bytes(room, reply->integer) : reply_bytes(reply));
}

static void add_cells(struct printer *printer, const redisReply *array, size_t first, size_t step)
{
    for (size_t i = first; i < array->elements; i += step)
        add_cell(printer, array->element[i]);
}

/* A name is unknown only if it is so to every shard. */
static void check_names(const struct query_job *job)
{
    const redisReply *complaints = part_of(job->replies.items[0], PART_UNKNOWN);
    for (size_t i = 0; i < complaints->elements; i++) {
        size_t shards = 0;
        VECTOR_FOR_EACH (reply, &job->replies) {
            const redisReply *theirs = part_of(*reply, PART_UNKNOWN);
            for (size_t j = 0; j < theirs->elements; j++)
                shards += strcmp(theirs->element[j]->str, complaints->element[i]->str) == 0;
        }
        if (shards >= job->replies.count)
            fail("the server refused the query: %s", complaints->element[i]->str);
    }
}

static void add_total(struct query_job *job, size_t at)
{
    bool has_value = false;
    __int128 all = 0;
    VECTOR_FOR_EACH (reply, &job->replies) {
        const redisReply *total = part_of(*reply, PART_RESULT)->element[at];
        if (total->elements < 3)
            continue;
        __int128 value =
            total->element[1]->integer * ((__int128)1 << 64) + (uint64_t)total->element[2]->integer;
        const char *kind = total->element[0]->str;
        all = !has_value                 ? value
              : strcmp(kind, "min") == 0 ? MIN(all, value)
              : strcmp(kind, "max") == 0 ? MAX(all, value)
                                         : all + value;
        has_value = true;
    }
    if (all != (int64_t)all)
        fail("%s overflows a 64-bit integer",
             show(reply_bytes(part_of(job->replies.items[0], PART_COLUMNS)->element[at])).text);
    char room[INTEGER_TEXT_SIZE];
    printer_add(&job->printer, has_value ? i64_to_bytes(room, (int64_t)all) : (struct bytes){0});
}

/* A row starts with its cursor, which is its place in the order. */
struct ranked_row {
    __int128 rank;
    const redisReply *cells;
};

static int compare_rows(const void *left, const void *right)
{
    const struct ranked_row *a = left, *b = right;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

/* Rows come in the order that breaks ties, which the sorter keeps. A cell is a byte that says whether it has
 * a value, and that value. */
static void keep_row(struct query_job *job, const redisReply *cells, bool descending, struct buffer *payload)
{
    payload->length = 0;
    for (size_t i = 1; i < cells->elements; i++) {
        struct bytes cell = reply_bytes(cells->element[i]);
        buffer_append_byte(payload, (char)(cell.data != NULL));
        if (cell.data)
            buffer_commit(payload, prefixed_write(buffer_reserve(payload, prefixed_size(cell)), cell));
    }
    char room[INTEGER_TEXT_SIZE];
    uint64_t order = (uint64_t)strtoll(cells->element[0]->str, NULL, 10) ^ (uint64_t)INT64_MIN;
    struct bytes id = {room, (size_t)(format_u64(room, descending ? ~order : order) - room)};
    sorter_add(job->sorter, (struct record){id, buffer_bytes(payload)});
}

static void print_sorted_rows(struct query_job *job)
{
    sorter_rewind(job->sorter);
    struct record row;
    for (size_t count = 0; sorter_next(job->sorter, &row); count++) {
        if (count > 0 && count % SORTED_PAGE_ROWS == 0)
            printer_print_page(&job->printer);
        for (const char *at = row.payload.data; at < row.payload.data + row.payload.length;) {
            bool has_value = *at++;
            printer_add(&job->printer, has_value ? prefixed_read(&at) : (struct bytes){0});
        }
    }
    printer_print_page(&job->printer);
    sorter_free(job->sorter);
}

static void add_rows(struct query_job *job)
{
    const redisReply *first = job->replies.items[0];
    VECTOR(struct ranked_row) rows = {0};
    VECTOR_RESERVE(&rows, 1);
    bool descending = part_of(first, PART_DESCENDING)->integer;
    if (part_of(first, PART_UNSORTED)->integer && !job->sorter)
        job->sorter = sorter_create();
    VECTOR_FOR_EACH (reply, &job->replies) {
        const redisReply *theirs = part_of(*reply, PART_RESULT);
        for (size_t i = 0; i < theirs->elements; i++) {
            char *colon;
            __int128 rank = strtoll(theirs->element[i]->element[0]->str, &colon, 10) * ((__int128)1 << 64);
            rank = (job->sorter ? 0 : rank) + strtoull(colon + 1, NULL, 10);
            VECTOR_PUSH(&rows, (struct ranked_row){descending ? ~rank : rank, theirs->element[i]});
        }
    }
    if (job->replies.count > 1)
        qsort(rows.items, rows.count, sizeof *rows.items, compare_rows);

    size_t end = (size_t)part_of(first, PART_END)->integer;
    bool is_full = end > 0 && rows.count >= end;
    struct buffer payload = {0};
    for (size_t i = (size_t)part_of(first, PART_OFFSET)->integer; i < (is_full ? end : rows.count); i++) {
        if (job->sorter)
            keep_row(job, rows.items[i].cells, descending, &payload);
        else
            add_cells(&job->printer, rows.items[i].cells, 1, 1);
    }
    buffer_free(&payload);
    if (is_full && part_of(first, PART_PAGED)->integer)
        buffer_printf(&job->cursor, "%s", rows.items[end - 1].cells->element[0]->str);
    VECTOR_FREE(&rows);
}

/* Leaves the cursor empty if it is the last. */
static void print_page(struct query_job *job)
{
    ask_all(job);
    job->cursor.length = 0;
    const redisReply *first = job->replies.items[0];
    bool is_plan = has_name(first, 0, "plan");
    if (!job->printer.has_printed && !job->sorter) {
        add_cells(&job->printer, is_plan ? first : part_of(first, PART_COLUMNS), 0, is_plan ? 2 : 1);
        printer_end_header(&job->printer);
    }
    if (is_plan) {
        VECTOR_FOR_EACH (reply, &job->replies)
            add_cells(&job->printer, *reply, 1, 2);
    } else {
        check_names(job);
        if (has_name(first, PART_RESULT, "rows"))
            add_rows(job);
        for (size_t i = 0; has_name(first, PART_RESULT, "totals") && i < job->printer.columns; i++)
            add_total(job, i);
    }
    if (!job->sorter)
        printer_print_page(&job->printer);
}

static void add_words(struct query_job *job, const char *const words[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        VECTOR_PUSH(&job->words, bytes_of(words[i]));
}

static void read_operands(struct query_job *job, const struct invocation *invocation)
{
    const char *const *operands = (const char *const *)invocation->operands;
    size_t count = invocation->operand_count;
    if (count == 0)
        fail_usage("query needs a pattern, as in 'post:*'");
    for (size_t i = 1; i < count; i++) {
        if (strncmp(operands[i], "--", 2) == 0)
            fail_usage("options come before the pattern, so that a query can hold negative numbers");
    }
    add_words(job, (const char *[]){"TABLE", "QUERY", operands[0], "PARTIAL"}, 4);
    if (invocation->values[FLAG_ALL])
        add_words(job, (const char *[]){"CURSOR", "0", "LIMIT", "0", PAGE_ROWS, "UNSORTED"}, 6);
    if (count == 1 || !bytes_is(bytes_of(operands[1]), "top"))
        add_words(job, operands + 1, count - 1);
    else if (count == 4 && operands[3][0] != '-')
        add_words(job,
                  (const char *[]){"SORTBY", operands[2], "DESC", "LIMIT", "0", operands[3], "RETURN", "1",
                                   operands[2]},
                  9);
    else
        fail_usage("TOP takes a column and a count of 0 or more, and nothing else");
}

static void run_query(const struct invocation *invocation)
{
    struct query_job job = {.printer.as_csv = invocation->values[FLAG_CSV]};
    read_operands(&job, invocation);
    setlocale(LC_CTYPE, "C.UTF-8");
    if (invocation->cluster.given)
        registrar_open(&job.registrar, &invocation->cluster, &invocation->server);
    else
        job.server = connection_open(&invocation->server);

    output_open(NULL);
    for (print_page(&job); job.cursor.length > 0 && invocation->values[FLAG_ALL]; print_page(&job))
        job.words.items[CURSOR_WORD] = buffer_bytes(&job.cursor);
    if (job.sorter)
        print_sorted_rows(&job);
    output_publish();
    if (job.cursor.length > 0)
        note("the next page is at CURSOR %s", job.cursor.data);

    if (job.server)
        connection_close(job.server);
    else
        registrar_close(&job.registrar);
    forget_replies(&job);
    VECTOR_FREE(&job.replies);
    VECTOR_FREE(&job.words);
    buffer_free(&job.cursor);
    printer_free(&job.printer);
}

const struct subcommand query_subcommand = {
    .name = "query",
    .synopsis = "[OPTION...] PATTERN [CLAUSE... | TOP COLUMN COUNT]",
    .summary = "Print the result of TABLE QUERY or TABLE TOP as a table or as CSV",
    .uses_server = true,
    .uses_cluster = true,
    .options_first = true,
    .flags =
        {
            [FLAG_CSV] = {"csv", NULL, "CSV in place of a table"},
            [FLAG_ALL] = {"all", NULL, "every row, however many, a page at a time; not with LIMIT"},
        },
    .run = run_query,
};
