#include "store/row.h"

#include "store/change.h"
#include "store/indexing.h"
#include "store/tables.h"
#include "store/text.h"
#include "store/use.h"
#include "types/hash.h"

bool row_adoption_is_open(const struct store *store, const struct database *database)
{
    return store->pins == 0 && (!store->open_scans.first || database->adoption.forced);
}

/* If not now, the key will be looked at again later. */
static bool may_adopt(const struct store *store, struct database *database)
{
    if (row_adoption_is_open(store, database))
        return true;
    database_want_adoption(database);
    return false;
}

NEVER_INLINE void row_create(struct key *key)
{
    struct table *table = key->table;
    if (!key->has_row) {
        key->place = grid_insert(table_grid(table), key->place, key->id);
        key->tree_version = table_grid(table)->tree.version;
    }
    key->has_row = true;
    key->type = table->type;
    key->slot = NULL;
    table->rows++;
    key->database->rows++;
    use_note_new(key);
}

void row_remove(struct key *key)
{
    struct table *table = key->table;
    struct grid *grid = table_grid(table);
    indexing_withdraw(key);
    if (table->deadlines > 0)
        change_deadline(key, DEADLINE_NONE);
    use_note_gone(key);
    table->rows--;
    key->database->rows--;
    key->type = TYPE_NONE;

    if (table->type == TYPE_STRING && !table->sheet->lexicon &&
        block_columns_of(*key->place.slot, key->place.row) != (uint64_t)1 << table->value_column) {
        grid_unset(grid, key->place, table->value_column);
        return;
    }
    grid_remove(grid, key->place);
    /* Where it would be now, in case the caller goes on to make it again. */
    if (key->tree_version != grid->tree.version)
        grid_find(grid, key->id, &key->place);
    key->tree_version = grid->tree.version;
    key->has_row = false;
}

struct entry *row_to_entry(const struct key *key, struct bytes name)
{
    const struct table *table = key->table;
    if (table->sheet->lexicon) {
        char text_room[TEXT_MAX_LENGTH];
        struct bytes text = lexicon_read(table->sheet->lexicon, *key->place.slot, key->place.row, text_room);
        return entry_create(name, TYPE_STRING, text, store_deadline_ms(key));
    }
    char room[INTEGER_TEXT_SIZE];
    int64_t value = 0;
    if (table->type == TYPE_STRING) {
        grid_get(key->place, table->value_column, &value);
        return entry_create(name, TYPE_STRING, i64_to_bytes(room, value), store_deadline_ms(key));
    }
    struct entry *entry = hash_create(name);
    for (unsigned column = 1; column <= table->fields.count; column++) {
        if (grid_get(key->place, column, &value))
            hash_set(&entry, table_field_name(table, column), i64_to_bytes(room, value));
    }
    entry_set_deadline(&entry, store_deadline_ms(key));
    return entry;
}

void row_evict(struct key *key)
{
    struct entry *entry = row_to_entry(key, key->name);
    row_remove(key);
    change_insert(key, entry);
}

bool row_fit_fields(struct store *store, const struct key *key, const struct bytes pairs[], size_t count,
                    struct row_cells *cells)
{
    cells->count = count / 2;
    if (cells->count > TABLE_MAX_FIELDS)
        return false;
    struct bytes unknown[TABLE_MAX_FIELDS];
    size_t unknown_count = 0;
    for (size_t i = 0; i < cells->count; i++) {
        if (!bytes_to_i64(pairs[2 * i + 1], &cells->values[i]))
            return false;
        cells->columns[i] = table_find_field(key->table, pairs[2 * i]);
        if (cells->columns[i] == TABLE_NO_FIELD)
            unknown[unknown_count++] = pairs[2 * i];
    }
    return unknown_count == 0 ||
           (tables_add_fields(store, key->database, key->table, unknown, unknown_count) &&
            row_fit_fields(store, key, pairs, count, cells));
}

