#include "store/slice.h"

#include "store/change.h"
#include "store/emit.h"
#include "store/indexing.h"
#include "store/row.h"
#include "store/rows_record.h"
#include "store/tables.h"

enum {
    /* More than a step of purging logs, unless keys are very long. */
    STEP_LOG_BYTES = 16 * 1024,
    STEP_BLOCKS = 16,
};

void slice_start(struct slice *slice, struct store *store, const struct key_filter *filter)
{
    *slice = (struct slice){*filter, .table_serial = UINT64_MAX};
    store->pins++;
}

void slice_stop(struct slice *slice, struct store *store)
{
    dump_stop(&slice->keys, store);
    store->pins--;
}

void slice_describe_tables(const struct store *store, struct record_writer *records)
{
    for (unsigned i = 0; i < store->database_count; i++) {
        const struct catalog *catalog = &store->databases[i]->catalog;
        for (size_t j = 0; j < catalog->tables.count; j++) {
            if (catalog->tables.items[j]->dropped)
                continue;
            tables_describe(records, i, catalog->tables.items[j]);
            indexing_describe(records, i, catalog->tables.items[j]);
        }
    }
}

struct picked_rows {
    struct row_batch batch;
    uint64_t ids[BLOCK_ROWS];
};

/* The next rows of the walk's table that pass the filter. */
static enum status pick_rows(struct slice *slice, const struct table *table, struct picked_rows *picked)
{
    if (slice->table_serial != table->serial)
        id_slots_start(&slice->id_slots, &table->pattern, slice->filter.modulus);
    slice->table_serial = table->serial;
    TRY(walk_all_rows(table, &slice->walk, BLOCK_ROWS, true, &picked->batch));
    uint64_t rows = picked->batch.rows, passed = 0;
    if (rows)
        block_ids(picked->batch.block, picked->ids);
    slice->seen_keys += bits_count(rows);
    for (; rows; rows &= rows - 1) {
        unsigned slot = id_slot(&slice->id_slots, &table->pattern, picked->ids[bits_lowest(rows)]);
        passed |= (uint64_t)slot_set_has(&slice->filter.slots, slot) << bits_lowest(rows);
    }
    picked->batch.rows = passed;
    return STATUS_OK;
}

static void write_rows(struct slice *slice, const struct table *table, struct loose_rows *rows,
                       struct record_writer *records)
{
    rows_record_write(records, slice->database, table, rows);
    slice->packed_rows += rows->count;
    rows_clear(rows);
}

static enum status copy_blocks(struct slice *slice, const struct table *table, struct record_writer *records)
{
    struct loose_rows unpacked, gathered;
    struct picked_rows picked;
    enum status status = STATUS_OK;
    rows_clear(&gathered);
    for (unsigned step = 0; step < STEP_BLOCKS && status == STATUS_OK && !slice->walk.cursor.done; step++) {
        status = pick_rows(slice, table, &picked);
        if (status != STATUS_OK || !picked.batch.rows)
            continue;
        rows_record_unpack(&unpacked, table, picked.batch.block);
        for (uint64_t rest = picked.batch.rows; rest; rest &= rest - 1) {
            rows_add(&gathered, &unpacked, bits_lowest(rest));
            if (gathered.count == BLOCK_ROWS)
                write_rows(slice, table, &gathered, records);
        }
    }
    if (gathered.count > 0)
        write_rows(slice, table, &gathered, records);
    return status;
}

/* A text is coded with a dictionary of this server's own. */
static enum status copy_texts(struct slice *slice, struct store *store, const struct table *table,
                              struct record_writer *records)
{
    struct picked_rows picked;
    TRY(pick_rows(slice, table, &picked));
    for (uint64_t rows = picked.batch.rows; rows; rows &= rows - 1) {
        char room[PATTERN_KEY_SIZE];
        struct key key;
        store_resolve(store, slice->database,
                      pattern_key(&table->pattern, picked.ids[bits_lowest(rows)], room), &key);
        key.place = (struct grid_place){(struct block **)&picked.batch.block, bits_lowest(rows)};
        key.type = table->type;
        key.slot = NULL;
        struct entry *entry = row_to_entry(&key, key.name);
        emit_value(records, slice->database, entry, &(struct cursor){0});
        entry_free(entry);
    }
    return STATUS_OK;
}

static void enter_next_database(struct slice *slice)
{
    slice->database++;
    slice->walk = (struct walk){0};
    slice->table_serial = UINT64_MAX;
}

