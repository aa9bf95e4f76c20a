/* What a primary sends to a replica: messages, each in one or more checksummed parts. docs/formats.md gives
 * the bytes. One thread at a time. */
#pragma once

#include "base/buffer.h"
#include "base/status.h"

#include <zstd.h>

enum {
    WIRE_VERSION = 1,
    WIRE_PART_SIZE = 256 * 1024,
};

enum wire_kind {
    WIRE_LOG = 1,  /* whole groups of records, which follow those before */
    WIRE_BEAT,     /* struct wire_beat */
    WIRE_PUBLISH,  /* a byte that is 1 for a shard channel, the channel after its length, and the text */
    WIRE_COPY,     /* struct wire_copy */
    WIRE_SNAPSHOT, /* one batch of it */
    WIRE_FAULT,    /* why nothing more can be sent, in words */
    WIRE_COLD,     /* a whole cold file, before the batch that refers to it */
    WIRE_SLICE,    /* struct wire_slice, and one group of records, or none */
    WIRE_KINDS,
};

struct wire_beat {
    uint64_t log_end;
    uint64_t sync_wanted; /* a client waits for the replica to sync that far */
};

/* The rest of a snapshot follows, and then the log. */
struct wire_copy {
    uint64_t history, position, salt; /* as in its header */
    int64_t time_ms;
    uint64_t size, offset; /* of the file, and of the next batch in it */
    uint64_t log_start;    /* of the log that follows */
    uint64_t whole_at;     /* the position from which the copy is of use */
};

struct wire_slice {
    uint64_t
        position; /* in the sender's log, up to which the keys are whole with this; 0 while they are not */
    uint64_t permille; /* of the copy of the keys */
};

#define WIRE_PAYLOAD(value) ((struct bytes){(const char *)&(value), sizeof(value)})

/* A zeroed writer is ready. */
struct wire_writer {
    struct buffer output;
    uint64_t offset;        /* of all that it has written */
    unsigned parts_to_pass; /* uncompressed, since the last that was tried hardly shrank */
};

/* Writes the first `most` bytes of what is left of a message, or a part's worth, and takes them off. They are
 * compressed if that helps, unless `compressor` is NULL. */
void wire_write_part(struct wire_writer *writer, enum wire_kind kind, struct bytes *left, size_t most,
                     ZSTD_CCtx *compressor);

void wire_write(struct wire_writer *writer, enum wire_kind kind, struct bytes payload);

/* A zeroed reader is ready. */
struct wire_reader {
    struct buffer input; /* see wire_room */
    size_t taken;
    uint64_t offset; /* in the stream, of the next part */
    struct buffer payload;
    enum wire_kind unfinished; /* the kind of which `payload` holds some parts, or 0 */
    ZSTD_DCtx *decompressor;
};

/* Room for `size` more bytes of input. Add to `input.length` those that were put there. */
char *wire_room(struct wire_reader *reader, size_t size);

static inline struct bytes wire_unread(const struct wire_reader *reader)
{
    return bytes_slice(buffer_bytes(&reader->input), reader->taken, reader->input.length);
}

/* For the replies before the stream. A line that is too long to be one comes as an empty one. */
MUST_USE bool wire_take_line(struct wire_reader *reader, struct bytes *line);

struct wire_message {
    enum wire_kind kind;
    struct bytes payload; /* valid until the next wire_read */
};

enum wire_outcome {
    WIRE_READ,
    WIRE_INCOMPLETE,
    WIRE_DAMAGED,
};

MUST_USE enum wire_outcome wire_read(struct wire_reader *reader, struct wire_message *message,
                                     struct failure *failure);

/* Copies a payload of fixed size. False if it has another. */
MUST_USE bool wire_unpack(struct bytes payload, void *value, size_t size);

/* Leaves it ready for a new stream. */
void wire_reader_clear(struct wire_reader *reader);
