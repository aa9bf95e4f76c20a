#include "cli/intake.h"

#include "base/memory.h"
#include "cli/cell.h"
#include "cli/packed.h"
#include "cli/report.h"

#include <inttypes.h>

enum {
    SPREADSHEET_DIGITS = 15, /* it turns any further ones to zeros */
    ROUNDED_IDS_MIN = 8,     /* fewer could all end in zero by chance */
};

/* The first cell of some kind in a column. */
struct sighting {
    uint64_t row_number; /* 0 until there is one */
    struct shown cell;
};

struct column {
    struct bytes header;
    bool declared_text;
    struct sighting count, inexact, text;
};

struct reader {
    const struct intake_options *options;
    struct intake intake;
    struct column *columns;
    size_t column_count, id_column;
    bool has_unnamed_columns;
    uint64_t long_ids, long_ids_ending_in_zero;
    const struct column *escaped_column; /* where the first thing that may be an escape was seen, or NULL */
    struct sighting escape;
    struct buffer payload;
};

/* Choosing the columns */

static size_t find_column(const struct reader *reader, struct bytes name, const char *flag)
{
    size_t found = 0, matches = 0;
    for (size_t i = 0; i < reader->column_count; i++) {
        if (header_matches(reader->columns[i].header, name)) {
            found = i;
            matches++;
        }
    }
    if (matches == 1)
        return found;

    struct buffer names = {0};
    for (size_t i = 0; i < reader->column_count; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", show(reader->columns[i].header).text);
    fail("--%s: the file has %s column %s; its columns are %s", flag, matches ? "more than one" : "no",
         show(name).text, names.data);
}

/* Takes ownership of `name`. */
static void add_field(struct reader *reader, size_t column, struct bytes name)
{
    struct intake *intake = &reader->intake;
    for (size_t i = 0; i < intake->field_count; i++) {
        if (bytes_equal(intake->fields[i].name, name))
            fail("columns %zu and %zu would both be %s; rename or leave out one",
                 intake->fields[i].column + 1, column + 1, show(name).text);
    }
    intake->fields = memory_resize(intake->fields, (intake->field_count + 1) * sizeof *intake->fields);
    intake->fields[intake->field_count++] = (struct field){.name = name, .column = column};
}

static void add_chosen_fields(void *context, const struct row *items)
{
    struct reader *reader = context;
    for (size_t i = 0; i < items->count; i++) {
        struct bytes item = items->cells[i];
        const char *equals = memrchr(item.data, '=', item.length);
        size_t split = equals ? (size_t)(equals - item.data) : item.length;
        size_t column = find_column(reader, bytes_head(item, split), "columns");
        if (!equals) {
            add_field(reader, column, header_to_field(reader->columns[column].header));
            continue;
        }
        struct bytes name = cell_trim(bytes_slice(item, split + 1, item.length));
        if (name.length == 0)
            fail_usage("--columns: %s needs a name after the =", show(item).text);
        add_field(reader, column, (struct bytes){bytes_duplicate(name), name.length});
    }
}

static bool is_unnamed(const struct column *column)
{
    return cell_trim(column->header).length == 0;
}

static void add_all_fields(struct reader *reader)
{
    for (size_t i = 0; i < reader->column_count; i++) {
        if (is_unnamed(&reader->columns[i]))
            reader->has_unnamed_columns = true;
        else if (i != reader->id_column)
            add_field(reader, i, header_to_field(reader->columns[i].header));
    }
}

static void declare_text(void *context, const struct row *items)
{
    struct reader *reader = context;
    for (size_t i = 0; i < items->count; i++) {
        size_t column = find_column(reader, items->cells[i], "text"), field = 0;
        while (field < reader->intake.field_count && reader->intake.fields[field].column != column)
            field++;
        if (field == reader->intake.field_count)
            fail_usage("--text: %s is not imported as a value%s", show(items->cells[i]).text,
                       column == reader->id_column ? "; for ids there is --text-ids" : "");
        reader->columns[column].declared_text = true;
    }
}

static void on_header(void *context, const struct row *header, size_t id_column)
{
    struct reader *reader = context;
    reader->id_column = id_column;
    reader->column_count = header->count;
    reader->columns = memory_allocate_zeroed(header->count * sizeof *reader->columns);
    for (size_t i = 0; i < header->count; i++)
        reader->columns[i].header =
            (struct bytes){bytes_duplicate(header->cells[i]), header->cells[i].length};

    if (reader->options->columns)
        split_option("columns", reader->options->columns, add_chosen_fields, reader);
    else
        add_all_fields(reader);
    if (reader->options->text_columns)
        split_option("text", reader->options->text_columns, declare_text, reader);
}

/* Checking the rows */

static _Noreturn void fail_cell(const struct column *column, struct sighting sighting, const char *problem)
{
    fail("row %" PRIu64 ", column %s: %s %s", sighting.row_number, show(column->header).text,
         sighting.cell.text, problem);
}

static struct bytes cell_at(const struct row *row, size_t column)
{
    return column < row->count ? row->cells[column] : BYTES("");
}

static struct sighting sight(const struct row *row, size_t column)
{
    return (struct sighting){row->number, show(cell_at(row, column))};
}

/* A crawler that appends to its file writes the header again. */
static bool repeats_header(const struct reader *reader, const struct row *row)
{
    for (size_t i = 0; i < MAX(row->count, reader->column_count); i++) {
        if (!header_matches(cell_at(row, i),
                            i < reader->column_count ? reader->columns[i].header : BYTES("")))
            return false;
    }
    return true;
}

/* An id may be written '123 or ="123" to keep a spreadsheet from rounding it. */
static struct bytes unwrap_id(struct bytes cell)
{
    cell = cell_trim(cell);
    if (cell.length > 0 && cell.data[0] == CELL_MARK)
        return bytes_slice(cell, 1, cell.length);
    if (cell.length > 3 && bytes_equal(bytes_head(cell, 2), BYTES("=\"")) &&
        cell.data[cell.length - 1] == '"')
        return bytes_slice(cell, 2, cell.length - 1);
    return cell;
}

static _Noreturn void fail_id(const struct reader *reader, const struct row *row)
{
    struct bytes cell = cell_at(row, reader->id_column);
    enum cell_kind kind = cell_classify(cell);
    const char *problem = "is not an id, which is made of digits; for other ids give --text-ids";
    if (kind == CELL_EMPTY)
        problem = "is empty, and every row needs an id";
    else if (kind == CELL_INEXACT &&
             (memchr(cell.data, 'E', cell.length) || memchr(cell.data, 'e', cell.length)))
        problem = "is an id that was saved in exponent form, so its digits are lost; export the file again "
                  "with the ids as text";
    else if (kind != CELL_TEXT && memchr(cell.data, '.', cell.length))
        problem = "is an id that was saved as a decimal number, so digits may be lost; export the file again "
                  "with the ids as text";
    fail_cell(&reader->columns[reader->id_column], sight(row, reader->id_column), problem);
}

/* False for a row that is to be skipped. */
static bool read_id(struct reader *reader, const struct row *row, struct bytes *id)
{
    struct bytes cell = cell_at(row, reader->id_column);
    if (reader->options->text_ids) {
        *id = cell_value(cell, false);
        if (cell_classify(cell) == CELL_EMPTY || id->length == 0)
            fail_id(reader, row);
        return true;
    }

    *id = unwrap_id(cell);
    if (UNLIKELY(!all_digits(*id))) {
        if (repeats_header(reader, row))
            return false;
        fail_id(reader, row);
    }
    if (id->length > SPREADSHEET_DIGITS) {
        reader->long_ids++;
        reader->long_ids_ending_in_zero += id->data[id->length - 1] == '0';
    }
    return true;
}

/* A cell that no name covers is most often the sign of a delimiter in some text, which shifts the rest. */
static void check_nameless_cells(const struct reader *reader, const struct row *row)
{
    for (size_t i = reader->has_unnamed_columns ? 0 : reader->column_count; i < row->count; i++) {
        bool beyond = i >= reader->column_count;
        if ((beyond || is_unnamed(&reader->columns[i])) && cell_classify(row->cells[i]) != CELL_EMPTY)
            fail("row %" PRIu64 ", column %zu: %s has no name in the header; %s", row->number, i + 1,
                 show(row->cells[i]).text,
                 beyond ? "a cell that holds the delimiter needs quotes"
                        : "choose the columns to import with --columns");
    }
}

static bool has_mysql_escape(struct bytes cell)
{
    const char *end = cell.data + cell.length;
    for (const char *at = cell.data; (at = memchr(at, '\\', (size_t)(end - at))); at++) {
        if (at + 1 == end || strchr("\\0nt", at[1]))
            return true;
    }
    return false;
}

static _Noreturn void fail_not_count(const struct column *column, const struct sighting *sighting)
{
    struct buffer problem = {0};
    buffer_printf(&problem, "is not a whole number in plain digits that fits 64 bits");
    if (column->count.row_number)
        buffer_printf(&problem, ", unlike %s in row %" PRIu64, column->count.cell.text,
                      column->count.row_number);
    buffer_printf(&problem, "; correct it, or if the column is not one of counts give --text %s",
                  show(column->header).text);
    fail_cell(column, *sighting, problem.data);
}

/* A column with a count in it must hold nothing but counts. */
static void note_kind(struct column *column, enum cell_kind kind, const struct row *row, size_t index)
{
    struct sighting *first = kind == CELL_COUNT     ? &column->count
                             : kind == CELL_INEXACT ? &column->inexact
                                                    : &column->text;
    if (LIKELY(first->row_number))
        return;
    *first = sight(row, index);
    if (column->count.row_number && column->text.row_number)
        fail_not_count(column, &column->text);
    if (column->count.row_number && column->inexact.row_number)
        fail_not_count(column, &column->inexact);
}

/* Returns the cell, or an empty one if it stands for no value. */
static struct bytes check_cell(struct reader *reader, const struct row *row, size_t index)
{
    struct column *column = &reader->columns[index];
    struct bytes cell = cell_at(row, index);
    enum cell_kind kind = cell_classify(cell);
    if (kind == CELL_EMPTY)
        return BYTES("");

    if (kind != CELL_COUNT && !reader->escaped_column && has_mysql_escape(cell)) {
        reader->escaped_column = column;
        reader->escape = sight(row, index);
    }
    if (kind != CELL_MARKED && !column->declared_text)
        note_kind(column, kind, row, index);
    return cell;
}

static void on_row(void *context, const struct row *row)
{
    struct reader *reader = context;
    struct bytes id;
    if (!read_id(reader, row, &id))
        return;

    reader->payload.length = 0;
    buffer_append(&reader->payload, (struct bytes){(const char *)&row->number, sizeof row->number});
    for (size_t i = 0; i < reader->intake.field_count; i++)
        packed_append(&reader->payload, check_cell(reader, row, reader->intake.fields[i].column));
    if (reader->escaped_column && row->mysql_likely && reader->options->sheet.dialect == DIALECT_UNSTATED)
        fail_cell(reader->escaped_column, reader->escape,
                  "has a backslash; give --dialect mysql if it is an escape, or --dialect csv if it is text");
    check_nameless_cells(reader, row);

    sorter_add(reader->intake.rows, (struct record){id, buffer_bytes(&reader->payload)});
    reader->intake.row_count++;
}

/* What only the whole file can tell. */
static void conclude(struct reader *reader)
{
    if (reader->intake.field_count == 0 && reader->intake.row_count > 0)
        fail("the file has ids but no other column");

    for (size_t i = 0; i < reader->intake.field_count; i++) {
        struct field *field = &reader->intake.fields[i];
        const struct column *column = &reader->columns[field->column];
        if (column->inexact.row_number && !column->text.row_number)
            fail_not_count(column, &column->inexact);
        field->holds_counts = column->count.row_number != 0;
    }

    if (reader->long_ids >= ROUNDED_IDS_MIN && reader->long_ids == reader->long_ids_ending_in_zero)
        note("warning: every id of more than %d digits ends in 0, as if a spreadsheet had rounded it",
             SPREADSHEET_DIGITS);
}

struct intake intake_read(const struct intake_options *options)
{
    struct reader reader = {.options = options, .intake.rows = sorter_create()};
    sheet_read(&options->sheet, (struct sheet_handler){on_header, on_row, &reader});
    conclude(&reader);

    for (size_t i = 0; i < reader.column_count; i++)
        memory_free((void *)reader.columns[i].header.data);
    memory_free(reader.columns);
    buffer_free(&reader.payload);
    return reader.intake;
}

void intake_free(struct intake *intake)
{
    for (size_t i = 0; i < intake->field_count; i++)
        memory_free((void *)intake->fields[i].name.data);
    memory_free(intake->fields);
    sorter_free(intake->rows);
}
