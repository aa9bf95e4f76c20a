/* The store's sorted sets. Command thread only.
 *
 * They are read with the functions of types/zset.h: zset_length, and zset_read or zset_visit to go through
 * one in order. */
#pragma once

#include "store/store.h"
#include "types/zset.h"

/* The sorted set of a key that was just found and has no other type; NULL, which reads as empty, if it is
 * missing. It lasts until the key changes. */
static ALWAYS_INLINE const struct entry *store_zset(const struct key *key)
{
    return key->type == TYPE_ZSET ? dict_entry(key->slot) : NULL;
}

/* Finds a sorted set. STATUS_OK or STATUS_WRONG_TYPE. The first counts a hit or a miss; the second is for a
 * command that writes. */
MUST_USE enum status store_read_zset(struct store *store, struct key *key, const struct entry **zset);
MUST_USE enum status store_find_zset(struct store *store, struct key *key, const struct entry **zset);

static ALWAYS_INLINE struct scalar scalar_of_member(struct zset_member member)
{
    return member.data ? scalar_of_bytes(zset_member_text(member)) : scalar_of_integer((int64_t)member.id);
}

enum zadd_flag {
    ZADD_ONLY_NEW = 1,
    ZADD_ONLY_EXISTING = 2,
    ZADD_ONLY_GREATER = 4,
    ZADD_ONLY_LESS = 8,
    ZADD_INCREMENT = 16, /* of a single member */
};

struct zadd_outcome {
    size_t added, changed;
    bool has_score; /* whether the flags let any member through */
    double score;   /* that the last of those now has */
};

/* STATUS_NOT_FINITE if an increment would give NaN. */
MUST_USE enum status store_zset_add(struct store *store, struct key *key, const struct zset_item items[],
                                    size_t count, unsigned flags, struct zadd_outcome *outcome);

MUST_USE enum status store_zset_delete(struct store *store, struct key *key, const struct bytes members[],
                                       size_t count, size_t *removed);

/* Removes `count` members, from rank `first` on, of a key that was just found and has them. */
void store_zset_delete_ranks(struct store *store, struct key *key, size_t first, size_t count,
                             enum event event);

/* Makes a sorted set, which was created with the key's name, its value in place of any other. An empty one
 * deletes the key. The set becomes the store's. */
void store_zset_replace(struct store *store, struct key *key, struct entry *zset, enum event event);
