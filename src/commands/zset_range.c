/* The commands of sorted sets that take a range: of ranks, of scores, or of members' text. Each kind is first
 * turned into ranks. */
#include "base/score.h"
#include "commands/families.h"
#include "commands/zset_reply.h"
#include "types/zset_pile.h"

enum measure {
    BY_RANK,
    BY_SCORE,
    BY_TEXT,
};

struct bound {
    bool is_open; /* whether the value itself is left out */
    union {
        int64_t rank;
        double score;
        struct bytes text; /* NULL data for an infinite one */
    };
    bool is_top; /* which of the two infinite ones */
};

struct range {
    enum measure measure;
    bool backward;
    struct bound low, high;
    int64_t offset, limit; /* a negative limit is none */
    bool with_scores;
};

static enum status read_score_bound(struct call *call, struct bytes word, struct bound *bound)
{
    bound->is_open = word.length > 0 && word.data[0] == '(';
    if (!bytes_to_score_bound(bytes_slice(word, bound->is_open, word.length), &bound->score))
        return reply_error(call->reply, "ERR min or max is not a float");
    return STATUS_OK;
}

static enum status read_text_bound(struct call *call, struct bytes word, struct bound *bound)
{
    if (bytes_is(word, "-") || bytes_is(word, "+"))
        *bound = (struct bound){.text = {0}, .is_top = word.data[0] == '+'};
    else if (word.length > 0 && (word.data[0] == '(' || word.data[0] == '['))
        *bound = (struct bound){word.data[0] == '(', .text = bytes_slice(word, 1, word.length)};
    else
        return reply_error(call->reply, "ERR min or max not valid string range item");
    return STATUS_OK;
}

static ALWAYS_INLINE enum status read_bound(struct call *call, size_t index, enum measure measure,
                                            struct bound *bound)
{
    if (measure == BY_RANK)
        return call_integer(call, index, &bound->rank);
    return (measure == BY_SCORE ? read_score_bound : read_text_bound)(call, call->args[index], bound);
}

/* Two arguments, which are in the order of the reply. */
static enum status read_bounds(struct call *call, size_t first, struct range *range)
{
    bool is_swapped = range->backward && range->measure != BY_RANK;
    TRY(read_bound(call, first + is_swapped, range->measure, &range->low));
    return read_bound(call, first + !is_swapped, range->measure, &range->high);
}

static size_t count_below(const struct entry *zset, enum measure measure, const struct bound *bound,
                          bool or_equal)
{
    if (measure == BY_SCORE)
        return zset_count_below_score(zset, bound->score, or_equal);
    if (bound->text.data)
        return zset_count_below_text(zset, bound->text, or_equal);
    return bound->is_top ? zset_length(zset) : 0;
}

/* The `count` members that come after the first `skipped` of `all`, in its direction. */
static struct rank_range part_of(struct rank_range all, size_t skipped, size_t count)
{
    skipped = MIN(skipped, all.count);
    count = MIN(count, all.count - skipped);
    return (struct rank_range){all.first + (all.backward ? all.count - skipped - count : skipped), count,
                               all.backward};
}

static struct rank_range ranks_of(const struct entry *zset, const struct range *range)
{
    if (range->measure == BY_RANK) {
        int64_t length = (int64_t)zset_length(zset), start = range->low.rank, stop = range->high.rank;
        start = start < 0 ? MAX(start + length, 0) : start;
        stop = stop < 0 ? stop + length : stop;
        return part_of((struct rank_range){0, (size_t)length, range->backward}, (size_t)start,
                       stop < start ? 0 : (size_t)(stop - start) + 1);
    }
    size_t first = count_below(zset, range->measure, &range->low, range->low.is_open);
    size_t end = count_below(zset, range->measure, &range->high, !range->high.is_open);
    /* As unsigned numbers, a negative offset skips everything and a negative limit takes everything. */
    return part_of((struct rank_range){first, end > first ? end - first : 0, range->backward},
                   (size_t)range->offset, (size_t)range->limit);
}

/* The options that a command has, beside LIMIT. */
enum {
    TAKES_WITHSCORES = 1,
    TAKES_ORDER = 2, /* REV, BYSCORE and BYLEX */
};

static bool take_order_option(struct bytes word, struct range *range)
{
    if (!range->backward && bytes_is(word, "rev"))
        range->backward = true;
    else if (range->measure == BY_RANK && bytes_is(word, "byscore"))
        range->measure = BY_SCORE;
    else if (range->measure == BY_RANK && bytes_is(word, "bylex"))
        range->measure = BY_TEXT;
    else
        return false;
    return true;
}

/* The bounds, and the options after them. */
static enum status read_range(struct call *call, size_t first, unsigned options, struct range *range)
{
    for (size_t i = first + 2; i < call->count; i++) {
        if (options & TAKES_WITHSCORES && call_is(call, i, "withscores")) {
            range->with_scores = true;
        } else if (i + 2 < call->count && call_is(call, i, "limit")) {
            TRY(call_integer(call, ++i, &range->offset));
            TRY(call_integer(call, ++i, &range->limit));
        } else if (!(options & TAKES_ORDER && take_order_option(call->args[i], range))) {
            return STATUS_SYNTAX;
        }
    }
    if (range->limit != -1 && range->measure == BY_RANK)
        return reply_error(
            call->reply,
            "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX");
    if (range->with_scores && range->measure == BY_TEXT)
        return reply_error(call->reply,
                           "ERR syntax error, WITHSCORES not supported in combination with BYLEX");
    return read_bounds(call, first, range);
}