/* The fields and values, in turn, of a hash that is small enough to be a row; else none. */
static size_t flatten(const struct entry *hash, struct bytes items[2 * TABLE_MAX_FIELDS],
                      char rooms[2 * TABLE_MAX_FIELDS][INTEGER_TEXT_SIZE])
{
    if (entry_encoding(hash) != HASH_PACKED || hash_length(hash) > TABLE_MAX_FIELDS)
        return 0;
    struct hash_pair pairs[HASH_STEP_PAIRS];
    size_t count = hash_next(hash, &(struct cursor){0}, HASH_STEP_PAIRS, pairs);
    for (size_t i = 0; i < count; i++) {
        items[2 * i] = scalar_bytes(pairs[i].field, rooms[2 * i]);
        items[2 * i + 1] = scalar_bytes(pairs[i].value, rooms[2 * i + 1]);
    }
    return 2 * count;
}

union row_content {
    struct row_cells cells;
    struct coded_text text;
};

static bool fit_entry(struct store *store, const struct key *key, const struct entry *entry,
                      union row_content *content)
{
    if (!row_is_welcome(key, entry_type(entry)))
        return false;
    if (text_table_owns(key))
        return lexicon_code(key->table->sheet->lexicon, entry_value(entry), &content->text);
    struct row_cells *cells = &content->cells;
    if (entry_type(entry) == TYPE_STRING) {
        cells->count = 1;
        cells->columns[0] = key->table->value_column;
        return bytes_to_i64(entry_value(entry), &cells->values[0]);
    }
    struct bytes items[2 * TABLE_MAX_FIELDS];
    char rooms[COUNT_OF(items)][INTEGER_TEXT_SIZE];
    size_t count = flatten(entry, items, rooms);
    return count > 0 && row_fit_fields(store, key, items, count, cells);
}

static void fill_row(struct key *key, const union row_content *content, int64_t deadline_ms)
{
    if (text_table_owns(key)) {
        text_put(key, &content->text, deadline_ms);
        return;
    }
    const struct row_cells *cells = &content->cells;
    row_create(key);
    for (size_t i = 0; i < cells->count; i++)
        grid_set(table_grid(key->table), key->place, cells->columns[i], cells->values[i]);
    indexing_enter(key);
    if (deadline_ms != DEADLINE_NONE)
        change_deadline(key, deadline_ms);
}

bool row_take_entry(struct store *store, struct key *key, const struct entry *entry)
{
    union row_content content;
    /* To a walk, a key that was just removed to be replaced has been there all along. */
    if (!fit_entry(store, key, entry, &content) || !may_adopt(store, key->database))
        return false;
    key->database->adoption.count++;
    fill_row(key, &content, entry_deadline_ms(entry));
    return true;
}

NEVER_INLINE void row_adopt(struct store *store, struct key *key)
{
    union row_content content;
    if (!fit_entry(store, key, key_entry(key), &content) || !may_adopt(store, key->database))
        return;
    int64_t deadline_ms = store_deadline_ms(key);
    change_remove(store, key);
    key->database->adoption.count++;
    fill_row(key, &content, deadline_ms);
}

NEVER_INLINE void row_note_candidate(struct store *store, const struct key *key, const struct entry *entry)
{
    uint32_t threshold = (uint32_t)store->settings->table_threshold;
    enum value_type type = entry_type(entry);
    if (key->table || threshold == 0 || !(store->log || store->importing))
        return;

    struct bytes items[2 * TABLE_MAX_FIELDS], fields[TABLE_MAX_FIELDS];
    char rooms[COUNT_OF(items)][INTEGER_TEXT_SIZE];
    size_t count = type == TYPE_HASH ? flatten(entry, items, rooms) / 2 : 0;
    if (count == 0 && (type != TYPE_STRING || !bytes_to_i64(entry_value(entry), &(int64_t){0})))
        return;
    for (size_t i = 0; i < count; i++) {
        fields[i] = items[2 * i];
        if (fields[i].length > TABLE_FIELD_MAX_LENGTH || !bytes_to_i64(items[2 * i + 1], &(int64_t){0}))
            return;
    }

    struct pattern pattern;
    if (detector_note(&store->detector, key->name, key->database->serial << 8 | type, threshold, &pattern))
        tables_add_found(store, key->database, &pattern, type, fields, count);
}