enum status slice_copy_some(struct slice *slice, struct store *store, struct record_writer *records)
{
    if (slice->database == store->database_count) {
        uint64_t keys = slice->keys.keys;
        slice->is_done = !dump_step(&slice->keys, store, records);
        slice->seen_keys += slice->keys.keys - keys;
        return STATUS_OK;
    }
    const struct table *table = walk_table(store->databases[slice->database], &slice->walk);
    if (table)
        return table->sheet->lexicon ? copy_texts(slice, store, table, records)
                                     : copy_blocks(slice, table, records);
    enter_next_database(slice);
    if (slice->database == store->database_count)
        dump_start_keys(&slice->keys, store, &slice->filter);
    return STATUS_OK;
}

bool slice_is_between_values(const struct slice *slice)
{
    return !dump_is_within_value(&slice->keys);
}

static void purge_key(struct store *store, unsigned database, struct bytes name)
{
    struct key key;
    store_resolve(store, database, name, &key);
    if (key_find(store, &key) != TYPE_NONE)
        change_delete(store, &key, EVENT_NONE);
}

static enum status purge_rows(struct slice *slice, struct store *store, const struct table *table)
{
    struct picked_rows picked;
    TRY(pick_rows(slice, table, &picked));
    /* From the top, which has the least to move. */
    for (unsigned row = BLOCK_ROWS; row-- > 0;) {
        char room[PATTERN_KEY_SIZE];
        if (picked.batch.rows >> row & 1)
            purge_key(store, slice->database, pattern_key(&table->pattern, picked.ids[row], room));
    }
    return STATUS_OK;
}

static enum status purge_blocks(struct slice *slice, struct store *store, struct table *table)
{
    struct database *database = store->databases[slice->database];
    struct loose_rows gathered;
    struct picked_rows picked;
    enum status status = STATUS_OK;
    rows_clear(&gathered);
    for (unsigned step = 0; step < STEP_BLOCKS && status == STATUS_OK && !slice->walk.cursor.done; step++) {
        status = pick_rows(slice, table, &picked);
        for (uint64_t rest = status == STATUS_OK ? picked.batch.rows : 0; rest; rest &= rest - 1) {
            gathered.ids[gathered.count++] = picked.ids[bits_lowest(rest)];
            if (gathered.count == BLOCK_ROWS) {
                rows_delete(store, database, table, &gathered);
                rows_clear(&gathered);
            }
        }
    }
    if (gathered.count > 0)
        rows_delete(store, database, table, &gathered);
    return status;
}

static void purge_keys(struct slice *slice, struct store *store, const struct database *database)
{
    struct entry *entries[DICT_STEP_SLOTS];
    size_t count = dict_next_entries(&database->keys, &slice->walk.cursor, DICT_STEP_WANTED, entries);
    slice->seen_keys += count;
    for (size_t i = 0; i < count; i++) {
        if (key_filter_passes(&slice->filter, entry_key(entries[i])))
            purge_key(store, slice->database, entry_key(entries[i]));
    }
}

enum status slice_purge_some(struct slice *slice, struct store *store)
{
    TRY(log_admit(store->log, STEP_LOG_BYTES));
    const struct database *database = store->databases[slice->database];
    struct table *table = walk_table(database, &slice->walk);
    if (table && rows_can_be_exchanged(store, database, table))
        TRY(purge_blocks(slice, store, table));
    else if (table)
        TRY(purge_rows(slice, store, table));
    else
        purge_keys(slice, store, database);
    store_end_group(store);
    if (walk_is_done(&slice->walk))
        enter_next_database(slice);
    slice->is_done = slice->database == store->database_count;
    return STATUS_OK;
}

bool slice_take(struct replay *replay, struct bytes records, struct failure *failure)
{
    struct store *store = replay->store;
    struct log *log = store->log;
    struct record_reader reader = {records};
    size_t events = store->events.length;
    bool valid = record_starts_anew(records) || failure_set(failure, "its records lack their context");
    store->log = NULL;
    store->records = NULL;
    while (valid && reader.input.length > 0)
        valid = replay_some(replay, &reader, failure);
    record_reader_clear(&reader);
    store->log = log;
    store_set_time(store, store->now_ms);
    /* To clients, the keys have only moved. */
    store->events.length = events;

    valid = valid && (!replay->in_group || failure_set(failure, "a group has no end"));
    if (valid)
        log_add_group(log, records);
    return valid;
}
