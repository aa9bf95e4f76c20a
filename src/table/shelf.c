#include "table/shelf.h"

#include "base/random.h"
#include "base/search.h"

#include <errno.h>

enum {
    FREEING_STEP = 256,
    RANDOM_TRIES = 16,
};

struct shelf *shelf_open(struct sheet *sheet, struct depot *depot)
{
    if (!sheet->shelf) {
        sheet->shelf = memory_allocate(sizeof *sheet->shelf);
        *sheet->shelf = (struct shelf){depot, .sheet = sheet, .in_use = true, .merging.done = true};
        chain_append(&depot->shelves, &sheet->shelf->link);
    }
    return sheet->shelf;
}

/* `sign` is 1 or -1. */
static void count_extent(struct shelf *shelf, const struct extent *extent, uint64_t sign)
{
    shelf->rows += sign * extent->rows;
    shelf->outdated_files += sign * extent->outdated;
    shelf->disk_bytes += sign * extent->file.size;
    shelf->index_bytes += sign * extent_memory(extent);
    for (size_t i = 0; i < extent->tallies.count; i++)
        shelf->cells[i] += sign * extent->tallies.items[i].cells;
}

static void remove_extent(struct shelf *shelf, size_t index)
{
    struct extent *extent = shelf->extents.items[index];
    count_extent(shelf, extent, UINT64_MAX);
    if (!extent->listed)
        VECTOR_PUSH(&shelf->depot->doomed, extent->file);
    VECTOR_REMOVE(&shelf->extents, index);
    extent_free(extent);
}

static void insert_extent(struct shelf *shelf, size_t index, struct extent *extent)
{
    VECTOR_RESERVE(&shelf->extents, 1);
    struct extent **place = shelf->extents.items + index;
    memmove(place + 1, place, (shelf->extents.count++ - index) * sizeof(struct extent *));
    *place = extent;
    extent->serial = ++shelf->depot->serials;
    count_extent(shelf, extent, 1);
}

bool shelf_free_some(struct sheet *sheet)
{
    struct shelf *shelf = sheet->shelf;
    for (size_t i = 0; i < FREEING_STEP && shelf->extents.count > 0; i++)
        remove_extent(shelf, shelf->extents.count - 1);
    shelf->in_use = false;
    shelf->merging.done = true;
    if (shelf->extents.count > 0 || grid_free_some(&shelf->masks) || grid_free_some(&shelf->moved))
        return true;
    chain_remove(&shelf->depot->shelves, &shelf->link);
    VECTOR_FREE(&shelf->extents);
    memory_free(shelf);
    sheet->shelf = NULL;
    return false;
}

bool shelf_compact_some(struct shelf *shelf)
{
    grid_compact(&shelf->masks, &shelf->compacted);
    if (!shelf->compacted.done)
        return true;
    shelf->compacted = (struct cursor){0};
    return false;
}

size_t shelf_index_from(const struct shelf *shelf, uint64_t id)
{
    return SEARCH_FIRST(i, shelf->extents.count, shelf->extents.items[i]->last_id < id);
}

struct extent *shelf_extent(const struct shelf *shelf, uint64_t id)
{
    size_t index = shelf_index_from(shelf, id);
    return index < shelf->extents.count && shelf->extents.items[index]->first_id <= id
               ? shelf->extents.items[index]
               : NULL;
}

const struct extent *shelf_narrow(const struct shelf *shelf, struct id_span *span, bool backward)
{
    uint64_t id = backward ? span->last : span->first;
    size_t index = shelf_index_from(shelf, id);
    const struct extent *next = index < shelf->extents.count ? shelf->extents.items[index] : NULL;
    if (next && next->first_id <= id) {
        span_narrow(span, next->first_id, next->last_id);
        return next;
    }
    span_narrow(span, index > 0 ? shelf->extents.items[index - 1]->last_id + 1 : 0,
                next ? next->first_id - 1 : UINT64_MAX);
    return NULL;
}

