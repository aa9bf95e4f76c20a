/* A hash in which fields may have deadlines. Command thread only.
 *
 * Its entry points to two nameless values: an ordinary hash, and a sorted set of the fields that have a
 * deadline, scored by it. The functions of types/hash.h see through to the first, and deleting a field
 * deletes its deadline. Functions that take a `struct entry **` may move the entry. */
#pragma once

#include "types/hash.h"
#include "types/value.h"

/* As in Redis. A score holds it exactly. */
#define FIELD_DEADLINE_MAX (((int64_t)1 << 46) - 1)

struct timed_hash {
    struct entry *fields, *deadlines;
};

/* Takes a value of any type. */
static ALWAYS_INLINE bool hash_is_timed(const struct entry *entry)
{
    return entry_type(entry) == TYPE_HASH && entry_encoding(entry) == HASH_TIMED;
}

static ALWAYS_INLINE struct timed_hash *timed_hash_of(const struct entry *hash)
{
    return entry_object(hash);
}

/* The rest take any hash. These two return DEADLINE_NONE if there is none. */
int64_t hash_field_deadline_ms(const struct entry *hash, struct bytes field);
int64_t hash_earliest_deadline_ms(const struct entry *hash);

/* How many fields have a deadline before that time. */
size_t hash_count_due(const struct entry *hash, int64_t time_ms);

/* Sets the deadline of a field that exists, or with DEADLINE_NONE takes it away. A small hash that is left
 * with none becomes an ordinary one. A large one does not, since a snapshot starts on it again whenever its
 * form changes. */
void hash_set_field_deadline(struct entry **hash, struct bytes field, int64_t deadline_ms);

extern const struct value_methods timed_hash_methods;
