/* From a key's name to where its value is. */
#include "base/cache.h"
#include "store/change.h"
#include "store/cold.h"
#include "store/field_expiry.h"
#include "store/row.h"
#include "types/value.h"

enum {
    /* Asked for all at once, most of the blocks' lines would not come. So each search asks for a later one's.
     */
    ROWS_AHEAD = 24
};

void store_resolve(struct store *store, unsigned database, struct bytes name, struct key *key)
{
    key->name = name;
    key->database_index = database;
    key->epoch = store->epoch;
    key->database = store->databases[database];
    key->table = catalog_owner(&key->database->catalog, name, &key->id);
    key->member = NULL;
    key->hash = 0;
    key->hidden_before_ms = 0;
    key->place.slot = NULL;
}

/* Whether the key is as likely to be an ordinary one as to be a row. */
static bool may_be_ordinary(const struct key *key)
{
    return !key->table || key->database->keys.count > key->table->rows / 4;
}

static NEVER_INLINE void approach_values(struct key *const keys[], const struct entry *const entries[],
                                         size_t count)
{
    struct approach approaches[STORE_PREFETCH_KEYS], *going[STORE_PREFETCH_KEYS];
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        /* A short string has come with its key. */
        if (!entries[i] ||
            (entry_type(entries[i]) == TYPE_STRING && entry_size(entries[i]) <= 2 * (size_t)CACHE_LINE_SIZE))
            continue;
        approaches[left] =
            (struct approach){entries[i], keys[i]->member ? *keys[i]->member : (struct bytes){0}};
        going[left] = &approaches[left];
        left++;
    }
    while (left > 0) {
        size_t taken = left;
        left = 0;
        for (size_t i = 0; i < taken; i++) {
            going[left] = going[i];
            left += value_approach(going[i]);
        }
    }
}

static ALWAYS_INLINE void fetch_block(const struct key *key, const struct tree_probe *probe)
{
    const char *block = (const char *)*probe->slot;
    size_t size = key->table->sheet->typical_block_size;
    /* A block of one counter takes three lines or four. */
    cache_fetch(block + CACHE_LINE_SIZE);
    cache_fetch(block + size);
    for (size_t offset = 2 * (size_t)CACHE_LINE_SIZE; offset < size; offset += CACHE_LINE_SIZE)
        cache_fetch(block + offset);
}

/* A search is a long chain of steps, so those of several rows are best made back to back. */
static ALWAYS_INLINE void find_rows(struct key *const keys[], const struct tree_probe probes[], size_t count)
{
    /* In a large table, finding a block's page takes longer than loading it, so that is begun for all. */
    for (size_t i = 0; i < count; i++)
        cache_fetch(*probes[i].slot);
    for (size_t i = 0; i < MIN(count, ROWS_AHEAD); i++)
        fetch_block(keys[i], &probes[i]);
    for (size_t i = 0; i < count; i++) {
        if (i + ROWS_AHEAD < count)
            fetch_block(keys[i + ROWS_AHEAD], &probes[i + ROWS_AHEAD]);
        keys[i]->place.slot = probes[i].slot;
        keys[i]->has_row = block_find(*probes[i].slot, keys[i]->id, &keys[i]->place.row);
    }
}

/* A text lies far behind the head of its block. */
static NEVER_INLINE void fetch_texts(struct key *const keys[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (keys[i]->has_row && keys[i]->table->sheet->lexicon) {
            struct bytes text = block_bytes(*keys[i]->place.slot, keys[i]->place.row);
            cache_fetch_range(text.data, text.length);
        }
    }
}

HOT_PATH NEVER_INLINE void store_prefetch(struct key keys[], size_t count)
{
    struct tree_probe probes[STORE_PREFETCH_KEYS];
    struct key *rows[STORE_PREFETCH_KEYS], *ordinary[STORE_PREFETCH_KEYS];
    size_t row_count = 0, ordinary_count = 0;
    uintptr_t lexicons = 0;
    for (struct key *key = keys; key < keys + count; key++) {
        if (key->table && table_grid(key->table)->rows > 0) {
            struct sheet *sheet = key->table->sheet;
            if (UNLIKELY(sheet->measured_version != sheet->grid.tree.version))
                sheet_measure(sheet);
            key->tree_version = sheet->grid.tree.version;
            key->row_version = sheet->grid.row_version;
            probes[row_count] = (struct tree_probe){&sheet->grid.tree, key->id};
            rows[row_count++] = key;
            lexicons |= (uintptr_t)sheet->lexicon;
        }
        if (may_be_ordinary(key)) {
            dict_prefetch_slot(&key->database->keys, key_hash(key));
            ordinary[ordinary_count++] = key;
        }
    }

    tree_probe(probes, row_count);
    find_rows(rows, probes, row_count);
    if (UNLIKELY(lexicons))
        fetch_texts(rows, row_count);
    const struct entry *entries[STORE_PREFETCH_KEYS];
    for (size_t i = 0; i < ordinary_count; i++)
        entries[i] = dict_prefetch_entry(&ordinary[i]->database->keys, ordinary[i]->hash);
    if (ordinary_count > 0)
        approach_values(ordinary, entries, ordinary_count);
}

