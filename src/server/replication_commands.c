/* The commands that set and tell the server's role, those that replicas send, and those that wait for them.
 */
#include "base/clock.h"
#include "commands/blocking.h"
#include "commands/pubsub.h"
#include "server/server.h"

#include <inttypes.h>

static enum status role_of_primary(struct call *call, const struct server *server)
{
    reply_array(call->reply, 3);
    reply_text(call->reply, "master");
    reply_integer(call->reply, (int64_t)log_end(&server->keeper.log));
    reply_array(call->reply, replicas_heard_since(&server->replicas, INT64_MIN));
    FOR_EACH_REPLICA (replica, &server->replicas) {
        if (!replica_is_online(replica))
            continue;
        reply_array(call->reply, 3);
        reply_text(call->reply, replica->endpoint.host);
        reply_bulk_integer(call->reply, replica->endpoint.port);
        reply_bulk_integer(call->reply, (int64_t)replica->acknowledged);
    }
    return STATUS_OK;
}

static enum status role(struct call *call)
{
    const struct server *server = server_of(call);
    const struct follower *follower = &server->follower;
    enum follower_phase phase = follower->phase;
    if (phase == FOLLOWER_OFF)
        return role_of_primary(call, server);
    reply_array(call->reply, 5);
    reply_text(call->reply, "slave");
    reply_text(call->reply, follower->primary.host);
    reply_integer(call->reply, follower->primary.port);
    reply_text(call->reply, phase == FOLLOWER_STREAMS  ? "connected"
                            : phase > FOLLOWER_GREETS  ? "sync"
                            : phase == FOLLOWER_GREETS ? "handshake"
                            : phase == FOLLOWER_DIALS  ? "connecting"
                                                       : "connect");
    return reply_integer(call->reply, phase == FOLLOWER_STREAMS ? (int64_t)follower_offset(server) : -1);
}

/* A role changes between turns of the loop, so that the next command of this client sees it. */
static enum status assign(struct call *call, const struct endpoint *primary)
{
    replication_assign(server_of(call), primary);
    call->client->wait_token = call->client->id;
    return call->may_wait ? STATUS_NOT_YET : reply_ok(call->reply);
}

static bool has_assigned(struct call *call)
{
    bool assigned = call->client->resumed && call->client->wait_token == call->client->id;
    call->client->wait_token = 0;
    return assigned;
}

/* In a cluster it only gives the consent that a replica may be waiting for. */
static enum status replicaof_in_cluster(struct call *call)
{
    struct follower *follower = &server_of(call)->follower;
    struct endpoint primary;
    if (follower->phase == FOLLOWER_OFF || !endpoint_read(call->args[1], call->args[2], &primary) ||
        !endpoint_equal(&primary, &follower->primary))
        return reply_error(call->reply, "ERR REPLICAOF not allowed in cluster mode.");
    if (follower->phase < FOLLOWER_REWINDS)
        follower_start(server_of(call), &primary, true);
    return reply_ok(call->reply);
}

static enum status replicaof(struct call *call)
{
    const struct server *server = server_of(call);
    const struct follower *follower = &server->follower;
    if (has_assigned(call))
        return reply_ok(call->reply);
    if (call->instance->routes.clustered)
        return replicaof_in_cluster(call);
    if (server->replication.failover.phase != FAILOVER_NONE)
        return reply_error(call->reply, "ERR REPLICAOF not allowed while failing over.");
    if (call_is(call, 1, "no") && call_is(call, 2, "one"))
        return assign(call, NULL);

    struct endpoint primary;
    if (!host_read(call->args[1], primary.host))
        return reply_error(call->reply, "ERR Invalid master host");
    if (!endpoint_read(call->args[1], call->args[2], &primary))
        return reply_error(call->reply, "ERR Invalid master port");
    if (follower->phase >= FOLLOWER_COPIES && !server->replication.reassigned &&
        primary.port == follower->primary.port && bytes_is(call->args[1], follower->primary.host))
        return reply_simple(call->reply, "OK Already connected to specified master");
    return assign(call, &primary);
}

static enum status read_failover(struct call *call, struct failover *failover)
{
    for (size_t i = 1; i < call->count; i++) {
        int64_t timeout_ms;
        if (call_is(call, i, "timeout") && i + 1 < call->count && !failover->deadline_us) {
            TRY(call_integer(call, ++i, &timeout_ms));
            if (timeout_ms <= 0)
                return reply_error(call->reply, "ERR FAILOVER timeout must be greater than 0");
            failover->deadline_us = deadline_us_after(timeout_ms);
        } else if (call_is(call, i, "to") && i + 2 < call->count && !failover->target.port) {
            TRY(call_integer(call, i + 2, &failover->target.port));
            if (!endpoint_read(call->args[i + 1], call->args[i + 2], &failover->target))
                failover->target.port = -1;
            i += 2;
        } else if (call_is(call, i, "force") && !failover->forced) {
            failover->forced = true;
        } else {
            return STATUS_SYNTAX;
        }
    }
    return STATUS_OK;
}

