/* The names of a family of keys. `*` stands for the id, and `{column}`, if present, for a column's name, as
 * in `post:*` and `*.{column}`. Everything else stands for itself. A pattern borrows its text. */
#pragma once

#include "base/buffer.h"

struct key_pattern {
    const char *text;
    bool has_column, column_first;
    struct bytes head, middle, tail; /* before, between and after the placeholders */
};

/* In the order of KEY_TYPE_CHOICES. */
enum key_type {
    KEY_HASH,
    KEY_STRING,
    KEY_UNKNOWN,
};

#define KEY_TYPE_CHOICES "hash|string"

/* As the TYPE command names it. */
const char *key_type_name(enum key_type type);

/* Fails unless `text` is a pattern. */
struct key_pattern key_pattern_parse(const char *text);

/* The type that the pattern implies, or else `asked`. Fails if they disagree. */
enum key_type key_pattern_type(const struct key_pattern *pattern, enum key_type asked);

/* Replaces the contents of `key`, and returns them. */
struct bytes key_pattern_fill(const struct key_pattern *pattern, struct bytes id, struct bytes column,
                              struct buffer *key);

/* The inverse of key_pattern_fill. Without `{column}`, `column` is left as it is. */
MUST_USE bool key_pattern_match(const struct key_pattern *pattern, struct bytes key, struct bytes *id,
                                struct bytes *column);

/* Appends a glob for SCAN that matches at least the pattern's keys. */
void key_pattern_glob(const struct key_pattern *pattern, struct buffer *glob);
