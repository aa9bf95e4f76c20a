/* All the state of a running server, which outlives any one engine. Command thread only. */
#pragma once

#include "base/engine.h"
#include "commands/call.h"
#include "net/listener.h"
#include "persist/keeper.h"
#include "server/config_saver.h"
#include "server/cron.h"
#include "server/deputy.h"
#include "server/export.h"
#include "server/forecast.h"
#include "server/inheritance.h"
#include "server/io_threads.h"
#include "server/metrics_port.h"
#include "server/migrate.h"
#include "server/reload.h"
#include "server/replication.h"
#include "server/sharding.h"
#include "server/tls_port.h"
#include "server/turns.h"
#include "server/upgrade.h"
#include "store/upkeep.h"

enum {
    RATE_SAMPLES = 16
};

struct server {
    struct instance instance; /* first, for server_of */
    struct keeper keeper;
    struct inheritance inheritance;
    struct reload reload;
    struct upgrade upgrade;
    struct turns turns;
    struct cron cron;
    struct metrics_port metrics;
    struct export export;
    struct replication replication;
    struct replicas replicas;
    struct follower follower;
    struct member member;
    struct modulo modulo;
    struct taker taker;
    struct handover handover;
    struct dialer dialer;
    bool reroutes;
    uint64_t routed_version; /* of the share */
    struct migrate migrate;
    struct listeners listeners;
    struct tls_port tls;
    struct io_threads io;
    struct deputy deputy;
    int epoll_fd, signal_fd, timer_fd;
    int cold_lock; /* the folder that `cold` links to, or 0 */
    bool stopping, has_failed, wrote_pidfile;
    bool cut_short; /* it stopped in the middle of a script, so memory is ahead of the log for good */
    bool tracking_has_work;
    bool log_advanced; /* since blocked clients were last looked at */

    struct config_saver config;
    char run_id[41];
    int64_t started_ms;

    /* By the steady clock. */
    int64_t next_tick_us, next_upkeep_us, next_keeper_us, next_replication_us, next_spill_us, timer_us;
    uint64_t ticks;
    uint64_t commands_at_upkeep;
    enum upkeep_need upkeep_need;

    struct forecast forecast;
    size_t peak_bytes;
    struct rate_sample {
        int64_t time_us;
        uint64_t commands, input_bytes, output_bytes;
    } samples[RATE_SAMPLES]; /* by tick */
};

static inline struct server *server_of(const struct call *call)
{
    return (struct server *)call->instance;
}

/* Raises the limit on open files to suit `maxclients`. Returns how many clients it allows. */
int64_t server_make_room_for_clients(int64_t maxclients);

/* Checks the values whose form the table of settings does not know. */
MUST_USE bool server_check_settings(const struct settings *settings, struct failure *failure);

enum final_snapshot {
    FINAL_IF_NEEDED, /* if there are save points, and the log does not hold everything */
    FINAL_ALWAYS,
    FINAL_NEVER,
};

/* Has the server stop after this batch, or once its replicas have the whole log. False, and it goes on, if
 * the snapshot fails. */
bool server_request_stop(struct server *server, enum final_snapshot snapshot);

size_t server_used_bytes(void);

void cluster_section(const struct server *server, struct buffer *text);

/* The families of commands in this folder. */
extern const struct command_family acl_commands, admin_commands, cluster_commands, config_commands,
    cron_commands, info_commands, memory_commands, replication_commands, shard_commands, snapshot_commands;