/* NULL if it can go ahead. */
static const char *failover_objection(const struct server *server, const struct failover *failover)
{
    const struct replica *target = NULL;
    bool has_replicas = false;
    FOR_EACH_REPLICA (replica, &server->replicas) {
        has_replicas |= replica_is_attached(replica);
        if (replica_is_attached(replica) && replica->endpoint.port == failover->target.port &&
            strcmp(replica->endpoint.host, failover->target.host) == 0)
            target = replica;
    }
    if (server->instance.routes.clustered)
        return "not allowed in cluster mode. Use CLUSTER FAILOVER command instead.";
    if (server->replication.failover.phase != FAILOVER_NONE)
        return "already in progress.";
    if (server->follower.phase != FOLLOWER_OFF || server->replication.reassigned)
        return "is not valid when server is a replica.";
    if (!has_replicas)
        return "requires connected replicas.";
    if (failover->forced && (!failover->deadline_us || !failover->target.port))
        return "with force option requires both a timeout and target HOST and IP.";
    if (failover->target.port && !target)
        return "target HOST and PORT is not a replica.";
    return target && !replica_is_online(target) ? "target replica is not online." : NULL;
}

static enum status failover_command(struct call *call)
{
    struct server *server = server_of(call);
    if (call->count == 2 && call_is(call, 1, "abort")) {
        if (server->replication.failover.phase == FAILOVER_NONE)
            return call->client->resumed ? reply_ok(call->reply)
                                         : reply_error(call->reply, "ERR No failover in progress.");
        server->replication.failover.aborted = true;
        return call->may_wait ? STATUS_NOT_YET : reply_ok(call->reply);
    }
    struct failover failover = {FAILOVER_AWAITS_REPLICA};
    TRY(read_failover(call, &failover));
    const char *objection = failover_objection(server, &failover);
    if (objection)
        return reply_error(call->reply, "ERR FAILOVER %s", objection);
    notice(NOTICE_NORMAL, "A failover has begun: writes wait until a replica has them all");
    server->replication.failover = failover;
    replication_apply_settings(server);
    return reply_ok(call->reply);
}

static struct replica *replica_of(struct call *call)
{
    struct client *client = call->client;
    if (!client->replica)
        client->replica = replicas_add(&server_of(call)->replicas, &client->connection);
    return client->replica;
}

static enum status take_acknowledgement(struct call *call)
{
    int64_t position, synced = 0;
    TRY(call_integer_between(call, 2, 0, INT64_MAX, &position));
    if (call->count == 5 && call_is(call, 3, "fack"))
        TRY(call_integer_between(call, 4, 0, INT64_MAX, &synced));
    if (call->client->modes & MODE_REPLICA) {
        replica_acknowledge(call->client->replica, (uint64_t)position, (uint64_t)synced);
        call->instance->sync_progress = true;
    }
    return STATUS_OK;
}

static enum status replconf(struct call *call)
{
    if (call->count % 2 == 0)
        return STATUS_SYNTAX;
    if (call->count > 1 && call_is(call, 1, "ack"))
        return take_acknowledgement(call);
    if (call->count == 3 && call_is(call, 1, "message") && call->instance->routes.clustered)
        return pubsub_relay(call->instance, call->args[2], false) ? reply_ok(call->reply) : STATUS_SYNTAX;
    for (size_t i = 1; i < call->count; i += 2) {
        if (call_is(call, i, "listening-port")) {
            TRY(call_integer_between(call, i + 1, 0, UINT16_MAX, &replica_of(call)->endpoint.port));
        } else if (call_is(call, i, "ip-address")) {
            if (!host_read(call->args[i + 1], replica_of(call)->endpoint.host))
                return reply_error(call->reply, "ERR REPLCONF ip-address is not a host name or an address");
        } else if (call_is(call, i, "capa")) {
            replica_of(call)->takes_mark |= call_is(call, i + 1, "eof");
        } else if (!call_is(call, i, "rdb-only")) {
            return reply_error(call->reply, "ERR Unrecognized REPLCONF option: %.*s", SHOWN(call->args[i]));
        }
    }
    return reply_ok(call->reply);
}

static enum status psync(struct call *call)
{
    return reply_error(call->reply,
                       "ERR Redis cannot be a replica of Suanpan; `redis-cli --rdb` gives it the data");
}

/* Reads the arguments after the subcommand. */
static enum status read_numbers(struct call *call, uint64_t numbers[])
{
    for (size_t i = 2; i < call->count; i++) {
        if (!digits_to_u64(call->args[i], &numbers[i - 2]))
            return STATUS_NOT_INTEGER;
    }
    return STATUS_OK;
}

