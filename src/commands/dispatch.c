#include "commands/dispatch.h"

#include "base/clock.h"
#include "commands/blocking.h"
#include "commands/cold_gate.h"
#include "commands/overload.h"
#include "commands/pubsub.h"
#include "commands/script_gates.h"
#include "commands/touch.h"
#include "commands/tracking.h"
#include "commands/transaction.h"
#include "commands/transit.h"
#include "store/eviction.h"
#include "table/depot.h"

enum {
    LONG_REPLY_BYTES = 16 * 1024,
    SLOW_NS = 100 * 1000,
};

void stopwatch_lap(struct stopwatch *stopwatch)
{
    int64_t now_ns = clock_steady_ns();
    struct instance *instance = stopwatch->instance;
    if (stopwatch->first.known) {
        uint64_t duration_ns = (uint64_t)(now_ns - stopwatch->started_ns);
        stopwatch->first.known->stats->duration_ns += duration_ns;
        if (instance->settings.latency_tracking && stopwatch->ended)
            histogram_add(&stopwatch->first.known->stats->histogram, duration_ns, stopwatch->ended);
        if (UNLIKELY(instance->settings.latency_monitor_threshold))
            latency_note(instance,
                         stopwatch->first.known->command.flags & COMMAND_FAST ? LATENCY_FAST_COMMAND
                                                                              : LATENCY_COMMAND,
                         (int64_t)(duration_ns / 1000));
        /* A threshold of -1, which is none, becomes the largest. */
        if (UNLIKELY(duration_ns / 1000 >= (uint64_t)instance->settings.slowlog_log_slower_than) &&
            stopwatch->ended)
            slowlog_add(instance, stopwatch->first, stopwatch->ended, (int64_t)(duration_ns / 1000));
    }
    stopwatch->started_ns = now_ns;
    stopwatch->first.known = NULL;
    stopwatch->ended = 0;
}

/* Leaves the error as the only reply from `start` on, and counts it. */
static NEVER_INLINE void report_error(struct call *call, enum status status, size_t start)
{
    if (status != STATUS_REPLIED || call->reply->overflowed)
        call->reply->buffer.length = start;
    if (call->reply->overflowed) {
        /* EXEC answers for them all. */
        if (call->is_queued)
            return;
        call->reply->overflowed = false;
        buffer_shrink(&call->reply->buffer);
        status = STATUS_REPLY_TOO_LONG;
    }
    char name[COMMAND_NAME_SIZE];
    if (status == STATUS_BAD_SUBCOMMAND)
        reply_error(call->reply, "%s for '%.*s'. Try %s HELP.", status_message(status), SHOWN(call->args[1]),
                    command_shouted(call->known->parent->command.name, name));
    else if (status == STATUS_WRONG_ARITY)
        reply_error(call->reply, "ERR wrong number of arguments for '%s' command", call->known->stats->name);
    else if (status == STATUS_LOG_FAILED)
        reply_error(call->reply, "%s: %s", status_message(status), strerror(log_refusal(call->store->log)));
    else if (status == STATUS_COLD_FAILED)
        reply_error(call->reply, "%s: %s", status_message(status), call->store->depot->fault.message);
    else if (status != STATUS_REPLIED)
        reply_error(call->reply, "%s", status_message(status));
    instance_count_error(call->instance, call->reply, start);
}

static enum status refuse_unknown(struct call *call)
{
    /* A web page can make a browser send a request here, whose body would then be run. */
    if (call_is(call, 0, "post") || call_is(call, 0, "host:")) {
        notice(NOTICE_WARNING, "A client sent what looks like HTTP, and was disconnected.");
        client_kill(call->instance, call->client);
    }
    struct buffer shown = {0};
    for (size_t i = 1; i < call->count && shown.length < 128; i++)
        buffer_printf(&shown, "'%.*s' ", BYTES_ARGS(bytes_head(call->args[i], 128 - shown.length)));
    reply_error(call->reply, "ERR unknown command '%.*s', with args beginning with: %.*s",
                SHOWN(call->args[0]), BYTES_ARGS(buffer_bytes(&shown)));
    buffer_free(&shown);
    return STATUS_REPLIED;
}

