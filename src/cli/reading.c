#include "cli/reading.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/number.h"
#include "base/random.h"
#include "base/vector.h"
#include "cli/packed.h"
#include "cli/reading_stream.h"
#include "cli/report.h"

#include <stdlib.h>

enum {
    /* Strings are digested in blocks of this size, so the pieces that they are read in do not matter. */
    STRING_BLOCK_BYTES = 4 * KIB,
    FIRST_PIECE_MEMBERS = 32,
    PIECE_MEMBERS_MAX = 4000,
    PIECE_BYTES = MIB,
    /* About what one server is asked to send before it is listened to. */
    ROUND_BYTES = 16 * MIB,
};

static const struct {
    const char *name, *read, *count;
} types[] = {
    [READING_NONE] = {"none"},
    [READING_STRING] = {"string", "GETRANGE"},
    [READING_LIST] = {"list", "LRANGE"},
    [READING_ZSET] = {"zset", "ZRANGE"}, /* ZSCAN rounds scores */
    [READING_HASH] = {"hash", "HSCAN", "HLEN"},
    [READING_SET] = {"set", "SSCAN", "SCARD"},
    [READING_STREAM] = {"stream", "XRANGE"},
    [READING_OTHER] = {"a module's type"},
};

/* The commands that one server has been sent, in the order of their replies. */
struct round {
    const struct reader *reader;
    struct pipeline pipeline;
    VECTOR(struct reading *) readings;
    size_t answered;
};

const char *reading_type_name(enum reading_type type)
{
    return types[type].name;
}

struct reader reader_open(struct peer *peer)
{
    peer_refresh(peer);
    /* Where the server has this, reading a key does not count as using it. */
    freeReplyObject(connection_try(peer->connection, "CLIENT NO-TOUCH ON"));
    if (peer_number(peer, "cluster_enabled"))
        freeReplyObject(connection_call(peer->connection, "READONLY"));
    redisReply *reply = connection_try(peer->connection, "PEXPIRETIME key");
    struct reader reader = {peer, .has_only_ttls = reply->type == REDIS_REPLY_ERROR &&
                                                   strstr(reply->str, "unknown command")};
    freeReplyObject(reply);
    if (reader.has_only_ttls) {
        reply = connection_call(peer->connection, "TIME");
        if (reply->elements != 2 || !reply->element[0]->str || !reply->element[1]->str)
            fail("the answer of %s to TIME is not a time", peer->name);
        reader.clock_ahead_ms = strtoll(reply->element[0]->str, NULL, 10) * 1000 +
                                strtoll(reply->element[1]->str, NULL, 10) / 1000 - clock_unix_ms();
        freeReplyObject(reply);
    }
    return reader;
}

void reader_select(struct reader *reader, int database)
{
    redisReply *reply = connection_try(reader->peer->connection, "SELECT %d", database);
    reader->lacks_database = reply->type == REDIS_REPLY_ERROR;
    if (reader->lacks_database && !strstr(reply->str, "out of range"))
        fail("%s refused SELECT: %s", reader->peer->name, reply->str);
    freeReplyObject(reply);
}

static void refuse_answer(const struct round *round, struct bytes key, const redisReply *reply)
{
    fail("%s does not give the key %s: %s", round->reader->peer->name, show(key).text,
         reply->type == REDIS_REPLY_ERROR ? reply->str : "its answer has the wrong form");
}

static void check_answer(const struct round *round, struct bytes key, const redisReply *reply, int type)
{
    if (reply->type != type)
        refuse_answer(round, key, reply);
}

/* Each key gets two replies: its type, and its deadline. */
static void on_heading(void *context, struct bytes key, const redisReply *reply)
{
    struct round *round = context;
    struct reading *reading = round->readings.items[round->answered / 2];
    if (round->answered++ % 2 == 0) {
        check_answer(round, key, reply, REDIS_REPLY_STATUS);
        while (reading->type != READING_OTHER && strcmp(reply->str, types[reading->type].name) != 0)
            reading->type++;
        reading->state = types[reading->type].read ? READING_STARTED : READING_WHOLE;
        return;
    }

    check_answer(round, key, reply, REDIS_REPLY_INTEGER);
    if ((reply->integer == -2) != (reading->type == READING_NONE))
        reading->state = READING_TORN;
    if (reply->integer >= 0 && round->reader->has_only_ttls)
        reading->deadline_ms = clock_unix_ms() + round->reader->clock_ahead_ms + reply->integer;
    else
        reading->deadline_ms = MAX(reply->integer, 0);
}

/* A sum, so the order of the calls does not matter. `tag` is what the member is bound to: a place, a score or
 * a value. */