bool shelf_append(struct shelf *shelf, struct extent *extent)
{
    bool beyond = shelf_index_from(shelf, extent->first_id) == shelf->extents.count;
    if (beyond)
        insert_extent(shelf, shelf->extents.count, extent);
    return beyond;
}

uint64_t table_cold_rows(const struct table *table)
{
    const struct shelf *shelf = table->sheet->shelf;
    return !shelf ? 0 : table->type == TYPE_HASH ? shelf->rows : shelf->cells[table->value_column];
}

/* As depot_fetch, which knows nothing of what the rows mean. */
static enum status fetch(const struct shelf *shelf, const struct extent *extent, uint64_t id,
                         enum read_lane lane, enum fetch how, struct piece **piece)
{
    TRY(depot_fetch(shelf->depot, extent, id, lane, how, piece));
    return sheet_accepts(shelf->sheet, (*piece)->block) ? STATUS_OK
                                                        : depot_fail(shelf->depot, extent, EBADMSG);
}

enum status shelf_find(const struct shelf *shelf, uint64_t id, enum read_lane lane, struct cold_row *found)
{
    found->extent = shelf_extent(shelf, id);
    if (!found->extent || found->extent->rows == 0 || grid_find(&shelf->masks, id, &(struct grid_place){0}))
        return STATUS_NOT_FOUND;
    TRY(fetch(shelf, found->extent, id, lane, FETCH_BLOCK, &found->piece));
    return block_find(found->piece->block, id, &found->row) ? STATUS_OK : STATUS_NOT_FOUND;
}

/* The block has the row as its file does. */
static void mask(struct shelf *shelf, struct extent *extent, const struct block *block, unsigned row)
{
    uint64_t id = block_id(block, row);
    struct grid_place place;
    if (grid_find(&shelf->masks, id, &place))
        return;
    grid_insert(&shelf->masks, place, id);
    extent_uncount(extent, block, row);
    shelf->rows--;
    for (uint64_t rest = block_columns_of(block, row); rest; rest &= rest - 1)
        shelf->cells[bits_lowest(rest)]--;
}

void shelf_warm(struct shelf *shelf, const struct cold_row *row)
{
    const struct block *block = row->piece->block;
    mask(shelf, row->extent, block, row->row);
    grid_add_row(&shelf->sheet->grid, block, row->row);
    if (span_has(shelf->merging, block_id(block, row->row)))
        grid_add_row(&shelf->moved, block, row->row);
}

void shelf_mask_absent(struct shelf *shelf, uint64_t id)
{
    struct grid_place place;
    if (shelf_extent(shelf, id) && !grid_find(&shelf->masks, id, &place))
        grid_insert(&shelf->masks, place, id);
}

static enum status fetch_page(const struct shelf *shelf, const struct extent *extent, uint64_t id,
                              bool backward, bool may_wait, struct piece **piece)
{
    enum status status;
    while ((status = fetch(shelf, extent, id, may_wait ? LANE_BULK : LANE_SPOT,
                           backward ? FETCH_BACKWARD : FETCH_ONWARD, piece)) == STATUS_NOT_YET &&
           !may_wait)
        depot_read_now(shelf->depot);
    return status;
}

static uint64_t unmasked_rows(const struct shelf *shelf, const struct block *block, struct id_span span)
{
    uint64_t rows = block_rows_in(block, span);
    while (rows && !span.done) {
        struct row_batch masks = grid_take_rows(&shelf->masks, &span, false);
        for (uint64_t rest = masks.rows; rest; rest &= rest - 1) {
            unsigned row;
            if (block_find(block, block_id(masks.block, bits_lowest(rest)), &row))
                rows &= ~((uint64_t)1 << row);
        }
    }
    return rows;
}

