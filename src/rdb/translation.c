#include "rdb/translation.h"

#include "base/varint.h"
#include "store/libraries.h"

enum {
    BATCH_BYTES = 256 * 1024,
    RECORD_BYTES = 8 * 1024,
};

static void write_record(struct translation *translation, enum record_kind kind, int64_t number,
                         const struct bytes *item)
{
    translation->head.kind = kind;
    translation->head.numbers[0] = number;
    record_write(&translation->records, &translation->head, item, item != NULL);
}

static void write_string(struct translation *translation, struct scalar value)
{
    const struct rdb_reader *reader = &translation->reader;
    char room[INTEGER_TEXT_SIZE];
    if (!value.data && reader->deadline_ms == DEADLINE_NONE) {
        write_record(translation, RECORD_COUNTER, value.integer, NULL);
    } else {
        struct bytes text = scalar_bytes(value, room);
        write_record(translation, RECORD_STRING, reader->deadline_ms, &text);
    }
}

static void begin_record(struct translation *translation, enum value_type type)
{
    static const enum record_kind kinds[] = {[TYPE_HASH] = RECORD_HASH_SET,
                                             [TYPE_LIST] = RECORD_LIST_COPY_TEXT,
                                             [TYPE_SET] = RECORD_SET_ADD,
                                             [TYPE_ZSET] = RECORD_ZSET_SET};
    translation->head.kind = kinds[type];
    translation->head.numbers[0] = 0;
    translation->in_record = true;
    translation->record_start = translation->records.output.length;
    if (type == TYPE_ZSET)
        translation->scores = (struct zset_writer){&translation->records, &translation->head};
    else
        record_begin(&translation->records, &translation->head);
}

static void end_record(struct translation *translation)
{
    if (translation->in_record && translation->reader.type == TYPE_ZSET)
        zset_writer_finish(&translation->scores);
    else if (translation->in_record)
        record_finish(&translation->records);
    translation->in_record = false;
    record_end_group(&translation->records);
}

static void write_stream_member(struct translation *translation)
{
    const struct rdb_stream *stream = &translation->reader.stream;
    struct record_head head = stream->head;
    head.database = translation->head.database;
    head.key = translation->head.key;
    record_write(&translation->records, &head, stream->items.items, stream->items.count);
    record_end_group(&translation->records);
}

static void write_member(struct translation *translation, const struct rdb_member *member)
{
    enum value_type type = translation->reader.type;
    if (type == TYPE_STRING) {
        write_string(translation, member->text);
        return;
    }
    if (type == TYPE_STREAM) {
        write_stream_member(translation);
        return;
    }
    char room[INTEGER_TEXT_SIZE], value_room[INTEGER_TEXT_SIZE];
    struct bytes text = scalar_bytes(member->text, room);
    if (!translation->in_record)
        begin_record(translation, type);
    if (type == TYPE_ZSET)
        zset_writer_add(&translation->scores,
                        (struct zset_item){zset_member_normal(zset_member_of_text(text)), member->score});
    else
        record_add(&translation->records, text);
    if (type == TYPE_HASH)
        record_add(&translation->records, scalar_bytes(member->value, value_room));
    if (member->deadline_ms != DEADLINE_NONE) {
        end_record(translation);
        write_record(translation, RECORD_HASH_DEADLINE, member->deadline_ms, &text);
        record_end_group(&translation->records);
        return;
    }
    /* Each record repeats the key. */
    if (translation->records.output.length - translation->record_start >=
        RECORD_BYTES + 4 * translation->head.key.length)
        end_record(translation);
}

/* Writes what was taken of a key that turns out not to be one to gather. */
static void stop_gathering(struct translation *translation)
{
    const struct gathering *gathering = &translation->gathering;
    const char *fields = gathering_fields(gathering);
    translation->gathers = false;
    for (unsigned column = 1; column < gathering->width; column++) {
        struct scalar field = scalar_of_bytes(prefixed_read(&fields));
        struct scalar value = scalar_of_integer(gathering->cells[column]);
        write_member(translation,
                     &(struct rdb_member){translation->reader.type == TYPE_HASH ? field : value, value});
    }
}

