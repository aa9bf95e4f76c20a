/* SORT copies out a collection's elements, weighs them, orders those that LIMIT asks for, and then looks up
 * what is to be told or stored for each. */
#include "commands/cold_gate.h"
#include "commands/families.h"
#include "commands/sort_lookup.h"
#include "store/cold.h"
#include "store/list.h"
#include "store/set.h"
#include "store/zset.h"
#include "types/value.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

struct sort {
    struct call *call;

    struct lookup by;
    VECTOR(struct lookup) gets;
    int64_t offset, limit; /* a negative limit is none */
    bool descending, alphabetic;
    bool keeps_order;   /* that of the collection */
    size_t destination; /* the argument that names it, or 0 */

    struct ranking ranking;
    size_t start, end; /* the places in it that are wanted */
    struct buffer number_text;
    struct entry *result; /* the list for STORE */
    size_t result_bytes;
};

static enum status parse_options(struct sort *sort, bool may_store)
{
    struct call *call = sort->call;
    for (size_t i = 2; i < call->count; i++) {
        size_t following = call->count - i - 1;
        if (call_is(call, i, "asc") || call_is(call, i, "desc")) {
            sort->descending = call_is(call, i, "desc");
        } else if (call_is(call, i, "alpha")) {
            sort->alphabetic = true;
        } else if (following >= 2 && call_is(call, i, "limit")) {
            TRY(call_integer(call, ++i, &sort->offset));
            TRY(call_integer(call, ++i, &sort->limit));
        } else if (following >= 1 && call_is(call, i, "by")) {
            sort->by = lookup_parse(call->args[++i]);
            sort->keeps_order |= sort->by.kind == LOOKUP_NOTHING || sort->by.kind == LOOKUP_ELEMENT;
        } else if (following >= 1 && call_is(call, i, "get")) {
            i++;
            VECTOR_PUSH(&sort->gets, lookup_parse(call->args[i]));
        } else if (following >= 1 && call_is(call, i, "store") && may_store) {
            sort->destination = ++i;
        } else {
            return STATUS_SYNTAX;
        }
    }
    /* The keys that a pattern names may be anywhere. */
    for (size_t i = 0; call->instance->routes.clustered && i <= sort->gets.count; i++) {
        if ((i == 0 ? sort->by : sort->gets.items[i - 1]).kind >= LOOKUP_STRING)
            return reply_error(call->reply, "ERR %s option of SORT denied in Cluster mode.",
                               i == 0 ? "BY" : "GET");
    }
    if (sort->gets.count == 0)
        VECTOR_PUSH(&sort->gets, (struct lookup){LOOKUP_ELEMENT});
    return STATUS_OK;
}

static enum status read_length(struct store *store, struct key *key, size_t *length)
{
    switch (store_read(store, key)) {
    case TYPE_NONE:
    case TYPE_LIST:
        *length = store_list_length(key);
        return STATUS_OK;
    case TYPE_SET:
        *length = store_set_length(key);
        return STATUS_OK;
    case TYPE_ZSET:
        *length = zset_length(store_zset(key));
        return STATUS_OK;
    default:
        return STATUS_WRONG_TYPE;
    }
}

static void add_element(struct ranking *ranking, struct scalar element)
{
    char room[INTEGER_TEXT_SIZE];
    ranking_add(ranking, scalar_bytes(element, room));
}

static void copy_from_list(struct ranking *ranking, const struct key *key, size_t start, size_t end)
{
    struct scalar members[STORE_STEP_MEMBERS];
    for (size_t count; start < end; start += count) {
        count = MIN(end - start, COUNT_OF(members));
        store_list_read(key, start, count, members);
        for (size_t i = 0; i < count; i++)
            add_element(ranking, members[i]);
    }
}

static void copy_from_set(struct ranking *ranking, const struct key *key, size_t start, size_t end)
{
    struct scalar members[SET_STEP_MEMBERS];
    struct cursor cursor = {0};
    for (size_t place = 0; place < end;) {
        size_t count = store_set_next(key, &cursor, COUNT_OF(members), members);
        for (size_t i = 0; i < count; i++, place++) {
            if (place >= start && place < end)
                add_element(ranking, members[i]);
        }
    }
}

static void add_zset_item(void *ranking, struct zset_item item)
{
    add_element(ranking, scalar_of_member(item.member));
}

/* The elements from `start` up to `end` in the collection's own order. */
static void copy_elements(struct ranking *ranking, const struct key *key, size_t start, size_t end)
{
    VECTOR_RESERVE(&ranking->items, end - start);
    if (key->type == TYPE_LIST)
        copy_from_list(ranking, key, start, end);
    else if (key->type == TYPE_SET)
        copy_from_set(ranking, key, start, end);
    else if (key->type == TYPE_ZSET)
        zset_visit(store_zset(key), start, end - start, false, add_zset_item, ranking);
}

/* Laxer than other commands, as in Redis: space may lead, a NUL ends the text, and an empty one is zero. */
static bool parse_weight(struct scalar value, struct buffer *copy, double *weight)
{
    int64_t integer;
    if (scalar_to_i64(value, &integer)) {
        *weight = (double)integer;
        return true;
    }
    char *text = buffer_reserve(copy, value.length + 1), *end;
    *bytes_copy(text, (struct bytes){value.data, value.length}) = '\0';
    errno = 0;
    *weight = strtod(text, &end);
    return *end == '\0' && errno != ERANGE && !isnan(*weight);
}

static enum status weigh_by_number(void *context, struct ranked *item, const struct scalar *value)
{
    struct sort *sort = context;
    double weight = 0;
    if (value && !parse_weight(*value, &sort->number_text, &weight))
        return reply_error(sort->call->reply, "ERR One or more scores can't be converted into double");
    ranking_weigh_by_number(item, weight);
    return STATUS_OK;
}

