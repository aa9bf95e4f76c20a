/* suanpan query: runs TABLE QUERY or TABLE TOP, and prints the reply as a table or as CSV. */
#include "base/number.h"
#include "base/vector.h"
#include "cli/cell.h"
#include "cli/connection.h"
#include "cli/csv_table.h"
#include "cli/output.h"
#include "cli/report.h"
#include "cli/subcommand.h"

#include <locale.h>
#include <wchar.h>

enum {
    FLAG_CSV,
    FLAG_ALL,
};

#define PAGE_ROWS "100000"

struct printed_cell {
    size_t end; /* in the printer's text */
    size_t width;
    bool is_text;
};

/* Gathers the cells of one page, row after row. */
struct printer {
    bool as_csv;
    size_t columns;
    struct buffer text;
    VECTOR(struct printed_cell) cells;
};

/* Escapes what a terminal would obey, or could not show. Returns the width on a terminal. */
static size_t append_visibly(struct buffer *text, struct bytes value)
{
    size_t width = 0;
    for (size_t at = 0, length; at < value.length; at += length) {
        wchar_t character;
        length = mbrtowc(&character, value.data + at, value.length - at, &(mbstate_t){0});
        if (length > 0 && length <= value.length - at && wcwidth(character) >= 0) {
            buffer_append(text, bytes_slice(value, at, at + length));
            width += (size_t)wcwidth(character);
        } else {
            buffer_printf(text, "\\x%02x", (unsigned char)value.data[at]);
            width += strlen("\\x00");
            length = 1;
        }
    }
    return width;
}

/* NULL data for an empty cell. */
static void add_cell(struct printer *printer, struct bytes value)
{
    struct printed_cell cell = {.is_text = value.data && !bytes_to_i64(value, &(int64_t){0})};
    if (value.data && printer->as_csv)
        csv_append_cell(&printer->text, value, cell.is_text && value_needs_mark(value, false));
    else if (value.data)
        cell.width = append_visibly(&printer->text, value);
    cell.end = printer->text.length;
    VECTOR_PUSH(&printer->cells, cell);
}

/* However they are nested. */
static void add_cells(struct printer *printer, const redisReply *reply)
{
    char room[INTEGER_TEXT_SIZE];
    for (size_t i = 0; i < reply->elements; i++)
        add_cells(printer, reply->element[i]);
    if (reply->type != REDIS_REPLY_ARRAY)
        add_cell(printer, reply->type == REDIS_REPLY_INTEGER ? i64_to_bytes(room, reply->integer)
                                                             : reply_bytes(reply));
}

/* In a table, columns of numbers are aligned on the right. */
static void print_page(struct printer *printer, bool has_header)
{
    ASSERT(printer->columns > 0);
    struct printed_cell *columns = memory_allocate_zeroed(printer->columns * sizeof *columns);
    for (size_t i = 0; i < printer->cells.count; i++) {
        struct printed_cell *column = &columns[i % printer->columns];
        column->width = MAX(column->width, printer->cells.items[i].width);
        column->is_text |= printer->cells.items[i].is_text && !(has_header && i < printer->columns);
    }

    struct buffer line = {0};
    for (size_t i = 0, start = 0, spaces = 0; i < printer->cells.count;
         start = printer->cells.items[i++].end) {
        const struct printed_cell *cell = &printer->cells.items[i], *column = &columns[i % printer->columns];
        spaces += column->is_text ? 0 : column->width - cell->width;
        if (cell->end > start) {
            buffer_printf(&line, "%*s", (int)spaces, "");
            buffer_append(&line, bytes_slice(buffer_bytes(&printer->text), start, cell->end));
            spaces = 0;
        }
        spaces += column->is_text ? column->width - cell->width : 0;
        if ((i + 1) % printer->columns == 0) {
            buffer_append_byte(&line, '\n');
            output_write(buffer_bytes(&line));
            line.length = spaces = 0;
        } else if (printer->as_csv) {
            buffer_append_byte(&line, ',');
        } else {
            spaces += 2;
        }
    }
    buffer_free(&line);
    memory_free(columns);
    printer->text.length = printer->cells.count = 0;
}

/* Sends TABLE, the verb, the operands but for `skipped` after the first, and `extra`, which ends with NULL.
 */
static redisReply *ask(redisContext *connection, const char *verb, const struct invocation *invocation,
                       size_t skipped, const char *const extra[])
{
    VECTOR(const char *) words = {0};
    VECTOR_PUSH(&words, "TABLE");
    VECTOR_PUSH(&words, verb);
    for (size_t i = 0; i < invocation->operand_count; i += i == 0 ? 1 + skipped : 1)
        VECTOR_PUSH(&words, invocation->operands[i]);
    for (; *extra; extra++)
        VECTOR_PUSH(&words, *extra);
    redisReply *reply = connection_try_words(connection, words.items, words.count);
    VECTOR_FREE(&words);
    if (reply->type == REDIS_REPLY_ERROR)
        fail("the server refused the query: %s", reply->str);
    return reply;
}

