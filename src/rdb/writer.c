#include "rdb/writer.h"

#include "base/score.h"
#include "base/varint.h"
#include "rdb/declaration.h"
#include "rdb/format.h"
#include "rdb/stream_writer.h"
#include "store/field_expiry.h"
#include "store/list.h"
#include "store/scan.h"
#include "store/set.h"
#include "store/string.h"
#include "store/zset.h"
#include "table/depot.h"

#include <lzf.h>

enum {
    PART_SIZE = 256 * 1024,
    STEP_KEYS = 256,
    /* Shorter strings, such as keys, hardly ever shrink. */
    LEAST_COMPRESSED_LENGTH = 64,
    MAX_LENGTH_SIZE = 9,
    /* The prefix and two lengths. */
    COMPRESSED_HEAD_SIZE = 1 + 2 * MAX_LENGTH_SIZE,
};

struct writer {
    struct buffer *output;
    rdb_sink *sink; /* or NULL, to leave it all in the output */
    unsigned version;
    uint64_t checksum;
};

static void flush(struct writer *writer)
{
    writer->checksum = rdb_checksum(writer->checksum, buffer_bytes(writer->output));
    writer->sink(buffer_bytes(writer->output));
    writer->output->length = 0;
}

/* Lowest byte first. */
static ALWAYS_INLINE char *write_number(char *to, uint64_t number, size_t size)
{
    save_u64(to, number);
    return to + size;
}

static ALWAYS_INLINE void put_number(struct writer *writer, uint64_t number, size_t size)
{
    buffer_commit(writer->output, write_number(buffer_reserve(writer->output, sizeof number), number, size));
}

static ALWAYS_INLINE char *write_length(char *to, uint64_t length)
{
    if (length < RDB_LENGTH_14)
        return write_number(to, length, 1);
    if (length < 1 << 14)
        return write_number(to, __builtin_bswap16((uint16_t)length) | RDB_LENGTH_14, 2);
    *to = (char)(length <= UINT32_MAX ? RDB_LENGTH_32 : RDB_LENGTH_64);
    return length <= UINT32_MAX ? write_number(to + 1, __builtin_bswap32((uint32_t)length), 4)
                                : write_number(to + 1, __builtin_bswap64(length), 8);
}

static void put_length(struct writer *writer, uint64_t length)
{
    buffer_commit(writer->output, write_length(buffer_reserve(writer->output, MAX_LENGTH_SIZE), length));
}

/* NULL if that would save next to nothing. */
static char *write_compressed(char *to, struct bytes text)
{
    char *packed = to + COMPRESSED_HEAD_SIZE, head[COMPRESSED_HEAD_SIZE] = {(char)RDB_COMPRESSED};
    unsigned size =
        lzf_compress(text.data, (unsigned)text.length, packed, (unsigned)text.length - COMPRESSED_HEAD_SIZE);
    if (size == 0)
        return NULL;
    const char *head_end = write_length(write_length(head + 1, size), text.length);
    to = bytes_copy(to, (struct bytes){head, (size_t)(head_end - head)});
    return (char *)memmove(to, packed, size) + size;
}

static void put_text(struct writer *writer, struct bytes text)
{
    char *to = buffer_reserve(writer->output, MAX_LENGTH_SIZE + text.length);
    char *end = text.length >= LEAST_COMPRESSED_LENGTH ? write_compressed(to, text) : NULL;
    buffer_commit(writer->output, end ? end : bytes_copy(write_length(to, text.length), text));
}

static void put_string(struct writer *writer, struct scalar string)
{
    if (writer->sink && writer->output->length >= PART_SIZE)
        flush(writer);
    int64_t integer;
    char room[INTEGER_TEXT_SIZE];
    if (!scalar_to_i64(string, &integer) || integer != (int32_t)integer) {
        put_text(writer, scalar_bytes(string, room));
        return;
    }
    unsigned class = integer == (int8_t)integer ? 0 : integer == (int16_t)integer ? 1 : 2;
    put_number(writer, (uint64_t)integer << 8 | (RDB_INTEGER_8 + class), 1 + ((size_t)1 << class));
}

void rdb_put_u64(struct writer *writer, uint64_t number)
{
    put_number(writer, number, sizeof number);
}

void rdb_put_length(struct writer *writer, uint64_t length)
{
    put_length(writer, length);
}

void rdb_put_text(struct writer *writer, struct bytes text)
{
    put_string(writer, scalar_of_bytes(text));
}

