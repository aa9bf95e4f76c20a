#include "store/stream.h"

#include "store/change.h"
#include "store/collection.h"
#include "store/stream_record.h"
#include "store/watch.h"

enum {
    /* A consumer that only polls is logged once in this time. */
    SEEN_PRECISION_MS = 1000
};

#define CHANGE_OF(key, change, ...) RECORD_OF(key, STREAM_CHANGE, STREAM_##change, __VA_ARGS__)
#define HEAD_OF(key) RECORD_OF(key, STREAM_CHANGE, 0)

static ALWAYS_INLINE struct stream *stream_in(const struct key *key)
{
    return key->type == TYPE_STREAM ? stream_of(key_entry(key)) : NULL;
}

enum status store_read_stream(struct store *store, struct key *key, const struct stream **stream)
{
    enum value_type type = store_read(store, key);
    *stream = stream_in(key);
    return status_allow_missing(store_expect(type, TYPE_STREAM));
}

enum status store_find_stream(struct store *store, struct key *key, const struct stream **stream)
{
    enum status status = change_expect(store, key, TYPE_STREAM);
    *stream = stream_in(key);
    return status;
}

static ALWAYS_INLINE struct stream *create_if_missing(struct store *store, struct key *key)
{
    if (UNLIKELY(key->type == TYPE_NONE)) {
        change_queue_event(store, key, EVENT_NEW);
        change_insert(key, stream_create(key->name));
    }
    return stream_of(key_entry(key));
}

void store_stream_add(struct store *store, struct key *key, stream_id id, const struct bytes pairs[],
                      size_t count)
{
    struct stream *stream = create_if_missing(store, key);
    entries_append(&stream->entries, id, pairs, count, sheaf_limits_of(store->settings));
    stream->last_id = id;
    stream->entries_added++;
    change_log(store, RECORD_OF(key, STREAM_ADD, STREAM_ID_NUMBERS(id), (int64_t)stream->entries_added),
               pairs, count);
    change_announce(store, key, EVENT_XADD);
}

uint64_t store_stream_trim(struct store *store, struct key *key, const struct trim_rule *rule)
{
    struct stream_entries *entries = &stream_of(key_entry(key))->entries;
    stream_id through = entries_plan_trim(entries, rule);
    if (through == 0)
        return 0;
    uint64_t removed = entries_remove(entries, 0, through);
    change_log(store, CHANGE_OF(key, TRIM, STREAM_ID_NUMBERS(through)), NULL, 0);
    change_announce(store, key, EVENT_XTRIM);
    return removed;
}

static stream_id valid_id(struct bytes text)
{
    stream_id id;
    bool valid = stream_id_parse(text, 0, &id);
    ASSERT(valid);
    return id;
}

uint64_t store_stream_delete(struct store *store, struct key *key, const struct bytes ids[], size_t count)
{
    struct stream *stream = stream_of(key_entry(key));
    uint64_t removed = 0;
    for (size_t i = 0; i < count; i++) {
        stream_id id = valid_id(ids[i]);
        if (entries_remove(&stream->entries, id, id)) {
            stream->max_deleted_id = MAX(stream->max_deleted_id, id);
            removed++;
        }
    }
    if (removed == 0)
        return 0;
    change_log(store, CHANGE_OF(key, DELETE, 0), ids, count);
    if (store->records)
        stream_record_state(store->records, HEAD_OF(key), stream);
    change_announce(store, key, EVENT_XDEL);
    return removed;
}

void store_stream_set_ids(struct store *store, struct key *key, stream_id last_id, uint64_t entries_added,
                          stream_id max_deleted_id)
{
    struct stream *stream = stream_of(key_entry(key));
    stream->last_id = last_id;
    stream->entries_added = entries_added;
    stream->max_deleted_id = max_deleted_id;
    if (store->records)
        stream_record_state(store->records, HEAD_OF(key), stream);
    change_announce_unwatched(store, key, EVENT_XSETID);
}

void store_stream_set_group(struct store *store, struct key *key, struct bytes name, stream_id last_id,
                            int64_t entries_read, enum event event)
{
    bool is_new = key->type == TYPE_NONE;
    struct stream_group *group = stream_include_group(create_if_missing(store, key), name);
    group->last_id = last_id;
    group->entries_read = entries_read;
    if (store->records)
        stream_record_group(store->records, HEAD_OF(key), group);
    (is_new ? change_announce : change_announce_unwatched)(store, key, event);
    watch_stir(store, key);
}

void store_remove_group(const struct membership *member)
{
    struct store *store = member->store;
    change_log(store, CHANGE_OF(member->key, REMOVE_GROUP, 0), &member->group->listed.name, 1);
    VECTOR_PUSH(&store->dead_values, stream_remove_group(stream_of(key_entry(member->key)), member->group));
    change_announce_unwatched(store, member->key, EVENT_XGROUP_DESTROY);
    watch_stir(store, member->key);
}

