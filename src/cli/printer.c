#include "cli/printer.h"

#include "base/number.h"
#include "cli/cell.h"
#include "cli/csv_table.h"
#include "cli/output.h"

#include <wchar.h>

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

void printer_add(struct printer *printer, struct bytes value)
{
    struct printed_cell cell = {.is_text = value.data && !bytes_to_i64(value, &(int64_t){0})};
    if (value.data && printer->as_csv)
        csv_append_cell(&printer->text, value, cell.is_text && value_needs_mark(value, false));
    else if (value.data)
        cell.width = append_visibly(&printer->text, value);
    cell.end = printer->text.length;
    VECTOR_PUSH(&printer->cells, cell);
}

void printer_end_header(struct printer *printer)
{
    printer->columns = printer->cells.count;
}

/* In a table, columns of numbers are aligned on the right. */
void printer_print_page(struct printer *printer)
{
    ASSERT(printer->columns > 0);
    struct printed_cell *columns = memory_allocate_zeroed(printer->columns * sizeof *columns);
    for (size_t i = 0; i < printer->cells.count; i++) {
        struct printed_cell *column = &columns[i % printer->columns];
        column->width = MAX(column->width, printer->cells.items[i].width);
        column->is_text |= printer->cells.items[i].is_text && (printer->has_printed || i >= printer->columns);
    }

    struct buffer lines = {0};
    for (size_t i = 0, start = 0, spaces = 0; i < printer->cells.count;
         start = printer->cells.items[i++].end) {
        const struct printed_cell *cell = &printer->cells.items[i], *column = &columns[i % printer->columns];
        spaces += column->is_text ? 0 : column->width - cell->width;
        if (cell->end > start) {
            for (; spaces > 0; spaces--)
                buffer_append_byte(&lines, ' ');
            buffer_append(&lines, bytes_slice(buffer_bytes(&printer->text), start, cell->end));
        }
        spaces += column->is_text ? column->width - cell->width : 0;
        if ((i + 1) % printer->columns == 0) {
            buffer_append_byte(&lines, '\n');
            spaces = 0;
        } else if (printer->as_csv) {
            buffer_append_byte(&lines, ',');
        } else {
            spaces += 2;
        }
    }
    output_write(buffer_bytes(&lines));
    buffer_free(&lines);
    memory_free(columns);
    printer->text.length = printer->cells.count = 0;
    printer->has_printed = true;
}

void printer_free(struct printer *printer)
{
    buffer_free(&printer->text);
    VECTOR_FREE(&printer->cells);
}
