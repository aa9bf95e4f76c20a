#include "store/zset.h"

#include "store/change.h"
#include "store/collection.h"
#include "store/zset_record.h"

#include <math.h>

enum {
    EMITTED_MEMBERS = 256
};

static enum status take_found(const struct key *key, const struct entry **zset)
{
    *zset = store_zset(key);
    return status_allow_missing(store_expect(key->type, TYPE_ZSET));
}

enum status store_read_zset(struct store *store, struct key *key, const struct entry **zset)
{
    store_read(store, key);
    return take_found(key, zset);
}

enum status store_find_zset(struct store *store, struct key *key, const struct entry **zset)
{
    store_find(store, key);
    return take_found(key, zset);
}

/* The key is a sorted set or missing. */
static void put(struct store *store, struct key *key, struct zset_lookup *lookup, double score)
{
    if (key->type == TYPE_NONE) {
        change_queue_event(store, key, EVENT_NEW);
        change_insert(key, zset_create(key->name));
    }
    struct entry *entry = key_entry(key);
    zset_put(&entry, lookup, score);
    change_moved(key, entry);
}

enum status store_zset_add(struct store *store, struct key *key, const struct zset_item items[], size_t count,
                           unsigned flags, struct zadd_outcome *outcome)
{
    TRY(change_expect(store, key, TYPE_ZSET));
    *outcome = (struct zadd_outcome){0};
    struct zset_writer writer = {store->records, RECORD_OF(key, ZSET_SET, 0)};
    for (size_t i = 0; i < count; i++) {
        struct zset_lookup old;
        double score = items[i].score;
        if (flags & (zset_find(store_zset(key), items[i].member, &old) ? ZADD_ONLY_NEW : ZADD_ONLY_EXISTING))
            continue;
        if (old.found) {
            score += flags & ZADD_INCREMENT ? old.score : 0;
            if (isnan(score))
                return STATUS_NOT_FINITE;
            if ((flags & ZADD_ONLY_GREATER && score <= old.score) ||
                (flags & ZADD_ONLY_LESS && score >= old.score))
                continue;
        }
        outcome->has_score = true;
        outcome->score = score;
        if (old.found && score == old.score)
            continue;
        outcome->added += !old.found;
        outcome->changed++;
        put(store, key, &old, score);
        zset_writer_add(&writer, (struct zset_item){old.member, score});
    }
    zset_writer_finish(&writer);
    if (outcome->changed > 0)
        change_announce(store, key, flags & ZADD_INCREMENT ? EVENT_ZINCR : EVENT_ZADD);
    return STATUS_OK;
}

static void log_removal(void *writer, struct zset_item item)
{
    zset_writer_add(writer, (struct zset_item){item.member, 0});
}

/* The key is a sorted set or missing. */
static bool remove_member(struct key *key, struct zset_member member, struct zset_lookup *lookup)
{
    if (!zset_find(store_zset(key), member, lookup))
        return false;
    struct entry *entry = key_entry(key);
    zset_remove(&entry, lookup);
    change_moved(key, entry);
    return true;
}

enum status store_zset_delete(struct store *store, struct key *key, const struct bytes members[],
                              size_t count, size_t *removed)
{
    TRY(change_expect(store, key, TYPE_ZSET));
    *removed = 0;
    struct zset_writer writer = {store->records, RECORD_OF(key, ZSET_DELETE, 0)};
    for (size_t i = 0; i < count; i++) {
        struct zset_lookup lookup;
        if (remove_member(key, zset_member_of_text(members[i]), &lookup)) {
            log_removal(&writer, (struct zset_item){lookup.member});
            ++*removed;
        }
    }
    zset_writer_finish(&writer);
    if (*removed > 0) {
        change_announce(store, key, EVENT_ZREM);
        change_delete_if_empty(store, key, zset_length(key_entry(key)));
    }
    return STATUS_OK;
}

void store_zset_delete_ranks(struct store *store, struct key *key, size_t first, size_t count,
                             enum event event)
{
    if (count == 0)
        return;
    struct entry *entry = key_entry(key);
    if (count == zset_length(entry)) {
        change_announce(store, key, event);
        change_delete(store, key, EVENT_DEL);
        return;
    }
    struct zset_writer writer = {store->records, RECORD_OF(key, ZSET_DELETE, 0)};
    zset_visit(entry, first, count, false, log_removal, &writer);
    zset_writer_finish(&writer);
    zset_remove_ranks(&entry, first, count);
    change_moved(key, entry);
    change_announce(store, key, event);
}

void store_zset_replace(struct store *store, struct key *key, struct entry *zset, enum event event)
{
    if (zset_length(zset) > 0) {
        change_replace(store, key, zset, event);
        return;
    }
    entry_free(zset);
    store_delete(store, key);
}

static void emit_item(void *writer, struct zset_item item)
{
    zset_writer_add(writer, item);
}

static void emit(struct record_writer *records, struct record_head *head, const struct entry *entry,
                 struct cursor *cursor)
{
    head->kind = RECORD_ZSET_SET;
    struct zset_writer writer = {records, head};
    zset_walk(entry, cursor, EMITTED_MEMBERS, emit_item, &writer);
    zset_writer_finish(&writer);
}

static bool apply(struct store *store, struct key *key, const struct record_head *head,
                  const struct bytes items[], size_t count)
{
    struct zset_item item;
    for (struct zset_reader reader = {items, count}; reader.left > 0;) {
        if (!zset_reader_next(&reader, &item))
            return false;
    }
    if (change_expect(store, key, TYPE_ZSET) != STATUS_OK)
        return false;

    struct zset_reader reader = {items, count};
    while (reader.left > 0 && zset_reader_next(&reader, &item)) {
        struct zset_lookup lookup;
        if (head->kind == RECORD_ZSET_DELETE)
            remove_member(key, item.member, &lookup);
        else if (!zset_find(store_zset(key), item.member, &lookup) || lookup.score != item.score)
            put(store, key, &lookup, item.score);
    }
    change_log(store, head, items, count);
    change_announce(store, key, head->kind == RECORD_ZSET_SET ? EVENT_ZADD : EVENT_ZREM);
    return true;
}

const struct collection_methods zset_records = {emit, apply};
