#include "cli/splitter.h"

#include "base/buffer.h"
#include "base/memory.h"
#include "cli/cell.h"

#include <csv.h>

enum {
    ROW_BYTES_MAX = 64 * MIB,
    /* A row's CR and LF are reported one by one, which is the only way to hear of empty rows. */
    PARSER_OPTIONS = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL,
};

static const char unclosed_quote[] =
    "a quote is opened and never closed; for MySQL's files give --dialect mysql";
static const char text_after_quote[] = "text follows the quote that closes the cell; a quote inside a quoted "
                                       "cell is doubled, or for MySQL's files give --dialect mysql";

struct splitter {
    char delimiter;
    enum dialect dialect;
    row_handler *on_row;
    void *context;
    const char *problem;

    struct row row;
    struct buffer text; /* the row's cells, end to end */
    size_t cell_start;
    bool cell_quoted, after_carriage_return;

    struct csv_parser parser;

    /* libcsv knows no escapes, so MySQL's dialect has a state of its own. */
    struct {
        bool escaping, in_quotes, escaped_null;
    } mysql;

    struct bytes cells[COLUMNS_MAX + 1]; /* the id is one more; until the row ends, only lengths are set */
};

struct splitter *splitter_create(char delimiter, enum dialect dialect, row_handler *on_row, void *context)
{
    struct splitter *splitter = memory_allocate_zeroed(sizeof *splitter);
    splitter->delimiter = delimiter;
    splitter->dialect = dialect;
    splitter->on_row = on_row;
    splitter->context = context;
    splitter->row = (struct row){.number = 1, .cells = splitter->cells, .mysql_likely = delimiter == '\t'};
    buffer_grow(&splitter->text, KIB);

    csv_init(&splitter->parser, PARSER_OPTIONS);
    csv_set_delim(&splitter->parser, (unsigned char)delimiter);
    csv_set_blk_size(&splitter->parser, MIB);
    csv_set_realloc_func(&splitter->parser, memory_resize);
    csv_set_free_func(&splitter->parser, memory_free);
    return splitter;
}

void splitter_free(struct splitter *splitter)
{
    csv_free(&splitter->parser);
    buffer_free(&splitter->text);
    memory_free(splitter);
}

static struct bytes open_cell(const struct splitter *splitter)
{
    return bytes_slice(buffer_bytes(&splitter->text), splitter->cell_start, splitter->text.length);
}

static void end_cell(struct splitter *splitter, bool is_null)
{
    if (is_null)
        splitter->text.length = splitter->cell_start;
    if (splitter->row.count < COUNT_OF(splitter->cells))
        splitter->cells[splitter->row.count++].length = splitter->text.length - splitter->cell_start;
    else
        splitter->problem = "the row has too many cells";
    splitter->cell_start = splitter->text.length;
}

static void end_row(struct splitter *splitter)
{
    if (splitter->problem)
        return;

    const char *next = splitter->text.data;
    for (size_t i = 0; i < splitter->row.count; i++) {
        splitter->cells[i].data = next;
        next += splitter->cells[i].length;
    }
    if (cell_trim(buffer_bytes(&splitter->text)).length > 0)
        splitter->on_row(splitter->context, &splitter->row);
    splitter->row.number++;
    splitter->row.count = splitter->text.length = splitter->cell_start = 0;
}

/* MySQL does not quote its TSV, so there two texts that start and end with a quote would pass for one cell,
 * and take the rows between them with it. */
static bool may_hide_rows(const struct splitter *splitter, struct bytes quoted)
{
    return splitter->dialect == DIALECT_UNSTATED && splitter->delimiter == '\t' &&
           memchr(quoted.data, '\n', quoted.length) && memchr(quoted.data, '\t', quoted.length);
}

static void on_csv_cell(void *data, size_t length, void *context)
{
    struct splitter *splitter = context;
    struct bytes cell = {data, length};
    bool bare = !splitter->cell_quoted;
    splitter->cell_quoted = false;
    if (!bare && !splitter->problem && may_hide_rows(splitter, cell))
        splitter->problem =
            "quotes enclose what look like other rows; give --dialect mysql if the quotes are "
            "text, or --dialect csv if this is one cell";
    if (splitter->problem)
        return;

    bool escaped_null = bare && bytes_equal(cell, BYTES("\\N"));
    splitter->row.mysql_likely |= escaped_null;
    buffer_append(&splitter->text, cell);
    end_cell(splitter, escaped_null || (bare && bytes_equal(cell, BYTES("NULL"))));
}

static void on_csv_row(int terminator, void *context)
{
    struct splitter *splitter = context;
    bool completes_crlf = terminator == '\n' && splitter->after_carriage_return && splitter->row.count == 0;
    splitter->after_carriage_return = terminator == '\r';
    if (!completes_crlf)
        end_row(splitter);
}