static void print_top(struct printer *printer, redisContext *connection, const struct invocation *invocation)
{
    if (invocation->operand_count != 4 || invocation->values[FLAG_ALL])
        fail_usage("TOP takes a column and a count, and nothing else");
    redisReply *reply = ask(connection, "TOP", invocation, 1, (const char *[]){NULL});
    printer->columns = 2;
    add_cell(printer, BYTES("key"));
    add_cell(printer, bytes_of(invocation->operands[2]));
    add_cells(printer, reply);
    print_page(printer, true);
    freeReplyObject(reply);
}

/* No key is a word without digits. */
static bool is_plan(const redisReply *reply)
{
    return reply->elements >= 2 && bytes_equal(reply_bytes(reply->element[0]), BYTES("plan"));
}

/* The plan ends with the names of the reply's columns. */
static void add_header(struct printer *printer, redisContext *connection, const struct invocation *invocation)
{
    redisReply *plan = ask(connection, "QUERY", invocation, 0, (const char *[]){"EXPLAIN", NULL});
    if (!is_plan(plan) || plan->element[plan->elements - 1]->elements == 0)
        fail("the server's answer to EXPLAIN is not a plan");
    add_cells(printer, plan->element[plan->elements - 1]);
    printer->columns = printer->cells.count;
    freeReplyObject(plan);
}

static void add_plan(struct printer *printer, const redisReply *plan)
{
    printer->text.length = printer->cells.count = 0;
    printer->columns = plan->elements / 2 - 1;
    for (size_t i = 0; i < 2 * printer->columns; i++)
        add_cells(printer, plan->element[i < printer->columns ? 2 * i : 2 * (i - printer->columns) + 1]);
}

static void print_query(struct printer *printer, redisContext *connection,
                        const struct invocation *invocation)
{
    bool wants_all = invocation->values[FLAG_ALL];
    struct buffer cursor = {0};
    buffer_printf(&cursor, "0");
    redisReply *reply = NULL;
    do {
        const char *paging[] = {"LIMIT", "0", PAGE_ROWS, "CURSOR", cursor.data, NULL};
        bool is_first = !reply;
        freeReplyObject(reply);
        reply = ask(connection, "QUERY", invocation, 0, wants_all ? paging : (const char *[]){NULL});
        bool is_page = reply->elements == 2 && reply->element[0]->type == REDIS_REPLY_STRING &&
                       reply->element[1]->type == REDIS_REPLY_ARRAY;
        cursor.length = 0;
        buffer_printf(&cursor, "%s", is_page ? reply->element[0]->str : "0");
        if (is_first)
            add_header(printer, connection, invocation);
        if (is_plan(reply))
            add_plan(printer, reply);
        else
            add_cells(printer, is_page ? reply->element[1] : reply);
        print_page(printer, is_first);
    } while (wants_all && strcmp(cursor.data, "0") != 0);

    if (strcmp(cursor.data, "0") != 0)
        note("the next page is at CURSOR %s", cursor.data);
    freeReplyObject(reply);
    buffer_free(&cursor);
}

static void run_query(const struct invocation *invocation)
{
    if (invocation->operand_count == 0)
        fail_usage("query needs a pattern, as in 'post:*'");
    for (size_t i = 1; i < invocation->operand_count; i++) {
        if (strcmp(invocation->operands[i], "--csv") == 0 || strcmp(invocation->operands[i], "--all") == 0)
            fail_usage("options come before the pattern, so that a query can hold negative numbers");
    }
    setlocale(LC_CTYPE, "C.UTF-8");
    struct printer printer = {.as_csv = invocation->values[FLAG_CSV]};
    redisContext *connection = connection_open(&invocation->server);
    output_open(NULL);
    bool is_top = invocation->operand_count > 1 && bytes_is(bytes_of(invocation->operands[1]), "top");
    (is_top ? print_top : print_query)(&printer, connection, invocation);
    output_publish();
    connection_close(connection);
    buffer_free(&printer.text);
    VECTOR_FREE(&printer.cells);
}

const struct subcommand query_subcommand = {
    .name = "query",
    .synopsis = "[OPTION...] PATTERN [CLAUSE... | TOP COLUMN COUNT]",
    .summary = "Print the result of TABLE QUERY or TABLE TOP as a table or as CSV",
    .uses_server = true,
    .options_first = true,
    .flags =
        {
            [FLAG_CSV] = {"csv", NULL, "CSV in place of a table"},
            [FLAG_ALL] = {"all", NULL, "every row, however many, a page at a time; not with LIMIT"},
        },
    .run = run_query,
};