void store_remove_consumer(const struct membership *member)
{
    change_log(member->store, CHANGE_OF(member->key, REMOVE_CONSUMER, 0),
               (struct bytes[]){member->group->listed.name, member->consumer->listed.name}, 2);
    group_remove_consumer(member->group, member->consumer);
    change_announce_unwatched(member->store, member->key, EVENT_XGROUP_DELCONSUMER);
}

static void commit_consumer(const struct membership *member, enum event event)
{
    if (member->store->records)
        stream_record_consumer(member->store->records, HEAD_OF(member->key), member->group, member->consumer);
    change_announce_unwatched(member->store, member->key, event);
}

void store_greet_consumer(struct membership *member, struct bytes name)
{
    size_t known = member->group->consumers.count;
    member->consumer = group_include_consumer(member->group, name);
    int64_t before_ms = member->consumer->seen_ms, now_ms = member->store->now_ms;
    member->consumer->seen_ms = now_ms;
    if (member->group->consumers.count > known)
        commit_consumer(member, EVENT_XGROUP_CREATECONSUMER);
    else if (before_ms / SEEN_PRECISION_MS != now_ms / SEEN_PRECISION_MS)
        commit_consumer(member, EVENT_NONE);
}

void store_note_active(const struct membership *member)
{
    if (member->consumer->active_ms == member->store->now_ms)
        return;
    member->consumer->active_ms = member->store->now_ms;
    commit_consumer(member, EVENT_NONE);
}

void store_deliver(const struct membership *member, uint64_t count, bool pending)
{
    struct store *store = member->store;
    struct stream_group *group = member->group;
    const struct stream *stream = stream_of(key_entry(member->key));
    struct record_writer *ids = pending ? store->records : NULL;
    if (ids)
        stream_record_begin_pending(ids, HEAD_OF(member->key), group, member->consumer, store->now_ms, 1);

    struct entry_reader reader;
    entry_reader_start(&reader, &stream->entries, group->last_id + 1, STREAM_ID_MAX, false);
    for (struct stream_entry entry; count > 0 && entry_reader_next(&reader, &entry); count--) {
        int64_t before = stream_trusted_count(stream, group->entries_read, entry.id);
        group->entries_read = before == ENTRIES_READ_UNKNOWN ? stream_entries_through(stream, entry.id)
                                                             : (int64_t)((uint64_t)before + 1);
        group->last_id = entry.id;
        if (pending)
            group_assign(group, member->consumer, entry.id, store->now_ms, 1);
        if (ids)
            stream_record_add_id(ids, entry.id);
    }

    if (ids)
        record_finish(ids);
    if (store->records)
        stream_record_group(store->records, HEAD_OF(member->key), group);
    change_announce_unwatched(store, member->key, EVENT_NONE);
    if (pending)
        store_note_active(member);
}

void store_assign_pending(const struct membership *member, stream_id id, int64_t delivered_ms,
                          int64_t deliveries)
{
    struct record_writer *records = member->store->records;
    group_assign(member->group, member->consumer, id, delivered_ms, deliveries);
    if (records) {
        stream_record_begin_pending(records, HEAD_OF(member->key), member->group, member->consumer,
                                    delivered_ms, deliveries);
        stream_record_add_id(records, id);
        record_finish(records);
    }
    change_announce_unwatched(member->store, member->key, EVENT_NONE);
}

uint64_t store_acknowledge(const struct membership *member, const struct bytes ids[], size_t count)
{
    uint64_t removed = 0;
    for (size_t i = 0; i < count; i++)
        removed += group_acknowledge(member->group, valid_id(ids[i]));
    if (removed == 0)
        return 0;
    struct record_writer *records = member->store->records;
    if (records) {
        stream_record_begin(records, HEAD_OF(member->key), STREAM_ACKNOWLEDGE, 0, 0);
        record_add(records, member->group->listed.name);
        for (size_t i = 0; i < count; i++)
            record_add(records, ids[i]);
        record_finish(records);
    }
    change_announce_unwatched(member->store, member->key, EVENT_NONE);
    return removed;
}

static bool apply(struct store *store, struct key *key, const struct record_head *head,
                  const struct bytes items[], size_t count)
{
    if (change_expect(store, key, TYPE_STREAM) != STATUS_OK)
        return false;
    bool is_add = head->kind == RECORD_STREAM_ADD;
    bool is_watched = is_add || head->numbers[0] < STREAM_GROUP || key->type == TYPE_NONE;
    bool valid = stream_record_apply(store, create_if_missing(store, key), head, items, count);
    (is_watched ? change_announce : change_announce_unwatched)(store, key, is_add ? EVENT_XADD : EVENT_NONE);
    return valid;
}

const struct collection_methods stream_records = {stream_record_emit, apply};
