#include "server/replication.h"

#include "base/clock.h"
#include "commands/blocking.h"
#include "server/clients.h"

#include <errno.h>
#include <inttypes.h>

enum {
    IDLE_US = 100 * 1000
};

static bool read_replicaof(const struct settings *settings, struct endpoint *primary)
{
    const char *text = settings->replicaof, *space = strchr(text, ' ');
    return space && endpoint_read((struct bytes){text, (size_t)(space - text)}, bytes_of(space + 1), primary);
}

static void write_replicaof(struct server *server, const struct endpoint *primary)
{
    struct settings *settings = &server->instance.settings;
    struct buffer text = {0};
    if (primary)
        buffer_printf(&text, "%s %" PRId64, primary->host, primary->port);
    memory_free(settings->replicaof);
    settings->replicaof = bytes_duplicate(buffer_bytes(&text));
    buffer_free(&text);
    config_saver_note(server, "replicaof");
}

size_t replication_good_replicas(const struct server *server)
{
    /* As in Redis, the lag is in whole seconds. */
    int64_t lag_ms = server->instance.settings.min_replicas_max_lag * 1000 + 999;
    return replicas_heard_since(&server->replicas, clock_steady_ms() - lag_ms);
}

static bool lacks_sync_replicas(const struct server *server)
{
    return replicas_heard_since(&server->replicas, INT64_MIN) <
           (size_t)server->instance.settings.sync_replicas;
}

/* With the log on, a failed snapshot loses nothing. */
static bool depends_on_failing_snapshots(const struct server *server)
{
    const struct settings *settings = &server->instance.settings;
    int error = server->keeper.last_error;
    return error && error != ECANCELED && !settings->appendonly && settings->save.count > 0 &&
           settings->stop_writes_on_bgsave_error;
}

static enum status write_gate(const struct server *server)
{
    const struct settings *settings = &server->instance.settings;
    if (server->replication.failover.phase != FAILOVER_NONE)
        return STATUS_NOT_YET;
    if (server->follower.phase != FOLLOWER_OFF)
        return STATUS_READ_ONLY;
    if (server->instance.routes.clustered && !server->instance.routes.leads)
        return STATUS_CLUSTER_DOWN;
    if (server->instance.store->following)
        return STATUS_NOT_YET;
    if (depends_on_failing_snapshots(server))
        return STATUS_SNAPSHOT_FAILED;
    if (settings->sync_replicas > 0 && (server->instance.replicas_stalled || lacks_sync_replicas(server)))
        return STATUS_NO_REPLICAS;
    bool too_few = settings->min_replicas_to_write > 0 && settings->min_replicas_max_lag > 0 &&
                   replication_good_replicas(server) < (size_t)settings->min_replicas_to_write;
    return too_few ? STATUS_NO_REPLICAS : STATUS_OK;
}

void replication_apply_settings(struct server *server)
{
    struct instance *instance = &server->instance;
    size_t needed = server->follower.phase == FOLLOWER_OFF ? (size_t)instance->settings.sync_replicas : 0;
    server->keeper.log.replicated = needed ? replicas_held_by(&server->replicas, needed) : UINT64_MAX;

    enum status gate = write_gate(server);
    if (instance->write_gate == STATUS_NOT_YET && gate != STATUS_NOT_YET)
        clients_retry(instance);
    instance->write_gate = gate;
    bool down = server->follower.phase != FOLLOWER_OFF && server->follower.phase != FOLLOWER_STREAMS;
    instance_set_concern(instance, CONCERN_STALE, down && !instance->settings.replica_serve_stale_data);
}

bool replication_open(struct server *server, struct failure *failure)
{
    struct settings *settings = &server->instance.settings;
    struct endpoint primary;
    server->replicas.keeper = &server->keeper;
    server->instance.replicas = &server->replicas;
    follower_init(&server->follower, server->keeper.folder);
    if (read_replicaof(settings, &primary)) {
        server->keeper.replicates = true;
        store_follow(server->instance.store, true);
        follower_start(server, &primary, false);
    } else if (settings->replicaof[0] && !bytes_is(bytes_of(settings->replicaof), "no one")) {
        return failure_set(failure, "replicaof takes a host and a port from 1 to 65535");
    } else {
        settings->replicaof[0] = '\0';
    }
    replication_apply_settings(server);
    return true;
}

