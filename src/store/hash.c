#include "store/hash.h"

#include "base/random.h"
#include "store/change.h"
#include "store/collection.h"
#include "store/field_expiry.h"
#include "store/indexing.h"
#include "store/row.h"

_Static_assert((int)STORE_STEP_FIELDS >= TABLE_MAX_FIELDS, "");

enum status store_read_hash(struct store *store, struct key *key)
{
    return status_allow_missing(store_expect(store_read(store, key), TYPE_HASH));
}

size_t store_hash_length(const struct key *key)
{
    if (key->type == TYPE_NONE)
        return 0;
    if (key->slot)
        return hash_length(key_entry(key)) -
               (key_hides_fields(key) ? hash_count_due(key_entry(key), key->hidden_before_ms) : 0);
    return bits_count(block_columns_of(*key->place.slot, key->place.row) >> 1);
}

bool store_hash_get(const struct key *key, struct bytes field, struct scalar *value)
{
    if (key->type == TYPE_NONE)
        return false;
    if (key->slot)
        return hash_get(key_entry(key), field, value) &&
               !(key_hides_fields(key) && field_is_hidden(key, field));
    unsigned column = table_find_field(key->table, field);
    *value = scalar_of_integer(0);
    return column != TABLE_NO_FIELD && grid_get(key->place, column, &value->integer);
}

static bool is_hidden(const struct key *key, struct hash_pair pair)
{
    char room[INTEGER_TEXT_SIZE];
    return field_is_hidden(key, scalar_bytes(pair.field, room));
}

static NEVER_INLINE size_t next_shown(const struct key *key, struct cursor *cursor, size_t wanted,
                                      struct hash_pair pairs[HASH_STEP_PAIRS])
{
    size_t shown = 0;
    while (shown == 0 && !cursor->done) {
        size_t count = hash_next(key_entry(key), cursor, wanted, pairs);
        for (size_t i = 0; i < count; i++) {
            pairs[shown] = pairs[i];
            shown += !is_hidden(key, pairs[i]);
        }
    }
    return shown;
}

size_t store_hash_next(const struct key *key, struct cursor *cursor, size_t wanted,
                       struct hash_pair fields[STORE_STEP_FIELDS])
{
    if (key->type != TYPE_NONE && key->slot)
        return key_hides_fields(key) ? next_shown(key, cursor, wanted, fields)
                                     : hash_next(key_entry(key), cursor, wanted, fields);
    size_t count = 0;
    if (key->type != TYPE_NONE && !cursor->done) {
        const struct block *block = *key->place.slot;
        for (unsigned column = 1; column < block->columns; column++) {
            int64_t value;
            if (block_get(block, key->place.row, column, &value))
                fields[count++] = (struct hash_pair){scalar_of_bytes(table_field_name(key->table, column)),
                                                     scalar_of_integer(value)};
        }
    }
    cursor->done = true;
    return count;
}

struct hash_pair store_hash_random(struct store *store, const struct key *key)
{
    if (key->slot) {
        struct hash_pair pair;
        do
            pair = hash_random(key_entry(key), &store->random_state);
        while (key_hides_fields(key) && is_hidden(key, pair));
        return pair;
    }
    struct hash_pair fields[STORE_STEP_FIELDS];
    size_t count = store_hash_next(key, &(struct cursor){0}, STORE_STEP_FIELDS, fields);
    return fields[random_below(&store->random_state, count)];
}

/* Whether the key is, or can now be made, a row. */
static ALWAYS_INLINE bool takes_cells(const struct key *key)
{
    return key->type == TYPE_NONE ? row_is_welcome(key, TYPE_HASH) : !key->slot;
}

static ALWAYS_INLINE void put_cell(struct store *store, struct key *key, unsigned column, int64_t value)
{
    if (key->type == TYPE_NONE) {
        row_create(key);
        change_queue_event(store, key, EVENT_NEW);
    }
    indexing_set_cell(key, column, value);
    grid_set(table_grid(key->table), key->place, column, value);
    change_log_cell(store, key, column, value);
}

/* The key was just found, and is a hash or missing. Returns how many fields are new. */
static NEVER_INLINE size_t put_pairs(struct store *store, struct key *key, const struct bytes pairs[],
                                     size_t count, enum event event)
{
    size_t added = 0;
    struct row_cells cells;
    if (takes_cells(key) && row_fit_fields(store, key, pairs, count, &cells)) {
        for (size_t i = 0; i < cells.count; i++) {
            added +=
                key->type == TYPE_NONE || !block_has_cell(*key->place.slot, key->place.row, cells.columns[i]);
            put_cell(store, key, cells.columns[i], cells.values[i]);
        }
        change_announce(store, key, event);
        return added;
    }

    bool is_new = key->type == TYPE_NONE;
    if (is_new) {
        change_queue_event(store, key, EVENT_NEW);
        change_insert(key, hash_create(key->name));
    } else if (!key->slot) {
        row_evict(key);
    }
    struct entry *entry = key_entry(key);
    indexing_withdraw(key);
    added = hash_set_pairs(&entry, pairs, count);
    change_moved(key, entry);
    indexing_enter(key);
    change_log(store, RECORD_OF(key, HASH_SET, 0), pairs, count);
    change_announce(store, key, event);
    if (is_new)
        row_note_candidate(store, key, entry);
    return added;
}

