#include "store/cold.h"

#include "store/change.h"
#include "table/shelf.h"

enum {
    /* Of the cache's size. With that, it remembers some thirty times as many reads as the cache does. */
    TRACKER_SHARE = 4
};

/* The expiry of hot rows has to know of its deadlines. */
static void warm(struct store *store, const struct key *key, const struct cold_row *row)
{
    shelf_warm(key->table->sheet->shelf, row);
    store->depot->counts.warmed++;
    const struct block *block = row->piece->block;
    unsigned step = key->table->type == TYPE_HASH ? BLOCK_COLUMNS : 2;
    for (unsigned column = key->table->deadline_column % 2; column < block->columns; column += step) {
        int64_t deadline_ms;
        if (block_get(block, row->row, column, &deadline_ms))
            database_change_deadline(key->database, deadline_ms, deadline_ms);
    }
}

static uint64_t row_number(const struct key *key)
{
    return key->id + (uintptr_t)key->table * 0xff51afd7ed558ccdU;
}

enum status store_reach_in(struct store *store, struct key *key, enum read_lane lane)
{
    if (!key_may_be_cold(store, key))
        return STATUS_OK;
    struct cold_row row;
    enum status status = shelf_find(key->table->sheet->shelf, key->id, lane, &row);
    if (status == STATUS_OK && lane == LANE_QUICK &&
        tracker_is_frequent(&store->depot->tracker, row_number(key)))
        warm(store, key, &row);
    return status_allow_missing(status);
}

void store_pin(struct store *store, struct key *key)
{
    if (key_may_be_cold(store, key) && !cold_find(store, key, true) && key->table && !key->has_row)
        shelf_mask_absent(key->table->sheet->shelf, key->id);
}

static enum status reach_all(struct store *store, struct key keys[], size_t count, enum read_lane lane)
{
    enum status worst = STATUS_OK;
    for (size_t i = 0; i < count; i++) {
        enum status status =
            store_is_surely_hot(store, &keys[i]) ? STATUS_OK : store_reach_in(store, &keys[i], lane);
        worst = status == STATUS_OK || worst == STATUS_NOT_YET ? worst : status;
    }
    return worst;
}

enum status store_reach(struct store *store, struct key keys[], size_t count, bool may_wait)
{
    if (!store_has_cold_rows(store))
        return STATUS_OK;
    enum status status;
    while ((status = reach_all(store, keys, count, may_wait ? LANE_BULK : LANE_SPOT)) == STATUS_NOT_YET &&
           !may_wait)
        depot_read_now(store->depot);
    return status;
}

NEVER_INLINE void store_read_ahead(struct store *store, struct key keys[], size_t count, enum read_lane lane)
{
    if (store_has_cold_rows(store) && !depot_is_backlogged(store->depot, lane) &&
        reach_all(store, keys, count, lane) == STATUS_NOT_YET && lane == LANE_SPOT)
        depot_read_now(store->depot);
}

NEVER_INLINE bool cold_find(struct store *store, struct key *key, bool may_change)
{
    struct sheet *sheet = key->table->sheet;
    struct cold_row row;
    enum status status;
    while ((status = shelf_find(sheet->shelf, key->id, LANE_SPOT, &row)) == STATUS_NOT_YET)
        depot_read_now(store->depot);
    store->depot->counts.changed += may_change && row.extent;
    /* So that it cannot become a second row with the id of one that is unreadable. */
    if (status == STATUS_COLD_FAILED && may_change)
        key->table = NULL;
    if (status != STATUS_OK)
        return false;

    key->has_row = true;
    if (may_change) {
        warm(store, key, &row);
        grid_find(&sheet->grid, key->id, &key->place);
    } else {
        tracker_count(&store->depot->tracker, store->depot->cache_limit_bytes / TRACKER_SHARE,
                      row_number(key));
        key->place = (struct grid_place){&row.piece->block, row.row};
    }
    /* A place in the cache is never taken for current. */
    key->tree_version = sheet->grid.tree.version - !may_change;
    key->row_version = sheet->grid.row_version;
    return key->table->type == TYPE_HASH ||
           block_cell(*key->place.slot, key->place.row, key->table->value_column, &key->cell);
}

void cold_mark_outdated(const struct key *key)
{
    struct shelf *shelf = key->table->sheet->shelf;
    struct extent *extent = shelf_extent(shelf, key->id);
    shelf->outdated_files += !extent->outdated;
    if (!extent->outdated)
        notice(
            NOTICE_WARNING,
            "The log changes rows of %s that cannot be read. No snapshot is taken, and so no log is removed, "
            "until the file is put back and the server restarted.",
            cold_file_path(extent->file.id).text);
    extent->outdated = extent->pages.items[extent_page(extent, key->id)].outdated = true;
}
