/* The scores of a large sorted set, by member: ids in a grid, text in a dict. Members are normal. Command
 * thread only. */
#pragma once

#include "grid/grid.h"
#include "types/dict.h"
#include "types/zset_member.h"

/* A zeroed index is empty. */
struct zindex {
    struct grid ids;
    struct dict texts; /* the value of an entry is the bits of its score */
};

/* Where a member is, or would be. Adding or removing any member ends its use. */
struct zindex_place {
    bool found;
    struct grid_place row;
    dict_slot *slot;
    uint64_t hash;
};

/* Whether the member is there; `place` is set either way. */
bool zindex_find(const struct zindex *index, struct zset_member member, struct zindex_place *place,
                 double *score);

/* Sets the score of the member that was looked for, and adds it if need be. Returns its entry, which stays
 * where it is until compaction, or NULL for an id. */
const struct entry *zindex_put(struct zindex *index, struct zset_member member,
                               const struct zindex_place *place, double score);

/* The member is there. Its text may be that of its own entry. */
void zindex_remove(struct zindex *index, struct zset_member member);

static inline double zindex_score_of(const struct entry *entry)
{
    double score;
    memcpy(&score, entry_value_data(entry), sizeof score);
    return score;
}

/* Visits about `wanted` more members. The cursor's positions are below 2^53, and never zero after a step. */
void zindex_walk(const struct zindex *index, struct cursor *cursor, size_t wanted, zset_visitor *visit,
                 void *context);
