#include "repl/wire.h"

#include "base/digest.h"
#include "base/varint.h"

#include <inttypes.h>

enum {
    /* A part's first byte. */
    KIND_BITS = 15,
    GOES_ON = 64,
    COMPRESSED = 128,

    HEAD_SIZE = 1 + 3 + 4,
    /* Less would not earn back the head of a zstd frame. */
    LEAST_TO_COMPRESS = 128,
    COMPRESSION_LEVEL = 1,
    /* Packed rows hardly shrink, so one large part that does not speaks for those that follow. */
    LEAST_TO_JUDGE = 32 * 1024,
    PARTS_TO_PASS = 15,
    MAX_LINE_BYTES = 64 * 1024,
};

/* The offset is in it, so that bytes that were lost or repeated show too. */
static uint32_t checksum(uint64_t offset, unsigned first, struct bytes body)
{
    return (uint32_t)digest_plain(body, offset << 8 | first);
}

void wire_write_part(struct wire_writer *writer, enum wire_kind kind, struct bytes *left, size_t most,
                     ZSTD_CCtx *compressor)
{
    struct bytes body = bytes_head(*left, MIN(most, WIRE_PART_SIZE));
    *left = bytes_slice(*left, body.length, left->length);
    unsigned first = kind | (left->length > 0 ? GOES_ON : 0);
    char *start = buffer_reserve(&writer->output, HEAD_SIZE + body.length);
    if (writer->parts_to_pass > 0 && body.length >= LEAST_TO_JUDGE) {
        writer->parts_to_pass--;
    } else if (compressor && body.length >= LEAST_TO_COMPRESS) {
        size_t size = ZSTD_compressCCtx(compressor, start + HEAD_SIZE, body.length, body.data, body.length,
                                        COMPRESSION_LEVEL);
        if (body.length >= LEAST_TO_JUDGE && size > body.length - body.length / 8)
            writer->parts_to_pass = PARTS_TO_PASS;
        if (!ZSTD_isError(size)) {
            body = (struct bytes){start + HEAD_SIZE, size};
            first |= COMPRESSED;
        }
    }

    *start = (char)first;
    char *to = varint_write(start + 1, body.length);
    save_u32(to, checksum(writer->offset, first, body));
    char *end = (char *)memmove(to + 4, body.data, body.length) + body.length;
    writer->offset += (uint64_t)(end - start);
    buffer_commit(&writer->output, end);
}

void wire_write(struct wire_writer *writer, enum wire_kind kind, struct bytes payload)
{
    do
        wire_write_part(writer, kind, &payload, WIRE_PART_SIZE, NULL);
    while (payload.length > 0);
}

char *wire_room(struct wire_reader *reader, size_t size)
{
    if (reader->taken > 0)
        buffer_consume(&reader->input, reader->taken);
    reader->taken = 0;
    return buffer_reserve(&reader->input, size);
}

bool wire_take_line(struct wire_reader *reader, struct bytes *line)
{
    struct bytes unread = wire_unread(reader);
    const char *end = memmem(unread.data, unread.length, "\r\n", 2);
    *line = bytes_head(unread, end ? (size_t)(end - unread.data) : 0);
    reader->taken += end ? line->length + 2 : 0;
    return end || unread.length > MAX_LINE_BYTES;
}

static enum wire_outcome damaged(const struct wire_reader *reader, const char *how, struct failure *failure)
{
    failure_set(failure, "the stream is damaged at its byte %" PRIu64 ": %s", reader->offset, how);
    return WIRE_DAMAGED;
}

static bool decompress(struct wire_reader *reader, struct bytes body)
{
    if (!reader->decompressor)
        reader->decompressor = ZSTD_createDCtx();
    ASSERT(reader->decompressor);
    size_t size = ZSTD_decompressDCtx(reader->decompressor, buffer_reserve(&reader->payload, WIRE_PART_SIZE),
                                      WIRE_PART_SIZE, body.data, body.length);
    reader->payload.length += ZSTD_isError(size) ? 0 : size;
    return !ZSTD_isError(size);
}

/* Adds the next part to the payload. */
static enum wire_outcome read_part(struct wire_reader *reader, unsigned *first, struct failure *failure)
{
    struct bytes unread = wire_unread(reader);
    if (unread.length < 1 + 1 + 4)
        return WIRE_INCOMPLETE;
    *first = (uint8_t)unread.data[0];
    unsigned kind = *first & ~(unsigned)(GOES_ON | COMPRESSED);
    struct bytes rest = bytes_slice(unread, 1, unread.length);
    uint64_t length;
    if (kind < WIRE_LOG || kind >= WIRE_KINDS || (reader->unfinished && kind != reader->unfinished) ||
        !varint_take(&rest, &length) || length > WIRE_PART_SIZE)
        return damaged(reader, "no message starts there", failure);
    if (rest.length < 4 + length)
        return WIRE_INCOMPLETE;

    struct bytes body = bytes_slice(rest, 4, 4 + length);
    if (load_u32(rest.data) != checksum(reader->offset, *first, body))
        return damaged(reader, "a checksum does not match", failure);
    if (!(*first & COMPRESSED))
        buffer_append(&reader->payload, body);
    else if (!decompress(reader, body))
        return damaged(reader, "it cannot be decompressed", failure);
    size_t size = (size_t)(body.data + length - unread.data);
    reader->taken += size;
    reader->offset += size;
    return WIRE_READ;
}

enum wire_outcome wire_read(struct wire_reader *reader, struct wire_message *message, struct failure *failure)
{
    if (!reader->unfinished && reader->payload.capacity > 4 * (size_t)WIRE_PART_SIZE)
        buffer_free(&reader->payload);
    if (!reader->unfinished)
        reader->payload.length = 0;
    unsigned first;
    do {
        enum wire_outcome outcome = read_part(reader, &first, failure);
        if (outcome != WIRE_READ)
            return outcome;
        reader->unfinished = first & GOES_ON ? first & KIND_BITS : 0;
    } while (reader->unfinished);
    *message = (struct wire_message){first & KIND_BITS, buffer_bytes(&reader->payload)};
    return WIRE_READ;
}

bool wire_unpack(struct bytes payload, void *value, size_t size)
{
    if (payload.length == size)
        memcpy(value, payload.data, size);
    return payload.length == size;
}

void wire_reader_clear(struct wire_reader *reader)
{
    buffer_free(&reader->input);
    buffer_free(&reader->payload);
    ZSTD_freeDCtx(reader->decompressor);
    *reader = (struct wire_reader){0};
}
