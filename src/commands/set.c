#include "store/set.h"
#include "commands/browse.h"
#include "commands/families.h"
#include "types/set_algebra.h"
#include "types/set_large.h"
#include "types/value.h"

static enum status sadd(struct call *call)
{
    size_t added;
    TRY(store_set_add(call->store, call_key(call, 1), call->args + 2, call->count - 2, &added));
    return reply_integer(call->reply, (int64_t)added);
}

static enum status srem(struct call *call)
{
    size_t removed;
    TRY(store_set_remove(call->store, call_key(call, 1), call->args + 2, call->count - 2, &removed));
    return reply_integer(call->reply, (int64_t)removed);
}

static enum status scard(struct call *call)
{
    struct key *key = call_key(call, 1);
    TRY(store_read_set(call->store, key));
    return reply_integer(call->reply, (int64_t)store_set_length(key));
}

static enum status sismember(struct call *call)
{
    struct key *key = call_key(call, 1);
    TRY(store_read_set(call->store, key));
    return reply_integer(call->reply, store_set_has(key, call->args[2]));
}

static enum status smismember(struct call *call)
{
    struct key *key = call_key(call, 1);
    TRY(store_read_set(call->store, key));
    reply_array(call->reply, call->count - 2);
    for (size_t at = 2; at < call->count; at += SET_STEP_MEMBERS) {
        bool found[SET_STEP_MEMBERS];
        size_t count = MIN(call->count - at, SET_STEP_MEMBERS);
        store_set_probe(key, call->args + at, count, found);
        for (size_t i = 0; i < count; i++)
            reply_integer(call->reply, found[i]);
    }
    return STATUS_OK;
}

static void reply_batch(struct reply *reply, const struct set_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->has_ids)
            reply_bulk_integer(reply, set_integer_of(batch->ids[i]));
        else
            reply_bulk(reply, batch->texts[i]);
    }
}

/* NULL is an empty set. */
static enum status reply_members(struct reply *reply, const struct entry *set)
{
    reply_set(reply, set ? set_length(set) : 0);
    struct set_batch batch;
    for (struct cursor cursor = {.done = !set}; !cursor.done;) {
        set_next(set, &cursor, SET_STEP_MEMBERS, &batch);
        reply_batch(reply, &batch);
    }
    return STATUS_OK;
}

static enum status smembers(struct call *call)
{
    struct key *key = call_key(call, 1);
    TRY(store_read_set(call->store, key));
    return reply_members(call->reply, store_set_value(key));
}

static enum status find_for_write(struct call *call, struct key *key)
{
    return status_allow_missing(store_expect(store_find(call->store, key), TYPE_SET));
}

static enum status smove(struct call *call)
{
    struct key *from = call_key(call, 1), *to = call_key(call, 2);
    const struct bytes *member = &call->args[3];
    enum status target = find_for_write(call, to);
    TRY(find_for_write(call, from));
    if (from->type == TYPE_NONE)
        return reply_integer(call->reply, 0);
    TRY(target);
    if (bytes_equal(from->name, to->name))
        return reply_integer(call->reply, store_set_has(from, *member));

    size_t removed;
    TRY(store_set_remove(call->store, from, member, 1, &removed));
    if (removed > 0)
        TRY(store_set_add(call->store, to, member, 1, &(size_t){0}));
    return reply_integer(call->reply, (int64_t)removed);
}

static void reply_popped(void *reply, struct bytes member)
{
    reply_bulk(reply, member);
}

static enum status spop(struct call *call)
{
    int64_t wanted = 1;
    if (call->count > 3)
        return STATUS_SYNTAX;
    if (call->count == 3 && (!bytes_to_i64(call->args[2], &wanted) || wanted < 0))
        return STATUS_NOT_POSITIVE;
    struct key *key = call_key(call, 1);
    TRY(find_for_write(call, key));

    size_t count = MIN((size_t)wanted, store_set_length(key));
    if (call->count == 3)
        reply_set(call->reply, count);
    else if (count == 0)
        reply_null(call->reply);
    if (count > 0)
        store_set_pop(call->store, key, count, reply_popped, call->reply);
    return STATUS_OK;
}

static size_t next_elements(const struct key *key, struct cursor *cursor, size_t wanted,
                            struct element elements[BROWSE_STEP_ELEMENTS])
{
    _Static_assert((int)BROWSE_STEP_ELEMENTS >= SET_STEP_MEMBERS, "");
    struct scalar members[SET_STEP_MEMBERS];
    size_t count = store_set_next(key, cursor, wanted, members);
    for (size_t i = 0; i < count; i++)
        elements[i] = (struct element){members[i]};
    return count;
}

