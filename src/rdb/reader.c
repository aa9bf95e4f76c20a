#include "rdb/reader.h"

#include "base/disk.h"
#include "base/score.h"
#include "rdb/format.h"
#include "store/libraries.h"
#include "types/timed_hash.h"

#include <inttypes.h>
#include <lzf.h>
#include <math.h>

enum {
    FILL_SIZE = 256 * 1024,
    SHOWN_KEY_LENGTH = 64,
    /* Three bytes of LZF stand for at most 264. */
    MAX_EXPANSION = 88,
    /* What a node of a list holds. */
    NODE_MEMBER = 1,
    NODE_BLOB = 2,
    /* In place of the length of a score's text. */
    SCORE_NAN = 253,
    SCORE_INFINITY = 254,
    MODULE_NAME_LENGTH = 9,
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

/* A payload has no key. */
static void name_key(const struct rdb_reader *reader, struct buffer *text)
{
    buffer_printf(text, reader->key.data ? "the key " : "the value");
    if (!reader->key.data)
        return;
    buffer_append_quoted(text, bytes_head(reader->key, SHOWN_KEY_LENGTH));
    buffer_printf(text, "%s in database %u", reader->key.length > SHOWN_KEY_LENGTH ? "..." : "",
                  reader->database);
}

static bool fail_with(struct rdb_reader *reader, struct buffer *text)
{
    failure_set(&reader->failure, "at offset %" PRIu64 ", %s", reader->step_offset, text->data);
    buffer_free(text);
    return false;
}

bool rdb_refuse_key(struct rdb_reader *reader, const char *format, ...)
{
    struct buffer text = {0};
    name_key(reader, &text);
    buffer_append_byte(&text, ' ');
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return fail_with(reader, &text);
}

static PRINTF_LIKE(2) bool refuse(struct rdb_reader *reader, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    if (reader->place == RDB_IN_VALUE && reader->key.data) {
        buffer_printf(&text, ", in ");
        name_key(reader, &text);
    }
    return fail_with(reader, &text);
}

static NEVER_INLINE bool starve(struct rdb_reader *reader)
{
    reader->starved = !reader->input_ends;
    return !reader->starved && refuse(reader, "it is cut short (it ends at %" PRIu64 ")", reader->received);
}

static ALWAYS_INLINE bool take(struct rdb_reader *reader, size_t size, struct bytes *taken)
{
    *taken = bytes_head(reader->input, size);
    if (UNLIKELY(size > reader->input.length))
        return starve(reader);
    reader->input = bytes_slice(reader->input, size, reader->input.length);
    return true;
}

/* Lowest byte first. */
static ALWAYS_INLINE bool take_number(struct rdb_reader *reader, size_t size, uint64_t *number)
{
    struct bytes bytes;
    bool taken = take(reader, size, &bytes);
    *number = bytes_to_word(bytes);
    return taken;
}

/* Unlike all other numbers, lengths have their highest byte first. */
static ALWAYS_INLINE bool finish_length(struct rdb_reader *reader, uint64_t prefix, uint64_t *length)
{
    *length = prefix;
    if (LIKELY(prefix < RDB_LENGTH_14))
        return true;
    if (prefix > RDB_LENGTH_64)
        return refuse(reader, "a length is malformed");
    size_t size = prefix == RDB_LENGTH_64 ? 8 : prefix == RDB_LENGTH_32 ? 4 : 1;
    bool taken = take_number(reader, size, length);
    *length = __builtin_bswap64(*length) >> (64 - 8 * size) | (size == 1 ? (prefix & 0x3f) << 8 : 0);
    return taken;
}

static bool take_length(struct rdb_reader *reader, uint64_t *length)
{
    return take_number(reader, 1, length) && finish_length(reader, *length, length);
}

static bool skip_lengths(struct rdb_reader *reader, unsigned count)
{
    return count == 0 || (take_length(reader, &(uint64_t){0}) && skip_lengths(reader, count - 1));
}

static ALWAYS_INLINE bool check_string_length(struct rdb_reader *reader, uint64_t length)
{
    return LIKELY(length <= ENTRY_MAX_LENGTH) ||
           refuse(reader, "a string has %" PRIu64 " bytes, which is over 512 MB", length);
}

static NEVER_INLINE bool take_compressed(struct rdb_reader *reader, struct buffer *room, struct bytes *text)
{
    uint64_t packed_length, length;
    struct bytes packed;
    if (!take_length(reader, &packed_length) || !take_length(reader, &length) ||
        !check_string_length(reader, MAX(length, packed_length)) || !take(reader, packed_length, &packed))
        return false;
    if (length > 0 && length <= packed_length * MAX_EXPANSION) {
        *text = (struct bytes){buffer_reserve(room, length), length};
        if (lzf_decompress(packed.data, (unsigned)packed_length, room->data, (unsigned)length) == length)
            return true;
    }
    return refuse(reader, "a compressed string is malformed");
}

/* The text lies in the input, or else in `room`. */
static ALWAYS_INLINE bool take_string(struct rdb_reader *reader, struct buffer *room, struct scalar *string)
{
    uint64_t prefix, length;
    struct bytes bytes = {0};
    if (!take_number(reader, 1, &prefix))
        return false;
    if (prefix >= RDB_INTEGER_8 && prefix <= RDB_INTEGER_32) {
        if (!take(reader, (size_t)1 << (prefix - RDB_INTEGER_8), &bytes))
            return false;
        *string = scalar_of_integer(rdb_signed(bytes));
        return true;
    }
    bool taken = prefix == RDB_COMPRESSED
                     ? take_compressed(reader, room, &bytes)
                     : finish_length(reader, prefix, &length) && check_string_length(reader, length) &&
                           take(reader, length, &bytes);
    *string = scalar_of_bytes(bytes);
    return taken;
}

static bool take_text(struct rdb_reader *reader, struct buffer *room, struct bytes *text)
{
    struct scalar string;
    if (!take_string(reader, room, &string))
        return false;
    *text = scalar_bytes(string, string.data ? NULL : buffer_reserve(room, INTEGER_TEXT_SIZE));
    return true;
}

bool rdb_take_u64(struct rdb_reader *reader, uint64_t *number)
{
    return take_number(reader, sizeof *number, number);
}

bool rdb_take_length(struct rdb_reader *reader, uint64_t *length)
{
    return take_length(reader, length);
}

bool rdb_take_text(struct rdb_reader *reader, struct buffer *room, struct bytes *text)
{
    return take_text(reader, room, text);
}

static bool parse_score(struct rdb_reader *reader, struct scalar text, double *score)
{
    *score = (double)text.integer;
    return !text.data ||
           (text.length > 0 && bytes_to_score_bound((struct bytes){text.data, text.length}, score)) ||
           refuse(reader, "a score is not a number");
}

static bool take_score(struct rdb_reader *reader, double *score)
{
    uint64_t number;
    struct bytes text;
    if (!take_number(reader, reader->code == RDB_ZSET ? 8 : 1, &number))
        return false;
    if (reader->code == RDB_ZSET)
        *score = score_of_bits(number);
    else if (number < SCORE_NAN)
        return take(reader, number, &text) && parse_score(reader, scalar_of_bytes(text), score);
    else
        *score = number == SCORE_NAN ? NAN : number == SCORE_INFINITY ? INFINITY : -INFINITY;
    return !isnan(*score) || refuse(reader, "a score is not a number");
}

static bool take_plain_member(struct rdb_reader *reader)
{
    struct rdb_member *member = &reader->member;
    return take_string(reader, &reader->rooms[0], &member->text) &&
           (reader->type != TYPE_HASH || take_string(reader, &reader->rooms[1], &member->value)) &&
           (reader->type != TYPE_ZSET || take_score(reader, &member->score));
}

static bool set_field_deadline(struct rdb_reader *reader, uint64_t deadline_ms)
{
    reader->member.deadline_ms = (int64_t)deadline_ms;
    return deadline_ms <= FIELD_DEADLINE_MAX || refuse(reader, "a field's deadline is out of range");
}

/* Redis puts a deadline first, as 0 for none or as one more than a distance. Valkey puts it last, or -1. */
static bool take_timed_member(struct rdb_reader *reader)
{
    uint64_t number;
    if (reader->version == RDB_VALKEY_VERSION)
        return take_plain_member(reader) && take_number(reader, 8, &number) &&
               set_field_deadline(reader, number == UINT64_MAX ? DEADLINE_NONE : MAX(number, 1));
    return take_length(reader, &number) && take_plain_member(reader) &&
           set_field_deadline(reader, number ? reader->earliest_ms + number - 1 : DEADLINE_NONE);
}

static bool refuse_blob(struct rdb_reader *reader)
{
    return refuse(reader, "%s is malformed", blob_kind_name(reader->blob.kind));
}

static bool take_member_of_blob(struct rdb_reader *reader)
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

/* Each kind of step returns false if it is starved or refused, and sets `event` if it has one. */
static bool step_in_value(struct rdb_reader *reader, enum rdb_event *event)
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
    if (reader->code == RDB_LIST_NODES && !take_length(reader, &node))
        return false;

