#include "store/family.h"

#include "store/change.h"
#include "store/hash.h"
#include "store/string.h"

struct family family_of_table(struct store *store, struct database *database, struct table *table)
{
    if (!table->roster) {
        table->roster = memory_allocate_zeroed(sizeof *table->roster);
        table->roster->survey.done = database->keys.count == 0;
    }
    return (struct family){store, database, &table->pattern, table, table->roster};
}

unsigned family_column(const struct table *table, struct bytes name)
{
    if (!table)
        return FAMILY_NO_COLUMN;
    if (table->type == TYPE_STRING)
        return bytes_equal(name, FAMILY_VALUE_NAME) ? table->value_column : FAMILY_NO_COLUMN;
    unsigned column = table_find_field(table, name);
    return column == TABLE_NO_FIELD ? FAMILY_NO_COLUMN : column;
}

struct bytes family_column_name(const struct table *table, unsigned column)
{
    return table->type == TYPE_STRING ? FAMILY_VALUE_NAME : table_field_name(table, column);
}

void family_survey(const struct family *family)
{
    struct database *database = family->database;
    struct entry *entries[DICT_STEP_SLOTS];
    size_t count = dict_next_entries(&database->keys, &family->roster->survey, DICT_STEP_WANTED, entries);
    for (size_t i = 0; i < count; i++) {
        struct bytes name = entry_key(entries[i]);
        uint64_t id;
        if (pattern_match(family->pattern, name, &id) &&
            catalog_owner(&database->catalog, name, &(uint64_t){0}) == family->table)
            roster_add_stray(family->roster, id);
    }
}

bool family_may_have_expired(const struct family *family)
{
    const struct deadlines *deadlines = &family->database->deadlines;
    return deadlines->count > 0 && deadlines->earliest_ms < family->store->now_ms &&
           (!family->table || family->table->deadlines > 0 || family->roster->strays.rows > 0);
}

bool family_next_foreigner(const struct family *family, size_t *at, uint64_t *id)
{
    const struct catalog *catalog = &family->database->catalog;
    if (family->table && family->table->unrivalled)
        return false;
    while (*at < catalog->tables.count && catalog->tables.items[*at] != family->table) {
        const struct table *other = catalog->tables.items[(*at)++];
        char room[PATTERN_KEY_SIZE];
        /* Several may share the same key, of which only one is its owner. */
        if (pattern_shared_id(family->pattern, &other->pattern, id) &&
            catalog_owner(&family->database->catalog, pattern_key(family->pattern, *id, room),
                          &(uint64_t){0}) == other)
            return true;
    }
    return false;
}

/* Removes the ids up to this one from an end of the span. */
static void pass(struct id_span *span, uint64_t id, bool backward)
{
    span->done = backward ? id <= span->first : id >= span->last;
    if (!span->done)
        *(backward ? &span->last : &span->first) = backward ? id - 1 : id + 1;
}

static uint64_t rows_below(const struct block *block, uint64_t id, bool or_equal)
{
    unsigned row;
    bool found = block_find(block, id, &row);
    return bits_mask(row + (found && or_equal));
}

/* Takes up to `wanted` blocks off an end of the span, which is not done. */
static size_t take_blocks(const struct grid *grid, struct id_span *span, bool backward,
                          struct row_batch batches[], size_t wanted)
{
    struct id_span whole = *span;
    span->done = true;
    if (grid->rows == 0)
        return 0;
    struct tree_path path;
    struct block **slot = tree_descend(&grid->tree, backward ? whole.last : whole.first, &path);
    size_t count = 0;
    do {
        batches[count++] = (struct row_batch){*slot, UINT64_MAX};
        cache_fetch(*slot);
        uint64_t fence = backward ? tree_fence(&grid->tree, &path) : 0;
        slot = tree_step(&grid->tree, &path, !backward);
        *span = whole;
        if (slot)
            pass(span, backward ? fence : tree_fence(&grid->tree, &path) - 1, backward);
        span->done |= !slot;
    } while (!span->done && count < wanted);

    struct row_batch *lowest = &batches[backward ? count - 1 : 0],
                     *highest = &batches[backward ? 0 : count - 1];
    lowest->rows &= ~rows_below(lowest->block, whole.first, false);
    highest->rows &= rows_below(highest->block, whole.last, true);
    return count;
}

