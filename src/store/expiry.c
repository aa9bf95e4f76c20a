#include "store/expiry.h"

#include "base/cache.h"
#include "store/field_expiry.h"

enum {
    PASS_INTERVAL_MS = 50
};

static bool pass_is_due(const struct store *store, const struct database *database)
{
    int64_t since_ms = store->now_ms - database->expiry.started_ms;
    return database->expiry.running ||
           (database->deadlines.count > 0 && database->deadlines.earliest_ms < store->now_ms &&
            (since_ms >= PASS_INTERVAL_MS || since_ms < 0));
}

bool expiry_is_due(const struct store *store, const struct database *database)
{
    return pass_is_due(store, database) || field_expiry_is_due(store, database);
}

static bool has_passed(const struct store *store, struct database *database, int64_t deadline_ms,
                       struct expiry_yield *yield)
{
    yield->examined++;
    if (deadline_ms >= store->now_ms)
        database->expiry.earliest_ms = MIN(database->expiry.earliest_ms, deadline_ms);
    return deadline_ms < store->now_ms;
}

/* Looking a key up is what removes it. */
static void expire(struct store *store, struct database *database, struct bytes name,
                   struct expiry_yield *yield)
{
    uint64_t size = database_size(database);
    struct key key;
    store_resolve(store, database->index, name, &key);
    store_find(store, &key);
    store_end_group(store);
    if (database_size(database) < size)
        yield->expired++;
    else
        database->expiry.earliest_ms = 0;
}

static void step_in_table(struct store *store, struct database *database, const struct table *table,
                          struct expiry_yield *yield)
{
    struct walk *walk = &database->expiry.walk;
    walk->cursor.done |= table->deadlines == 0;
    if (!grid_seek_column(table_grid(table), &walk->cursor, table->deadline_column))
        return;
    struct row_batch batch = walk_hot_rows(table, walk, BLOCK_ROWS);
    if (!batch.rows)
        return;
    struct cells deadlines;
    block_cells(batch.block, table->deadline_column, &deadlines);
    uint64_t ids[BLOCK_ROWS];
    size_t count = 0;
    for (uint64_t rest = batch.rows & deadlines.present; rest; rest &= rest - 1) {
        if (has_passed(store, database, deadlines.values[bits_lowest(rest)], yield))
            ids[count++] = block_id(batch.block, bits_lowest(rest));
    }
    /* From the top, which has the least to move. */
    while (count-- > 0) {
        char room[PATTERN_KEY_SIZE];
        expire(store, database, pattern_key(&table->pattern, ids[count], room), yield);
    }
}

static void step_in_keys(struct store *store, struct database *database, struct expiry_yield *yield)
{
    dict_slot *slots[DICT_STEP_SLOTS];
    const struct entry *entries[DICT_STEP_SLOTS];
    size_t slot_count = dict_next(&database->keys, &database->expiry.walk.cursor, DICT_STEP_WANTED, slots),
           count = 0;
    for (size_t i = 0; i < slot_count; i++) {
        if (dict_has_deadline(slots[i]))
            cache_fetch(entries[count++] = dict_entry(slots[i]));
    }
    for (size_t i = 0; i < count; i++) {
        if (has_passed(store, database, entry_deadline_ms(entries[i]), yield))
            expire(store, database, entry_key(entries[i]), yield);
    }
}

void expiry_step(struct store *store, struct database *database, struct expiry_yield *yield)
{
    if (field_expiry_is_due(store, database))
        field_expiry_step(store, database, yield);
    if (!pass_is_due(store, database))
        return;
    struct expiry_pass *pass = &database->expiry;
    if (!pass->running)
        *pass = (struct expiry_pass){.running = true, .earliest_ms = INT64_MAX, .started_ms = store->now_ms};

    const struct table *table = walk_table(database, &pass->walk);
    if (table)
        step_in_table(store, database, table, yield);
    else
        step_in_keys(store, database, yield);
    if (walk_is_done(&pass->walk) || database->deadlines.count == 0) {
        pass->running = false;
        database->deadlines.earliest_ms = pass->earliest_ms;
    }
}