static bool gather_member(struct translation *translation, const struct rdb_member *member)
{
    char room[INTEGER_TEXT_SIZE];
    bool is_hash = translation->reader.type == TYPE_HASH;
    int64_t value;
    return scalar_to_i64(is_hash ? member->value : member->text, &value) &&
           member->deadline_ms == DEADLINE_NONE &&
           gathering_add_value(&translation->gathering,
                               is_hash ? scalar_bytes(member->text, room) : BYTES(""), value);
}

static void take_member(struct translation *translation)
{
    const struct rdb_member *member = &translation->reader.member;
    translation->has_members = true;
    if (translation->gathers && !gather_member(translation, member))
        stop_gathering(translation);
    if (!translation->gathers)
        write_member(translation, member);
}

static bool begin_key(struct translation *translation)
{
    struct rdb_reader *reader = &translation->reader;
    translation->head.database = reader->database;
    translation->head.key = reader->key;
    translation->has_members = false;
    translation->skips =
        reader->deadline_ms != DEADLINE_NONE && reader->deadline_ms < translation->expired_before_ms;
    translation->expired_keys += translation->skips;
    translation->gathers = gathering_begin_key(&translation->gathering, reader->database, reader->key,
                                               reader->type, reader->deadline_ms);
    return reader->database < translation->database_count ||
           rdb_refuse_key(reader, "has no place, since `databases` is only %u", translation->database_count);
}

static void end_key(struct translation *translation)
{
    const struct rdb_reader *reader = &translation->reader;
    translation->keys += translation->has_members;
    if (translation->gathers && gathering_end_key(&translation->gathering))
        return;
    if (translation->gathers)
        stop_gathering(translation);
    end_record(translation);
    if (translation->has_members && reader->type != TYPE_STRING && reader->deadline_ms != DEADLINE_NONE) {
        write_record(translation, RECORD_DEADLINE, reader->deadline_ms, NULL);
        record_end_group(&translation->records);
    }
}

static void mark_import(struct translation *translation, bool begins)
{
    record_write(&translation->records, &(struct record_head){RECORD_IMPORT, .numbers = {begins}}, NULL, 0);
    record_end_group(&translation->records);
}

enum translation_outcome translation_run(struct translation *translation)
{
    if (!translation->begun)
        mark_import(translation, true);
    translation->begun = true;
    while (translation->in_record || translation->records.output.length < BATCH_BYTES) {
        if (UNLIKELY(translation->has_read_all || gathering_is_full(&translation->gathering))) {
            if (gathering_drain_some(&translation->gathering, &translation->records) ||
                !translation->has_read_all)
                continue;
            mark_import(translation, false);
            return TRANSLATION_DONE;
        }
        switch (rdb_read(&translation->reader)) {
        case RDB_READ_KEY:
            if (!begin_key(translation))
                return TRANSLATION_REFUSED;
            break;
        case RDB_READ_MEMBER:
            if (!translation->skips)
                take_member(translation);
            break;
        case RDB_READ_VALUE:
            end_key(translation);
            break;
        case RDB_READ_LIBRARY:
            library_write(&translation->records, rdb_library_code(&translation->reader));
            break;
        case RDB_READ_DECLARATION:
            if (translation->reader.declaration.database < translation->database_count)
                declaration_write(&translation->reader.declaration, &translation->records);
            break;
        case RDB_READ_ALL:
            translation->has_read_all = true;
            break;
        case RDB_STARVED:
            return TRANSLATION_STARVED;
        case RDB_REFUSED:
            return TRANSLATION_REFUSED;
        }
    }
    record_end_group(&translation->records);
    return TRANSLATION_HAS_BATCH;
}

void translation_free(struct translation *translation)
{
    rdb_reader_free(&translation->reader);
    gathering_free(&translation->gathering);
    record_writer_free(&translation->records);
}
