/* A run of a list's members, packed into one entry. Command thread only.
 *
 * A pack is either a whole small list, or a nameless piece of a large one. The first word of its value is its
 * holder's to use. Functions that take a `struct entry **` may move the entry. */
#pragma once

#include "base/scalar.h"
#include "types/entry.h"

enum {
    PACK_MAX_MEMBERS = 128,
    /* Of text, with the lengths. A longer member is a piece by itself. */
    PACK_MAX_BYTES = 2048,
    PACK_WORD_SIZE = 8,
};

static ALWAYS_INLINE uint64_t pack_word(const struct entry *pack)
{
    return load_u64(entry_value_data(pack));
}

static ALWAYS_INLINE void pack_set_word(struct entry *pack, uint64_t word)
{
    save_u64(entry_value_data(pack), word);
}

static ALWAYS_INLINE size_t pack_count(const struct entry *pack)
{
    return (uint8_t)entry_value_data(pack)[PACK_WORD_SIZE];
}

/* All of the value but the word. */
static inline struct bytes pack_body(const struct entry *pack)
{
    return bytes_slice(entry_value(pack), PACK_WORD_SIZE, pack->value_length);
}

/* These three leave the word zero. */

struct entry *pack_create_empty(struct bytes key, enum value_type type);

/* A piece, or NULL if the members are too many for one. A single member always fits. */
struct entry *pack_create(const struct scalar members[], size_t count);

/* A piece made from the untrusted body of a pack of integers, or NULL if it is not one. */
struct entry *pack_load_integers(struct bytes body);

bool pack_holds_integers(const struct entry *pack);

/* Whether it is a piece whose one member is too long for any other pack. Its body does not hold that. */
bool pack_is_lone(const struct entry *pack);

/* A lone pack is read whole. */
void pack_read(const struct entry *pack, size_t first, size_t count, struct scalar members[]);

/* False, with nothing changed, if there is no room. The member must not lie in the pack. */
bool pack_insert(struct entry **pack, size_t index, struct scalar member);

/* Not for a lone pack. */
void pack_remove(struct entry **pack, size_t first, size_t count);
