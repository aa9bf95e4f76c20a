/* A key with its value and its deadline, in one bulk allocation. Command thread only.
 *
 * Entries are what dicts hold: the keys of a database, but also the fields of a large hash. A string's value
 * is its bytes. A collection's value starts with a byte that names its encoding, followed either by the
 * members, packed, or by a pointer to a structure that the entry owns. */
#pragma once

#include "base/bytes.h"

/* Stored in files: add only at the end. */
enum value_type {
    TYPE_NONE,
    TYPE_STRING,
    TYPE_HASH,
    TYPE_LIST,
    TYPE_SET,
    TYPE_ZSET,
    TYPE_STREAM,
};

/* A deadline is Unix time in milliseconds, above zero. */
enum {
    DEADLINE_NONE = 0
};

/* The longest key or value, which is also Redis's limit. */
#define ENTRY_MAX_LENGTH (512 * MIB)

struct entry {
    uint64_t key_length : 30;
    uint64_t has_deadline : 1;
    uint64_t type : 3;
    uint64_t value_length : 30;
    char data[]; /* the key, the value, then the deadline */
};

static ALWAYS_INLINE enum value_type entry_type(const struct entry *entry)
{
    return (enum value_type)entry->type;
}

static ALWAYS_INLINE struct bytes entry_key(const struct entry *entry)
{
    return (struct bytes){entry->data, entry->key_length};
}

static ALWAYS_INLINE char *entry_value_data(const struct entry *entry)
{
    return (char *)entry->data + entry->key_length;
}

static ALWAYS_INLINE struct bytes entry_value(const struct entry *entry)
{
    return (struct bytes){entry_value_data(entry), entry->value_length};
}

static ALWAYS_INLINE int64_t entry_deadline_ms(const struct entry *entry)
{
    return entry->has_deadline ? (int64_t)load_u64(entry_value_data(entry) + entry->value_length)
                               : DEADLINE_NONE;
}

static ALWAYS_INLINE size_t entry_size(const struct entry *entry)
{
    return sizeof *entry + entry->key_length + entry->value_length + (entry->has_deadline ? 8 : 0);
}

struct entry *entry_create(struct bytes key, enum value_type type, struct bytes value, int64_t deadline_ms);

/* Frees the entry alone, and not a structure that its value points to. */
void entry_free(struct entry *entry);

/* Lets the allocator move the entry alone. */
struct entry *entry_compact(struct entry *entry);

/* The rest may move the entry too. */

/* Replaces `removed` bytes of the value, from `offset` on, by `added` bytes for the caller to fill. */
char *entry_splice(struct entry **entry, size_t offset, size_t removed, size_t added);

/* `value` must not lie in the entry. */
void entry_set_value(struct entry **entry, struct bytes value);

void entry_set_deadline(struct entry **entry, int64_t deadline_ms);

/* For collections. */

static ALWAYS_INLINE unsigned entry_encoding(const struct entry *entry)
{
    return (uint8_t)entry_value_data(entry)[0];
}

static ALWAYS_INLINE void *entry_object(const struct entry *entry)
{
    return (void *)(uintptr_t)load_u64(entry_value_data(entry) + 1);
}

void entry_set_object(struct entry **entry, unsigned encoding, void *object);
