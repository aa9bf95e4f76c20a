#include "grid/grid.h"

#include "base/memory.h"
#include "base/random.h"

enum {
    /* How many rows a full block passes to a next one with room, which keeps blocks fuller than splitting. */
    SPILL_ROWS = 12,
    /* Neighbours merge once they fit this, which leaves room, so that they do not split again at once. */
    MERGE_ROWS = 56,
    /* A neighbour with less room than this is not worth sharing rows with. */
    SHARING_ROWS = 8,
    STEP_BLOCKS = 32,
};

bool grid_find(const struct grid *grid, uint64_t id, struct grid_place *place)
{
    *place = (struct grid_place){tree_slot(&grid->tree, id), 0};
    return place->slot && grid_find_in_block(id, place);
}

bool grid_find_in_block(uint64_t id, struct grid_place *place)
{
    /* As most new ids are. */
    if (id > block_last_id(*place->slot)) {
        place->row = (*place->slot)->rows;
        return false;
    }
    return block_find(*place->slot, id, &place->row);
}

static ALWAYS_INLINE void count_resize(struct grid *grid, size_t old_size, const struct block *block)
{
    if (block_size(block) != old_size)
        grid->block_bytes += bulk_footprint(block_size(block)) - bulk_footprint(old_size);
}

static struct block *counted(struct grid *grid, struct block *block)
{
    grid->block_bytes += bulk_footprint(block_size(block));
    return block;
}

static void discard(struct grid *grid, struct block *block)
{
    grid->block_bytes -= bulk_footprint(block_size(block));
    block_free(block);
}

static void replace(struct grid *grid, struct block **slot, struct block *block)
{
    discard(grid, *slot);
    *slot = counted(grid, block);
}

void grid_set(struct grid *grid, struct grid_place place, unsigned column, int64_t value)
{
    size_t size = block_size(*place.slot);
    block_set(place.slot, place.row, column, value);
    count_resize(grid, size, *place.slot);
}

void grid_unset(struct grid *grid, struct grid_place place, unsigned column)
{
    size_t size = block_size(*place.slot);
    block_unset(place.slot, place.row, column);
    count_resize(grid, size, *place.slot);
}

/* Starts a block beside a full one, for an id beyond either of its ends. Ids that come in order, either way,
 * thus leave full blocks behind. The gap between the two belongs to the new block. */
static void start_block(struct grid *grid, struct grid_place place, uint64_t id)
{
    /* Its formats were chosen when it had few rows. */
    replace(grid, place.slot, block_copy(*place.slot, NULL, 0, BLOCK_ROWS, BLOCK_ALL_COLUMNS));
    struct block *full = *place.slot;
    if (place.row == 0) {
        *place.slot = counted(grid, block_create(&id, 1));
        tree_insert(&grid->tree, block_id(full, 0), full);
    } else {
        tree_insert(&grid->tree, block_last_id(full) + 1, counted(grid, block_create_after(full, id)));
    }
}

/* Moves the upper rows of the full block that `id` belongs to into the next block, or into a new one. */
static void make_room(struct grid *grid, uint64_t id)
{
    struct tree_path path;
    struct block **slot = tree_descend(&grid->tree, id, &path), **next = tree_step(&grid->tree, &path, true);
    bool spills = next && (*next)->rows <= BLOCK_ROWS - 2 * SPILL_ROWS;
    unsigned kept = spills ? BLOCK_ROWS - SPILL_ROWS : BLOCK_ROWS / 2;
    unsigned passed = BLOCK_ROWS - kept + (spills ? (*next)->rows : 0);

    struct block *upper = block_copy(*slot, spills ? *next : NULL, kept, passed, BLOCK_ALL_COLUMNS);
    replace(grid, slot, block_copy(*slot, NULL, 0, kept, BLOCK_ALL_COLUMNS));
    if (spills) {
        replace(grid, next, upper);
        tree_set_fence(&grid->tree, &path, upper->base_id);
    } else {
        tree_insert(&grid->tree, upper->base_id, counted(grid, upper));
    }
}

/* Splits a full block where an id falls into a gap that is most of its span, and gives the gap to the nearer
 * side. Each of several ranges that are being filled at once thus leaves full blocks behind. */
