/* The ids fall into stretches of adjacent blocks. Each stretch is merged with its ids, and dealt out into
 * full blocks. */
#include "grid/exchange.h"

enum {
    /* A block for each id, one before them, and one more for the ids themselves. */
    STRETCH_MAX_BLOCKS = BLOCK_ROWS + 2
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
    const struct block *block =
        block_pack(&draft, merged->ids, merged->count, merged->cells, merged->columns, &merged->bytes);
    exchange->packed[exchange->packed_count++] =
        memcpy(bulk_allocate(block_size(block)), block, block_size(block));
    rows_clear(merged);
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
        while (to->columns <= column)
            to->cells[to->columns++].present = 0;
        to->cells[column].present |= (uint64_t)1 << place;
        to->cells[column].values[place] = from->cells[column].values[row];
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
    while (exchange.done < rows->count)
        exchange_stretch(&exchange);
    grid->row_version++;
}