/* Whether the request may run, or be queued. */
static ALWAYS_INLINE enum status check(struct call *call)
{
    const struct known_command *known = call->known;
    if (UNLIKELY(!known))
        return refuse_unknown(call);
    if (UNLIKELY(known->subcommand_count > 0 && call->count > 1)) {
        char name[COMMAND_NAME_SIZE];
        return reply_error(call->reply, "ERR unknown subcommand '%.*s'. Try %s HELP.", SHOWN(call->args[1]),
                           command_shouted(known->command.name, name));
    }
    if (UNLIKELY(!command_takes(&known->command, call->count)))
        return STATUS_WRONG_ARITY;

    unsigned flags = known->command.flags;
    if (UNLIKELY(known->traits.is_watched | call->client->is_checked))
        TRY(access_admit(call));
    if (UNLIKELY(call->client->transaction.open) && flags & COMMAND_NO_MULTI)
        return reply_error(call->reply, "ERR Command not allowed inside a transaction");
    if (UNLIKELY(call->instance->loading) && !(flags & COMMAND_LOADING))
        return STATUS_LOADING;
    return STATUS_OK;
}

static NEVER_INLINE void reject(struct call *call, enum status status, size_t start)
{
    report_error(call, status, start);
    call->client->resumed = false;
    if (call->known)
        call->known->stats->rejected++;
    if (call->client->transaction.open)
        transaction_refuse(call, start);
}

/* Whether the command may write at all. Making room for it may evict, so call this between groups. */
static ALWAYS_INLINE enum status pass_gates(struct call *call)
{
    TRY(call->instance->write_gate);
    if (UNLIKELY(capacity_is_exceeded(&call->store->capacity)) &&
        (call->known->command.flags | transaction_flags_to_run(call)) & COMMAND_DENYOOM)
        return eviction_make_room(call->store);
    return STATUS_OK;
}

enum status dispatch_admit(struct call *call, size_t size)
{
    TRY(pass_gates(call));
    /* Once for the value, and once for its record. */
    if (UNLIKELY(!memory_can_take(2 * size)) && !(call->client->modes & MODE_UPSTREAM))
        return STATUS_NO_ROOM;
    TRY(log_admit(call->store->log, size + size / 8));
    call->store->writing = true;
    return STATUS_OK;
}

/* Returns false if the command waits. */
static ALWAYS_INLINE bool run(struct call *call, bool careful)
{
    size_t start = reply_length(call->reply);
    struct command_stats *stats = call->known->stats;
    call->reply->limit_bytes = call->client->no_evict ? SIZE_MAX : call->instance->client_bytes_limit;
    enum status status = careful && call->instance->concerns & CONCERN_COLD
                             ? cold_gate_handle(call)
                             : call->known->command.handler(call);
    call->reply->limit_bytes = 0;
    if (UNLIKELY(status != STATUS_OK || call->reply->overflowed)) {
        if (status == STATUS_NOT_YET && call->may_wait) {
            call->reply->overflowed = false;
            return false;
        }
        report_error(call, status, start);
        stats->failed++;
    }
    if (careful && call->instance->concerns & CONCERN_TRACKING)
        tracking_follow(call);
    stats->calls++;
    call->instance->counts.commands++;
    return true;
}

static bool run_timed(struct call *call)
{
    struct stopwatch stopwatch = {call->instance, clock_steady_ns(), trace_of(call)};
    bool ended = run(call, true);
    stopwatch.ended = ended;
    stopwatch_lap(&stopwatch);
    return ended;
}

/* Within a transaction or a script. */
static void run_inside(struct call *call)
{
    if (call->instance->concerns & CONCERN_USE)
        touch_keys_of(call);
    run_timed(call);
    if (call->instance->monitors.first)
        monitors_feed(call->instance, trace_of(call));
    pubsub_notify(call->instance, call->client);
}

void dispatch_queued(struct call *call, bool lacks_memory)
{
    coder_release(&call->store->coder);
    /* Rights may have changed since it was queued. What a primary has done needs none. */
    size_t start = reply_length(call->reply);
    if (UNLIKELY(call->known->traits.is_watched | call->client->is_checked) &&
        !(call->client->modes & MODE_UPSTREAM) && access_admit(call) != STATUS_OK)
        reject(call, STATUS_REPLIED, start);
    else if (UNLIKELY(lacks_memory) && call_flags(call) & COMMAND_WRITE)
        reject(call, STATUS_NO_ROOM, start);
    else
        run_inside(call);
}

void dispatch_scripted(struct call *call)
{
    coder_release(&call->store->coder);
    enum status status = script_check_command(call);
    if (status == STATUS_OK)
        status = check(call);
    if (status == STATUS_OK)
        status = script_check_state(call);
    if (UNLIKELY(status != STATUS_OK))
        reject(call, status, 0);
    else if (LIKELY(!call->instance->concerns && call->known->command.flags & (COMMAND_FAST | COMMAND_BRIEF)))
        run(call, false);
    else
        run_inside(call);
}