static enum status weigh_by_text(void *context, struct ranked *item, const struct scalar *value)
{
    struct sort *sort = context;
    char room[INTEGER_TEXT_SIZE];
    if (sort->by.kind == LOOKUP_ELEMENT)
        ranking_weigh_by_element(&sort->ranking, item);
    else if (value)
        ranking_weigh_by_text(&sort->ranking, item, scalar_bytes(*value, room));
    /* Each of many equal elements has its own copy of their weight. */
    return !value || sort->by.kind == LOOKUP_ELEMENT || memory_can_take(sort->ranking.texts.length)
               ? STATUS_OK
               : STATUS_NO_ROOM;
}

/* Sets `start` and `end` to what LIMIT asks for, as places in rising order. */
static void apply_limit(struct sort *sort, size_t length)
{
    size_t skipped = MIN((size_t)MAX(sort->offset, 0), length);
    size_t count = sort->limit < 0 ? length - skipped : MIN((size_t)sort->limit, length - skipped);
    sort->start = sort->descending ? length - skipped - count : skipped;
    sort->end = sort->start + count;
}

/* A set's own order is up to chance: there is no point in reversing it, and it is not fit to be stored or
 * given to a script. */
static void allow_for_set(struct sort *sort)
{
    if (sort->destination || sort->call->in_script) {
        sort->keeps_order = false;
        sort->alphabetic = true;
        sort->by.kind = LOOKUP_ELEMENT;
    } else {
        sort->descending = false;
    }
}

static enum status rank_elements(struct sort *sort)
{
    struct call *call = sort->call;
    struct key *key = call_key(call, 1);
    size_t length;
    TRY(read_length(call->store, key, &length));
    if (sort->keeps_order && key->type == TYPE_SET)
        allow_for_set(sort);
    apply_limit(sort, length);

    if (sort->keeps_order) {
        copy_elements(&sort->ranking, key, sort->start, sort->end);
        sort->start = 0;
        sort->end = sort->ranking.items.count;
    } else {
        copy_elements(&sort->ranking, key, 0, length);
        TRY(lookup_each(call, (struct lookup_run){&sort->by, 1, &sort->ranking, 0, length},
                        sort->alphabetic ? weigh_by_text : weigh_by_number, sort));
        ranking_sort(&sort->ranking, sort->start, sort->end, &call->store->random_state);
    }
    if (sort->descending)
        ranking_reverse(&sort->ranking, sort->start, sort->end);
    return STATUS_OK;
}

static enum status tell_value(void *context, struct ranked *item, const struct scalar *value)
{
    (void)item;
    struct reply *reply = ((struct sort *)context)->call->reply;
    return value ? reply_scalar(reply, *value) : reply_null(reply);
}

static enum status keep_value(void *context, struct ranked *item, const struct scalar *value)
{
    (void)item;
    char room[INTEGER_TEXT_SIZE];
    struct bytes text = value ? scalar_bytes(*value, room) : BYTES("");
    struct sort *sort = context;
    list_push(&sort->result, LIST_RIGHT, text);
    /* Each GET makes it longer by the whole collection, and it has yet to be logged. */
    sort->result_bytes += text.length + 1;
    return memory_can_take(2 * sort->result_bytes) ? STATUS_OK : STATUS_NO_ROOM;
}

static enum status deliver(struct sort *sort)
{
    struct call *call = sort->call;
    struct lookup_run run = {sort->gets.items, sort->gets.count, &sort->ranking, sort->start, sort->end};
    size_t count = (sort->end - sort->start) * sort->gets.count;
    if (!sort->destination) {
        reply_array(call->reply, count);
        return lookup_each(call, run, tell_value, sort);
    }
    TRY(store_reach(call->store, call_key(call, sort->destination), 1,
                    call_may_await_cold(call, COLD_FEW_ROUNDS)));
    sort->result = list_create(call->args[sort->destination]);
    enum status status = lookup_each(call, run, keep_value, sort);
    while (status != STATUS_OK && value_free_some(sort->result))
        ;
    TRY(status);
    store_list_replace(call->store, call_key(call, sort->destination), sort->result, EVENT_SORTSTORE);
    return reply_integer(call->reply, (int64_t)count);
}

static enum status run_stages(struct sort *sort, bool may_store)
{
    TRY(parse_options(sort, may_store));
    TRY(rank_elements(sort));
    return deliver(sort);
}

static enum status answer(struct call *call, bool may_store)
{
    struct sort sort = {call, .by = {LOOKUP_ELEMENT}, .limit = -1};
    size_t start = reply_length(call->reply);
    enum status status = run_stages(&sort, may_store);
    if (status == STATUS_NOT_YET)
        call->reply->buffer.length = start;
    VECTOR_FREE(&sort.gets);
    ranking_free(&sort.ranking);
    buffer_free(&sort.number_text);
    return status;
}

static enum status sort_or_store(struct call *call)
{
    return answer(call, true);
}

static enum status sort_read_only(struct call *call)
{
    return answer(call, false);
}

#define SORT_USAGE "key [BY pattern] [LIMIT offset count] [GET pattern ...] [ASC|DESC] [ALPHA]"

static const struct command COMMANDS[] = {
    {"sort", sort_or_store, -2, COMMAND_GROWS | COMMAND_DANGEROUS, ONE_KEY, SORT_USAGE " [STORE destination]",
     "Orders a list, set or sorted set, and tells or stores its elements or the values that they name."},
    {"sort_ro", sort_read_only, -2, COMMAND_READS | COMMAND_DANGEROUS, ONE_KEY, SORT_USAGE,
     "The same as SORT, without STORE."},
    {0},
};

const struct command_family sort_commands = {"generic", NULL, COMMANDS};
