/* INFO. Fields that Redis has keep its names and meanings, since tools read them. */
#include "server/info.h"

#include "base/clock.h"
#include "base/machine.h"
#include "commands/scripts.h"
#include "commands/tracking.h"
#include "server/cold.h"
#include "server/server.h"
#include "table/roster.h"
#include "types/zset.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

static void server_section(const struct server *server, struct buffer *text)
{
    struct utsname system;
    uname(&system);
    int64_t uptime = (server->instance.store->now_ms - server->started_ms) / 1000;
    add_text(text, "redis_version", REDIS_VERSION);
    add_text(text, "suanpan_version", SUANPAN_VERSION);
    add_text(text, "redis_mode", server->instance.routes.clustered ? "cluster" : "standalone");
    buffer_printf(text, "os:%s %s %s\r\n", system.sysname, system.release, system.machine);
    add_count(text, "arch_bits", 8 * sizeof(void *));
    add_text(text, "multiplexing_api", "epoll");
    add_number(text, "process_id", getpid());
    add_text(text, "run_id", server->run_id);
    add_number(text, "tcp_port",
               server->instance.settings.port ? server->instance.settings.port : server->tls.port);
    tls_port_add_info(&server->tls, text);
    add_number(text, "server_time_usec", clock_unix_us());
    add_number(text, "uptime_in_seconds", uptime);
    add_number(text, "uptime_in_days", uptime / 86400);
    config_saver_add_info(&server->config, text);
    upgrade_add_info(&server->upgrade, text);
}

static void clients_section(const struct server *server, struct buffer *text)
{
    const struct instance *instance = &server->instance;
    size_t largest_input = 0, largest_output = 0, blocked = 0, subscribed = 0, watching = 0, replicas = 0;
    FOR_EACH_CLIENT (client, instance) {
        largest_input = MAX(largest_input, client->connection.unparsed.length);
        largest_output = MAX(largest_output, connection_unsent(&client->connection));
        subscribed += client_class(client) == CLIENT_PUBSUB;
        replicas += client_class(client) == CLIENT_REPLICA;
        watching += client->transaction.watched.count > 0;
        blocked += client_is_blocked(client) || client->wait == WAIT_PAUSE;
    }
    add_count(text, "connected_clients", instance->clients.length - replicas);
    add_number(text, "maxclients", instance->settings.maxclients);
    add_count(text, "client_recent_max_input_buffer", largest_input);
    add_count(text, "client_recent_max_output_buffer", largest_output);
    add_count(text, "blocked_clients", blocked);
    add_count(text, "tracking_clients", tracking_usage(instance).clients);
    add_count(text, "pubsub_clients", subscribed);
    add_count(text, "watching_clients", watching);
    add_count(text, "clients_in_timeout_table", instance->timers.count);
    add_count(text, "total_blocking_keys", instance->store->line_count);
    add_count(text, "total_blocking_keys_on_nokey", instance->store->group_line_count);
    add_count(text, "large_clients_bytes", instance->client_bytes);
    add_count(text, "large_clients_limit_bytes",
              instance->client_bytes_limit == SIZE_MAX ? 0 : instance->client_bytes_limit);
    add_count(text, "clients_awaiting_log", instance->held.length);
}

static void add_scripts(const struct instance *instance, struct buffer *text)
{
    struct script_usage usage = scripts_usage(instance->scripts);
    add_size(text, "used_memory_lua", usage.eval_bytes);
    add_size(text, "used_memory_vm_total", usage.held_bytes);
    add_size(text, "used_memory_scripts", usage.source_bytes);
    add_count(text, "number_of_cached_scripts", usage.scripts);
    add_count(text, "number_of_functions", usage.functions);
    add_count(text, "number_of_libraries", instance->store->libraries.all.count);
}

