#include "commands/instance.h"

#include "commands/blocking.h"
#include "commands/inquiry.h"
#include "commands/listing.h"
#include "commands/overload.h"
#include "commands/pubsub.h"
#include "commands/trace.h"
#include "commands/tracking.h"
#include "commands/transaction.h"
#include "repl/replicas.h"
#include "store/eviction.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_ERROR_CODES = 128,
    /* A run of brief commands hardly ever takes this long. With a lower threshold, each is timed by itself.
     */
    EXACT_TIMES_BELOW_US = 5000,
};

struct client *client_create(struct instance *instance, int fd)
{
    struct client *client = memory_allocate_zeroed(sizeof *client);
    client->connection.fd = fd;
    client->starved = true;
    client->id = ++instance->client_ids;
    client->created_ms = client->active_ms = instance->store->now_ms;
    client_reset(instance, client);
    chain_append(&instance->clients, &client->in_all);
    return client;
}

void client_reset(struct instance *instance, struct client *client)
{
    transaction_end(instance->store, &client->transaction);
    pubsub_forget(instance, client);
    tracking_stop(instance, client);
    chain_exclude(&instance->monitors, &client->in_monitors);
    instance_set_concern(instance, CONCERN_MONITORS, instance->monitors.first);
    client->modes &= MODE_SPARE;
    client->no_evict = client->no_touch = client->reads_stale = false;
    client->database = 0;
    client->connection.reply.resp3 = false;
    access_log_out(instance, client);
    memory_free(client->name);
    client->name = NULL;
}

void discard_output(struct store *store, struct output_parts *parts)
{
    for (char *bytes; (bytes = output_parts_pop(parts));)
        store_discard(store, bytes);
}

void client_free(struct instance *instance, struct client *client)
{
    if (client->replica)
        client->replica->connection = NULL;
    if (client->holder)
        *client->holder = NULL;
    if (instance->upstream == client) {
        instance->upstream_fault = tls_fault(client->connection.tls);
        instance->upstream = NULL;
    }
    if (instance->exportee == client)
        instance->exportee = NULL;
    listing_end(instance->store, client);
    inquiry_end(instance->store, client);
    tracking_break_redirects(instance, client);
    blocking_cancel(instance, client);
    client_stop_waiting(instance, client);
    client_reset(instance, client);
    chain_remove(&instance->clients, &client->in_all);
    chain_exclude(&instance->ready, &client->in_ready);
    chain_exclude(&instance->sending, &client->in_sending);
    chain_exclude(&instance->held, &client->in_held);
    chain_exclude(&instance->spares, &client->in_spares);
    instance->client_bytes -= client->counted_bytes;
    buffer_free(&client->own_pushes.buffer);
    discard_output(instance->store, &client->connection.parts);
    connection_close(&client->connection);
    memory_free(client->library_name);
    memory_free(client->library_version);
    memory_free(client);
}

void client_has_output(struct instance *instance, struct client *client, bool tells_of_change)
{
    const struct log *log = instance->store->log;
    /* What a failed log has not taken may never settle, and reads are to go on. */
    if (tells_of_change && log && !log_error(log) && !instance->replicas_stalled)
        client->connection.awaited = log_end(log);
    chain_include(&instance->sending, &client->in_sending);
}

void client_check_output_limit(struct instance *instance, struct client *client)
{
    /* The stream is read from disk only as fast as it is taken. */
    if (client->modes & (MODE_REPLICA | MODE_UPSTREAM))
        return;
    /* A monitor, like a subscriber, is sent what it does not ask for, so nothing else would bound its output.
     */
    enum client_class class = client->modes & MODE_MONITOR ? CLIENT_PUBSUB : client_class(client);
    const struct output_limit *limit = &instance->settings.client_output_buffer_limit[class];
    int64_t unsent = (int64_t)(connection_unsent(&client->connection) + reply_length(&client->own_pushes));
    int64_t now_ms = instance->store->now_ms;
    if (!limit->soft_bytes || unsent < limit->soft_bytes)
        client->over_soft_limit_ms = 0;
    else if (!client->over_soft_limit_ms)
        client->over_soft_limit_ms = now_ms;

    bool too_long =
        client->over_soft_limit_ms && (now_ms - client->over_soft_limit_ms) / 1000 > limit->soft_seconds;
    if (!client->connection.broken && (too_long || (limit->hard_bytes && unsent >= limit->hard_bytes))) {
        notice(NOTICE_WARNING,
               "Client %" PRIu64 " is disconnected: its output is over client-output-buffer-limit",
               client->id);
        instance->counts.output_limit_closes++;
        client_kill(instance, client);
    }
}

void client_push(struct instance *instance, struct client *client, struct bytes push,
                 const struct client *running)
{
    /* One message is copied for all its listeners before any of them could be evicted. */
    if (UNLIKELY(!memory_can_take(connection_unsent(&client->connection) + push.length)) &&
        !client->closing) {
        notice(NOTICE_WARNING, "Client %" PRIu64 " is disconnected: no memory is left for its messages",
               client->id);
        instance->counts.evicted_clients++;
        client_kill(instance, client);
    }
    if (client->closing)
        return;
    if (client == running) {
        reply_raw(&client->own_pushes, push);
    } else {
        reply_raw(&client->connection.reply, push);
        connection_set_aside(&client->connection);
    }
    client_has_output(instance, client, true);
    client_check_output_limit(instance, client);
}

