/* The commands of sorted sets that add, find, take, sample and scan members. */
#include "base/glob.h"
#include "base/random.h"
#include "base/score.h"
#include "commands/blocking.h"
#include "commands/families.h"
#include "commands/zset_reply.h"

struct zadd_request {
    unsigned flags;
    bool counts_changes;
    size_t first_pair, pairs;
};

static bool take_zadd_option(struct bytes word, struct zadd_request *request)
{
    if (word.length > 0 && is_digit(word.data[0]))
        return false;
    if (bytes_is(word, "nx"))
        request->flags |= ZADD_ONLY_NEW;
    else if (bytes_is(word, "xx"))
        request->flags |= ZADD_ONLY_EXISTING;
    else if (bytes_is(word, "gt"))
        request->flags |= ZADD_ONLY_GREATER;
    else if (bytes_is(word, "lt"))
        request->flags |= ZADD_ONLY_LESS;
    else if (bytes_is(word, "incr"))
        request->flags |= ZADD_INCREMENT;
    else if (bytes_is(word, "ch"))
        request->counts_changes = true;
    else
        return false;
    return true;
}

static enum status read_zadd_request(struct call *call, struct zadd_request *request)
{
    size_t at = 2;
    while (at < call->count && take_zadd_option(call->args[at], request))
        at++;
    if (at == call->count || (call->count - at) % 2 != 0)
        return STATUS_SYNTAX;
    request->first_pair = at;
    request->pairs = (call->count - at) / 2;

    if (request->flags & ZADD_ONLY_NEW && request->flags & ZADD_ONLY_EXISTING)
        return reply_error(call->reply, "ERR XX and NX options at the same time are not compatible");
    if (bits_count(request->flags & (ZADD_ONLY_NEW | ZADD_ONLY_GREATER | ZADD_ONLY_LESS)) > 1)
        return reply_error(call->reply, "ERR GT, LT, and/or NX options at the same time are not compatible");
    if (request->flags & ZADD_INCREMENT && request->pairs > 1)
        return reply_error(call->reply, "ERR INCR option supports a single increment-element pair");
    return STATUS_OK;
}

/* `items` is room for the pairs. */
static enum status add_pairs(struct call *call, const struct zadd_request *request, struct zset_item items[])
{
    const struct bytes *pair = call->args + request->first_pair;
    for (size_t i = 0; i < request->pairs; i++, pair += 2) {
        if (!bytes_to_score(pair[0], &items[i].score))
            return STATUS_NOT_FLOAT;
        items[i].member = zset_member_of_text(pair[1]);
    }
    struct zadd_outcome outcome;
    enum status status =
        store_zset_add(call->store, call_key(call, 1), items, request->pairs, request->flags, &outcome);
    if (status == STATUS_NOT_FINITE)
        return reply_error(call->reply, "ERR resulting score is not a number (NaN)");
    TRY(status);
    if (request->flags & ZADD_INCREMENT)
        return outcome.has_score ? reply_score(call->reply, outcome.score) : reply_null(call->reply);
    return reply_integer(call->reply, (int64_t)(request->counts_changes ? outcome.changed : outcome.added));
}

static enum status add(struct call *call, unsigned flags)
{
    struct zadd_request request = {flags};
    TRY(read_zadd_request(call, &request));
    struct zset_item few[ZSET_STEP_ITEMS];
    if (request.pairs <= COUNT_OF(few))
        return add_pairs(call, &request, few);
    struct zset_item *many = memory_allocate(request.pairs * sizeof *many);
    enum status status = add_pairs(call, &request, many);
    memory_free(many);
    return status;
}

static enum status zadd(struct call *call)
{
    return add(call, 0);
}

static enum status zincrby(struct call *call)
{
    return add(call, ZADD_INCREMENT);
}

static enum status zrem(struct call *call)
{
    size_t removed;
    TRY(store_zset_delete(call->store, call_key(call, 1), call->args + 2, call->count - 2, &removed));
    return reply_integer(call->reply, (int64_t)removed);
}

static enum status zcard(struct call *call)
{
    const struct entry *zset;
    TRY(store_read_zset(call->store, call_key(call, 1), &zset));
    return reply_integer(call->reply, (int64_t)zset_length(zset));
}

