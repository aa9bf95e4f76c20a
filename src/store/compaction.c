#include "store/compaction.h"

#include "store/use.h"
#include "table/shelf.h"
#include "types/value.h"

enum {
    STEP_BYTES = 128 * 1024
};

/* Slabs are emptied by guesswork, over several passes, and hold the many allocations that make a pass long.
 */
static size_t worthwhile_bytes(struct bulk_waste waste)
{
    return MAX(512 * KIB, (memory_usage().slab_live_bytes - waste.rack_bytes) / 50 + waste.rack_bytes / 200);
}

static void start_database(struct compaction *compaction)
{
    compaction->walk = (struct walk){0};
    compaction->agenda_cursor = (struct cursor){0};
    compaction->packed_serial = 0;
    compaction->use_grid = 0;
    compaction->use_cursor = (struct cursor){0};
    compaction->rosters = (struct roster_walk){0};
}

void compaction_start(struct compaction *compaction)
{
    compaction->running = true;
    compaction->database = 0;
    start_database(compaction);
    compaction->at_start = bulk_waste();
}

bool compaction_is_due(struct compaction *compaction)
{
    if (compaction->running)
        return true;
    struct bulk_waste waste = bulk_waste();
    compaction->waste_floor = MIN(compaction->waste_floor, waste.scattered_bytes);
    if (waste.scattered_bytes > compaction->waste_floor + worthwhile_bytes(waste))
        compaction_start(compaction);
    return compaction->running;
}

/* A pass that has moved next to nothing shows that the waste it started with is beyond its reach. */
static void finish(struct compaction *compaction)
{
    struct bulk_waste waste = bulk_waste();
    bool helped = waste.moved_bytes - compaction->at_start.moved_bytes > worthwhile_bytes(waste) / 16;
    compaction->waste_floor = helped ? 0 : compaction->at_start.scattered_bytes;
    compaction->running = false;
}

/* Keeps where a step has come to, unless it has left large values for a repeat of itself. */
static bool advance(struct cursor *cursor, struct cursor reached)
{
    if (!bulk_ration_fell_short())
        *cursor = reached;
    return !bulk_ration_fell_short();
}

static void step_in_large_value(const struct database *database, struct compaction *compaction)
{
    struct entry *stand_in = compaction->large.items[compaction->large.count - 1];
    struct entry *entry = dict_get(&database->keys, entry_key(stand_in));
    struct cursor cursor = compaction->large_cursor;
    if (entry && value_is_large(entry))
        value_compact(entry, &cursor);
    else
        cursor.done = true;
    if (advance(&compaction->large_cursor, cursor) && cursor.done) {
        entry_free(stand_in);
        compaction->large.count--;
        compaction->large_cursor = (struct cursor){0};
    }
}

static void step_in_sheets(const struct database *database, struct compaction *compaction)
{
    struct walk *walk = &compaction->walk;
    struct sheet *sheet = walk_sheet(database, walk);
    if (!sheet)
        return;
    if (walk->cursor.position == 0 && sheet->shelf && shelf_compact_some(sheet->shelf))
        return;
    struct cursor cursor = walk->cursor;
    if (cursor.position == 0)
        compaction->packs = compaction->packed_serial != sheet->serial && grid_is_sparse(&sheet->grid);
    if (compaction->packs)
        grid_pack_some(&sheet->grid, &cursor);
    else
        grid_compact(&sheet->grid, &cursor);
    /* Packing leaves gaps of its own, so the sheet is gone through again. */
    if (compaction->packs && cursor.done && !bulk_ration_fell_short()) {
        compaction->packed_serial = sheet->serial;
        cursor = (struct cursor){0};
    }
    advance(&walk->cursor, cursor);
}

static void step_in_keys(struct database *database, struct compaction *compaction)
{
    dict_slot *slots[DICT_STEP_SLOTS];
    struct cursor cursor = compaction->walk.cursor;
    size_t count = dict_compact(&database->keys, &cursor, slots);
    if (!advance(&compaction->walk.cursor, cursor))
        return;
    for (size_t i = 0; i < count; i++) {
        const struct entry *entry = dict_entry(slots[i]);
        if (value_is_large(entry))
            VECTOR_PUSH(&compaction->large,
                        entry_create(entry_key(entry), TYPE_NONE, BYTES(""), DEADLINE_NONE));
    }
}

static void step_in_uses(struct uses *uses, struct compaction *compaction)
{
    grid_compact(&uses->grids[compaction->use_grid], &compaction->use_cursor);
    if (compaction->use_cursor.done) {
        compaction->use_grid++;
        compaction->use_cursor = (struct cursor){0};
    }
}

void compaction_step(struct store *store, struct compaction *compaction)
{
    struct database *database = store->databases[compaction->database];
    bulk_ration(STEP_BYTES);
    if (compaction->large.count > 0) {
        step_in_large_value(database, compaction);
    } else if (compaction->walk.serial != WALK_ORDINARY_KEYS) {
        step_in_sheets(database, compaction);
    } else if (!compaction->walk.cursor.done) {
        step_in_keys(database, compaction);
    } else if (database->agenda && !compaction->agenda_cursor.done) {
        value_compact_whole(&database->agenda, &compaction->agenda_cursor);
    } else if (database->uses && compaction->use_grid < USE_GRIDS) {
        step_in_uses(database->uses, compaction);
    } else if (!indexing_compact_some(database, &compaction->rosters)) {
        start_database(compaction);
        if (++compaction->database == store->database_count)
            finish(compaction);
    }
}

void compaction_free(struct compaction *compaction)
{
    for (size_t i = 0; i < compaction->large.count; i++)
        entry_free(compaction->large.items[i]);
    VECTOR_FREE(&compaction->large);
}
