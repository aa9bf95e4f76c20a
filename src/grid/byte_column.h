/* A column whose cells are short runs of bytes, such as compressed texts. Any thread.
 *
 *   u16 format      BYTE_COLUMN_FORMAT, which no column of integers has
 *   u64 planes[2]   the rows that have a cell, and zero: so column_open and column_present work on it
 *   u16 ends[]      for each cell, where its bytes end
 *   bytes           those of the cells, in order
 */
#pragma once

#include "base/bytes.h"
#include "grid/column.h"

enum {
    BYTE_COLUMN_FORMAT = 0x7fff,
    /* With this, any 64 rows fit a block, whose offsets have 16 bits. */
    BYTE_CELL_MAX_SIZE = 992,
    BYTE_COLUMN_MAX_SIZE = COLUMN_HEADER_SIZE + (2 + BYTE_CELL_MAX_SIZE) * COLUMN_ROWS,
};

/* A column unpacked. It borrows the bytes; those of absent rows mean nothing. */
struct byte_cells {
    uint64_t present;
    struct bytes values[COLUMN_ROWS];
};

static inline bool column_holds_bytes(const struct column *column)
{
    return column->format == BYTE_COLUMN_FORMAT;
}

/* For a row that has no cell: no bytes, where they would be. */
struct bytes byte_column_get(const struct column *column, unsigned row);

/* How much the column grows if the row's cell becomes `value`, or goes if that is NULL. */
ptrdiff_t byte_column_growth(const struct column *column, unsigned row, const struct bytes *value);

/* Makes that change, in a column that has room for it. `value` must not lie in the column. */
void byte_column_set(struct column *column, unsigned row, const struct bytes *value);

void byte_column_unpack(const struct column *column, struct byte_cells *cells);

/* Returns the size: 0 if no cell is present. */
size_t byte_column_pack(uint8_t *to, const struct byte_cells *cells);

/* Whether `size` untrusted bytes are such a column, of at most `rows` rows. */
bool byte_column_is_valid(uint8_t *start, size_t size, unsigned rows);
