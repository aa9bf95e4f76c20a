/* Reads the files that have a deadline which has passed, and no others. */
#include "store/cold.h"

#include "table/shelf.h"

enum {
    PASS_INTERVAL_MS = 250,
    STEP_EXTENTS = 64,
    /* How long a file that cannot be read is left alone. */
    DAMAGE_RETRY_MS = 10 * 1000,
};

bool cold_expiry_is_due(const struct store *store, const struct database *database)
{
    const struct cold_expiry *pass = &database->cold_expiry;
    return pass->running || (store_has_cold_rows(store) && database->deadlines.count > 0 &&
                             (uint64_t)(store->now_ms - pass->started_ms) >= PASS_INTERVAL_MS);
}

/* Moves on to the next extent that is due. */
static void find_extent(const struct store *store, struct cold_expiry *pass, const struct table *table)
{
    const struct shelf *shelf = table->sheet->shelf;
    struct cursor *cursor = &pass->walk.cursor;
    size_t index = shelf_index_from(shelf, cursor->position);
    for (size_t end = index + STEP_EXTENTS; index < end && !cursor->done; index++) {
        if (index == shelf->extents.count) {
            cursor->done = true;
            return;
        }
        const struct extent *extent = shelf->extents.items[index];
        struct column_tally deadlines = extent_tally(extent, table->deadline_column);
        if (deadlines.cells > 0 && deadlines.least < store->now_ms &&
            extent->unexpirable_ms <= store->now_ms) {
            *cursor = (struct cursor){extent->first_id};
            pass->file_id = extent->file.id;
            pass->earliest_ms = INT64_MAX;
            return;
        }
        *cursor = (struct cursor){extent->last_id + 1, extent->last_id == UINT64_MAX};
    }
}

/* Looking a key up is what removes it. Returns the earliest deadline that is left. */
static int64_t expire_rows(struct store *store, const struct database *database, const struct table *table,
                           struct row_batch batch)
{
    struct cells deadlines;
    uint64_t ids[BLOCK_ROWS];
    block_cells(batch.block, table->deadline_column, &deadlines);
    block_ids(batch.block, ids);
    int64_t earliest_ms = INT64_MAX;
    for (uint64_t rest = batch.rows & deadlines.present; rest; rest &= rest - 1) {
        unsigned row = bits_lowest(rest);
        if (deadlines.values[row] >= store->now_ms) {
            earliest_ms = MIN(earliest_ms, deadlines.values[row]);
            continue;
        }
        char room[PATTERN_KEY_SIZE];
        struct key key;
        store_resolve(store, database->index, pattern_key(&table->pattern, ids[row], room), &key);
        store_find(store, &key);
        store_end_group(store);
    }
    return earliest_ms;
}

bool cold_expiry_step(struct store *store, struct database *database)
{
    struct cold_expiry *pass = &database->cold_expiry;
    if (!pass->running)
        *pass = (struct cold_expiry){.running = true, .started_ms = store->now_ms};
    const struct table *table = walk_table(database, &pass->walk);
    const struct shelf *shelf = table ? table->sheet->shelf : NULL;
    pass->running = table != NULL;
    if (!shelf || shelf->cells[table->deadline_column] == 0) {
        pass->walk.cursor.done = true;
        pass->file_id = 0;
        return true;
    }

    struct extent *extent = shelf_extent(shelf, pass->walk.cursor.position);
    if (!extent || extent->file.id != pass->file_id || pass->table_serial != table->serial) {
        pass->table_serial = table->serial;
        pass->file_id = 0;
        find_extent(store, pass, table);
        return true;
    }
    struct id_span span = {pass->walk.cursor.position, extent->last_id};
    struct row_batch batch;
    enum status status = sheet_next_rows(table->sheet, &span, false, true, &batch);
    if (status == STATUS_NOT_YET)
        return false;
    int64_t earliest_ms = batch.rows ? expire_rows(store, database, table, batch) : INT64_MAX;
    pass->earliest_ms = status == STATUS_OK ? MIN(pass->earliest_ms, earliest_ms) : INT64_MIN;
    pass->walk.cursor =
        span.done ? (struct cursor){span.last + 1, span.last == UINT64_MAX} : (struct cursor){span.first};
    if (span.done && pass->earliest_ms == INT64_MIN)
        extent->unexpirable_ms = store->now_ms + DAMAGE_RETRY_MS;
    else if (span.done)
        extent->tallies.items[table->deadline_column].least = pass->earliest_ms;
    return true;
}
