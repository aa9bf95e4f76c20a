#include "store/change.h"

#include "base/varint.h"
#include "store/emit.h"
#include "store/field_expiry.h"
#include "store/indexing.h"
#include "store/row.h"
#include "store/use.h"
#include "store/watch.h"
#include "types/value.h"

void change_insert(struct key *key, struct entry *entry)
{
    key->slot = dict_insert(&key->database->keys, entry, key_hash(key));
    key->type = entry_type(entry);
    use_note_new(key);
    indexing_arrive(key);
    if (UNLIKELY(hash_is_timed(entry)))
        field_expiry_schedule(key, hash_earliest_deadline_ms(entry));
    if (entry->has_deadline)
        database_change_deadline(key->database, DEADLINE_NONE, entry_deadline_ms(entry));
}

struct entry *change_take(struct key *key)
{
    use_note_gone(key);
    indexing_depart(key);
    if (UNLIKELY(hash_is_timed(key_entry(key))))
        field_expiry_schedule(key, DEADLINE_NONE);
    struct entry *entry = dict_remove(&key->database->keys, key->slot, key_hash(key));
    if (entry->has_deadline)
        database_change_deadline(key->database, entry_deadline_ms(entry), DEADLINE_NONE);
    key->slot = NULL;
    key->type = TYPE_NONE;
    return entry;
}

NEVER_INLINE void change_remove(struct store *store, struct key *key)
{
    if (!key->slot) {
        row_remove(key);
        return;
    }
    struct entry *entry = change_take(key);
    if (value_free_some(entry))
        VECTOR_PUSH(&store->dead_values, entry);
}

void change_deadline(struct key *key, int64_t deadline_ms)
{
    int64_t old_ms = store_deadline_ms(key);
    database_change_deadline(key->database, old_ms, deadline_ms);
    if (key->slot) {
        struct entry *entry = key_entry(key);
        entry_set_deadline(&entry, deadline_ms);
        change_moved(key, entry);
        return;
    }
    struct table *table = key->table;
    table->deadlines += (uint64_t)(deadline_ms != DEADLINE_NONE) - (old_ms != DEADLINE_NONE);
    if (deadline_ms != DEADLINE_NONE)
        grid_set(table_grid(table), key->place, table->deadline_column, deadline_ms);
    else if (old_ms != DEADLINE_NONE)
        grid_unset(table_grid(table), key->place, table->deadline_column);
}

static NEVER_INLINE uint64_t define_slot(struct record_writer *records, const struct table *table,
                                         unsigned column)
{
    struct record_cell cell = {RECORD_COUNTER, &table->pattern, BYTES("")};
    if (column == table->deadline_column)
        cell.kind = RECORD_DEADLINE;
    else if (table->type == TYPE_HASH)
        cell = (struct record_cell){RECORD_HASH_SET, &table->pattern, table_field_name(table, column)};
    return record_define_slot(records, &cell);
}

void change_log_cell(struct store *store, const struct key *key, unsigned column, int64_t value)
{
    if (!store->records)
        return;
    if (UNLIKELY(!record_slot_is_valid(store->records, key->table->log_slots[column])))
        key->table->log_slots[column] = define_slot(store->records, key->table, column);
    record_write_cell(store->records, key->database_index, key->table->log_slots[column], key->id, value);
}

void change_log_deadline(struct store *store, const struct key *key, int64_t deadline_ms)
{
    if (key->slot)
        change_log(store, RECORD_OF(key, DEADLINE, deadline_ms), NULL, 0);
    else
        change_log_cell(store, key, key->table->deadline_column, deadline_ms);
}

/* Each key has two cells of `changed_at`, as in a Bloom filter. They depend on the table that owns the key,
 * which is why whatever changes that announces a change to everything. */
struct cell_pair {
    uint32_t *first, *second;
};

static ALWAYS_INLINE struct cell_pair cells_of(struct store *store, struct key *key)
{
    uint64_t mixed = key->table ? (key->id + (uintptr_t)key->table) * 0x9e3779b97f4a7c15U : key_hash(key);
    /* Both lie in one line of the cache. */
    size_t first = (mixed >> 50) % UNSETTLED_CELLS;
    return (struct cell_pair){&store->changed_at[first], &store->changed_at[first ^ (mixed >> 46 & 15)]};
}

