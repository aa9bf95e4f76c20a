/* Dividing keys between servers: each key has a slot, and each server a set of slots. Any thread. */
#pragma once

#include "base/buffer.h"

enum {
    SLOT_COUNT = 16384,
    /* In place of a modulus: Redis Cluster's slots. */
    BY_CHECKSUM = 0,
};

/* Of a key's hash tag if it has one, and else of all of it: the CRC16, or with a modulus the remainder of its
 * first number. A key with no number is then in slot 0. */
unsigned key_slot(struct bytes key, unsigned modulus);

/* Zeroed, it is empty. */
struct slot_set {
    uint64_t words[SLOT_COUNT / 64];
};

static inline bool slot_set_has(const struct slot_set *set, unsigned slot)
{
    return set->words[slot / 64] >> slot % 64 & 1;
}

/* The last is included. */
void slot_set_add(struct slot_set *set, unsigned first, unsigned last);

void slot_set_unite(struct slot_set *set, const struct slot_set *other);
void slot_set_subtract(struct slot_set *set, const struct slot_set *other);
unsigned slot_set_count(const struct slot_set *set);
bool slot_set_includes(const struct slot_set *set, const struct slot_set *part);

/* SLOT_COUNT if it has none. With a modulus a server has one slot, which is its remainder. */
unsigned slot_set_first(const struct slot_set *set);

static inline bool slot_set_equal(const struct slot_set *a, const struct slot_set *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

struct slot_run {
    unsigned first, end;
};

/* The runs of consecutive slots in turn, starting from a zeroed one. False after the last. */
bool slot_set_next_run(const struct slot_set *set, struct slot_run *run);

/* As in "0-99 200". Writing leaves a NUL after the text. */
void slot_set_write(const struct slot_set *set, struct buffer *text);
MUST_USE bool slot_set_read(struct bytes text, struct slot_set *set);

/* The keys in some slots. */
struct key_filter {
    unsigned modulus;
    struct slot_set slots;
};

static inline bool key_filter_passes(const struct key_filter *filter, struct bytes key)
{
    return slot_set_has(&filter->slots, key_slot(key, filter->modulus));
}
