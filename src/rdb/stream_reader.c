/* Each step takes all that it needs before it changes anything, since it may starve and be made again. */
#include "rdb/stream_reader.h"

#include "rdb/input.h"
#include "store/stream_record.h"

#include <stdlib.h>

enum {
    UNOWNED = 0,
    OWNED = 1,
};

static bool take_id(struct rdb_reader *reader, stream_id *id)
{
    uint64_t ms = 0, sequence = 0;
    bool taken = rdb_take_length(reader, &ms) && rdb_take_length(reader, &sequence);
    *id = stream_id_of(ms, sequence);
    return taken;
}

static bool take_raw_id(struct rdb_reader *reader, stream_id *id)
{
    uint64_t ms = 0, sequence = 0;
    bool taken = rdb_take_number(reader, 8, &ms) && rdb_take_number(reader, 8, &sequence);
    *id = stream_id_of(__builtin_bswap64(ms), __builtin_bswap64(sequence));
    return taken;
}

static bool refuse_node(struct rdb_reader *reader)
{
    return rdb_refuse_key(reader, "has a malformed node");
}

static bool take_integer(struct blob *node, int64_t *integer)
{
    struct scalar item;
    return !blob_is_done(node) && blob_take(node, &item) && scalar_to_i64(item, integer);
}

/* Of things that each take a byte or more of the node. */
static bool take_count(struct blob *node, int64_t *count)
{
    return take_integer(node, count) && (uint64_t)*count <= node->rest.length;
}

/* Starts a member, with room for the text of that many ids and integers. */
static void begin_member(struct rdb_stream *stream, struct record_head head, size_t numbers)
{
    stream->head = head;
    stream->items.count = stream->digits.length = 0;
    buffer_reserve(&stream->digits, numbers * INTEGER_TEXT_SIZE + STREAM_ID_TEXT_SIZE);
}

