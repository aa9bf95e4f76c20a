#include "commands/blocking.h"

#include "base/clock.h"
#include "commands/dispatch.h"
#include "commands/pubsub.h"
#include "store/watch.h"
#include "table/depot.h"

#include <math.h>

/* A client's place in the line for one key. */
struct place {
    struct link link;
    struct waiting_line *line;
    struct client *client;
};

/* One allocation: the places, then the arguments, then their text. */
struct blocked {
    int64_t deadline_us; /* by the steady clock, or 0 */
    size_t timer_index;
    struct bytes *args;
    size_t count, size;
    struct command_stats *stats;
    enum value_type type;
    bool is_in_group;   /* it is an XREADGROUP */
    bool found_nothing; /* it was run again, and goes on waiting */
    size_t place_count;
    struct place places[];
};

/* The instance's timers are a binary heap, with the earliest deadline on top. */

static int64_t deadline_at(const struct instance *instance, size_t index)
{
    return instance->timers.items[index]->blocked->deadline_us;
}

static void put_timer(struct instance *instance, size_t index, struct client *client)
{
    instance->timers.items[index] = client;
    client->blocked->timer_index = index;
}

/* Fills the hole at `index` with the client, moving it up or down to where it belongs. */
static void settle_timer(struct instance *instance, size_t index, struct client *client)
{
    int64_t deadline_us = client->blocked->deadline_us;
    for (; index > 0 && deadline_at(instance, (index - 1) / 2) > deadline_us; index = (index - 1) / 2)
        put_timer(instance, index, instance->timers.items[(index - 1) / 2]);
    for (size_t child; (child = 2 * index + 1) < instance->timers.count; index = child) {
        child += child + 1 < instance->timers.count &&
                 deadline_at(instance, child + 1) < deadline_at(instance, child);
        if (deadline_at(instance, child) >= deadline_us)
            break;
        put_timer(instance, index, instance->timers.items[child]);
    }
    put_timer(instance, index, client);
}

static enum status check_timeout(struct call *call, long double timeout_ms)
{
    if (timeout_ms < 0)
        return reply_error(call->reply, "ERR timeout is negative");
    if (timeout_ms > (long double)(INT64_MAX - call->store->now_ms))
        return reply_error(call->reply, "ERR timeout is out of range");
    return STATUS_OK;
}

enum status call_timeout(struct call *call, size_t index, int64_t *timeout_ms)
{
    long double seconds;
    if (!bytes_to_long_double(call->args[index], &seconds))
        return reply_error(call->reply, "ERR timeout is not a float or out of range");
    long double rounded_ms = ceill(seconds * 1000);
    TRY(check_timeout(call, rounded_ms));
    *timeout_ms = (int64_t)rounded_ms;
    return STATUS_OK;
}

enum status call_timeout_ms(struct call *call, size_t index, int64_t *timeout_ms)
{
    if (!bytes_to_i64(call->args[index], timeout_ms))
        return reply_error(call->reply, "ERR timeout is not an integer or out of range");
    return check_timeout(call, (long double)*timeout_ms);
}

int64_t deadline_us_after(int64_t timeout_ms)
{
    return clock_steady_us() + MIN(timeout_ms, INT64_MAX / 2000) * 1000;
}

static struct blocked *keep_command(struct call *call, enum client_wait wait, size_t place_count,
                                    int64_t timeout_ms)
{
    size_t size = sizeof(struct blocked) + place_count * sizeof(struct place);
    for (size_t i = 0; i < call->count; i++)
        size += sizeof(struct bytes) + call->args[i].length;
    struct blocked *blocked = memory_allocate(size);
    *blocked = (struct blocked){.args = (struct bytes *)(blocked->places + place_count),
                                .count = call->count,
                                .size = size,
                                .stats = call->known->stats,
                                .place_count = place_count};
    char *text = (char *)(blocked->args + call->count);
    for (size_t i = 0; i < call->count; i++) {
        blocked->args[i] = (struct bytes){text, call->args[i].length};
        text = bytes_copy(text, call->args[i]);
    }

    call->client->blocked = blocked;
    call->client->wait = wait;
    if (timeout_ms > 0) {
        blocked->deadline_us = deadline_us_after(timeout_ms);
        VECTOR_PUSH(&call->instance->timers, call->client);
        settle_timer(call->instance, call->instance->timers.count - 1, call->client);
    }
    return blocked;
}