static enum status reply_score_of(struct reply *reply, const struct entry *zset, struct bytes member)
{
    struct zset_lookup lookup;
    return zset_find(zset, zset_member_of_text(member), &lookup) ? reply_score(reply, lookup.score)
                                                                 : reply_null(reply);
}

static enum status zscore(struct call *call)
{
    const struct entry *zset;
    TRY(store_read_zset(call->store, call_key(call, 1), &zset));
    return reply_score_of(call->reply, zset, call->args[2]);
}

static enum status zmscore(struct call *call)
{
    const struct entry *zset;
    TRY(store_read_zset(call->store, call_key(call, 1), &zset));
    reply_array(call->reply, call->count - 2);
    for (size_t i = 2; i < call->count; i++)
        reply_score_of(call->reply, zset, call->args[i]);
    return STATUS_OK;
}

static enum status reply_rank(struct call *call, bool backward)
{
    bool with_score = call->count == 4;
    if (call->count > 4)
        return STATUS_WRONG_ARITY;
    if (with_score && !call_is(call, 3, "withscore"))
        return STATUS_SYNTAX;
    const struct entry *zset;
    TRY(store_read_zset(call->store, call_key(call, 1), &zset));
    struct zset_lookup lookup;
    if (!zset_find(zset, zset_member_of_text(call->args[2]), &lookup))
        return with_score ? reply_null_array(call->reply) : reply_null(call->reply);

    size_t rank = zset_rank(zset, &lookup);
    if (with_score)
        reply_array(call->reply, 2);
    reply_integer(call->reply, (int64_t)(backward ? zset_length(zset) - 1 - rank : rank));
    return with_score ? reply_score(call->reply, lookup.score) : STATUS_OK;
}

static enum status zrank(struct call *call)
{
    return reply_rank(call, false);
}

static enum status zrevrank(struct call *call)
{
    return reply_rank(call, true);
}

/* Removes members from one end of a key that was just found, and lists them without a heading. */
static enum status take(struct call *call, struct key *key, bool highest, size_t count, enum layout layout)
{
    struct rank_range ranks = {highest ? zset_length(store_zset(key)) - count : 0, count, highest};
    reply_ranks(call->reply, layout, store_zset(key), ranks);
    store_zset_delete_ranks(call->store, key, ranks.first, count, highest ? EVENT_ZPOPMAX : EVENT_ZPOPMIN);
    return STATUS_OK;
}

static enum status pop(struct call *call, bool highest)
{
    int64_t most = 1;
    if (call->count > 3)
        return STATUS_SYNTAX;
    if (call->count == 3 && (!bytes_to_i64(call->args[2], &most) || most < 0))
        return STATUS_NOT_POSITIVE;
    struct key *key = call_key(call, 1);
    const struct entry *zset;
    TRY(store_find_zset(call->store, key, &zset));
    size_t count = MIN((size_t)most, zset_length(zset));
    enum layout layout = call->count == 3 ? layout_for(call->reply, true) : LAYOUT_FLAT;
    reply_members_heading(call->reply, layout, count);
    return take(call, key, highest, count, layout);
}

static enum status zpopmin(struct call *call)
{
    return pop(call, false);
}

static enum status zpopmax(struct call *call)
{
    return pop(call, true);
}

/* A pop from the first of several keys that exists. */
struct choice {
    struct key_range keys;
    bool highest;
    size_t most; /* 0 for one member, which is not put in an array */
};

/* STATUS_NOT_FOUND if none exists. */
static enum status pop_first(struct call *call, const struct choice *choice)
{
    for (size_t i = 0; i < choice->keys.count; i++) {
        struct key *key = call_key(call, choice->keys.first + i);
        const struct entry *zset;
        TRY(store_find_zset(call->store, key, &zset));
        if (!zset)
            continue;
        reply_array(call->reply, choice->most ? 2 : 3);
        reply_bulk(call->reply, key->name);
        if (choice->most == 0)
            return take(call, key, choice->highest, 1, LAYOUT_FLAT);
        size_t count = MIN(choice->most, zset_length(zset));
        reply_array(call->reply, count);
        return take(call, key, choice->highest, count, LAYOUT_PAIRS);
    }
    return STATUS_NOT_FOUND;
}

