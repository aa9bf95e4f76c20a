#include "store/indexing.h"

#include "store/change.h"
#include "table/ordinal.h"

enum {
    BUILD_STEP_BLOCKS = 4
};

static void write_record(struct record_writer *records, unsigned database, const struct table *table,
                         unsigned column, bool adds)
{
    struct bytes name = family_column_name(table, column);
    record_write(records, &(struct record_head){RECORD_TABLE_INDEX, database, table->text, {adds}}, &name, 1);
}

void indexing_describe(struct record_writer *records, unsigned database, const struct table *table)
{
    for (size_t i = 0; table->roster && i < table->roster->indexes.count; i++)
        write_record(records, database, table, table->roster->indexes.items[i].column, true);
}

static void announce(struct store *store, const struct database *database, const struct table *table,
                     unsigned column, bool adds)
{
    if (store->records)
        write_record(store->records, database->index, table, column, adds);
    change_announce_all(store);
}

void indexing_add(struct store *store, struct database *database, struct table *table, unsigned column)
{
    struct roster *roster = family_of_table(store, database, table).roster;
    if (roster_index(roster, column))
        return;
    VECTOR_PUSH(&roster->indexes, (struct column_index){.column = column});
    table->indexed_columns |= (uint64_t)1 << column;
    table->declared = database->indexing = true;
    announce(store, database, table, column, true);
}

void indexing_discard(struct store *store, struct roster *roster)
{
    if (roster_free_some(roster))
        VECTOR_PUSH(&store->dead_rosters, roster);
}

static void discard_entries(struct store *store, struct column_index *index)
{
    struct roster *remains = memory_allocate_zeroed(sizeof *remains);
    VECTOR_PUSH(&remains->indexes, *index);
    indexing_discard(store, remains);
    *index = (struct column_index){.column = index->column};
}

static void remove_index(struct store *store, struct table *table, unsigned column)
{
    struct column_index *index = roster_index(table->roster, column);
    discard_entries(store, index);
    VECTOR_REMOVE(&table->roster->indexes, (size_t)(index - table->roster->indexes.items));
    table->indexed_columns &= ~((uint64_t)1 << column);
}

void indexing_drop(struct store *store, struct database *database, struct table *table, unsigned column)
{
    remove_index(store, table, column);
    announce(store, database, table, column, false);
}

void indexing_drop_all(struct store *store, struct table *table)
{
    while (table->indexed_columns)
        remove_index(store, table, bits_lowest(table->indexed_columns));
}

/* An index changes no result, so one that does not fit is passed over. */
void indexing_replay(struct store *store, struct database *database, struct table *table, struct bytes name,
                     bool adds)
{
    unsigned column = family_column(table, name);
    if (column == FAMILY_NO_COLUMN || table->dropped || table->sheet->lexicon)
        return;
    if (adds)
        indexing_add(store, database, table, column);
    else if (roster_index(table->roster, column))
        indexing_drop(store, database, table, column);
}

void indexing_forget(struct store *store, struct database *database, struct table *table)
{
    if (table->roster)
        indexing_discard(store, table->roster);
    table->roster = NULL;

    /* A key that it owned passes to another table, which has to come upon it. */
    for (size_t i = 0; i < database->catalog.tables.count; i++) {
        const struct table *heir = database->catalog.tables.items[i];
        if (!heir->roster || heir->serial < table->serial ||
            !pattern_overlaps(&heir->pattern, &table->pattern))
            continue;
        heir->roster->survey = (struct cursor){0};
        for (size_t j = 0; j < heir->roster->indexes.count; j++)
            discard_entries(store, &heir->roster->indexes.items[j]);
        database->indexing = true;
    }
}

void indexing_carry_over(struct table *to, const struct table *from)
{
    if (!from->indexed_columns)
        return;
    to->roster = memory_allocate_zeroed(sizeof *to->roster);
    to->roster->survey.done = true;
    for (size_t i = 0; i < from->roster->indexes.count; i++) {
        unsigned column = family_column(to, family_column_name(from, from->roster->indexes.items[i].column));
        VECTOR_PUSH(&to->roster->indexes, (struct column_index){.column = column, .built.done = true});
        to->indexed_columns |= (uint64_t)1 << column;
    }
}

static bool covers(const struct column_index *index, uint64_t id)
{
    return index->built.done || id < index->built.position;
}

