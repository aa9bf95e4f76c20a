#include "commands/zset_reply.h"

#include "base/score.h"

enum status reply_score_text(struct reply *reply, double score)
{
    char room[SCORE_TEXT_SIZE];
    return reply_bulk(reply, (struct bytes){room, (size_t)(format_score(room, score) - room)});
}

enum status reply_score(struct reply *reply, double score)
{
    if (!reply->resp3) {
        /* Zero may have a sign. */
        bool is_integer = score != 0 && score_is_integer(score, 0x1p53);
        return is_integer ? reply_bulk_integer(reply, (int64_t)score) : reply_score_text(reply, score);
    }
    char *to = buffer_reserve(&reply->buffer, 1 + SCORE_TEXT_SIZE);
    *to = ',';
    buffer_commit(&reply->buffer, format_score(to + 1, score));
    return reply_raw(reply, BYTES("\r\n"));
}

struct lister {
    struct reply *reply;
    enum layout layout;
};

static inline void list_item(void *context, struct zset_item item)
{
    const struct lister *lister = context;
    if (lister->layout == LAYOUT_PAIRS)
        reply_array(lister->reply, 2);
    reply_scalar(lister->reply, scalar_of_member(item.member));
    if (lister->layout != LAYOUT_MEMBERS)
        reply_score(lister->reply, item.score);
}

enum status reply_items(struct reply *reply, enum layout layout, const struct zset_item items[], size_t count)
{
    reply_members_heading(reply, layout, count);
    for (size_t i = 0; i < count; i++)
        list_item(&(struct lister){reply, layout}, items[i]);
    return STATUS_OK;
}

enum status reply_ranks(struct reply *reply, enum layout layout, const struct entry *zset,
                        struct rank_range ranks)
{
    zset_visit(zset, ranks.first, ranks.count, ranks.backward, list_item, &(struct lister){reply, layout});
    return STATUS_OK;
}
