#include "server/sharding.h"

#include "commands/blocking.h"
#include "commands/pubsub.h"
#include "server/server.h"

enum {
    IDLE_US = 100 * 1000,
    HANDOVER_POLL_US = 1000,
};

bool sharding_open(struct server *server, struct failure *failure)
{
    bool opened = member_open(server, failure) && modulo_check_setting(server, false, failure);
    instance_set_concern(&server->instance, CONCERN_ROUTES, server->instance.routes.clustered);
    replication_apply_settings(server);
    return opened;
}

void sharding_close(struct server *server)
{
    taker_abandon(server);
    member_close(server);
    dialer_close(&server->dialer);
}

bool sharding_check_data(struct server *server, struct failure *failure)
{
    if (server->instance.routes.clustered)
        return member_check_data(server, failure);
    if (!modulo_check_data(server, failure))
        return false;
    modulo_advance(server);
    return true;
}

void sharding_reroute(struct server *server)
{
    server->reroutes = true;
}

int64_t sharding_advance(const struct call *outer, int64_t budget_us)
{
    struct server *server = server_of(outer);
    struct instance *instance = &server->instance;
    int64_t pause_us = IDLE_US;
    if (instance->routes.clustered)
        pause_us = member_advance(outer);
    else if (instance->store->share.is_set || instance->settings.shard_modulo[0] ||
             server->modulo.handing_over || server->modulo.overrides)
        modulo_advance(server);

    bool may_change = !instance->loading && !instance->store->following;
    if (!may_change && (server->taker.phase != TAKER_IDLE || server->taker.purges)) {
        taker_abandon(server);
    } else if (server->taker.phase > TAKER_FAILED || server->taker.purges) {
        int64_t own_us = instance->concerns & CONCERN_PAUSE ? IDLE_US : taker_advance(server, budget_us);
        pause_us = MIN(pause_us, own_us);
    }
    if (server->dialer.waiting.first || worker_is_busy(WORKER_DIAL))
        dialer_advance(server);
    if ((server->reroutes || server->routed_version != instance->store->share.version) &&
        !instance->loading) {
        server->reroutes = false;
        server->routed_version = instance->store->share.version;
        blocking_reroute(outer);
        pubsub_drop_foreign_channels(instance);
    }
    return server->handover.phase == HANDOVER_IDLE ? pause_us : MIN(pause_us, HANDOVER_POLL_US);
}
