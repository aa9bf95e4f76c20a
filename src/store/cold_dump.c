/* Cold files in snapshots.
 *
 * Rows move between a file and the grid with no record in the log. So an extent, its masks and the hot rows
 * in its range are copied in one step, and no merge has ids on both sides of where the walk has come to. */
#include "store/cold.h"

#include "table/shelf.h"

static void write_extent(struct shelf *shelf, struct extent *extent, const struct record_head *sheet_head,
                         struct record_writer *records)
{
    record_begin(records, &(struct record_head){RECORD_TABLE_COLD,
                                                sheet_head->database,
                                                sheet_head->key,
                                                {(int64_t)extent->file.id, (int64_t)extent->file.size}});
    struct buffer description = {0};
    extent_describe(extent, shelf->sheet->settled_columns, &description);
    record_add(records, buffer_bytes(&description));
    buffer_free(&description);

    for (struct id_span span = {extent->first_id, extent->last_id}; !span.done;) {
        struct row_batch masks = grid_take_rows(&shelf->masks, &span, false);
        struct block *part = masks.rows ? block_part(masks, 0) : NULL;
        const struct block *block = part ? part : masks.block;
        if (masks.rows)
            record_add(records, (struct bytes){(const char *)block, block_size(block)});
        if (part)
            block_free(part);
    }
    record_finish(records);
    extent->listed = true;
    VECTOR_PUSH(&shelf->depot->promised, extent->file);
}

bool cold_dump(struct shelf *shelf, struct id_span *span, const struct record_head *sheet_head,
               struct record_writer *records, bool *spoiled)
{
    size_t index = shelf_index_from(shelf, span->first);
    struct extent *extent = index < shelf->extents.count ? shelf->extents.items[index] : NULL;
    struct id_span next =
        extent ? (struct id_span){extent->first_id, extent->last_id} : (struct id_span){.done = true};
    struct id_span merging = shelf->merging;
    if (!merging.done && merging.last >= span->first && (next.done || merging.first <= next.first))
        next = merging;
    if (next.done || next.first > span->first) {
        span->last = next.done ? UINT64_MAX : next.first - 1;
        return false;
    }

    ASSERT(next.first == span->first);
    span->last = next.last;
    if (extent && extent->first_id <= span->last) {
        write_extent(shelf, extent, sheet_head, records);
        *spoiled |= extent->outdated;
    }
    return true;
}

static void count_rows(struct database *database, struct table *table, const struct extent *extent)
{
    uint64_t rows = table->type == TYPE_HASH ? extent->rows : extent_tally(extent, table->value_column).cells;
    struct column_tally deadlines = extent_tally(extent, table->deadline_column);
    table->rows += rows;
    table->deadlines += deadlines.cells;
    database->rows += rows;
    database->deadlines.count += deadlines.cells;
    database->deadlines.sum_ms += deadlines.sum;
}

static bool load_masks(struct shelf *shelf, const struct extent *extent, const struct bytes items[],
                       size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct block *block = block_load(items[i].data, items[i].length);
        if (!block)
            return false;
        if (block_rows_in(block, (struct id_span){extent->first_id, extent->last_id}) !=
                bits_mask(block->rows) ||
            !grid_append(&shelf->masks, block)) {
            block_free(block);
            return false;
        }
    }
    return true;
}

bool cold_load(struct store *store, struct database *database, const struct table *named,
               const struct record_head *head, const struct bytes items[], size_t count)
{
    struct extent *extent = count > 0 ? extent_from(cold_file_in(head->numbers), items[0]) : NULL;
    if (!extent)
        return false;
    struct shelf *shelf = shelf_open(named->sheet, store->depot);
    if ((named->type == TYPE_HASH && extent->tallies.count > named->fields.count + 1) ||
        !shelf_append(shelf, extent)) {
        extent_free(extent);
        return false;
    }
    for (size_t i = 0; i < database->catalog.tables.count; i++) {
        if (database->catalog.tables.items[i]->sheet == named->sheet)
            count_rows(database, database->catalog.tables.items[i], extent);
    }
    return load_masks(shelf, extent, items + 1, count - 1);
}
