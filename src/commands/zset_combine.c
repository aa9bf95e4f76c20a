/* Unions, intersections and differences of sorted sets. A plain set counts as one whose scores are 1. */
#include "base/score.h"
#include "commands/families.h"
#include "commands/zset_reply.h"
#include "store/set.h"
#include "types/zset_pile.h"

#include <math.h>
#include <stdlib.h>

enum {
    SEARCHES_BEFORE_COPY = 64
};

enum operation {
    UNION,
    INTERSECTION,
    DIFFERENCE,
};

enum outlet {
    TO_REPLY,
    TO_KEY,
    TO_COUNT,
};

enum aggregate {
    AGGREGATE_SUM,
    AGGREGATE_MIN,
    AGGREGATE_MAX,
};

struct source {
    const struct entry *value; /* NULL if the key is missing */
    size_t length, argument;
    double weight;

    /* A set that is slow to search is copied here, once it has been searched often enough to pay for that. */
    struct zset_pile *copy;
    size_t searches;
};

struct combination {
    enum operation operation;
    enum outlet outlet;
    enum aggregate aggregate;
    bool with_scores;
    size_t limit; /* of a count; 0 for none */

    struct source *sources;
    size_t source_count;
    const struct source *current; /* whose members are being visited */
    struct zset_pile result;
    size_t count; /* in its place, for TO_COUNT */
};

static enum status find_sources(struct call *call, size_t first, struct combination *combination)
{
    for (size_t i = 0; i < combination->source_count; i++) {
        struct key *key = call_key(call, first + i);
        struct source *source = &combination->sources[i];
        *source = (struct source){.argument = first + i, .weight = 1};
        if (store_read(call->store, key) == TYPE_SET) {
            source->value = store_set_value(key);
            source->length = set_length(source->value);
        } else {
            TRY(status_allow_missing(store_expect(key->type, TYPE_ZSET)));
            source->value = store_zset(key);
            source->length = zset_length(source->value);
        }
    }
    return STATUS_OK;
}

static enum status read_weights(struct call *call, size_t first, struct combination *combination)
{
    for (size_t i = 0; i < combination->source_count; i++) {
        if (!bytes_to_score(call->args[first + i], &combination->sources[i].weight))
            return reply_error(call->reply, "ERR weight value is not a float");
    }
    return STATUS_OK;
}

static enum status read_aggregate(struct bytes word, enum aggregate *aggregate)
{
    *aggregate = bytes_is(word, "min")   ? AGGREGATE_MIN
                 : bytes_is(word, "max") ? AGGREGATE_MAX
                                         : AGGREGATE_SUM;
    return *aggregate != AGGREGATE_SUM || bytes_is(word, "sum") ? STATUS_OK : STATUS_SYNTAX;
}

static enum status read_options(struct call *call, size_t first, struct combination *combination)
{
    bool mixes_scores = combination->operation != DIFFERENCE && combination->outlet != TO_COUNT;
    for (size_t i = first; i < call->count; i++) {
        size_t after = call->count - i - 1;
        if (mixes_scores && after >= combination->source_count && call_is(call, i, "weights")) {
            TRY(read_weights(call, i + 1, combination));
            i += combination->source_count;
        } else if (mixes_scores && after > 0 && call_is(call, i, "aggregate")) {
            TRY(read_aggregate(call->args[++i], &combination->aggregate));
        } else if (combination->outlet == TO_REPLY && call_is(call, i, "withscores")) {
            combination->with_scores = true;
        } else if (combination->outlet == TO_COUNT && after > 0 && call_is(call, i, "limit")) {
            int64_t limit;
            if (!bytes_to_i64(call->args[++i], &limit) || limit < 0)
                return reply_error(call->reply, "ERR LIMIT can't be negative");
            combination->limit = (size_t)limit;
        } else {
            return STATUS_SYNTAX;
        }
    }
    return STATUS_OK;
}

static void put_in_pile(void *pile, struct zset_item item)
{
    pile_put(pile, item);
}

static bool find_in_pile(const struct zset_pile *pile, struct zset_member member, double *score)
{
    const double *found = pile_find(pile, member);
    *score = found ? *found : 0;
    return found;
}