void client_end_reply(struct client *client, size_t start)
{
    struct reply *reply = &client->connection.reply;
    if (client_is_muted(client))
        reply->buffer.length = start;
    client->modes &= ~(unsigned)MODE_SKIP_REPLY;
    if (client->modes & MODE_SKIP_NEXT_REPLY)
        client->modes ^= MODE_SKIP_NEXT_REPLY | MODE_SKIP_REPLY;
    if (client->tracker)
        tracking_end_request(client);
    if (reply_length(&client->own_pushes) > 0) {
        reply_raw(reply, buffer_bytes(&client->own_pushes.buffer));
        buffer_free(&client->own_pushes.buffer);
    }
}

void client_stop_waiting(struct instance *instance, struct client *client)
{
    chain_exclude(&instance->waiting[client->wait], &client->in_waiting);
    /* What it sent behind a command that blocks was meant to wait. */
    if (client_is_blocked(client))
        client->arrived_ns = client->unread_ns = 0;
    client->wait = WAIT_NONE;
}

void client_wake(struct instance *instance, struct client *client)
{
    bool has_left_input = client->blocked && client->wait == WAIT_COLD;
    client_stop_waiting(instance, client);
    if (has_left_input)
        chain_append(&instance->waiting[client->wait = WAIT_TURN], &client->in_waiting);
    else
        chain_include(&instance->ready, &client->in_ready);
}

void instance_wake_all(struct instance *instance, enum client_wait wait)
{
    while (instance->waiting[wait].first)
        client_wake(instance, LINK_OWNER(instance->waiting[wait].first, struct client, in_waiting));
}

void client_close_soon(struct instance *instance, struct client *client)
{
    client->closing = true;
    if (client_is_blocked(client))
        blocking_cancel(instance, client);
    chain_include(&instance->sending, &client->in_sending);
}

void client_kill(struct instance *instance, struct client *client)
{
    client->connection.broken = true;
    client_close_soon(instance, client);
}

enum client_class client_class(const struct client *client)
{
    if (client->modes & (MODE_REPLICA | MODE_UPSTREAM))
        return client->modes & MODE_REPLICA ? CLIENT_REPLICA : CLIENT_CLASSES;
    return client->modes & MODE_SUBSCRIBED ? CLIENT_PUBSUB : CLIENT_NORMAL;
}

size_t client_memory(const struct client *client)
{
    return sizeof *client + client->connection.input.capacity + client->connection.fetched.capacity +
           client->connection.reply.buffer.capacity + client->transaction.commands.capacity +
           client->connection.parts.bytes + blocking_memory(client);
}

void instance_count_error(struct instance *instance, const struct reply *reply, size_t offset)
{
    const char *text = reply->buffer.data + offset + 1;
    struct error_count error = {.count = 1};
    /* A script can make up any code, and INFO shows it as a name. */
    for (size_t i = 0; i < sizeof error.code - 1 && text[i] != ' ' && text[i] != '\r'; i++)
        error.code[i] = isalnum((unsigned char)text[i]) || text[i] == '-' ? text[i] : '_';
    instance_count_errors(instance, error);
}

void instance_count_errors(struct instance *instance, struct error_count error)
{
    instance->counts.errors += error.count;
    for (size_t i = 0; i < instance->error_counts.count; i++) {
        if (strcmp(instance->error_counts.items[i].code, error.code) == 0) {
            instance->error_counts.items[i].count += error.count;
            return;
        }
    }
    if (instance->error_counts.count < MAX_ERROR_CODES)
        VECTOR_PUSH(&instance->error_counts, error);
}

void instance_apply_settings(struct instance *instance)
{
    int64_t slow_us = instance->settings.slowlog_log_slower_than;
    instance_set_concern(instance, CONCERN_EXACT_TIMES, slow_us >= 0 && slow_us < EXACT_TIMES_BELOW_US);
    overload_apply_settings(instance);
    slowlog_trim(instance, (size_t)instance->settings.slowlog_max_len);
    access_apply_settings(instance);
    pubsub_choose_events(instance);
    instance_set_concern(instance, CONCERN_USE, policy_tracks_use(instance->settings.maxmemory_policy));
    eviction_apply_settings(instance->store);
}

void instance_unpause(struct instance *instance)
{
    instance_set_concern(instance, CONCERN_PAUSE, false);
    instance->pause_end_us = 0;
    instance->pauses_reads = instance->store->paused = false;
    instance_wake_all(instance, WAIT_PAUSE);
}

void instance_reset_counts(struct instance *instance)
{
    instance->counts = (struct instance_counts){0};
    instance->store->counts = (struct store_counts){0};
    instance->error_counts.count = 0;
    memset(instance->access.audit.denial_counts, 0, sizeof instance->access.audit.denial_counts);
    for (size_t i = 0; i < instance->command_stats.count; i++) {
        struct command_stats *stats = instance->command_stats.items[i];
        stats->calls = stats->duration_ns = stats->rejected = stats->failed = 0;
        memory_free(stats->histogram);
        stats->histogram = NULL;
    }
}

void instance_clear(struct instance *instance)
{
    while (instance->clients.first)
        client_free(instance, LINK_OWNER(instance->clients.first, struct client, in_all));
    while (tracking_advance(instance))
        ;
    access_free(&instance->access);
    for (size_t i = 0; i < instance->command_stats.count; i++) {
        memory_free(instance->command_stats.items[i]->histogram);
        memory_free(instance->command_stats.items[i]);
    }
    VECTOR_FREE(&instance->command_stats);
    VECTOR_FREE(&instance->error_counts);
    VECTOR_FREE(&instance->timers);
    slowlog_trim(instance, 0);
}
