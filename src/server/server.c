/* Starting and stopping, and the engine's face to the host. */
#include "server/server.h"

#include "base/clock.h"
#include "base/random.h"
#include "commands/overload.h"
#include "commands/scripts.h"
#include "fingerprint.h"
#include "persist/stage.h"
#include "server/cold.h"
#include "server/loop.h"
#include "server/supervisor.h"
#include "server/users.h"
#include "store/training.h"
#include "table/merge.h"
#include "table/page_reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    /* Listeners, the log, snapshots and the like; and cold files that are being read. */
    RESERVED_FILES = 128 + METRICS_CONNECTIONS + 2 * IO_WORKERS
};

int64_t server_make_room_for_clients(int64_t maxclients)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t wanted = (rlim_t)maxclients + RESERVED_FILES;
    if (limit.rlim_cur < wanted) {
        limit.rlim_cur = MIN(wanted, limit.rlim_max);
        setrlimit(RLIMIT_NOFILE, &limit);
        getrlimit(RLIMIT_NOFILE, &limit);
    }
    return (int64_t)MIN(limit.rlim_cur, wanted) - RESERVED_FILES;
}

bool server_check_settings(const struct settings *settings, struct failure *failure)
{
    return overload_read_limit(settings, &(size_t){0}, failure) &&
           latency_read_percentiles(settings->latency_tracking_info_percentiles,
                                    (double[LATENCY_PERCENTILES_MAX]){0}, &(size_t){0}, failure);
}

size_t server_used_bytes(void)
{
    struct memory_usage usage = memory_usage();
    return usage.general_bytes + usage.slab_live_bytes;
}

/* As in Redis, the other paths in the settings are relative to the data folder. */
static bool enter_folder(struct settings *settings, struct failure *failure)
{
    char *path = chdir(settings->dir) == 0 ? getcwd(NULL, 0) : NULL;
    if (!path)
        return failure_set_errno(failure, errno, "the data folder %s cannot be opened", settings->dir);
    memory_free(settings->dir);
    settings->dir = bytes_duplicate(bytes_of(path));
    free(path);

    notice_set_level(settings->loglevel);
    int error = settings->logfile[0] ? notice_set_file(settings->logfile) : 0;
    return !error || failure_set_errno(failure, error, "the logfile %s cannot be opened", settings->logfile);
}

static bool fit_clients(struct settings *settings, struct failure *failure)
{
    int64_t allowed = server_make_room_for_clients(settings->maxclients);
    if (allowed < 1)
        return failure_set(failure, "the limit on open files is too low: raise `ulimit -n`");
    if (allowed < settings->maxclients)
        notice(NOTICE_WARNING,
               "maxclients is lowered to %" PRId64 " to fit the limit on open files (`ulimit -n`)", allowed);
    settings->maxclients = allowed;
    return true;
}

/* Comes after all that is likely to fail, whose messages are then still seen, and before any worker starts.
 */
static bool detach(struct server *server, struct failure *failure)
{
    const struct settings *settings = &server->instance.settings;
    if (settings->daemonize && !supervisor_waits(settings) && daemon(true, false) < 0)
        return failure_set_errno(failure, errno, "the server cannot become a daemon");
    if (!settings->pidfile[0])
        return true;
    FILE *file = fopen(settings->pidfile, "we");
    if (file)
        fprintf(file, "%d\n", getpid());
    server->wrote_pidfile = file && fclose(file) == 0;
    return server->wrote_pidfile ||
           failure_set_errno(failure, errno, "the pidfile %s cannot be written", settings->pidfile);
}

static bool configure(struct server *server, int argc, char **argv, struct failure *failure)
{
    struct settings *settings = &server->instance.settings;
    struct config_rest rest = {0};
    bool valid = config_read_arguments(settings, argc, argv, &server->config.source, &rest, failure) &&
                 server_check_settings(settings, failure) && enter_folder(settings, failure);
    if (valid)
        notice(NOTICE_NORMAL, "Suanpan " SUANPAN_VERSION " is starting, with its data in %s", settings->dir);
    if (valid && rest.without_effect.length > 0)
        settings_notice_no_effect(buffer_bytes(&rest.without_effect));
    if (valid && !settings->appendonly)
        notice(NOTICE_WARNING, "appendonly is no, so a crash loses every write since the last snapshot");
    valid = valid && users_open(server, &rest.directives, failure);
    config_rest_free(&rest);
    return valid;
}

static bool start(struct server *server, int argc, char **argv, struct failure *failure)
{
    struct instance *instance = &server->instance;
    struct settings *settings = &instance->settings;
    if (!configure(server, argc, argv, failure))
        return false;

    instance->store = store_create(settings);
    instance->scripts = scripts_create();
    instance->loading = true;
    store_set_time(instance->store, server->started_ms);
    instance_apply_settings(instance);
    io_threads_open(server);
    return fit_clients(settings, failure) && listeners_open(&server->listeners, settings, failure) &&
           tls_port_configure(&server->tls, settings, failure) &&
           metrics_port_open(&server->metrics, settings, failure) &&
           keeper_open(&server->keeper, settings, instance->store, failure) && cold_open(server, failure) &&
           upgrade_open(server, failure) && stage_finish(server->keeper.folder, failure) &&
           replication_open(server, failure) && sharding_open(server, failure) &&
           inheritance_open(server, failure) && detach(server, failure) && loop_open(server, failure);
}

