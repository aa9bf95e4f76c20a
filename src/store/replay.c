#include "store/replay.h"

#include "store/change.h"
#include "store/cold.h"
#include "store/collection.h"
#include "store/hll.h"
#include "store/indexing.h"
#include "store/rows_record.h"
#include "store/string.h"
#include "store/tables.h"
#include "store/text.h"

static bool apply_to_key(struct store *store, struct key *key, const struct record_head *head,
                         const struct bytes items[])
{
    int64_t number = head->numbers[0];
    size_t ignored;
    switch (head->kind) {
    case RECORD_DELETE:
        store_delete(store, key);
        return true;
    case RECORD_DEADLINE:
        if (number >= 0)
            store_set_deadline(store, key, number);
        return number >= 0;
    case RECORD_STRING:
        if (number >= 0)
            store_set(store, key, items[0], number, EVENT_SET);
        return number >= 0;
    case RECORD_COUNTER:
        store_set_integer(store, key, number, EVENT_SET);
        return true;
    case RECORD_STRING_RANGE:
        return store_set_range(store, key, (uint64_t)number, items[0], EVENT_SETRANGE, &ignored) == STATUS_OK;
    case RECORD_STRING_SPLICE:
        return store_apply_splice(store, key, head, items[0]);
    default:
        return false;
    }
}

static bool is_table_type(int64_t type)
{
    return type == TYPE_STRING || type == TYPE_HASH;
}

/* Tables are only an encoding, so one that no longer fits as it did is passed over. */
static bool create_table(struct store *store, struct table *table, const struct record_head *head,
                         const struct bytes fields[], size_t count)
{
    struct table_request request = {head->key, TYPE_STRING, true, .holds_texts = true};
    if (head->kind == RECORD_TABLE_CREATE) {
        if (!is_table_type(head->numbers[0]) || (head->numbers[0] == TYPE_STRING && count > 0))
            return false;
        request = (struct table_request){head->key, (enum value_type)head->numbers[0], head->numbers[1],
                                         fields, count};
    }
    if (table && table->dropped)
        tables_drain(store, store->databases[head->database], table);
    return tables_create(store, head->database, &request) != STATUS_BAD_PATTERN;
}

static bool place_table(struct store *store, const struct record_head *head, struct bytes sibling_pattern)
{
    struct catalog *catalog = &store->databases[head->database]->catalog;
    const struct table *sibling = tables_find(store, head->database, sibling_pattern);
    uint64_t column = (uint64_t)head->numbers[1];
    if (!pattern_parse(head->key, &(struct pattern){0}) || catalog->tables.count == CATALOG_MAX_TABLES ||
        !is_table_type(head->numbers[0]) || column % 2 != 0 || column >= BLOCK_COLUMNS ||
        (sibling && (head->numbers[0] != TYPE_STRING || sibling->sheet->used_columns >> column & 1)))
        return false;
    struct table *table = catalog_add(catalog, head->key);
    catalog_place_at(catalog, table, (enum value_type)head->numbers[0], sibling, (unsigned)column);
    table->empty_since_ms = store->now_ms;
    change_announce_all(store);
    return true;
}

static void count_rows(struct database *database, struct table *table, const struct block *block)
{
    unsigned rows = bits_count(table_rows_in(table, block));
    table->rows += rows;
    database->rows += rows;
    struct cells deadlines;
    block_cells(block, table->deadline_column, &deadlines);
    table->deadlines += bits_count(deadlines.present);
    for (uint64_t rest = deadlines.present; rest; rest &= rest - 1)
        database_change_deadline(database, DEADLINE_NONE, deadlines.values[bits_lowest(rest)]);
}

static bool load_blocks(struct database *database, const struct table *named, const struct bytes items[],
                        size_t count)
{
    struct table *tables[BLOCK_COLUMNS];
    size_t table_count = 0;
    for (size_t i = 0; i < database->catalog.tables.count; i++) {
        if (database->catalog.tables.items[i]->sheet == named->sheet)
            tables[table_count++] = database->catalog.tables.items[i];
    }

    for (size_t i = 0; i < count; i++) {
        struct block *block = block_load(items[i].data, items[i].length);
        if (!block)
            return false;
        if ((named->type == TYPE_HASH && block->columns > named->fields.count + 1) ||
            block_rows_with(block, ~named->sheet->used_columns) || !sheet_accepts(named->sheet, block) ||
            !grid_append(table_grid(named), block)) {
            block_free(block);
            return false;
        }
        for (size_t j = 0; j < table_count; j++)
            count_rows(database, tables[j], block);
    }
    return true;
}

