/* Scores and members of sorted sets, in replies. */
#pragma once

#include "commands/call.h"
#include "store/zset.h"

/* A double in RESP3, and otherwise its text. */
enum status reply_score(struct reply *reply, double score);
enum status reply_score_text(struct reply *reply, double score);

/* How members are listed. */
enum layout {
    LAYOUT_MEMBERS,
    LAYOUT_FLAT,  /* members and scores in turn */
    LAYOUT_PAIRS, /* an array for each member and its score */
};

/* As for a command that has the option WITHSCORES. */
static inline enum layout layout_for(const struct reply *reply, bool with_scores)
{
    return !with_scores ? LAYOUT_MEMBERS : reply->resp3 ? LAYOUT_PAIRS : LAYOUT_FLAT;
}

/* The heading of an array of that many members. */
static inline enum status reply_members_heading(struct reply *reply, enum layout layout, size_t count)
{
    return reply_array(reply, layout == LAYOUT_FLAT ? 2 * count : count);
}

/* That heading, and the elements. */
enum status reply_items(struct reply *reply, enum layout layout, const struct zset_item items[],
                        size_t count);

/* Some members that lie side by side. */
struct rank_range {
    size_t first, count;
    bool backward;
};

/* The elements for those members, without a heading. */
enum status reply_ranks(struct reply *reply, enum layout layout, const struct entry *zset,
                        struct rank_range ranks);
