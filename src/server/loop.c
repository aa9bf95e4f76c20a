#include "server/loop.h"

#include "base/clock.h"
#include "commands/blocking.h"
#include "commands/overload.h"
#include "commands/pubsub.h"
#include "commands/scripts.h"
#include "commands/tracking.h"
#include "server/batch.h"
#include "server/busy.h"
#include "server/clients.h"
#include "server/cold.h"
#include "server/supervisor.h"
#include "store/training.h"
#include "store/upkeep.h"
#include "table/depot.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    /* What an event is about. Below these are the listeners; above, the addresses of clients. */
    SOURCE_SIGNAL = MAX_LISTENERS,
    SOURCE_METRICS,
    SOURCE_TLS,
    SOURCE_WAKE, /* a worker or the timer; neither has to be read */

    TURN_CLIENTS = 256,
    TICK_US = 100 * 1000,
    TICKS_A_SECOND = 10,
    SHORTEST_SLICE_US = 100,
    LONGEST_SLICE_US = 1000,
};

static bool watch(const struct server *server, int fd, uint32_t events, uint64_t source)
{
    return epoll_ctl(server->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.u64 = source}}) ==
           0;
}

bool loop_open(struct server *server, struct failure *failure)
{
    server->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    server->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    bool opened = server->epoll_fd >= 0 && watch(server, server->signal_fd, EPOLLIN, SOURCE_SIGNAL) &&
                  watch(server, worker_signal_fd(), EPOLLIN | EPOLLET, SOURCE_WAKE) &&
                  watch(server, server->tls.epoll_fd, EPOLLIN | EPOLLET, SOURCE_TLS) &&
                  watch(server, server->timer_fd, EPOLLIN | EPOLLET, SOURCE_WAKE);
    opened = opened && (!server->metrics.listeners.count ||
                        watch(server, server->metrics.epoll_fd, EPOLLIN, SOURCE_METRICS));
    for (size_t i = 0; opened && i < server->listeners.count; i++)
        opened = watch(server, server->listeners.fds[i], EPOLLIN, i);
    return opened || failure_set_errno(failure, errno, "epoll cannot be set up");
}

bool loop_wake_for(const struct server *server, int fd)
{
    return watch(server, fd, EPOLLIN, SOURCE_WAKE);
}

static void take_signal(struct server *server)
{
    struct signalfd_siginfo signal;
    if (read(server->signal_fd, &signal, sizeof signal) != sizeof signal)
        return;
    notice(NOTICE_NORMAL, "Received SIG%s: shutting down", sigabbrev_np((int)signal.ssi_signo));
    server_request_stop(server, FINAL_IF_NEEDED);
}

/* Whether the loop may sleep, in which case the timer will wake it. A timeout of epoll's own would have the
 * kernel set and clear a hardware timer around every sleep, which costs a virtual machine a third of a lone
 * command. */