static enum status check_can_feed(struct call *call)
{
    enum follower_phase phase = server_of(call)->follower.phase;
    if (phase != FOLLOWER_OFF && phase != FOLLOWER_STREAMS)
        return reply_error(call->reply, "NOMASTERLINK Can't SYNC while not connected with my master");
    return STATUS_OK;
}

static enum status replicate_offer(struct call *call)
{
    uint64_t version = 0;
    TRY(read_numbers(call, &version));
    if (version != WIRE_VERSION)
        return reply_error(call->reply, "ERR this server speaks version %d of replication", WIRE_VERSION);
    TRY(check_can_feed(call));
    struct offer offer = replication_offer(server_of(call));
    buffer_append_byte(&call->reply->buffer, '+');
    offer_write(&offer, &call->reply->buffer);
    return reply_raw(call->reply, BYTES("\r\n"));
}

/* From here on the connection carries nothing but the stream. */
static struct replica *attach(struct call *call)
{
    server_of(call)->keeper.replicates = true;
    call->client->modes = MODE_REPLICA | MODE_REPLY_OFF;
    return replica_of(call);
}

static enum status replicate_from(struct call *call)
{
    struct server *server = server_of(call);
    const struct log *log = &server->keeper.log;
    uint64_t numbers[3] = {0};
    TRY(read_numbers(call, numbers));
    TRY(check_can_feed(call));
    uint64_t history = numbers[0], epoch = numbers[1], position = numbers[2];
    if (history != log->history || position > log_end(log) || epoch == 0 ||
        epoch != lineage_epoch_before(&log->lineage, position)) {
        server->replicas.counts.failed_resumptions++;
        return reply_error(call->reply, "ERR position %" PRIu64 " of that epoch is not in this log",
                           position);
    }
    replicas_resume(attach(call), position);
    return STATUS_OK;
}

static enum status replicate_copy(struct call *call)
{
    uint64_t numbers[4] = {0};
    TRY(read_numbers(call, numbers));
    TRY(check_can_feed(call));
    replicas_copy(&server_of(call)->replicas, attach(call),
                  &(struct partial_copy){numbers[0], numbers[1], numbers[2], numbers[3]});
    return STATUS_OK;
}

static enum status replicate_slice(struct call *call)
{
    struct server *server = server_of(call);
    struct key_filter keys;
    int64_t modulus, attempt;
    TRY(call_integer_between(call, 2, 0, SLOT_COUNT, &modulus));
    TRY(call_integer_between(call, 4, 1, INT64_MAX, &attempt));
    if (!slot_set_read(call->args[3], &keys.slots))
        return STATUS_SYNTAX;
    keys.modulus = (unsigned)modulus;
    if (call->store->following)
        return reply_error(call->reply, "ERR this server is not a primary");
    if (!share_covers(&call->store->share, &keys))
        return reply_error(call->reply, "ERR those keys are not this server's");
    server->keeper.replicates = true;
    if (server->keeper.log.mode != LOG_ON)
        return STATUS_NOT_YET;
    replicas_slice(&server->replicas, attach(call), &keys, (uint64_t)attempt);
    return STATUS_OK;
}

static enum status replicate_takeover(struct call *call)
{
    const struct server *server = server_of(call);
    uint64_t history = 0;
    TRY(read_numbers(call, &history));
    if (has_assigned(call))
        return reply_ok(call->reply);
    if (call->instance->routes.clustered || history != server->keeper.log.history ||
        server->replication.failover.phase != FAILOVER_NONE)
        return reply_error(call->reply, "ERR this server is not a replica of that one");
    return assign(call, NULL);
}

/* The position that the client's writes have reached, which a command that waits keeps. */
static uint64_t position_to_await(struct call *call)
{
    const struct client *client = call->client;
    return client->blocked              ? client->wait_token
           : call->store->saw_unsettled ? log_end(&server_of(call)->keeper.log)
                                        : client->connection.awaited;
}

static enum status check_is_primary(struct call *call, const char *name)
{
    if (server_of(call)->follower.phase == FOLLOWER_OFF)
        return STATUS_OK;
    return reply_error(call->reply, "ERR %s cannot be used with replica instances.", name);
}

static enum status wait_for_replicas(struct call *call)
{
    int64_t wanted, timeout_ms;
    TRY(check_is_primary(call, "WAIT"));
    TRY(call_integer(call, 1, &wanted));
    TRY(call_timeout_ms(call, 2, &timeout_ms));
    uint64_t position = position_to_await(call);
    int64_t holding = (int64_t)replicas_holding(&server_of(call)->replicas, position, false);
    if (holding < wanted)
        TRY(call_await_sync(call, position, timeout_ms));
    return reply_integer(call->reply, holding);
}