static enum status list_range(struct call *call, enum measure measure, bool backward, unsigned options)
{
    struct range range = {measure, backward, .limit = -1};
    TRY(read_range(call, 2, options | TAKES_WITHSCORES, &range));
    const struct entry *zset;
    TRY(store_read_zset(call->store, call_key(call, 1), &zset));
    struct rank_range ranks = ranks_of(zset, &range);
    enum layout layout = layout_for(call->reply, range.with_scores);
    reply_members_heading(call->reply, layout, ranks.count);
    return reply_ranks(call->reply, layout, zset, ranks);
}

static enum status zrange(struct call *call)
{
    return list_range(call, BY_RANK, false, TAKES_ORDER);
}

static enum status zrevrange(struct call *call)
{
    return list_range(call, BY_RANK, true, 0);
}

static enum status zrangebyscore(struct call *call)
{
    return list_range(call, BY_SCORE, false, 0);
}

static enum status zrevrangebyscore(struct call *call)
{
    return list_range(call, BY_SCORE, true, 0);
}

static enum status zrangebylex(struct call *call)
{
    return list_range(call, BY_TEXT, false, 0);
}

static enum status zrevrangebylex(struct call *call)
{
    return list_range(call, BY_TEXT, true, 0);
}

static enum status zrangestore(struct call *call)
{
    struct range range = {.limit = -1};
    TRY(read_range(call, 3, TAKES_ORDER, &range));
    const struct entry *source;
    TRY(store_read_zset(call->store, call_key(call, 2), &source));
    struct rank_range ranks = ranks_of(source, &range);
    struct zset_pile pile = {0};
    zset_visit(source, ranks.first, ranks.count, false, pile_append, &pile);
    store_zset_replace(call->store, call_key(call, 1), pile_into_zset(&pile, call->args[1]),
                       EVENT_ZRANGESTORE);
    return reply_integer(call->reply, (int64_t)ranks.count);
}

static enum status count_range(struct call *call, enum measure measure)
{
    struct range range = {measure, .limit = -1};
    TRY(read_bounds(call, 2, &range));
    const struct entry *zset;
    TRY(store_read_zset(call->store, call_key(call, 1), &zset));
    return reply_integer(call->reply, (int64_t)ranks_of(zset, &range).count);
}

static enum status zcount(struct call *call)
{
    return count_range(call, BY_SCORE);
}

static enum status zlexcount(struct call *call)
{
    return count_range(call, BY_TEXT);
}

static enum status remove_range(struct call *call, enum measure measure, enum event event)
{
    struct range range = {measure, .limit = -1};
    TRY(read_bounds(call, 2, &range));
    struct key *key = call_key(call, 1);
    const struct entry *zset;
    TRY(store_find_zset(call->store, key, &zset));
    struct rank_range ranks = ranks_of(zset, &range);
    store_zset_delete_ranks(call->store, key, ranks.first, ranks.count, event);
    return reply_integer(call->reply, (int64_t)ranks.count);
}

static enum status zremrangebyrank(struct call *call)
{
    return remove_range(call, BY_RANK, EVENT_ZREMRANGEBYRANK);
}

static enum status zremrangebyscore(struct call *call)
{
    return remove_range(call, BY_SCORE, EVENT_ZREMRANGEBYSCORE);
}

static enum status zremrangebylex(struct call *call)
{
    return remove_range(call, BY_TEXT, EVENT_ZREMRANGEBYLEX);
}

static const struct command COMMANDS[] = {
    {"zrange", zrange, -4, COMMAND_LISTS, ONE_KEY,
     "key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
     "Lists the members in a range of ranks, scores or text."},
    {"zrevrange", zrevrange, -4, COMMAND_LISTS, ONE_KEY, "key start stop [WITHSCORES]",
     "The old form of ZRANGE with REV."},
    {"zrangebyscore", zrangebyscore, -4, COMMAND_LISTS, ONE_KEY,
     "key min max [WITHSCORES] [LIMIT offset count]", "The old form of ZRANGE with BYSCORE."},
    {"zrevrangebyscore", zrevrangebyscore, -4, COMMAND_LISTS, ONE_KEY,
     "key max min [WITHSCORES] [LIMIT offset count]", "The old form of ZRANGE with BYSCORE and REV."},
    {"zrangebylex", zrangebylex, -4, COMMAND_LISTS, ONE_KEY, "key min max [LIMIT offset count]",
     "The old form of ZRANGE with BYLEX."},
    {"zrevrangebylex", zrevrangebylex, -4, COMMAND_LISTS, ONE_KEY, "key max min [LIMIT offset count]",
     "The old form of ZRANGE with BYLEX and REV."},
    {"zrangestore", zrangestore, -5, COMMAND_GROWS, TWO_KEYS,
     "destination source start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count]",
     "Stores what ZRANGE would list as a sorted set."},
    {"zcount", zcount, 4, COMMAND_READS_FAST, ONE_KEY, "key min max",
     "Counts the members in a range of scores."},
    {"zlexcount", zlexcount, 4, COMMAND_READS_FAST, ONE_KEY, "key min max",
     "Counts the members in a range of text."},
    {"zremrangebyrank", zremrangebyrank, 4, COMMAND_WRITE, ONE_KEY, "key start stop",
     "Removes the members in a range of ranks."},
    {"zremrangebyscore", zremrangebyscore, 4, COMMAND_WRITE, ONE_KEY, "key min max",
     "Removes the members in a range of scores."},
    {"zremrangebylex", zremrangebylex, 4, COMMAND_WRITE, ONE_KEY, "key min max",
     "Removes the members in a range of text."},
    {0},
};

const struct command_family zset_range_commands = {"sorted-set", "sortedset", COMMANDS};
