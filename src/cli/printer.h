/* Prints rows of cells to the output (see output.h), as an aligned table or as CSV, a page at a time. */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"

struct printed_cell {
    size_t end; /* in the printer's text */
    size_t width;
    bool is_text;
};

/* Set the first member, and zero the rest. */
struct printer {
    bool as_csv;
    size_t columns; /* 0 until the header has ended */
    bool has_printed;
    struct buffer text;
    VECTOR(struct printed_cell) cells;
};

/* Row after row, with the header first. NULL data for an empty cell. A table needs a locale with UTF-8. */
void printer_add(struct printer *printer, struct bytes value);
void printer_end_header(struct printer *printer);

void printer_print_page(struct printer *printer);
void printer_free(struct printer *printer);
