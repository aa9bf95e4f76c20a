#include "store/dump.h"

#include "store/cold.h"
#include "store/emit.h"
#include "store/indexing.h"
#include "store/tables.h"
#include "store/text.h"
#include "types/list.h"
#include "types/value.h"

enum {
    STEP_BLOCKS = 32
};

uint64_t dump_total_bytes(void)
{
    struct memory_usage usage = memory_usage();
    return usage.slab_live_bytes + usage.large_bytes;
}

/* The oldest table in the sheet whose columns are settled, which stands for the sheet in records. */
static const struct table *spokesman(const struct catalog *catalog, const struct sheet *sheet)
{
    for (size_t i = 0; i < catalog->tables.count; i++) {
        const struct table *table = catalog->tables.items[i];
        if (table->sheet == sheet && sheet->settled_columns >> table->deadline_column & 1)
            return table;
    }
    return NULL;
}

static void write_tables(const struct database *database, struct record_writer *records)
{
    const struct catalog *catalog = &database->catalog;
    for (size_t i = 0; i < catalog->tables.count; i++)
        catalog->tables.items[i]->sheet->settled_columns = catalog->tables.items[i]->sheet->copied_below = 0;
    for (size_t i = 0; i < catalog->tables.count; i++) {
        struct table *table = catalog->tables.items[i];
        const struct table *sibling = spokesman(catalog, table->sheet);
        table_settle_columns(table);
        struct record_head head = {
            RECORD_TABLE_PLACE, database->index, table->text, {table->type, table->value_column}};
        if (table->sheet->lexicon) {
            text_write_table(records, database->index, table);
        } else {
            record_write(records, &head, sibling ? &sibling->text : &BYTES(""), 1);
            tables_describe(records, database->index, table);
        }
        indexing_describe(records, database->index, table);
        if (table->dropped)
            record_write(records, &(struct record_head){RECORD_TABLE_DROP, database->index, table->text},
                         NULL, 0);
    }
}

void dump_start_keys(struct dump *dump, struct store *store, const struct key_filter *filter)
{
    *dump = (struct dump){.database_serials = memory_allocate(store->database_count * sizeof(uint64_t)),
                          .filter = filter};
    store->pins++;
    for (unsigned i = 0; i < store->database_count; i++)
        dump->database_serials[i] = store->databases[i]->serial;
}

void dump_start(struct dump *dump, struct store *store, struct record_writer *records)
{
    dump_start_keys(dump, store, NULL);
    dump->source = source_of(store);
    store->depot->promised.count = 0;
    jobs_write(&store->jobs, records);
    share_describe(records, &store->share);
    for (unsigned i = 0; i < store->database_count; i++)
        write_tables(store->databases[i], records);
    libraries_write(&store->libraries, records);
    record_end_group(records);
}

/* As it is, unless it has merged with rows that were written already, or has columns that are not defined. */
static void write_block(struct record_writer *records, struct row_batch batch, uint64_t columns)
{
    struct block *copy = block_part(batch, columns);
    const struct block *block = copy ? copy : batch.block;
    record_add(records, (struct bytes){(const char *)block, block_size(block)});
    if (copy)
        block_free(copy);
}

/* Writes the next few blocks of a span, and takes them off it. */
static void write_blocks(struct dump *dump, const struct sheet *sheet, struct id_span *span,
                         const struct record_head *head, struct record_writer *records)
{
    const struct block *blocks[STEP_BLOCKS];
    struct cursor cursor = {span->first};
    size_t count = grid_next_blocks(&sheet->grid, &cursor, blocks, STEP_BLOCKS, &(unsigned){0});
    record_begin(records, head);
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        struct row_batch batch = {blocks[i], block_rows_in(blocks[i], *span)};
        if (batch.rows)
            write_block(records, batch, sheet->settled_columns);
        bytes += batch.rows ? bulk_footprint(block_size(blocks[i])) : 0;
    }
    record_finish(records);
    dump->covered_bytes += count ? bytes + bytes * sheet->grid.tree.bytes / sheet->grid.block_bytes : 0;
    span_pass(span, cursor.done ? UINT64_MAX : cursor.position - 1, false);
}

static void step_in_sheets(struct dump *dump, const struct database *database, struct record_writer *records)
{
    struct sheet *sheet = walk_sheet(database, &dump->walk);
    const struct table *table = sheet ? spokesman(&database->catalog, sheet) : NULL;
    if (!table) {
        dump->walk.cursor.done = sheet != NULL;
        return;
    }

    struct record_head head = {RECORD_TABLE_BLOCKS, dump->database, table->text};
    struct id_span span = {dump->walk.cursor.position, UINT64_MAX};
    bool at_once = sheet->shelf && cold_dump(sheet->shelf, &span, &head, records, &dump->spoiled);
    do
        write_blocks(dump, sheet, &span, &head, records);
    while (at_once && !span.done);
    uint64_t next_id = span.done ? span.last + 1 : span.first;
    dump->walk.cursor = (struct cursor){next_id, next_id == 0};
    sheet->copied_below = next_id;
}

