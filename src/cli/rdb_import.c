#include "cli/rdb_import.h"

#include "base/clock.h"
#include "base/glob.h"
#include "base/score.h"
#include "cli/destination.h"
#include "cli/packed.h"
#include "cli/rdb_file.h"
#include "cli/rdb_stream_import.h"
#include "cli/report.h"
#include "rdb/format.h"
#include "store/libraries.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* Of one command, so that it holds the server up for well under a millisecond. */
    CHUNK_ARGUMENTS = 512,
    CHUNK_BYTES = 256 * 1024,
};

struct rdb_import {
    struct rdb_file file;
    enum existing existing;
    int64_t started_ms;
    struct rdb_reader reader;

    /* Counted afresh in each pass. A key that has expired, or has no members, is none of `keys`. */
    uint64_t keys, expired_keys;
    unsigned highest_database;
    bool is_base;

    struct destination *destination;
    unsigned database;
    bool was_empty;           /* that database, when it was selected */
    VECTOR(uint64_t) existed; /* a bit for each key, in the order of the file */
    uint64_t existing_keys, libraries, lost_claims;

    bool skips;
    struct buffer chunk; /* packed arguments */
    size_t chunk_count;
};

struct visitor {
    const char *step;
    void (*take_library)(struct rdb_import *import);
    void (*begin_key)(struct rdb_import *import);
    void (*take_member)(struct rdb_import *import);
    void (*end_key)(struct rdb_import *import);
    void (*take_declaration)(struct rdb_import *import);
};

static bool is_uri(const char *operand)
{
    return strncmp(operand, "redis://", 8) == 0 || strncmp(operand, "rediss://", 9) == 0;
}

bool rdb_import_takes(const char *operand)
{
    if (is_uri(operand) || glob_matches(BYTES("*.rdb"), bytes_of(operand), true))
        return true;
    struct stat status;
    char header[RDB_HEADER_SIZE];
    int fd = stat(operand, &status) == 0 && S_ISREG(status.st_mode) ? open(operand, O_RDONLY) : -1;
    struct bytes start = {header,
                          fd >= 0 && read(fd, header, sizeof header) == sizeof header ? sizeof header : 0};
    if (fd >= 0)
        close(fd);
    return glob_matches(BYTES("REDIS00??"), start, false) || glob_matches(BYTES("VALKEY0??"), start, false);
}

static void run_pass(struct rdb_import *import, const struct visitor *visitor)
{
    struct rdb_reader *reader = &import->reader;
    bool is_expired = false, has_begun = false;
    import->keys = import->expired_keys = 0;
    progress_start(visitor->step, "byte");
    for (enum rdb_event event; (event = rdb_read(reader)) != RDB_READ_ALL;) {
        if (event == RDB_STARVED) {
            rdb_file_feed(&import->file, reader);
        } else if (event == RDB_REFUSED) {
            rdb_file_fail(&import->file, reader);
        } else if (event == RDB_READ_LIBRARY) {
            if (visitor->take_library)
                visitor->take_library(import);
        } else if (event == RDB_READ_DECLARATION) {
            if (visitor->take_declaration)
                visitor->take_declaration(import);
        } else if (event == RDB_READ_KEY) {
            is_expired = reader->deadline_ms != DEADLINE_NONE && reader->deadline_ms < import->started_ms;
            import->expired_keys += is_expired;
            has_begun = false;
        } else if (event == RDB_READ_MEMBER && !is_expired) {
            if (!has_begun)
                visitor->begin_key(import);
            if (visitor->take_member)
                visitor->take_member(import);
            has_begun = true;
        } else if (has_begun) {
            if (visitor->end_key)
                visitor->end_key(import);
            import->keys++;
        }
    }
    if (import->destination)
        destination_drain(import->destination);
    progress_finish(reader->received);
    import->is_base = reader->is_base;
    rdb_reader_free(reader);
}

static void note_database(struct rdb_import *import)
{
    import->highest_database = MAX(import->highest_database, import->reader.database);
}

static void select_database(struct rdb_import *import, unsigned database)
{
    size_t at = 0;
    for (redisContext *server; (server = destination_next_server(import->destination, &at));) {
        redisReply *reply = connection_try(server, "SELECT %u", database);
        if (reply->type == REDIS_REPLY_ERROR)
            fail("the file has keys in database %u, and the server answers: %s", database, reply->str);
        freeReplyObject(reply);
    }
    import->was_empty = destination_is_empty(import->destination);
    import->database = database;
}

