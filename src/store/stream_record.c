#include "store/stream_record.h"

#include "store/store.h"

enum {
    PART_BYTES = 8 * 1024
};

static const struct {
    const char *name;
    size_t least_items;
} CHANGES[] = {
#define X(name, code, items) [code] = {#name, items},
    STREAM_CHANGES(X)
#undef X
};

const char *stream_change_name(int64_t number)
{
    return (uint64_t)number < COUNT_OF(CHANGES) ? CHANGES[number].name : NULL;
}

void stream_record_begin(struct record_writer *records, const struct record_head *of,
                         enum stream_change change, int64_t first, int64_t second)
{
    record_begin(records,
                 &(struct record_head){RECORD_STREAM_CHANGE, of->database, of->key, {change, first, second}});
}

void stream_record_add_id(struct record_writer *records, stream_id id)
{
    char room[STREAM_ID_TEXT_SIZE];
    record_add(records, stream_id_text(room, id));
}

static void add_integer(struct record_writer *records, int64_t integer)
{
    char room[INTEGER_TEXT_SIZE];
    record_add(records, i64_to_bytes(room, integer));
}

void stream_record_state(struct record_writer *records, const struct record_head *of,
                         const struct stream *stream)
{
    stream_record_begin(records, of, STREAM_STATE, STREAM_ID_NUMBERS(stream->last_id));
    add_integer(records, (int64_t)stream->entries_added);
    stream_record_add_id(records, stream->max_deleted_id);
    record_finish(records);
}

void stream_record_group(struct record_writer *records, const struct record_head *of,
                         const struct stream_group *group)
{
    stream_record_begin(records, of, STREAM_GROUP, STREAM_ID_NUMBERS(group->last_id));
    record_add(records, group->listed.name);
    add_integer(records, group->entries_read);
    record_finish(records);
}

void stream_record_consumer(struct record_writer *records, const struct record_head *of,
                            const struct stream_group *group, const struct consumer *consumer)
{
    stream_record_begin(records, of, STREAM_CONSUMER, consumer->seen_ms, consumer->active_ms);
    record_add(records, group->listed.name);
    record_add(records, consumer->listed.name);
    record_finish(records);
}

void stream_record_begin_pending(struct record_writer *records, const struct record_head *of,
                                 const struct stream_group *group, const struct consumer *consumer,
                                 int64_t delivered_ms, int64_t deliveries)
{
    stream_record_begin(records, of, STREAM_PENDING, delivered_ms, deliveries);
    record_add(records, group->listed.name);
    record_add(records, consumer->listed.name);
}

/* These two write one record at most, and return where the part goes on, or 0. */

static stream_id emit_sheaf(struct record_writer *records, const struct record_head *of,
                            const struct stream_part *part)
{
    struct sheaf **slot = rack_from(part->rack, part->from);
    if (!slot)
        return 0;
    stream_record_begin(records, of, STREAM_SHEAF, STREAM_ID_NUMBERS((*slot)->base));
    record_add(records, (struct bytes){(*slot)->data, (*slot)->size});
    record_finish(records);
    return *slot == part->rack->last ? 0 : (*slot)->base + 1;
}

static bool were_delivered_together(const struct pending *a, const struct pending *b)
{
    return a->consumer_number == b->consumer_number && a->delivered_ms == b->delivered_ms &&
           a->deliveries == b->deliveries;
}

static stream_id emit_pending(struct record_writer *records, const struct record_head *of,
                              const struct stream_part *part, size_t end)
{
    const struct pending *first = group_pending_from(part->group, NULL, part->from), *pending = first;
    if (!first)
        return 0;
    stream_record_begin_pending(records, of, part->group, group_owner_of(part->group, first),
                                first->delivered_ms, first->deliveries);
    do {
        stream_record_add_id(records, pending->id);
        pending = group_pending_after(part->group, NULL, pending->id);
    } while (pending && were_delivered_together(first, pending) && records->output.length < end);
    record_finish(records);
    return pending ? pending->id : 0;
}

void stream_record_emit(struct record_writer *records, struct record_head *head, const struct entry *entry,
                        struct cursor *cursor)
{
    struct stream *stream = stream_of(entry);
    size_t end = records->output.length + PART_BYTES;
    if (cursor->position == 0)
        stream_record_state(records, head, stream);
    for (struct stream_part part; stream_walk_part(stream, cursor, &part);) {
        stream_id next = 0;
        if (part.consumer) {
            stream_record_consumer(records, head, part.group, part.consumer);
        } else if (part.group) {
            if (part.from == 0)
                stream_record_group(records, head, part.group);
            next = emit_pending(records, head, &part, end);
        } else {
            next = emit_sheaf(records, head, &part);
        }
        stream_walk_on(cursor, next);
        if (records->output.length >= end)
            break;
    }
}