enum status call_block(struct call *call, struct key_range keys, enum value_type type, int64_t timeout_ms)
{
    struct client *client = call->client;
    if (!call->may_wait)
        return STATUS_OK;
    if (client->blocked) {
        client->blocked->found_nothing = true;
        return STATUS_NOT_YET;
    }

    struct blocked *blocked = keep_command(call, WAIT_KEYS, keys.count, timeout_ms);
    blocked->type = type;
    blocked->is_in_group = type == TYPE_STREAM && call->known->command.flags & COMMAND_WRITE;
    for (size_t i = 0; i < keys.count; i++) {
        struct place *place = &blocked->places[i];
        place->client = client;
        place->line = watch_hold_line(call->store, client->database, call->args[keys.first + i * keys.step]);
        chain_append(&place->line->waiters[type], &place->link);
        call->store->group_line_count += blocked->is_in_group && place->line->group_readers++ == 0;
    }
    instance_set_concern(call->instance, CONCERN_WAITERS, true);
    return STATUS_NOT_YET;
}

enum status call_await_sync(struct call *call, uint64_t position, int64_t timeout_ms)
{
    struct client *client = call->client;
    if (!call->may_wait)
        return STATUS_OK;
    if (!client->blocked)
        keep_command(call, WAIT_SYNC, 0, timeout_ms);
    client->wait_token = position;
    chain_include(&call->instance->waiting[WAIT_SYNC], &client->in_waiting);
    return STATUS_NOT_YET;
}

enum status call_yield(struct call *call)
{
    if (!call->client->blocked)
        keep_command(call, WAIT_TURN, 0, 0);
    chain_include(&call->instance->waiting[WAIT_TURN], &call->client->in_waiting);
    return STATUS_NOT_YET;
}

enum status call_yield_for_reads(struct call *call, uint64_t since)
{
    struct client *client = call->client;
    if (!client->blocked)
        keep_command(call, WAIT_COLD, 0, 0);
    client->wait = WAIT_COLD;
    client->cold = (struct cold_wait){since, call->store->depot->lanes[LANE_BULK].asked, LANE_BULK};
    chain_append(&call->instance->waiting[WAIT_COLD], &client->in_waiting);
    return STATUS_NOT_YET;
}

enum status call_await_job(struct call *call)
{
    keep_command(call, WAIT_JOB, 0, 0);
    chain_append(&call->instance->waiting[WAIT_JOB], &call->client->in_waiting);
    return STATUS_NOT_YET;
}

void blocking_cancel(struct instance *instance, struct client *client)
{
    struct blocked *blocked = client->blocked;
    if (!blocked)
        return;
    for (struct place *place = blocked->places; place < blocked->places + blocked->place_count; place++) {
        chain_remove(&place->line->waiters[blocked->type], &place->link);
        instance->store->group_line_count -= blocked->is_in_group && --place->line->group_readers == 0;
        watch_release_line(instance->store, place->line);
    }
    if (blocked->deadline_us) {
        struct client *last = instance->timers.items[--instance->timers.count];
        if (last != client)
            settle_timer(instance, blocked->timer_index, last);
    }
    memory_free(blocked);
    client->blocked = NULL;
    client_stop_waiting(instance, client);
    instance_set_concern(instance, CONCERN_WAITERS, instance->store->line_count > 0);
}

size_t blocking_memory(const struct client *client)
{
    return client->blocked ? client->blocked->size : 0;
}

/* Returns whether the command has ended. */
static bool run_again(const struct call *outer, struct client *client, bool may_wait)
{
    struct call call;
    call_prepare(&call, outer, client, client->blocked->args, client->blocked->count);
    call.may_wait = may_wait;
    bool ended = dispatch_again(&call, client->blocked->size);
    if (ended) {
        blocking_cancel(call.instance, client);
        client_has_output(call.instance, client, true);
        client_wake(call.instance, client);
    }
    return ended;
}

bool blocking_resume(const struct call *outer, struct client *client)
{
    return run_again(outer, client, true);
}