/* What a cursor's meaning depends on. */
static struct entry *stand_in_for(const struct entry *entry)
{
    struct bytes encoding = bytes_head(entry_value(entry), entry_type(entry) == TYPE_STRING ? 0 : 1);
    return entry_create(entry_key(entry), entry_type(entry), encoding, DEADLINE_NONE);
}

static void step_in_keys(struct dump *dump, const struct database *database, struct record_writer *records)
{
    struct entry *entries[DICT_STEP_SLOTS];
    size_t count = dict_next_entries(&database->keys, &dump->walk.cursor, DICT_STEP_WANTED, entries);
    size_t start = records->output.length;
    for (size_t i = 0; i < count; i++) {
        if (dump->filter && !key_filter_passes(dump->filter, entry_key(entries[i])))
            continue;
        if (emit_takes_parts(entries[i]) || records->output.length - start > 64 * KIB) {
            VECTOR_PUSH(&dump->large, stand_in_for(entries[i]));
        } else {
            emit_value(records, dump->database, entries[i], &(struct cursor){0});
            dump->covered_bytes += bulk_footprint(entry_size(entries[i]));
        }
    }
    dump->keys += count;
    dump->covered_bytes += count ? count * database->keys.table_bytes / database->keys.count : 0;
}

static void drop_stand_in(struct dump *dump, struct store *store)
{
    if (dump->shared_list && value_free_some(dump->shared_list))
        VECTOR_PUSH(&store->dead_values, dump->shared_list);
    dump->shared_list = NULL;
    entry_free(dump->large.items[--dump->large.count]);
    dump->large_cursor = (struct cursor){0};
    dump->large_covered_bytes = 0;
}

/* Starts again if the value is no longer one that the cursor fits. */
static bool write_part(struct dump *dump, const struct entry *entry, struct record_writer *records)
{
    struct entry **stand_in = &dump->large.items[dump->large.count - 1];
    if (entry_type(entry) != entry_type(*stand_in) ||
        !bytes_equal(entry_value(*stand_in), bytes_head(entry_value(entry), (*stand_in)->value_length))) {
        entry_free(*stand_in);
        *stand_in = stand_in_for(entry);
        dump->large_cursor = (struct cursor){0};
    }
    emit_value(records, dump->database, entry, &dump->large_cursor);
    return !dump->large_cursor.done;
}

/* Once begun, the copy is finished even if the key gets another value, which the log then has whole. */
static bool write_part_of_list(struct dump *dump, const struct entry *entry, struct record_writer *records)
{
    bool first = !dump->shared_list;
    if (first)
        dump->shared_list = list_share(entry);
    return emit_from_shared_list(records, dump->database, &dump->shared_list, first);
}

static void step_in_large_value(struct dump *dump, struct store *store, const struct database *database,
                                struct record_writer *records)
{
    const struct entry *stand_in = dump->large.items[dump->large.count - 1];
    const struct entry *entry = database ? dict_get(&database->keys, entry_key(stand_in)) : NULL;
    if (!entry) {
        drop_stand_in(dump, store);
        return;
    }

    size_t start = records->output.length;
    bool more = dump->shared_list || entry_type(entry) == TYPE_LIST ? write_part_of_list(dump, entry, records)
                                                                    : write_part(dump, entry, records);
    dump->covered_bytes += records->output.length - start;
    dump->large_covered_bytes += records->output.length - start;
    if (!more) {
        dump->covered_bytes += value_memory(entry) - dump->large_covered_bytes;
        drop_stand_in(dump, store);
    }
}

/* Wherever swaps have taken it; NULL once it has been flushed. */
static const struct database *find_database(const struct dump *dump, const struct store *store)
{
    for (unsigned i = 0; i < store->database_count; i++) {
        const struct database *database = store->databases[(dump->database + i) % store->database_count];
        if (database->serial == dump->database_serials[dump->database])
            return database;
    }
    return NULL;
}

bool dump_step(struct dump *dump, struct store *store, struct record_writer *records)
{
    const struct database *database = find_database(dump, store);
    if (dump->large.count > 0) {
        step_in_large_value(dump, store, database, records);
    } else if (!database || walk_is_done(&dump->walk)) {
        dump->walk = (struct walk){0};
        dump->database++;
    } else if (dump->walk.serial != WALK_ORDINARY_KEYS && dump->filter) {
        dump->walk.serial = WALK_ORDINARY_KEYS;
    } else if (dump->walk.serial != WALK_ORDINARY_KEYS) {
        step_in_sheets(dump, database, records);
    } else {
        step_in_keys(dump, database, records);
    }
    if (dump->database == store->database_count && !dump->filter)
        source_write(records, &dump->source);
    if (!dump->filter)
        record_end_group(records);
    return dump->database < store->database_count;
}

void dump_stop(struct dump *dump, struct store *store)
{
    if (!dump->database_serials)
        return;
    store->pins--;
    while (dump->large.count > 0)
        drop_stand_in(dump, store);
    VECTOR_FREE(&dump->large);
    memory_free(dump->database_serials);
    dump->database_serials = NULL;
}
