#include "rdb/payload.h"

#include "rdb/format.h"
#include "rdb/reader.h"
#include "store/stream_record.h"
#include "types/list.h"
#include "types/set.h"
#include "types/timed_hash.h"
#include "types/value.h"
#include "types/zset.h"
#include "types/zset_pile.h"

static unsigned version_of(struct bytes payload)
{
    return load_u16(payload.data + payload.length - RDB_FOOTER_SIZE);
}

bool rdb_payload_is_intact(struct bytes payload)
{
    return payload.length >= RDB_FOOTER_SIZE && rdb_version_is_known(version_of(payload)) &&
           rdb_checksum(0, bytes_head(payload, payload.length - 8)) ==
               load_u64(payload.data + payload.length - 8);
}

static struct entry *create(enum value_type type, struct bytes name)
{
    return type == TYPE_HASH     ? hash_create(name)
           : type == TYPE_LIST   ? list_create(name)
           : type == TYPE_SET    ? set_create(name)
           : type == TYPE_ZSET   ? zset_create(name)
           : type == TYPE_STREAM ? stream_create(name)
                                 : entry_create(name, TYPE_STRING, BYTES(""), DEADLINE_NONE);
}

/* False if the value has that member already. */
static bool add(struct entry **value, const struct rdb_member *member)
{
    char rooms[2][INTEGER_TEXT_SIZE];
    struct bytes text = scalar_bytes(member->text, rooms[0]);
    switch (entry_type(*value)) {
    case TYPE_HASH:
        if (!hash_set(value, text, scalar_bytes(member->value, rooms[1])))
            return false;
        hash_set_field_deadline(value, text, member->deadline_ms);
        return true;
    case TYPE_SET:
        return set_add(value, &text, 1) == 1;
    case TYPE_LIST:
        list_push(value, LIST_RIGHT, text);
        return true;
    default:
        entry_set_value(value, text);
        return true;
    }
}

/* A sorted set's go to the pile. False if the value has that member already. */
static bool take_member(struct store *store, const struct rdb_reader *reader, struct entry **value,
                        struct zset_pile *pile)
{
    const struct rdb_stream *stream = &reader->stream;
    if (reader->type == TYPE_STREAM)
        return stream_record_apply(store, stream_of(*value), &stream->head, stream->items.items,
                                   stream->items.count);
    if (reader->type != TYPE_ZSET)
        return add(value, &reader->member);
    char room[INTEGER_TEXT_SIZE];
    struct zset_member member = zset_member_of_text(scalar_bytes(reader->member.text, room));
    return !pile_put(pile, (struct zset_item){member, reader->member.score});
}

static bool read_members(struct store *store, struct rdb_reader *reader, struct entry **value,
                         struct zset_pile *pile)
{
    enum rdb_event event = rdb_read(reader);
    if (event == RDB_READ_VALUE)
        return rdb_refuse_key(reader, "is empty");
    for (; event == RDB_READ_MEMBER; event = rdb_read(reader)) {
        if (!take_member(store, reader, value, pile))
            return rdb_refuse_key(reader, "has a member twice");
    }
    return event == RDB_READ_VALUE && rdb_read(reader) == RDB_READ_ALL;
}

static struct entry *read_value(struct store *store, struct rdb_reader *reader, struct bytes name)
{
    struct zset_pile pile = {0};
    struct entry *value = create(reader->type, name);
    bool valid = read_members(store, reader, &value, &pile);
    if (valid && reader->type != TYPE_ZSET)
        return value;
    value_free(value);
    if (valid)
        return pile_into_zset(&pile, name);
    pile_free(&pile);
    return NULL;
}

struct entry *rdb_payload_load(struct store *store, struct bytes name, struct bytes payload,
                               struct failure *failure)
{
    struct rdb_reader reader;
    rdb_reader_start_payload(&reader, bytes_head(payload, payload.length - RDB_FOOTER_SIZE),
                             version_of(payload));
    struct entry *value = rdb_read(&reader) == RDB_READ_KEY ? read_value(store, &reader, name) : NULL;
    if (!value)
        *failure = reader.failure;
    rdb_reader_free(&reader);
    return value;
}

bool rdb_payload_libraries(struct bytes payload, bytes_vector *codes, struct failure *failure)
{
    struct rdb_reader reader;
    enum rdb_event event;
    rdb_reader_start_libraries(&reader, bytes_head(payload, payload.length - RDB_FOOTER_SIZE),
                               version_of(payload));
    while ((event = rdb_read(&reader)) == RDB_READ_LIBRARY) {
        struct bytes code = rdb_library_code(&reader);
        VECTOR_PUSH(codes, (struct bytes){bytes_duplicate(code), code.length});
    }
    *failure = reader.failure;
    rdb_reader_free(&reader);
    return event == RDB_READ_ALL;
}