static bool source_find(struct source *source, struct zset_member member, double *score)
{
    if (source->copy)
        return find_in_pile(source->copy, member, score);
    if (!source->value)
        return false;
    if (entry_type(source->value) == TYPE_SET) {
        char room[INTEGER_TEXT_SIZE];
        bool found;
        set_probe(source->value, (struct bytes[]){zset_member_bytes(member, room)}, 1, &found);
        *score = 1;
        return found;
    }
    if (++source->searches == SEARCHES_BEFORE_COPY && zset_is_searched_in_turn(source->value)) {
        source->copy = memory_allocate_zeroed(sizeof *source->copy);
        zset_visit(source->value, 0, source->length, false, put_in_pile, source->copy);
    }
    struct zset_lookup lookup;
    if (!zset_find(source->value, member, &lookup))
        return false;
    *score = lookup.score;
    return true;
}

static bool has_enough(const struct combination *combination)
{
    return combination->limit > 0 && combination->count >= combination->limit;
}

static void visit_set(const struct entry *set, zset_visitor *visit, struct combination *combination)
{
    struct set_batch batch;
    for (struct cursor cursor = {0}; !cursor.done && !has_enough(combination);) {
        set_next(set, &cursor, SET_STEP_MEMBERS, &batch);
        for (size_t i = 0; i < batch.count; i++) {
            char room[INTEGER_TEXT_SIZE];
            struct bytes text = batch.has_ids ? set_format_id(room, batch.ids[i]) : batch.texts[i];
            visit(combination, (struct zset_item){zset_member_of_text(text), 1});
        }
    }
}

static void visit_source(const struct source *source, zset_visitor *visit, struct combination *combination)
{
    combination->current = source;
    if (source->value && entry_type(source->value) == TYPE_SET) {
        visit_set(source->value, visit, combination);
        return;
    }
    for (size_t first = 0; first < source->length && !has_enough(combination); first += ZSET_STEP_ITEMS)
        zset_visit(source->value, first, MIN(source->length - first, ZSET_STEP_ITEMS), false, visit,
                   combination);
}

/* Infinity times zero, and infinity less itself, count as zero. */
static double zero_if_nan(double score)
{
    return isnan(score) ? 0 : score;
}

static double aggregate(enum aggregate how, double total, double score)
{
    if (how == AGGREGATE_SUM)
        return zero_if_nan(total + score);
    return (how == AGGREGATE_MIN ? score < total : score > total) ? score : total;
}

static void unite(void *context, struct zset_item item)
{
    struct combination *combination = context;
    item.score = zero_if_nan(item.score * combination->current->weight);
    double *total = pile_put(&combination->result, item);
    if (total)
        *total = aggregate(combination->aggregate, *total, item.score);
}

static void intersect(void *context, struct zset_item item)
{
    struct combination *combination = context;
    double total = zero_if_nan(item.score * combination->current->weight), score;
    for (size_t i = 1; i < combination->source_count; i++) {
        if (!source_find(&combination->sources[i], item.member, &score))
            return;
        total = aggregate(combination->aggregate, total, score * combination->sources[i].weight);
    }
    if (combination->outlet != TO_COUNT)
        pile_append(&combination->result, (struct zset_item){item.member, total});
    else if (!has_enough(combination))
        combination->count++;
}

static void subtract(void *context, struct zset_item item)
{
    struct combination *combination = context;
    for (size_t i = 1; i < combination->source_count; i++) {
        if (source_find(&combination->sources[i], item.member, &(double){0}))
            return;
    }
    pile_append(&combination->result, item);
}

/* Asks the others about each member of the first; or, if they are many and small, their union. */
static void compute_difference(struct combination *combination)
{
    struct source *sources = combination->sources;
    size_t all_members = 0, count = combination->source_count;
    for (size_t i = 0; i < count; i++)
        all_members += sources[i].length;
    if (sources[0].length * count > 4 * all_members) {
        for (size_t i = 1; i < count; i++)
            visit_source(&sources[i], unite, combination);
        sources[1].copy = memcpy(memory_allocate(sizeof combination->result), &combination->result,
                                 sizeof combination->result);
        combination->result = (struct zset_pile){0};
        combination->source_count = 2;
    }
    visit_source(&sources[0], subtract, combination);
}

static int compare_sources(const void *first, const void *second)
{
    const struct source *a = first, *b = second;
    if (a->length != b->length)
        return a->length < b->length ? -1 : 1;
    return (a->argument > b->argument) - (a->argument < b->argument);
}

static void compute(struct combination *combination)
{
    if (combination->operation == DIFFERENCE) {
        compute_difference(combination);
        return;
    }
    /* Sums are rounded as in Redis only if they are taken in its order: the smallest source first. */
    qsort(combination->sources, combination->source_count, sizeof(struct source), compare_sources);
    if (combination->operation == INTERSECTION) {
        visit_source(&combination->sources[0], intersect, combination);
        return;
    }
    for (size_t i = 0; i < combination->source_count; i++)
        visit_source(&combination->sources[i], unite, combination);
}

