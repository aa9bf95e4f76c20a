#include "cli/rdb_stream_import.h"

#include "store/stream_record.h"

#define SEND(pipeline, key, ...) \
    send_words(pipeline, key, (struct bytes[]){__VA_ARGS__}, COUNT_OF(((struct bytes[]){__VA_ARGS__})))

/* The key goes after the first word. */
static void send_words(struct pipeline *pipeline, struct bytes key, const struct bytes words[], size_t count)
{
    pipeline_command(pipeline, words[0], key, count - 1);
    for (size_t i = 1; i < count; i++)
        pipeline_argument(pipeline, words[i]);
}

void rdb_stream_send(struct pipeline *pipeline, const struct rdb_reader *reader)
{
    const struct rdb_stream *stream = &reader->stream;
    const struct bytes *items = stream->items.items;
    const int64_t *numbers = stream->head.numbers + (stream->head.kind == RECORD_STREAM_CHANGE);
    char id_room[STREAM_ID_TEXT_SIZE], rooms[2][INTEGER_TEXT_SIZE];
    struct bytes key = reader->key;
    struct bytes id = stream_id_text(id_room, stream_id_of((uint64_t)numbers[0], (uint64_t)numbers[1]));

    if (stream->head.kind == RECORD_STREAM_ADD) {
        pipeline_command(pipeline, BYTES("XADD"), key, 1 + stream->items.count);
        pipeline_argument(pipeline, id);
        for (size_t i = 0; i < stream->items.count; i++)
            pipeline_argument(pipeline, items[i]);
    } else if (stream->head.numbers[0] == STREAM_STATE) {
        /* Only an entry creates a stream that has no group. */
        if (stream->length == 0)
            SEND(pipeline, key, BYTES("XADD"), BYTES("MAXLEN"), BYTES("0"), BYTES("0-1"), BYTES(""),
                 BYTES(""));
        SEND(pipeline, key, BYTES("XSETID"), id, BYTES("ENTRIESADDED"), items[0], BYTES("MAXDELETEDID"),
             items[1]);
    } else if (stream->head.numbers[0] == STREAM_GROUP) {
        SEND(pipeline, BYTES("CREATE"), BYTES("XGROUP"), key, items[0], id, BYTES("ENTRIESREAD"), items[1]);
    } else if (stream->head.numbers[0] == STREAM_CONSUMER) {
        SEND(pipeline, BYTES("CREATECONSUMER"), BYTES("XGROUP"), key, items[0], items[1]);
    } else {
        SEND(pipeline, key, BYTES("XCLAIM"), items[0], items[1], BYTES("0"), items[2], BYTES("TIME"),
             i64_to_bytes(rooms[0], numbers[0]), BYTES("RETRYCOUNT"), i64_to_bytes(rooms[1], numbers[1]),
             BYTES("FORCE"), BYTES("JUSTID"));
    }
}
