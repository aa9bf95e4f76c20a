#include "store/rows_record.h"

#include "grid/exchange.h"
#include "store/change.h"
#include "store/replay.h"
#include "store/tables.h"

enum {
    DEADLINE_COLUMN = 0,
    STRING_COLUMN = 1,
};

/* A record as read. */
struct parsed {
    struct pattern pattern;
    enum value_type type;
    const struct bytes *fields;
    size_t field_count;
    struct loose_rows rows;
};

void rows_record_unpack(struct loose_rows *rows, const struct table *table, const struct block *block)
{
    if (table->type == TYPE_HASH) {
        rows_unpack(rows, block, BLOCK_ALL_COLUMNS);
        return;
    }
    rows_unpack(rows, block, 0);
    rows->columns = STRING_COLUMN + 1;
    block_cells(block, table->deadline_column, &rows->cells[DEADLINE_COLUMN]);
    block_cells(block, table->value_column, &rows->cells[STRING_COLUMN]);
}

void rows_record_write_as(struct record_writer *records, const struct record_head *head,
                          const struct bytes fields[], const struct loose_rows *rows)
{
    union block_draft draft;
    const struct block *block = rows_pack(&draft, rows);
    record_begin(records, head);
    record_add(records, (struct bytes){(const char *)block, block_size(block)});
    for (unsigned column = 1; head->numbers[0] == TYPE_HASH && column < rows->columns; column++)
        record_add(records, fields[column - 1]);
    record_finish(records);
}

void rows_record_write(struct record_writer *records, unsigned database, const struct table *table,
                       const struct loose_rows *rows)
{
    struct bytes fields[TABLE_MAX_FIELDS] = {0};
    for (unsigned column = 1; column <= table->fields.count; column++)
        fields[column - 1] = table_field_name(table, column);
    rows_record_write_as(records, &(struct record_head){RECORD_ROWS, database, table->text, {table->type}},
                         fields, rows);
}

/* The rows that are keys, as bits. */
static uint64_t rows_with_values(const struct loose_rows *rows, uint64_t value_columns)
{
    uint64_t present = 0;
    for (uint64_t rest = value_columns & bits_mask(rows->columns); rest; rest &= rest - 1)
        present |= rows->cells[bits_lowest(rest)].present;
    return present;
}

static uint64_t present_in(const struct loose_rows *rows, unsigned column)
{
    return rows_with_values(rows, (uint64_t)1 << column);
}

/* Not every number in the range of zero-padded ids is one. */
static bool is_id(const struct pattern *pattern, uint64_t id)
{
    char room[PATTERN_KEY_SIZE];
    uint64_t again;
    return id < FIRST_PADDED_ID ||
           (pattern_match(pattern, pattern_key(pattern, id, room), &again) && again == id);
}

static bool rows_are_valid(const struct pattern *pattern, const struct loose_rows *rows)
{
    uint64_t timed = present_in(rows, DEADLINE_COLUMN);
    bool valid = !(timed & ~rows_with_values(rows, ~(uint64_t)1));
    for (; timed; timed &= timed - 1)
        valid &= rows->cells[DEADLINE_COLUMN].values[bits_lowest(timed)] > 0;
    for (unsigned row = 0; row < rows->count; row++)
        valid &= (row == 0 || rows->ids[row - 1] < rows->ids[row]) && is_id(pattern, rows->ids[row]);
    return valid;
}

static bool parse(const struct record_head *head, const struct bytes items[], size_t count,
                  struct parsed *parsed)
{
    if (count == 0 || !pattern_parse(head->key, &parsed->pattern) ||
        !(head->numbers[0] == TYPE_HASH || (head->numbers[0] == TYPE_STRING && count == 1)))
        return false;
    parsed->type = (enum value_type)head->numbers[0];
    parsed->fields = items + 1;
    parsed->field_count = count - 1;
    struct block *block = block_load(items[0].data, items[0].length);
    if (!block)
        return false;
    bool valid = !block_has_bytes(block) &&
                 (parsed->type == TYPE_HASH ? MAX(block->columns, 1U) == count : block->columns <= 2);
    for (size_t i = 0; i < parsed->field_count; i++)
        valid &= parsed->fields[i].length <= RECORD_FIELD_MAX_LENGTH;
    rows_unpack(&parsed->rows, block, BLOCK_ALL_COLUMNS);
    block_free(block);
    return valid && rows_are_valid(&parsed->pattern, &parsed->rows);
}

/* Each row's deadline comes last, when it has a key to go with. */
static void expand(struct record_writer *records, unsigned database, const struct parsed *parsed)
{
    const struct loose_rows *rows = &parsed->rows;
    uint64_t slots[BLOCK_COLUMNS] = {0};
    for (unsigned row = 0; row < rows->count; row++) {
        char room[PATTERN_KEY_SIZE];
        struct bytes name = pattern_key(&parsed->pattern, rows->ids[row], room);
        record_write(records, &(struct record_head){RECORD_DELETE, database, name}, NULL, 0);
        for (unsigned i = 1; i <= rows->columns; i++) {
            unsigned column = i % rows->columns;
            if (!(rows->cells[column].present >> row & 1))
                continue;
            struct record_cell cell = {RECORD_COUNTER, &parsed->pattern, BYTES("")};
            if (column == DEADLINE_COLUMN)
                cell.kind = RECORD_DEADLINE;
            else if (parsed->type == TYPE_HASH)
                cell = (struct record_cell){RECORD_HASH_SET, &parsed->pattern, parsed->fields[column - 1]};
            if (!record_slot_is_valid(records, slots[column]))
                slots[column] = record_define_slot(records, &cell);
            record_write_cell(records, database, slots[column], rows->ids[row],
                              rows->cells[column].values[row]);
        }
    }
}

