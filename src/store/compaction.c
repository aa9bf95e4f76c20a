#include "store/compaction.h"

#include "store/use.h"
#include "types/value.h"

static size_t waste_of(struct memory_usage usage)
{
    return usage.slab_held_bytes - usage.slab_live_bytes;
}

static size_t worthwhile_waste(struct memory_usage usage)
{
    return MAX(512 * KIB, usage.slab_live_bytes / 50);
}

void compaction_start(struct compaction *compaction)
{
    compaction->running = true;
    compaction->database = 0;
    compaction->walk = (struct walk){0};
    compaction->starting_waste = waste_of(memory_usage());
}

bool compaction_is_due(struct compaction *compaction)
{
    struct memory_usage usage = memory_usage();
    compaction->waste_floor = MIN(compaction->waste_floor, waste_of(usage));
    if (!compaction->running && waste_of(usage) > compaction->waste_floor + worthwhile_waste(usage))
        compaction_start(compaction);
    return compaction->running;
}

bool compaction_is_urgent(const struct store *store)
{
    return (int64_t)waste_of(memory_usage()) > capacity_room_bytes(&store->capacity);
}

static void finish(struct compaction *compaction)
{
    struct memory_usage usage = memory_usage();
    compaction->running = false;
    /* A pass that helped may have left slabs half evacuated, so it is followed by another if there is need.
     */
    bool helped = waste_of(usage) + worthwhile_waste(usage) / 2 < compaction->starting_waste;
    compaction->waste_floor = helped ? 0 : waste_of(usage);
}

static void step_in_large_value(const struct database *database, struct compaction *compaction)
{
    struct entry *stand_in = compaction->large.items[compaction->large.count - 1];
    struct entry *entry = dict_get(&database->keys, entry_key(stand_in));
    if (entry && value_is_large(entry))
        value_compact(entry, &compaction->large_cursor);
    if (!entry || !value_is_large(entry) || compaction->large_cursor.done) {
        entry_free(stand_in);
        compaction->large.count--;
        compaction->large_cursor = (struct cursor){0};
    }
}

static void step_in_sheets(const struct database *database, struct walk *walk)
{
    struct sheet *sheet = walk_sheet(database, walk);
    if (sheet)
        grid_compact(&sheet->grid, &walk->cursor);
}

static void step_in_keys(struct database *database, struct compaction *compaction)
{
    dict_slot *slots[DICT_STEP_SLOTS];
    size_t count = dict_compact(&database->keys, &compaction->walk.cursor, slots);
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
    if (compaction->large.count > 0) {
        step_in_large_value(database, compaction);
    } else if (compaction->walk.serial != WALK_ORDINARY_KEYS) {
        step_in_sheets(database, &compaction->walk);
    } else if (!compaction->walk.cursor.done) {
        step_in_keys(database, compaction);
    } else if (database->uses && compaction->use_grid < USE_GRIDS) {
        step_in_uses(database->uses, compaction);
    } else {
        compaction->walk = (struct walk){0};
        compaction->use_grid = 0;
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
