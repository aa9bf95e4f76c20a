#include "grid/rows.h"

#include "grid/byte_grid.h"

static bool holds_bytes(const struct block *block, unsigned column)
{
    return column == BLOCK_BYTE_COLUMN && block_has_bytes(block);
}

void rows_unpack(struct loose_rows *rows, const struct block *block, uint64_t columns)
{
    rows->count = block->rows;
    rows->columns = MIN(block->columns, bits_needed(columns));
    block_ids(block, rows->ids);
    rows->bytes.present = 0;
    for (unsigned i = 0; i < rows->columns; i++) {
        if (!(columns >> i & 1)) {
            rows->cells[i].present = 0;
        } else if (holds_bytes(block, i)) {
            struct column column = block_column(block, i);
            byte_column_unpack(&column, &rows->bytes);
            rows->cells[i] = (struct cells){rows->bytes.present};
        } else {
            block_cells(block, i, &rows->cells[i]);
        }
    }
}

void rows_add(struct loose_rows *rows, const struct loose_rows *from, unsigned row)
{
    unsigned place = rows->count++;
    rows->ids[place] = from->ids[row];
    for (unsigned i = 0; i < from->columns; i++) {
        if (!(from->cells[i].present >> row & 1))
            continue;
        while (rows->columns <= i)
            rows->cells[rows->columns++].present = 0;
        rows->cells[i].present |= (uint64_t)1 << place;
        rows->cells[i].values[place] = from->cells[i].values[row];
    }
    if (from->bytes.present >> row & 1) {
        rows->bytes.present |= (uint64_t)1 << place;
        rows->bytes.values[place] = from->bytes.values[row];
    }
}

void run_add_block(struct buffer *run, const struct block *block)
{
    size_t size = block_size(block), stride = run_stride(block);
    char *to = buffer_reserve(run, stride + BULK_PADDING);
    memset(mempcpy(to, block, size), 0, stride - size + BULK_PADDING);
    run->length += stride;
}

void run_add_rows(struct buffer *run, const struct loose_rows *rows)
{
    union block_draft draft;
    run_add_block(run, rows_pack(&draft, rows));
}

const struct block *run_next(struct bytes *run)
{
    if (run->length == 0)
        return NULL;
    const struct block *block = (const struct block *)run->data;
    *run = bytes_slice(*run, run_stride(block), run->length);
    return block;
}

bool run_lies_in(struct bytes run, struct id_span span)
{
    for (const struct block *block; (block = run_next(&run));) {
        if (!span_has(span, block_id(block, 0)) || !span_has(span, block_last_id(block)))
            return false;
        span_pass(&span, block_last_id(block), false);
    }
    return true;
}

bool rows_get(const struct block *block, unsigned row, unsigned column, int64_t *value)
{
    *value = 0;
    return holds_bytes(block, column) ? block_has_cell(block, row, column)
                                      : block_get(block, row, column, value);
}

bool rows_are_equal(const struct block *block, unsigned row, const struct block *other, unsigned other_row)
{
    for (unsigned i = 0; i < MAX(block->columns, other->columns); i++) {
        int64_t value, other_value;
        if (rows_get(block, row, i, &value) != rows_get(other, other_row, i, &other_value) ||
            value != other_value)
            return false;
    }
    return !block_has_bytes(block) || !block_has_bytes(other) ||
           bytes_equal(block_bytes(block, row), block_bytes(other, other_row));
}

void grid_add_row(struct grid *grid, const struct block *block, unsigned row)
{
    uint64_t id = block_id(block, row);
    struct grid_place place;
    bool found = grid_find(grid, id, &place);
    ASSERT(!found);
    place = grid_insert(grid, place, id);
    for (unsigned i = 0; i < block->columns; i++) {
        int64_t value;
        if (!rows_get(block, row, i, &value))
            continue;
        if (holds_bytes(block, i))
            grid_set_bytes(grid, place, block_bytes(block, row));
        else
            grid_set(grid, place, i, value);
    }
}
