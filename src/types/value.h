/* What can be asked of an entry's value whatever its type. Command thread only. */
#pragma once

#include "base/cursor.h"
#include "types/entry.h"

/* As TYPE and OBJECT ENCODING say them. */
const char *value_type_name(enum value_type type);
const char *value_encoding_name(const struct entry *entry);

/* TYPE_NONE if no type has that name. */
enum value_type value_type_named(struct bytes name);

/* Whether the value is a structure outside its entry, so that work on it comes in steps. */
bool value_is_large(const struct entry *entry);

/* The bytes of the entry and all that it owns; for a large value an estimate. */
size_t value_memory(const struct entry *entry);

/* A deep copy under another key, with the same deadline. */
struct entry *value_copy(const struct entry *entry, struct bytes key);

/* Lets the allocator move the next part of a large value. */
void value_compact(struct entry *entry, struct cursor *cursor);

/* Frees part of the value, and returns whether any is left. When none is, the entry is freed too. */
bool value_free_some(struct entry *entry);
