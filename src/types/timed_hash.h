/* A hash in which fields may have deadlines. Command thread only.
 *
 * A packed one has a deadline for each of its pairs after the last of them. In a large one, each field's
 * entry holds its own, and a sorted set orders the addresses of those entries by it. The functions of
 * types/hash.h take both, and deleting a field deletes its deadline. Functions that take a `struct entry **`
 * may move the entry. */
#pragma once

#include "types/hash.h"
#include "types/value.h"

/* As in Redis. A score holds it exactly. */
#define FIELD_DEADLINE_MAX (((int64_t)1 << 46) - 1)

/* Takes a value of any type. */
static ALWAYS_INLINE bool hash_is_timed(const struct entry *entry)
{
    return entry_type(entry) == TYPE_HASH && entry_encoding(entry) >= HASH_TIMED_PACKED;
}

/* The rest take any hash. These two return DEADLINE_NONE if there is none. */
int64_t hash_field_deadline_ms(const struct entry *hash, struct bytes field);
int64_t hash_earliest_deadline_ms(const struct entry *hash);

/* A field with the earliest deadline, which there must be. Its text lasts until the next change. */
struct scalar hash_earliest_field(const struct entry *hash);

/* How many fields have a deadline before that time. */
size_t hash_count_due(const struct entry *hash, int64_t time_ms);

/* Sets the deadline of a field that exists, or with DEADLINE_NONE takes it away. A small hash that is left
 * with none becomes an ordinary one. A large one does not, since a snapshot starts on it again whenever its
 * form changes. */
void hash_set_field_deadline(struct entry **hash, struct bytes field, int64_t deadline_ms);

extern const struct value_methods timed_hash_methods;

/* The rest is for types/hash.c, which calls it for timed hashes. */

/* The bytes that follow the pairs of a packed hash. */
size_t timed_hash_packed_size(const struct entry *hash);

/* For a packed pair with no deadline: one that was appended, or one that is being removed and still counts in
 * the length of the hash. */
void timed_hash_add_code(struct entry **hash);
void timed_hash_remove_code(struct entry **hash, size_t number);

/* For the entry of a field with a deadline, which may have moved. `old` is not read. */
void timed_hash_note_move(struct entry *hash, const struct entry *old, const struct entry *field);
