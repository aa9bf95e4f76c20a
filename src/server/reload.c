#include "server/reload.h"

#include "commands/blocking.h"
#include "commands/inquiry.h"
#include "commands/listing.h"
#include "commands/pubsub.h"
#include "persist/stage.h"
#include "server/server.h"
#include "server/supervisor.h"
#include "store/spill.h"

#include <inttypes.h>

enum {
    SLICE_US = 4000
};

static void unload(struct server *server)
{
    int error = keeper_unload(&server->keeper);
    if (error)
        notice(NOTICE_WARNING, "The end of the log could not be written and synced: %s", strerror(error));
    store_start_over(server->instance.store);
}

void reload_begin(const struct call *outer, const struct staged *staged)
{
    struct server *server = server_of(outer);
    struct instance *instance = &server->instance;
    taker_abandon(server);
    replicas_dismiss(&server->replicas);
    unload(server);
    /* Positions are about to mean something else. */
    FOR_EACH_CLIENT (client, instance) {
        listing_end(instance->store, client);
        inquiry_end(instance->store, client);
        if (client->blocked)
            blocking_interrupt(outer, client, status_message(STATUS_LOADING));
        client->own_awaited = client->connection.awaited = client->connection.early_awaited = 0;
        client_has_output(instance, client, false);
    }
    instance->loading = true;
    pubsub_choose_events(instance);
    server->reload = (struct reload){staged != NULL, staged ? *staged : (struct staged){0}, -1};
}

static bool open_source(struct server *server, struct failure *failure)
{
    struct reload *reload = &server->reload;
    if (!reload->from_stage)
        return keeper_load(&server->keeper, failure);
    int error = stage_open(server->keeper.folder, &reload->stage);
    return error ? failure_set_errno(failure, error, "the folder incoming cannot be opened")
                 : keeper_load_from(&server->keeper, reload->stage, failure);
}

static bool stage_is_whole(const struct server *server, struct failure *failure)
{
    const struct recovery *recovery = server->keeper.recovery;
    if (recovery->damaged.count > 0)
        return failure_set(failure, "%s", recovery->first_damage.message);
    return recovery->log.end_position == server->reload.staged.log_end ||
           failure_set(failure, "its log ends at position %" PRIu64 ", and not at %" PRIu64,
                       recovery->log.end_position, server->reload.staged.log_end);
}

static enum recovery_outcome leave_stage(struct server *server, bool loaded, struct failure *failure)
{
    struct reload *reload = &server->reload;
    if (reload->stage >= 0)
        disk_close(reload->stage);
    reload->from_stage = false;
    if (loaded && stage_is_whole(server, failure))
        return stage_commit(server->keeper.folder, reload->staged.sets_aside, failure) ? RECOVERY_DONE
                                                                                       : RECOVERY_FAILED;
    if (reload->staged.is_only_copy) {
        stage_discard(server->keeper.folder);
        return RECOVERY_FAILED;
    }
    reload->failure = *failure;
    unload(server);
    return RECOVERY_GOES_ON;
}

static bool open_for_clients(struct server *server, struct failure *failure)
{
    const struct settings *settings = &server->instance.settings;
    server->instance.loading = false;
    pubsub_choose_events(&server->instance);
    if (server->follower.phase != FOLLOWER_OFF)
        log_follow(&server->keeper.log);
    if (!sharding_check_data(server, failure))
        return false;
    supervisor_tell(settings, "READY=1");
    if (settings->port)
        notice(NOTICE_NORMAL, "Ready to accept connections on port %" PRId64, settings->port);
    if (settings->tls_port)
        notice(NOTICE_NORMAL, "Ready to accept connections by TLS on port %" PRId64, settings->tls_port);
    if (settings->unixsocket[0])
        notice(NOTICE_NORMAL, "Ready to accept connections at %s", settings->unixsocket);
    return true;
}

bool reload_some(struct server *server)
{
    struct keeper *keeper = &server->keeper;
    if (server->inheritance.staging)
        return inheritance_advance(server, SLICE_US);
    struct failure failure;
    int64_t slice_us = spill_catch_up(server->instance.store) ? SLICE_US / 8 : SLICE_US;
    enum recovery_outcome outcome = keeper->recovery || open_source(server, &failure)
                                        ? recovery_run(keeper->recovery, slice_us, &failure)
                                        : RECOVERY_FAILED;
    bool was_staged = server->reload.from_stage;
    if (was_staged && outcome != RECOVERY_GOES_ON)
        outcome = leave_stage(server, outcome == RECOVERY_DONE, &failure);
    if (outcome == RECOVERY_GOES_ON)
        return true;
    bool resumed = outcome == RECOVERY_DONE && keeper_resume(keeper, &failure);
    if (resumed && open_for_clients(server, &failure))
        return true;
    notice_fatal(failure.message);
    if (!was_staged && !resumed)
        notice(NOTICE_WARNING,
               "No file was changed. `suanpan check` examines the folder, and can save what is sound.");
    return false;
}

const struct failure *reload_failure(const struct server *server)
{
    return server->reload.failure.message[0] ? &server->reload.failure : NULL;
}
