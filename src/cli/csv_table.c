#include "cli/csv_table.h"

#include "base/bits.h"
#include "base/digest.h"
#include "base/memory.h"
#include "base/number.h"
#include "cli/cell.h"
#include "cli/output.h"
#include "cli/packed.h"
#include "cli/report.h"
#include "cli/sorter.h"
#include "types/dict.h"

#include <csv.h>
#include <stdlib.h>

enum {
    WRITE_BYTES = 256 * KIB
};

struct column {
    struct bytes name;
    uint16_t index;  /* in order of discovery */
    size_t position; /* the furthest that it stood from the start of a hash */
    uint64_t counts, others;

    /* Its value in the row being written. */
    bool present;
    struct buffer value;
};

struct csv_table {
    struct sorter *rows; /* a payload is a run of column indexes, each with a packed value */
    struct buffer payload;
    size_t payload_values;
    uint64_t record_count;

    struct dict indexes; /* of the columns, by name */
    size_t column_count;
    struct column *columns[COLUMNS_MAX]; /* by index */
    struct column *ordered[COLUMNS_MAX]; /* by place in the file, once all are known */

    struct buffer text;
};

struct csv_table *csv_table_create(void)
{
    struct csv_table *table = memory_allocate_zeroed(sizeof *table);
    table->rows = sorter_create();
    return table;
}

void csv_table_free(struct csv_table *table)
{
    for (size_t i = 0; i < table->column_count; i++) {
        memory_free((void *)table->columns[i]->name.data);
        buffer_free(&table->columns[i]->value);
        memory_free(table->columns[i]);
    }
    while (dict_free_some(&table->indexes))
        ;
    sorter_free(table->rows);
    buffer_free(&table->payload);
    buffer_free(&table->text);
    memory_free(table);
}

static struct column *column_named(struct csv_table *table, struct bytes name)
{
    /* Most hashes have the same fields in the same order. */
    size_t guess = table->payload_values;
    if (guess < table->column_count && bytes_equal(table->columns[guess]->name, name))
        return table->columns[guess];

    const struct entry *found = dict_get(&table->indexes, name);
    if (found)
        return table->columns[load_u16(entry_value_data(found))];
    if (table->column_count == COLUMNS_MAX)
        fail("the keys have more than %d different fields, which is too many for a table", COLUMNS_MAX);

    struct column *column = memory_allocate(sizeof *column);
    *column = (struct column){{bytes_duplicate(name), name.length}, (uint16_t)table->column_count};
    table->columns[table->column_count++] = column;
    struct bytes index = {(const char *)&column->index, sizeof column->index};
    dict_insert(&table->indexes, entry_create(name, TYPE_STRING, index, DEADLINE_NONE), digest_keyed(name));
    return column;
}

void csv_table_put(struct csv_table *table, struct bytes column_name, struct bytes value)
{
    struct column *column = column_named(table, column_name);
    column->position = MAX(column->position, table->payload_values);
    int64_t count;
    if (bytes_to_i64(value, &count))
        column->counts++;
    else
        column->others++;

    buffer_append(&table->payload, (struct bytes){(const char *)&column->index, sizeof column->index});
    packed_append(&table->payload, value);
    table->payload_values++;
}

void csv_table_end_row(struct csv_table *table, struct bytes id)
{
    if (table->payload_values == 0)
        return;
    sorter_add(table->rows, (struct record){id, buffer_bytes(&table->payload)});
    table->record_count++;
    table->payload.length = table->payload_values = 0;
}

/* Semicolons and tabs count, since a spreadsheet may take them for the delimiter and start a formula there.
 */
static bool needs_quotes(struct bytes text)
{
    const uint64_t specials = bits_below(' ') | UINT64_C(1) << ',' | UINT64_C(1) << '"' | UINT64_C(1) << ';';
    uint64_t seen = 0;
    for (size_t i = 0; i < text.length; i++)
        seen |= (uint64_t)((uint8_t)text.data[i] < 64) << (uint8_t)text.data[i] % 64;
    return seen & specials || cell_trim(text).length != text.length || bytes_equal(text, BYTES("NULL")) ||
           bytes_equal(text, BYTES("\\N"));
}

void csv_append_cell(struct buffer *text, struct bytes value, bool marked)
{
    if (!needs_quotes(value)) {
        if (marked)
            buffer_append_byte(text, CELL_MARK);
        buffer_append(text, value);
        return;
    }

    size_t room = 2 * value.length + 2;
    char *start = buffer_reserve(text, marked + room);
    text->length += marked + csv_write(start + marked, room, value.data, value.length);
    if (marked) {
        /* The mark belongs inside the quotes. */
        start[0] = '"';
        start[1] = CELL_MARK;
    }
}

static int compare_places(const void *left, const void *right)
{
    const struct column *a = *(struct column *const *)left, *b = *(struct column *const *)right;
    if (a->position != b->position)
        return a->position < b->position ? -1 : 1;
    return bytes_compare(a->name, b->name);
}

static void append_header(struct csv_table *table)
{
    memcpy(table->ordered, table->columns, sizeof table->ordered);
    qsort(table->ordered, table->column_count, sizeof(struct column *), compare_places);

    buffer_append(&table->text, BYTES(ID_COLUMN));
    for (size_t i = 0; i < table->column_count; i++) {
        buffer_append_byte(&table->text, ',');
        csv_append_cell(&table->text, table->ordered[i]->name, field_needs_mark(table->ordered[i]->name));
    }
    buffer_append_byte(&table->text, '\n');
}

static void load_values(struct csv_table *table, struct bytes payload)
{
    while (payload.length > 0) {
        struct column *column = table->columns[load_u16(payload.data)];
        payload = bytes_slice(payload, sizeof column->index, payload.length);
        column->present = true;
        column->value.length = 0;
        buffer_append(&column->value, packed_take(&payload));
    }
}

static void append_row(struct csv_table *table, struct bytes id)
{
    if (all_digits(id))
        buffer_append(&table->text, id);
    else
        csv_append_cell(&table->text, id, value_needs_mark(id, false));
    for (size_t i = 0; i < table->column_count; i++) {
        struct column *column = table->ordered[i];
        struct bytes value = buffer_bytes(&column->value);
        buffer_append_byte(&table->text, ',');
        /* Counts need no quotes. Where they are mixed with text, the rarer kind gets the marks. */
        if (column->present && column->others == 0)
            buffer_append(&table->text, value);
        else if (column->present)
            csv_append_cell(&table->text, value, value_needs_mark(value, column->counts >= column->others));
        column->present = false;
    }
    buffer_append_byte(&table->text, '\n');
}

uint64_t csv_table_write(struct csv_table *table)
{
    progress_start("Writing", "row");
    append_header(table);
    sorter_rewind(table->rows);

    struct buffer id = {0};
    uint64_t rows = 0, records = 0;
    struct record record;
    for (bool more = sorter_next(table->rows, &record); more; rows++) {
        id.length = 0;
        buffer_append(&id, record.id);
        do {
            load_values(table, record.payload);
            records++;
        } while ((more = sorter_next(table->rows, &record)) && bytes_equal(record.id, buffer_bytes(&id)));
        append_row(table, buffer_bytes(&id));

        if (table->text.length >= WRITE_BYTES) {
            output_write(buffer_bytes(&table->text));
            table->text.length = 0;
            progress_update(rows, (double)records / (double)table->record_count);
        }
    }
    output_write(buffer_bytes(&table->text));
    progress_finish(rows);
    buffer_free(&id);
    return rows;
}
