#include "rdb/value_reader.h"

#include "base/score.h"
#include "rdb/input.h"
#include "types/timed_hash.h"

#include <math.h>

enum {
    /* What a node of a list holds. */
    NODE_MEMBER = 1,
    NODE_BLOB = 2,
    /* In place of the length of a score's text. */
    SCORE_NAN = 253,
    SCORE_INFINITY = 254,
};

/* How a value is laid out: a count, or else one; and that many members, or blobs of members. */
static const struct layout {
    enum value_type type;
    bool counted;
    enum blob_kind blob;
    bool is_timed; /* its fields have deadlines */
} LAYOUTS[] = {
    [RDB_STRING] = {TYPE_STRING},
    [RDB_LIST] = {TYPE_LIST, true},
    [RDB_LIST_ZIPLIST] = {TYPE_LIST, false, BLOB_ZIPLIST},
    [RDB_LIST_ZIPLISTS] = {TYPE_LIST, true, BLOB_ZIPLIST},
    [RDB_LIST_NODES] = {TYPE_LIST, true, BLOB_LISTPACK},
    [RDB_SET] = {TYPE_SET, true},
    [RDB_SET_INTSET] = {TYPE_SET, false, BLOB_INTSET},
    [RDB_SET_LISTPACK] = {TYPE_SET, false, BLOB_LISTPACK},
    [RDB_ZSET] = {TYPE_ZSET, true},
    [RDB_ZSET_TEXT_SCORES] = {TYPE_ZSET, true},
    [RDB_ZSET_ZIPLIST] = {TYPE_ZSET, false, BLOB_ZIPLIST},
    [RDB_ZSET_LISTPACK] = {TYPE_ZSET, false, BLOB_LISTPACK},
    [RDB_HASH] = {TYPE_HASH, true},
    [RDB_HASH_ZIPMAP] = {TYPE_HASH, false, BLOB_ZIPMAP},
    [RDB_HASH_ZIPLIST] = {TYPE_HASH, false, BLOB_ZIPLIST},
    [RDB_HASH_LISTPACK] = {TYPE_HASH, false, BLOB_LISTPACK},
    [RDB_EARLY_TIMED_HASH] = {TYPE_HASH, true, .is_timed = true},
    [RDB_EARLY_TIMED_LISTPACK] = {TYPE_HASH, false, BLOB_LISTPACK, true},
    [RDB_TIMED_HASH] = {TYPE_HASH, true, .is_timed = true},
    [RDB_TIMED_LISTPACK] = {TYPE_HASH, false, BLOB_LISTPACK, true},
    [RDB_STREAM_1] = {TYPE_STREAM, true},
    [RDB_STREAM_2] = {TYPE_STREAM, true},
    [RDB_STREAM_3] = {TYPE_STREAM, true},
    [RDB_STREAM_4] = {TYPE_STREAM, true},
    [RDB_STREAM_5] = {TYPE_STREAM, true},
};

static bool parse_score(struct rdb_reader *reader, struct scalar text, double *score)
{
    *score = (double)text.integer;
    return !text.data ||
           (text.length > 0 && bytes_to_score_bound((struct bytes){text.data, text.length}, score)) ||
           rdb_refuse(reader, "a score is not a number");
}

static bool take_score(struct rdb_reader *reader, double *score)
{
    uint64_t number;
    struct bytes text;
    if (!rdb_take_number(reader, reader->code == RDB_ZSET ? 8 : 1, &number))
        return false;
    if (reader->code == RDB_ZSET)
        *score = score_of_bits(number);
    else if (number < SCORE_NAN)
        return rdb_take(reader, number, &text) && parse_score(reader, scalar_of_bytes(text), score);
    else
        *score = number == SCORE_NAN ? NAN : number == SCORE_INFINITY ? INFINITY : -INFINITY;
    return !isnan(*score) || rdb_refuse(reader, "a score is not a number");
}

static bool take_plain_member(struct rdb_reader *reader)
{
    struct rdb_member *member = &reader->member;
    return rdb_take_string(reader, &reader->rooms[0], &member->text) &&
           (reader->type != TYPE_HASH || rdb_take_string(reader, &reader->rooms[1], &member->value)) &&
           (reader->type != TYPE_ZSET || take_score(reader, &member->score));
}

static bool set_field_deadline(struct rdb_reader *reader, uint64_t deadline_ms)
{
    reader->member.deadline_ms = (int64_t)deadline_ms;
    return deadline_ms <= FIELD_DEADLINE_MAX || rdb_refuse(reader, "a field's deadline is out of range");
}