static bool prepare_to_sleep(struct server *server)
{
    const struct instance *instance = &server->instance;
    bool may_unblock = server->log_advanced && instance->store->stirred_lines.first;
    if (instance->ready.first || instance->sending.first || instance->loading || may_unblock ||
        server->tracking_has_work || instance->store->waste.count > 0)
        return false;
    int64_t next_us = MIN(server->next_tick_us, MIN(server->next_upkeep_us, server->next_keeper_us));
    next_us = MIN(MIN(next_us, server->next_replication_us), blocking_next_us(instance));
    next_us = MIN(next_us, server->next_spill_us);
    int64_t now_us = clock_steady_us();
    next_us = MIN(next_us, now_us + cron_rest_us(server));
    if (next_us <= now_us || !crew_may_sleep(&server->io.crew))
        return false;
    if (next_us < server->timer_us || server->timer_us <= now_us) {
        struct itimerspec timer = {.it_value = {next_us / 1000000, next_us % 1000000 * 1000}};
        timerfd_settime(server->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
        server->timer_us = next_us;
    }
    return true;
}

/* Returns how many there were. */
static int take_events(struct server *server, bool sleeps)
{
    struct epoll_event events[TURN_CLIENTS];
    int count = epoll_wait(server->epoll_fd, events, TURN_CLIENTS, sleeps ? -1 : 0);
    if (sleeps && server->instance.concerns & CONCERN_DELAY)
        server->instance.polled_ns = clock_steady_ns();
    store_set_time(server->instance.store, clock_unix_ms());
    for (int i = 0; i < count; i++) {
        uint64_t source = events[i].data.u64;
        if (source > SOURCE_WAKE)
            clients_note_events(&server->instance, events[i].data.ptr, events[i].events);
        else if (source == SOURCE_SIGNAL)
            take_signal(server);
        else if (source == SOURCE_TLS)
            server->tls.stirred = true;
        else if (source == SOURCE_METRICS)
            metrics_port_serve(server);
        else if (source < SOURCE_SIGNAL)
            clients_accept(server, source);
    }
    return count;
}

/* With `max-queue-delay`, all input has to be known of, and what came during the last turn has to be told
 * from what ends a sleep. */
static void take_dated_events(struct server *server, bool sleeps)
{
    struct instance *instance = &server->instance;
    int64_t now_ns = clock_steady_ns();
    int count = take_events(server, false);
    if (count == 0 && sleeps)
        count = take_events(server, true);
    for (size_t rounds = instance->clients.length / TURN_CLIENTS + 1; count == TURN_CLIENTS && rounds > 0;
         rounds--)
        count = take_events(server, false);
    instance->polled_ns = MAX(instance->polled_ns, now_ns);
}

void loop_take_events(struct server *server)
{
    take_events(server, false);
}

static void advance_log(struct server *server, int64_t now_us)
{
    struct instance *instance = &server->instance;
    struct log *log = instance->store->log;
    if (!log)
        return;
    uint64_t settled = log->settled, synced = log->synced;
    if (!log_advance(log, now_us / 1000) && log->settled == settled)
        return;
    instance->sync_progress |= log->synced != synced;
    store_set_time(instance->store, instance->store->now_ms);
    clients_release(instance);
    clients_retry(instance);
    server->log_advanced = true;
}

static void send_replies(struct server *server)
{
    member_check_lease(server);
    clients_send(server);
}

static void serve(struct server *server, struct batch *batch)
{
    struct instance *instance = &server->instance;
    io_threads_serve(server, batch, TURN_CLIENTS);
    for (size_t left = MIN(instance->ready.length, TURN_CLIENTS); left > 0 && instance->ready.first; left--) {
        struct client *client = LINK_OWNER(chain_pop(&instance->ready), struct client, in_ready);
        if (clients_may_serve(instance, client))
            batch_add_client(batch, client);
        if (overload_lacks_memory(instance))
            break;
    }
    batch_finish(batch);
}

static void tick(struct server *server, int64_t now_us)
{
    struct instance *instance = &server->instance;
    const struct instance_counts *counts = &instance->counts;
    server->next_tick_us = now_us + TICK_US;
    server->samples[++server->ticks % RATE_SAMPLES] =
        (struct rate_sample){now_us, counts->commands, counts->input_bytes, counts->output_bytes};
    io_threads_tick(server, TICK_US);
    server->peak_bytes = MAX(server->peak_bytes, server_used_bytes());
    capacity_measure(&instance->store->capacity);
    forecast_update(&server->forecast, instance->store, now_us / 1000);
    instance->sync_progress = true;
    clients_retry(instance);
    if (server->ticks % TICKS_A_SECOND != 0)
        return;
    clients_review(instance);
    audit_review(&instance->access.audit);
    if (instance->loading)
        supervisor_tell(&instance->settings, "EXTEND_TIMEOUT_USEC=60000000");
    if (instance->store->log)
        log_trim_if_quiet(instance->store->log);
}

/* After each slice, upkeep rests for some multiple of the time that it took. */
static void keep_up(struct server *server, int64_t now_us, int64_t slice_us)
{
    static const int64_t busy_rests[] = {[UPKEEP_LOW] = 40, [UPKEEP_NORMAL] = 9, [UPKEEP_HIGH] = 1};
    static const int64_t idle_rests[] = {[UPKEEP_LOW] = 10, [UPKEEP_NORMAL] = 0, [UPKEEP_HIGH] = 0};

    struct instance *instance = &server->instance;
    bool busy = instance->counts.commands != server->commands_at_upkeep;
    server->commands_at_upkeep = instance->counts.commands;
    enum upkeep_need need = upkeep_run(instance->store, slice_us);
    pubsub_notify(instance, NULL);
    int64_t end_us = clock_steady_us();
    latency_note(instance, LATENCY_UPKEEP, end_us - now_us);
    if (need == UPKEEP_NONE)
        server->next_upkeep_us = end_us + (busy ? TICK_US / 10 : TICK_US / 2);
    else
        server->next_upkeep_us = end_us + (end_us - now_us) * (busy ? busy_rests : idle_rests)[need];
    if (need != server->upkeep_need)
        clients_retry(instance);
    server->upkeep_need = need;
}

/* A slice grows with the turn before it, so that background work gets its share under load, and is not felt
 * under little. */
static int64_t slice_after(int64_t turn_us)
{
    return MIN(MAX(turn_us / 3, SHORTEST_SLICE_US), LONGEST_SLICE_US);
}

static void work_in_background(struct server *server, int64_t now_us, int64_t slice_us)
{
    struct instance *instance = &server->instance;
    if (now_us >= server->next_tick_us)
        tick(server, now_us);
    if (instance->store->waste.count > 0)
        store_free_waste(instance->store);
    training_advance(instance->store);
    scripts_free_waste(instance->scripts);
    config_saver_advance(server);
    tls_port_advance(server);
    turns_advance(server);
    if (instance->loading)
        return;

    /* A client that has just started to wait may be waiting for upkeep. */
    if (instance->waiting[WAIT_RETRY].first && server->upkeep_need == UPKEEP_NONE)
        server->next_upkeep_us = now_us;
    if (now_us >= server->next_upkeep_us)
        keep_up(server, now_us, slice_us);

    uint64_t attempts = server->keeper.attempts;
    int64_t saving_us = keeper_is_saving(&server->keeper) ? clock_steady_us() : 0;
    server->next_keeper_us = now_us + keeper_advance(&server->keeper, slice_us);
    if (saving_us)
        latency_note(instance, LATENCY_SNAPSHOT, clock_steady_us() - saving_us);
    if (server->keeper.attempts != attempts)
        clients_retry(instance);
    advance_log(server, now_us);
}

/* A replica spends as long on its primary's log as on its clients, so that they cannot hold it back. */
static void replicate(struct server *server, const struct call *outer, int64_t turn_start_us)
{
    int64_t now_us = clock_steady_us();
    int64_t budget_us = MAX(now_us - turn_start_us, LONGEST_SLICE_US);
    int64_t sharding_us = sharding_advance(outer, budget_us),
            replication_us = replication_advance(outer, budget_us);
    server->next_replication_us = now_us + MIN(sharding_us, replication_us);
    if (server->instance.settings.latency_monitor_threshold)
        latency_note(&server->instance, LATENCY_REPLICATION, clock_steady_us() - now_us);
}

static void take_turn(struct server *server, struct batch *batch)
{
    struct instance *instance = &server->instance;
    server->has_failed = (instance->loading && !reload_some(server)) || server->member.is_refused;
    if (server->has_failed)
        return;
    if (instance->concerns & CONCERN_DELAY)
        take_dated_events(server, prepare_to_sleep(server));
    else
        take_events(server, prepare_to_sleep(server));
    int64_t start_us = clock_steady_us();
    advance_log(server, start_us);
    send_replies(server);
    server->log_advanced = false;
    cold_begin_turn(server);
    if (!server->stopping) {
        migrate_advance(&batch->call);
        blocking_advance(&batch->call);
    }
    size_t ready_count = instance->ready.length;
    serve(server, batch);
    if (server->cut_short)
        return;
    depot_dispatch(instance->store->depot);
    if (!deputy_write_log(server, batch, start_us))
        return;
    advance_log(server, start_us);
    replicate(server, &batch->call, start_us);
    advance_log(server, start_us);
    send_replies(server);
    overload_evict(instance);
    cron_advance(&batch->call);
    int64_t served_us = clock_steady_us(), slice_us = slice_after(served_us - start_us);
    io_threads_note_turn(&server->io, ready_count, served_us - start_us);
    work_in_background(server, served_us, slice_us);
    if (!server->stopping)
        blocking_give_turn(&batch->call, slice_us);
    server->tracking_has_work = tracking_advance(instance);
    server->next_spill_us = start_us + cold_end_turn(server);
}

static bool goes_on(struct server *server)
{
    return !server->has_failed && !server->cut_short && (!server->stopping || replication_lingers(server));
}

void loop_stand_in(struct server *server, struct batch *batch)
{
    while (goes_on(server) && !server->deputy.is_recalled)
        take_turn(server, batch);
}

static enum engine_outcome turn_until_done(struct server *server, struct batch *batch)
{
    upgrade_arrive(server);
    crew_change_engine(&server->io.crew);
    while (goes_on(server)) {
        if (!server->stopping && upgrade_advance(server))
            return ENGINE_WANTS_SWAP;
        take_turn(server, batch);
    }
    return server->has_failed ? ENGINE_FAILS : ENGINE_STOPS;
}

void loop_find_commands(struct server *server, struct registry *registry)
{
    static const struct command_family *const families[] = {
        &admin_commands,       &config_commands,   &info_commands,    &memory_commands, &cron_commands,
        &replication_commands, &snapshot_commands, &cluster_commands, &shard_commands};
    const struct access *access = &server->instance.access;
    registry_init(registry, &server->instance.command_stats);
    for (size_t i = 0; i < COUNT_OF(families); i++)
        registry_add(registry, families[i], &server->instance.command_stats);
    registry_add(registry, &migrate_commands, &server->instance.command_stats);
    registry_add(registry, &acl_commands, &server->instance.command_stats);
    for (size_t i = 0; i < access->renamings.count; i++)
        registry_rename(registry, access->renamings.items[i].from, access->renamings.items[i].to);
}

enum engine_outcome loop_run(void *state)
{
    struct server *server = state;
    struct registry registry;
    loop_find_commands(server, &registry);
    access_forget_verdicts(&server->instance.access);

    struct batch batch;
    batch_init(&batch, &server->instance, &registry);
    scripts_attach(server->instance.scripts, busy_attend, &batch);
    enum engine_outcome outcome = turn_until_done(server, &batch);
    deputy_dismiss(&server->deputy);
    scripts_detach(server->instance.scripts);
    batch_free(&batch);
    return outcome;
}

void loop_send_last_replies(struct server *server)
{
    FOR_EACH_CLIENT (client, &server->instance) {
        client->connection.congested = false;
        connection_release(&client->connection,
                           MAX(server->keeper.log.replicated, server->keeper.log.settled));
        connection_send(&client->connection);
    }
}