    struct bytes bytes;
    bool taken;
    if (node == NODE_MEMBER) {
        taken = LAYOUTS[reader->code].is_timed ? take_timed_member(reader) : take_plain_member(reader);
        *event = RDB_READ_MEMBER;
    } else if (node == NODE_BLOB) {
        taken = take_text(reader, &reader->rooms[0], &bytes) &&
                (blob_open(&reader->blob, kind, bytes) || refuse_blob(reader));
    } else {
        taken = refuse(reader, "a list has a node of unknown kind");
    }
    reader->left -= taken;
    return taken;
}

/* A module's id has its name in the top 54 bits. */
static bool take_module_name(struct rdb_reader *reader, char name[MODULE_NAME_LENGTH + 1])
{
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    uint64_t id;
    if (!take_length(reader, &id))
        return false;
    for (unsigned i = 0; i < MODULE_NAME_LENGTH; i++)
        name[i] = alphabet[id >> (58 - 6 * i) & 63];
    name[MODULE_NAME_LENGTH] = '\0';
    return true;
}

static bool refuse_type(struct rdb_reader *reader, unsigned code)
{
    bool is_redis = reader->version != RDB_VALKEY_VERSION;
    char module[MODULE_NAME_LENGTH + 1];
    if (code == RDB_MODULE_VALUE || code == RDB_EARLY_MODULE_VALUE)
        return take_module_name(reader, module) &&
               rdb_refuse_key(reader, "has the module type %s, which Suanpan lacks", module);
    if (is_redis && code == RDB_ARRAY)
        return rdb_refuse_key(reader, "is an array, which Suanpan lacks");
    return rdb_refuse_key(reader, "has the type %u, which Suanpan does not know", code);
}

