#include "commands/cold_gate.h"

#include "commands/dispatch.h"
#include "commands/transaction.h"
#include "store/cold.h"

enum {
    /* A command with more arguments, or a transaction with more bytes, would hold up the quick lane. */
    QUICK_ARGUMENTS = 512,
    QUICK_TRANSACTION_BYTES = 8 * 1024,
};

/* One round of asking for a command's keys. */
struct reach {
    enum read_lane lane;
    bool pins;
    size_t room;    /* for how many more reads the cache can keep until the next round */
    size_t reached; /* keys, before it ran out of that */
    bool waits, failed;
};

static void reach_range(struct call *call, struct key_range range, struct reach *reach)
{
    for (size_t i = 0; i < range.count && reach->room > 0; i++, reach->reached++) {
        struct key *key = call_key(call, range.first + i * range.step);
        if (store_is_surely_hot(call->store, key))
            continue;
        enum status status = store_reach_in(call->store, key, reach->lane);
        if (status == STATUS_OK && reach->pins)
            store_pin(call->store, key);
        reach->room -= status == STATUS_NOT_YET;
        reach->waits |= status == STATUS_NOT_YET;
        reach->failed |= status == STATUS_COLD_FAILED;
    }
}

static void reach_command(struct call *call, struct reach *reach)
{
    const struct command *command = &call->known->command;
    reach_range(call, key_spec_range(command->keys, call->count), reach);
    if (command->keys.count_at)
        reach_range(call, command_counted_keys(command, call->args, call->count), reach);
}

/* A command whose rows cannot be read fails in its turn, as for any other error. */
static void reach_transaction(const struct call *outer, struct reach *reach)
{
    const struct transaction *transaction = &outer->client->transaction;
    struct call call;
    bytes_vector arguments = {0};
    const char *at = transaction->commands.data;
    for (size_t i = 0; i < transaction->count && reach->room > 0; i++) {
        transaction_read_command(&at, &arguments);
        call_prepare(&call, outer, outer->client, arguments.items, arguments.count);
        if (call.known && command_takes(&call.known->command, call.count))
            reach_command(&call, reach);
    }
    VECTOR_FREE(&arguments);
    reach->failed = false;
}

static enum status reach_range_now(struct call *call, struct key_range range)
{
    for (size_t done = 0, count; done < range.count; done += count) {
        count = MIN(range.count - done, CALL_KEY_CHUNK);
        struct key_range part = {range.first + done * range.step, count, range.step};
        struct reach reach;
        do {
            reach = (struct reach){LANE_SPOT, range.count > STORE_PREFETCH_KEYS, SIZE_MAX};
            reach_range(call, part, &reach);
            if (reach.waits)
                depot_read_now(call->store->depot);
        } while (reach.waits);
        if (reach.failed)
            return STATUS_COLD_FAILED;
    }
    return STATUS_OK;
}

static enum status reach_now(struct call *call)
{
    const struct command *command = &call->known->command;
    TRY(reach_range_now(call, key_spec_range(command->keys, call->count)));
    return reach_range_now(call, command_counted_keys(command, call->args, call->count));
}

static void begin_wait(struct call *call, uint64_t since, enum read_lane lane)
{
    struct cold_wait *wait = &call->client->cold;
    wait->since = since;
    wait->lane = lane;
    wait->ticket = call->store->depot->lanes[lane].asked;
    wait->rounds++;
}

/* A command with more rows than the cache can keep takes them a part at a time, and pins each part. A round
 * that gets further than any before does not count. */
static NEVER_INLINE enum status reach_later(struct call *call)
{
    struct cold_wait *wait = &call->client->cold;
    const struct depot *depot = call->store->depot;
    uint64_t since = depot->clock;
    bool runs_queue = transaction_flags_to_run(call) != 0,
         is_large = runs_queue ? call->client->transaction.commands.length > QUICK_TRANSACTION_BYTES
                               : call->count > QUICK_ARGUMENTS;
    struct reach reach = {is_large ? LANE_BULK : LANE_QUICK, wait->farthest > 0 || wait->rounds > 1,
                          is_large || wait->rounds > 0 ? depot_room_for_reads(depot) : QUICK_ARGUMENTS};
    if (runs_queue)
        reach_transaction(call, &reach);
    else
        reach_command(call, &reach);
    if (reach.failed || !reach.waits)
        return reach.failed ? STATUS_COLD_FAILED : STATUS_OK;

    begin_wait(call, since, reach.lane);
    if (reach.room == 0 && reach.reached > wait->farthest) {
        wait->farthest = reach.reached;
        wait->rounds--;
    }
    return STATUS_NOT_YET;
}

enum status cold_gate(struct call *call)
{
    const struct key_spec *spec = &call->known->command.keys;
    if (spec->last == 1 && !spec->count_at && call->count > 1 &&
        store_is_surely_hot(call->store, call_key(call, 1)))
        return STATUS_OK;
    enum status status = call_may_await_cold(call, COLD_FEW_ROUNDS) ? reach_later(call) : reach_now(call);
    if (status == STATUS_COLD_FAILED)
        call->client->cold = (struct cold_wait){0};
    return status;
}

enum status cold_gate_handle(struct call *call)
{
    if (!call->may_wait)
        TRY(reach_now(call));
    struct depot *depot = call->store->depot;
    uint64_t since = depot->clock;
    depot->faulted = depot->deferred = false;
    enum status status = call->known->command.handler(call);
    if (status == STATUS_NOT_YET && depot->deferred)
        begin_wait(call, since, LANE_BULK);
    else if (status != STATUS_NOT_YET)
        call->client->cold = (struct cold_wait){0};
    /* A read that met a damaged row without reaching for it must not tell that the row is missing. */
    bool misled = status == STATUS_OK && depot->faulted && call->known->command.flags & COMMAND_READONLY;
    return misled ? STATUS_COLD_FAILED : status;
}

bool client_awaits_cold(const struct store *store, const struct client *client)
{
    return store->depot->lanes[client->cold.lane].done < client->cold.ticket;
}

void cold_gate_wake(struct instance *instance)
{
    for (struct link *link = instance->waiting[WAIT_COLD].first, *next; link; link = next) {
        struct client *client = LINK_OWNER(link, struct client, in_waiting);
        next = link->next;
        if (!client_awaits_cold(instance->store, client))
            client_wake(instance, client);
    }
}

void cold_gate_trim(struct instance *instance)
{
    const struct client *first = LINK_OWNER(instance->waiting[WAIT_COLD].first, struct client, in_waiting);
    instance->store->depot->needed_from = first ? first->cold.since : UINT64_MAX;
    depot_trim(instance->store->depot);
}