/* Narrows a span to the ids at one end that have at most one block of cold rows, and gives those. */
static enum status next_cold_rows(const struct shelf *shelf, struct id_span *span, bool backward,
                                  bool may_wait, struct row_batch *batch)
{
    *batch = (struct row_batch){0};
    const struct extent *extent = shelf_narrow(shelf, span, backward);
    if (!extent || extent->rows == 0)
        return STATUS_OK;

    uint64_t id = backward ? span->last : span->first;
    size_t page = extent_page(extent, id);
    span_narrow(span, extent->pages.items[page].first_id, extent_page_last_id(extent, page));
    struct piece *piece;
    TRY(fetch_page(shelf, extent, id, backward, may_wait, &piece));
    span_narrow(span, piece->first_id, piece->last_id);
    *batch = (struct row_batch){piece->block, unmasked_rows(shelf, piece->block, *span)};
    return STATUS_OK;
}

static uint64_t nearest_id(struct row_batch batch, bool backward)
{
    return block_id(batch.block, backward ? bits_needed(batch.rows) - 1 : bits_lowest(batch.rows));
}

enum status sheet_next_rows(const struct sheet *sheet, struct id_span *span, bool backward, bool may_wait,
                            struct row_batch *batch)
{
    struct id_span window = *span;
    struct row_batch cold = {0};
    enum status status =
        sheet->shelf ? next_cold_rows(sheet->shelf, &window, backward, may_wait, &cold) : STATUS_OK;
    *batch = (struct row_batch){0};
    if (status == STATUS_NOT_YET)
        return status;

    /* Whichever rows come first are given, as far as the nearest of the others. */
    struct id_span rest = window;
    struct row_batch hot = status == STATUS_OK ? grid_take_rows(&sheet->grid, &rest, backward) : *batch;
    bool hot_first =
        hot.rows && (!cold.rows || (nearest_id(hot, backward) < nearest_id(cold, backward)) != backward);
    struct row_batch other = hot_first ? cold : hot;
    *batch = hot_first ? hot : cold;
    if (other.rows && nearest_id(other, backward) != nearest_id(*batch, backward))
        span_stop_before(&window, nearest_id(other, backward), backward);
    if (hot_first && !rest.done)
        span_stop_before(&window, backward ? rest.last : rest.first, backward);
    if (batch->rows)
        batch->rows &= block_rows_in(batch->block, window);
    span_pass(span, backward ? window.first : window.last, backward);
    return status;
}

static const struct extent *random_extent(const struct shelf *shelf, uint64_t *random_state)
{
    /* Of a few, one is chosen in proportion to its rows. */
    const struct extent *chosen = NULL;
    for (uint64_t tries = 0, rows = 0; tries < RANDOM_TRIES || !chosen; tries++) {
        const struct extent *extent = shelf->extents.items[random_below(random_state, shelf->extents.count)];
        rows += extent->rows;
        if (extent->rows > 0 && random_below(random_state, rows) < extent->rows)
            chosen = extent;
    }
    return chosen;
}

enum status shelf_random(const struct shelf *shelf, uint64_t *random_state, bool may_wait, uint64_t *id)
{
    const struct extent *extent = random_extent(shelf, random_state);
    size_t page = random_below(random_state, extent->pages.count);
    struct id_span span = {extent->pages.items[page].first_id, extent_page_last_id(extent, page)};
    *id = span.first;
    for (uint64_t rows = 0; !span.done;) {
        struct id_span window = span;
        struct row_batch batch;
        TRY(next_cold_rows(shelf, &window, false, may_wait, &batch));
        span_pass(&span, window.last, false);
        rows += bits_count(batch.rows);
        uint64_t pick = batch.rows ? random_below(random_state, rows) : 0;
        if (pick < bits_count(batch.rows))
            *id = block_id(batch.block, bits_select(batch.rows, (unsigned)pick));
    }
    return STATUS_OK;
}