static bool split_at_gap(struct grid *grid, struct grid_place place, uint64_t id)
{
    const struct block *full = *place.slot;
    uint64_t below = block_id(full, place.row - 1), above = block_id(full, place.row);
    if (above - below <= (block_last_id(full) - block_id(full, 0)) / 2)
        return false;
    struct block *upper = block_copy(full, NULL, place.row, BLOCK_ROWS - place.row, BLOCK_ALL_COLUMNS);
    replace(grid, place.slot, block_copy(full, NULL, 0, place.row, BLOCK_ALL_COLUMNS));
    tree_insert(&grid->tree, id - below < above - id ? above : below + 1, counted(grid, upper));
    return true;
}

struct grid_place grid_insert(struct grid *grid, struct grid_place place, uint64_t id)
{
    if (UNLIKELY(!place.slot || (*place.slot)->rows == BLOCK_ROWS)) {
        if (!place.slot)
            tree_insert(&grid->tree, 0, counted(grid, block_create(&id, 1)));
        else if (place.row == 0 || place.row == BLOCK_ROWS)
            start_block(grid, place, id);
        else if (!split_at_gap(grid, place, id))
            make_room(grid, id);
        if (grid_find(grid, id, &place)) {
            grid->rows++;
            grid->row_version++;
            return place;
        }
    }
    size_t size = block_size(*place.slot);
    block_insert(place.slot, place.row, id);
    count_resize(grid, size, *place.slot);
    grid->rows++;
    grid->row_version++;
    return place;
}

/* Deals the rows of two neighbours out anew: the left gets those before `lower_end`, the right those from
 * `upper_start` on, and a new block any between. The path is the right one's. */
static void deal(struct grid *grid, struct block **left, struct block **right, const struct tree_path *path,
                 unsigned lower_end, unsigned upper_start)
{
    unsigned rows = (unsigned)(*left)->rows + (*right)->rows;
    struct block *lower = block_copy(*left, *right, 0, lower_end, BLOCK_ALL_COLUMNS), *middle = NULL;
    if (lower_end < upper_start)
        middle = block_copy(*left, *right, lower_end, upper_start - lower_end, BLOCK_ALL_COLUMNS);
    replace(grid, right, block_copy(*left, *right, upper_start, rows - upper_start, BLOCK_ALL_COLUMNS));
    replace(grid, left, lower);
    tree_set_fence(&grid->tree, path, (*right)->base_id);
    if (middle)
        tree_insert(&grid->tree, middle->base_id, counted(grid, middle));
}

/* Shares the rows of the full block that `id` belongs to with its emptier neighbour, where that helps. */
static void share_rows(struct grid *grid, uint64_t id)
{
    struct tree_path path;
    struct block **own = tree_descend(&grid->tree, id, &path);
    struct tree_path ahead = path, behind = path;
    struct block **next = tree_step(&grid->tree, &ahead, true),
                 **previous = tree_step(&grid->tree, &behind, false);
    if (!next && !previous)
        return;
    bool forward = next && (!previous || (*next)->rows <= (*previous)->rows);
    struct block **left = forward ? own : previous, **right = forward ? next : own;
    unsigned rows = (unsigned)(*left)->rows + (*right)->rows;
    bool has_room = rows <= 2 * BLOCK_ROWS - SHARING_ROWS;

    if (next && previous) {
        deal(grid, left, right, forward ? &ahead : &path, has_room ? rows / 2 : rows / 3,
             has_room ? rows / 2 : 2 * rows / 3);
    } else if (has_room) {
        /* The grid grows at this end, so the neighbour may get no more rows. */
        unsigned cut = forward ? rows - (BLOCK_ROWS - 1) : BLOCK_ROWS - 1;
        deal(grid, left, right, forward ? &ahead : &path, cut, cut);
    }
}

void grid_insert_densely(struct grid *grid, struct grid_place place, uint64_t id)
{
    if (UNLIKELY(place.slot && (*place.slot)->rows == BLOCK_ROWS)) {
        share_rows(grid, id);
        grid_find(grid, id, &place);
    }
    grid_insert(grid, place, id);
}

static void remove_block(struct grid *grid, struct tree_path *path, struct block *block)
{
    discard(grid, block);
    tree_remove(&grid->tree, path);
}