/* Redis puts a deadline first, as 0 for none or as one more than a distance. Valkey puts it last, or -1. */
static bool take_timed_member(struct rdb_reader *reader)
{
    uint64_t number;
    if (reader->version == RDB_VALKEY_VERSION)
        return take_plain_member(reader) && rdb_take_number(reader, 8, &number) &&
               set_field_deadline(reader, number == UINT64_MAX ? DEADLINE_NONE : MAX(number, 1));
    return rdb_take_length(reader, &number) && take_plain_member(reader) &&
           set_field_deadline(reader, number ? reader->earliest_ms + number - 1 : DEADLINE_NONE);
}

static bool refuse_blob(struct rdb_reader *reader)
{
    return rdb_refuse(reader, "%s is malformed", blob_kind_name(reader->blob.kind));
}

bool rdb_value_take_from_blob(struct rdb_reader *reader)
{
    struct rdb_member *member = &reader->member;
    bool in_pairs = reader->type == TYPE_HASH || reader->type == TYPE_ZSET;
    if (!blob_take(&reader->blob, &member->text) || (in_pairs && !blob_take(&reader->blob, &member->value)))
        return refuse_blob(reader);
    struct scalar deadline;
    if (LAYOUTS[reader->code].is_timed)
        return blob_take(&reader->blob, &deadline) && !deadline.data
                   ? set_field_deadline(reader, (uint64_t)deadline.integer)
                   : refuse_blob(reader);
    return reader->type != TYPE_ZSET || parse_score(reader, member->value, &member->score);
}

bool rdb_value_step(struct rdb_reader *reader, enum rdb_event *event)
{
    if (reader->type == TYPE_STREAM && reader->stream.place != RDB_STREAM_AT_END) {
        bool has_member = false, taken = rdb_stream_step(reader, &has_member);
        *event = has_member ? RDB_READ_MEMBER : *event;
        return taken;
    }
    if (reader->left == 0 || reader->type == TYPE_STREAM) {
        reader->place = reader->key.data ? RDB_BETWEEN_KEYS : RDB_AT_END;
        *event = RDB_READ_VALUE;
        return true;
    }
    enum blob_kind kind = LAYOUTS[reader->code].blob;
    uint64_t node = kind == BLOB_NONE ? NODE_MEMBER : NODE_BLOB;
    if (reader->code == RDB_LIST_NODES && !rdb_take_length(reader, &node))
        return false;

    struct bytes bytes;
    bool taken;
    if (node == NODE_MEMBER) {
        taken = LAYOUTS[reader->code].is_timed ? take_timed_member(reader) : take_plain_member(reader);
        *event = RDB_READ_MEMBER;
    } else if (node == NODE_BLOB) {
        taken = rdb_take_text(reader, &reader->rooms[0], &bytes) &&
                (blob_open(&reader->blob, kind, bytes) || refuse_blob(reader));
    } else {
        taken = rdb_refuse(reader, "a list has a node of unknown kind");
    }
    reader->left -= taken;
    return taken;
}

static bool refuse_type(struct rdb_reader *reader, unsigned code)
{
    bool is_redis = reader->version != RDB_VALKEY_VERSION;
    char module[RDB_MODULE_NAME_LENGTH + 1];
    if (code == RDB_MODULE_VALUE || code == RDB_EARLY_MODULE_VALUE)
        return rdb_take_module_name(reader, module) &&
               rdb_refuse_key(reader, "has the module type %s, which Suanpan lacks", module);
    if (is_redis && code == RDB_ARRAY)
        return rdb_refuse_key(reader, "is an array, which Suanpan lacks");
    return rdb_refuse_key(reader, "has the type %u, which Suanpan does not know", code);
}

bool rdb_value_begin(struct rdb_reader *reader, unsigned code, enum rdb_event *event)
{
    if (code >= COUNT_OF(LAYOUTS) || LAYOUTS[code].type == TYPE_NONE ||
        (reader->version == RDB_VALKEY_VERSION && code > RDB_EARLY_TIMED_HASH))
        return refuse_type(reader, code);
    reader->left = reader->earliest_ms = 1;
    if ((code == RDB_TIMED_HASH || code == RDB_TIMED_LISTPACK) &&
        !rdb_take_number(reader, 8, &reader->earliest_ms))
        return false;
    if (LAYOUTS[code].counted && !rdb_take_length(reader, &reader->left))
        return false;
    if (LAYOUTS[code].type == TYPE_STREAM)
        rdb_stream_start(&reader->stream, reader->left);
    reader->member.deadline_ms = DEADLINE_NONE;
    reader->code = (uint8_t)code;
    reader->type = LAYOUTS[code].type;
    reader->deadline_ms = reader->next_deadline_ms;
    reader->next_deadline_ms = DEADLINE_NONE;
    reader->place = RDB_IN_VALUE;
    *event = RDB_READ_KEY;
    return true;
}
