/* The two encodings of a set that lie wholly in its entry. Private to the set type.
 *
 * Both start with the encoding and a byte for the number of members. */
#pragma once

#include "types/set.h"

enum small_outcome {
    SMALL_WAS_THERE,
    SMALL_ADDED,
    SMALL_HAS_NO_ROOM,
};

static ALWAYS_INLINE unsigned small_set_length(const struct entry *set)
{
    return (uint8_t)entry_value_data(set)[1];
}

/* These two give a small set its encoding and its whole value. */
void small_ids_pack(struct entry **set, const uint64_t ids[], unsigned count);
void small_texts_clear(struct entry **set);

/* SET_INTEGERS. */
void small_ids_unpack(const struct entry *set, uint64_t ids[SET_STEP_MEMBERS]);
uint64_t small_ids_at(const struct entry *set, unsigned index);
bool small_ids_has(const struct entry *set, uint64_t id);
void small_ids_probe(const struct entry *set, const uint64_t ids[], size_t count, bool found[]);
enum small_outcome small_ids_add(struct entry **set, uint64_t id);
bool small_ids_remove(struct entry **set, uint64_t id);

/* SET_TEXTS. */
void small_texts_unpack(const struct entry *set, struct bytes members[SET_STEP_MEMBERS]);
struct bytes small_texts_at(const struct entry *set, unsigned index);
bool small_texts_has(const struct entry *set, struct bytes member);
enum small_outcome small_texts_add(struct entry **set, struct bytes member);
bool small_texts_remove(struct entry **set, struct bytes member);