/* Ends the span at an id. */
static void cut(struct id_span *span, uint64_t id, bool backward)
{
    *(backward ? &span->first : &span->last) = id;
}

/* Lists the first few strays and foreigners of the span, and cuts it to where the list is whole. */
static void list_others(const struct family *family, struct id_span *span, bool backward,
                        struct stretch *stretch)
{
    uint64_t id, nearest = 0;
    bool has_foreigner = false;
    for (size_t at = 0; family_next_foreigner(family, &at, &id);) {
        if (id >= span->first && id <= span->last) {
            cut(span, nearest = id, backward);
            has_foreigner = true;
        }
    }

    struct id_span rest = *span;
    struct row_batch batch;
    if (take_blocks(&family->roster->strays, &rest, backward, &batch, 1) > 0) {
        uint64_t ids[BLOCK_ROWS];
        block_ids(batch.block, ids);
        for (uint64_t rows = batch.rows & bits_mask(batch.block->rows); rows; rows &= rows - 1)
            stretch->ids[stretch->id_count++] = ids[bits_lowest(rows)];
    }
    if (!rest.done)
        cut(span, backward ? rest.last + 1 : rest.first - 1, backward);
    else if (has_foreigner && stretch->id_count == FAMILY_STEP_KEYS)
        cut(span, backward ? nearest + 1 : nearest - 1, backward);
    else if (has_foreigner)
        stretch->ids[stretch->id_count++] = nearest;
}

enum status family_walk(const struct family *family, struct id_span *span, bool backward, size_t blocks,
                        bool may_wait, struct stretch *stretch)
{
    (void)may_wait;
    struct id_span part = *span;
    stretch->batch_count = stretch->id_count = 0;
    list_others(family, &part, backward, stretch);

    struct id_span rest = part;
    if (blocks > 0 && family->table && family->table->rows > 0) {
        const struct sheet *sheet = family->table->sheet;
        stretch->batch_count = take_blocks(&sheet->grid, &rest, backward, stretch->batches, blocks);
        if (!rest.done)
            cut(&part, backward ? rest.last + 1 : rest.first - 1, backward);
    }
    for (size_t i = 0; i < stretch->batch_count; i++)
        stretch->batches[i].rows &= table_rows_in(family->table, stretch->batches[i].block);

    size_t kept = 0;
    for (size_t i = 0; i < stretch->id_count; i++) {
        stretch->ids[kept] = stretch->ids[i];
        kept += stretch->ids[i] >= part.first && stretch->ids[i] <= part.last;
    }
    stretch->id_count = kept;
    pass(span, backward ? part.first : part.last, backward);
    return STATUS_OK;
}

void members_add(struct members *members, const struct family *family, const struct pattern *pattern,
                 uint64_t id)
{
    struct bytes name = pattern_key(pattern, id, members->names[members->count]);
    store_resolve(family->store, family->database->index, name, &members->keys[members->count++]);
}

enum status members_find(struct members *members, const struct family *family, bool may_wait)
{
    (void)may_wait;
    store_prefetch(members->keys, members->count);
    for (size_t i = 0; i < members->count; i++)
        key_find(family->store, &members->keys[i]);
    return STATUS_OK;
}

enum status family_find(const struct family *family, const uint64_t ids[], size_t count, bool may_wait,
                        struct members *members)
{
    members->count = 0;
    for (size_t i = 0; i < count; i++)
        members_add(members, family, family->pattern, ids[i]);
    return members_find(members, family, may_wait);
}

bool member_has_expired(const struct store *store, const struct key *key)
{
    int64_t deadline_ms = key->slot || key->table->deadlines > 0 ? store_deadline_ms(key) : DEADLINE_NONE;
    return deadline_ms != DEADLINE_NONE && deadline_ms < store->now_ms;
}

bool member_get(const struct key *key, struct bytes column, struct scalar *value)
{
    if (key->type == TYPE_HASH)
        return store_hash_get(key, column, value);
    if (key->type != TYPE_STRING || !bytes_equal(column, FAMILY_VALUE_NAME))
        return false;
    *value = store_string(key);
    return true;
}

bool member_get_integer(const struct key *key, struct bytes column, int64_t *value)
{
    struct scalar scalar;
    return member_get(key, column, &scalar) && scalar_to_i64(scalar, value);
}