static enum status pop_first_or_wait(struct call *call, const struct choice *choice, size_t timeout_at)
{
    int64_t timeout_ms;
    TRY(call_timeout(call, timeout_at, &timeout_ms));
    enum status status = pop_first(call, choice);
    if (status != STATUS_NOT_FOUND)
        return status;
    TRY(call_block(call, choice->keys, TYPE_ZSET, timeout_ms));
    return reply_null_array(call->reply);
}

static enum status bzpopmin(struct call *call)
{
    return pop_first_or_wait(call, &(struct choice){{1, call->count - 2, 1}, false}, call->count - 1);
}

static enum status bzpopmax(struct call *call)
{
    return pop_first_or_wait(call, &(struct choice){{1, call->count - 2, 1}, true}, call->count - 1);
}

/* The arguments of ZMPOP, from the number of keys on. */
static enum status read_choice(struct call *call, size_t first, struct choice *choice)
{
    struct pop_options options;
    TRY(call_pop_options(call, first, (const char *const[]){"min", "max"}, &options));
    *choice = (struct choice){options.keys, options.at_second_end, options.most};
    return STATUS_OK;
}

static enum status zmpop(struct call *call)
{
    struct choice choice = {0};
    TRY(read_choice(call, 1, &choice));
    enum status status = pop_first(call, &choice);
    return status == STATUS_NOT_FOUND ? reply_null_array(call->reply) : status;
}

static enum status bzmpop(struct call *call)
{
    struct choice choice = {0};
    TRY(read_choice(call, 2, &choice));
    return pop_first_or_wait(call, &choice, 1);
}

static enum status reply_at(struct call *call, enum layout layout, const struct entry *zset, size_t rank)
{
    return reply_ranks(call->reply, layout, zset, (struct rank_range){rank, 1});
}

/* Floyd's method: one draw for each member, and every choice of members as likely as any other. */
static void sample_distinct(struct call *call, enum layout layout, const struct entry *zset, size_t wanted)
{
    struct grid drawn = {0};
    for (size_t length = zset_length(zset), top = length - wanted; top < length; top++) {
        struct grid_place place;
        size_t rank = random_below(&call->store->random_state, top + 1);
        if (grid_find(&drawn, rank, &place)) {
            rank = top;
            grid_find(&drawn, rank, &place);
        }
        grid_insert(&drawn, place, rank);
        reply_at(call, layout, zset, rank);
    }
    while (grid_free_some(&drawn))
        ;
}

static enum status zrandmember(struct call *call)
{
    int64_t count = 0;
    bool with_scores = call->count == 4 && call_is(call, 3, "withscores");
    if (call->count > 2)
        TRY(call_sample_count(call, 2, with_scores, &count));
    if (call->count > 3 && !with_scores)
        return STATUS_SYNTAX;
    const struct entry *zset;
    TRY(store_read_zset(call->store, call_key(call, 1), &zset));
    if (!zset)
        return call->count == 2 ? reply_null(call->reply) : reply_array(call->reply, 0);
    size_t length = zset_length(zset);
    if (call->count == 2)
        return reply_at(call, LAYOUT_MEMBERS, zset, random_below(&call->store->random_state, length));

    enum layout layout = layout_for(call->reply, with_scores);
    reply_members_heading(call->reply, layout, count < 0 ? (size_t)-count : MIN((size_t)count, length));
    if (count >= (int64_t)length)
        return reply_ranks(call->reply, layout, zset, (struct rank_range){0, length});
    if (count > 0)
        sample_distinct(call, layout, zset, (size_t)count);
    for (; count < 0; count++)
        reply_at(call, layout, zset, random_below(&call->store->random_state, length));
    return STATUS_OK;
}

struct scanner {
    struct reply *reply;
    struct bytes pattern;
    size_t matches;
};