static struct element random_element(struct store *store, const struct key *key, char room[INTEGER_TEXT_SIZE])
{
    return (struct element){scalar_of_bytes(store_set_random(store, key, room))};
}

static const struct browser BROWSER = {store_set_length,      next_elements,          random_element,
                                       set_cursor_for_client, set_cursor_from_client, TYPE_SET,
                                       .has_values = false};

static enum status srandmember(struct call *call)
{
    if (call->count == 2)
        return browse_pick(call, &BROWSER);
    if (call->count > 3)
        return STATUS_SYNTAX;
    int64_t count;
    TRY(call_sample_count(call, 2, false, &count));
    return browse_sample(call, &BROWSER, count, false);
}

static enum status sscan(struct call *call)
{
    return browse_scan(call, &BROWSER);
}

/* What is asked of several sets, and what becomes of the result. */
struct combination {
    enum {
        INTERSECTION,
        UNION,
        DIFFERENCE
    } operation;
    enum {
        TO_REPLY,
        TO_COUNT,
        TO_KEY
    } outlet;
    size_t first, count; /* of the arguments that name the sets */
    size_t limit;        /* for TO_COUNT */
};

/* The set has the name in argument 1. */
static enum status store_result(struct call *call, const struct combination *combination, struct entry *set)
{
    static const enum event events[] = {
        [INTERSECTION] = EVENT_SINTERSTORE, [UNION] = EVENT_SUNIONSTORE, [DIFFERENCE] = EVENT_SDIFFSTORE};
    size_t length = set_length(set);
    store_set_replace(call->store, call_key(call, 1), set, events[combination->operation]);
    return reply_integer(call->reply, (int64_t)length);
}

/* Without a heading. Returns how many. */
static size_t reply_sieved(struct reply *reply, struct sieve sieve)
{
    size_t count = 0;
    for (struct set_batch batch; sieve_next(&sieve, &batch); count += batch.count)
        reply_batch(reply, &batch);
    return count;
}

static enum status drain(struct call *call, const struct combination *combination, struct sieve sieve)
{
    struct set_batch batch;
    if (combination->outlet == TO_KEY) {
        struct entry *result = set_create(call->args[1]);
        while (sieve_next(&sieve, &batch))
            set_add_batch(&result, &batch);
        return store_result(call, combination, result);
    }
    size_t start = reply_length(call->reply), count = 0;
    if (combination->outlet == TO_COUNT) {
        while (count < combination->limit && sieve_next(&sieve, &batch))
            count += batch.count;
        return reply_integer(call->reply, (int64_t)MIN(count, combination->limit));
    }
    return reply_heading_at(call->reply, start, reply_set, reply_sieved(call->reply, sieve));
}

static enum status unite(struct call *call, const struct combination *combination, const struct entry *sets[])
{
    if (combination->outlet == TO_REPLY && set_union_wants_sieves(sets, combination->count)) {
        size_t start = reply_length(call->reply), count = 0;
        for (size_t i = 0; i < combination->count; i++)
            count += reply_sieved(call->reply, sieve_difference(sets + i, combination->count - i));
        return reply_heading_at(call->reply, start, reply_set, count);
    }
    struct entry *result = set_union(sets, combination->count, call->args[1]);
    if (combination->outlet == TO_KEY)
        return store_result(call, combination, result);
    reply_members(call->reply, result);
    value_free(result);
    return STATUS_OK;
}

static enum status subtract(struct call *call, const struct combination *combination,
                            const struct entry *sets[])
{
    if (!set_difference_wants_union(sets, combination->count))
        return drain(call, combination, sieve_difference(sets, combination->count));
    struct entry *others = set_union(sets + 1, combination->count - 1, BYTES(""));
    sets[1] = others;
    enum status status = drain(call, combination, sieve_difference(sets, 2));
    value_free(others);
    return status;
}

static enum status combine_in(struct call *call, const struct combination *combination,
                              const struct entry *sets[])
{
    for (size_t i = 0; i < combination->count; i++) {
        struct key *key = call_key(call, combination->first + i);
        TRY(store_read_set(call->store, key));
        sets[i] = store_set_value(key);
    }
    if (combination->operation == INTERSECTION)
        return drain(call, combination, sieve_intersection(sets, combination->count));
    return (combination->operation == UNION ? unite : subtract)(call, combination, sets);
}

static enum status combine(struct call *call, struct combination combination)
{
    const struct entry *few[16];
    if (combination.count <= COUNT_OF(few))
        return combine_in(call, &combination, few);
    const struct entry **many = memory_allocate(combination.count * sizeof(const struct entry *));
    enum status status = combine_in(call, &combination, many);
    memory_free(many);
    return status;
}

