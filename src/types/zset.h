/* The sorted set type, as an entry's value. Command thread only.
 *
 * A small one is a page inside its entry. A larger one is a tree of pages, searched through their tags. Past
 * a few thousand members it gains an index as well. It never goes back.
 *
 * Reads take NULL for an empty set, and members in either form; the text of those that they return lasts
 * until the next change. Functions that take a `struct entry **` may move the entry. Ranks start at 0, with
 * the lowest score. */
#pragma once

#include "types/zset_index.h"
#include "types/zset_tree.h"

enum zset_encoding {
    ZSET_PACKED,
    ZSET_TREE,
};

enum {
    /* A good number of items to read at a time. */
    ZSET_STEP_ITEMS = PAGE_ROWS
};

struct entry *zset_create(struct bytes key);

/* Of distinct members in order, with no score of -0. */
struct entry *zset_build(struct bytes key, const struct zset_item items[], size_t count);

size_t zset_length(const struct entry *zset);

/* The `count` members from rank `first` on, which exist. */
void zset_read(const struct entry *zset, size_t first, size_t count, struct zset_item items[]);

/* The same one by one, from the last of them down if `backward`. The visitor must not change the set. */
static ALWAYS_INLINE void zset_visit(const struct entry *zset, size_t first, size_t count, bool backward,
                                     zset_visitor *visit, void *context)
{
    struct zset_item items[ZSET_STEP_ITEMS];
    for (size_t done = 0, step; done < count; done += step) {
        step = MIN(count - done, ZSET_STEP_ITEMS);
        zset_read(zset, backward ? first + count - done - step : first + done, step, items);
        for (size_t i = 0; i < step; i++)
            visit(context, items[backward ? step - 1 - i : i]);
    }
}

/* How many members have a lower score; or, with `or_equal`, no higher one. */
size_t zset_count_below_score(const struct entry *zset, double score, bool or_equal);

/* The same by their text, which is meant for sets in which all scores are equal. */
size_t zset_count_below_text(const struct entry *zset, struct bytes text, bool or_equal);

/* What zset_find learnt about a member, for one of the three functions after it. Any change ends its use. */
struct zset_lookup {
    bool found;
    double score;

    struct zset_member member;
    uint16_t tag;
    struct zindex_place in_index; /* if there is one */
    struct ztree_place in_tree;   /* otherwise; of a packed set, only its row and rank */
};

bool zset_find(const struct entry *zset, struct zset_member member, struct zset_lookup *lookup);

/* Whether that goes through a tag for each of up to a few thousand members. */
bool zset_is_searched_in_turn(const struct entry *zset);

/* Adds the member, or changes its score. The score is not NaN, and the member's text is not the set's own. */
void zset_put(struct entry **zset, struct zset_lookup *lookup, double score);

/* In these two, the member was found. The set may be left empty. */
size_t zset_rank(const struct entry *zset, struct zset_lookup *lookup);
void zset_remove(struct entry **zset, struct zset_lookup *lookup);

void zset_remove_ranks(struct entry **zset, size_t first, size_t count);

/* Visits about `wanted` more members, in an order that does not depend on their scores. A set with no index
 * comes whole. Positions are below 2^53, and any number is safe as one. */
void zset_walk(const struct entry *zset, struct cursor *cursor, size_t wanted, zset_visitor *visit,
               void *context);

/* The same for a client, to whom only a packed set comes whole. A step may visit none. */
void zset_scan(const struct entry *zset, struct cursor *cursor, size_t wanted, zset_visitor *visit,
               void *context);
