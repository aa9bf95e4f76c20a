#include "store/database.h"

#include "store/use.h"
#include "table/roster.h"
#include "table/shelf.h"
#include "types/value.h"

struct database *database_create(unsigned index, uint64_t serial)
{
    struct database *database = memory_allocate_zeroed(sizeof *database);
    database->index = index;
    database->serial = serial;
    database->deadlines.earliest_ms = INT64_MAX;
    return database;
}

bool database_free_some(struct database *database, entry_vector *large)
{
    struct catalog *catalog = &database->catalog;
    while (catalog->tables.count > 0) {
        struct table *table = catalog->tables.items[catalog->tables.count - 1];
        if (table->roster && roster_free_some(table->roster))
            return true;
        table->roster = NULL;
        catalog_remove(catalog, table);
    }
    if (catalog_free_some(catalog) || use_free_some(database))
        return true;

    if (database->agenda)
        VECTOR_PUSH(large, database->agenda);
    database->agenda = NULL;

    struct entry *entries[DICT_STEP_SLOTS];
    size_t count = dict_take_some(&database->keys, entries);
    for (size_t i = 0; i < count; i++) {
        if (value_is_large(entries[i]))
            VECTOR_PUSH(large, entries[i]);
        else
            entry_free(entries[i]);
    }
    if (count == 0)
        memory_free(database);
    return count > 0;
}

void database_change_deadline(struct database *database, int64_t old_ms, int64_t new_ms)
{
    struct deadlines *deadlines = &database->deadlines;
    deadlines->count += (uint64_t)(new_ms != DEADLINE_NONE) - (old_ms != DEADLINE_NONE);
    deadlines->sum_ms += (uint128_t)new_ms - (uint128_t)old_ms;
    if (new_ms != DEADLINE_NONE) {
        deadlines->earliest_ms = MIN(deadlines->earliest_ms, new_ms);
        database->expiry.earliest_ms = MIN(database->expiry.earliest_ms, new_ms);
    }
}

void database_want_adoption(struct database *database)
{
    struct adoption *adoption = &database->adoption;
    if (adoption->running)
        adoption->wanted_again |= adoption->cursor.position != 0;
    else
        adoption->cursor = (struct cursor){0};
    adoption->running = true;
}

struct table *walk_table(const struct database *database, struct walk *walk)
{
    if (walk->serial == WALK_ORDINARY_KEYS)
        return NULL;
    struct table *table = catalog_table_from(&database->catalog, walk->serial + walk->cursor.done);
    if (!table || table->serial != walk->serial)
        *walk = (struct walk){table ? table->serial : WALK_ORDINARY_KEYS};
    return table;
}

struct sheet *walk_sheet(const struct database *database, struct walk *walk)
{
    struct sheet *sheet = catalog_sheet_from(&database->catalog, walk->serial + walk->cursor.done);
    if (!sheet || sheet->serial != walk->serial)
        *walk = (struct walk){sheet ? sheet->serial : WALK_ORDINARY_KEYS};
    return sheet;
}

static struct row_batch keys_among(const struct table *table, struct row_batch batch, struct walk *walk,
                                   size_t wanted)
{
    batch.rows &= table_rows_in(table, batch.block);
    if (bits_count(batch.rows) > wanted) {
        unsigned end = bits_select(batch.rows, (unsigned)wanted);
        batch.rows &= bits_below(end);
        walk->cursor = (struct cursor){block_id(batch.block, end)};
    }
    return batch;
}

struct row_batch walk_hot_rows(const struct table *table, struct walk *walk, size_t wanted)
{
    unsigned first;
    const struct block *block = table->rows ? grid_next(table_grid(table), &walk->cursor, &first) : NULL;
    walk->cursor.done |= !block;
    return block ? keys_among(table, (struct row_batch){block, ~bits_below(first)}, walk, wanted)
                 : (struct row_batch){0};
}

enum status walk_all_rows(const struct table *table, struct walk *walk, size_t wanted, bool may_wait,
                          struct row_batch *batch)
{
    if (table_cold_rows(table) == 0 || walk->cursor.done) {
        *batch = walk_hot_rows(table, walk, wanted);
        return STATUS_OK;
    }
    struct id_span span = {walk->cursor.position, UINT64_MAX};
    enum status status = sheet_next_rows(table->sheet, &span, false, may_wait, batch);
    walk->cursor = (struct cursor){span.first, span.done};
    if (batch->rows)
        *batch = keys_among(table, *batch, walk, wanted);
    return status;
}

struct row_batch walk_rows(const struct table *table, struct walk *walk, size_t wanted)
{
    struct row_batch batch;
    return walk_all_rows(table, walk, wanted, false, &batch) == STATUS_OK ? batch : (struct row_batch){0};
}