void replication_close(struct server *server)
{
    if (!server->replicas.keeper)
        return;
    replicas_dismiss(&server->replicas);
    follower_free(&server->follower);
}

size_t replication_login(const struct settings *settings, struct bytes command[3])
{
    size_t count = 0;
    command[count++] = BYTES("AUTH");
    if (settings->masteruser[0])
        command[count++] = bytes_of(settings->masteruser);
    command[count++] = bytes_of(settings->masterauth);
    return settings->masterauth[0] ? count : 0;
}

int64_t replication_own_port(const struct settings *settings)
{
    return settings->tls_replication && settings->tls_port ? settings->tls_port : settings->port;
}

struct offer replication_offer(const struct server *server)
{
    const struct log *log = &server->keeper.log;
    const struct store *store = server->instance.store;
    struct offer offer = {log->history, log_end(log), false, log->follows, log->lineage};
    for (unsigned i = 0; i < store->database_count; i++)
        offer.has_keys |= database_size(store->databases[i]) > 0;
    return offer;
}

void replication_assign(struct server *server, const struct endpoint *primary)
{
    write_replicaof(server, primary);
    server->replication.reassigned = true;
}

void replication_follow(const struct call *outer, const struct endpoint *primary, bool ordered)
{
    struct server *server = server_of(outer);
    struct instance *instance = &server->instance;
    notice(NOTICE_NORMAL, "This server is now a replica of %s:%" PRId64, primary->host, primary->port);
    clients_abandon_unreplicated(instance, "This server has become a replica");
    FOR_EACH_CLIENT (client, instance) {
        if (client_is_blocked(client))
            blocking_interrupt(outer, client,
                               "UNBLOCKED force unblock from blocking operation, instance state changed "
                               "(master -> replica?)");
    }
    instance->replicas_stalled = false;
    replicas_end_slices(&server->replicas);
    server->keeper.replicates = true;
    store_follow(instance->store, true);
    log_follow(&server->keeper.log);
    follower_start(server, primary, ordered);
}

void replication_lead(struct server *server)
{
    if (server->follower.phase != FOLLOWER_OFF) {
        follower_stop(server);
        log_lead(&server->keeper.log);
        notice(NOTICE_NORMAL, "This server is now a primary, from position %" PRIu64,
               log_end(&server->keeper.log));
    }
    store_follow(server->instance.store, false);
}

static void take_assigned_role(const struct call *outer)
{
    struct server *server = server_of(outer);
    struct endpoint primary;
    server->replication.reassigned = false;
    if (read_replicaof(&server->instance.settings, &primary))
        replication_follow(outer, &primary, true);
    else
        replication_lead(server);
    clients_retry(&server->instance);
}

static void abort_failover(struct server *server, const char *why)
{
    notice(NOTICE_WARNING, "The failover is aborted: %s", why);
    server->replication.failover = (struct failover){0};
    write_replicaof(server, NULL);
    replication_lead(server);
}

/* Gives the failover a target that holds the whole log, if there is one. */
static bool choose_successor(struct server *server)
{
    struct endpoint *target = &server->replication.failover.target;
    FOR_EACH_REPLICA (replica, &server->replicas) {
        if (replica_is_online(replica) && replica->acknowledged == log_end(&server->keeper.log) &&
            (!target->port ||
             (replica->endpoint.port == target->port && strcmp(replica->endpoint.host, target->host) == 0))) {
            memcpy(target->host, replica->endpoint.host, sizeof target->host);
            target->port = replica->endpoint.port;
            return true;
        }
    }
    return false;
}

static void advance_failover(const struct call *outer)
{
    struct server *server = server_of(outer);
    struct failover *failover = &server->replication.failover;
    struct follower *follower = &server->follower;
    const struct log *log = &server->keeper.log;
    bool late = failover->deadline_us && clock_steady_us() >= failover->deadline_us;
    bool answered = log->settled == log_end(log) || server->instance.replicas_stalled;
    if (failover->aborted) {
        abort_failover(server, "a client said so");
    } else if (failover->phase == FAILOVER_HANDS_OVER) {
        if (follower->takeover == TAKEOVER_FAILED)
            abort_failover(server, follower->trouble.message);
        else if (follower->takeover == TAKEOVER_NONE)
            *failover = (struct failover){0};
    } else if ((answered && choose_successor(server)) || (late && failover->forced)) {
        write_replicaof(server, &failover->target);
        replication_follow(outer, &failover->target, true);
        follower->takeover = TAKEOVER_TO_ASK;
        failover->phase = FAILOVER_HANDS_OVER;
    } else if (late) {
        abort_failover(server, "no replica caught up in time");
    } else {
        store_follow(outer->store, true);
    }
}

