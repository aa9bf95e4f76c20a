#include "base/settings.h"

#include "base/machine.h"
#include "base/memory.h"

#include <limits.h>

static const char *const LEVELS[] = {"debug", "verbose", "notice", "warning", "nothing", NULL};
static const char *const FSYNC_POLICIES[] = {"everysec", "always", "no", NULL};
static const char *const CLIENT_AUTHS[] = {"yes", "optional", "no", NULL};
static const char *const DEBUG_RULES[] = {"yes", "local", "no", NULL};
static const char *const SUPERVISORS[] = {"no", "systemd", "auto", NULL};
static const char *const CHANNEL_RULES[] = {"resetchannels", "allchannels", NULL};
static const char *const ONLY_YES[] = {"yes", NULL};

#define AT(member) offsetof(struct settings, member)

static const struct setting SETTINGS[] = {
    {"bind", SETTING_WORDS, AT(bind), "127.0.0.1 -::1", SETTING_AT_START},
    {"port", SETTING_INTEGER, AT(port), "6379", SETTING_AT_START, 0, 65535},
    {"unixsocket", SETTING_TEXT, AT(unixsocket), "", SETTING_AT_START},
    {"unixsocketperm", SETTING_OCTAL, AT(unixsocketperm), "0", SETTING_AT_START, 0, 0777},
    {"unixsocketgroup", SETTING_TEXT, AT(unixsocketgroup), "", SETTING_AT_START},
    {"tcp-backlog", SETTING_INTEGER, AT(tcp_backlog), "4096", SETTING_AT_START, 0, INT_MAX},
    {"tcp-keepalive", SETTING_INTEGER, AT(tcp_keepalive), "300", 0, 0, 32767},
    {"timeout", SETTING_INTEGER, AT(timeout), "0", 0, 0, INT_MAX},
    {"maxclients", SETTING_INTEGER, AT(maxclients), "10000", 0, 1, UINT_MAX},
    {"protected-mode", SETTING_BOOL, AT(protected_mode), "yes"},
    {"requirepass", SETTING_TEXT, AT(requirepass), "", SETTING_SECRET},
    {"admin-password", SETTING_TEXT, AT(admin_password), "", SETTING_SECRET},
    {"enable-debug-command", SETTING_CHOICE, AT(enable_debug_command), "yes", SETTING_AT_START,
     .choices = DEBUG_RULES},
    {"aclfile", SETTING_TEXT, AT(aclfile), "", SETTING_AT_START},
    {"acl-pubsub-default", SETTING_CHOICE, AT(acl_pubsub_default), "resetchannels", .choices = CHANNEL_RULES},
    {"acllog-max-len", SETTING_INTEGER, AT(acllog_max_len), "128", 0, 0, INT_MAX},
    {"tls-port", SETTING_INTEGER, AT(tls_port), "0", 0, 0, 65535},
    {"tls-replication", SETTING_BOOL, AT(tls_replication), "no"},
    {"tls-cert-file", SETTING_TEXT, AT(tls.own.cert_file), ""},
    {"tls-key-file", SETTING_TEXT, AT(tls.own.key_file), ""},
    {"tls-key-file-pass", SETTING_TEXT, AT(tls.own.key_file_pass), "", SETTING_SECRET},
    {"tls-client-cert-file", SETTING_TEXT, AT(tls.client.cert_file), ""},
    {"tls-client-key-file", SETTING_TEXT, AT(tls.client.key_file), ""},
    {"tls-client-key-file-pass", SETTING_TEXT, AT(tls.client.key_file_pass), "", SETTING_SECRET},
    {"tls-ca-cert-file", SETTING_TEXT, AT(tls.ca_cert_file), ""},
    {"tls-ca-cert-dir", SETTING_TEXT, AT(tls.ca_cert_dir), ""},
    {"tls-dh-params-file", SETTING_TEXT, AT(tls.dh_params_file), ""},
    {"tls-auth-clients", SETTING_CHOICE, AT(tls.auth_clients), "yes", .choices = CLIENT_AUTHS},
    {"tls-protocols", SETTING_WORDS, AT(tls.protocols), ""},
    {"tls-ciphers", SETTING_TEXT, AT(tls.ciphers), ""},
    {"tls-ciphersuites", SETTING_TEXT, AT(tls.ciphersuites), ""},
    {"tls-prefer-server-ciphers", SETTING_BOOL, AT(tls.prefer_server_ciphers), "no"},
    {"tls-session-caching", SETTING_BOOL, AT(tls.session_caching), "yes"},
    {"tls-session-cache-size", SETTING_INTEGER, AT(tls.session_cache_size), "20480", 0, 0, INT_MAX},
    {"tls-session-cache-timeout", SETTING_INTEGER, AT(tls.session_cache_timeout), "300", 0, 0, INT_MAX},
    {"proto-max-bulk-len", SETTING_SIZE, AT(proto_max_bulk_len), "512mb", 0, MIB, 512 * MIB},
    {"max-queue-delay", SETTING_INTEGER, AT(max_queue_delay), "0", 0, 0, INT_MAX},
    {"maxmemory-clients", SETTING_TEXT, AT(maxmemory_clients), "auto"},
    {"client-query-buffer-limit", SETTING_SIZE, AT(client_query_buffer_limit), "1gb", 0, MIB, INT64_MAX},
    {"client-output-buffer-limit", SETTING_OUTPUT_LIMITS, AT(client_output_buffer_limit),
     "normal 0 0 0 replica 16mb 1mb 10 pubsub 32mb 8mb 60"},
    {"notify-keyspace-events", SETTING_EVENT_CLASSES, AT(notify_keyspace_events), ""},
    {"slowlog-log-slower-than", SETTING_INTEGER, AT(slowlog_log_slower_than), "10000", 0, -1, INT64_MAX,
     .alias = "commandlog-execution-slower-than"},
    {"latency-monitor-threshold", SETTING_INTEGER, AT(latency_monitor_threshold), "0", 0, 0, INT64_MAX},
    {"latency-tracking", SETTING_BOOL, AT(latency_tracking), "yes"},
    {"latency-tracking-info-percentiles", SETTING_WORDS, AT(latency_tracking_info_percentiles), "50 99 99.9"},
    {"metrics-port", SETTING_INTEGER, AT(metrics_port), "0", SETTING_AT_START, 0, 65535},
    {"metrics-bind", SETTING_WORDS, AT(metrics_bind), "127.0.0.1 -::1", SETTING_AT_START},
    {"slowlog-max-len", SETTING_INTEGER, AT(slowlog_max_len), "128", 0, 0, INT64_MAX,
     .alias = "commandlog-slow-execution-max-len"},
    {"tracking-table-max-keys", SETTING_INTEGER, AT(tracking_table_max_keys), "1000000", 0, 0, INT64_MAX},
    {"busy-reply-threshold", SETTING_INTEGER, AT(busy_reply_threshold), "5000", 0, 0, INT64_MAX,
     .alias = "lua-time-limit"},
    {"script-memory-limit", SETTING_SIZE, AT(script_memory_limit), "256mb", 0, MIB, 4 * GIB},

    {"dir", SETTING_TEXT, AT(dir), ".", SETTING_AT_START},
    {"cold-dir", SETTING_TEXT, AT(cold_dir), "", SETTING_AT_START},
    {"dbfilename", SETTING_TEXT, AT(dbfilename), "dump.rdb", SETTING_AT_START},
    {"appendfilename", SETTING_TEXT, AT(appendfilename), "appendonly.aof", SETTING_AT_START},
    {"appenddirname", SETTING_TEXT, AT(appenddirname), "appendonlydir", SETTING_AT_START},
    {"logfile", SETTING_TEXT, AT(logfile), "", SETTING_AT_START},
    {"loglevel", SETTING_CHOICE, AT(loglevel), "notice", .choices = LEVELS},
    {"pidfile", SETTING_TEXT, AT(pidfile), "", SETTING_AT_START},
    {"daemonize", SETTING_BOOL, AT(daemonize), "no", SETTING_AT_START},
    {"supervised", SETTING_CHOICE, AT(supervised), "no", SETTING_AT_START, .choices = SUPERVISORS},
    {"config-autosave", SETTING_BOOL, AT(config_autosave), "yes"},
    {"databases", SETTING_INTEGER, AT(databases), "16", SETTING_AT_START, 1, 4096},
    {"table-threshold", SETTING_INTEGER, AT(table_threshold), "1000", 0, 0, INT_MAX},
    {"engine", SETTING_TEXT, AT(engine), ""},
    {"engine-dir", SETTING_TEXT, AT(engine_dir), "", SETTING_AT_START},
    {"engine-swap-with", SETTING_TEXT, AT(engine_swap_with), "", SETTING_AT_START},
    {"maxmemory-tables", SETTING_SIZE, AT(maxmemory_tables), "0", 0, 0, INT64_MAX},
    {"engine-swap-every", SETTING_INTEGER, AT(engine_swap_every), "0", SETTING_AT_START, 0, INT_MAX},

    /* settings_init works out its default. */
    {"maxmemory", SETTING_SIZE, AT(maxmemory), "0", 0, 0, INT64_MAX},
    {"maxmemory-policy", SETTING_CHOICE, AT(maxmemory_policy), "noeviction", .choices = POLICY_NAMES},
    {"maxmemory-samples", SETTING_INTEGER, AT(maxmemory_samples), "5", 0, 1, 64},
    {"lfu-log-factor", SETTING_INTEGER, AT(lfu_log_factor), "10", 0, 0, INT_MAX},
    {"lfu-decay-time", SETTING_INTEGER, AT(lfu_decay_time), "1", 0, 0, INT_MAX},

    {"appendonly", SETTING_BOOL, AT(appendonly), "yes"},
    {"appendfsync", SETTING_CHOICE, AT(appendfsync), "everysec", .choices = FSYNC_POLICIES},
    {"log-segment-size", SETTING_SIZE, AT(log_segment_size), "64mb", 0, 64 * KIB, 4 * GIB},
    {"log-retention-size", SETTING_SIZE, AT(log_retention_size), "4gb", 0, 0, INT64_MAX},
    {"log-retention-time", SETTING_DURATION, AT(log_retention_time), "1d", 0, 0, INT_MAX},
    {"save", SETTING_SAVE_POINTS, AT(save), "3600 1"},
    {"stop-writes-on-bgsave-error", SETTING_BOOL, AT(stop_writes_on_bgsave_error), "yes"},
    {"snapshot-after-log", SETTING_SIZE, AT(snapshot_after_log), "1gb", 0, 0, INT64_MAX},
    {"snapshot-rate", SETTING_SIZE, AT(snapshot_rate), "200mb", 0, 0, INT64_MAX},
    {"turn-file", SETTING_TEXT, AT(turn_file), "/dev/shm/suanpan-turns", SETTING_AT_START},
    {"turn-timeout", SETTING_DURATION, AT(turn_timeout), "10m", 0, 0, INT_MAX},
    {"snapshot-deadline", SETTING_DEADLINE, AT(snapshot_deadline), ""},

    {"replicaof", SETTING_WORDS, AT(replicaof), "", SETTING_AT_START, .alias = "slaveof"},
    {"masterauth", SETTING_TEXT, AT(masterauth), "", SETTING_SECRET, .alias = "primaryauth"},
    {"masteruser", SETTING_TEXT, AT(masteruser), "", .alias = "primaryuser"},
    {"replication-rate", SETTING_SIZE, AT(replication_rate), "256mb", 0, 0, INT64_MAX},
    {"sync-replicas", SETTING_INTEGER, AT(sync_replicas), "0", 0, 0, INT_MAX},
    {"sync-replicas-timeout", SETTING_INTEGER, AT(sync_replicas_timeout), "5000", 0, 1, INT_MAX},
    {"min-replicas-to-write", SETTING_INTEGER, AT(min_replicas_to_write), "0", 0, 0, INT_MAX,
     .alias = "min-slaves-to-write"},
    {"min-replicas-max-lag", SETTING_INTEGER, AT(min_replicas_max_lag), "10", 0, 0, INT_MAX,
     .alias = "min-slaves-max-lag"},
    {"repl-timeout", SETTING_INTEGER, AT(repl_timeout), "60", 0, 2, INT_MAX},
    {"repl-ping-replica-period", SETTING_INTEGER, AT(repl_ping_replica_period), "1", 0, 1, INT_MAX,
     .alias = "repl-ping-slave-period"},
    {"shutdown-timeout", SETTING_INTEGER, AT(shutdown_timeout), "10", 0, 0, INT_MAX},
    {"replica-read-only", SETTING_CHOICE, AT(replica_read_only), "yes", .choices = ONLY_YES,
     .alias = "slave-read-only"},
    {"replica-serve-stale-data", SETTING_BOOL, AT(replica_serve_stale_data), "yes",
     .alias = "slave-serve-stale-data"},
    {"replica-priority", SETTING_INTEGER, AT(replica_priority), "100", 0, 0, INT_MAX,
     .alias = "slave-priority"},
    {"replica-announced", SETTING_BOOL, AT(replica_announced), "yes"},
    {"replica-announce-ip", SETTING_TEXT, AT(replica_announce_ip), "", .alias = "slave-announce-ip"},
    {"replica-announce-port", SETTING_INTEGER, AT(replica_announce_port), "0", 0, 0, 65535,
     .alias = "slave-announce-port"},

    {"cluster-etcd", SETTING_TEXT, AT(cluster_etcd), "", SETTING_AT_START},
    {"cluster-shard", SETTING_TEXT, AT(cluster_shard), "", SETTING_AT_START},
    {"cluster-name", SETTING_TEXT, AT(cluster_name), "suanpan", SETTING_AT_START},
    {"cluster-etcd-user", SETTING_TEXT, AT(cluster_etcd_user), "", SETTING_AT_START},
    {"cluster-etcd-password", SETTING_TEXT, AT(cluster_etcd_password), "", SETTING_AT_START | SETTING_SECRET},
    {"cluster-etcd-ca-file", SETTING_TEXT, AT(cluster_etcd_ca_file), "", SETTING_AT_START},
    {"cluster-etcd-cert-file", SETTING_TEXT, AT(cluster_etcd_cert_file), "", SETTING_AT_START},
    {"cluster-etcd-key-file", SETTING_TEXT, AT(cluster_etcd_key_file), "", SETTING_AT_START},
    {"cluster-announce-ip", SETTING_TEXT, AT(cluster_announce_ip), "", SETTING_AT_START},
    {"cluster-announce-port", SETTING_INTEGER, AT(cluster_announce_port), "0", SETTING_AT_START, 0, 65535},
    {"cluster-lease", SETTING_DURATION, AT(cluster_lease), "3", SETTING_AT_START, 1, 3600},
    {"cluster-max-lag", SETTING_DURATION, AT(cluster_max_lag), "10", 0, 1, INT_MAX},
    {"cluster-allow-reads-when-down", SETTING_BOOL, AT(cluster_allow_reads_when_down), "no"},
    {"shard-modulo", SETTING_WORDS, AT(shard_modulo), ""},

    {"hash-max-listpack-entries", SETTING_INTEGER, AT(hash_max_listpack_entries), "512", SETTING_NO_EFFECT, 0,
     INT64_MAX, .alias = "hash-max-ziplist-entries"},
    {"hash-max-listpack-value", SETTING_SIZE, AT(hash_max_listpack_value), "64", SETTING_NO_EFFECT, 0,
     INT64_MAX, .alias = "hash-max-ziplist-value"},
    {"list-max-listpack-size", SETTING_INTEGER, AT(list_max_listpack_size), "-2", SETTING_NO_EFFECT, INT_MIN,
     INT_MAX, .alias = "list-max-ziplist-size"},
    {"list-compress-depth", SETTING_INTEGER, AT(list_compress_depth), "0", SETTING_NO_EFFECT, 0, INT_MAX},
    {"set-max-intset-entries", SETTING_INTEGER, AT(set_max_intset_entries), "512", SETTING_NO_EFFECT, 0,
     INT64_MAX},
    {"set-max-listpack-entries", SETTING_INTEGER, AT(set_max_listpack_entries), "128", SETTING_NO_EFFECT, 0,
     INT64_MAX},
    {"set-max-listpack-value", SETTING_INTEGER, AT(set_max_listpack_value), "64", SETTING_NO_EFFECT, 0,
     INT64_MAX},
    {"zset-max-listpack-entries", SETTING_INTEGER, AT(zset_max_listpack_entries), "128", SETTING_NO_EFFECT, 0,
     INT64_MAX, .alias = "zset-max-ziplist-entries"},
    {"zset-max-listpack-value", SETTING_SIZE, AT(zset_max_listpack_value), "64", SETTING_NO_EFFECT, 0,
     INT64_MAX, .alias = "zset-max-ziplist-value"},
    {"hll-sparse-max-bytes", SETTING_SIZE, AT(hll_sparse_max_bytes), "3000", 0, 0, INT64_MAX},
    {"stream-node-max-bytes", SETTING_SIZE, AT(stream_node_max_bytes), "4096", 0, 0, INT64_MAX},
    {"stream-node-max-entries", SETTING_INTEGER, AT(stream_node_max_entries), "100", 0, 0, INT64_MAX},
};

