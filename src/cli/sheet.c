#include "cli/sheet.h"

#include "cli/cell.h"
#include "cli/decoder.h"
#include "cli/report.h"

#include <inttypes.h>

enum {
    HEADER_ROW_MAX = 50,
    SEARCH_STEP_BYTES = 4 * KIB,
};

/* How sure it is that a row is the table's first, from least to most. */
enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_LIKELY,
    EVIDENCE_SURE,
};

struct table_start {
    enum evidence evidence;
    char delimiter;
    uint64_t row_number;
};

struct sheet {
    const struct sheet_options *options;
    struct sheet_handler handler;
    size_t name_count; /* in options->names */

    char trial_delimiter;
    struct table_start start;
    uint64_t rows_above, rows_below;
};

void split_option(const char *flag, const char *value, row_handler *on_items, void *context)
{
    if (value[strspn(value, ", \t\"")] == '\0' || strpbrk(value, "\r\n"))
        fail_usage("--%s takes names with commas between them", flag);

    struct splitter *splitter = splitter_create(',', DIALECT_CSV, on_items, context);
    const char *problem = splitter_feed(splitter, bytes_of(value));
    if (!problem)
        problem = splitter_finish(splitter);
    if (problem)
        fail_usage("--%s: %s", flag, problem);
    splitter_free(splitter);
}

/* The column with the id's name, or else a first column with a name such as post_id or mid. */
static enum evidence find_id(const struct sheet_options *options, const struct row *header, size_t *column)
{
    struct bytes name = bytes_of(options->id_name ? options->id_name : ID_COLUMN);
    for (*column = 0; *column < header->count; ++*column) {
        if (header_matches(header->cells[*column], name))
            return EVIDENCE_SURE;
    }

    *column = 0;
    struct bytes first = cell_trim(header->cells[0]);
    if (options->id_name || first.length < name.length || header->count < 2 ||
        cell_classify(header->cells[1]) != CELL_TEXT)
        return EVIDENCE_NONE;
    return header_matches(bytes_slice(first, first.length - name.length, first.length), name)
               ? EVIDENCE_LIKELY
               : EVIDENCE_NONE;
}

static void take_header(void *context, const struct row *header)
{
    struct sheet *sheet = context;
    size_t id_column;
    if (find_id(sheet->options, header, &id_column) == EVIDENCE_NONE)
        fail_usage("--names has no id column; name one id, or say which it is with --id");
    sheet->name_count = header->count;
    sheet->handler.on_header(sheet->handler.context, header, id_column);
}

static void try_row(void *context, const struct row *row)
{
    struct sheet *sheet = context;
    size_t id_column;
    enum evidence evidence;
    if (sheet->options->names)
        evidence = row->count == sheet->name_count ? EVIDENCE_SURE : row->count > 1;
    else
        evidence = find_id(sheet->options, row, &id_column);

    struct table_start *best = &sheet->start;
    bool better = evidence > best->evidence || (evidence == best->evidence && row->number < best->row_number);
    if (better && row->number <= HEADER_ROW_MAX)
        *best = (struct table_start){evidence, sheet->trial_delimiter, row->number};
}

/* A problem here only ends the trial: it may come of the wrong delimiter. */
static void try_delimiter(struct sheet *sheet, char delimiter, struct bytes text)
{
    sheet->trial_delimiter = delimiter;
    struct splitter *splitter = splitter_create(delimiter, sheet->options->dialect, try_row, sheet);
    const char *problem = NULL;
    while (!problem && splitter_row(splitter) <= HEADER_ROW_MAX && text.length > 0) {
        struct bytes step = bytes_head(text, SEARCH_STEP_BYTES);
        text = bytes_slice(text, step.length, text.length);
        problem = splitter_feed(splitter, step);
        if (!problem && text.length == 0)
            problem = splitter_finish(splitter);
    }
    splitter_free(splitter);
}

static void find_table(struct sheet *sheet, struct bytes text)
{
    const struct sheet_options *options = sheet->options;
    if (cell_trim(text).length == 0)
        fail("the file is empty");

    struct bytes delimiters = options->delimiter ? (struct bytes){&options->delimiter, 1} : BYTES(",\t;|");
    sheet->start.delimiter = delimiters.data[0];
    for (size_t i = 0; i < delimiters.length; i++)
        try_delimiter(sheet, delimiters.data[i], text);

    if (options->names) {
        sheet->start.row_number = 0;
    } else if (sheet->start.evidence == EVIDENCE_NONE) {
        fail("found no header with a column %s in the file, which starts %s; name the id's column with --id, "
             "or if there is no header name all the columns with --names",
             show(bytes_of(options->id_name ? options->id_name : ID_COLUMN)).text, show(text).text);
    }
}

static void route_row(void *context, const struct row *row)
{
    struct sheet *sheet = context;
    if (LIKELY(row->number > sheet->start.row_number)) {
        sheet->rows_below++;
        sheet->handler.on_row(sheet->handler.context, row);
    } else if (row->number < sheet->start.row_number) {
        sheet->rows_above++;
    } else {
        if (sheet->rows_above > 0)
            note("skipped %" PRIu64 " row%s above the header, which is row %" PRIu64, sheet->rows_above,
                 plural(sheet->rows_above), row->number);
        take_header(sheet, row);
    }
}

static void check_split(const struct splitter *splitter, const char *problem)
{
    if (problem)
        fail("row %" PRIu64 ", column %zu: %s", splitter_row(splitter), splitter_column(splitter), problem);
}

void sheet_read(const struct sheet_options *options, struct sheet_handler handler)
{
    struct sheet sheet = {.options = options, .handler = handler};
    if (options->names)
        split_option("names", options->names, take_header, &sheet);

    progress_start("Reading", "row");
    struct decoder *decoder = decoder_open(options->path, options->encoding);
    struct bytes text = decoder_read(decoder);
    find_table(&sheet, text);

    struct splitter *splitter = splitter_create(sheet.start.delimiter, options->dialect, route_row, &sheet);
    for (; text.length > 0; text = decoder_read(decoder)) {
        check_split(splitter, splitter_feed(splitter, text));
        progress_update(sheet.rows_below, decoder_fraction(decoder));
    }
    check_split(splitter, splitter_finish(splitter));
    progress_finish(sheet.rows_below);
    splitter_free(splitter);
    decoder_close(decoder);
}