/* With `sync-replicas`, replies cannot wait for ever: those that are held are given up, and writes are
 * refused until the replicas have caught up. */
static void watch_for_stall(struct server *server, uint64_t replicated_before)
{
    struct instance *instance = &server->instance;
    struct replication *replication = &server->replication;
    const struct log *log = &server->keeper.log;
    int64_t now_ms = clock_steady_ms();
    bool caught_up = log->replicated >= log->written;
    if (caught_up || log->replicated > replicated_before)
        replication->waiting_since_ms = 0;
    if (!caught_up && !replication->waiting_since_ms)
        replication->waiting_since_ms = now_ms;
    bool stalled =
        !caught_up && (instance->replicas_stalled || lacks_sync_replicas(server) ||
                       now_ms - replication->waiting_since_ms >= instance->settings.sync_replicas_timeout);
    if (stalled == instance->replicas_stalled)
        return;
    notice(NOTICE_WARNING,
           stalled ? "Fewer replicas than sync-replicas keep up. Writes are refused until they do."
                   : "Enough replicas have caught up. Writes are taken again.");
    instance->replicas_stalled = stalled;
    if (stalled)
        clients_abandon_unreplicated(instance, "Too few replicas have answered");
}

static int64_t advance_replicas(struct server *server)
{
    struct instance *instance = &server->instance;
    bool awaited = server->keeper.log.replicated != UINT64_MAX || instance->waiting[WAIT_SYNC].first ||
                   server->replication.failover.phase != FAILOVER_NONE || server->stopping ||
                   server->handover.phase != HANDOVER_IDLE || server->taker.phase == TAKER_FOLLOWS;
    int64_t pause_us = replicas_advance(&server->replicas, awaited);
    FOR_EACH_REPLICA (replica, &server->replicas) {
        struct client *client = client_of(replica->connection);
        if (client && replica->state == REPLICA_ENDED)
            client_close_soon(instance, client);
        else if (client && connection_unsent(replica->connection) > 0 && !replica->connection->congested)
            client_has_output(instance, client, false);
    }
    return pause_us;
}

int64_t replication_advance(const struct call *outer, int64_t budget_us)
{
    struct server *server = server_of(outer);
    struct replication *replication = &server->replication;
    const struct follower *follower = &server->follower;
    bool loading = server->instance.loading;
    int64_t pause_us = IDLE_US;
    if (replication->reassigned && !loading)
        take_assigned_role(outer);
    if (replication->failover.phase != FAILOVER_NONE && !loading)
        advance_failover(outer);
    if (!server->stopping &&
        (follower->phase != FOLLOWER_OFF || follower->tidies || worker_is_busy(WORKER_FOLLOW)))
        pause_us = follower_advance(outer, budget_us);
    if (server->replicas.all.first) {
        int64_t own_us = advance_replicas(server);
        pause_us = MIN(pause_us, own_us);
    }

    if (server->export.phase != EXPORT_IDLE) {
        int64_t own_us = export_advance(server);
        pause_us = MIN(pause_us, own_us);
    }

    uint64_t replicated = server->keeper.log.replicated;
    replication_apply_settings(server);
    if (!loading && (server->keeper.log.replicated != UINT64_MAX || replication->waiting_since_ms)) {
        watch_for_stall(server, replicated);
        replication_apply_settings(server);
    }
    return replication->failover.phase != FAILOVER_NONE ? MIN(pause_us, 1000) : pause_us;
}

bool replication_lingers(struct server *server)
{
    return !server->instance.loading && clock_steady_ms() < server->replication.linger_until_ms &&
           !replicas_all_hold(&server->replicas, log_end(&server->keeper.log));
}