const struct setting *setting_at(size_t index)
{
    return index < COUNT_OF(SETTINGS) ? &SETTINGS[index] : foreign_setting_at(index - COUNT_OF(SETTINGS));
}

const struct setting *setting_find(struct bytes name)
{
    const struct setting *setting;
    for (size_t i = 0; (setting = setting_at(i)); i++) {
        if (bytes_is(name, setting->name) || (setting->alias && bytes_is(name, setting->alias)))
            return setting;
    }
    return NULL;
}

void settings_notice_no_effect(struct bytes names)
{
    enum {
        LINE_LENGTH = 400
    };
    while (names.length > 0) {
        size_t length = MIN(names.length, LINE_LENGTH);
        while (length < names.length && names.data[length] != ' ')
            length++;
        notice(NOTICE_NORMAL, "These settings have no effect, since Suanpan works in other ways:%.*s",
               BYTES_ARGS(bytes_head(names, length)));
        names = bytes_slice(names, length, names.length);
    }
}

void settings_init(struct settings *settings)
{
    *settings = (struct settings){0};
    const struct setting *setting;
    for (size_t i = 0; (setting = setting_at(i)); i++) {
        bool valid = setting_set(setting, settings, bytes_of(setting->initial), &(struct failure){0});
        ASSERT(valid);
    }
    settings->maxmemory = (int64_t)(machine_memory_bytes() / 5 * 4);
}

/* NULL if the setting owns no text. */
static char **text_of(struct settings *settings, const struct setting *setting)
{
    bool is_text = setting->type == SETTING_TEXT || setting->type == SETTING_WORDS;
    return is_text ? (char **)((char *)settings + setting->offset) : NULL;
}

void settings_copy(struct settings *to, const struct settings *from)
{
    *to = *from;
    const struct setting *setting;
    for (size_t i = 0; (setting = setting_at(i)); i++) {
        char **text = text_of(to, setting);
        if (text)
            *text = bytes_duplicate(bytes_of(*text));
    }
}

void settings_free(struct settings *settings)
{
    const struct setting *setting;
    for (size_t i = 0; (setting = setting_at(i)); i++) {
        char **text = text_of(settings, setting);
        if (text)
            memory_free(*text);
    }
}
