#include "store/family.h"

#include "store/change.h"
#include "store/cold.h"
#include "store/field_expiry.h"
#include "store/string.h"
#include "table/shelf.h"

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
            roster_add_straggler(family->roster, id);
    }
}

bool family_may_have_expired(const struct family *family)
{
    const struct table *table = family->table;
    const struct deadlines *deadlines = &family->database->deadlines;
    if (table && table->deadlines == 0 && family->roster->stragglers.rows == 0)
        return false;
    if (family->roster->stragglers.rows > 0 && field_expiry_is_due(family->store, family->database))
        return true;
    /* The earliest deadline leaves out those of cold rows. */
    return deadlines->count > 0 && (deadlines->earliest_ms < family->store->now_ms ||
                                    (table && table->deadlines > 0 && table->sheet->shelf));
}

const struct index *family_index(const struct family *family, struct bytes column)
{
    struct column_index *index = roster_index(family->roster, family_column(family->table, column));
    const struct shelf *shelf = index ? family->table->sheet->shelf : NULL;
    /* An outdated file stands for records that could not be applied. */
    if (!index || !index->built.done || (shelf && shelf->outdated_files > 0))
        return NULL;
    index_settle(&index->index);
    return &index->index;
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

/* As grid_take_rows, for up to `wanted` blocks, which this starts to load. A batch may be empty. */
static size_t take_blocks(const struct grid *grid, struct id_span *span, bool backward,
                          struct row_batch batches[], size_t wanted)
{
    struct id_span whole = *span;
    span->done = grid->rows == 0;
    if (span->done)
        return 0;
    struct tree_path path;
    struct block **slot = tree_descend(&grid->tree, backward ? whole.last : whole.first, &path);
    size_t count = 0;
    do {
        batches[count++] = (struct row_batch){*slot, UINT64_MAX};
        cache_fetch(*slot);
        uint64_t fence = backward ? tree_fence(&grid->tree, &path) : 0;
        slot = tree_step(&grid->tree, &path, !backward);
        span->done = !slot;
        if (slot)
            span_pass(span, backward ? fence : tree_fence(&grid->tree, &path) - 1, backward);
    } while (!span->done && count < wanted);

    batches[0].rows = block_rows_in(batches[0].block, whole);
    batches[count - 1].rows = block_rows_in(batches[count - 1].block, whole);
    return count;
}

/* Keeps the part of a span that a walk has covered, when `rest` is left of it. */
static void keep_covered(struct id_span *span, struct id_span rest, bool backward)
{
    if (!rest.done)
        span_stop_before(span, backward ? rest.last : rest.first, backward);
}

static void list_ids(struct stretch *stretch, struct row_batch batch)
{
    for (uint64_t rows = batch.rows; rows; rows &= rows - 1)
        stretch->ids[stretch->id_count++] = block_id(batch.block, bits_lowest(rows));
}

/* Lists the first few stragglers and foreigners of the span, and cuts it to where the list is whole. */
static void list_others(const struct family *family, struct id_span *span, bool backward,
                        struct stretch *stretch)
{
    uint64_t id, nearest = 0;
    bool has_foreigner = false;
    for (size_t at = 0; family_next_foreigner(family, &at, &id);) {
        if (span_has(*span, id)) {
            *(backward ? &span->first : &span->last) = nearest = id;
            has_foreigner = true;
        }
    }

    struct id_span rest = *span;
    struct row_batch batch = grid_take_rows(&family->roster->stragglers, &rest, backward);
    list_ids(stretch, batch);
    if (batch.rows)
        keep_covered(span, rest, backward);
    else if (has_foreigner)
        stretch->ids[stretch->id_count++] = nearest;
}

uint64_t family_rows_in_file(const struct table *table, const struct extent *extent)
{
    return table->type == TYPE_HASH ? extent->rows : extent_tally(extent, table->value_column).cells;
}

enum overlap {
    OVERLAP_NONE,
    OVERLAP_SOME,
    OVERLAP_ALL,
};

/* How many of a file's rows are within the walk's bounds. */
static enum overlap overlap_of(const struct table *table, const struct extent *extent,
                               const struct family_walk *walk)
{
    if (extent->outdated || table->sheet->lexicon)
        return OVERLAP_SOME;
    uint64_t rows = family_rows_in_file(table, extent);
    bool some = rows > 0, all = true;
    for (size_t i = 0; i < walk->bounds_count; i++) {
        const struct column_bounds *bounds = &walk->bounds[i];
        struct column_tally tally = extent_tally(extent, bounds->column);
        some &= tally.cells > 0 && tally.least <= bounds->high && tally.most >= bounds->low;
        all &= tally.cells == rows && tally.least >= bounds->low && tally.most <= bounds->high;
    }
    return !some ? OVERLAP_NONE : all ? OVERLAP_ALL : OVERLAP_SOME;
}

/* Lists the first few rows of the span, and cuts it to where the list is whole. */
static enum status list_rows(const struct table *table, const struct family_walk *walk, struct id_span *span,
                             struct stretch *stretch)
{
    const struct sheet *sheet = table->sheet;
    const struct extent *file = sheet->shelf ? shelf_narrow(sheet->shelf, span, walk->backward) : NULL;
    enum overlap overlap = file ? overlap_of(table, file, walk) : OVERLAP_NONE;
    bool may_tally = overlap == OVERLAP_ALL && walk->takes_tallies && span->first == file->first_id &&
                     span->last == file->last_id;

    struct id_span rest = *span;
    if (overlap == OVERLAP_NONE || may_tally)
        stretch->batch_count = take_blocks(&sheet->grid, &rest, walk->backward, stretch->batches,
                                           sheet->lexicon ? 1 : walk->step_blocks);
    /* The hot rows among a file's have to be seen at the same moment. */
    if (may_tally && rest.done) {
        stretch->tallied = file;
    } else if (overlap != OVERLAP_NONE) {
        rest = *span;
        TRY(sheet_next_rows(sheet, &rest, walk->backward, walk->may_wait, stretch->batches));
        stretch->batch_count = stretch->batches[0].rows != 0;
    }
    keep_covered(span, rest, walk->backward);

    for (size_t i = 0; i < stretch->batch_count; i++)
        stretch->batches[i].rows &= table_rows_in(table, stretch->batches[i].block);
    if (sheet->lexicon && stretch->batch_count > 0)
        list_ids(stretch, stretch->batches[--stretch->batch_count]);
    return STATUS_OK;
}

enum status family_step(const struct family *family, struct family_walk *walk, struct stretch *stretch)
{
    struct id_span part = walk->span;
    stretch->tallied = NULL;
    stretch->batch_count = stretch->id_count = 0;
    list_others(family, &part, walk->backward, stretch);
    if (walk->step_blocks > 0 && family->table && family->table->rows > 0)
        TRY(list_rows(family->table, walk, &part, stretch));

    size_t kept = 0;
    for (size_t i = 0; i < stretch->id_count; i++) {
        stretch->ids[kept] = stretch->ids[i];
        kept += span_has(part, stretch->ids[i]);
    }
    stretch->id_count = kept;
    span_pass(&walk->span, walk->backward ? part.first : part.last, walk->backward);
    return STATUS_OK;
}

void members_add(struct members *members, const struct family *family, const struct pattern *pattern,
                 uint64_t id)
{
    struct bytes name = pattern_key(pattern, id, members->names[members->count]);
    struct key *key = &members->keys[members->count++];
    store_resolve(family->store, family->database->index, name, key);
    key->hidden_before_ms = family->store->now_ms;
}

/* The store would first look for a cold row, at the cost of a read. */
static bool find_if_ordinary(struct key *key)
{
    const struct dict *keys = &key->database->keys;
    key->slot = keys->count > 0 ? dict_find(keys, key->name, key_hash(key)) : NULL;
    key->type = key->slot ? entry_type(key_entry(key)) : TYPE_NONE;
    return key->slot;
}

static NEVER_INLINE enum status find_among_cold_rows(struct members *members, struct store *store,
                                                     bool may_wait)
{
    struct key rows[FAMILY_STEP_KEYS];
    size_t count = 0;
    for (size_t i = 0; i < members->count; i++) {
        if (!find_if_ordinary(&members->keys[i]))
            rows[count++] = members->keys[i];
    }
    TRY(store_reach(store, rows, count, may_wait));
    for (size_t i = 0; i < members->count; i++) {
        if (!members->keys[i].slot)
            key_peek(store, &members->keys[i]);
    }
    return STATUS_OK;
}

enum status members_find(struct members *members, const struct family *family, bool may_wait)
{
    coder_release(&family->store->coder);
    store_prefetch(members->keys, members->count);
    if (store_has_cold_rows(family->store))
        return find_among_cold_rows(members, family->store, may_wait);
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
    if (key->type == TYPE_HASH && key_hides_fields(key) && store_hash_length(key) == 0)
        return true;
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