static NEVER_INLINE void find_place(struct key *key, const struct grid *grid)
{
    if (!key->place.slot || key->tree_version != grid->tree.version)
        key->place.slot = tree_slot(&grid->tree, key->id);
    key->has_row = key->place.slot && grid_find_in_block(key->id, &key->place);
    key->tree_version = grid->tree.version;
    key->row_version = grid->row_version;
}

static ALWAYS_INLINE bool find_row(struct key *key)
{
    const struct table *table = key->table;
    const struct grid *grid = table_grid(table);
    if (UNLIKELY(!key->place.slot || key->tree_version != grid->tree.version ||
                 key->row_version != grid->row_version))
        find_place(key, grid);
    return key->has_row && (table->type == TYPE_HASH ||
                            block_cell(*key->place.slot, key->place.row, table->value_column, &key->cell));
}

static NEVER_INLINE void resolve_again(struct store *store, struct key *key)
{
    store_resolve(store, key->database_index, key->name, key);
}

bool key_may_be_cold(struct store *store, struct key *key)
{
    if (key->epoch != store->epoch)
        resolve_again(store, key);
    return key->table && key->table->sheet->shelf && !find_row(key) && !key->has_row;
}

static ALWAYS_INLINE enum value_type find(struct store *store, struct key *key, bool only_reads)
{
    if (UNLIKELY(key->epoch != store->epoch))
        resolve_again(store, key);
    if (key->table && (find_row(key) || (UNLIKELY(key->table->sheet->shelf) && !key->has_row &&
                                         cold_find(store, key, !only_reads || store->writing)))) {
        key->slot = NULL;
        return key->type = key->table->type;
    }
    const struct dict *keys = &key->database->keys;
    key->slot = keys->count ? dict_find(keys, key->name, key_hash(key)) : NULL;
    return key->type = key->slot ? entry_type(key_entry(key)) : TYPE_NONE;
}

enum value_type key_find(struct store *store, struct key *key)
{
    return find(store, key, false);
}

enum value_type key_peek(struct store *store, struct key *key)
{
    bool writing = store->writing;
    store->writing = false;
    find(store, key, true);
    store->writing = writing;
    return key->type;
}

static NEVER_INLINE void expire_if_due(struct store *store, struct key *key)
{
    int64_t deadline_ms = store_deadline_ms(key);
    if (deadline_ms == DEADLINE_NONE || deadline_ms >= store->now_ms || !store_expires_keys(store) ||
        share_hides(&store->share, key->name))
        return;
    if (!change_is_possible(store, key)) {
        key->type = TYPE_NONE;
        return;
    }
    store->counts.expired++;
    key_find(store, key);
    change_delete(store, key, EVENT_EXPIRED);
}

static ALWAYS_INLINE enum value_type find_live(struct store *store, struct key *key, bool only_reads)
{
    if (find(store, key, only_reads) != TYPE_NONE &&
        UNLIKELY(key->slot ? dict_has_deadline(key->slot) : key->table->deadlines > 0))
        expire_if_due(store, key);
    if (key->type == TYPE_HASH && key->slot && UNLIKELY(hash_is_timed(key_entry(key))))
        field_expiry_hide(store, key);
    if (!store->saw_unsettled && store->log && store->log->settled != log_end(store->log))
        store->saw_unsettled = change_is_unsettled(store, key);
    return key->type;
}

enum value_type store_find(struct store *store, struct key *key)
{
    return find_live(store, key, false);
}

enum value_type store_peek(struct store *store, struct key *key)
{
    return find_live(store, key, true);
}

enum value_type store_read(struct store *store, struct key *key)
{
    if (LIKELY(store_peek(store, key) != TYPE_NONE)) {
        store->counts.hits++;
    } else {
        store->counts.misses++;
        change_queue_event(store, key, EVENT_KEYMISS);
    }
    return key->type;
}

int64_t store_deadline_ms(const struct key *key)
{
    int64_t deadline_ms = DEADLINE_NONE;
    if (key->slot)
        return entry_deadline_ms(key_entry(key));
    return grid_get(key->place, key->table->deadline_column, &deadline_ms) ? deadline_ms : DEADLINE_NONE;
}

size_t store_memory(const struct key *key)
{
    if (key->slot)
        return value_memory(key_entry(key)) + key->database->keys.table_bytes / key->database->keys.count;
    return (table_bytes(key->table) + key->table->rows - 1) / key->table->rows;
}

const char *store_encoding_name(const struct key *key)
{
    if (key->slot)
        return value_encoding_name(key_entry(key));
    if (key->table->sheet->lexicon)
        return value_string_encoding_name(
            lexicon_lend(key->table->sheet->lexicon, *key->place.slot, key->place.row));
    return key->type == TYPE_HASH ? "listpack" : "int";
}