bool server_request_stop(struct server *server, enum final_snapshot snapshot)
{
    struct keeper *keeper = &server->keeper;
    const struct settings *settings = &server->instance.settings;
    bool wanted = keeper_logs(keeper) ? keeper->needs_snapshot : settings->save.count > 0;
    bool saves = snapshot == FINAL_ALWAYS ||
                 (snapshot == FINAL_IF_NEEDED && wanted && keeper_unsaved_changes(keeper) > 0);
    /* A snapshot would hold a part of what a running script does. */
    bool can_save = !(server->instance.concerns & CONCERN_BUSY);
    server->stopping = server->instance.loading || !saves || (can_save && keeper_save_now(keeper) == 0);
    if (!server->stopping) {
        notice(NOTICE_WARNING,
               "The server goes on, since stopping now would lose data. SHUTDOWN NOSAVE stops it anyway.");
        return false;
    }
    /* Whatever ran after the snapshot might be acknowledged and lost. */
    FOR_EACH_CLIENT (client, &server->instance)
        client->closing |= !(client->modes & MODE_REPLICA);
    store_follow(server->instance.store, true);
    server->replication.linger_until_ms = clock_steady_ms() + settings->shutdown_timeout * 1000;
    return true;
}

static bool close_server(void *state)
{
    struct server *server = state;
    struct instance *instance = &server->instance;
    listeners_close(&server->listeners, &instance->settings);
    worker_await(WORKER_DEPUTY);
    io_threads_close(server);
    tls_port_close(&server->tls);
    config_saver_close(server);
    metrics_port_close(&server->metrics);
    turn_leave(&server->turns.snapshot);
    cron_close(&server->cron);
    upgrade_close();
    sharding_close(server);
    migrate_close(server);
    replication_close(server);
    cold_close(server);
    export_close(&server->export);
    inheritance_close(server);
    int error = keeper_close(&server->keeper);
    if (error)
        notice(NOTICE_WARNING, "The end of the log could not be written and synced: %s", strerror(error));
    else
        loop_send_last_replies(server);
    if (server->wrote_pidfile)
        unlink(instance->settings.pidfile);
    if (server->stopping)
        notice(NOTICE_NORMAL, "Suanpan has stopped");

    if (instance->store)
        training_stop(instance->store);
    instance_clear(instance);
    scripts_free(instance->scripts);
    replicas_free(&server->replicas);
    /* The system takes the data's memory back far faster. The leak checker wants to see it go piece by piece.
     */
#ifdef __SANITIZE_ADDRESS__
    if (instance->store)
        store_free(instance->store);
#endif
    settings_free(&instance->settings);
    memory_free(server);
    return !error;
}

static void *open_server(int argc, char **argv, int signal_fd)
{
    struct server *server = memory_allocate_zeroed(sizeof *server);
    server->signal_fd = signal_fd;
    server->started_ms = clock_unix_ms();
    for (size_t i = 0; i < 5; i++)
        snprintf(server->run_id + 8 * i, 9, "%08" PRIx32, (uint32_t)random_secret());
    settings_init(&server->instance.settings);
    access_init(&server->instance);

    struct failure failure;
    if (start(server, argc, argv, &failure))
        return server;
    notice_fatal(failure.message);
    close_server(server);
    return NULL;
}

static void run_job(enum worker worker, void *job)
{
    switch (MIN(worker, WORKER_IO)) {
    case WORKER_IO:
        porter_run(job);
        break;
    case WORKER_DEPUTY:
        deputy_job_run(job);
        break;
    case WORKER_FEED:
    case WORKER_CATCH_UP:
        feed_job_run(job);
        break;
    case WORKER_HANDSHAKE:
        handshake_job_run(job);
        break;
    case WORKER_CONFIG:
        config_job_run(job);
        break;
    case WORKER_ZONES:
        zone_job_run(job);
        break;
    case WORKER_UPGRADE:
        upgrade_job_run(job);
        break;
    case WORKER_SPILL:
        merge_job_run(job);
        break;
    case WORKER_COLD_READ:
    case WORKER_COLD_SCAN:
        read_job_run(job);
        break;
    case WORKER_MIGRATE:
        courier_run(job);
        break;
    case WORKER_TRAIN:
        training_job_run(job);
        break;
    case WORKER_ETCD:
        round_run(job);
        break;
    case WORKER_DIAL:
        dial_job_run(job);
        break;
    case WORKER_FOLLOW:
        follower_job_run(job);
        break;
    default:
        keeper_run_job(worker, job);
    }
}

EXPORTED extern const struct engine suanpan_engine;
const struct engine suanpan_engine = {ENGINE_FINGERPRINT, open_server, loop_run, close_server, run_job};