/* Merges the block that `id` belongs to with its neighbour on one side, if the two are sparse. */
static bool merge(struct grid *grid, uint64_t id, bool forward)
{
    struct tree_path path;
    struct block **own = tree_descend(&grid->tree, id, &path),
                 **other = tree_step(&grid->tree, &path, forward);
    if (!other || (*own)->rows + (*other)->rows > MERGE_ROWS)
        return false;
    if (!forward)
        tree_step(&grid->tree, &path, true);
    struct block **left = forward ? own : other, *right = forward ? *other : *own;
    replace(grid, left,
            block_copy(*left, right, 0, (unsigned)(*left)->rows + right->rows, BLOCK_ALL_COLUMNS));
    remove_block(grid, &path, right);
    return true;
}

void grid_remove_block(struct grid *grid, struct grid_place place)
{
    grid->rows -= (*place.slot)->rows;
    grid->row_version++;
    struct tree_path path;
    remove_block(grid, &path, *tree_descend(&grid->tree, block_id(*place.slot, 0), &path));
}

void grid_remove(struct grid *grid, struct grid_place place)
{
    if ((*place.slot)->rows == 1) {
        grid_remove_block(grid, place);
        return;
    }

    grid->rows--;
    grid->holes++;
    grid->row_version++;
    size_t size = block_size(*place.slot);
    block_remove(place.slot, place.row);
    const struct block *block = *place.slot;
    count_resize(grid, size, block);
    /* Looking at the neighbours costs cache misses, so not every time. */
    if (block->rows <= MERGE_ROWS / 2 && block->rows % 4 == 0 && !merge(grid, block_id(block, 0), false))
        merge(grid, block_id(block, 0), true);
}

void grid_remove_span(struct grid *grid, struct id_span span)
{
    for (;;) {
        struct row_batch batch = grid_take_rows(grid, &(struct id_span){span.first, span.last}, false);
        if (!batch.rows)
            return;
        struct grid_place place;
        grid_find(grid, block_id(batch.block, bits_lowest(batch.rows)), &place);
        if (batch.rows == bits_mask(batch.block->rows))
            grid_remove_block(grid, place);
        else
            grid_remove(grid, place);
    }
}

struct grid_place grid_random(const struct grid *grid, uint64_t *random_state)
{
    for (;;) {
        struct block **slot = tree_random(&grid->tree, random_state);
        unsigned row = (unsigned)random_below(random_state, MIN(grid->rows, BLOCK_ROWS));
        if (row < (*slot)->rows)
            return (struct grid_place){slot, row};
    }
}

/* Moves a cursor past the path's block, and the path with it. */
static struct block **advance(const struct grid *grid, struct tree_path *path, struct cursor *cursor)
{
    struct block **next = tree_step(&grid->tree, path, true);
    cursor->done = !next;
    if (next) {
        cursor->position = tree_fence(&grid->tree, path);
        block_prefetch(*next);
    }
    return next;
}

size_t grid_next_blocks(const struct grid *grid, struct cursor *cursor, const struct block *blocks[],
                        size_t wanted, unsigned *first_row)
{
    cursor->done |= grid->rows == 0;
    if (cursor->done)
        return 0;
    struct tree_path path;
    struct block **slot = tree_descend(&grid->tree, cursor->position, &path);
    block_find(*slot, cursor->position, first_row);
    if (*first_row == (*slot)->rows) {
        *first_row = 0;
        slot = advance(grid, &path, cursor);
    }
    size_t count = 0;
    for (; slot && count < wanted; slot = advance(grid, &path, cursor))
        blocks[count++] = *slot;
    return count;
}

const struct block *grid_next(const struct grid *grid, struct cursor *cursor, unsigned *first_row)
{
    const struct block *block;
    return grid_next_blocks(grid, cursor, &block, 1, first_row) ? block : NULL;
}

/* Moves a cursor past the rest of the path's leaf, and starts to load the heads of those blocks. Returns how
 * many they are. */
static size_t take_leaf(const struct grid *grid, struct block *const slots[], struct tree_path *path,
                        struct cursor *cursor)
{
    size_t count = tree_cross_leaf(path);
    for (size_t i = 0; i < count; i++)
        cache_fetch(&slots[i]->columns);
    advance(grid, path, cursor);
    return count;
}