/* For the start of a write to the fields that are every `step`th item. */
static ALWAYS_INLINE enum status find_fields(struct store *store, struct key *key, const struct bytes items[],
                                             size_t count, size_t step)
{
    TRY(change_expect(store, key, TYPE_HASH));
    if (key_hides_fields(key))
        field_expiry_purge(store, key, items, count, step);
    return STATUS_OK;
}

static ALWAYS_INLINE bool is_timed(const struct key *key)
{
    return key->slot && UNLIKELY(hash_is_timed(key_entry(key)));
}

enum status store_hash_set(struct store *store, struct key *key, const struct bytes pairs[], size_t count,
                           enum event event, size_t *added)
{
    TRY(find_fields(store, key, pairs, count, 2));
    if (is_timed(key))
        field_expiry_clear(store, key, pairs, count, 2);
    *added = put_pairs(store, key, pairs, count, event);
    return STATUS_OK;
}

enum status store_hash_update(struct store *store, struct key *key, const struct bytes pairs[], size_t count,
                              enum event event, size_t *added)
{
    TRY(find_fields(store, key, pairs, count, 2));
    *added = put_pairs(store, key, pairs, count, event);
    return STATUS_OK;
}

enum status store_hash_add(struct store *store, struct key *key, struct bytes field, int64_t delta,
                           int64_t *sum)
{
    TRY(find_fields(store, key, &field, 1, 1));
    unsigned column = takes_cells(key) ? table_find_field(key->table, field) : TABLE_NO_FIELD;
    int64_t value = 0;
    struct scalar text;
    if (column != TABLE_NO_FIELD && key->type != TYPE_NONE)
        grid_get(key->place, column, &value);
    else if (store_hash_get(key, field, &text) && !scalar_to_i64(text, &value))
        return STATUS_FIELD_NOT_INTEGER;
    if (__builtin_add_overflow(value, delta, sum))
        return STATUS_OVERFLOW;

    if (column != TABLE_NO_FIELD) {
        put_cell(store, key, column, *sum);
        change_announce(store, key, EVENT_HINCRBY);
    } else {
        char room[INTEGER_TEXT_SIZE];
        put_pairs(store, key, (struct bytes[]){field, i64_to_bytes(room, *sum)}, 2, EVENT_HINCRBY);
    }
    return STATUS_OK;
}

static bool delete_field(struct key *key, struct bytes field)
{
    if (key->slot) {
        struct entry *entry = key_entry(key);
        bool found = hash_delete(&entry, field);
        change_moved(key, entry);
        return found;
    }
    unsigned column = table_find_field(key->table, field);
    if (column == TABLE_NO_FIELD || !block_has_cell(*key->place.slot, key->place.row, column))
        return false;
    grid_unset(table_grid(key->table), key->place, column);
    return true;
}

enum status store_hash_delete(struct store *store, struct key *key, const struct bytes fields[], size_t count,
                              size_t *removed)
{
    TRY(find_fields(store, key, fields, count, 1));
    *removed = 0;
    if (key->type == TYPE_NONE)
        return STATUS_OK;
    if (is_timed(key))
        field_expiry_clear(store, key, fields, count, 1);
    indexing_withdraw(key);
    for (size_t i = 0; i < count; i++)
        *removed += delete_field(key, fields[i]);
    indexing_enter(key);
    if (*removed == 0)
        return STATUS_OK;

    change_log(store, RECORD_OF(key, HASH_DELETE, 0), fields, count);
    change_announce(store, key, EVENT_HDEL);
    change_delete_if_empty(store, key, store_hash_length(key));
    return STATUS_OK;
}

static size_t text_length(struct scalar scalar)
{
    return scalar.data ? scalar.length : 0;
}

static void emit(struct record_writer *records, struct record_head *head, const struct entry *entry,
                 struct cursor *cursor)
{
    struct hash_pair pairs[HASH_STEP_PAIRS];
    struct cursor start = *cursor;
    size_t count = hash_next(entry, cursor, HASH_STEP_PAIRS, pairs), bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += text_length(pairs[i].field) + text_length(pairs[i].value);
    /* Long values go one at a time. */
    if (bytes > 64 * KIB) {
        *cursor = start;
        count = hash_next(entry, cursor, 1, pairs);
    }
    head->kind = RECORD_HASH_SET;
    record_begin(records, head);
    for (size_t i = 0; i < count; i++) {
        char room[INTEGER_TEXT_SIZE];
        record_add(records, scalar_bytes(pairs[i].field, room));
        record_add(records, scalar_bytes(pairs[i].value, room));
    }
    record_finish(records);
    if (hash_is_timed(entry))
        field_expiry_emit(records, head, entry, pairs, count);
}

static bool apply_deadline(struct store *store, struct key *key, int64_t deadline_ms,
                           const struct bytes fields[], size_t count)
{
    bool valid = deadline_ms >= 0 && deadline_ms <= FIELD_DEADLINE_MAX;
    if (valid && store_find(store, key) == TYPE_HASH)
        store_set_field_deadlines(store, key, fields, count, deadline_ms);
    return valid;
}

static bool apply(struct store *store, struct key *key, const struct record_head *head,
                  const struct bytes items[], size_t count)
{
    size_t changed;
    if (head->kind == RECORD_HASH_DELETE)
        return store_hash_delete(store, key, items, count, &changed) == STATUS_OK;
    if (head->kind == RECORD_HASH_DEADLINE)
        return apply_deadline(store, key, head->numbers[0], items, count);
    return count == 0 || store_hash_update(store, key, items, count, EVENT_HSET, &changed) == STATUS_OK;
}

const struct collection_methods hash_records = {emit, apply};