static void on_exists(void *context, struct answer answer)
{
    struct rdb_import *import = context;
    if (answer.reply->type != REDIS_REPLY_INTEGER)
        fail("cannot check the key %s: %s", show(answer.key).text, answer.reply->str);
    bool exists = answer.reply->integer;
    if (exists && import->existing == EXISTING_REFUSE)
        fail("the key %s exists already, in database %u", show(answer.key).text, import->database);
    import->existed.items[answer.tag / 64] |= (uint64_t)exists << answer.tag % 64;
    import->existing_keys += exists;
}

static void ask_whether_it_exists(struct rdb_import *import)
{
    if (import->reader.database != import->database)
        select_database(import, import->reader.database);
    if (import->keys % 64 == 0)
        VECTOR_PUSH(&import->existed, 0);
    import->destination->tag = import->keys;
    if (!import->was_empty)
        destination_command(import->destination, BYTES("EXISTS"), import->reader.key, 0);
}

/* Whether that server is to get the library. */
static bool takes_library(const struct rdb_import *import, redisContext *server)
{
    char *name = library_name(rdb_library_code(&import->reader), &(struct failure){0});
    redisReply *reply = connection_call(server, "FUNCTION LIST LIBRARYNAME %s", name);
    bool exists = reply->elements > 0;
    if (exists && import->existing == EXISTING_REFUSE)
        fail("the function library %s exists already", name);
    freeReplyObject(reply);
    memory_free(name);
    return !exists || import->existing == EXISTING_UPDATE;
}

static void check_library(struct rdb_import *import)
{
    bool is_taken = false;
    size_t at = 0;
    for (redisContext *server; (server = destination_next_server(import->destination, &at));)
        is_taken |= takes_library(import, server);
    import->libraries += is_taken;
}

static void write_library(struct rdb_import *import)
{
    struct bytes code = rdb_library_code(&import->reader);
    size_t at = 0;
    for (redisContext *server; (server = destination_next_server(import->destination, &at));) {
        if (takes_library(import, server))
            freeReplyObject(connection_call(server, "FUNCTION LOAD REPLACE %b", code.data, code.length));
    }
}

static void note_refusal(const struct declaration *declaration, const redisReply *reply)
{
    if (reply->type == REDIS_REPLY_ERROR)
        note("left out a TABLE %.*s of %s in database %u, since a server answers: %s",
             BYTES_ARGS(declaration->arguments[0]), show(declaration->arguments[1]).text,
             declaration->database, show(reply_bytes(reply)).text);
}

static void send_declaration(redisContext *server, const struct declaration *declaration)
{
    bytes_vector words = {0};
    VECTOR_PUSH(&words, BYTES("TABLE"));
    for (size_t i = 0; i < declaration->count; i++)
        VECTOR_PUSH(&words, declaration->arguments[i]);
    redisReply *reply = connection_try_words(server, words.items, words.count);
    note_refusal(declaration, reply);
    passing_reply_free(reply);
    VECTOR_FREE(&words);
}

/* The keys mean the same without it, so a server that refuses, as Redis does, still gets them. */
static void declare(struct rdb_import *import)
{
    const struct declaration *declaration = &import->reader.declaration;
    size_t at = 0;
    for (redisContext *server; (server = destination_next_server(import->destination, &at));) {
        redisReply *selection = connection_try(server, "SELECT %u", declaration->database);
        note_refusal(declaration, selection);
        if (selection->type != REDIS_REPLY_ERROR)
            send_declaration(server, declaration);
        freeReplyObject(selection);
        freeReplyObject(connection_call(server, "SELECT %u", import->database));
    }
}

/* Only XCLAIM answers with nothing. */
static void on_written(void *context, struct answer answer)
{
    struct rdb_import *import = context;
    destination_expect_written(context, answer);
    import->lost_claims += answer.reply->type == REDIS_REPLY_ARRAY && answer.reply->elements == 0;
}

static void begin_writing(struct rdb_import *import)
{
    const struct rdb_reader *reader = &import->reader;
    if (import->keys / 64 >= import->existed.count)
        fail("%s has changed since it was checked", import->file.path);
    if (reader->database != import->database)
        select_database(import, reader->database);
    bool existed = import->existed.items[import->keys / 64] >> import->keys % 64 & 1;
    import->skips = existed && import->existing == EXISTING_KEEP;
    if (existed && !import->skips && reader->type != TYPE_STRING)
        destination_command(import->destination, BYTES("DEL"), reader->key, 0);
}

static void add_argument(struct rdb_import *import, struct scalar argument)
{
    char room[INTEGER_TEXT_SIZE];
    packed_append(&import->chunk, scalar_bytes(argument, room));
    import->chunk_count++;
}

