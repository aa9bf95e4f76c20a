#include "cli/key_pattern.h"

#include "cli/report.h"

static const char column_placeholder[] = "{column}";

const char *key_type_name(enum key_type type)
{
    ASSERT(type != KEY_UNKNOWN);
    return type == KEY_HASH ? "hash" : "string";
}

static struct bytes between(const char *start, const char *end)
{
    return (struct bytes){start, (size_t)(end - start)};
}

struct key_pattern key_pattern_parse(const char *text)
{
    const char *star = strchr(text, '*'), *column = strstr(text, column_placeholder);
    if (!star || strchr(star + 1, '*'))
        fail_usage("the pattern %s needs exactly one *, which stands for the id, as in 'post:*'",
                   show(bytes_of(text)).text);

    struct key_pattern pattern = {
        .text = text, .has_column = column, .column_first = column && column < star};
    if (!column) {
        pattern.head = between(text, star);
        pattern.middle = BYTES("");
        pattern.tail = bytes_of(star + 1);
        return pattern;
    }

    const char *after_column = column + strlen(column_placeholder);
    pattern.head = between(text, MIN(star, column));
    pattern.middle = pattern.column_first ? between(after_column, star) : between(star + 1, column);
    pattern.tail = bytes_of(MAX(star + 1, after_column));
    if (pattern.middle.length == 0 || strstr(after_column, column_placeholder))
        fail_usage("the pattern %s may have one {column}, set apart from the *, as in '*.{column}'",
                   show(bytes_of(text)).text);
    return pattern;
}

enum key_type key_pattern_type(const struct key_pattern *pattern, enum key_type asked)
{
    if (pattern->has_column && asked == KEY_HASH)
        fail_usage("a pattern with {column} names strings, not hashes");
    return pattern->has_column ? KEY_STRING : asked;
}

struct bytes key_pattern_fill(const struct key_pattern *pattern, struct bytes id, struct bytes column,
                              struct buffer *key)
{
    key->length = 0;
    buffer_append(key, pattern->head);
    buffer_append(key, pattern->column_first ? column : id);
    if (pattern->has_column) {
        buffer_append(key, pattern->middle);
        buffer_append(key, pattern->column_first ? id : column);
    }
    buffer_append(key, pattern->tail);
    return buffer_bytes(key);
}

static bool holds_at(struct bytes text, size_t offset, struct bytes part)
{
    return memory_equal(text.data + offset, part.data, part.length);
}

bool key_pattern_match(const struct key_pattern *pattern, struct bytes key, struct bytes *id,
                       struct bytes *column)
{
    struct bytes head = pattern->head, middle = pattern->middle, tail = pattern->tail;
    if (key.length <= head.length + tail.length || !holds_at(key, 0, head) ||
        !holds_at(key, key.length - tail.length, tail))
        return false;

    struct bytes inner = bytes_slice(key, head.length, key.length - tail.length);
    if (!pattern->has_column) {
        *id = inner;
        return true;
    }

    /* The shortest id wins, since a column's name may well hold the separator. */
    for (size_t id_length = 1; id_length + middle.length <= inner.length; id_length++) {
        size_t split = pattern->column_first ? inner.length - id_length - middle.length : id_length;
        if (holds_at(inner, split, middle)) {
            *(pattern->column_first ? column : id) = bytes_head(inner, split);
            *(pattern->column_first ? id : column) = bytes_slice(inner, split + middle.length, inner.length);
            return true;
        }
    }
    return false;
}

static void append_literal(struct buffer *glob, struct bytes text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (strchr("?[]\\", text.data[i]))
            buffer_append_byte(glob, '\\');
        buffer_append_byte(glob, text.data[i]);
    }
}

void key_pattern_glob(const struct key_pattern *pattern, struct buffer *glob)
{
    append_literal(glob, pattern->head);
    buffer_append_byte(glob, '*');
    if (pattern->has_column) {
        append_literal(glob, pattern->middle);
        buffer_append_byte(glob, '*');
    }
    append_literal(glob, pattern->tail);
}
