/* Targets for what comes in pieces, and has to mean the same however it is cut. */
#include "base/digest.h"
#include "cli/cell.h"
#include "cli/csv_table.h"
#include "cli/splitter.h"
#include "fuzz.h"
#include "net/reply.h"
#include "net/request.h"
#include "repl/wire.h"

/* Writes the requests out again as RESP, and returns the outcome at which it stopped. Each piece moves the
 * input, as a connection's buffer may. */
static enum request_outcome read_requests(struct request_parser *parser, struct bytes input, uint64_t *dice,
                                          struct reply *requests)
{
    struct request_progress progress = {0};
    enum request_outcome outcome = REQUEST_INCOMPLETE;
    for (size_t start = 0, end = 0; end < input.length && outcome != REQUEST_INVALID;) {
        end = dice ? end + piece_size(dice) * (1 + end / 256) : input.length;
        end = MIN(end, input.length);
        char *copy = memcpy(memory_allocate(end - start), input.data + start, end - start);
        struct bytes unparsed = {copy, end - start};
        do {
            parser->arguments.count = parser->inline_used = 0;
            outcome = request_parse(parser, &progress, &unparsed);
            if (outcome == REQUEST_PARSED && parser->arguments.count > 0)
                reply_command(requests, parser->arguments.items, parser->arguments.count);
        } while (outcome == REQUEST_PARSED && unparsed.length > 0);
        start = end - unparsed.length;
        memory_free(copy);
    }
    VECTOR_FREE(&parser->arguments);
    return outcome;
}

/* An outline gives the first of the requests that parsing does. */
static void check_outline(struct request_parser *parser, struct bytes input, struct bytes parsed)
{
    static struct request_parser outliner;
    static uint16_t outline[REQUEST_OUTLINE_LENGTH];
    size_t length = request_outline(&outliner, bytes_head(input, REQUEST_OUTLINE_INPUT), outline);
    struct outline_reader reader = {input.data, length ? input.data : NULL, outline, outline + length};
    struct reply outlined = {0};
    while (reader.at) {
        parser->arguments.count = 0;
        request_take_outlined(parser, &reader, &input);
        reply_command(&outlined, parser->arguments.items, parser->arguments.count);
    }
    ASSERT(bytes_equal(buffer_bytes(&outlined.buffer), bytes_head(parsed, outlined.buffer.length)));
    buffer_free(&outlined.buffer);
    VECTOR_FREE(&parser->arguments);
}

/* A byte that says whether the client has logged in, and its requests. Where that byte is
 * 250 or more, the last byte is repeated up to about the longest line. */
void fuzz_requests(struct bytes input)
{
    static struct request_parser parser = {.max_bulk_length = MIB};
    uint64_t choices = take_number(&input, 1), dice = digest_plain(input, 0);
    struct buffer text = {0};
    buffer_append(&text, input);
    if (choices >= 250 && input.length > 0) {
        memset(buffer_reserve(&text, REQUEST_MAX_LINE), input.data[input.length - 1], REQUEST_MAX_LINE);
        text.length += REQUEST_MAX_LINE - choices % 8;
    }

    struct reply whole = {0}, cut = {0}, again = {0};
    parser.unauthenticated = choices % 2;
    enum request_outcome outcome = read_requests(&parser, buffer_bytes(&text), NULL, &whole);
    uint64_t error = digest_plain(bytes_of(parser.error), 0);
    ASSERT(read_requests(&parser, buffer_bytes(&text), &dice, &cut) == outcome);
    ASSERT(outcome != REQUEST_INVALID || digest_plain(bytes_of(parser.error), 0) == error);
    ASSERT(bytes_equal(buffer_bytes(&whole.buffer), buffer_bytes(&cut.buffer)));

    if (!parser.unauthenticated)
        check_outline(&parser, buffer_bytes(&text), buffer_bytes(&whole.buffer));
    parser.unauthenticated = false;
    read_requests(&parser, buffer_bytes(&whole.buffer), NULL, &again);
    ASSERT(bytes_equal(buffer_bytes(&whole.buffer), buffer_bytes(&again.buffer)));
    buffer_free(&text);
    buffer_free(&whole.buffer);
    buffer_free(&cut.buffer);
    buffer_free(&again.buffer);
}

