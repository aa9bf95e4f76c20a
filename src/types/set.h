/* The set type, as an entry's value. Command thread only.
 *
 * A small set lies in its entry. A large one keeps its integers and its other members apart, so that neither
 * kind ever has to be converted, and stays large. Functions that take a `struct entry **` may move the entry,
 * and may leave the set empty. */
#pragma once

#include "base/cursor.h"
#include "base/number.h"
#include "types/entry.h"

struct block;

enum set_encoding {
    SET_INTEGERS, /* small, in numeric order */
    SET_TEXTS,    /* small, in the order of insertion; integers too are text here */
    SET_LARGE,
};

enum {
    /* The most members of a small set, and of a batch. */
    SET_STEP_MEMBERS = 128
};

/* An integer member is held as an id: the unsigned number that sorts as it does. */
static ALWAYS_INLINE uint64_t set_id_of(int64_t integer)
{
    return (uint64_t)integer ^ (uint64_t)INT64_MIN;
}

static ALWAYS_INLINE int64_t set_integer_of(uint64_t id)
{
    return (int64_t)(id ^ (uint64_t)INT64_MIN);
}

/* False if the member is not a canonical integer. */
MUST_USE static ALWAYS_INLINE bool set_parse_id(struct bytes member, uint64_t *id)
{
    int64_t integer = 0;
    bool is_integer = bytes_to_i64(member, &integer);
    *id = set_id_of(integer);
    return is_integer;
}

static inline struct bytes set_format_id(char room[INTEGER_TEXT_SIZE], uint64_t id)
{
    return i64_to_bytes(room, set_integer_of(id));
}

/* Marks the ids that are among those held. Both ascend, and `found` starts as false. */
static inline void set_match_ids(const uint64_t ids[], size_t count, const uint64_t held[], size_t held_count,
                                 bool found[])
{
    for (size_t i = 0, j = 0; i < count && j < held_count;) {
        uint64_t wanted = ids[i], met = held[j];
        found[i] = wanted == met;
        i += wanted <= met;
        j += met <= wanted;
    }
}

/* Some members, in the form in which their set holds them. Texts last until that changes. */
struct set_batch {
    size_t count;
    bool has_ids;
    union {
        uint64_t ids[SET_STEP_MEMBERS]; /* ascending */
        struct bytes texts[SET_STEP_MEMBERS];
    };
};

struct entry *set_create(struct bytes key);

size_t set_length(const struct entry *set);

/* Sets `found` for each of at most SET_STEP_MEMBERS members. */
void set_probe(const struct entry *set, const struct bytes members[], size_t count, bool found[]);
void set_probe_batch(const struct entry *set, const struct set_batch *batch, bool found[]);

/* These two return how many members they added or removed. */
size_t set_add(struct entry **set, const struct bytes members[], size_t count);
size_t set_remove(struct entry **set, const struct bytes members[], size_t count);

void set_add_batch(struct entry **set, const struct set_batch *batch);

/* Takes a block of ids from block_load. False, with the block freed, if it is not a valid part of a set. */
MUST_USE bool set_add_block(struct entry **set, struct block *block);

/* About `wanted` more members, and none only at the end. A small set comes whole. */
void set_next(const struct entry *set, struct cursor *cursor, size_t wanted, struct set_batch *batch);

/* The set is not empty. */
struct bytes set_random(const struct entry *set, uint64_t *random_state, char room[INTEGER_TEXT_SIZE]);

/* The object of a large set, else NULL. */
static ALWAYS_INLINE struct large_set *set_large(const struct entry *set)
{
    return entry_encoding(set) == SET_LARGE ? entry_object(set) : NULL;
}
