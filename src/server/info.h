/* The lines of INFO, for the modules that write a section or a part of one. */
#pragma once

#include "base/bits.h"
#include "base/buffer.h"

#include <inttypes.h>

struct server;

/* Every section, without the headings. */
void info_write_all(const struct server *server, struct buffer *text);

static inline void add_number(struct buffer *text, const char *name, int64_t value)
{
    buffer_printf(text, "%s:%" PRId64 "\r\n", name, value);
}

static inline void add_count(struct buffer *text, const char *name, uint64_t value)
{
    add_number(text, name, (int64_t)value);
}

static inline void add_decimal(struct buffer *text, const char *name, double value)
{
    buffer_printf(text, "%s:%.2f\r\n", name, value);
}

/* Up to any line end in it. */
static inline void add_text(struct buffer *text, const char *name, const char *value)
{
    buffer_printf(text, "%s:%.*s\r\n", name, (int)strcspn(value, "\r\n"), value);
}

static inline void add_size(struct buffer *text, const char *name, uint64_t bytes)
{
    add_count(text, name, bytes);
    unsigned power = MIN(bits_needed(bytes >> 1) / 10, 5);
    buffer_printf(text, "%s_human:%.*f%c\r\n", name, power ? 2 : 0,
                  (double)bytes / (double)((uint64_t)1 << 10 * power), "BKMGTP"[power]);
}
