/* The first half of an import: checks every cell of a file, and keeps its rows in order of id. The file is
 * read only once, so it may be a pipe, and what gets written is exactly what was checked. */
#pragma once

#include "base/buffer.h"
#include "cli/sheet.h"
#include "cli/sorter.h"

struct intake_options {
    struct sheet_options sheet;
    const char *columns;      /* "from=to,...", or NULL for all but the id */
    const char *text_columns; /* "name,...", or NULL */
    bool text_ids;
};

/* A column that is imported. */
struct field {
    struct bytes name;
    size_t column;
    bool holds_counts;
};

struct intake {
    struct field *fields;
    size_t field_count;
    struct sorter *rows; /* see intake_row_number and intake_cells */
    uint64_t row_count;
};

/* Fails at the first fault, naming its row, column and cell. */
struct intake intake_read(const struct intake_options *options);
void intake_free(struct intake *intake);

static inline uint64_t intake_row_number(struct record row)
{
    return load_u64(row.payload.data);
}

/* A packed cell for each field, to be read with cell_value. An absent one is empty. */
static inline struct bytes intake_cells(struct record row)
{
    return bytes_slice(row.payload, sizeof(uint64_t), row.payload.length);
}