static uint64_t digest_messages(struct bytes stream, uint64_t *dice)
{
    struct wire_reader reader = {0};
    enum wire_outcome outcome = WIRE_INCOMPLETE;
    uint64_t digest = 0;
    while (stream.length > 0 && outcome != WIRE_DAMAGED) {
        struct bytes piece = take_bytes(&stream, dice ? piece_size(dice) : stream.length);
        buffer_commit(&reader.input, bytes_copy(wire_room(&reader, piece.length), piece));
        struct wire_message message;
        while ((outcome = wire_read(&reader, &message, &(struct failure){0})) == WIRE_READ)
            digest = digest_plain(message.payload, digest + message.kind);
    }
    wire_reader_clear(&reader);
    return digest + outcome;
}

/* Pieces, each after a choice and a length: a part that is written as a primary would, or raw bytes. */
void fuzz_wire(struct bytes input)
{
    static ZSTD_CCtx *compressor;
    compressor = compressor ? compressor : ZSTD_createCCtx();
    struct wire_writer writer = {0};
    uint64_t dice = digest_plain(input, 0), expected = 0;
    bool is_intact = true;
    while (input.length > 0) {
        uint64_t choice = take_number(&input, 1);
        struct bytes payload = take_bytes(&input, take_number(&input, 1));
        enum wire_kind kind = (enum wire_kind)(WIRE_LOG + choice % (WIRE_KINDS - WIRE_LOG));
        expected = digest_plain(payload, expected + kind);
        is_intact &= choice < 192;
        if (choice >= 224)
            buffer_append(&writer.output, payload);
        else if (choice >= 192) /* Its top bit says that it is compressed, and the next that it goes on. */
            wire_write(&writer, (enum wire_kind)(kind | choice % 4 << 6), payload);
        while (choice < 192) {
            wire_write_part(&writer, kind, &payload, 1 + choice, choice % 3 ? compressor : NULL);
            if (payload.length == 0)
                break;
        }
    }
    uint64_t digest = digest_messages(buffer_bytes(&writer.output), NULL);
    ASSERT(digest == digest_messages(buffer_bytes(&writer.output), &dice));
    ASSERT(!is_intact || digest == expected + WIRE_INCOMPLETE);
    buffer_free(&writer.output);
}

static void digest_row(void *context, const struct row *row)
{
    uint64_t *digest = context;
    for (size_t i = 0; i < row->count; i++)
        *digest = digest_plain(row->cells[i], *digest + row->number + cell_classify(row->cells[i]));
}

static uint64_t split(struct bytes text, uint64_t choices, uint64_t *dice, row_handler *on_row, void *context)
{
    struct splitter *splitter =
        splitter_create(",;\t|"[choices % 4], (enum dialect)(choices / 4 % 3), on_row, context);
    const char *fault = NULL;
    while (!fault && text.length > 0)
        fault = splitter_feed(splitter, take_bytes(&text, dice ? piece_size(dice) : text.length));
    fault = fault ? fault : splitter_finish(splitter);
    uint64_t digest = fault ? digest_plain(bytes_of(fault), splitter_row(splitter)) : 0;
    splitter_free(splitter);
    return digest;
}

struct exported {
    struct bytes value;
    unsigned rows;
};

static void check_exported_row(void *context, const struct row *row)
{
    struct exported *exported = context;
    ASSERT(row->count == 3 && ++exported->rows == 1);
    for (size_t i = 0; i < 2; i++) {
        ASSERT(cell_classify(row->cells[i]) != CELL_EMPTY);
        ASSERT(bytes_equal(cell_value(row->cells[i], i == 1), exported->value));
    }
    struct bytes field = header_to_field(row->cells[2]);
    ASSERT(bytes_equal(field, exported->value));
    memory_free((char *)field.data);
}

/* A byte for the delimiter and the dialect, and a file. That is also exported as a text, as a count and as a
 * field's name, and has to come back from each. */
void fuzz_csv(struct bytes input)
{
    uint64_t choices = take_number(&input, 1), dice = digest_plain(input, 0), whole = 0, cut = 0;
    uint64_t fault = split(input, choices, NULL, digest_row, &whole);
    ASSERT(split(input, choices, &dice, digest_row, &cut) == fault && cut == whole);

    struct buffer row = {0};
    bool marks[] = {value_needs_mark(input, false), value_needs_mark(input, true), field_needs_mark(input)};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        csv_append_cell(&row, input, marks[i]);
        buffer_append_byte(&row, ",,\n"[i]);
    }
    struct exported exported = {input};
    ASSERT(split(buffer_bytes(&row), 0, NULL, check_exported_row, &exported) == 0 && exported.rows == 1);
    buffer_free(&row);
}