static enum status run(struct call *call, size_t first_key, struct combination *combination)
{
    TRY(find_sources(call, first_key, combination));
    TRY(read_options(call, first_key + combination->source_count, combination));
    compute(combination);
    if (combination->outlet == TO_COUNT)
        return reply_integer(call->reply, (int64_t)combination->count);

    struct zset_pile *result = &combination->result;
    size_t count = result->items.count;
    if (combination->outlet == TO_REPLY) {
        pile_sort(result);
        reply_items(call->reply, layout_for(call->reply, combination->with_scores), result->items.items,
                    count);
        pile_free(result);
        return STATUS_OK;
    }
    static const enum event EVENTS[] = {
        [UNION] = EVENT_ZUNIONSTORE, [INTERSECTION] = EVENT_ZINTERSTORE, [DIFFERENCE] = EVENT_ZDIFFSTORE};
    store_zset_replace(call->store, call_key(call, 1), pile_into_zset(result, call->args[1]),
                       EVENTS[combination->operation]);
    return reply_integer(call->reply, (int64_t)count);
}

static enum status combine(struct call *call, enum operation operation, enum outlet outlet)
{
    size_t first_key = outlet == TO_KEY ? 3 : 2;
    int64_t keys;
    TRY(call_integer(call, first_key - 1, &keys));
    if (keys < 1)
        return reply_error(call->reply, "ERR at least 1 input key is needed for '%s' command",
                           call->known->command.name);
    if ((size_t)keys > call->count - first_key)
        return STATUS_SYNTAX;

    struct combination combination = {operation, outlet, .source_count = (size_t)keys};
    combination.sources = memory_allocate_zeroed(combination.source_count * sizeof(struct source));
    enum status status = run(call, first_key, &combination);
    for (size_t i = 0; i < combination.source_count; i++) {
        if (combination.sources[i].copy)
            pile_free(combination.sources[i].copy);
        memory_free(combination.sources[i].copy);
    }
    memory_free(combination.sources);
    return status;
}

static enum status zunion(struct call *call)
{
    return combine(call, UNION, TO_REPLY);
}

static enum status zunionstore(struct call *call)
{
    return combine(call, UNION, TO_KEY);
}

static enum status zinter(struct call *call)
{
    return combine(call, INTERSECTION, TO_REPLY);
}

static enum status zinterstore(struct call *call)
{
    return combine(call, INTERSECTION, TO_KEY);
}

static enum status zintercard(struct call *call)
{
    return combine(call, INTERSECTION, TO_COUNT);
}

static enum status zdiff(struct call *call)
{
    return combine(call, DIFFERENCE, TO_REPLY);
}

static enum status zdiffstore(struct call *call)
{
    return combine(call, DIFFERENCE, TO_KEY);
}

#define SOURCES "numkeys key [key ...]"
#define MIXING " [WEIGHTS weight [weight ...]] [AGGREGATE SUM | MIN | MAX]"

/* clang-format off */
static const struct command COMMANDS[] = {
    {"zunion", zunion, -3, COMMAND_READS, {.count_at = 1}, SOURCES MIXING " [WITHSCORES]",
     "Lists the members that are in any of the sorted sets."},
    {"zunionstore", zunionstore, -4, COMMAND_GROWS, {1, 1, 1, 2}, "destination " SOURCES MIXING,
     "Stores the union of sorted sets."},
    {"zinter", zinter, -3, COMMAND_READS, {.count_at = 1}, SOURCES MIXING " [WITHSCORES]",
     "Lists the members that are in all of the sorted sets."},
    {"zinterstore", zinterstore, -4, COMMAND_GROWS, {1, 1, 1, 2}, "destination " SOURCES MIXING,
     "Stores the intersection of sorted sets."},
    {"zintercard", zintercard, -3, COMMAND_READS, {.count_at = 1}, SOURCES " [LIMIT limit]",
     "Counts the members that are in all of the sorted sets."},
    {"zdiff", zdiff, -3, COMMAND_READS, {.count_at = 1}, SOURCES " [WITHSCORES]",
     "Lists the members of the first sorted set that are in no other."},
    {"zdiffstore", zdiffstore, -4, COMMAND_GROWS, {1, 1, 1, 2}, "destination " SOURCES,
     "Stores the difference of sorted sets."},
    {0},
};
/* clang-format on */

const struct command_family zset_combine_commands = {"sorted-set", "sortedset", COMMANDS};
