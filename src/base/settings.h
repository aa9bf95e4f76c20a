/* The server's settings: their values, and one table that says how each is read and shown. Command thread
 * only. */
#pragma once

#include "base/buffer.h"
#include "base/notice.h"
#include "base/policy.h"
#include "base/tls.h"

enum fsync_policy {
    FSYNC_EVERYSEC,
    FSYNC_ALWAYS,
    FSYNC_NO,
};

enum client_class {
    CLIENT_NORMAL,
    CLIENT_REPLICA,
    CLIENT_PUBSUB,
    CLIENT_CLASSES,
};

/* Zero is no limit. */
struct output_limit {
    int64_t hard_bytes, soft_bytes, soft_seconds;
};

enum {
    MAX_SAVE_POINTS = 16,
    MAX_FOREIGN_SETTINGS = 160,
};

struct save_points {
    size_t count;
    struct save_point {
        int64_t seconds, changes;
    } points[MAX_SAVE_POINTS];
};

/* Either a time to take, or a time of day to be done by. Zeroed, there is none. */
struct snapshot_deadline {
    enum {
        DEADLINE_UNSET,
        DEADLINE_DURATION,
        DEADLINE_TIME_OF_DAY
    } kind;
    int64_t seconds;
};

/* Each is named as in a config file. Text is owned, and never NULL. */
struct settings {
    char *bind, *unixsocket, *requirepass;
    int64_t port, unixsocketperm, tcp_backlog, tcp_keepalive, timeout, maxclients;
    bool protected_mode;
    char *admin_password, *aclfile, *unixsocketgroup;
    enum {
        DEBUG_FOR_ALL,
        DEBUG_FOR_LOCAL,
        DEBUG_FOR_NONE
    } enable_debug_command;
    enum {
        PUBSUB_NO_CHANNELS,
        PUBSUB_ALL_CHANNELS
    } acl_pubsub_default;
    int64_t acllog_max_len;
    int64_t tls_port;
    bool tls_replication;
    struct tls_options tls;
    int64_t proto_max_bulk_len, client_query_buffer_limit;
    int64_t max_queue_delay, io_threads;
    bool io_threads_always_active;
    char *maxmemory_clients;
    struct output_limit client_output_buffer_limit[CLIENT_CLASSES];

    unsigned notify_keyspace_events; /* of event_class */
    int64_t slowlog_log_slower_than, slowlog_max_len;
    int64_t busy_reply_threshold, script_memory_limit, tracking_table_max_keys;
    int64_t latency_monitor_threshold, metrics_port;
    bool latency_tracking;
    char *latency_tracking_info_percentiles, *metrics_bind;

    char *dir, *cold_dir, *logfile, *pidfile;
    char *dbfilename, *appendfilename, *appenddirname; /* of the files that Redis may have left there */
    enum notice_level loglevel;
    bool daemonize, config_autosave, stop_writes_on_bgsave_error;
    enum {
        SUPERVISED_NO,
        SUPERVISED_BY_SYSTEMD,
        SUPERVISED_AUTO
    } supervised;
    int64_t databases, table_threshold, engine_swap_every;
    int64_t stream_node_max_bytes, stream_node_max_entries, hll_sparse_max_bytes;
    char *foreign[MAX_FOREIGN_SETTINGS];
    char *engine, *engine_dir, *engine_swap_with;

    int64_t maxmemory, maxmemory_tables, maxmemory_samples, lfu_log_factor, lfu_decay_time;
    enum policy maxmemory_policy;

    bool appendonly;
    enum fsync_policy appendfsync;
    int64_t log_segment_size, log_retention_size, log_retention_time;
    struct save_points save;
    int64_t snapshot_rate, snapshot_after_log;
    char *turn_file;
    int64_t turn_timeout;
    struct snapshot_deadline snapshot_deadline;