static void add_member(struct reading *reading, struct bytes member, uint64_t tag)
{
    uint64_t secret = digest_keyed(member), bound = secret + random_next(&tag);
    reading->digest += random_next(&bound);
    reading->bytes_read += member.length;
}

static void take_string(struct reading *reading, struct bytes piece)
{
    for (size_t at = 0; at < piece.length; at += STRING_BLOCK_BYTES)
        add_member(reading, bytes_head(bytes_slice(piece, at, piece.length), STRING_BLOCK_BYTES),
                   reading->length + at);
    reading->length += piece.length;
    if (piece.length < reading->asked)
        reading->state = READING_WHOLE;
}

/* Servers print one score in different ways, and some keep the sign of zero. */
static uint64_t score_bits(const redisReply *text)
{
    double score = (text->str ? strtod(text->str, NULL) : 0) + 0.0;
    return load_u64(&score);
}

static size_t take_members(struct reading *reading, const redisReply *members)
{
    size_t width = reading->type == READING_HASH || reading->type == READING_ZSET ? 2 : 1;
    for (size_t i = 0; i + width <= members->elements; i += width, reading->length++) {
        const redisReply *last = members->element[i + width - 1];
        uint64_t tag = reading->type == READING_LIST ? reading->length : 0;
        if (width == 2) {
            tag = reading->type == READING_ZSET ? score_bits(last) : digest_keyed(reply_bytes(last));
            reading->bytes_read += last->len;
        }
        add_member(reading, reply_bytes(members->element[i]), tag);
    }
    return members->elements / width;
}

static void take_page(struct reading *reading, const redisReply *page, bool with_deadlines)
{
    bool is_first = reading->cursor == 0;
    if (page->elements != 2 || !digits_to_u64(reply_bytes(page->element[0]), &reading->cursor))
        fail("an answer to %s is not a cursor and members", types[reading->type].read);
    take_members(reading, page->element[1]);
    if (reading->cursor == 0)
        reading->state = is_first ? READING_WHOLE : READING_TO_COUNT;
    const redisReply *pairs = page->element[1];
    for (size_t i = 0; with_deadlines && i < pairs->elements; i += 2, reading->field_count++) {
        packed_append(&reading->fields, reply_bytes(pairs->element[i]));
        reading->state = READING_TO_TIME;
    }
}

/* A server that lacks the command has no deadlines. */
static void take_deadlines(struct reading *reading, const redisReply *reply)
{
    struct bytes rest = buffer_bytes(&reading->fields);
    reading->state = reading->cursor ? READING_STARTED : READING_TO_COUNT;
    for (size_t i = 0; i < MIN(reply->elements, reading->field_count); i++) {
        struct bytes field = packed_take(&rest);
        if (reply->element[i]->integer > 0)
            add_member(reading, field, (uint64_t)reply->element[i]->integer);
    }
    reading->fields.length = reading->field_count = 0;
}

static void on_piece(void *context, struct bytes key, const redisReply *reply)
{
    struct round *round = context;
    struct reading *reading = round->readings.items[round->answered++];
    if (reply->type == REDIS_REPLY_ERROR && strstr(reply->str, "WRONGTYPE")) {
        reading->state = READING_TORN;
    } else if (reading->type == READING_STREAM) {
        if (!reading_take_stream(reading, reply))
            refuse_answer(round, key, reply);
    } else if (reading->state == READING_TO_TIME) {
        if (reply->type != REDIS_REPLY_ERROR || !strstr(reply->str, "unknown command"))
            check_answer(round, key, reply, REDIS_REPLY_ARRAY);
        take_deadlines(reading, reply);
    } else if (reading->state == READING_TO_COUNT) {
        check_answer(round, key, reply, REDIS_REPLY_INTEGER);
        reading->state = (uint64_t)reply->integer == reading->length ? READING_WHOLE : READING_TORN;
    } else if (reading->type == READING_STRING) {
        check_answer(round, key, reply, REDIS_REPLY_STRING);
        take_string(reading, reply_bytes(reply));
    } else {
        check_answer(round, key, reply, REDIS_REPLY_ARRAY);
        if (types[reading->type].count)
            take_page(reading, reply, reading->type == READING_HASH && round->reader->reads_field_deadlines);
        else if (take_members(reading, reply) < reading->asked)
            reading->state = READING_WHOLE;
    }
}

static void add_number(struct pipeline *pipeline, uint64_t number)
{
    char room[INTEGER_TEXT_SIZE];
    pipeline_argument(pipeline, (struct bytes){room, (size_t)(format_u64(room, number) - room)});
}

