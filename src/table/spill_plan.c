#include "table/spill_plan.h"

#include "table/shelf.h"

enum {
    STEP_EXTENTS = 16,
    /* Ranges that were passed over get another look this often. */
    FINDS_PER_ROUND = 64,
    /* After this many rounds anything will do, and after twice as many the sheet is given up for a while. */
    CHOOSY_ROUNDS = 2,
    REST_MS = 1000,
    LEAST_SAMPLES = 3,
};

struct plan {
    struct sheet *sheet;
    struct spill_hands *hands;
    const struct use_samples *uses;
    struct chunk_size chunk;
    int64_t now_ms;
    bool choosy;
    uint64_t hot_bytes;
};

/* The bytes of the blocks in a span, which loses those that are counted. */
static size_t measure(const struct grid *grid, struct id_span *span, struct chunk_size most)
{
    size_t bytes = 0;
    for (size_t blocks = 0; !span->done && bytes < most.bytes && blocks < most.blocks; blocks++) {
        struct row_batch batch = grid_take_rows(grid, span, false);
        bytes += batch.rows ? block_size(batch.block) * bits_count(batch.rows) / batch.block->rows : 0;
    }
    return bytes;
}

/* Whether the span has more than its share of the sheet's use. */
static bool is_busy(const struct plan *plan, struct id_span span, size_t bytes)
{
    uint64_t in_sheet = 0, in_span = 0;
    for (const struct use_sample *use = plan->uses->samples; use < plan->uses->samples + USE_SAMPLES; use++) {
        in_sheet += use->sheet == plan->sheet;
        in_span += use->sheet == plan->sheet && span_has(span, use->id);
    }
    const struct shelf *shelf = plan->sheet->shelf;
    uint64_t all_bytes = plan->hot_bytes + (shelf ? shelf->disk_bytes : 0);
    return in_span >= LEAST_SAMPLES + 2 * in_sheet * bytes / all_bytes;
}

/* Were all hot rows overlay, some extent would have twice as much as is asked for here. */
static bool pays_to_merge(const struct plan *plan, const struct extent *extent, size_t *examined_bytes)
{
    const struct shelf *shelf = plan->sheet->shelf;
    struct id_span span = {extent->first_id, extent->last_id}, rows = span, masks = span;
    size_t bytes =
        measure(&plan->sheet->grid, &rows, plan->chunk) + measure(&shelf->masks, &masks, plan->chunk);
    *examined_bytes += bytes;
    if (bytes == 0 || extent->outdated || extent->unusable_ms > plan->now_ms)
        return false;
    bool dense = !rows.done ||
                 (uint128_t)2 * bytes * shelf->disk_bytes >= (uint128_t)plan->hot_bytes * extent->file.size;
    return !plan->choosy || (dense && !is_busy(plan, span, bytes + extent->file.size));
}

static bool find_merge(const struct plan *plan, struct id_span *span)
{
    const struct shelf *shelf = plan->sheet->shelf;
    struct spill_hands *hands = plan->hands;
    size_t index = shelf ? shelf_index_from(shelf, hands->merge_id) : 0, examined_bytes = 0;
    for (size_t i = 0; i < STEP_EXTENTS && examined_bytes < plan->chunk.bytes; i++, index++) {
        if (!shelf || index == shelf->extents.count) {
            hands->merge_id = 0;
            hands->merge_wrapped = true;
            return false;
        }
        const struct extent *extent = shelf->extents.items[index];
        hands->merge_id = extent->last_id + 1;
        hands->merge_wrapped |= hands->merge_id == 0;
        *span = (struct id_span){extent->first_id, extent->last_id};
        if (pays_to_merge(plan, extent, &examined_bytes))
            return true;
    }
    return false;
}

static bool straddles_copy(const struct sheet *sheet, uint64_t first, uint64_t last)
{
    return first < sheet->copied_below && sheet->copied_below <= last;
}