static void scan_item(void *context, struct zset_item item)
{
    struct scanner *scanner = context;
    char room[INTEGER_TEXT_SIZE];
    struct bytes member = zset_member_bytes(item.member, room);
    if (scanner->pattern.data && !glob_matches(scanner->pattern, member, false))
        return;
    reply_bulk(scanner->reply, member);
    reply_score_text(scanner->reply, item.score);
    scanner->matches++;
}

static enum status zscan(struct call *call)
{
    struct scan_options options;
    TRY(call_scan_cursor(call, 2, &options));
    const struct entry *zset;
    TRY(store_read_zset(call->store, call_key(call, 1), &zset));
    if (zset)
        TRY(call_scan_options(call, 3, false, &options));

    struct cursor cursor = {options.cursor};
    struct scanner scanner = {call->reply, options.pattern};
    size_t start = reply_length(call->reply);
    zset_scan(zset, &cursor, options.count, scan_item, &scanner);
    return reply_scan_heading_at(call->reply, start, cursor.done ? 0 : cursor.position, 2 * scanner.matches);
}

/* clang-format off */
static const struct command COMMANDS[] = {
    {"zadd", zadd, -4, COMMAND_GROWS_FAST, KEY_AND_MEMBER(3),
     "key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]",
     "Adds members to a sorted set, or changes their scores."},
    {"zincrby", zincrby, 4, COMMAND_GROWS_FAST, KEY_AND_MEMBER(3), "key increment member", "Adds to a member's score."},
    {"zrem", zrem, -3, COMMAND_WRITES_FAST, KEY_AND_MEMBER(2), "key member [member ...]",
     "Removes members, and the key with the last."},
    {"zcard", zcard, 2, COMMAND_READS_FAST, ONE_KEY, "key", "Counts the members."},
    {"zscore", zscore, 3, COMMAND_READS_FAST, KEY_AND_MEMBER(2), "key member", "Reads a member's score."},
    {"zmscore", zmscore, -3, COMMAND_READS_FAST, KEY_AND_MEMBER(2), "key member [member ...]",
     "Reads the scores of several members."},
    {"zrank", zrank, -3, COMMAND_READS_FAST, KEY_AND_MEMBER(2), "key member [WITHSCORE]",
     "Tells a member's place, from the lowest score up."},
    {"zrevrank", zrevrank, -3, COMMAND_READS_FAST, KEY_AND_MEMBER(2), "key member [WITHSCORE]",
     "Tells a member's place, from the highest score down."},
    {"zpopmin", zpopmin, -2, COMMAND_WRITES_FAST, ONE_KEY, "key [count]",
     "Takes out the members with the lowest scores."},
    {"zpopmax", zpopmax, -2, COMMAND_WRITES_FAST, ONE_KEY, "key [count]",
     "Takes out the members with the highest scores."},
    {"bzpopmin", bzpopmin, -3, COMMAND_WRITES_FAST | COMMAND_BLOCKING, {1, -2, 1}, "key [key ...] timeout",
     "Takes the lowest member of the first key that has one, or waits for one."},
    {"bzpopmax", bzpopmax, -3, COMMAND_WRITES_FAST | COMMAND_BLOCKING, {1, -2, 1}, "key [key ...] timeout",
     "Takes the highest member of the first key that has one, or waits for one."},
    {"zmpop", zmpop, -4, COMMAND_WRITE, {.count_at = 1}, "numkeys key [key ...] MIN | MAX [COUNT count]",
     "Takes members from one end of the first key that has any."},
    {"bzmpop", bzmpop, -5, COMMAND_WRITE | COMMAND_BLOCKING, {.count_at = 2},
     "timeout numkeys key [key ...] MIN | MAX [COUNT count]", "As ZMPOP, but waits for a member."},
    {"zrandmember", zrandmember, -2, COMMAND_READS, ONE_KEY, "key [count [WITHSCORES]]",
     "Picks members at random."},
    {"zscan", zscan, -3, COMMAND_READS, ONE_KEY, "key cursor [MATCH pattern] [COUNT count]",
     "Goes over the members and their scores, a few at a time."},
    {0},
};
/* clang-format on */

const struct command_family zset_commands = {"sorted-set", "sortedset", COMMANDS};