void blocking_interrupt(const struct call *outer, struct client *client, const char *error)
{
    struct instance *instance = outer->instance;
    if (!error && client->wait != WAIT_KEYS) {
        run_again(outer, client, false);
        return;
    }
    struct reply *reply = &client->connection.reply;
    size_t start = reply_length(reply);
    if (error) {
        reply_error(reply, "%s", error);
        instance_count_error(instance, reply, start);
        client->blocked->stats->failed++;
    } else {
        reply_null_array(reply);
    }
    client->blocked->stats->calls++;
    instance->counts.commands++;
    client_end_reply(client, start);
    blocking_cancel(instance, client);
    client_has_output(instance, client, false);
    client_wake(instance, client);
}

/* The first in line for what the key now holds, or NULL. */
static struct client *next_to_serve(struct store *store, const struct waiting_line *line)
{
    struct key key;
    store_resolve(store, line->database, waiting_line_key(line), &key);
    enum value_type type = store_find(store, &key);
    struct place *place = LINK_OWNER(line->waiters[type].first, struct place, link);
    store_end_group(store);
    return place && type != TYPE_STREAM ? place->client : NULL;
}

/* Each of those who wait for a stream has to look for itself, even once the key has gone. Returns whether all
 * could. */
static bool serve_stream_readers(const struct call *outer, struct waiting_line *line)
{
    for (struct link *link = line->waiters[TYPE_STREAM].first; link;) {
        struct client *client = LINK_OWNER(link, struct place, link)->client;
        while (link && LINK_OWNER(link, struct place, link)->client == client)
            link = link->next;
        client->blocked->found_nothing = false;
        bool has_looked = run_again(outer, client, true) || client->blocked->found_nothing;
        /* A reader may have come upon a key that had expired. */
        store_end_group(outer->store);
        if (!has_looked)
            return false;
    }
    return true;
}

/* False if the log is behind; the event loop calls again when it has advanced. */
static bool serve_line(const struct call *outer, struct waiting_line *line)
{
    for (struct client *client; (client = next_to_serve(outer->store, line));) {
        if (!run_again(outer, client, true))
            return false;
    }
    return serve_stream_readers(outer, line);
}

void blocking_serve(const struct call *outer)
{
    struct store *store = outer->store;
    /* A line stays first, and so is not stirred again by its own waiters, until it has been served. */
    for (bool served = true;
         served && store->stirred_lines.first && !(outer->instance->concerns & CONCERN_PAUSE);) {
        struct waiting_line *line = LINK_OWNER(store->stirred_lines.first, struct waiting_line, in_stirred);
        line->holders++;
        served = serve_line(outer, line);
        if (served)
            chain_remove(&store->stirred_lines, &line->in_stirred);
        watch_release_line(store, line);
        instance_set_concern(outer->instance, CONCERN_WAITERS, store->line_count > 0);
    }
    pubsub_notify(outer->instance, NULL);
}

void blocking_reroute(const struct call *outer)
{
    FOR_EACH_CLIENT (client, outer->instance) {
        if (client->wait == WAIT_KEYS)
            run_again(outer, client, true);
    }
}

void blocking_advance(const struct call *outer)
{
    struct instance *instance = outer->instance;
    if (instance->concerns & CONCERN_PAUSE && instance->pause_end_us <= clock_steady_us())
        instance_unpause(instance);
    blocking_serve(outer);

    for (struct link *link = instance->sync_progress ? instance->waiting[WAIT_SYNC].first : NULL, *next; link;
         link = next) {
        next = link->next;
        run_again(outer, LINK_OWNER(link, struct client, in_waiting), true);
    }
    instance->sync_progress = false;
    while (instance->timers.count > 0 && deadline_at(instance, 0) <= clock_steady_us())
        blocking_interrupt(outer, instance->timers.items[0], NULL);
}

void blocking_give_turn(const struct call *outer, int64_t slice_us)
{
    struct link *turn = chain_pop(&outer->instance->waiting[WAIT_TURN]);
    outer->instance->slice_us = slice_us;
    if (turn)
        run_again(outer, LINK_OWNER(turn, struct client, in_waiting), true);
}

int64_t blocking_next_us(const struct instance *instance)
{
    if (instance->waiting[WAIT_TURN].first || (instance->sync_progress && instance->waiting[WAIT_SYNC].first))
        return 0;
    int64_t next_us = instance->timers.count > 0 ? deadline_at(instance, 0) : INT64_MAX;
    return instance->concerns & CONCERN_PAUSE ? MIN(next_us, instance->pause_end_us) : next_us;
}
