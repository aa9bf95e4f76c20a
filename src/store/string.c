#include "store/string.h"

#include "store/change.h"
#include "store/indexing.h"
#include "store/row.h"
#include "store/text.h"
#include "types/hll.h"

struct scalar store_string(const struct key *key)
{
    if (key->slot)
        return scalar_of_bytes(entry_value(key_entry(key)));
    if (UNLIKELY(key->table->sheet->lexicon))
        return scalar_of_bytes(lexicon_lend(key->table->sheet->lexicon, *key->place.slot, key->place.row));
    return scalar_of_integer(key->cell.value);
}

enum status store_get(struct store *store, struct key *key, struct scalar *value)
{
    TRY(store_expect(store_read(store, key), TYPE_STRING));
    *value = store_string(key);
    return STATUS_OK;
}

static enum status text_of(const struct key *key, char room[INTEGER_TEXT_SIZE], struct bytes *text)
{
    *text = key->type == TYPE_STRING ? scalar_bytes(store_string(key), room) : BYTES("");
    return status_allow_missing(store_expect(key->type, TYPE_STRING));
}

enum status store_read_text(struct store *store, struct key *key, char room[INTEGER_TEXT_SIZE],
                            struct bytes *text)
{
    store_read(store, key);
    return text_of(key, room, text);
}

enum status store_find_text(struct store *store, struct key *key, char room[INTEGER_TEXT_SIZE],
                            struct bytes *text)
{
    store_find(store, key);
    return text_of(key, room, text);
}

static ALWAYS_INLINE bool is_string_row(const struct key *key)
{
    return key->type == TYPE_STRING && !key->slot;
}

/* Whether the key is, or can now be made, a row of a string table. */
static ALWAYS_INLINE bool takes_row(const struct key *key)
{
    return is_string_row(key) || (key->type == TYPE_NONE && row_is_welcome(key, TYPE_STRING));
}

static ALWAYS_INLINE bool takes_cell(const struct key *key)
{
    return takes_row(key) && !key->table->sheet->lexicon;
}

static NEVER_INLINE void place_cell(struct store *store, struct key *key, int64_t value)
{
    if (key->type == TYPE_NONE) {
        row_create(key);
        change_queue_event(store, key, EVENT_NEW);
    }
    grid_set(table_grid(key->table), key->place, key->table->value_column, value);
}

static ALWAYS_INLINE void put_cell(struct store *store, struct key *key, int64_t value)
{
    indexing_set_cell(key, key->table->value_column, value);
    if (key->type == TYPE_NONE || !cell_overwrite(&key->cell, value))
        place_cell(store, key, value);
    change_log_cell(store, key, key->table->value_column, value);
}

/* Sets a key, in whatever form it was found, as a text or by way of an entry. */
static NEVER_INLINE void put_bytes(struct store *store, struct key *key, struct bytes value,
                                   int64_t deadline_ms, enum event event)
{
    bool is_new = key->type == TYPE_NONE, tries_text = text_table_owns(key) && takes_row(key);
    if (is_new)
        change_queue_event(store, key, EVENT_NEW);
    struct coded_text coded;
    if (tries_text && lexicon_code(key->table->sheet->lexicon, value, &coded)) {
        text_put(key, &coded, deadline_ms);
    } else if (key->type == TYPE_STRING && key->slot) {
        struct entry *entry = key_entry(key);
        indexing_withdraw(key);
        entry_set_value(&entry, value);
        change_moved(key, entry);
        indexing_enter(key);
        if (entry->has_deadline || deadline_ms != DEADLINE_NONE)
            change_deadline(key, deadline_ms);
    } else {
        if (!is_new)
            change_remove(store, key);
        change_insert(key, entry_create(key->name, TYPE_STRING, value, deadline_ms));
    }
    change_log(store, RECORD_OF(key, STRING, deadline_ms), &value, 1);
    change_announce(store, key, event);

    if (key->table && !tries_text)
        row_adopt(store, key);
    else if (!key->table && is_new)
        row_note_candidate(store, key, key_entry(key));
}

static int64_t deadline_if_any(const struct key *key)
{
    return key->type == TYPE_NONE ? DEADLINE_NONE : store_deadline_ms(key);
}

