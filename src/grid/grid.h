/* Rows of integer cells, keyed by a 64-bit id and packed in blocks. Command thread only.
 *
 * A grid knows nothing of keys or fields. With no columns it is a set of ids. */
#pragma once

#include "base/cursor.h"
#include "grid/block.h"
#include "grid/span.h"
#include "grid/tree.h"

/* A zeroed grid is empty. Nothing points back at it, so it can be moved. */
struct grid {
    struct tree tree;
    uint64_t rows;
    uint64_t block_bytes;
    uint64_t row_version; /* changes whenever a row is added or removed */
    uint64_t holes;       /* rows removed from among others since it was last packed */
};

/* Where a row is, or would be. Inserting or removing any row ends its use. */
struct grid_place {
    struct block **slot; /* NULL if the grid is empty */
    unsigned row;
};

static inline uint64_t grid_bytes(const struct grid *grid)
{
    return grid->tree.bytes + grid->block_bytes;
}

/* Whether there is such a row; `place` is set either way. Never allocates. */
bool grid_find(const struct grid *grid, uint64_t id, struct grid_place *place);

/* The same where the place already has the right slot. */
bool grid_find_in_block(uint64_t id, struct grid_place *place);

static ALWAYS_INLINE bool grid_get(struct grid_place place, unsigned column, int64_t *value)
{
    return block_get(*place.slot, place.row, column, value);
}

void grid_set(struct grid *grid, struct grid_place place, unsigned column, int64_t value);
void grid_unset(struct grid *grid, struct grid_place place, unsigned column);

/* Adds a row with no cells, given the place at which it was not found. Returns its place. */
struct grid_place grid_insert(struct grid *grid, struct grid_place place, uint64_t id);

/* The same, but spends more on keeping blocks full: for rows so small that a block's overhead counts. */
void grid_insert_densely(struct grid *grid, struct grid_place place, uint64_t id);

void grid_remove(struct grid *grid, struct grid_place place);

/* Removes all rows of the place's block. */
void grid_remove_block(struct grid *grid, struct grid_place place);

void grid_remove_span(struct grid *grid, struct id_span span);

/* A row picked at random, each about as likely as any other. The grid is not empty. */
struct grid_place grid_random(const struct grid *grid, uint64_t *random_state);

/* The next rows in id order: those of the returned block from `first_row` on. NULL at the end. A cursor's
 * position is an id. */
const struct block *grid_next(const struct grid *grid, struct cursor *cursor, unsigned *first_row);

/* The same for up to `wanted` blocks, which this starts to load; `first_row` is about the first. Returns how
 * many. */
size_t grid_next_blocks(const struct grid *grid, struct cursor *cursor, const struct block *blocks[],
                        size_t wanted, unsigned *first_row);

/* Moves a cursor over a few blocks that have no cell in the column. Returns whether it is at one that has. */
bool grid_seek_column(const struct grid *grid, struct cursor *cursor, unsigned column);

/* Some rows of one block. */
struct row_batch {
    const struct block *block;
    uint64_t rows; /* as bits; perhaps none */
};

/* The rows, as bits, whose ids are in a span that is not done. */
uint64_t block_rows_in(const struct block *block, struct id_span span);

/* A new block with just the batch's rows, which are some and adjacent, and with only the given columns. NULL
 * if its own block is that already. */
struct block *block_part(struct row_batch batch, uint64_t columns);

/* Takes the nearest rows off one end of a span that is not done. None only if it has none. */
struct row_batch grid_take_rows(const struct grid *grid, struct id_span *span, bool backward);

/* Takes a block whose ids all lie above the grid's. False, with the block still the caller's, if they don't.
 */
MUST_USE bool grid_append(struct grid *grid, struct block *block);

/* Whether so many rows have gone that grid_pack_some is worth its while. */
static inline bool grid_is_sparse(const struct grid *grid)
{
    return grid->holes > grid->rows / 4 + BLOCK_ROWS;
}

/* Fills the next few blocks with the rows that follow them. */
void grid_pack_some(struct grid *grid, struct cursor *cursor);

/* Lets the allocator move the next few blocks. */
void grid_compact(struct grid *grid, struct cursor *cursor);

/* Frees some of the rows. Returns whether any are left. */
bool grid_free_some(struct grid *grid);