static enum status sinter(struct call *call)
{
    return combine(call, (struct combination){INTERSECTION, TO_REPLY, 1, call->count - 1});
}

static enum status sunion(struct call *call)
{
    return combine(call, (struct combination){UNION, TO_REPLY, 1, call->count - 1});
}

static enum status sdiff(struct call *call)
{
    return combine(call, (struct combination){DIFFERENCE, TO_REPLY, 1, call->count - 1});
}

static enum status sinterstore(struct call *call)
{
    return combine(call, (struct combination){INTERSECTION, TO_KEY, 2, call->count - 2});
}

static enum status sunionstore(struct call *call)
{
    return combine(call, (struct combination){UNION, TO_KEY, 2, call->count - 2});
}

static enum status sdiffstore(struct call *call)
{
    return combine(call, (struct combination){DIFFERENCE, TO_KEY, 2, call->count - 2});
}

static enum status sintercard(struct call *call)
{
    int64_t keys, limit = 0;
    if (!bytes_to_i64(call->args[1], &keys) || keys < 1)
        return reply_error(call->reply, "ERR numkeys should be greater than 0");
    if ((size_t)keys > call->count - 2)
        return reply_error(call->reply, "ERR Number of keys can't be greater than number of args");
    for (size_t i = 2 + (size_t)keys; i < call->count; i += 2) {
        if (!call_is(call, i, "limit") || i + 1 == call->count)
            return STATUS_SYNTAX;
        if (!bytes_to_i64(call->args[i + 1], &limit) || limit < 0)
            return reply_error(call->reply, "ERR LIMIT can't be negative");
    }
    return combine(call, (struct combination){INTERSECTION, TO_COUNT, 2, (size_t)keys,
                                              limit ? (size_t)limit : SIZE_MAX});
}

static const struct command COMMANDS[] = {
    {"sadd", sadd, -3, COMMAND_GROWS_FAST, KEY_AND_MEMBER(2), "key member [member ...]",
     "Adds members to a set."},
    {"srem", srem, -3, COMMAND_WRITES_FAST, KEY_AND_MEMBER(2), "key member [member ...]",
     "Removes members, and the key with the last."},
    {"scard", scard, 2, COMMAND_READS_FAST, ONE_KEY, "key", "Counts the members."},
    {"sismember", sismember, 3, COMMAND_READS_FAST, KEY_AND_MEMBER(2), "key member",
     "Tells whether a member is there."},
    {"smismember", smismember, -3, COMMAND_READS_FAST, KEY_AND_MEMBER(2), "key member [member ...]",
     "Tells which of several members are there."},
    {"smembers", smembers, 2, COMMAND_LISTS, ONE_KEY, "key", "Lists the members."},
    {"smove", smove, 4, COMMAND_WRITES_FAST, TWO_KEYS, "source destination member",
     "Moves a member from one set to another."},
    {"spop", spop, -2, COMMAND_WRITES_FAST, ONE_KEY, "key [count]", "Takes members out at random."},
    {"srandmember", srandmember, -2, COMMAND_READS, ONE_KEY, "key [count]", "Picks members at random."},
    {"sscan", sscan, -3, COMMAND_READS, ONE_KEY, "key cursor [MATCH pattern] [COUNT count]",
     "Goes over the members, a few at a time."},
    {"sinter", sinter, -2, COMMAND_READS, ALL_KEYS, "key [key ...]",
     "Lists the members that are in all of the sets."},
    {"sintercard",
     sintercard,
     -3,
     COMMAND_READS,
     {.count_at = 1},
     "numkeys key [key ...] [LIMIT limit]",
     "Counts the members that are in all of the sets."},
    {"sinterstore", sinterstore, -3, COMMAND_GROWS, ALL_KEYS, "destination key [key ...]",
     "Stores the members that are in all of the sets."},
    {"sunion", sunion, -2, COMMAND_READS, ALL_KEYS, "key [key ...]",
     "Lists the members that are in any of the sets."},
    {"sunionstore", sunionstore, -3, COMMAND_GROWS, ALL_KEYS, "destination key [key ...]",
     "Stores the members that are in any of the sets."},
    {"sdiff", sdiff, -2, COMMAND_READS, ALL_KEYS, "key [key ...]",
     "Lists the members of the first set that are in no other."},
    {"sdiffstore", sdiffstore, -3, COMMAND_GROWS, ALL_KEYS, "destination key [key ...]",
     "Stores the members of the first set that are in no other."},
    {0},
};

const struct command_family set_commands = {"set", "set", COMMANDS};