static bool apply_to_table(struct store *store, const struct record_head *head, const struct bytes items[],
                           size_t count)
{
    struct database *database = store->databases[head->database];
    struct table *table = tables_find(store, head->database, head->key);
    /* A snapshot has a database's rows before its ordinary keys, so that no key can be both. */
    bool takes_rows = table && database->keys.count == 0;
    switch (head->kind) {
    case RECORD_TABLE_CREATE:
    case RECORD_TEXT_TABLE:
        return create_table(store, table, head, items, count);
    case RECORD_TEXT_DICTIONARY:
        return text_load_dictionary(table, head, items[0]);
    case RECORD_TABLE_DROP:
        if (table)
            tables_drop(store, head->database, table);
        return true;
    case RECORD_TABLE_FORGET:
        if (table && store->pins > 0) {
            table->forgotten = true;
        } else if (table) {
            tables_drain(store, database, table);
            if (table->rows == 0)
                tables_forget(store, database, table);
        }
        return true;
    case RECORD_TABLE_INDEX:
        if (table)
            indexing_replay(store, database, table, items[0], head->numbers[0] != 0);
        return true;
    case RECORD_TABLE_PLACE:
        return !table && place_table(store, head, items[0]);
    case RECORD_TABLE_BLOCKS:
        return takes_rows && load_blocks(database, table, items, count);
    case RECORD_ROWS:
        return rows_record_apply(store, head, items, count);
    case RECORD_TABLE_COLD:
        return takes_rows && cold_load(store, database, table, head, items, count);
    default:
        return false;
    }
}

static bool apply_keyless(struct replay *replay, const struct record_head *head)
{
    if (head->kind == RECORD_FLUSHDB)
        store_flush(replay->store, head->database);
    else if (head->kind == RECORD_FLUSHALL)
        store_flush_all(replay->store);
    else if (head->kind == RECORD_SWAPDB)
        store_swap(replay->store, head->database, (unsigned)head->numbers[0]);
    else if (head->kind == RECORD_LIBRARY)
        return library_put(replay->store, replay->items.items[0]);
    else if (head->kind == RECORD_LIBRARY_DELETE)
        library_delete(replay->store, replay->items.items[0]);
    else if (head->kind == RECORD_SHARE)
        return share_replay(&replay->store->share, head, replay->items.items);
    else if (head->kind == RECORD_SNAPSHOT_END)
        replay->snapshot_end = (uint64_t)head->numbers[0];
    else if (head->kind == RECORD_SNAPSHOT_START)
        replay->marks++;
    else if (head->kind == RECORD_IMPORT)
        replay->store->importing = head->numbers[0];
    else if (head->kind == RECORD_SOURCE)
        return source_apply(replay->store, head, replay->items.items[0]);
    return true;
}

static bool apply(struct replay *replay, const struct record *record, struct key *key)
{
    static const struct collection_methods *const collections[] = {[SCOPE_HASH] = &hash_records,
                                                                   [SCOPE_LIST] = &list_records,
                                                                   [SCOPE_SET] = &set_records,
                                                                   [SCOPE_ZSET] = &zset_records,
                                                                   [SCOPE_STREAM] = &stream_records};

    bytes_vector *items = &replay->items;
    items->count = 0;
    VECTOR_RESERVE(items, record->item_count + 1);
    for (struct bytes rest = record->items; items->count < record->item_count;) {
        items->items[items->count] = record_next_item(&rest);
        if (items->items[items->count++].length > ENTRY_MAX_LENGTH)
            return false;
    }
    enum record_scope scope = record_shape(record->head.kind)->scope;
    if (record_is_of_job(record->head.kind))
        return jobs_apply(replay->store, &record->head, items->items, items->count);
    if (scope == SCOPE_NONE)
        return apply_keyless(replay, &record->head);
    if (scope == SCOPE_TABLE)
        return apply_to_table(replay->store, &record->head, items->items, items->count);
    if (key->name.length > ENTRY_MAX_LENGTH)
        return false;
    /* Over a later copy of its key, the record may change nothing. */
    source_forget(replay->store);
    if (UNLIKELY(store_has_cold_rows(replay->store)) &&
        store_reach(replay->store, key, 1, false) != STATUS_OK) {
        cold_mark_outdated(key);
        return true;
    }
    if (scope == SCOPE_KEY)
        return apply_to_key(replay->store, key, &record->head, items->items);
    return collections[scope]->apply(replay->store, key, &record->head, items->items, items->count);
}

bool replay_some(struct replay *replay, struct record_reader *reader, struct failure *failure)
{
    struct store *store = replay->store;
    struct key keys[REPLAY_WINDOW];
    size_t count = 0;
    for (; count < REPLAY_WINDOW; count++) {
        const struct record_head *head = &replay->window[count].head;
        enum record_outcome outcome = record_read(reader, &replay->window[count]);
        if (outcome == RECORD_INPUT_ENDED)
            break;
        if (outcome == RECORD_MALFORMED)
            return failure_set(failure,
                               "a record is malformed, or of a kind that this release does not know");
        uint64_t highest = MAX(head->database, head->kind == RECORD_SWAPDB ? (uint64_t)head->numbers[0] : 0);
        if (highest >= store->database_count)
            return failure_set(failure, "a record is for database %llu, but `databases` is only %u",
                               (unsigned long long)highest, store->database_count);
        store_resolve(store, head->database, head->key, &keys[count]);
    }

    store_prefetch(keys, count);
    store_read_ahead(store, keys, count, LANE_SPOT);
    for (size_t i = 0; i < count; i++) {
        if (!apply(replay, &replay->window[i], &keys[i]))
            return failure_set(failure, "a %s record is not valid",
                               record_shape(replay->window[i].head.kind)->name);
    }
    replay->records += count;
    replay->in_group = count > 0 && !replay->window[count - 1].ends_group;
    return true;
}

void replay_free(struct replay *replay)
{
    VECTOR_FREE(&replay->items);
}