    char *replicaof, *masterauth, *masteruser, *replica_announce_ip;
    int64_t replica_announce_port, replica_priority;
    bool replica_announced, replica_serve_stale_data;
    enum {
        READ_ONLY_ALWAYS
    } replica_read_only;
    int64_t replication_rate, repl_timeout, repl_ping_replica_period, shutdown_timeout;
    int64_t min_replicas_to_write, min_replicas_max_lag, sync_replicas, sync_replicas_timeout;

    char *cluster_etcd, *cluster_shard, *cluster_name, *cluster_announce_ip, *shard_modulo;
    char *cluster_etcd_user, *cluster_etcd_password, *cluster_etcd_ca_file, *cluster_etcd_cert_file,
        *cluster_etcd_key_file;
    int64_t cluster_announce_port, cluster_lease, cluster_max_lag;
    bool cluster_allow_reads_when_down;

    /* Redis's encoding knobs, which are only kept to be shown. */
    int64_t hash_max_listpack_entries, hash_max_listpack_value, list_max_listpack_size, list_compress_depth,
        set_max_intset_entries, set_max_listpack_entries, set_max_listpack_value, zset_max_listpack_entries,
        zset_max_listpack_value;
};

enum setting_type {
    SETTING_BOOL,
    SETTING_INTEGER,
    SETTING_OCTAL,
    SETTING_SIZE,     /* bytes, with Redis's units */
    SETTING_DURATION, /* seconds, or with s, m, h or d */
    SETTING_CHOICE,
    SETTING_TEXT,
    SETTING_WORDS, /* text that a config file gives as several words */
    SETTING_OUTPUT_LIMITS,
    SETTING_SAVE_POINTS,
    SETTING_DEADLINE,
    SETTING_EVENT_CLASSES,
};

#define REDACTED "(redacted)"

enum setting_flag {
    SETTING_AT_START = 1 << 0,  /* CONFIG SET cannot change it */
    SETTING_SECRET = 1 << 1,    /* REDACTED is shown in its place */
    SETTING_NO_EFFECT = 1 << 2, /* whoever sets it is to call settings_notice_no_effect */
    /* It is text that is shown only once it is given. If it has `choices`, they are the only value that it
     * takes, and why. */
    SETTING_FOREIGN = 1 << 3,
    SETTING_DEFAULT_VARIES = 1 << 4, /* the start works it out, as the meaning tells */
};

struct setting {
    const char *name;
    enum setting_type type;
    size_t offset;
    const char *initial;
    unsigned flags;
    int64_t least, most;
    const char *const *choices; /* ends with NULL */
    const char *alias;          /* an older name, or NULL */
    const char
        *meaning; /* sentences for users, with `code` and the manual's page.md#section; NULL without effect */
};

/* A section of the manual. */
struct setting_group {
    const char *title;
    const struct setting *settings;
    size_t count;
    const char *remark; /* written as a meaning is, or NULL */
};

/* The table's groups, and its rows, in turn; NULL past the last. Foreign settings are in no group. */
const struct setting_group *setting_group_at(size_t index);
const struct setting *setting_at(size_t index);
const struct setting *foreign_setting_at(size_t index); /* which are among those */

/* By name, in any case; NULL if there is none. */
const struct setting *setting_find(struct bytes name);

/* Whether a config file may give the value as several words. */
bool setting_takes_words(const struct setting *setting);

/* Changes nothing if it fails. The failure says what is wrong with the value, without naming the setting. */
MUST_USE bool setting_set(const struct setting *setting, struct settings *settings, struct bytes value,
                          struct failure *failure);

/* Appends the value, as setting_set reads it. */
void setting_show(const struct setting *setting, const struct settings *settings, struct buffer *text);

/* The bit for a letter of `notify-keyspace-events`, or 0. */
unsigned event_class(char letter);

/* Each name comes after a space. */
void settings_notice_no_effect(struct bytes names);

void settings_init(struct settings *settings);
void settings_copy(struct settings *to, const struct settings *from);
void settings_free(struct settings *settings);
