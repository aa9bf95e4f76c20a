#include "cli/rdb_stream_import.h"

#include "store/stream_record.h"

#define WORDS(...) (struct bytes[]){__VA_ARGS__}, COUNT_OF(((struct bytes[]){__VA_ARGS__}))

static void add_arguments(struct destination *destination, const struct bytes arguments[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        destination_argument(destination, arguments[i]);
}

static void send_command(struct destination *destination, struct bytes verb, struct bytes key,
                         const struct bytes arguments[], size_t count)
{
    destination_command(destination, verb, key, count);
    add_arguments(destination, arguments, count);
}

static void send_to_group(struct destination *destination, struct bytes subcommand, struct bytes key,
                          const struct bytes arguments[], size_t count)
{
    destination_subcommand(destination, BYTES("XGROUP"), subcommand, key, count);
    add_arguments(destination, arguments, count);
}

void rdb_stream_send(struct destination *destination, const struct rdb_reader *reader)
{
    const struct rdb_stream *stream = &reader->stream;
    const struct bytes *items = stream->items.items;
    const int64_t *numbers = stream->head.numbers + (stream->head.kind == RECORD_STREAM_CHANGE);
    char id_room[STREAM_ID_TEXT_SIZE], rooms[2][INTEGER_TEXT_SIZE];
    struct bytes key = reader->key;
    struct bytes id = stream_id_text(id_room, stream_id_of((uint64_t)numbers[0], (uint64_t)numbers[1]));

    if (stream->head.kind == RECORD_STREAM_ADD) {
        destination_command(destination, BYTES("XADD"), key, 1 + stream->items.count);
        destination_argument(destination, id);
        add_arguments(destination, items, stream->items.count);
    } else if (stream->head.numbers[0] == STREAM_STATE) {
        /* Only an entry creates a stream that has no group. */
        if (stream->length == 0)
            send_command(destination, BYTES("XADD"), key,
                         WORDS(BYTES("MAXLEN"), BYTES("0"), BYTES("0-1"), BYTES(""), BYTES("")));
        send_command(destination, BYTES("XSETID"), key,
                     WORDS(id, BYTES("ENTRIESADDED"), items[0], BYTES("MAXDELETEDID"), items[1]));
    } else if (stream->head.numbers[0] == STREAM_GROUP) {
        send_to_group(destination, BYTES("CREATE"), key, WORDS(items[0], id, BYTES("ENTRIESREAD"), items[1]));
    } else if (stream->head.numbers[0] == STREAM_CONSUMER) {
        send_to_group(destination, BYTES("CREATECONSUMER"), key, WORDS(items[0], items[1]));
    } else {
        send_command(destination, BYTES("XCLAIM"), key,
                     WORDS(items[0], items[1], BYTES("0"), items[2], BYTES("TIME"),
                           i64_to_bytes(rooms[0], numbers[0]), BYTES("RETRYCOUNT"),
                           i64_to_bytes(rooms[1], numbers[1]), BYTES("FORCE"), BYTES("JUSTID")));
    }
}
