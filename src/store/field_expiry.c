#include "store/field_expiry.h"

#include "store/change.h"
#include "store/indexing.h"
#include "store/row.h"
#include "types/zset.h"

enum {
    STEP_FIELDS = 64,
    STEP_BYTES = 16 * 1024,
};

int64_t store_field_deadline_ms(const struct key *key, struct bytes field)
{
    return key->slot ? hash_field_deadline_ms(key_entry(key), field) : DEADLINE_NONE;
}

NEVER_INLINE void field_expiry_schedule(const struct key *key, int64_t deadline_ms)
{
    struct entry **agenda = &key->database->agenda;
    struct zset_lookup lookup;
    if (!*agenda)
        *agenda = zset_create(BYTES(""));
    bool found = zset_find(*agenda, zset_member_of_text(key->name), &lookup);
    if (deadline_ms == DEADLINE_NONE && found)
        zset_remove(agenda, &lookup);
    else if (deadline_ms != DEADLINE_NONE && (!found || lookup.score != (double)deadline_ms))
        zset_put(agenda, &lookup, (double)deadline_ms);
}

/* Memory and the log. Returns whether any deadline has changed. */
static bool put_deadlines(struct store *store, struct key *key, const struct bytes items[], size_t count,
                          size_t step, int64_t deadline_ms)
{
    struct entry *hash = key_entry(key);
    int64_t earliest_ms = hash_earliest_deadline_ms(hash);
    bool changed = false;
    for (size_t i = 0; i < count; i += step) {
        if (deadline_ms == DEADLINE_NONE ? hash_field_deadline_ms(hash, items[i]) == DEADLINE_NONE
                                         : !hash_get(hash, items[i], &(struct scalar){0}))
            continue;
        hash_set_field_deadline(&hash, items[i], deadline_ms);
        if (store->records && !changed)
            record_begin(store->records, RECORD_OF(key, HASH_DEADLINE, deadline_ms));
        if (store->records)
            record_add(store->records, items[i]);
        changed = true;
    }
    if (store->records && changed)
        record_finish(store->records);
    change_moved(key, hash);
    /* A deadline that is put off leaves the agenda as it is: a look in vain costs less than a move each time.
     */
    int64_t next_ms = hash_earliest_deadline_ms(hash);
    if (next_ms != earliest_ms && (next_ms < earliest_ms || earliest_ms == DEADLINE_NONE))
        field_expiry_schedule(key, next_ms);
    return changed;
}

NEVER_INLINE void field_expiry_clear(struct store *store, struct key *key, const struct bytes items[],
                                     size_t count, size_t step)
{
    put_deadlines(store, key, items, count, step, DEADLINE_NONE);
}

void store_set_field_deadlines(struct store *store, struct key *key, const struct bytes fields[],
                               size_t count, int64_t deadline_ms)
{
    if (count == 0 || (!key->slot && deadline_ms == DEADLINE_NONE))
        return;
    if (store_field_deadline_has_passed(store, deadline_ms)) {
        enum status status = store_hash_delete(store, key, fields, count, &(size_t){0});
        ASSERT(status == STATUS_OK);
        return;
    }
    if (!key->slot)
        row_evict(key);
    if (key_hides_fields(key))
        field_expiry_purge(store, key, fields, count, 1);
    if (put_deadlines(store, key, fields, count, 1, deadline_ms))
        change_announce(store, key, deadline_ms == DEADLINE_NONE ? EVENT_HPERSIST : EVENT_HEXPIRE);
}

NEVER_INLINE void field_expiry_hide(struct store *store, struct key *key)
{
    const struct entry *hash = key_entry(key);
    size_t due = store_expires_keys(store) ? hash_count_due(hash, store->now_ms) : 0;
    key->hidden_before_ms = due > 0 ? store->now_ms : 0;
    if (due == 0 || due < hash_length(hash))
        return;
    if (!change_is_possible(store, key)) {
        key->type = TYPE_NONE;
        return;
    }
    store->counts.expired_fields += due;
    change_queue_event(store, key, EVENT_HEXPIRED);
    change_delete(store, key, EVENT_DEL);
}

bool field_is_hidden(const struct key *key, struct bytes field)
{
    int64_t deadline_ms = hash_field_deadline_ms(key_entry(key), field);
    return deadline_ms != DEADLINE_NONE && deadline_ms < key->hidden_before_ms;
}

/* The field must not lie in the hash. */
static void remove_field(struct store *store, struct key *key, struct bytes field)
{
    struct entry *hash = key_entry(key);
    indexing_withdraw(key);
    hash_delete(&hash, field);
    change_moved(key, hash);
    indexing_enter(key);
    change_log(store, RECORD_OF(key, HASH_DELETE, 0), &field, 1);
    store->counts.expired_fields++;
}

static void announce_removal(struct store *store, struct key *key)
{
    field_expiry_schedule(key, hash_earliest_deadline_ms(key_entry(key)));
    change_announce(store, key, EVENT_HEXPIRED);
}

NEVER_INLINE void field_expiry_purge(struct store *store, struct key *key, const struct bytes items[],
                                     size_t count, size_t step)
{
    uint64_t before = store->counts.expired_fields;
    for (size_t i = 0; i < count; i += step) {
        if (field_is_hidden(key, items[i]))
            remove_field(store, key, items[i]);
    }
    if (store->counts.expired_fields > before)
        announce_removal(store, key);
}

/* The agenda is not empty. */
static struct scalar first_of(const struct entry *agenda)
{
    struct zset_item first;
    zset_read(agenda, 0, 1, &first);
    return first.member.data ? scalar_of_bytes(zset_member_text(first.member))
                             : scalar_of_integer((int64_t)first.member.id);
}

static struct bytes copy_to(struct buffer *room, struct scalar text)
{
    char digits[INTEGER_TEXT_SIZE];
    room->length = 0;
    buffer_append(room, scalar_bytes(text, digits));
    return buffer_bytes(room);
}

bool field_expiry_is_due(const struct store *store, const struct database *database)
{
    return database->agenda && zset_count_below_score(database->agenda, (double)store->now_ms, false) > 0;
}

void field_expiry_step(struct store *store, struct database *database, struct expiry_yield *yield)
{
    struct buffer name = {0}, field = {0};
    struct key key;
    store_resolve(store, database->index, copy_to(&name, first_of(database->agenda)), &key);
    /* Looking it up removes a hash that has nothing else. */
    if (store_find(store, &key) != TYPE_NONE) {
        size_t due = MIN(hash_count_due(key_entry(&key), store->now_ms), STEP_FIELDS);
        for (size_t i = 0, bytes = 0; i < due && bytes < STEP_BYTES; i++, bytes += name.length + field.length)
            remove_field(store, &key, copy_to(&field, hash_earliest_field(key_entry(&key))));
        if (due > 0)
            announce_removal(store, &key);
        else
            field_expiry_schedule(&key, hash_earliest_deadline_ms(key_entry(&key)));
    }
    store_end_group(store);
    yield->examined++;
    yield->expired++;
    buffer_free(&name);
    buffer_free(&field);
}

void field_expiry_emit(struct record_writer *records, struct record_head *head, const struct entry *hash,
                       const struct hash_pair pairs[], size_t count)
{
    head->kind = RECORD_HASH_DEADLINE;
    for (size_t i = 0; i < count; i++) {
        char room[INTEGER_TEXT_SIZE];
        struct bytes field = scalar_bytes(pairs[i].field, room);
        head->numbers[0] = hash_field_deadline_ms(hash, field);
        if (head->numbers[0] != DEADLINE_NONE)
            record_write(records, head, &field, 1);
    }
}