#define CHANGE(change, ...) \
    ((struct record_head){RECORD_STREAM_CHANGE, .numbers = {STREAM_##change, __VA_ARGS__}})

static void add_item(struct rdb_stream *stream, struct scalar item)
{
    struct bytes text = scalar_bytes(item, stream->digits.data + stream->digits.length);
    stream->digits.length += item.data ? 0 : text.length;
    VECTOR_PUSH(&stream->items, text);
}

/* A member has one at most, as its last item. */
static void add_id(struct rdb_stream *stream, stream_id id)
{
    VECTOR_PUSH(&stream->items, stream_id_text(stream->digits.data + stream->digits.length, id));
}

static void keep_name(struct buffer *kept, struct bytes name)
{
    kept->length = 0;
    buffer_append(kept, name);
}

static bool open_node(struct rdb_reader *reader, struct rdb_stream *stream)
{
    struct bytes base, bytes;
    if (!rdb_take_text(reader, &reader->rooms[1], &base) || !rdb_take_text(reader, &reader->rooms[0], &bytes))
        return false;
    struct blob *node = &stream->node;
    int64_t live, deleted, fields, zero;
    if (base.length != sizeof(stream_id) || !blob_open(node, BLOB_LISTPACK, bytes) ||
        !take_count(node, &live) || !take_count(node, &deleted) || !take_count(node, &fields))
        return refuse_node(reader);
    for (stream->names.count = 0; stream->names.count < (size_t)fields; stream->names.count++) {
        VECTOR_RESERVE(&stream->names, 1);
        if (blob_is_done(node) || !blob_take(node, &stream->names.items[stream->names.count]))
            return refuse_node(reader);
    }
    stream->base =
        stream_id_of(__builtin_bswap64(load_u64(base.data)), __builtin_bswap64(load_u64(base.data + 8)));
    stream->left = (uint64_t)(live + deleted);
    stream->nodes_left--;
    stream->place = RDB_STREAM_AT_ENTRY;
    return (take_integer(node, &zero) && zero == 0) || refuse_node(reader);
}

static bool take_entry(struct rdb_reader *reader, struct rdb_stream *stream, bool *has_member)
{
    struct blob *node = &stream->node;
    if (stream->left-- == 0) {
        stream->place = RDB_STREAM_AT_NODE;
        return blob_is_done(node) || refuse_node(reader);
    }
    int64_t flags, ms_step, sequence_step, fields = (int64_t)stream->names.count;
    if (!take_integer(node, &flags) || !take_integer(node, &ms_step) || !take_integer(node, &sequence_step) ||
        !(flags & RDB_ENTRY_SAME_NAMES || take_count(node, &fields)) || fields == 0)
        return refuse_node(reader);
    stream_id id = stream_id_of(stream_id_ms(stream->base) + (uint64_t)ms_step,
                                stream_id_sequence(stream->base) + (uint64_t)sequence_step);
    begin_member(stream,
                 (struct record_head){RECORD_STREAM_ADD,
                                      .numbers = {STREAM_ID_NUMBERS(id), (int64_t)stream->length + 1}},
                 2 * (size_t)fields);
    for (size_t i = 0; i < 2 * (size_t)fields; i++) {
        struct scalar item;
        if (i % 2 == 0 && flags & RDB_ENTRY_SAME_NAMES)
            item = stream->names.items[i / 2];
        else if (blob_is_done(node) || !blob_take(node, &item))
            return refuse_node(reader);
        add_item(stream, item);
    }
    if (!take_integer(node, &(int64_t){0}))
        return refuse_node(reader);
    if (flags & RDB_ENTRY_DELETED)
        return true;

    if (id <= stream->last_id)
        return rdb_refuse_key(reader, "has entries out of order");
    stream->first_id = stream->length++ == 0 ? id : stream->first_id;
    stream->last_id = id;
    *has_member = true;
    return entries_can_hold(stream->items.items, stream->items.count) ||
           rdb_refuse_key(reader, "has an entry of over 512 MB");
}

/* The stated length is passed over, since the entries themselves say it. */
static bool take_state(struct rdb_reader *reader, struct rdb_stream *stream)
{
    uint64_t entries_added = stream->length;
    stream_id last_id, max_deleted_id = 0;
    if (!rdb_take_length(reader, &(uint64_t){0}) || !take_id(reader, &last_id) ||
        (reader->code != RDB_STREAM_1 &&
         (!take_id(reader, &(stream_id){0}) || !take_id(reader, &max_deleted_id) ||
          !rdb_take_length(reader, &entries_added))) ||
        !rdb_take_length(reader, &stream->groups_left))
        return false;
    if (last_id < stream->last_id)
        return rdb_refuse_key(reader, "has an entry beyond its last id");
    stream->last_id = last_id;
    begin_member(stream, CHANGE(STATE, STREAM_ID_NUMBERS(last_id)), 1);
    add_item(stream, scalar_of_integer((int64_t)entries_added));
    add_id(stream, max_deleted_id);
    stream->place = RDB_STREAM_AT_GROUP;
    return true;
}

/* Before Redis 7 groups did not count, and no deletion was noted. */
static int64_t guess_entries_read(const struct rdb_stream *stream, stream_id id)
{
    if (stream->length == 0 || id == stream->last_id)
        return (int64_t)stream->length;
    return id > stream->first_id ? ENTRIES_READ_UNKNOWN : id == stream->first_id;
}

static bool take_group(struct rdb_reader *reader, struct rdb_stream *stream)
{
    struct bytes name;
    stream_id last_id;
    if (!rdb_take_text(reader, &reader->rooms[0], &name) || !take_id(reader, &last_id))
        return false;
    uint64_t entries_read = (uint64_t)guess_entries_read(stream, last_id);
    if ((reader->code != RDB_STREAM_1 && !rdb_take_length(reader, &entries_read)) ||
        !rdb_take_length(reader, &stream->left))
        return false;
    keep_name(&stream->group, name);
    begin_member(stream, CHANGE(GROUP, STREAM_ID_NUMBERS(last_id)), 1);
    add_item(stream, scalar_of_bytes(buffer_bytes(&stream->group)));
    add_item(stream, scalar_of_integer((int64_t)entries_read));
    stream->groups_left--;
    stream->pending.count = stream->owned = 0;
    stream->place = RDB_STREAM_AT_PENDING;
    return true;
}

static bool take_pending(struct rdb_reader *reader, struct rdb_stream *stream)
{
    if (stream->left == 0) {
        if (!rdb_take_length(reader, &stream->consumers_left))
            return false;
        stream->place = RDB_STREAM_AT_CONSUMER;
        return true;
    }
    stream_id id;
    uint64_t delivered_ms, deliveries;
    if (!take_raw_id(reader, &id) || !rdb_take_number(reader, 8, &delivered_ms) ||
        !rdb_take_length(reader, &deliveries))
        return false;
    if (stream->pending.count > 0 && id <= stream->pending.items[stream->pending.count - 1].id)
        return rdb_refuse_key(reader, "has pending entries out of order");
    VECTOR_PUSH(&stream->pending, (struct pending){id, (int64_t)delivered_ms, (int64_t)deliveries, UNOWNED});
    stream->left--;
    return true;
}

static void add_names(struct rdb_stream *stream)
{
    add_item(stream, scalar_of_bytes(buffer_bytes(&stream->group)));
    add_item(stream, scalar_of_bytes(buffer_bytes(&stream->consumer)));
}

static bool take_consumer(struct rdb_reader *reader, struct rdb_stream *stream)
{
    struct bytes name;
    uint64_t seen_ms;
    if (!rdb_take_text(reader, &reader->rooms[0], &name) || !rdb_take_number(reader, 8, &seen_ms))
        return false;
    uint64_t active_ms = seen_ms;
    if ((reader->code >= RDB_STREAM_3 && !rdb_take_number(reader, 8, &active_ms)) ||
        !rdb_take_length(reader, &stream->left))
        return false;
    keep_name(&stream->consumer, name);
    begin_member(stream, CHANGE(CONSUMER, (int64_t)seen_ms, (int64_t)active_ms), 0);
    add_names(stream);
    stream->consumers_left--;
    stream->place = stream->left > 0 ? RDB_STREAM_AT_OWNED : RDB_STREAM_AT_CONSUMER;
    return true;
}

static int compare_id(const void *id, const void *pending)
{
    stream_id a = *(const stream_id *)id, b = ((const struct pending *)pending)->id;
    return (a > b) - (a < b);
}

static bool take_owned(struct rdb_reader *reader, struct rdb_stream *stream)
{
    stream_id id;
    if (!take_raw_id(reader, &id))
        return false;
    struct pending *pending =
        stream->pending.count == 0
            ? NULL
            : bsearch(&id, stream->pending.items, stream->pending.count, sizeof *pending, compare_id);
    if (!pending || pending->consumer_number == OWNED)
        return rdb_refuse_key(reader, "has a consumer with an entry that is not pending, or is another's");
    pending->consumer_number = OWNED;
    stream->owned++;
    begin_member(stream, CHANGE(PENDING, pending->delivered_ms, pending->deliveries), 0);
    add_names(stream);
    add_id(stream, id);
    stream->place = --stream->left > 0 ? RDB_STREAM_AT_OWNED : RDB_STREAM_AT_CONSUMER;
    return true;
}

/* Redis 8.8 goes on to list the entries that XNACK has left with no consumer. */
static bool end_group(struct rdb_reader *reader, struct rdb_stream *stream)
{
    uint64_t released = 0;
    if (reader->code >= RDB_STREAM_5 && !rdb_take_length(reader, &released))
        return false;
    stream->place = RDB_STREAM_AT_GROUP;
    return (released == 0 && stream->owned == stream->pending.count) ||
           rdb_refuse_key(reader, "has pending entries of no consumer, as XNACK leaves, which Suanpan lacks");
}

/* Redis 8.6 goes on with two limits for idempotent producers, those producers, and two counts. */
static bool end_stream(struct rdb_reader *reader, struct rdb_stream *stream)
{
    for (unsigned i = 0; reader->code >= RDB_STREAM_4 && i < 5; i++) {
        uint64_t number;
        if (!rdb_take_length(reader, &number))
            return false;
        if (i == 2 && number > 0)
            return rdb_refuse_key(reader, "is a stream with idempotent producers, which Suanpan lacks");
    }
    stream->place = RDB_STREAM_AT_END;
    return true;
}

void rdb_stream_start(struct rdb_stream *stream, uint64_t nodes)
{
    stream->place = RDB_STREAM_AT_NODE;
    stream->nodes_left = nodes;
    stream->length = 0;
    stream->first_id = stream->last_id = 0;
}

bool rdb_stream_step(struct rdb_reader *reader, bool *has_member)
{
    struct rdb_stream *stream = &reader->stream;
    switch (stream->place) {
    case RDB_STREAM_AT_NODE:
        return stream->nodes_left > 0 ? open_node(reader, stream)
                                      : (*has_member = take_state(reader, stream));
    case RDB_STREAM_AT_ENTRY:
        return take_entry(reader, stream, has_member);
    case RDB_STREAM_AT_GROUP:
        return stream->groups_left > 0 ? (*has_member = take_group(reader, stream))
                                       : end_stream(reader, stream);
    case RDB_STREAM_AT_PENDING:
        return take_pending(reader, stream);
    case RDB_STREAM_AT_CONSUMER:
        return stream->consumers_left > 0 ? (*has_member = take_consumer(reader, stream))
                                          : end_group(reader, stream);
    default:
        return *has_member = take_owned(reader, stream);
    }
}

void rdb_stream_free(struct rdb_stream *stream)
{
    VECTOR_FREE(&stream->items);
    VECTOR_FREE(&stream->names);
    VECTOR_FREE(&stream->pending);
    buffer_free(&stream->group);
    buffer_free(&stream->consumer);
    buffer_free(&stream->digits);
}