void store_set(struct store *store, struct key *key, struct bytes value, int64_t deadline_ms,
               enum event event)
{
    store_find(store, key);
    bool sets_deadline = deadline_ms > 0;
    if (deadline_ms == DEADLINE_KEEP)
        deadline_ms = deadline_if_any(key);

    int64_t integer;
    if (takes_cell(key) && bytes_to_i64(value, &integer)) {
        put_cell(store, key, integer);
        /* A COUNTER record keeps the deadline, and in replay that may be the deadline of a later copy. But
         * then a later record sets it too. */
        if (deadline_ms != (key->table->deadlines ? store_deadline_ms(key) : DEADLINE_NONE)) {
            change_deadline(key, deadline_ms);
            change_log_deadline(store, key, deadline_ms);
        }
        change_announce(store, key, event);
    } else {
        put_bytes(store, key, value, deadline_ms, event);
    }
    if (sets_deadline)
        change_queue_event(store, key, EVENT_EXPIRE);
}

static ALWAYS_INLINE void put_integer(struct store *store, struct key *key, int64_t value, enum event event)
{
    if (LIKELY(takes_cell(key))) {
        put_cell(store, key, value);
        change_announce(store, key, event);
    } else {
        char room[INTEGER_TEXT_SIZE];
        put_bytes(store, key, i64_to_bytes(room, value), deadline_if_any(key), event);
    }
}

void store_set_integer(struct store *store, struct key *key, int64_t value, enum event event)
{
    store_find(store, key);
    put_integer(store, key, value, event);
}

struct entry *store_draft_string(struct bytes name, size_t length)
{
    struct entry *draft = entry_create(name, TYPE_STRING, BYTES(""), DEADLINE_NONE);
    entry_splice(&draft, 0, 0, length);
    return draft;
}

void store_set_draft(struct store *store, struct key *key, struct entry *draft)
{
    change_replace(store, key, draft, EVENT_SET);
}

enum status store_add(struct store *store, struct key *key, int64_t delta, int64_t *sum)
{
    TRY(change_expect(store, key, TYPE_STRING));
    int64_t value = 0;
    if (key->type == TYPE_STRING && !scalar_to_i64(store_string(key), &value))
        return STATUS_NOT_INTEGER;
    if (__builtin_add_overflow(value, delta, sum))
        return STATUS_OVERFLOW;
    put_integer(store, key, *sum, EVENT_INCRBY);
    return STATUS_OK;
}

enum status store_set_range(struct store *store, struct key *key, uint64_t offset, struct bytes bytes,
                            enum event event, size_t *length)
{
    TRY(change_expect(store, key, TYPE_STRING));
    uint64_t limit = store->log ? (uint64_t)store->settings->proto_max_bulk_len : ENTRY_MAX_LENGTH;
    if (offset > limit || offset + bytes.length > limit)
        return STATUS_STRING_TOO_LONG;
    size_t end = offset + bytes.length;
    if (UNLIKELY(!memory_can_take(end)) && store->log &&
        (!key->slot || bulk_footprint(end) > bulk_footprint(key_entry(key)->value_length)))
        return STATUS_NO_ROOM;

    if (key->type == TYPE_NONE) {
        change_queue_event(store, key, EVENT_NEW);
        change_insert(key, entry_create(key->name, TYPE_STRING, BYTES(""), DEADLINE_NONE));
    } else if (!key->slot) {
        row_evict(key);
    }
    struct entry *entry = key_entry(key);
    indexing_withdraw(key);
    size_t old_length = entry->value_length;
    if (end > old_length)
        memset(entry_splice(&entry, old_length, 0, end - old_length), 0,
               MAX(offset, old_length) - old_length);
    bytes_copy(entry_value_data(entry) + offset, bytes);
    change_moved(key, entry);
    indexing_enter(key);
    *length = entry->value_length;

    /* store/hll.c says why. */
    if (UNLIKELY(hll_is_elastic(entry_value(entry))))
        change_log(store, RECORD_OF(key, STRING, entry_deadline_ms(entry)),
                   (struct bytes[]){entry_value(entry)}, 1);
    else
        change_log(store, RECORD_OF(key, STRING_RANGE, (int64_t)offset), &bytes, 1);
    change_announce(store, key, event);
    if (text_table_owns(key))
        row_adopt(store, key);
    return STATUS_OK;
}
