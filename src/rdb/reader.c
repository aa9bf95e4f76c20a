/* The framing: a file's header and end, and all that stands between its values. */
#include "rdb/reader.h"

#include "rdb/input.h"
#include "rdb/value_reader.h"
#include "store/libraries.h"

static bool skip_lengths(struct rdb_reader *reader, unsigned count)
{
    return count == 0 || (rdb_take_length(reader, &(uint64_t){0}) && skip_lengths(reader, count - 1));
}

/* The key has to outlast the window. */
static bool take_key(struct rdb_reader *reader)
{
    struct bytes key;
    if (!rdb_take_text(reader, &reader->rooms[0], &key))
        return false;
    reader->key_room.length = 0;
    buffer_append(&reader->key_room, key);
    reader->key = buffer_bytes(&reader->key_room);
    return true;
}

static bool take_deadline(struct rdb_reader *reader, size_t size, int64_t unit_ms)
{
    struct bytes bytes;
    if (!rdb_take(reader, size, &bytes))
        return false;
    int64_t deadline_ms = rdb_signed(bytes) * unit_ms;
    reader->next_deadline_ms = deadline_ms == -1 ? DEADLINE_NONE : MAX(deadline_ms, 1);
    return true;
}

static bool take_database(struct rdb_reader *reader)
{
    uint64_t database;
    if (!rdb_take_length(reader, &database))
        return false;
    reader->database = (unsigned)database;
    return database <= INT32_MAX || rdb_refuse(reader, "the number of a database is out of range");
}

/* Properties hold no data, and Redis too passes over those that it does not know. */
static bool take_property(struct rdb_reader *reader, enum rdb_event *event)
{
    struct bytes name, value;
    int64_t number;
    if (!rdb_take_text(reader, &reader->rooms[0], &name) || !rdb_take_text(reader, &reader->rooms[1], &value))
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
    else if (bytes_is(name, DECLARATION_PROPERTY) && declaration_parse(&reader->declaration, value))
        *event = RDB_READ_DECLARATION;
    return true;
}

static bool take_library(struct rdb_reader *reader, enum rdb_event *event)
{
    struct bytes code;
    if (!rdb_take_text(reader, &reader->rooms[0], &code))
        return false;
    struct failure cause;
    char *name = library_name(code, &cause);
    if (!name)
        return rdb_refuse(reader, "a function library is not one that Suanpan can run: %s", cause.message);
    memory_free(name);
    reader->member.text = scalar_of_bytes(code);
    *event = RDB_READ_LIBRARY;
    return true;
}

/* With `rdbchecksum no`, Redis writes zero. */
static bool take_checksum(struct rdb_reader *reader)
{
    uint64_t computed = rdb_checksum_so_far(reader), stated = 0;
    if (reader->version >= RDB_FIRST_CHECKSUMMED_VERSION && !rdb_take_number(reader, 8, &stated))
        return false;
    reader->place = RDB_AT_END;
    return stated == 0 || stated == computed ||
           rdb_refuse(reader, "the checksum is wrong, so something before it is damaged");
}

static bool step_between_keys(struct rdb_reader *reader, enum rdb_event *event)
{
    uint64_t code;
    char module[RDB_MODULE_NAME_LENGTH + 1];
    if (!rdb_take_number(reader, 1, &code))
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
        return take_property(reader, event);
    case RDB_FREQUENCY:
        return rdb_take_number(reader, 1, &(uint64_t){0});
    case RDB_IDLE_TIME:
        return skip_lengths(reader, 1);
    case RDB_DATABASE_SIZES:
        return skip_lengths(reader, 2);
    case RDB_SLOT_SIZES:
        return skip_lengths(reader, 3);
    case RDB_FUNCTIONS:
        return take_library(reader, event);
    case RDB_EARLY_FUNCTION:
        return rdb_refuse(reader, "it holds a function in the form of Redis 7.0's release candidates");
    case RDB_MODULE_STATE:
        return rdb_take_module_name(reader, module) &&
               rdb_refuse(reader, "it holds the state of the module %s, and Suanpan lacks modules", module);
    case RDB_KEY_METADATA:
        return rdb_refuse(reader, reader->version == RDB_VALKEY_VERSION
                                      ? "it holds a cluster slot that was being imported"
                                      : "a key has a module's metadata, and Suanpan lacks modules");
    default:
        return take_key(reader) && rdb_value_begin(reader, (unsigned)code, event);
    }
}

static bool take_header(struct rdb_reader *reader)
{
    struct bytes header;
    uint64_t version;
    if (!rdb_take(reader, RDB_HEADER_SIZE, &header))
        return false;
    if (memcmp(header.data, "\x1f\x8b", 2) == 0)
        return rdb_refuse(reader, "it is compressed with gzip, and has to be unpacked first");
    size_t magic = memcmp(header.data, "REDIS", 5) == 0 ? 5 : memcmp(header.data, "VALKEY", 6) == 0 ? 6 : 0;
    if (magic == 0 || !digits_to_u64(bytes_slice(header, magic, header.length), &version))
        return rdb_refuse(reader, "it does not start as an RDB file does");
    if (version == 0 || !rdb_version_is_known(version) || (magic == 6) != (version == RDB_VALKEY_VERSION))
        return rdb_refuse(reader, "it has the format %.*s, and Suanpan reads up to REDIS%04d and VALKEY%03d",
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
        return rdb_starve(reader);
    *event = RDB_READ_ALL;
    if (rest.length == 0 || (rest.length == RDB_MARK_SIZE && !memchr(rest.data, '\n', rest.length)))
        return true;
    return rdb_refuse(reader, rest.data[0] == '*' ? "commands follow its end, as in an append-only file"
                                                  : "more bytes follow its end");
}

/* False if it is starved or refused. Sets `event` if it has one. */
static ALWAYS_INLINE bool step(struct rdb_reader *reader, enum rdb_event *event)
{
    uint64_t code;
    switch (reader->place) {
    case RDB_IN_VALUE:
        return rdb_value_step(reader, event);
    case RDB_BETWEEN_KEYS:
        return step_between_keys(reader, event);
    case RDB_AT_PAYLOAD:
        return rdb_take_number(reader, 1, &code) && rdb_value_begin(reader, (unsigned)code, event);
    case RDB_BETWEEN_LIBRARIES:
        if (reader->input.length == 0)
            return check_end(reader, event);
        return rdb_take_number(reader, 1, &code) &&
               (code == RDB_FUNCTIONS ? take_library(reader, event)
                                      : rdb_refuse(reader, "it is not a function library"));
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
            return rdb_value_take_from_blob(reader) ? RDB_READ_MEMBER : RDB_REFUSED;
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

void rdb_reader_free(struct rdb_reader *reader)
{
    declaration_free(&reader->declaration);
    rdb_stream_free(&reader->stream);
    buffer_free(&reader->window);
    buffer_free(&reader->key_room);
    buffer_free(&reader->rooms[0]);
    buffer_free(&reader->rooms[1]);
    *reader = (struct rdb_reader){0};
}