bool grid_seek_column(const struct grid *grid, struct cursor *cursor, unsigned column)
{
    cursor->done |= grid->rows == 0;
    if (cursor->done)
        return false;
    struct tree_path path;
    struct block **slots = tree_descend(&grid->tree, cursor->position, &path);
    if (block_has_column(*slots, column))
        return true;
    for (size_t i = 1, count = take_leaf(grid, slots, &path, cursor); i < count; i++) {
        if (block_has_column(slots[i], column)) {
            *cursor = (struct cursor){block_id(slots[i], 0)};
            return true;
        }
    }
    return false;
}

uint64_t block_rows_in(const struct block *block, struct id_span span)
{
    unsigned first, end;
    block_find(block, span.first, &first);
    bool has_last = block_find(block, span.last, &end);
    return bits_mask(end + has_last) & ~bits_mask(first);
}

struct block *block_part(struct row_batch batch, uint64_t columns)
{
    const struct block *block = batch.block;
    if (batch.rows == bits_mask(block->rows) && block->columns <= bits_needed(columns) &&
        !block_rows_with(block, ~columns))
        return NULL;
    return block_copy(block, NULL, bits_lowest(batch.rows), bits_count(batch.rows), columns);
}

struct row_batch grid_take_rows(const struct grid *grid, struct id_span *span, bool backward)
{
    struct tree_path path;
    struct block **slot =
        grid->rows ? tree_descend(&grid->tree, backward ? span->last : span->first, &path) : NULL;
    uint64_t rows = slot ? block_rows_in(*slot, *span) : 0;
    if (slot && !rows && (slot = tree_step(&grid->tree, &path, !backward)))
        rows = block_rows_in(*slot, *span);
    if (!rows) {
        span->done = true;
        return (struct row_batch){0};
    }
    struct row_batch batch = {*slot, rows};
    span_pass(span, block_id(*slot, backward ? bits_lowest(rows) : bits_needed(rows) - 1), backward);
    if ((slot = tree_step(&grid->tree, &path, !backward)))
        block_prefetch(*slot);
    return batch;
}

bool grid_append(struct grid *grid, struct block *block)
{
    struct block **last = tree_slot(&grid->tree, UINT64_MAX);
    if (last && block_last_id(*last) >= block_id(block, 0))
        return false;
    grid->rows += block->rows;
    grid->row_version++;
    tree_insert(&grid->tree, block_id(block, 0), counted(grid, block));
    return true;
}

void grid_pack_some(struct grid *grid, struct cursor *cursor)
{
    if (cursor->position == 0)
        grid->holes = 0;
    for (unsigned step = 0; step < STEP_BLOCKS; step++) {
        struct tree_path path;
        struct block **own = grid->rows ? tree_descend(&grid->tree, cursor->position, &path) : NULL;
        struct block **next = own ? tree_step(&grid->tree, &path, true) : NULL;
        if (!next) {
            cursor->done = true;
            return;
        }
        unsigned rows = (unsigned)(*own)->rows + (*next)->rows;
        if ((*own)->rows == BLOCK_ROWS) {
            cursor->position = block_id(*next, 0);
        } else if (rows > BLOCK_ROWS) {
            deal(grid, own, next, &path, BLOCK_ROWS, BLOCK_ROWS);
        } else {
            replace(grid, own, block_copy(*own, *next, 0, rows, BLOCK_ALL_COLUMNS));
            cursor->position = (*own)->base_id;
            remove_block(grid, &path, *next);
        }
    }
}

void grid_compact(struct grid *grid, struct cursor *cursor)
{
    cursor->done |= grid->rows == 0;
    if (cursor->done)
        return;
    struct tree_path path;
    tree_descend(&grid->tree, cursor->position, &path);
    tree_compact(&grid->tree, &path);
    struct block **slots = tree_descend(&grid->tree, cursor->position, &path);
    /* A leaf at a time, so that every node gets its turn. */
    for (size_t i = 0, count = take_leaf(grid, slots, &path, cursor); i < count; i++)
        slots[i] = bulk_compact(slots[i], block_size(slots[i]));
}

bool grid_free_some(struct grid *grid)
{
    for (unsigned i = 0; i < STEP_BLOCKS && grid->rows > 0; i++) {
        struct tree_path path;
        struct block *last = *tree_descend(&grid->tree, UINT64_MAX, &path);
        grid->rows -= last->rows;
        grid->row_version++;
        remove_block(grid, &path, last);
    }
    return grid->rows > 0;
}
