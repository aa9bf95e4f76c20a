#include "base/buffer.h"

#include "base/memory.h"

#include <stdio.h>

size_t buffer_next_capacity(const struct buffer *buffer, size_t extra)
{
    return MAX(buffer->length + extra + 1, buffer->capacity + buffer->capacity / 2 + 128);
}

NEVER_INLINE void buffer_grow(struct buffer *buffer, size_t extra)
{
    buffer->capacity = buffer_next_capacity(buffer, extra);
    buffer->data = memory_resize(buffer->data, buffer->capacity);
}

void buffer_shrink(struct buffer *buffer)
{
    buffer->capacity = buffer->length + 1;
    buffer->data = memory_resize(buffer->data, buffer->capacity);
}

void buffer_free(struct buffer *buffer)
{
    memory_free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    char *end = buffer_reserve(buffer, 64);
    size_t room = buffer->capacity - buffer->length;
    size_t length = (size_t)vsnprintf(end, room, format, arguments);
    if (length >= room)
        vsnprintf(buffer_reserve(buffer, length), length + 1, format, again);
    buffer->length += length;
    va_end(again);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void buffer_append_quoted(struct buffer *buffer, struct bytes text)
{
    static const char special[] = "\"\\\n\r\t\a\b", escapes[] = "\"\\nrtab";

    buffer_append_byte(buffer, '"');
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        const char *found = memchr(special, byte, sizeof special - 1);
        if (found)
            buffer_printf(buffer, "\\%c", escapes[found - special]);
        else if (byte < ' ' || byte > '~')
            buffer_printf(buffer, "\\x%02x", byte);
        else
            buffer_append_byte(buffer, (char)byte);
    }
    buffer_printf(buffer, "\"");
}

void buffer_consume(struct buffer *buffer, size_t count)
{
    buffer->length -= count;
    if (count > 0 && buffer->length > 0)
        memmove(buffer->data, buffer->data + count, buffer->length);
}