static void memory_section(const struct server *server, struct buffer *text)
{
    const struct store *store = server->instance.store;
    struct memory_usage usage = memory_usage();
    size_t used = server_used_bytes(), resident = machine_resident_bytes(),
           dataset = usage.slab_live_bytes + usage.large_bytes;
    add_size(text, "used_memory", used);
    add_size(text, "used_memory_rss", resident);
    add_size(text, "used_memory_peak", MAX(server->peak_bytes, used));
    add_count(text, "used_memory_overhead", used - dataset);
    add_count(text, "used_memory_dataset", dataset);
    add_scripts(&server->instance, text);
    add_size(text, "total_system_memory", (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize());
    forecast_add_info(&server->forecast, store, text);
    add_count(text, "allocator_frag_bytes", usage.slab_held_bytes - usage.slab_live_bytes);
    add_decimal(text, "mem_fragmentation_ratio", (double)resident / (double)used);
    add_number(text, "mem_fragmentation_bytes", (int64_t)resident - (int64_t)used);
    add_number(text, "active_defrag_running", upkeep_is_compacting(store));
    add_count(text, "lazyfree_pending_objects", store->dead_values.count + store->dead_databases.count);
}

static void add_loading(const struct keeper *keeper, struct recovery_progress progress, struct buffer *text)
{
    double part = (double)progress.done_bytes / (double)MAX(progress.total_bytes, 1);
    double elapsed = (double)(keeper->store->now_ms - keeper->opened_ms) / 1000;
    add_number(text, "loading_start_time", keeper->opened_ms / 1000);
    add_count(text, "loading_total_bytes", progress.total_bytes);
    add_count(text, "loading_loaded_bytes", progress.done_bytes);
    add_decimal(text, "loading_loaded_perc", 100 * part);
    add_number(text, "loading_eta_seconds", part > 0 ? (int64_t)(elapsed / part - elapsed) + 1 : 1);
}

/* The running snapshot, or else the last. */
static void add_snapshot(const struct keeper *keeper, struct buffer *text)
{
    bool saving = keeper_is_saving(keeper);
    uint64_t written = keeper->snapshot.facts.bytes,
             left = saving ? snapshot_bytes_left(&keeper->snapshot) : 0;
    int64_t elapsed_ms = saving ? keeper->store->now_ms - keeper->started_ms : keeper->last_duration_ms;
    double rate = (double)written * 1000 / (double)MAX(elapsed_ms, 1);
    /* Once it is under way, a snapshot that cannot reach its pace is judged by what it does reach. */
    double expected = keeper->rate && (elapsed_ms < 1000 || rate > 0.9 * (double)keeper->rate)
                          ? (double)keeper->rate
                          : rate;
    add_count(text, "snapshot_bytes_written", written);
    add_count(text, "snapshot_bytes_total", written + left);
    add_decimal(text, "snapshot_progress_perc",
                written ? 100.0 * (double)written / (double)(written + left) : 0);
    add_count(text, "snapshot_rate", (uint64_t)rate);
    add_count(text, "snapshot_target_rate", saving ? keeper->rate : 0);
    add_number(text, "snapshot_eta_seconds",
               saving && expected > 0 ? (int64_t)((double)left / expected + 0.999) : -1);
    add_number(text, "snapshot_misses_deadline", keeper->misses_deadline);
    add_text(text, "snapshot_last_error", keeper->last_error ? strerror(keeper->last_error) : "");
    add_count(text, "snapshot_last_position", keeper->last.position);
    add_count(text, "snapshot_files", keeper->retained.snapshots);
    add_count(text, "snapshot_files_bytes", keeper->retained.snapshot_bytes);
}

static void add_log(const struct keeper *keeper, struct buffer *text)
{
    const struct log *log = &keeper->log;
    add_text(text, "aof_last_write_status", log_refusal(log) ? "err" : "ok");
    add_count(text, "aof_current_size", keeper->last.bytes + log_end(log) - keeper->last.position);
    add_count(text, "aof_base_size", keeper->last.bytes);
    add_count(text, "aof_buffer_length", log_end(log) - log->written);
    add_number(text, "aof_pending_bio_fsync", worker_is_busy(WORKER_LOG_SYNC));
    add_text(text, "log_last_error", log_refusal(log) ? strerror(log_refusal(log)) : "");
    add_count(text, "log_position", log_end(log));
    add_count(text, "log_written_position", log->written);
    add_count(text, "log_synced_position", log->synced);
    add_count(text, "log_files", keeper->retained.segments);
    add_count(text, "log_files_bytes", keeper->retained.log_bytes);
    add_number(text, "log_restorable_since", keeper->retained.oldest_ms / 1000);
    add_decimal(text, "recovery_estimate_seconds", keeper_recovery_seconds(keeper));
}

static void persistence_section(const struct server *server, struct buffer *text)
{
    const struct keeper *keeper = &server->keeper;
    bool saving = keeper_is_saving(keeper), appendonly = server->instance.settings.appendonly;
    const char *status = keeper->last_error && keeper->last_error != ECANCELED ? "err" : "ok";
    int64_t last_seconds = keeper->last_duration_ms < 0 ? -1 : keeper->last_duration_ms / 1000;
    int64_t current_seconds = saving ? (keeper->store->now_ms - keeper->started_ms) / 1000 : -1;
    add_number(text, "loading", server->instance.loading);
    add_number(text, "async_loading", 0);
    if (keeper->recovery)
        add_loading(keeper, recovery_progress(keeper->recovery), text);
    else if (server->inheritance.staging)
        add_loading(keeper, inheritance_progress(&server->inheritance), text);
    add_count(text, "rdb_changes_since_last_save", keeper->recovery ? 0 : keeper_unsaved_changes(keeper));
    add_number(text, "rdb_bgsave_in_progress", saving);
    add_number(text, "rdb_last_save_time", keeper->last_save_ms / 1000);
    add_text(text, "rdb_last_bgsave_status", status);
    add_number(text, "rdb_last_bgsave_time_sec", last_seconds);
    add_number(text, "rdb_current_bgsave_time_sec", current_seconds);
    add_count(text, "rdb_saves", keeper->successes);
    add_number(text, "aof_enabled", appendonly);
    add_number(text, "aof_rewrite_in_progress", saving);
    add_number(text, "aof_rewrite_scheduled",
               keeper->scheduled || (appendonly && keeper->needs_snapshot && !saving));
    add_number(text, "aof_last_rewrite_time_sec", last_seconds);
    add_number(text, "aof_current_rewrite_time_sec", current_seconds);
    add_text(text, "aof_last_bgrewrite_status", status);
    add_log(keeper, text);
    add_count(text, "aof_stalled_writes", server->deputy.takeovers);
    add_snapshot(keeper, text);
    turns_add_info(&server->turns, text);
}

static void add_rates(const struct server *server, struct buffer *text)
{
    const struct rate_sample *last = &server->samples[server->ticks % RATE_SAMPLES];
    const struct rate_sample *first = &server->samples[(server->ticks + 1) % RATE_SAMPLES];
    double seconds = first->time_us ? (double)(last->time_us - first->time_us) / 1e6 : RATE_SAMPLES / 10.0;
    add_count(text, "instantaneous_ops_per_sec",
              (uint64_t)((double)(last->commands - first->commands) / seconds));
    add_decimal(text, "instantaneous_input_kbps",
                (double)(last->input_bytes - first->input_bytes) / seconds / 1024);
    add_decimal(text, "instantaneous_output_kbps",
                (double)(last->output_bytes - first->output_bytes) / seconds / 1024);
}

static void stats_section(const struct server *server, struct buffer *text)
{
    const struct instance_counts *counts = &server->instance.counts;
    const struct store_counts *store = &server->instance.store->counts;
    add_count(text, "total_connections_received", counts->connections);
    add_count(text, "total_commands_processed", counts->commands);
    add_count(text, "total_net_input_bytes", counts->input_bytes);
    add_count(text, "total_net_output_bytes", counts->output_bytes);
    add_rates(server, text);
    add_count(text, "rejected_connections", counts->rejected_connections);
    replication_add_stats(server, text);
    add_count(text, "expired_keys", store->expired);
    add_count(text, "expired_subkeys", store->expired_fields);
    add_count(text, "evicted_keys", store->evicted);
    add_count(text, "keyspace_hits", store->hits);
    add_count(text, "keyspace_misses", store->misses);
    add_count(text, "pubsub_channels", server->instance.topics[TOPIC_CHANNEL].all.length);
    add_count(text, "pubsub_patterns", server->instance.topics[TOPIC_PATTERN].all.length);
    add_count(text, "pubsubshard_channels", server->instance.topics[TOPIC_SHARD].all.length);
    add_count(text, "total_shed_requests", counts->shed);
    add_count(text, "evicted_clients", counts->evicted_clients);
    cron_add_info(&server->cron, text);
    struct tracking_usage tracking = tracking_usage(&server->instance);
    add_count(text, "tracking_total_keys", tracking.keys);
    add_count(text, "tracking_total_items", tracking.items);
    add_count(text, "tracking_total_prefixes", tracking.prefixes);
    add_count(text, "migrate_cached_sockets", server->migrate.courier.route.host != NULL);
    add_count(text, "total_error_replies", counts->errors);
    add_count(text, "total_reads_processed", counts->reads);
    add_count(text, "total_writes_processed", counts->writes);
    io_threads_add_info(&server->io, text);
    add_count(text, "client_query_buffer_limit_disconnections", counts->input_limit_closes);
    add_count(text, "client_output_buffer_limit_disconnections", counts->output_limit_closes);
    audit_add_info(&server->instance.access.audit, text);
}

static void cpu_section(const struct server *server, struct buffer *text)
{
    /* Only a thread can ask for its own, so the deputy leaves that out. */
    for (int whole = 1; whole >= (int)server->deputy.stands_in; whole--) {
        struct rusage usage;
        getrusage(whole ? RUSAGE_SELF : RUSAGE_THREAD, &usage);
        const char *suffix = whole ? "" : "_main_thread";
        buffer_printf(text, "used_cpu_sys%s:%ld.%06ld\r\n", suffix, usage.ru_stime.tv_sec,
                      usage.ru_stime.tv_usec);
        buffer_printf(text, "used_cpu_user%s:%ld.%06ld\r\n", suffix, usage.ru_utime.tv_sec,
                      usage.ru_utime.tv_usec);
    }
}

static void commandstats_section(const struct server *server, struct buffer *text)
{
    const command_stats_vector *all = &server->instance.command_stats;
    for (size_t i = 0; i < all->count; i++) {
        const struct command_stats *stats = all->items[i];
        if (stats->calls || stats->rejected)
            buffer_printf(text,
                          "cmdstat_%s:calls=%" PRIu64 ",usec=%" PRIu64
                          ",usec_per_call=%.2f,rejected_calls=%" PRIu64 ",failed_calls=%" PRIu64 "\r\n",
                          stats->name, stats->calls, stats->duration_ns / 1000,
                          (double)stats->duration_ns / 1000 / (double)MAX(stats->calls, 1), stats->rejected,
                          stats->failed);
    }
}

static void errorstats_section(const struct server *server, struct buffer *text)
{
    for (size_t i = 0; i < server->instance.error_counts.count; i++) {
        const struct error_count *error = &server->instance.error_counts.items[i];
        buffer_printf(text, "errorstat_%s:count=%" PRIu64 "\r\n", error->code, error->count);
    }
}

static void latencystats_section(const struct server *server, struct buffer *text)
{
    latency_add_info(&server->instance, text);
}

static void tables_section(const struct server *server, struct buffer *text)
{
    const struct store *store = server->instance.store;
    uint64_t tables = 0, rows = 0, bytes = 0, indexes_bytes = 0;
    for (unsigned i = 0; i < store->database_count; i++) {
        const struct catalog *catalog = &store->databases[i]->catalog;
        rows += store->databases[i]->rows;
        for (size_t j = 0; j < catalog->tables.count; j++) {
            tables += !catalog->tables.items[j]->dropped;
            bytes += table_bytes(catalog->tables.items[j]);
            indexes_bytes += roster_bytes(catalog->tables.items[j]->roster);
        }
    }
    add_count(text, "tables", tables);
    add_count(text, "table_rows", rows);
    add_count(text, "table_bytes", bytes);
    add_count(text, "table_index_bytes", indexes_bytes);
}

static void keyspace_section(const struct server *server, struct buffer *text)
{
    const struct store *store = server->instance.store;
    for (unsigned i = 0; i < store->database_count; i++) {
        const struct database *database = store->databases[i];
        const struct deadlines *deadlines = &database->deadlines;
        int64_t left_ms =
            deadlines->count ? (int64_t)(deadlines->sum_ms / deadlines->count) - store->now_ms : 0;
        if (database_size(database) == 0)
            continue;
        buffer_printf(text, "db%u:keys=%" PRIu64 ",expires=%" PRIu64 ",avg_ttl=%" PRId64, i,
                      database_size(database), deadlines->count, MAX(left_ms, 0));
        if (zset_length(database->agenda) > 0)
            buffer_printf(text, ",subexpiry=%zu", zset_length(database->agenda));
        buffer_append(text, BYTES("\r\n"));
    }
}

static const struct section {
    const char *title;
    void (*write)(const struct server *server, struct buffer *text);
    bool on_request;
} SECTIONS[] = {
    {"Server", server_section},
    {"Clients", clients_section},
    {"Memory", memory_section},
    {"Persistence", persistence_section},
    {"Stats", stats_section},
    {"Replication", replication_section},
    {"CPU", cpu_section},
    {"Commandstats", commandstats_section, true},
    {"Errorstats", errorstats_section},
    {"Latencystats", latencystats_section, true},
    {"Cluster", cluster_section},
    {"Tables", tables_section},
    {"Cold", cold_section},
    {"Keyspace", keyspace_section},
};

void info_write_all(const struct server *server, struct buffer *text)
{
    for (size_t i = 0; i < COUNT_OF(SECTIONS); i++)
        SECTIONS[i].write(server, text);
}

static bool is_wanted(const struct call *call, const struct section *section)
{
    bool wanted = call->count == 1 && !section->on_request;
    for (size_t i = 1; i < call->count; i++)
        wanted |= call_is(call, i, section->title) || call_is(call, i, "all") ||
                  call_is(call, i, "everything") || (call_is(call, i, "default") && !section->on_request);
    return wanted;
}

static enum status info(struct call *call)
{
    struct buffer text = {0};
    for (const struct section *section = SECTIONS; section < SECTIONS + COUNT_OF(SECTIONS); section++) {
        if (is_wanted(call, section)) {
            buffer_printf(&text, "%s# %s\r\n", text.length ? "\r\n" : "", section->title);
            section->write(server_of(call), &text);
        }
    }
    return reply_report(call->reply, &text);
}

static const struct command COMMANDS[] = {
    {"info", info, -1, COMMAND_ANYTIME | COMMAND_DANGEROUS, NO_KEYS, "[section ...]",
     "Tells how the server is doing."},
    {0},
};

const struct command_family info_commands = {"server", NULL, COMMANDS};