static bool apply_add(const struct store *store, struct stream *stream, const struct record_head *head,
                      const struct bytes pairs[], size_t count)
{
    stream_id id = stream_id_of((uint64_t)head->numbers[0], (uint64_t)head->numbers[1]);
    if (id == 0 || !entries_can_hold(pairs, count))
        return false;
    if (UNLIKELY(id <= entries_last_id(&stream->entries)))
        entries_remove(&stream->entries, id, STREAM_ID_MAX);
    entries_append(&stream->entries, id, pairs, count, sheaf_limits_of(store->settings));
    stream->last_id = id;
    stream->entries_added = (uint64_t)head->numbers[2];
    return true;
}

static bool apply_state(struct stream *stream, stream_id last_id, const struct bytes items[])
{
    int64_t entries_added;
    if (!bytes_to_i64(items[0], &entries_added) || !stream_id_parse(items[1], 0, &stream->max_deleted_id))
        return false;
    stream->last_id = MAX(last_id, entries_last_id(&stream->entries));
    stream->entries_added = (uint64_t)entries_added;
    return true;
}

static bool apply_sheaf(struct stream *stream, stream_id base, struct bytes data)
{
    bool valid = entries_load_sheaf(&stream->entries, base, data);
    stream->last_id = MAX(stream->last_id, entries_last_id(&stream->entries));
    return valid;
}

/* `group` is NULL for a deletion, and `consumer` for all but entries that become pending. */
static bool apply_to_ids(struct stream *stream, struct stream_group *group, struct consumer *consumer,
                         const struct record_head *head, const struct bytes ids[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        stream_id id;
        if (!stream_id_parse(ids[i], 0, &id))
            return false;
        if (consumer)
            group_assign(group, consumer, id, head->numbers[1], head->numbers[2]);
        else if (group)
            group_acknowledge(group, id);
        else
            entries_remove(&stream->entries, id, id);
    }
    return true;
}

static bool apply_to_consumer(struct stream *stream, struct stream_group *group,
                              const struct record_head *head, const struct bytes items[], size_t count)
{
    struct consumer *consumer = group_include_consumer(group, items[1]);
    if (head->numbers[0] == STREAM_PENDING)
        return apply_to_ids(stream, group, consumer, head, items + 2, count - 2);
    consumer->seen_ms = head->numbers[1];
    consumer->active_ms = head->numbers[2];
    if (head->numbers[0] == STREAM_REMOVE_CONSUMER)
        group_remove_consumer(group, consumer);
    return true;
}

bool stream_record_apply(struct store *store, struct stream *stream, const struct record_head *head,
                         const struct bytes items[], size_t count)
{
    if (head->kind == RECORD_STREAM_ADD)
        return apply_add(store, stream, head, items, count);
    if (!stream_change_name(head->numbers[0]) || count < CHANGES[head->numbers[0]].least_items)
        return false;

    stream_id id = stream_id_of((uint64_t)head->numbers[1], (uint64_t)head->numbers[2]);
    struct stream_group *group =
        head->numbers[0] >= STREAM_GROUP ? stream_include_group(stream, items[0]) : NULL;
    switch ((enum stream_change)head->numbers[0]) {
    case STREAM_STATE:
        return apply_state(stream, id, items);
    case STREAM_SHEAF:
        return apply_sheaf(stream, id, items[0]);
    case STREAM_TRIM:
        entries_remove(&stream->entries, 0, id);
        return true;
    case STREAM_DELETE:
        return apply_to_ids(stream, NULL, NULL, head, items, count);
    case STREAM_GROUP:
        group->last_id = id;
        return bytes_to_i64(items[1], &group->entries_read);
    case STREAM_REMOVE_GROUP:
        VECTOR_PUSH(&store->dead_values, stream_remove_group(stream, group));
        return true;
    case STREAM_ACKNOWLEDGE:
        return apply_to_ids(stream, group, NULL, head, items + 1, count - 1);
    default:
        return apply_to_consumer(stream, group, head, items, count);
    }
}
