/* Whole rows, moved between blocks whatever their columns mean. Any thread, but for what takes a grid. */
#pragma once

#include "base/buffer.h"
#include "grid/grid.h"

/* Up to 64 rows, unpacked. */
struct loose_rows {
    unsigned count, columns;
    uint64_t ids[BLOCK_ROWS];
    struct cells cells[BLOCK_COLUMNS]; /* a cell of bytes shows here as a zero */
    struct byte_cells bytes;           /* borrowed from the blocks that they were in */
};

/* Leaves out the cells that are not in the given columns. */
void rows_unpack(struct loose_rows *rows, const struct block *block, uint64_t columns);

static inline void rows_clear(struct loose_rows *rows)
{
    rows->count = rows->columns = 0;
    rows->bytes.present = 0;
}

/* Adds a row, whose id is above the others, to rows that are not full. */
void rows_add(struct loose_rows *rows, const struct loose_rows *from, unsigned row);

static inline const struct block *rows_pack(union block_draft *draft, const struct loose_rows *rows)
{
    return block_pack(draft, rows->ids, rows->count, rows->cells, rows->columns, &rows->bytes);
}

/* A run is blocks one after another in a buffer, each at a multiple of 8 bytes, and with the slack after the
 * last that reading a block needs. */
static inline size_t run_stride(const struct block *block)
{
    return (block_size(block) + 7) & ~(size_t)7;
}

void run_add_block(struct buffer *run, const struct block *block);
void run_add_rows(struct buffer *run, const struct loose_rows *rows);

/* Takes the first block off a run. NULL if there is none. */
const struct block *run_next(struct bytes *run);

/* Whether its blocks follow each other in order of id, within the span. */
bool run_lies_in(struct bytes run, struct id_span span);

/* As block_get, but for any column: a cell of bytes is a zero. */
bool rows_get(const struct block *block, unsigned row, unsigned column, int64_t *value);

/* Whether two rows have the same cells. */
bool rows_are_equal(const struct block *block, unsigned row, const struct block *other, unsigned other_row);

/* Copies a row into a grid that does not have its id. */
void grid_add_row(struct grid *grid, const struct block *block, unsigned row);