static void put_strings(struct writer *writer, const struct scalar strings[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        put_string(writer, strings[i]);
}

static int64_t earliest_field_deadline_ms(const struct key *key)
{
    return key->slot ? hash_earliest_deadline_ms(dict_entry(key->slot)) : DEADLINE_NONE;
}

static void put_hash(struct writer *writer, const struct key *key)
{
    struct hash_pair fields[STORE_STEP_FIELDS];
    int64_t earliest_ms = earliest_field_deadline_ms(key);
    if (earliest_ms != DEADLINE_NONE)
        put_number(writer, (uint64_t)earliest_ms, 8);
    put_length(writer, store_hash_length(key));
    for (struct cursor cursor = {0}; !cursor.done;) {
        size_t count = store_hash_next(key, &cursor, STORE_STEP_FIELDS, fields);
        for (size_t i = 0; i < count; i++) {
            if (earliest_ms != DEADLINE_NONE) {
                char room[INTEGER_TEXT_SIZE];
                int64_t deadline_ms = store_field_deadline_ms(key, scalar_bytes(fields[i].field, room));
                put_length(writer,
                           deadline_ms == DEADLINE_NONE ? 0 : (uint64_t)(deadline_ms - earliest_ms + 1));
            }
            put_strings(writer, (struct scalar[]){fields[i].field, fields[i].value}, 2);
        }
    }
}

static void put_list(struct writer *writer, const struct key *key)
{
    struct scalar members[STORE_STEP_MEMBERS];
    uint64_t length = store_list_length(key);
    put_length(writer, length);
    for (uint64_t done = 0; done < length; done += STORE_STEP_MEMBERS) {
        size_t count = MIN(length - done, STORE_STEP_MEMBERS);
        store_list_read(key, done, count, members);
        put_strings(writer, members, count);
    }
}

static void put_set(struct writer *writer, const struct key *key)
{
    struct scalar members[SET_STEP_MEMBERS];
    put_length(writer, store_set_length(key));
    for (struct cursor cursor = {0}; !cursor.done;)
        put_strings(writer, members, store_set_next(key, &cursor, SET_STEP_MEMBERS, members));
}

static void put_scored(void *writer, struct zset_item item)
{
    put_string(writer, scalar_of_member(item.member));
    put_number(writer, score_bits(item.score), 8);
}

/* From the highest score down, since Redis adds fastest at the head of its skip list. */
static void put_zset(struct writer *writer, const struct key *key)
{
    size_t length = zset_length(store_zset(key));
    put_length(writer, length);
    zset_visit(store_zset(key), 0, length, true, put_scored, writer);
}

static void put_whole_string(struct writer *writer, const struct key *key)
{
    put_string(writer, store_string(key));
}

static void put_stream(struct writer *writer, const struct key *key)
{
    rdb_put_stream(writer, stream_of(dict_entry(key->slot)), writer->version >= RDB_ACTIVE_TIMES_VERSION);
}

static const struct encoder {
    enum rdb_code code;
    void (*put)(struct writer *writer, const struct key *key);
} ENCODERS[] = {
    [TYPE_STRING] = {RDB_STRING, put_whole_string},
    [TYPE_HASH] = {RDB_HASH, put_hash},
    [TYPE_LIST] = {RDB_LIST, put_list},
    [TYPE_SET] = {RDB_SET, put_set},
    [TYPE_ZSET] = {RDB_ZSET, put_zset},
    [TYPE_STREAM] = {RDB_STREAM_2, put_stream},
};

static void put_code(struct writer *writer, const struct key *key)
{
    enum rdb_code code = ENCODERS[key->type].code;
    if (key->type == TYPE_STREAM && writer->version >= RDB_ACTIVE_TIMES_VERSION)
        code = RDB_STREAM_3;
    else if (earliest_field_deadline_ms(key) != DEADLINE_NONE)
        code = RDB_TIMED_HASH;
    put_number(writer, code, 1);
}

/* The oldest that can hold the value. A file goes without active times, so that Redis 7.0 can load it. */
static unsigned version_for(const struct entry *entry, bool in_file)
{
    if (hash_earliest_deadline_ms(entry) != DEADLINE_NONE)
        return RDB_FIELD_EXPIRY_VERSION;
    if (entry_type(entry) != TYPE_STREAM)
        return RDB_WRITTEN_VERSION;
    return !in_file && rdb_stream_has_active_times(stream_of(entry)) ? RDB_ACTIVE_TIMES_VERSION
                                                                     : RDB_STREAM_VERSION;
}

static unsigned version_for_all(const struct store *store)
{
    unsigned version = store->libraries.all.count > 0 ? RDB_LIBRARY_VERSION : RDB_WRITTEN_VERSION;
    struct entry *entries[DICT_STEP_SLOTS];
    for (unsigned i = 0; i < store->database_count; i++) {
        for (struct cursor cursor = {0}; !cursor.done;) {
            for (size_t j = dict_next_entries(&store->databases[i]->keys, &cursor, DICT_STEP_WANTED, entries);
                 j-- > 0;)
                version = MAX(version, version_for(entries[j], true));
        }
    }
    return version;
}

static void put_footer(struct writer *writer, size_t start)
{
    put_number(writer, writer->version, 2);
    put_number(writer,
               rdb_checksum(0, bytes_slice(buffer_bytes(writer->output), start, writer->output->length)), 8);
}

static void put_libraries(struct writer *writer, const struct libraries *libraries)
{
    for (size_t i = 0; i < libraries->all.count; i++) {
        put_number(writer, RDB_FUNCTIONS, 1);
        put_text(writer, libraries->all.items[i].code);
    }
}

void rdb_write_libraries(struct buffer *to, const struct libraries *libraries)
{
    struct writer writer = {to, NULL, RDB_LIBRARY_VERSION};
    size_t start = to->length;
    put_libraries(&writer, libraries);
    put_footer(&writer, start);
}

void rdb_write_payload(struct buffer *to, const struct key *key)
{
    struct writer writer = {to, NULL,
                            key->slot ? version_for(dict_entry(key->slot), false) : RDB_WRITTEN_VERSION};
    size_t start = to->length;
    put_code(&writer, key);
    ENCODERS[key->type].put(&writer, key);
    put_footer(&writer, start);
}

static void put_key(struct writer *writer, const struct key *key)
{
    int64_t deadline_ms = store_deadline_ms(key);
    if (deadline_ms != DEADLINE_NONE) {
        put_number(writer, RDB_DEADLINE_MS, 1);
        put_number(writer, (uint64_t)deadline_ms, 8);
    }
    put_code(writer, key);
    put_text(writer, key->name);
    ENCODERS[key->type].put(writer, key);
}

/* A scan repeats no key while nothing changes. */
static void put_database(struct writer *writer, struct store *store, unsigned index)
{
    put_number(writer, RDB_DATABASE, 1);
    put_length(writer, index);
    put_number(writer, RDB_DATABASE_SIZES, 1);
    put_length(writer, database_size(store->databases[index]));
    put_length(writer, store->databases[index]->deadlines.count);

    struct key_list found = {0};
    uint64_t cursor = 0;
    do {
        found.count = found.names.length = 0;
        cursor = scan_keys(store, index, cursor, STEP_KEYS, &(struct scan_filter){0}, &found);
        const char *at = found.names.data;
        for (size_t i = 0; i < found.count; i++) {
            struct key key;
            store_resolve(store, index, prefixed_read(&at), &key);
            if (store_peek(store, &key) != TYPE_NONE)
                put_key(writer, &key);
            coder_release(&store->coder);
        }
        depot_trim(store->depot);
    } while (cursor != 0 && found.status == STATUS_OK);
    store->depot->faulted |= found.status != STATUS_OK;
    buffer_free(&found.names);
}

static void put_property(struct writer *writer, const char *name, struct scalar value)
{
    put_number(writer, RDB_PROPERTY, 1);
    put_text(writer, bytes_of(name));
    put_string(writer, value);
}

static void put_declaration(void *writer, struct bytes text)
{
    put_property(writer, DECLARATION_PROPERTY, scalar_of_bytes(text));
}

bool rdb_write_file(struct store *store, int64_t saved_ms, rdb_sink *sink, struct failure *failure)
{
    struct buffer output = {0};
    struct writer writer = {&output, sink, version_for_all(store)};
    buffer_printf(&output, "REDIS%04u", writer.version);
    put_property(&writer, "suanpan-ver", scalar_of_bytes(BYTES(SUANPAN_VERSION)));
    put_property(&writer, "ctime", scalar_of_integer(saved_ms / 1000));
    declarations_describe(store, put_declaration, &writer);
    put_libraries(&writer, &store->libraries);
    const struct depot *depot = store->depot;
    for (unsigned i = 0; i < store->database_count && !depot->faulted; i++) {
        if (database_size(store->databases[i]) > 0)
            put_database(&writer, store, i);
    }
    if (!depot->faulted) {
        put_number(&writer, RDB_END, 1);
        flush(&writer);
        put_number(&writer, writer.checksum, 8);
        flush(&writer);
    }
    buffer_free(&output);
    return !depot->faulted || failure_set(failure, "%s", depot->fault.message);
}