void call_prepare(struct call *call, const struct call *outer, struct client *client,
                  const struct bytes args[], size_t count)
{
    memset(call, 0, offsetof(struct call, chunks));
    call->args = args;
    call->count = count;
    call->store = outer->store;
    call->reply = &client->connection.reply;
    call->client = client;
    call->known = registry_lookup(outer->registry, args, count);
    call->instance = outer->instance;
    call->registry = outer->registry;
    call->ready_range.step = 1;
}

bool dispatch_again(struct call *call, size_t size)
{
    size_t start = reply_length(call->reply);
    /* Another engine may have started it. */
    if (!call->known) {
        refuse_unknown(call);
        return true;
    }
    if (call->instance->concerns & CONCERN_TRANSIT && call->client->wait == WAIT_KEYS && transit_holds(call))
        return false;
    bool writes = call->known->command.flags & COMMAND_WRITE;
    enum status status = call->client->wait == WAIT_KEYS ? access_vet(call) : STATUS_OK;
    if (status == STATUS_OK && call->instance->concerns & CONCERN_ROUTES && call->client->wait == WAIT_KEYS)
        status = route_check(call);
    if (status == STATUS_OK && writes)
        status = dispatch_admit(call, size);
    if (status == STATUS_NOT_YET)
        return false;
    bool ended = true;
    if (status == STATUS_OK)
        ended = run_timed(call);
    else
        reject(call, status, start);
    /* One that does not write may be run by CLIENT UNBLOCK, in the middle of a transaction's group. */
    if (writes) {
        call->store->writing = false;
        store_end_group(call->store);
    }
    if (ended)
        client_end_reply(call->client, start);
    return ended;
}

/* Returns whether the command has left the input. */
static NEVER_INLINE bool park(struct call *call, enum client_wait wait)
{
    struct client *client = call->client;
    if (!client->blocked) {
        client->wait = wait;
        client->was_admitted = call->known->traits.is_watched;
        chain_append(&call->instance->waiting[wait], &client->in_waiting);
        return false;
    }
    client->resumed = false;
    if (client_is_blocked(client) && client->connection.hung_up)
        client_close_soon(call->instance, client);
    return true;
}

/* What a subscriber, a monitor or a replica may not send, and what a replica may not serve. */
static enum status check_modes(struct call *call)
{
    unsigned flags = call->known->command.flags;
    if (call->instance->concerns & CONCERN_BUSY && !(flags & COMMAND_ALLOW_BUSY))
        return script_reply_busy(call);
    if (call->client->modes & MODE_SPARE)
        TRY(overload_check_spare(call));
    if (client_only_listens(call->client) && !(flags & COMMAND_WHILE_SUBSCRIBED))
        return reply_error(call->reply,
                           "ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / "
                           "RESET are allowed in this context",
                           call->known->stats->name);
    if ((call->client->modes & MODE_MONITOR &&
         flags & (COMMAND_WRITE | COMMAND_READONLY | COMMAND_PUBLISHES | COMMAND_SCRIPT)) ||
        (call->client->modes & MODE_REPLICA && !(flags & COMMAND_FROM_REPLICA)))
        return reply_error(call->reply, "ERR Replica can't interact with the keyspace");
    return call->instance->concerns & CONCERN_STALE && !(flags & COMMAND_STALE) ? STATUS_PRIMARY_DOWN
                                                                                : STATUS_OK;
}

static bool is_paused(const struct call *call)
{
    if (call->instance->concerns & CONCERN_TRANSIT && transit_holds(call))
        return true;
    return call->instance->concerns & CONCERN_PAUSE && !(call->client->modes & MODE_REPLICA) &&
           (call->instance->pauses_reads ||
            (call_flags(call) | transaction_flags_to_run(call)) & (COMMAND_WRITE | COMMAND_PUBLISHES));
}

/* What follows a command, whose reply began at `start`. */
static NEVER_INLINE void follow_up(struct call *call, size_t start, struct stopwatch *stopwatch)
{
    if (call->client->wait == WAIT_NONE)
        client_end_reply(call->client, start);
    if (call->instance->concerns & CONCERN_BUSY)
        return;
    if (call->store->stirred_lines.first || call->store->events.length > 0) {
        stopwatch_lap(stopwatch);
        blocking_serve(call);
        stopwatch_lap(stopwatch);
    }
}