static void send_chunk(struct rdb_import *import)
{
    static const char *const verbs[] = {[TYPE_STRING] = "SET",
                                        [TYPE_HASH] = "HSET",
                                        [TYPE_LIST] = "RPUSH",
                                        [TYPE_SET] = "SADD",
                                        [TYPE_ZSET] = "ZADD"};
    if (import->chunk_count == 0)
        return;
    destination_command(import->destination, bytes_of(verbs[import->reader.type]), import->reader.key,
                        import->chunk_count);
    for (struct bytes rest = {import->chunk.data, import->chunk.length}; rest.length > 0;)
        destination_argument(import->destination, packed_take(&rest));
    import->chunk.length = import->chunk_count = 0;
}

static void write_member(struct rdb_import *import)
{
    const struct rdb_reader *reader = &import->reader;
    char room[SCORE_TEXT_SIZE];
    if (import->skips)
        return;
    if (reader->type == TYPE_STREAM) {
        rdb_stream_send(import->destination, reader);
        return;
    }
    if (import->chunk_count >= CHUNK_ARGUMENTS || import->chunk.length >= CHUNK_BYTES)
        send_chunk(import);
    if (reader->type == TYPE_ZSET)
        add_argument(import, (struct scalar){
                                 room, .length = (size_t)(format_score(room, reader->member.score) - room)});
    add_argument(import, reader->member.text);
    if (reader->type == TYPE_HASH)
        add_argument(import, reader->member.value);
    if (reader->member.deadline_ms != DEADLINE_NONE) {
        send_chunk(import);
        destination_command(import->destination, BYTES("HPEXPIREAT"), reader->key, 4);
        destination_argument(import->destination, i64_to_bytes(room, reader->member.deadline_ms));
        destination_argument(import->destination, BYTES("FIELDS"));
        destination_argument(import->destination, BYTES("1"));
        destination_argument(import->destination, scalar_bytes(reader->member.text, room));
    }
}

/* A collection gets its deadline last, or it might expire half-way and be made again without one. */
static void end_writing(struct rdb_import *import)
{
    const struct rdb_reader *reader = &import->reader;
    bool expires = reader->deadline_ms != DEADLINE_NONE && !import->skips;
    if (expires && reader->type == TYPE_STRING) {
        add_argument(import, scalar_of_bytes(BYTES("PXAT")));
        add_argument(import, scalar_of_integer(reader->deadline_ms));
    }
    send_chunk(import);
    if (expires && reader->type != TYPE_STRING) {
        char room[INTEGER_TEXT_SIZE];
        destination_command(import->destination, BYTES("PEXPIREAT"), reader->key, 1);
        destination_argument(import->destination, i64_to_bytes(room, reader->deadline_ms));
    }
}

static void print_summary(const struct rdb_import *import, bool dry_run)
{
    bool keeps = import->existing == EXISTING_KEEP;
    uint64_t keys = import->keys - (keeps ? import->existing_keys : 0);
    if (import->is_base)
        note("the file is the base of Redis's append-only files, and lacks the writes in the others");
    if (import->lost_claims > 0)
        note("left out %" PRIu64 " deleted stream entr%s that a consumer had yet to acknowledge",
             import->lost_claims, import->lost_claims == 1 ? "y" : "ies");
    if (import->expired_keys > 0)
        note("left out %" PRIu64 " expired key%s", import->expired_keys, plural(import->expired_keys));
    if (import->existing_keys > 0)
        note("%" PRIu64 " of the keys existed already, and %s %s", import->existing_keys,
             dry_run ? "would be" : "are", keeps ? "kept" : "replaced");
    printf("%s %" PRIu64 " key%s", dry_run ? "Would import" : "Imported", keys, plural(keys));
    if (import->libraries > 0)
        printf(" and %" PRIu64 " function librar%s", import->libraries, import->libraries == 1 ? "y" : "ies");
    putchar('\n');
}

void rdb_import(const struct invocation *invocation, enum existing existing, bool dry_run,
                void (*before_writing)(void))
{
    char *operand = invocation->operands[0];
    struct rdb_import import = {is_uri(operand) ? rdb_file_fetch(operand) : rdb_file_open(operand), existing,
                                clock_unix_ms()};
    run_pass(&import, &(struct visitor){"Reading", NULL, note_database});

    import.destination = destination_open(invocation);
    import.destination->on_answer = on_exists;
    import.destination->context = &import;
    select_database(&import, import.highest_database);
    run_pass(&import, &(struct visitor){"Checking", check_library, ask_whether_it_exists});
    if (!dry_run) {
        before_writing();
        import.destination->on_answer = on_written;
        run_pass(&import, &(struct visitor){"Writing", write_library, begin_writing, write_member,
                                            end_writing, declare});
    }
    print_summary(&import, dry_run);

    destination_close(import.destination);
    close(import.file.fd);
    VECTOR_FREE(&import.existed);
    buffer_free(&import.chunk);
}