/* Pieces grow with what has been read. Returns the bytes to expect. */
static uint64_t size_piece(struct reading *reading)
{
    if (reading->type == READING_STRING)
        return reading->asked = MIN(MAX(4 * reading->length, STRING_BLOCK_BYTES), PIECE_BYTES);
    uint64_t member_bytes = reading->bytes_read / MAX(reading->length, 1) + 16;
    reading->asked = MIN(MAX(4 * reading->length, FIRST_PIECE_MEMBERS), PIECE_MEMBERS_MAX);
    reading->asked = MIN(reading->asked, PIECE_BYTES / member_bytes + 1);
    return reading->asked * member_bytes;
}

/* Returns the bytes to expect. */
static uint64_t ask_piece(struct round *round, struct bytes key, struct reading *reading)
{
    struct pipeline *pipeline = &round->pipeline;
    VECTOR_PUSH(&round->readings, reading);
    if (reading->type == READING_STREAM) {
        uint64_t expected_bytes = size_piece(reading);
        reading_ask_stream(pipeline, key, reading);
        return expected_bytes;
    }
    if (reading->state == READING_TO_TIME) {
        pipeline_command(pipeline, BYTES("HPEXPIRETIME"), key, 2 + reading->field_count);
        pipeline_argument(pipeline, BYTES("FIELDS"));
        add_number(pipeline, reading->field_count);
        for (struct bytes rest = buffer_bytes(&reading->fields); rest.length > 0;)
            pipeline_argument(pipeline, packed_take(&rest));
        return reading->fields.length;
    }
    if (reading->state == READING_TO_COUNT) {
        pipeline_command(pipeline, bytes_of(types[reading->type].count), key, 0);
        return 1;
    }

    uint64_t expected_bytes = size_piece(reading);
    bool scans = types[reading->type].count, has_scores = reading->type == READING_ZSET;
    pipeline_command(pipeline, bytes_of(types[reading->type].read), key, scans || has_scores ? 3 : 2);
    add_number(pipeline, scans ? reading->cursor : reading->length);
    if (scans)
        pipeline_argument(pipeline, BYTES("COUNT"));
    add_number(pipeline, scans ? reading->asked : reading->length + reading->asked - 1);
    if (has_scores)
        pipeline_argument(pipeline, BYTES("WITHSCORES"));
    return expected_bytes;
}

static void ask_heading(struct round *round, struct bytes key, struct reading *reading)
{
    *reading = (struct reading){.state = READING_WHOLE};
    if (round->reader->lacks_database)
        return;
    VECTOR_PUSH(&round->readings, reading);
    pipeline_command(&round->pipeline, BYTES("TYPE"), key, 0);
    pipeline_command(&round->pipeline, round->reader->has_only_ttls ? BYTES("PTTL") : BYTES("PEXPIRETIME"),
                     key, 0);
}

static void end_round(struct round rounds[2])
{
    for (size_t side = 0; side < 2; side++) {
        pipeline_drain(&rounds[side].pipeline);
        rounds[side].pipeline.on_reply = on_piece;
        rounds[side].readings.count = rounds[side].answered = 0;
    }
}

static bool is_unfinished(const struct reading *reading)
{
    return reading->state < READING_WHOLE;
}

void readings_take(struct reader readers[2], struct reading_pair *pairs, size_t count, int64_t until_ms)
{
    struct round rounds[2];
    for (size_t side = 0; side < 2; side++)
        rounds[side] =
            (struct round){&readers[side], {readers[side].peer->connection, on_heading, &rounds[side]}};
    for (size_t i = 0; i < 2 * count; i++)
        ask_heading(&rounds[i % 2], pairs[i / 2].key, &pairs[i / 2].sides[i % 2]);
    end_round(rounds);

    for (size_t first = 0; first < 2 * count;) {
        bool is_late = clock_steady_ms() > until_ms;
        uint64_t expected_bytes = 0;
        for (size_t i = first; i < 2 * count && expected_bytes < 2 * ROUND_BYTES; i++) {
            struct reading *reading = &pairs[i / 2].sides[i % 2];
            if (is_late && is_unfinished(reading))
                reading->state = READING_TORN;
            if (is_unfinished(reading))
                expected_bytes += ask_piece(&rounds[i % 2], pairs[i / 2].key, reading);
            else
                first += i == first;
        }
        end_round(rounds);
    }
    for (size_t i = 0; i < 2 * count; i++)
        buffer_free(&pairs[i / 2].sides[i % 2].fields);
    for (size_t side = 0; side < 2; side++)
        VECTOR_FREE(&rounds[side].readings);
}