static bool begin_value(struct rdb_reader *reader, unsigned code, enum rdb_event *event)
{
    if (code >= COUNT_OF(LAYOUTS) || LAYOUTS[code].type == TYPE_NONE ||
        (reader->version == RDB_VALKEY_VERSION && code > RDB_EARLY_TIMED_HASH))
        return refuse_type(reader, code);
    reader->left = reader->earliest_ms = 1;
    if ((code == RDB_TIMED_HASH || code == RDB_TIMED_LISTPACK) &&
        !take_number(reader, 8, &reader->earliest_ms))
        return false;
    if (LAYOUTS[code].counted && !take_length(reader, &reader->left))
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

/* The key has to outlast the window. */
static bool take_key(struct rdb_reader *reader)
{
    struct bytes key;
    if (!take_text(reader, &reader->rooms[0], &key))
        return false;
    reader->key_room.length = 0;
    buffer_append(&reader->key_room, key);
    reader->key = buffer_bytes(&reader->key_room);
    return true;
}

static bool take_deadline(struct rdb_reader *reader, size_t size, int64_t unit_ms)
{
    struct bytes bytes;
    if (!take(reader, size, &bytes))
        return false;
    int64_t deadline_ms = rdb_signed(bytes) * unit_ms;
    reader->next_deadline_ms = deadline_ms == -1 ? DEADLINE_NONE : MAX(deadline_ms, 1);
    return true;
}

static bool take_database(struct rdb_reader *reader)
{
    uint64_t database;
    if (!take_length(reader, &database))
        return false;
    reader->database = (unsigned)database;
    return database <= INT32_MAX || refuse(reader, "the number of a database is out of range");
}

/* Properties hold no data, and Redis too passes over those that it does not know. */
static bool take_property(struct rdb_reader *reader)
{
    struct bytes name, value;
    int64_t number;
    if (!take_text(reader, &reader->rooms[0], &name) || !take_text(reader, &reader->rooms[1], &value))
        return false;
    bool is_number = bytes_to_i64(value, &number) && number >= 0;
    if (bytes_is(name, "repl-id") && value.length == SOURCE_ID_SIZE)
        bytes_copy(reader->source.id, value);
    else if (bytes_is(name, "aof-base"))
        reader->is_base = is_number && number > 0;
    else if (bytes_is(name, "repl-offset") && is_number)
        reader->source.offset = number;
    else if (bytes_is(name, "repl-stream-db") && is_number && number <= INT32_MAX)
        reader->source.database = (unsigned)number;
    return true;
}

static bool take_library(struct rdb_reader *reader, enum rdb_event *event)
{
    struct bytes code;
    if (!take_text(reader, &reader->rooms[0], &code))
        return false;
    struct failure cause;
    char *name = library_name(code, &cause);
    if (!name)
        return refuse(reader, "a function library is not one that Suanpan can run: %s", cause.message);
    memory_free(name);
    reader->member.text = scalar_of_bytes(code);
    *event = RDB_READ_LIBRARY;
    return true;
}

static uint64_t checksum_so_far(const struct rdb_reader *reader)
{
    return rdb_checksum(reader->checksum, bytes_head(buffer_bytes(&reader->window),
                                                     reader->window.length - reader->input.length));
}

/* With `rdbchecksum no`, Redis writes zero. */
static bool take_checksum(struct rdb_reader *reader)
{
    uint64_t computed = checksum_so_far(reader), stated = 0;
    if (reader->version >= RDB_FIRST_CHECKSUMMED_VERSION && !take_number(reader, 8, &stated))
        return false;
    reader->place = RDB_AT_END;
    return stated == 0 || stated == computed ||
           refuse(reader, "the checksum is wrong, so something before it is damaged");
}

static bool step_between_keys(struct rdb_reader *reader, enum rdb_event *event)
{
    uint64_t code;
    char module[MODULE_NAME_LENGTH + 1];
    if (!take_number(reader, 1, &code))
        return false;
    switch (code) {
    case RDB_END:
        return take_checksum(reader);
    case RDB_DATABASE:
        return take_database(reader);
    case RDB_DEADLINE_SECONDS:
        return take_deadline(reader, 4, 1000);
    case RDB_DEADLINE_MS:
        return take_deadline(reader, 8, 1);
    case RDB_PROPERTY:
        return take_property(reader);
    case RDB_FREQUENCY:
        return take_number(reader, 1, &(uint64_t){0});
    case RDB_IDLE_TIME:
        return skip_lengths(reader, 1);
    case RDB_DATABASE_SIZES:
        return skip_lengths(reader, 2);
    case RDB_SLOT_SIZES:
        return skip_lengths(reader, 3);
    case RDB_FUNCTIONS:
        return take_library(reader, event);
    case RDB_EARLY_FUNCTION:
        return refuse(reader, "it holds a function in the form of Redis 7.0's release candidates");
    case RDB_MODULE_STATE:
        return take_module_name(reader, module) &&
               refuse(reader, "it holds the state of the module %s, and Suanpan lacks modules", module);
    case RDB_KEY_METADATA:
        return refuse(reader, reader->version == RDB_VALKEY_VERSION
                                  ? "it holds a cluster slot that was being imported"
                                  : "a key has a module's metadata, and Suanpan lacks modules");
    default:
        return take_key(reader) && begin_value(reader, (unsigned)code, event);
    }
}

static bool take_header(struct rdb_reader *reader)
{
    struct bytes header;
    uint64_t version;
    if (!take(reader, RDB_HEADER_SIZE, &header))
        return false;
    if (memcmp(header.data, "\x1f\x8b", 2) == 0)
        return refuse(reader, "it is compressed with gzip, and has to be unpacked first");
    size_t magic = memcmp(header.data, "REDIS", 5) == 0 ? 5 : memcmp(header.data, "VALKEY", 6) == 0 ? 6 : 0;
    if (magic == 0 || !digits_to_u64(bytes_slice(header, magic, header.length), &version))
        return refuse(reader, "it does not start as an RDB file does");
    if (version == 0 || !rdb_version_is_known(version) || (magic == 6) != (version == RDB_VALKEY_VERSION))
        return refuse(reader, "it has the format %.*s, and Suanpan reads up to REDIS%04d and VALKEY%03d",
                      BYTES_ARGS(header), RDB_NEWEST_REDIS_VERSION, RDB_VALKEY_VERSION);
    reader->version = (unsigned)version;
    reader->place = RDB_BETWEEN_KEYS;
    return true;
}

/* `redis-cli --rdb -` leaves the sender's mark at the end. Anything else may be data: an append-only file
 * starts as a dump does. */
static bool check_end(struct rdb_reader *reader, enum rdb_event *event)
{
    struct bytes rest = reader->input;
    if (!reader->input_ends && rest.length <= RDB_MARK_SIZE)
        return starve(reader);
    *event = RDB_READ_ALL;
    if (rest.length == 0 || (rest.length == RDB_MARK_SIZE && !memchr(rest.data, '\n', rest.length)))
        return true;
    return refuse(reader, rest.data[0] == '*' ? "commands follow its end, as in an append-only file"
                                              : "more bytes follow its end");
}

static ALWAYS_INLINE bool step(struct rdb_reader *reader, enum rdb_event *event)
{
    uint64_t code;
    switch (reader->place) {
    case RDB_IN_VALUE:
        return step_in_value(reader, event);
    case RDB_BETWEEN_KEYS:
        return step_between_keys(reader, event);
    case RDB_AT_PAYLOAD:
        return take_number(reader, 1, &code) && begin_value(reader, (unsigned)code, event);
    case RDB_BETWEEN_LIBRARIES:
        if (reader->input.length == 0)
            return check_end(reader, event);
        return take_number(reader, 1, &code) &&
               (code == RDB_FUNCTIONS ? take_library(reader, event)
                                      : refuse(reader, "it is not a function library"));
    case RDB_AT_HEADER:
        return take_header(reader);
    default:
        return check_end(reader, event);
    }
}

enum rdb_event rdb_read(struct rdb_reader *reader)
{
    enum rdb_event event = RDB_STARVED;
    while (event == RDB_STARVED) {
        if (!blob_is_done(&reader->blob))
            return take_member_of_blob(reader) ? RDB_READ_MEMBER : RDB_REFUSED;
        struct bytes before = reader->input;
        reader->step_offset = rdb_reader_offset(reader);
        if (!step(reader, &event)) {
            reader->input = before;
            return reader->starved ? RDB_STARVED : RDB_REFUSED;
        }
    }
    return event;
}

void rdb_reader_start_payload(struct rdb_reader *reader, struct bytes body, unsigned version)
{
    *reader = (struct rdb_reader){.version = version,
                                  .place = RDB_AT_PAYLOAD,
                                  .input = body,
                                  .input_ends = true,
                                  .received = body.length};
}

void rdb_reader_start_libraries(struct rdb_reader *reader, struct bytes body, unsigned version)
{
    rdb_reader_start_payload(reader, body, version);
    reader->place = RDB_BETWEEN_LIBRARIES;
}

static char *make_room(struct rdb_reader *reader, size_t size)
{
    if (reader->window.length > reader->input.length) {
        reader->checksum = checksum_so_far(reader);
        buffer_consume(&reader->window, reader->window.length - reader->input.length);
    }
    return buffer_reserve(&reader->window, size);
}

static void add_input(struct rdb_reader *reader, size_t size, bool is_last)
{
    reader->window.length += size;
    reader->received += size;
    reader->input = buffer_bytes(&reader->window);
    reader->input_ends = is_last;
    reader->starved = false;
}

void rdb_reader_feed(struct rdb_reader *reader, struct bytes bytes, bool is_last)
{
    bytes_copy(make_room(reader, bytes.length), bytes);
    add_input(reader, bytes.length, is_last);
}

bool rdb_reader_fill(struct rdb_reader *reader, int fd)
{
    size_t got;
    int error = disk_read(fd, reader->received, make_room(reader, FILL_SIZE), FILL_SIZE, &got);
    add_input(reader, got, got < FILL_SIZE);
    return !error || failure_set_errno(&reader->failure, error, "at offset %" PRIu64 ", it cannot be read",
                                       reader->received);
}

void rdb_reader_free(struct rdb_reader *reader)
{
    rdb_stream_free(&reader->stream);
    buffer_free(&reader->window);
    buffer_free(&reader->key_room);
    buffer_free(&reader->rooms[0]);
    buffer_free(&reader->rooms[1]);
    *reader = (struct rdb_reader){0};
}