/* The store's clock is set once for a window of requests, and again after one that was slow. */
static void lap_and_keep_time(struct stopwatch *stopwatch, struct store *store)
{
    int64_t started_ns = stopwatch->started_ns;
    stopwatch_lap(stopwatch);
    if (stopwatch->started_ns - started_ns >= SLOW_NS)
        store_set_time(store, clock_unix_ms());
}

/* Runs a command that has been admitted. */
static ALWAYS_INLINE bool run_request(struct call *call, size_t start, struct stopwatch *stopwatch,
                                      bool careful)
{
    struct client *client = call->client;
    bool is_brief = call->known->command.flags & (COMMAND_FAST | COMMAND_BRIEF) &&
                    !(careful && call->instance->concerns & CONCERN_EXACT_TIMES);
    if (stopwatch->first.known != call->known) {
        if (stopwatch->first.known)
            stopwatch_lap(stopwatch);
        stopwatch->first = trace_of(call);
    }
    client->last_command = call->known->stats;
    if (careful && call->instance->concerns & CONCERN_USE)
        touch_keys_of(call);
    bool ended = run(call, careful);
    stopwatch->ended += ended;
    call->store->writing = false;
    store_end_group(call->store);
    if (UNLIKELY(reply_length(call->reply) - start > LONG_REPLY_BYTES) && is_brief) {
        /* The time of the run is this one's. */
        stopwatch->first = trace_of(call);
        stopwatch->ended = ended;
        lap_and_keep_time(stopwatch, call->store);
    } else if (!is_brief) {
        lap_and_keep_time(stopwatch, call->store);
        /* No brief command sets a mode or raises a concern that bears on its own reply. */
        if (!careful && ended)
            follow_up(call, start, stopwatch);
    }
    if (careful && call->instance->monitors.first && (ended || client->blocked))
        monitors_feed(call->instance, trace_of(call));
    client->resumed = !ended;
    return ended || park(call, careful && client_awaits_cold(call->store, client) ? WAIT_COLD : WAIT_RETRY);
}

/* Compiled twice, so that what is seldom in use costs the other commands nothing. */
static ALWAYS_INLINE bool dispatch(struct call *call, size_t size, struct stopwatch *stopwatch, bool careful)
{
    size_t start = reply_length(call->reply);
    enum status status = check(call);
    if (careful && status == STATUS_OK)
        status = check_modes(call);
    if (careful && status == STATUS_OK && call->instance->concerns & CONCERN_DELAY &&
        overload_is_late(call->instance, call->client, stopwatch->started_ns) && overload_may_shed(call)) {
        overload_shed(call);
        status = STATUS_REPLIED;
    }
    if (careful && status == STATUS_OK && is_paused(call))
        return park(call, WAIT_PAUSE);
    if (careful && call->instance->concerns & CONCERN_ROUTES && status == STATUS_OK)
        status = route_check(call);
    unsigned flags = status == STATUS_OK ? call->known->command.flags : 0;
    if (UNLIKELY(call->client->transaction.open) && status == STATUS_OK && !(flags & COMMAND_IMMEDIATE)) {
        enum status gate = flags & COMMAND_WRITE ? pass_gates(call) : STATUS_OK;
        if (gate == STATUS_OK || gate == STATUS_NOT_YET)
            transaction_queue(call);
        else
            reject(call, gate, start);
        return true;
    }
    if (careful && call->instance->concerns & CONCERN_COLD && status == STATUS_OK &&
        (status = cold_gate(call)) == STATUS_NOT_YET)
        return park(call, WAIT_COLD);
    if (flags & COMMAND_WRITE && (!careful || status == STATUS_OK))
        status = dispatch_admit(call, size);
    if (UNLIKELY(status == STATUS_NOT_YET))
        return park(call, WAIT_RETRY);
    if (UNLIKELY(status != STATUS_OK)) {
        reject(call, status, start);
        return true;
    }
    return run_request(call, start, stopwatch, careful);
}

static NEVER_INLINE bool dispatch_carefully(struct call *call, size_t size, struct stopwatch *stopwatch)
{
    size_t start = reply_length(call->reply);
    bool taken = dispatch(call, size, stopwatch, true);
    follow_up(call, start, stopwatch);
    return taken;
}

bool dispatch_request(struct call *call, size_t size, struct stopwatch *stopwatch)
{
    if (UNLIKELY(call->instance->concerns | call->client->modes))
        return dispatch_carefully(call, size, stopwatch);
    return dispatch(call, size, stopwatch, false);
}
