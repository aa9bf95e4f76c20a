/* The ids fall into stretches of adjacent blocks. Each stretch is merged with its ids, and dealt out into
 * full blocks. Ids that are few to a block are changed in place. */
#include "grid/exchange.h"

enum {
    /* A block for each id, one before them, and one more for the ids themselves. */
    STRETCH_MAX_BLOCKS = BLOCK_ROWS + 2,
    /* Packing a block anew takes about as long as changing this many of its rows one by one. */
    ROWS_WORTH_PACKING = 5,
};

struct exchange {
    struct grid *grid;
    const struct loose_rows *rows;
    uint64_t columns;
    struct loose_rows *old;
    unsigned done; /* of `rows` */

    struct loose_rows merged;
    struct block *packed[STRETCH_MAX_BLOCKS];
    unsigned packed_count;
};

static void pack(struct exchange *exchange)
{
    struct loose_rows *merged = &exchange->merged;
    union block_draft draft;
    const struct block *block = rows_pack(&draft, merged);
    exchange->packed[exchange->packed_count++] =
        memcpy(bulk_allocate(block_size(block)), block, block_size(block));
    rows_clear(merged);
}

static ALWAYS_INLINE void put_cell(struct loose_rows *rows, unsigned row, unsigned column, int64_t value)
{
    while (rows->columns <= column)
        rows->cells[rows->columns++].present = 0;
    rows->cells[column].present |= (uint64_t)1 << row;
    rows->cells[column].values[row] = value;
}

/* Returns whether the row has any cell in those columns. */
static ALWAYS_INLINE bool copy_cells(struct loose_rows *to, unsigned place, const struct loose_rows *from,
                                     unsigned row, uint64_t columns)
{
    bool any = false;
    for (columns &= bits_mask(from->columns); columns; columns &= columns - 1) {
        unsigned column = bits_lowest(columns);
        if (!(from->cells[column].present >> row & 1))
            continue;
        put_cell(to, place, column, from->cells[column].values[row]);
        any = true;
    }
    return any;
}

/* Merges a block's rows, if there is one, with the ids up to `last_id`. */
static void merge(struct exchange *exchange, const struct block *block, uint64_t last_id)
{
    const struct loose_rows *rows = exchange->rows;
    struct loose_rows held, *merged = &exchange->merged;
    rows_clear(&held);
    if (block)
        rows_unpack(&held, block, BLOCK_ALL_COLUMNS);
    for (unsigned row = 0;;) {
        unsigned next = exchange->done;
        bool has_held = row < held.count, has_next = next < rows->count && rows->ids[next] <= last_id;
        if (has_next && (!has_held || rows->ids[next] <= held.ids[row])) {
            bool stays = copy_cells(merged, merged->count, rows, next, exchange->columns);
            if (has_held && rows->ids[next] == held.ids[row]) {
                copy_cells(exchange->old, next, &held, row, exchange->columns);
                stays |= copy_cells(merged, merged->count, &held, row++, ~exchange->columns);
            }
            merged->ids[merged->count] = rows->ids[exchange->done++];
            merged->count += stays;
        } else if (has_held) {
            rows_add(merged, &held, row++);
        } else {
            return;
        }
        if (merged->count == BLOCK_ROWS)
            pack(exchange);
    }
}

static void discard(struct grid *grid, struct block *block)
{
    grid->rows -= block->rows;
    grid->block_bytes -= bulk_footprint(block_size(block));
    block_free(block);
}

static struct block *counted(struct grid *grid, struct block *block)
{
    grid->rows += block->rows;
    grid->block_bytes += bulk_footprint(block_size(block));
    return block;
}

/* Puts the packed blocks in the place of `count` blocks, from the one that `id` belongs to on. */
static void replace_blocks(struct exchange *exchange, uint64_t id, unsigned count)
{
    struct grid *grid = exchange->grid;
    bool keeps_first = count > 0 && exchange->packed_count > 0;
    struct tree_path path;
    /* The first goes last, if at all, and until then inherits the ids of the others. */
    for (; count > keeps_first; count--) {
        struct block **slot = tree_descend(&grid->tree, id, &path);
        if (count > 1)
            slot = tree_step(&grid->tree, &path, true);
        discard(grid, *slot);
        tree_remove(&grid->tree, &path);
    }
    for (unsigned i = 0; i < exchange->packed_count; i++) {
        struct block *block = counted(grid, exchange->packed[i]);
        if (i == 0 && keeps_first) {
            struct block **slot = tree_slot(&grid->tree, id);
            discard(grid, *slot);
            *slot = block;
        } else {
            tree_insert(&grid->tree, block->base_id, block);
        }
    }
    exchange->packed_count = 0;
}