/* Returns how many bytes were accepted. */
static size_t parse(struct splitter *splitter, struct bytes text)
{
    size_t length = csv_parse(&splitter->parser, text.data, text.length, on_csv_cell, on_csv_row, splitter);
    splitter->cell_quoted = splitter->parser.quoted;
    return length;
}

/* libcsv shows whether a cell is quoted only between calls, so each call ends at a quote. */
static void feed_csv(struct splitter *splitter, struct bytes text)
{
    while (text.length > 0 && !splitter->problem) {
        const char *quote = memchr(text.data, '"', text.length);
        struct bytes piece = quote ? bytes_head(text, (size_t)(quote - text.data) + 1) : text;
        text = bytes_slice(text, piece.length, text.length);
        if (parse(splitter, piece) == piece.length)
            continue;

        if (splitter->cell_quoted) {
            splitter->problem = text_after_quote;
        } else {
            /* Strict parsing also stops at a quote within a bare cell, as in 5" disk, which can only be text.
             */
            csv_set_opts(&splitter->parser, PARSER_OPTIONS & ~CSV_STRICT);
            parse(splitter, BYTES("\""));
            csv_set_opts(&splitter->parser, PARSER_OPTIONS);
        }
    }
}

static char unescape(char letter)
{
    static const char letters[] = "0bnrtZ", meanings[] = "\0\b\n\r\t\032";
    const char *found = memchr(letters, letter, sizeof letters - 1);
    return found ? meanings[found - letters] : letter;
}

static void end_mysql_cell(struct splitter *splitter)
{
    struct bytes cell = open_cell(splitter);
    bool is_null = (splitter->mysql.escaped_null && cell.length == 1) || bytes_equal(cell, BYTES("NULL"));
    end_cell(splitter, is_null && !splitter->cell_quoted);
    splitter->cell_quoted = splitter->mysql.escaped_null = false;
}

/* MySQL leaves a CR in a value as it is, so only one that comes just before the row's LF is a line end. */
static void end_mysql_row(struct splitter *splitter)
{
    if (splitter->after_carriage_return)
        splitter->text.length--;
    end_mysql_cell(splitter);
    end_row(splitter);
}

static void feed_mysql_byte(struct splitter *splitter, char byte)
{
    bool at_start = splitter->text.length == splitter->cell_start, bare_carriage_return = false;
    if (splitter->mysql.escaping) {
        splitter->mysql.escaping = false;
        splitter->mysql.escaped_null = at_start && byte == 'N';
        buffer_append_byte(&splitter->text, unescape(byte));
    } else if (byte == '\\') {
        splitter->mysql.escaping = true;
    } else if (byte == '"' && splitter->mysql.in_quotes) {
        splitter->mysql.in_quotes = false;
    } else if (splitter->mysql.in_quotes) {
        buffer_append_byte(&splitter->text, byte);
    } else if (byte == '"' && at_start && !splitter->cell_quoted && splitter->delimiter != '\t') {
        splitter->mysql.in_quotes = splitter->cell_quoted = true;
    } else if (byte == splitter->delimiter) {
        end_mysql_cell(splitter);
    } else if (byte == '\n') {
        end_mysql_row(splitter);
    } else if (splitter->cell_quoted && byte != '\r') {
        splitter->problem = "text follows the quote that closes the cell; MySQL writes a quote as \\\"";
    } else {
        bare_carriage_return = byte == '\r';
        buffer_append_byte(&splitter->text, byte);
    }
    splitter->after_carriage_return = bare_carriage_return;
}

const char *splitter_feed(struct splitter *splitter, struct bytes text)
{
    if (splitter->dialect == DIALECT_MYSQL) {
        for (size_t i = 0; i < text.length && !splitter->problem; i++)
            feed_mysql_byte(splitter, text.data[i]);
    } else {
        feed_csv(splitter, text);
    }
    if (splitter->text.length + splitter->parser.entry_pos > ROW_BYTES_MAX)
        splitter->problem = "the row is longer than 64 MiB; perhaps a quote is never closed";
    return splitter->problem;
}

const char *splitter_finish(struct splitter *splitter)
{
    if (splitter->dialect != DIALECT_MYSQL)
        return csv_fini(&splitter->parser, on_csv_cell, on_csv_row, splitter) ? unclosed_quote
                                                                              : splitter->problem;

    if (splitter->mysql.in_quotes)
        return unclosed_quote;
    if (splitter->mysql.escaping)
        return "the file ends in the middle of a backslash escape";
    end_mysql_row(splitter);
    return splitter->problem;
}

uint64_t splitter_row(const struct splitter *splitter)
{
    return splitter->row.number;
}

size_t splitter_column(const struct splitter *splitter)
{
    return splitter->row.count + 1;
}
