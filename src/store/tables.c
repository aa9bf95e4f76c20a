#include "store/tables.h"

#include "store/change.h"
#include "store/indexing.h"
#include "store/row.h"

enum {
    /* Patterns with other numbers in them, such as one for each user, could otherwise take every place. */
    MAX_TABLES_TO_FIND_NUMBERED = 256,
    MAX_TABLES_TO_FIND = 768,
    IDLE_MS = 60 * 1000,
};

struct table *tables_find(const struct store *store, unsigned database, struct bytes pattern)
{
    struct pattern parsed;
    return pattern_parse(pattern, &parsed) ? catalog_find(&store->databases[database]->catalog, &parsed)
                                           : NULL;
}

void tables_describe(struct record_writer *records, unsigned database, const struct table *table)
{
    if (table->sheet->lexicon) {
        record_write(records, &(struct record_head){RECORD_TEXT_TABLE, database, table->text}, NULL, 0);
        return;
    }
    record_begin(records, &(struct record_head){
                              RECORD_TABLE_CREATE, database, table->text, {table->type, table->declared}});
    for (unsigned column = 1; column <= table->fields.count; column++)
        record_add(records, table_field_name(table, column));
    record_finish(records);
}

/* `table` may be NULL, for one that has no fields yet. */
static bool fields_fit(const struct table *table, const struct bytes fields[], size_t count)
{
    struct bytes added[TABLE_MAX_FIELDS];
    size_t room = TABLE_MAX_FIELDS - (table ? table->fields.count : 0), added_count = 0;
    for (size_t i = 0; i < count; i++) {
        bool known = table && table_find_field(table, fields[i]) != TABLE_NO_FIELD;
        for (size_t j = 0; j < added_count; j++)
            known |= bytes_equal(added[j], fields[i]);
        if (known)
            continue;
        if (added_count == room || fields[i].length > TABLE_FIELD_MAX_LENGTH)
            return false;
        added[added_count++] = fields[i];
    }
    return true;
}