/* A stretch starts a block early if that has room, since the exchange before will have left it so. */
static struct block **find_stretch(const struct tree *tree, uint64_t id, struct tree_path *path)
{
    struct block **slot = tree_descend(tree, id, path), **previous = tree_step(tree, path, false);
    if (previous && (*previous)->rows < BLOCK_ROWS)
        return previous;
    return previous ? tree_step(tree, path, true) : slot;
}

static void exchange_stretch(struct exchange *exchange)
{
    const struct tree *tree = &exchange->grid->tree;
    const struct loose_rows *rows = exchange->rows;
    struct tree_path path;
    struct block **slot = tree->root ? find_stretch(tree, rows->ids[exchange->done], &path) : NULL;
    uint64_t first_id = slot ? tree_fence(tree, &path) : 0;
    unsigned count = 0;
    do {
        struct block **next = slot ? tree_step(tree, &path, true) : NULL;
        merge(exchange, slot ? *slot : NULL, next ? tree_fence(tree, &path) - 1 : UINT64_MAX);
        count += slot != NULL;
        slot = next;
    } while (exchange->done < rows->count && tree_slot(tree, rows->ids[exchange->done]) == slot);
    if (exchange->merged.count > 0)
        pack(exchange);
    replace_blocks(exchange, first_id, count);
}

static void exchange_row(struct exchange *exchange)
{
    struct grid *grid = exchange->grid;
    const struct loose_rows *rows = exchange->rows;
    unsigned row = exchange->done++;
    struct grid_place place;
    bool found = grid_find(grid, rows->ids[row], &place);
    uint64_t held = found ? block_columns_of(*place.slot, place.row) : 0, given = 0;
    for (uint64_t rest = held & exchange->columns; rest; rest &= rest - 1) {
        int64_t value = 0;
        grid_get(place, bits_lowest(rest), &value);
        put_cell(exchange->old, row, bits_lowest(rest), value);
    }
    for (unsigned column = 0; column < rows->columns; column++)
        given |= (rows->cells[column].present >> row & 1) << column;
    if (!given && !(held & ~exchange->columns)) {
        if (found)
            grid_remove(grid, place);
        return;
    }
    place = found ? place : grid_insert(grid, place, rows->ids[row]);
    for (uint64_t rest = given | (held & exchange->columns); rest; rest &= rest - 1) {
        unsigned column = bits_lowest(rest);
        if (given >> column & 1)
            grid_set(grid, place, column, rows->cells[column].values[row]);
        else
            grid_unset(grid, place, column);
    }
}

/* Whether the rows lie among so many blocks that few fall into each. */
static bool are_scattered(const struct tree *tree, const struct loose_rows *rows)
{
    struct tree_path path;
    if (!tree->root || rows->count == 0)
        return false;
    tree_descend(tree, rows->ids[0], &path);
    for (unsigned crossed = 0; crossed <= rows->count / ROWS_WORTH_PACKING; crossed++) {
        if (!tree_step(tree, &path, true) || tree_fence(tree, &path) > rows->ids[rows->count - 1])
            return false;
    }
    return true;
}

void grid_exchange(struct grid *grid, const struct loose_rows *rows, uint64_t columns, struct loose_rows *old)
{
    struct exchange exchange;
    exchange.grid = grid;
    exchange.rows = rows;
    exchange.columns = columns;
    exchange.old = old;
    exchange.done = exchange.packed_count = 0;
    rows_clear(&exchange.merged);
    rows_clear(old);
    old->count = rows->count;
    memcpy(old->ids, rows->ids, rows->count * sizeof *rows->ids);
    for (bool by_row = are_scattered(&grid->tree, rows); exchange.done < rows->count;)
        (by_row ? exchange_row : exchange_stretch)(&exchange);
    grid->row_version++;
}
