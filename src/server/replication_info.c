/* What INFO says of replication. Sentinel goes by these fields, so they keep Redis's names and meanings. */
#include "base/clock.h"
#include "server/info.h"
#include "server/server.h"

static void add_link(const struct server *server, struct buffer *text)
{
    const struct follower *follower = &server->follower;
    const struct settings *settings = &server->instance.settings;
    int64_t now_ms = clock_steady_ms();
    uint64_t position = follower_offset(server);
    bool up = follower->phase == FOLLOWER_STREAMS, syncs = follower->phase > FOLLOWER_GREETS && !up;
    add_text(text, "master_host", follower->primary.host);
    add_number(text, "master_port", follower->primary.port);
    add_text(text, "master_link_status", up ? "up" : "down");
    add_number(text, "master_last_io_seconds_ago", up ? (now_ms - follower->heard_ms) / 1000 : -1);
    add_number(text, "master_sync_in_progress", syncs);
    add_count(text, "slave_read_repl_offset", position + follower->unapplied.length);
    add_count(text, "slave_repl_offset", position);
    if (follower->phase == FOLLOWER_COPIES) {
        uint64_t total = MAX(follower->copy_bytes, follower->copied_bytes);
        add_count(text, "master_sync_total_bytes", total);
        add_count(text, "master_sync_read_bytes", follower->copied_bytes);
        add_count(text, "master_sync_left_bytes", total - follower->copied_bytes);
        add_decimal(text, "master_sync_perc", 100.0 * (double)follower->copied_bytes / (double)MAX(total, 1));
        add_number(text, "master_sync_last_io_seconds_ago", (now_ms - follower->heard_ms) / 1000);
    }
    if (!up) {
        add_number(text, "master_link_down_since_seconds",
                   follower->down_since_ms ? (now_ms - follower->down_since_ms) / 1000 : -1);
        add_text(text, "master_link_down_reason", follower->trouble.message);
    }
    if (follower->migration.active)
        add_text(text, "master_protocol", "redis");
    else
        add_count(text, "slave_lag_bytes", follower->primary_end - MIN(follower->primary_end, position));
    add_number(text, "slave_priority", settings->replica_priority);
    add_number(text, "slave_read_only", 1);
    add_number(text, "replica_announced", settings->replica_announced);
}

static void add_replicas(const struct server *server, struct buffer *text)
{
    static const char *const states[] = {[REPLICA_AWAITS_SNAPSHOT] = "wait_bgsave",
                                         [REPLICA_COPIES] = "send_bulk",
                                         [REPLICA_ONLINE] = "online"};
    const struct settings *settings = &server->instance.settings;
    size_t count = 0;
    FOR_EACH_REPLICA (replica, &server->replicas)
        count += replica_is_attached(replica);
    add_count(text, "connected_slaves", count);
    if (settings->min_replicas_to_write && settings->min_replicas_max_lag)
        add_count(text, "min_slaves_good_slaves", replication_good_replicas(server));

    count = 0;
    FOR_EACH_REPLICA (replica, &server->replicas) {
        if (replica_is_attached(replica))
            buffer_printf(text,
                          "slave%zu:ip=%s,port=%" PRId64 ",state=%s,offset=%" PRIu64 ",lag=%" PRId64 "\r\n",
                          count++, replica->endpoint.host, replica->endpoint.port, states[replica->state],
                          replica->acknowledged, (clock_steady_ms() - replica->heard_ms) / 1000);
    }
}

/* The history and an epoch, counted from the latest, as 40 digits. */
static void add_id(const struct log *log, const char *name, size_t age, struct buffer *text)
{
    bool known = age < log->lineage.count;
    buffer_printf(text, "%s:00000000%016" PRIx64 "%016" PRIx64 "\r\n", name,
                  known || age == 0 ? log->history : 0,
                  known ? log->lineage.epochs[log->lineage.count - 1 - age].id : 0);
}

void replication_section(const struct server *server, struct buffer *text)
{
    static const char *const failovers[] = {[FAILOVER_NONE] = "no-failover",
                                            [FAILOVER_AWAITS_REPLICA] = "waiting-for-sync",
                                            [FAILOVER_HANDS_OVER] = "failover-in-progress"};
    const struct log *log = &server->keeper.log;
    bool follows = server->follower.phase != FOLLOWER_OFF;
    add_text(text, "role", follows ? "slave" : "master");
    if (follows)
        add_link(server, text);
    add_replicas(server, text);
    add_text(text, "master_failover_state", failovers[server->replication.failover.phase]);
    add_id(log, "master_replid", 0, text);
    add_id(log, "master_replid2", 1, text);
    add_count(text, "master_repl_offset", log_end(log));
    add_number(text, "second_repl_offset",
               log->lineage.count > 1 ? (int64_t)log->lineage.epochs[log->lineage.count - 1].start + 1 : -1);

    /* The log on disk is the backlog. */
    uint64_t oldest = MIN(server->keeper.retained.oldest_position, log_end(log));
    add_number(text, "repl_backlog_active", log->mode == LOG_ON);
    add_number(text, "repl_backlog_size", server->instance.settings.log_retention_size);
    add_count(text, "repl_backlog_first_byte_offset", oldest + 1);
    add_count(text, "repl_backlog_histlen", log_end(log) - oldest);
}

void replication_add_stats(const struct server *server, struct buffer *text)
{
    const struct replicas_counts *counts = &server->replicas.counts;
    add_count(text, "total_net_repl_input_bytes", server->follower.input_bytes);
    add_count(text, "total_net_repl_output_bytes", counts->output_bytes);
    add_count(text, "sync_full", counts->copies);
    add_count(text, "sync_full_resumed", counts->resumed_copies);
    add_count(text, "sync_partial_ok", counts->resumptions);
    add_count(text, "sync_partial_err", counts->failed_resumptions);
    add_count(text, "sync_rewinds", server->follower.rewinds);
    add_count(text, "replica_messages_dropped", counts->dropped_publications);
}