bool change_is_unsettled(struct store *store, struct key *key)
{
    struct cell_pair cells = cells_of(store, key);
    uint64_t settled = store->log->settled, span = log_end(store->log) - settled;
    return store->all_changed_at > settled ||
           ((uint32_t)(*cells.first - settled - 1) < span && (uint32_t)(*cells.second - settled - 1) < span);
}

static NEVER_INLINE void queue_event(struct store *store, const struct key *key, enum event event)
{
    char *to = buffer_reserve(&store->events, (size_t)3 * VARINT_MAX_SIZE + key->name.length);
    buffer_commit(&store->events,
                  prefixed_write(varint_write(varint_write(to, event), key->database_index), key->name));
}

void change_queue_event(struct store *store, const struct key *key, enum event event)
{
    if (UNLIKELY(store->wanted_events[event]))
        queue_event(store, key, event);
}

bool store_take_event(struct store *store, struct event_notice *notice)
{
    if (store->events_taken == store->events.length) {
        store->events_taken = store->events.length = 0;
        return false;
    }
    const char *at = store->events.data + store->events_taken;
    notice->event = (enum event)varint_read(&at);
    notice->database = (unsigned)varint_read(&at);
    notice->key = prefixed_read(&at);
    store->events_taken = (size_t)(at - store->events.data);
    return true;
}

void change_announce_unwatched(struct store *store, struct key *key, enum event event)
{
    store->changes++;
    if (store->records) {
        struct cell_pair cells = cells_of(store, key);
        *cells.first = *cells.second = (uint32_t)log_end(store->log);
        store->saw_unsettled = true;
    }
    change_queue_event(store, key, event);
}

static NEVER_INLINE void tell_watchers(struct store *store, struct key *key, enum event event)
{
    watch_touch(store, key);
    bool is_asked_for =
        store->writing && event != EVENT_EXPIRED && event != EVENT_HEXPIRED && event != EVENT_EVICTED;
    if (store->notes.wanted)
        change_notes_add(&store->notes, (struct change_note){key->name, is_asked_for});
}

void change_announce(struct store *store, struct key *key, enum event event)
{
    change_announce_unwatched(store, key, event);
    if (UNLIKELY(store->watched_count > 0))
        tell_watchers(store, key, event);
}

void change_announce_all(struct store *store)
{
    store->epoch++;
    store->changes++;
    if (store->records) {
        store->all_changed_at = log_end(store->log);
        store->saw_unsettled = true;
    }
}

void store_observe_all(struct store *store)
{
    store->saw_unsettled = true;
}

void change_delete(struct store *store, struct key *key, enum event event)
{
    /* Removed last, since the key's name may lie in its own entry. */
    change_log(store, RECORD_OF(key, DELETE, 0), NULL, 0);
    change_announce(store, key, event);
    change_remove(store, key);
}

/* A value that is made at once takes time in proportion to its size, but is freed in slices, which a run of
 * such commands would outpace. So each frees at least as much as it has made. */
static void free_as_much_as(struct store *store, const struct entry *made)
{
    entry_vector *dead = &store->dead_values;
    size_t steps = dead->count > 0 && value_is_large(made) ? value_memory(made) / KIB : 0;
    for (; steps > 0 && dead->count > 0; steps--)
        dead->count -= !value_free_some(dead->items[dead->count - 1]);
}

void change_replace(struct store *store, struct key *key, struct entry *entry, enum event event)
{
    if (store_find(store, key) != TYPE_NONE)
        change_remove(store, key);
    else
        change_queue_event(store, key, EVENT_NEW);
    free_as_much_as(store, entry);
    for (struct cursor cursor = {0}; store->records && !cursor.done;)
        emit_value(store->records, key->database_index, entry, &cursor);

    if (row_take_entry(store, key, entry)) {
        entry_free(entry);
        change_announce(store, key, event);
    } else {
        change_insert(key, entry);
        change_announce(store, key, event);
        row_note_candidate(store, key, entry);
    }
}

enum status change_expect(struct store *store, struct key *key, enum value_type type)
{
    enum value_type found = store_find(store, key);
    if (LIKELY(found == type || found == TYPE_NONE))
        return STATUS_OK;
    if (store->log)
        return STATUS_WRONG_TYPE;
    change_remove(store, key);
    return STATUS_OK;
}