/* A row is read from its block, since a write may have come after it was found. */
static bool read_value(const struct key *key, unsigned column, int64_t *value)
{
    if (key->slot) {
        /* An index has a field for as long as its hash does, hidden or not. */
        struct key stored = *key;
        stored.hidden_before_ms = 0;
        return member_get_integer(&stored, family_column_name(key->table, column), value);
    }
    return key->has_row && grid_get(key->place, column, value);
}

NEVER_INLINE void indexing_note_values(const struct key *key, bool present)
{
    const struct roster *roster = key->table->roster;
    for (size_t i = 0; i < roster->indexes.count; i++) {
        struct column_index *index = &roster->indexes.items[i];
        int64_t value;
        if (covers(index, key->id) && read_value(key, index->column, &value))
            index_change(&index->index, index_entry_of(value, ordinal_of_id(key->id)), present);
    }
}

NEVER_INLINE void indexing_note_straggler(const struct key *key, bool present)
{
    (present ? roster_add_straggler : roster_remove_straggler)(key->table->roster, key->id);
    indexing_note_values(key, present);
}

NEVER_INLINE void indexing_note_cell(const struct key *key, unsigned column, int64_t value)
{
    struct column_index *index = roster_index(key->table->roster, column);
    if (!covers(index, key->id))
        return;
    uint64_t ordinal = ordinal_of_id(key->id);
    int64_t old_value;
    if (read_value(key, column, &old_value)) {
        if (old_value == value)
            return;
        index_change(&index->index, index_entry_of(old_value, ordinal), false);
    }
    index_change(&index->index, index_entry_of(value, ordinal), true);
}

static void add_rows(struct column_index *index, struct row_batch batch)
{
    uint64_t ids[BLOCK_ROWS];
    struct cells cells;
    block_ids(batch.block, ids);
    block_cells(batch.block, index->column, &cells);
    for (uint64_t rest = batch.rows & cells.present; rest; rest &= rest - 1) {
        unsigned row = bits_lowest(rest);
        index_change(&index->index, index_entry_of(cells.values[row], ordinal_of_id(ids[row])), true);
    }
}

static enum status build_some(const struct family *family, struct column_index *index)
{
    struct family_walk walk = {{index->built.position, UINT64_MAX}, .may_wait = true, BUILD_STEP_BLOCKS};
    struct stretch stretch;
    TRY(family_step(family, &walk, &stretch));
    for (size_t i = 0; i < stretch.batch_count; i++)
        add_rows(index, stretch.batches[i]);

    /* A foreigner's writes go by another roster, so queries look it up by themselves. */
    size_t stragglers = 0;
    for (size_t i = 0; i < stretch.id_count; i++) {
        stretch.ids[stragglers] = stretch.ids[i];
        stragglers += grid_find(&family->roster->stragglers, stretch.ids[i], &(struct grid_place){0});
    }
    struct members members;
    TRY(family_find(family, stretch.ids, stragglers, false, &members));
    for (const struct key *key = members.keys; key < members.keys + stragglers; key++) {
        int64_t value;
        if (read_value(key, index->column, &value))
            index_change(&index->index, index_entry_of(value, ordinal_of_id(key->id)), true);
    }
    index->built = (struct cursor){walk.span.first, walk.span.done};
    return STATUS_OK;
}

/* Returns whether it got anywhere. */
static bool advance_build(const struct family *family, struct column_index *index)
{
    if (!family->roster->survey.done) {
        family_survey(family);
        return true;
    }
    enum status status = build_some(family, index);
    if (status != STATUS_NOT_YET)
        index->stalled = status != STATUS_OK;
    return status == STATUS_OK;
}

bool indexing_build_some(struct store *store, struct database *database)
{
    /* Spilling or eviction has to make room first. */
    if (capacity_room_bytes(&store->capacity) < 0)
        return false;
    bool unfinished = false;
    for (size_t i = 0; i < database->catalog.tables.count; i++) {
        struct table *table = database->catalog.tables.items[i];
        for (size_t j = 0; table->roster && j < table->roster->indexes.count; j++) {
            struct column_index *index = &table->roster->indexes.items[j];
            struct family family = family_of_table(store, database, table);
            if (!index->built.done && advance_build(&family, index))
                return true;
            unfinished |= !index->built.done;
        }
    }
    database->indexing = unfinished;
    return false;
}

bool indexing_compact_some(const struct database *database, struct roster_walk *at)
{
    const struct table *table = walk_table(database, &at->walk);
    if (table && !(table->roster && roster_compact(table->roster, &at->part, &at->cursor)))
        *at = (struct roster_walk){{table->serial, {.done = true}}};
    return table != NULL;
}
