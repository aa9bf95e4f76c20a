/* Writes replies in RESP2 or RESP3. Functions return STATUS_OK, or for errors STATUS_REPLIED, so that a
 * handler can end with one. */
#pragma once

#include "base/buffer.h"
#include "base/number.h"
#include "base/status.h"

struct reply {
    struct buffer buffer;
    size_t limit_bytes; /* on its length; with 0 it grows whatever that takes */
    bool resp3;
    /* Something was left out, for the limit or for want of memory. Offsets stay valid, but whoever set the
     * limit must not send the buffer as it is. */
    bool overflowed;
};

bool reply_grow(struct reply *reply, size_t extra);

/* Whether `extra` more bytes can be written at reply_end. */
static ALWAYS_INLINE bool reply_make_room(struct reply *reply, size_t extra)
{
    return LIKELY(reply->buffer.capacity - reply->buffer.length > extra) || reply_grow(reply, extra);
}

static ALWAYS_INLINE char *reply_end(const struct reply *reply)
{
    if (!reply->buffer.data)
        __builtin_unreachable();
    return reply->buffer.data + reply->buffer.length;
}

/* Bytes that are a reply already. */
static inline enum status reply_raw(struct reply *reply, struct bytes bytes)
{
    if (reply_make_room(reply, bytes.length))
        buffer_commit(&reply->buffer, bytes_copy(reply_end(reply), bytes));
    return STATUS_OK;
}

static inline enum status reply_ok(struct reply *reply)
{
    return reply_raw(reply, BYTES("+OK\r\n"));
}

/* A missing value, and a missing array. */
static inline enum status reply_null(struct reply *reply)
{
    return reply_raw(reply, reply->resp3 ? BYTES("_\r\n") : BYTES("$-1\r\n"));
}

static inline enum status reply_null_array(struct reply *reply)
{
    return reply_raw(reply, reply->resp3 ? BYTES("_\r\n") : BYTES("*-1\r\n"));
}

enum status reply_integer(struct reply *reply, int64_t value);
enum status reply_bulk(struct reply *reply, struct bytes bytes);
enum status reply_bulk_integer(struct reply *reply, int64_t value);

static inline enum status reply_text(struct reply *reply, const char *text)
{
    return reply_bulk(reply, bytes_of(text));
}

/* Text for people to read as it is, such as INFO's. */
enum status reply_verbatim(struct reply *reply, struct bytes text);

/* In these two, line ends become spaces. An error starts with its code. */
enum status reply_simple(struct reply *reply, const char *format, ...) PRINTF_LIKE(2);
enum status reply_error(struct reply *reply, const char *format, ...) PRINTF_LIKE(2);

/* Headings, for the elements that follow. In RESP2 all are arrays. */
enum status reply_array(struct reply *reply, size_t count);
enum status reply_set(struct reply *reply, size_t count);
enum status reply_push(struct reply *reply, size_t count);
enum status reply_map(struct reply *reply, size_t pairs);

static inline size_t reply_length(const struct reply *reply)
{
    return reply->buffer.length;
}

/* For when the count is known only afterwards: puts a heading, written by one of those four, before the
 * elements that start where reply_length was `start`. */
enum status reply_heading_at(struct reply *reply, size_t start,
                             enum status (*heading)(struct reply *, size_t), size_t count);

/* Moves what was written since `end`, which is short, back to `start`. */
void reply_move_back(struct reply *reply, size_t start, size_t end);

/* A request, for a connection that this server has opened. */
void reply_command(struct reply *reply, const struct bytes arguments[], size_t count);

/* Pairs of a map. */
enum status reply_named_integer(struct reply *reply, const char *name, int64_t value);
enum status reply_named_text(struct reply *reply, const char *name, const char *text);
