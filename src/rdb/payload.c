#include "rdb/payload.h"

#include "rdb/format.h"
#include "rdb/reader.h"
#include "store/restore.h"
#include "store/stream_record.h"
#include "types/list.h"
#include "types/set.h"
#include "types/timed_hash.h"
#include "types/zset.h"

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
    struct zset_lookup lookup;
    switch (entry_type(*value)) {
    case TYPE_HASH:
        if (!hash_set(value, text, scalar_bytes(member->value, rooms[1])))
            return false;
        hash_set_field_deadline(value, text, member->deadline_ms);
        return true;
    case TYPE_SET:
        return set_add(value, &text, 1) == 1;
    case TYPE_ZSET:
        if (zset_find(*value, zset_member_of_text(text), &lookup))
            return false;
        zset_put(value, &lookup, member->score);
        return true;
    case TYPE_LIST:
        list_push(value, LIST_RIGHT, text);
        return true;
    default:
        entry_set_value(value, text);
        return true;
    }
}

static bool read_members(struct store *store, struct rdb_reader *reader, struct entry **value)
{
    enum rdb_event event = rdb_read(reader);
    if (event == RDB_READ_VALUE)
        return rdb_refuse_key(reader, "is empty");
    for (; event == RDB_READ_MEMBER; event = rdb_read(reader)) {
        const struct rdb_stream *stream = &reader->stream;
        if (reader->type == TYPE_STREAM ? !stream_record_apply(store, stream_of(*value), &stream->head,
                                                               stream->items.items, stream->items.count)
                                        : !add(value, &reader->member))
            return rdb_refuse_key(reader, "has a member twice");
    }
    return event == RDB_READ_VALUE && rdb_read(reader) == RDB_READ_ALL;
}

struct entry *rdb_payload_load(struct store *store, struct bytes name, struct bytes payload,
                               struct failure *failure)
{
    struct rdb_reader reader;
    rdb_reader_start_payload(&reader, bytes_head(payload, payload.length - RDB_FOOTER_SIZE),
                             version_of(payload));
    struct entry *value = rdb_read(&reader) == RDB_READ_KEY ? create(reader.type, name) : NULL;
    if (value && !read_members(store, &reader, &value)) {
        store_discard_value(store, value);
        value = NULL;
    }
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
