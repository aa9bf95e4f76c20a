#include "net/reply.h"

#include "base/memory.h"

enum {
    HEADING_SIZE = 1 + INTEGER_TEXT_SIZE + 2
};

NEVER_INLINE bool reply_grow(struct reply *reply, size_t extra)
{
    size_t length = reply_length(reply) + extra;
    if (reply->limit_bytes && length >= MEMORY_MODEST_BYTES)
        reply->overflowed |=
            length > reply->limit_bytes || !memory_can_take(buffer_next_capacity(&reply->buffer, extra));
    if (!reply->overflowed)
        buffer_grow(&reply->buffer, extra);
    return !reply->overflowed;
}

static ALWAYS_INLINE char *end_line(char *to)
{
    save_u16(to, '\r' | '\n' << 8);
    return to + 2;
}

static ALWAYS_INLINE char *write_heading(char *to, char type, uint64_t count)
{
    *to = type;
    if (count < 10) {
        to[1] = (char)('0' + count);
        return end_line(to + 2);
    }
    if (count < 100) {
        save_u32(to + 1, load_u32("00\r\n") + (uint32_t)(count / 10 | count % 10 << 8));
        return to + 5;
    }
    return end_line(format_u64(to + 1, count));
}

static ALWAYS_INLINE enum status add_heading(struct reply *reply, char type, uint64_t count)
{
    if (reply_make_room(reply, HEADING_SIZE))
        buffer_commit(&reply->buffer, write_heading(reply_end(reply), type, count));
    return STATUS_OK;
}

enum status reply_integer(struct reply *reply, int64_t value)
{
    if (!reply_make_room(reply, HEADING_SIZE))
        return STATUS_OK;
    char *to = reply_end(reply);
    *to = ':';
    buffer_commit(&reply->buffer, end_line(format_i64(to + 1, value)));
    return STATUS_OK;
}

enum status reply_bulk(struct reply *reply, struct bytes bytes)
{
    if (!reply_make_room(reply, HEADING_SIZE + bytes.length))
        return STATUS_OK;
    char *to = write_heading(reply_end(reply), '$', bytes.length);
    buffer_commit(&reply->buffer, end_line(bytes_copy(to, bytes)));
    return STATUS_OK;
}

enum status reply_bulk_integer(struct reply *reply, int64_t value)
{
    if (!reply_make_room(reply, (size_t)2 * HEADING_SIZE))
        return STATUS_OK;
    /* The digits go straight to their place, which depends only on whether there are ten or more. */
    char *to = reply_end(reply), *end;
    if ((uint64_t)value < 1000000000) {
        end = format_u64(to + 4, (uint64_t)value);
        save_u32(to, load_u32("$0\r\n") + ((uint32_t)(end - to - 4) << 8));
    } else {
        char *digits = to + (value > 0 || value <= -100000000 ? 5 : 4);
        end = format_i64(digits, value);
        write_heading(to, '$', (uint64_t)(end - digits));
    }
    buffer_commit(&reply->buffer, end_line(end));
    return STATUS_OK;
}

enum status reply_verbatim(struct reply *reply, struct bytes text)
{
    if (!reply->resp3)
        return reply_bulk(reply, text);
    add_heading(reply, '=', text.length + 4);
    reply_raw(reply, BYTES("txt:"));
    reply_raw(reply, text);
    return reply_raw(reply, BYTES("\r\n"));
}

__attribute__((format(printf, 3, 0))) static void add_line(struct buffer *buffer, char type,
                                                           const char *format, va_list arguments)
{
    size_t start = buffer->length;
    buffer_append_byte(buffer, type);
    buffer_vprintf(buffer, format, arguments);
    while (buffer->data[buffer->length - 1] == '\r' || buffer->data[buffer->length - 1] == '\n')
        buffer->length--;
    for (size_t i = start; i < buffer->length; i++) {
        if (buffer->data[i] == '\r' || buffer->data[i] == '\n')
            buffer->data[i] = ' ';
    }
    buffer_append(buffer, BYTES("\r\n"));
}

enum status reply_simple(struct reply *reply, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_line(&reply->buffer, '+', format, arguments);
    va_end(arguments);
    return STATUS_OK;
}

enum status reply_error(struct reply *reply, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_line(&reply->buffer, '-', format, arguments);
    va_end(arguments);
    return STATUS_REPLIED;
}

enum status reply_array(struct reply *reply, size_t count)
{
    return add_heading(reply, '*', count);
}

enum status reply_set(struct reply *reply, size_t count)
{
    return add_heading(reply, reply->resp3 ? '~' : '*', count);
}

enum status reply_push(struct reply *reply, size_t count)
{
    return add_heading(reply, reply->resp3 ? '>' : '*', count);
}

enum status reply_map(struct reply *reply, size_t pairs)
{
    return add_heading(reply, reply->resp3 ? '%' : '*', reply->resp3 ? pairs : 2 * pairs);
}

void reply_move_back(struct reply *reply, size_t start, size_t end)
{
    if (reply->overflowed)
        return;
    char moved[4 * HEADING_SIZE], *data = reply->buffer.data;
    size_t size = reply->buffer.length - end;
    ASSERT(size <= sizeof moved);
    memcpy(moved, data + end, size);
    memmove(data + start + size, data + start, end - start);
    memcpy(data + start, moved, size);
}

enum status reply_heading_at(struct reply *reply, size_t start,
                             enum status (*heading)(struct reply *, size_t), size_t count)
{
    size_t end = reply_length(reply);
    heading(reply, count);
    reply_move_back(reply, start, end);
    return STATUS_OK;
}

enum status reply_named_integer(struct reply *reply, const char *name, int64_t value)
{
    reply_text(reply, name);
    return reply_integer(reply, value);
}

enum status reply_named_text(struct reply *reply, const char *name, const char *text)
{
    reply_text(reply, name);
    return reply_text(reply, text);
}

void reply_command(struct reply *reply, const struct bytes arguments[], size_t count)
{
    reply_array(reply, count);
    for (size_t i = 0; i < count; i++)
        reply_bulk(reply, arguments[i]);
}