/* Logged, so that the order of the columns outlasts a restart. */
bool tables_add_fields(struct store *store, struct database *database, struct table *table,
                       const struct bytes fields[], size_t count)
{
    if (!fields_fit(table, fields, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (table_find_field(table, fields[i]) == TABLE_NO_FIELD)
            table_add_field(table, fields[i]);
    }
    if (store->records && !table->dropped)
        tables_describe(store->records, database->index, table);
    return true;
}

enum status tables_create(struct store *store, unsigned database_index, const struct table_request *request)
{
    struct database *database = store->databases[database_index];
    if (!pattern_parse(request->pattern, &(struct pattern){0}))
        return STATUS_BAD_PATTERN;
    struct table *table = tables_find(store, database_index, request->pattern);
    if (!table && database->catalog.tables.count == CATALOG_MAX_TABLES)
        return STATUS_TOO_MANY_TABLES;
    if (table && !table->dropped &&
        (table->type != request->type || (table->sheet->lexicon != NULL) != request->holds_texts))
        return STATUS_TABLE_OF_OTHER_TYPE;
    if (table && table->dropped && table->rows > 0)
        return database->draining ? STATUS_NOT_YET : STATUS_COLD_FAILED;
    bool fresh = !table || table->dropped;
    if (!fields_fit(fresh ? NULL : table, request->fields, request->field_count))
        return STATUS_TOO_MANY_FIELDS;

    if (!table)
        table = catalog_add(&database->catalog, request->pattern);
    if (fresh) {
        if (request->holds_texts)
            catalog_place_texts(&database->catalog, table, &store->coder);
        else
            catalog_place(&database->catalog, table, request->type);
        table->dropped = table->declared = false;
        table->empty_since_ms = store->now_ms;
        database_want_adoption(database);
    }
    table->forgotten = false;
    table->declared |= request->declared;
    database->adoption.forced |= request->declared && database->adoption.running;
    bool added = tables_add_fields(store, database, table, request->fields, request->field_count);
    ASSERT(added);
    change_announce_all(store);
    return STATUS_OK;
}

void tables_add_found(struct store *store, struct database *database, const struct pattern *pattern,
                      enum value_type type, const struct bytes fields[], size_t field_count)
{
    if (database->catalog.tables.count >=
        (pattern_has_digits(pattern) ? MAX_TABLES_TO_FIND_NUMBERED : MAX_TABLES_TO_FIND))
        return;
    char room[PATTERN_MAX_LENGTH];
    struct table_request request = {pattern_text(pattern, room), type, false, fields, field_count};
    if (tables_create(store, database->index, &request) == STATUS_OK)
        notice(NOTICE_VERBOSE, "Keys like %.*s in database %u are now a table", BYTES_ARGS(request.pattern),
               database->index);
}

void tables_drop(struct store *store, unsigned database_index, struct table *table)
{
    struct database *database = store->databases[database_index];
    table->dropped = true;
    indexing_drop_all(store, table);
    database->draining = true;
    database->drain = (struct walk){0};
    change_log(store, &(struct record_head){RECORD_TABLE_DROP, database_index, table->text}, NULL, 0);
    change_announce_all(store);
}

/* Rows that cannot be read stay. False if it has to wait for some. */
static bool evict_some(struct store *store, struct database *database, struct table *table, struct walk *walk)
{
    struct row_batch batch;
    enum status status = walk_all_rows(table, walk, BLOCK_ROWS, store->log, &batch);
    if (!batch.rows)
        return status != STATUS_NOT_YET;
    uint64_t ids[BLOCK_ROWS];
    block_ids(batch.block, ids);
    for (uint64_t rest = batch.rows; rest; rest &= rest - 1) {
        char room[PATTERN_KEY_SIZE];
        struct key key;
        store_resolve(store, database->index, pattern_key(&table->pattern, ids[bits_lowest(rest)], room),
                      &key);
        key_find(store, &key);
        ASSERT(key.table == table && !key.slot);
        row_evict(&key);
    }
    return true;
}

bool tables_drain_some(struct store *store, struct database *database)
{
    struct table *table = walk_table(database, &database->drain);
    if (!table)
        database->draining = false;
    else if (table->dropped)
        return evict_some(store, database, table, &database->drain);
    else
        database->drain.cursor.done = true;
    return true;
}

void tables_drain(struct store *store, struct database *database, struct table *table)
{
    for (struct walk walk = {0}; !walk.cursor.done;)
        evict_some(store, database, table, &walk);
}

void tables_forget(struct store *store, struct database *database, struct table *table)
{
    ASSERT(table->rows == 0);
    change_log(store, &(struct record_head){RECORD_TABLE_FORGET, database->index, table->text}, NULL, 0);
    indexing_forget(store, database, table);
    catalog_remove(&database->catalog, table);
    change_announce_all(store);
}

void tables_forget_idle(struct store *store, struct database *database)
{
    /* A snapshot counts on each key keeping its owner. */
    bool settled = store->pins == 0 && !database->adoption.running;
    for (size_t i = database->catalog.tables.count; i-- > 0;) {
        struct table *table = database->catalog.tables.items[i];
        if (table->rows > 0 || table->declared || table->dropped || !settled)
            table->empty_since_ms = store->now_ms;
        else if (store->following ? table->forgotten : store->now_ms - table->empty_since_ms >= IDLE_MS)
            tables_forget(store, database, table);
    }
}

void tables_carry_over(struct database *to, const struct database *from)
{
    for (size_t i = 0; i < from->catalog.tables.count; i++) {
        const struct table *old = from->catalog.tables.items[i];
        if (!old->declared || old->dropped)
            continue;
        struct table *table = catalog_add(&to->catalog, old->text);
        if (old->sheet->lexicon)
            catalog_place_texts(&to->catalog, table, old->sheet->lexicon->coder);
        else
            catalog_place(&to->catalog, table, old->type);
        table->declared = true;
        for (unsigned column = 1; column <= old->fields.count; column++)
            table_add_field(table, table_field_name(old, column));
        indexing_carry_over(table, old);
    }
}