static void copy_blocks(const struct grid *grid, struct id_span span, size_t most_bytes, struct buffer *run)
{
    while (!span.done && run->length < most_bytes) {
        struct row_batch batch = grid_take_rows(grid, &span, false);
        struct block *part = batch.rows ? block_part(batch, BLOCK_ALL_COLUMNS) : NULL;
        if (batch.rows)
            run_add_block(run, part ? part : batch.block);
        if (part)
            block_free(part);
    }
}

void shelf_begin_merge(struct shelf *shelf, struct id_span span, size_t hot_bytes, struct merge_job *job)
{
    const struct extent *old = shelf_extent(shelf, span.first);
    shelf->merging = span;
    job->first_id = span.first;
    job->last_id = span.last;
    /* Growing it step by step would leave each step to the allocator. */
    buffer_reserve(&job->hot, MIN(hot_bytes / 2, shelf->sheet->grid.block_bytes) * 9 / 8);
    copy_blocks(&shelf->sheet->grid, span, hot_bytes, &job->hot);
    if (old && old->rows > 0) {
        job->old = old->file;
        job->old_columns = old->columns;
        copy_blocks(&shelf->masks, span, SIZE_MAX, &job->masks);
    }
}

/* Takes a block that is now in a file out of the grid, if it is still there byte for byte. */
static bool remove_if_unchanged(struct grid *grid, const struct block *copy)
{
    struct grid_place place;
    if (!grid_find(grid, block_id(copy, 0), &place) || block_size(*place.slot) != block_size(copy) ||
        memcmp(*place.slot, copy, block_size(copy)) != 0)
        return false;
    grid_remove_block(grid, place);
    return true;
}

static void settle_rows(struct shelf *shelf, const struct block *copy)
{
    struct grid *grid = &shelf->sheet->grid;
    for (unsigned row = copy->rows; row-- > 0;) {
        uint64_t id = block_id(copy, row);
        struct grid_place place;
        if (grid_find(grid, id, &place) && rows_are_equal(copy, row, *place.slot, place.row))
            grid_remove(grid, place);
        else
            mask(shelf, shelf_extent(shelf, id), copy, row);
    }
}

/* Whole blocks go first, since taking out single rows repacks their neighbours. */
static void settle_hot_rows(struct shelf *shelf, struct bytes run)
{
    VECTOR(const struct block *) changed = {0};
    for (const struct block *copy; (copy = run_next(&run));) {
        if (!remove_if_unchanged(&shelf->sheet->grid, copy))
            VECTOR_PUSH(&changed, copy);
    }
    for (size_t i = 0; i < changed.count; i++)
        settle_rows(shelf, changed.items[i]);
    VECTOR_FREE(&changed);
}

static void mask_moved_rows(struct shelf *shelf)
{
    for (struct id_span span = shelf->merging; !span.done;) {
        struct row_batch batch = grid_take_rows(&shelf->moved, &span, false);
        for (uint64_t rest = batch.rows; rest; rest &= rest - 1)
            mask(shelf, shelf_extent(shelf, block_id(batch.block, bits_lowest(rest))), batch.block,
                 bits_lowest(rest));
    }
}

void shelf_end_merge(struct shelf *shelf, struct merge_job *job)
{
    if (!job->read_error && !job->write_error) {
        size_t index = shelf_index_from(shelf, job->first_id);
        if (shelf_extent(shelf, job->first_id))
            remove_extent(shelf, index);
        for (size_t i = 0; i < job->extents.count; i++)
            insert_extent(shelf, index + i, job->extents.items[i]);
        job->extents.count = 0;
        grid_remove_span(&shelf->masks, shelf->merging);
        settle_hot_rows(shelf, buffer_bytes(&job->hot));
        mask_moved_rows(shelf);
    }
    shelf->merging.done = true;
    while (grid_free_some(&shelf->moved))
        ;
    if (shelf->extents.count == 0)
        shelf_free_some(shelf->sheet);
}
