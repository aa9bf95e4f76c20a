#include "store/set.h"

#include "store/change.h"
#include "store/collection.h"
#include "types/set_large.h"
#include "types/value.h"

enum {
    STEP_BLOCKS = 32
};

enum status store_read_set(struct store *store, struct key *key)
{
    return status_allow_missing(store_expect(store_read(store, key), TYPE_SET));
}

const struct entry *store_set_value(const struct key *key)
{
    return key->type == TYPE_NONE ? NULL : key_entry(key);
}

size_t store_set_length(const struct key *key)
{
    return key->type == TYPE_NONE ? 0 : set_length(key_entry(key));
}

void store_set_probe(const struct key *key, const struct bytes members[], size_t count, bool found[])
{
    if (key->type == TYPE_NONE)
        memset(found, 0, count * sizeof *found);
    else
        set_probe(key_entry(key), members, count, found);
}

bool store_set_has(const struct key *key, struct bytes member)
{
    bool found;
    store_set_probe(key, &member, 1, &found);
    return found;
}

size_t store_set_next(const struct key *key, struct cursor *cursor, size_t wanted,
                      struct scalar members[SET_STEP_MEMBERS])
{
    if (key->type == TYPE_NONE) {
        cursor->done = true;
        return 0;
    }
    struct set_batch batch;
    set_next(key_entry(key), cursor, wanted, &batch);
    for (size_t i = 0; i < batch.count; i++)
        members[i] =
            batch.has_ids ? scalar_of_integer(set_integer_of(batch.ids[i])) : scalar_of_bytes(batch.texts[i]);
    return batch.count;
}

struct bytes store_set_random(struct store *store, const struct key *key, char room[INTEGER_TEXT_SIZE])
{
    return set_random(key_entry(key), &store->random_state, room);
}

/* Finds the set, or creates an empty one. */
static ALWAYS_INLINE enum status open_for_adding(struct store *store, struct key *key, struct entry **set)
{
    TRY(change_expect(store, key, TYPE_SET));
    if (key->type == TYPE_NONE) {
        change_queue_event(store, key, EVENT_NEW);
        change_insert(key, set_create(key->name));
    }
    *set = key_entry(key);
    return STATUS_OK;
}

enum status store_set_add(struct store *store, struct key *key, const struct bytes members[], size_t count,
                          size_t *added)
{
    struct entry *set;
    TRY(open_for_adding(store, key, &set));
    *added = set_add(&set, members, count);
    change_moved(key, set);
    if (*added > 0) {
        change_log(store, RECORD_OF(key, SET_ADD, 0), members, count);
        change_announce(store, key, EVENT_SADD);
    }
    return STATUS_OK;
}

enum status store_set_remove(struct store *store, struct key *key, const struct bytes members[], size_t count,
                             size_t *removed)
{
    TRY(change_expect(store, key, TYPE_SET));
    *removed = 0;
    if (key->type == TYPE_NONE)
        return STATUS_OK;
    struct entry *set = key_entry(key);
    *removed = set_remove(&set, members, count);
    change_moved(key, set);
    if (*removed > 0) {
        change_log(store, RECORD_OF(key, SET_REMOVE, 0), members, count);
        change_announce(store, key, EVENT_SREM);
        change_delete_if_empty(store, key, set_length(set));
    }
    return STATUS_OK;
}

static void pop_all(struct store *store, struct key *key, void (*take)(void *context, struct bytes member),
                    void *context)
{
    struct scalar members[SET_STEP_MEMBERS];
    char room[INTEGER_TEXT_SIZE];
    for (struct cursor cursor = {0}; !cursor.done;) {
        size_t count = store_set_next(key, &cursor, SET_STEP_MEMBERS, members);
        for (size_t i = 0; i < count; i++)
            take(context, scalar_bytes(members[i], room));
    }
    change_queue_event(store, key, EVENT_SPOP);
    change_delete(store, key, EVENT_DEL);
}

void store_set_pop(struct store *store, struct key *key, size_t count,
                   void (*take)(void *context, struct bytes member), void *context)
{
    struct entry *set = key_entry(key);
    if (count == set_length(set)) {
        pop_all(store, key, take, context);
        return;
    }
    if (store->records)
        record_begin(store->records, RECORD_OF(key, SET_REMOVE, 0));
    for (size_t i = 0; i < count; i++) {
        char room[INTEGER_TEXT_SIZE];
        struct bytes member = set_random(set, &store->random_state, room);
        take(context, member);
        if (store->records)
            record_add(store->records, member);
        set_remove(&set, &member, 1);
    }
    if (store->records)
        record_finish(store->records);
    change_moved(key, set);
    change_announce(store, key, EVENT_SPOP);
}

void store_set_replace(struct store *store, struct key *key, struct entry *set, enum event event)
{
    if (set_length(set) > 0) {
        change_replace(store, key, set, event);
    } else {
        value_free(set);
        store_delete(store, key);
    }
}

static void add_block(struct record_writer *records, const struct block *block)
{
    record_add(records, (struct bytes){(const char *)block, block_size(block)});
}

static void emit(struct record_writer *records, struct record_head *head, const struct entry *entry,
                 struct cursor *cursor)
{
    struct set_batch batch;
    const struct block *blocks[STEP_BLOCKS];
    size_t block_count = 0;
    if (set_large(entry))
        block_count = large_set_next_blocks(set_large(entry), cursor, &batch, blocks, STEP_BLOCKS);
    else
        set_next(entry, cursor, SET_STEP_MEMBERS, &batch);

    if (block_count == 0 && !batch.has_ids) {
        head->kind = RECORD_SET_ADD;
        record_write(records, head, batch.texts, batch.count);
        return;
    }
    head->kind = RECORD_SET_BLOCKS;
    record_begin(records, head);
    for (size_t i = 0; i < block_count; i++)
        add_block(records, blocks[i]);
    for (size_t at = 0; at < batch.count; at += BLOCK_ROWS) {
        struct block *block = block_create(batch.ids + at, (unsigned)MIN(batch.count - at, BLOCK_ROWS));
        add_block(records, block);
        block_free(block);
    }
    record_finish(records);
}

static bool load_blocks(struct store *store, struct key *key, const struct bytes items[], size_t count)
{
    struct entry *set;
    if (open_for_adding(store, key, &set) != STATUS_OK)
        return false;
    bool is_valid = true;
    for (size_t i = 0; is_valid && i < count; i++) {
        struct block *block = block_load(items[i].data, items[i].length);
        is_valid = block && set_add_block(&set, block);
    }
    change_moved(key, set);
    change_announce(store, key, EVENT_NONE);
    return is_valid;
}

static bool apply(struct store *store, struct key *key, const struct record_head *head,
                  const struct bytes items[], size_t count)
{
    size_t changed;
    if (count == 0)
        return true;
    if (head->kind == RECORD_SET_BLOCKS)
        return load_blocks(store, key, items, count);
    return (head->kind == RECORD_SET_ADD ? store_set_add : store_set_remove)(store, key, items, count,
                                                                             &changed) == STATUS_OK;
}

const struct collection_methods set_records = {emit, apply};
