/* Up to 64 rows, sorted by id, in one bulk allocation. Command thread only.
 *
 * The header is followed by the ids' low bits, and then by the columns (see column.h). Ids are Elias-Fano
 * coded: an id's distance from `base_id` is split into `low_bits`, which are stored as they are, and a bucket
 * below 64. Row r in bucket b sets bit r + b of `buckets`.
 *
 * Invariants:
 *  1. A block holds no pointers, so it can be moved, saved or mapped as it is.
 *  2. It has at least one row. A row needs no cells.
 *  3. A column with no cells takes no bytes, and those from `columns` on have none.
 *  4. Only BLOCK_BYTE_COLUMN can hold bytes (see byte_column.h), and then it is the last. In one grid it
 * holds bytes in all blocks or in none.
 *
 * Functions that take a `struct block **` may move the block. */
#pragma once

#include "base/cache.h"
#include "base/memory.h"
#include "grid/byte_column.h"

enum {
    BLOCK_ROWS = COLUMN_ROWS,
    BLOCK_COLUMNS = 64,
    BLOCK_BYTE_COLUMN = 2,
    BLOCK_MAX_SIZE = UINT16_MAX,
};

#define BLOCK_ALL_COLUMNS UINT64_MAX

struct block {
    uint64_t base_id; /* not above any id */
    uint64_t buckets[2];
    uint8_t rows;
    uint8_t low_bits;
    uint16_t columns;
    uint16_t offsets[]; /* where each column starts, and then the size of the block */
};

static ALWAYS_INLINE size_t block_size(const struct block *block)
{
    return block->offsets[block->columns];
}

static ALWAYS_INLINE uint8_t *block_lows(const struct block *block)
{
    return (uint8_t *)&block->offsets[block->columns + 1];
}

/* Starts to load all of a typical block of one column. */
static ALWAYS_INLINE void block_prefetch(const struct block *block)
{
    cache_fetch_range(block, 3 * (size_t)CACHE_LINE_SIZE);
}

/* Whether a row has this id. Either way, `row` is the number of rows with a smaller one. */
bool block_find(const struct block *block, uint64_t id, unsigned *row);

uint64_t block_id(const struct block *block, unsigned row);
uint64_t block_last_id(const struct block *block);
void block_ids(const struct block *block, uint64_t ids[BLOCK_ROWS]);

static ALWAYS_INLINE bool block_has_column(const struct block *block, unsigned column)
{
    return column < block->columns && block->offsets[column] != block->offsets[column + 1];
}

static ALWAYS_INLINE struct column block_column(const struct block *block, unsigned column)
{
    return column_open((uint8_t *)block + block->offsets[column]);
}

static ALWAYS_INLINE bool block_has_cell(const struct block *block, unsigned row, unsigned column)
{
    if (!block_has_column(block, column))
        return false;
    struct column opened = block_column(block, column);
    return column_present(&opened) >> row & 1;
}

/* False if the cell is absent. */
static ALWAYS_INLINE bool block_cell(const struct block *block, unsigned row, unsigned column,
                                     struct cell *cell)
{
    if (!block_has_column(block, column))
        return false;
    struct column opened = block_column(block, column);
    return column_find(&opened, row, cell);
}

static ALWAYS_INLINE bool block_get(const struct block *block, unsigned row, unsigned column, int64_t *value)
{
    struct cell cell;
    if (!block_cell(block, row, column, &cell))
        return false;
    *value = cell.value;
    return true;
}

static inline bool block_has_bytes(const struct block *block)
{
    return block_has_column(block, BLOCK_BYTE_COLUMN) &&
           load_u16((const uint8_t *)block + block->offsets[BLOCK_BYTE_COLUMN]) == BYTE_COLUMN_FORMAT;
}

/* Of a block that has bytes; none for an absent cell. */
static inline struct bytes block_bytes(const struct block *block, unsigned row)
{
    struct column column = block_column(block, BLOCK_BYTE_COLUMN);
    return byte_column_get(&column, row);
}

/* The rows that have a cell in any of the given columns. Both are sets of bits. */
uint64_t block_rows_with(const struct block *block, uint64_t columns);

/* The columns in which the row has a cell. */
uint64_t block_columns_of(const struct block *block, unsigned row);

void block_cells(const struct block *block, unsigned column, struct cells *cells);

/* From 1 to 64 ascending ids, with no cells. */
struct block *block_create(const uint64_t ids[], unsigned rows);

/* One row, with room for the ids that follow it as far apart as those of the previous block. */
struct block *block_create_after(const struct block *previous, uint64_t id);

/* A new, tightly packed block of `rows` rows from `first` on, with only the given columns. Rows are counted
 * through `left` and on into `right`, which may be NULL if they end before. */
struct block *block_copy(const struct block *left, const struct block *right, unsigned first, unsigned rows,
                         uint64_t columns);

/* Room to build a block in. */
union block_draft {
    struct block block;
    uint8_t bytes[BLOCK_MAX_SIZE + BULK_PADDING];
};

/* Builds one without allocating, so on any thread. `bytes`, if it has any, stands in for its column. */
const struct block *block_pack(union block_draft *draft, const uint64_t ids[], unsigned rows,
                               const struct cells cells[], unsigned columns, const struct byte_cells *bytes);

void block_free(struct block *block);

void block_set(struct block **block, unsigned row, unsigned column, int64_t value);
void block_unset(struct block **block, unsigned row, unsigned column);

/* At most BYTE_CELL_MAX_SIZE bytes, which must not lie in the block. block_unset removes them. */
void block_set_bytes(struct block **block, unsigned row, struct bytes value);

/* Adds a row with no cells, where block_find said, to a block that is not full. */
void block_insert(struct block **block, unsigned row, uint64_t id);

/* Removes a row, which must not be the only one. */
void block_remove(struct block **block, unsigned row);

/* Whether `size` untrusted bytes, at least a header's worth and with BULK_PADDING after them, are a block. */
bool block_is_valid(const struct block *block, size_t size);

/* Makes a block of `size` untrusted bytes; NULL if they are not one. */
struct block *block_load(const void *bytes, size_t size);