bool rows_record_expand(struct record_writer *records, const struct record_head *head,
                        const struct bytes items[], size_t count)
{
    struct parsed parsed;
    if (!parse(head, items, count, &parsed))
        return false;
    expand(records, head->database, &parsed);
    return true;
}

static bool apply_key_by_key(struct store *store, unsigned database, const struct parsed *parsed)
{
    struct record_writer writer = {.now_ms = 1};
    expand(&writer, database, parsed);
    struct record_reader reader = {buffer_bytes(&writer.output)};
    struct replay *replay = memory_allocate_zeroed(sizeof *replay);
    replay->store = store;
    bool valid = true;
    while (valid && reader.input.length > 0)
        valid = replay_some(replay, &reader, &(struct failure){0});
    replay_free(replay);
    memory_free(replay);
    record_reader_clear(&reader);
    record_writer_free(&writer);
    return valid;
}

bool rows_can_be_exchanged(const struct store *store, const struct database *database,
                           const struct table *table)
{
    return table->unrivalled && !table->dropped && !table->indexed_columns && !table->sheet->lexicon &&
           !table->sheet->shelf && !database->uses && store->watched_count == 0;
}

static void remove_ordinary_keys(struct store *store, struct database *database, const struct table *table,
                                 const uint64_t ids[], uint64_t rows)
{
    for (; rows; rows &= rows - 1) {
        char room[PATTERN_KEY_SIZE];
        struct key key;
        store_resolve(store, database->index, pattern_key(&table->pattern, ids[bits_lowest(rows)], room),
                      &key);
        key.slot = dict_find(&database->keys, key.name, key_hash(&key));
        if (!key.slot)
            continue;
        key.type = entry_type(key_entry(&key));
        change_remove(store, &key);
    }
}

static void count_deadlines(struct database *database, struct table *table, const struct loose_rows *rows,
                            bool are_new)
{
    for (uint64_t rest = present_in(rows, table->deadline_column); rest; rest &= rest - 1) {
        int64_t deadline_ms = rows->cells[table->deadline_column].values[bits_lowest(rest)];
        database_change_deadline(database, are_new ? DEADLINE_NONE : deadline_ms,
                                 are_new ? deadline_ms : DEADLINE_NONE);
        table->deadlines += are_new ? 1 : UINT64_MAX;
    }
}

/* The rows are in the layout of the table's blocks. */
static void exchange(struct store *store, struct database *database, struct table *table,
                     const struct loose_rows *rows)
{
    uint64_t deadline_column = (uint64_t)1 << table->deadline_column;
    uint64_t value_columns = table->type == TYPE_HASH ? ~deadline_column : (uint64_t)1 << table->value_column;
    struct grid *grid = table_grid(table);
    uint64_t rows_before = grid->rows;
    struct loose_rows old;
    grid_exchange(grid, rows, value_columns | deadline_column, &old);
    /* A hash that replay has emptied is a key with no values. */
    uint64_t were_rows = rows_with_values(&old, value_columns);
    uint64_t added = table->type == TYPE_HASH ? grid->rows - rows_before
                                              : (uint64_t)bits_count(rows_with_values(rows, value_columns)) -
                                                    bits_count(were_rows);
    table->rows += added;
    database->rows += added;
    count_deadlines(database, table, &old, false);
    count_deadlines(database, table, rows, true);
    if (database->keys.count > 0)
        remove_ordinary_keys(store, database, table, rows->ids, bits_mask(rows->count) & ~were_rows);
    store->changes += rows->count;
}

void rows_delete(struct store *store, struct database *database, struct table *table,
                 const struct loose_rows *rows)
{
    exchange(store, database, table, rows);
    if (store->records)
        rows_record_write(store->records, database->index, table, rows);
}

/* False if the table lacks a field, or one is named twice. */
static bool lay_out(const struct parsed *parsed, const struct table *table, struct loose_rows *rows)
{
    rows_clear(rows);
    rows->count = parsed->rows.count;
    memcpy(rows->ids, parsed->rows.ids, sizeof rows->ids);
    for (unsigned i = 0; i < parsed->rows.columns; i++) {
        if (!parsed->rows.cells[i].present)
            continue;
        unsigned column = i == DEADLINE_COLUMN       ? table->deadline_column
                          : table->type == TYPE_HASH ? table_find_field(table, parsed->fields[i - 1])
                                                     : table->value_column;
        if ((i != DEADLINE_COLUMN && column == table->deadline_column) || present_in(rows, column))
            return false;
        while (rows->columns <= column)
            rows->cells[rows->columns++].present = 0;
        rows->cells[column] = parsed->rows.cells[i];
    }
    return true;
}

bool rows_record_apply(struct store *store, const struct record_head *head, const struct bytes items[],
                       size_t count)
{
    struct parsed parsed;
    if (!parse(head, items, count, &parsed))
        return false;
    source_forget(store);
    struct database *database = store->databases[head->database];
    struct table *table = catalog_find(&database->catalog, &parsed.pattern);
    struct loose_rows rows;
    if (!table || table->type != parsed.type || !rows_can_be_exchanged(store, database, table) ||
        !lay_out(&parsed, table, &rows))
        return apply_key_by_key(store, head->database, &parsed);
    exchange(store, database, table, &rows);
    return true;
}