/* Leaves no gap after the extent before, where rows could gather, and takes that extent in if it is small. */
static void join_previous(const struct plan *plan, const struct extent *previous, struct id_span *span)
{
    const struct sheet *sheet = plan->sheet;
    struct id_span gap = {previous->last_id + 1, span->first};
    struct row_batch nearest = grid_take_rows(&sheet->grid, &gap, false);
    if (block_id(nearest.block, bits_lowest(nearest.rows)) < span->first ||
        straddles_copy(sheet, previous->last_id + 1, span->last))
        return;
    bool takes_in = previous->file.size < plan->chunk.bytes / 2 && !previous->outdated &&
                    previous->unusable_ms == 0 && !straddles_copy(sheet, previous->first_id, span->last);
    span->first = takes_in ? previous->first_id : previous->last_id + 1;
}

/* A chunk that starts with a hot row, and ends before the extent with that index. */
static bool consider_chunk(const struct plan *plan, uint64_t first_id, size_t index, struct id_span *span)
{
    const struct sheet *sheet = plan->sheet;
    const struct shelf *shelf = sheet->shelf;
    bool has_next = shelf && index < shelf->extents.count;
    struct id_span rest = {first_id, has_next ? shelf->extents.items[index]->first_id - 1 : UINT64_MAX};
    if (straddles_copy(sheet, rest.first, rest.last))
        rest.last = sheet->copied_below - 1;
    *span = rest;
    size_t bytes = measure(&sheet->grid, &rest, plan->chunk);
    if (!rest.done)
        span->last = rest.first - 1;
    /* Ids beyond the last row are left free, so that new rows are written without a read. */
    struct id_span tail = *span;
    struct row_batch last = grid_take_rows(&sheet->grid, &tail, true);
    if (rest.done)
        span->last = block_id(last.block, bits_needed(last.rows) - 1);

    plan->hands->fresh_id = span->last + 1;
    plan->hands->fresh_wrapped |= plan->hands->fresh_id == 0;
    bool scrap = rest.done && bytes < MIN(plan->chunk.bytes, plan->hot_bytes / 4) / 2;
    if (plan->choosy && (scrap || is_busy(plan, *span, bytes)))
        return false;
    if (shelf && index > 0)
        join_previous(plan, shelf->extents.items[index - 1], span);
    return true;
}

static bool find_fresh(const struct plan *plan, struct id_span *span)
{
    const struct shelf *shelf = plan->sheet->shelf;
    struct id_span rest = {plan->hands->fresh_id, UINT64_MAX};
    for (size_t i = 0; i < (size_t)STEP_EXTENTS * STEP_EXTENTS && !rest.done; i++) {
        struct row_batch batch =
            grid_take_rows(&plan->sheet->grid, &(struct id_span){rest.first, rest.last}, false);
        if (!batch.rows) {
            rest.done = true;
            break;
        }
        uint64_t id = block_id(batch.block, bits_lowest(batch.rows));
        const struct extent *extent = shelf ? shelf_extent(shelf, id) : NULL;
        if (!extent)
            return consider_chunk(plan, id, shelf ? shelf_index_from(shelf, id) : 0, span);
        span_pass(&rest, extent->last_id, false);
    }
    plan->hands->fresh_id = rest.done ? 0 : rest.first;
    plan->hands->fresh_wrapped |= rest.done;
    return false;
}

bool spill_plan_step(struct sheet *sheet, const struct use_samples *uses, struct chunk_size chunk,
                     int64_t now_ms, struct id_span *span)
{
    struct spill_hands *hands = &sheet->hands;
    uint64_t hot_bytes = sheet->grid.block_bytes + (sheet->shelf ? sheet->shelf->masks.block_bytes : 0);
    struct plan plan = {sheet, hands, uses, chunk, now_ms, hands->idle_rounds < CHOOSY_ROUNDS, hot_bytes};
    if (find_merge(&plan, span) || find_fresh(&plan, span)) {
        hands->idle_rounds = 0;
        hands->merge_wrapped = hands->fresh_wrapped = false;
        hands->fresh_id = ++hands->finds % FINDS_PER_ROUND ? hands->fresh_id : 0;
        return true;
    }
    if (hands->merge_wrapped && hands->fresh_wrapped) {
        hands->merge_wrapped = hands->fresh_wrapped = false;
        hands->idle_rounds = (hands->idle_rounds + 1) % (2 * CHOOSY_ROUNDS);
        hands->resting_ms = hands->idle_rounds == 0 ? now_ms + REST_MS : 0;
    }
    return false;
}
