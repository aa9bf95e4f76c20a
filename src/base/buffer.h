/* A growable run of bytes. A zeroed buffer is empty and ready to use. One thread at a time. */
#pragma once

#include "base/bytes.h"

#include <stdarg.h>

struct buffer {
    char *data;
    size_t length;
    size_t capacity;
};

/* The capacity that buffer_grow would give it. */
size_t buffer_next_capacity(const struct buffer *buffer, size_t extra);

void buffer_grow(struct buffer *buffer, size_t extra);
void buffer_shrink(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

/* Room for `extra` more bytes. Write them, then call buffer_commit with their end. */
static ALWAYS_INLINE char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (UNLIKELY(buffer->capacity - buffer->length <= extra))
        buffer_grow(buffer, extra);
    if (!buffer->data)
        __builtin_unreachable();
    return buffer->data + buffer->length;
}

static ALWAYS_INLINE void buffer_commit(struct buffer *buffer, const char *end)
{
    buffer->length = (size_t)(end - buffer->data);
}

static inline void buffer_append(struct buffer *buffer, struct bytes bytes)
{
    buffer_commit(buffer, bytes_copy(buffer_reserve(buffer, bytes.length), bytes));
}

static inline void buffer_append_byte(struct buffer *buffer, char byte)
{
    *buffer_reserve(buffer, 1) = byte;
    buffer->length++;
}

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){buffer->data ? buffer->data : "", buffer->length};
}

/* These leave a NUL after the text, which `length` does not count. */
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

/* Appends `text` in double quotes, escaped as redis-cli and config files read it. */
void buffer_append_quoted(struct buffer *buffer, struct bytes text);

/* Removes the first `count` bytes. */
void buffer_consume(struct buffer *buffer, size_t count);