static enum status wait_for_sync(struct call *call)
{
    struct keeper *keeper = &server_of(call)->keeper;
    struct replicas *replicas = &server_of(call)->replicas;
    int64_t local, wanted, timeout_ms;
    TRY(call_integer_between(call, 1, 0, 1, &local));
    if (!bytes_to_i64(call->args[2], &wanted) || wanted < 0)
        return STATUS_NOT_POSITIVE;
    TRY(call_timeout_ms(call, 3, &timeout_ms));
    TRY(check_is_primary(call, "WAITAOF"));
    if (local && !call->instance->settings.appendonly)
        return reply_error(call->reply,
                           "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.");

    uint64_t position = position_to_await(call);
    /* What was written while the log was off is safe only once a snapshot holds it. */
    bool synced = keeper->log.mode == LOG_ON && !keeper->needs_snapshot && keeper->log.synced >= position;
    int64_t holding = (int64_t)replicas_holding(replicas, position, true);
    if (local && !synced)
        log_request_sync(&keeper->log);
    if (holding < wanted)
        replicas->sync_wanted = MAX(replicas->sync_wanted, position);
    if (holding < wanted || (local && !synced))
        TRY(call_await_sync(call, position, timeout_ms));
    reply_array(call->reply, 2);
    reply_integer(call->reply, synced);
    return reply_integer(call->reply, holding);
}

enum {
    CHANGES_ROLE = COMMAND_ADMIN | COMMAND_NOSCRIPT | COMMAND_STALE,
    REPLICATES = CHANGES_ROLE | COMMAND_NO_MULTI,
};

static const struct command REPLICATE_SUBCOMMANDS[] = {
    {"offer", replicate_offer, 3, REPLICATES, NO_KEYS, "version",
     "Tells the history, end and epochs of the log."},
    {"from", replicate_from, 5, REPLICATES, NO_KEYS, "history epoch position", "Streams the log from there."},
    {"copy", replicate_copy, 6, REPLICATES, NO_KEYS, "position salt offset log-end",
     "Streams a snapshot, or the rest of that one, and then the log."},
    {"slice", replicate_slice, 5, REPLICATES, NO_KEYS, "modulus slots attempt",
     "Streams the keys of those slots, and then their part of the log."},
    {"takeover", replicate_takeover, 3, REPLICATES, NO_KEYS, "history",
     "Makes this replica the primary, for FAILOVER."},
    {0},
};

static const struct command COMMANDS[] = {
    {"role", role, 1, COMMAND_NOSCRIPT | COMMAND_ANYTIME | COMMAND_FAST | COMMAND_DANGEROUS, NO_KEYS, "",
     "Tells whether this is a primary or a replica, and its position in the log."},
    {"replicaof", replicaof, 3, CHANGES_ROLE | COMMAND_NO_ASYNC_LOADING, NO_KEYS, "host port | NO ONE",
     "Makes this server a replica of that one, whose data replaces its own; or a primary."},
    {"slaveof", replicaof, 3, CHANGES_ROLE | COMMAND_NO_ASYNC_LOADING, NO_KEYS, "host port | NO ONE",
     "The same as REPLICAOF."},
    {"failover", failover_command, -1, CHANGES_ROLE, NO_KEYS,
     "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]",
     "Changes places with a replica, once that has every write."},
    {"wait", wait_for_replicas, 3, 0, NO_KEYS, "numreplicas timeout",
     "Waits until that many replicas have this connection's writes."},
    {"waitaof", wait_for_sync, 4, COMMAND_NOSCRIPT, NO_KEYS, "numlocal numreplicas timeout",
     "Waits until this connection's writes are synced to disk, here and on that many replicas."},
    {"replconf", replconf, -1, COMMAND_OPERATES | COMMAND_ALLOW_BUSY | COMMAND_FROM_REPLICA, NO_KEYS,
     "[option value ...]", "For replicas: tells their address, and how much of the log they hold."},
    {"replicate", NULL, -2, REPLICATES, NO_KEYS, "subcommand ...", "For replicas: starts the stream.",
     REPLICATE_SUBCOMMANDS},
    {"sync", export_sync, 1, (REPLICATES & ~COMMAND_STALE) | COMMAND_NO_ASYNC_LOADING, NO_KEYS, "",
     "For `redis-cli --rdb`: sends the data as an RDB file, and closes the connection."},
    {"psync", psync, -3, (REPLICATES & ~COMMAND_STALE) | COMMAND_NO_ASYNC_LOADING, NO_KEYS,
     "replicationid offset", "Is refused: a replica of Suanpan has to be Suanpan."},
    {0},
};

const struct command_family replication_commands = {"server", NULL, COMMANDS};
