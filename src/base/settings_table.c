/* Every setting, with its default and its meaning. `--help` prints this table, and the man page, the config
 * file that is installed and docs/settings.md (by `make docs`) are made from that. */
#include "base/settings.h"

#include <limits.h>

static const char *const LEVELS[] = {"debug", "verbose", "notice", "warning", "nothing", NULL};
static const char *const FSYNC_POLICIES[] = {"everysec", "always", "no", NULL};
static const char *const CLIENT_AUTHS[] = {"yes", "optional", "no", NULL};
static const char *const DEBUG_RULES[] = {"yes", "local", "no", NULL};
static const char *const SUPERVISORS[] = {"no", "systemd", "auto", NULL};
static const char *const CHANNEL_RULES[] = {"resetchannels", "allchannels", NULL};
static const char *const ONLY_YES[] = {"yes", NULL};

#define AT(member) offsetof(struct settings, member)

static const struct setting CONNECTIONS[] = {
    {"bind", SETTING_WORDS, AT(bind), "127.0.0.1 -::1", SETTING_AT_START,
     .meaning = "Up to 16 addresses. `*` and `::*` are all; one with `-` before it is skipped if the "
                "machine lacks it."},
    {"port", SETTING_INTEGER, AT(port), "6379", SETTING_AT_START, 0, 65535, .meaning = "0 for no TCP."},
    {"unixsocket", SETTING_TEXT, AT(unixsocket), "", SETTING_AT_START,
     .meaning = "The path of a Unix socket to listen on."},
    {"unixsocketperm", SETTING_OCTAL, AT(unixsocketperm), "0", SETTING_AT_START, 0, 0777,
     .meaning = "That socket's mode, in octal; 0 leaves it to the umask."},
    {"unixsocketgroup", SETTING_TEXT, AT(unixsocketgroup), "", SETTING_AT_START,
     .meaning = "That socket's group, if not the server's."},
    {"tcp-backlog", SETTING_INTEGER, AT(tcp_backlog), "4096", SETTING_AT_START, 0, INT_MAX,
     .meaning = "The length of the listen queue."},
    {"tcp-keepalive", SETTING_INTEGER, AT(tcp_keepalive), "300", 0, 0, 32767,
     .meaning = "Seconds between probes of a silent connection; 0 for none. A change holds for new "
                "connections."},
    {"timeout", SETTING_INTEGER, AT(timeout), "0", 0, 0, INT_MAX,
     .meaning = "Seconds after which an idle client is closed; 0 for never."},
    {"maxclients", SETTING_INTEGER, AT(maxclients), "10000", 0, 1, UINT_MAX,
     .meaning = "The limit on open files is raised to suit. If it cannot be, this is lowered at start, "
                "with a warning."},
    {"io-threads", SETTING_INTEGER, AT(io_threads), "0", 0, 0, 256,
     .meaning =
         "The most threads that serve sockets, counting the command thread; 17 are used at most. 0 means "
         "three for each four cores, up to 8. See operations.md#io-threads."},
    {"io-threads-always-active", SETTING_BOOL, AT(io_threads_always_active), "no",
     .meaning = "Uses all of them under any load, and not only while the command thread is crowded."},
    {"proto-max-bulk-len", SETTING_SIZE, AT(proto_max_bulk_len), "512mb", 0, MIB, 512 * MIB,
     .meaning = "The longest argument or string. The default is the most."},
    {"max-queue-delay", SETTING_INTEGER, AT(max_queue_delay), "0", 0, 0, INT_MAX,
     .meaning = "Milliseconds after which a waiting request is refused; 0 for never. See "
                "operations.md#failing-fast."},
    {"maxmemory-clients", SETTING_TEXT, AT(maxmemory_clients), "auto",
     .meaning = "The most that all clients' buffers may hold: a size, a percentage, or 0 for no limit. "
                "See operations.md#client-buffers."},
    {"client-query-buffer-limit", SETTING_SIZE, AT(client_query_buffer_limit), "1gb", 0, MIB, INT64_MAX,
     .meaning = "A client with more input waiting, queued commands included, is closed."},
    {"client-output-buffer-limit", SETTING_OUTPUT_LIMITS, AT(client_output_buffer_limit),
     "normal 0 0 0 replica 16mb 1mb 10 pubsub 32mb 8mb 60",
     .meaning = "For each class: close a client at once at the first size, or after that many seconds "
                "at the second. For replicas it bounds the published messages that wait for them, and "
                "drops the oldest."},
};

static const struct setting ACCESS[] = {
    {"protected-mode", SETTING_BOOL, AT(protected_mode), "yes",
     .meaning = "Without a password, refuse clients from other machines, whatever `bind` says."},
    {"requirepass", SETTING_TEXT, AT(requirepass), "", SETTING_SECRET,
     .meaning = "The password for `AUTH`. Connections that are already open stay authenticated."},
    {"admin-password", SETTING_TEXT, AT(admin_password), "", SETTING_SECRET,
     .meaning = "The password for guarded commands. See security.md#guards."},
    {"enable-debug-command", SETTING_CHOICE, AT(enable_debug_command), "yes", SETTING_AT_START,
     .choices = DEBUG_RULES,
     .meaning = "Who may use `DEBUG`: `local` is clients on this machine. Its guard holds anyway."},
    {"aclfile", SETTING_TEXT, AT(aclfile), "", SETTING_AT_START,
     .meaning = "A file of users, a line each, in place of `user` lines in the config file."},
    {"acl-pubsub-default", SETTING_CHOICE, AT(acl_pubsub_default), "resetchannels", .choices = CHANNEL_RULES,
     .meaning = "Whether a new user may use no channels, or all."},
    {"acllog-max-len", SETTING_INTEGER, AT(acllog_max_len), "128", 0, 0, INT_MAX,
     .meaning = "How many refusals `ACL LOG` keeps."},
};

static const struct setting TLS[] = {
    {"tls-port", SETTING_INTEGER, AT(tls_port), "0", 0, 0, 65535, .meaning = "0 for no TLS."},
    {"tls-cert-file", SETTING_TEXT, AT(tls.own.cert_file), "",
     .meaning = "The server's certificate, with its chain."},
    {"tls-key-file", SETTING_TEXT, AT(tls.own.key_file), "", .meaning = "That certificate's key."},
    {"tls-key-file-pass", SETTING_TEXT, AT(tls.own.key_file_pass), "", SETTING_SECRET,
     .meaning = "That key's password."},
    {"tls-ca-cert-file", SETTING_TEXT, AT(tls.ca_cert_file), "",
     .meaning = "The authorities that are trusted for clients and primaries."},
    {"tls-ca-cert-dir", SETTING_TEXT, AT(tls.ca_cert_dir), "",
     .meaning = "A folder of such authorities, as `openssl rehash` leaves it."},
    {"tls-auth-clients", SETTING_CHOICE, AT(tls.auth_clients), "yes", .choices = CLIENT_AUTHS,
     .meaning = "Whether clients need a certificate."},
    {"tls-replication", SETTING_BOOL, AT(tls_replication), "no",
     .meaning = "Use TLS for the link to the primary, and between the nodes of a cluster."},
    {"tls-client-cert-file", SETTING_TEXT, AT(tls.client.cert_file), "",
     .meaning = "The certificate that the server shows when it connects, if not `tls-cert-file`."},
    {"tls-client-key-file", SETTING_TEXT, AT(tls.client.key_file), "", .meaning = "That certificate's key."},
    {"tls-client-key-file-pass", SETTING_TEXT, AT(tls.client.key_file_pass), "", SETTING_SECRET,
     .meaning = "That key's password."},
    {"tls-protocols", SETTING_WORDS, AT(tls.protocols), "",
     .meaning = "The versions that are allowed, such as `TLSv1.3`. With none, TLS 1.2 and 1.3."},
    {"tls-ciphers", SETTING_TEXT, AT(tls.ciphers), "",
     .meaning = "The ciphers for TLS 1.2, if not OpenSSL's."},
    {"tls-ciphersuites", SETTING_TEXT, AT(tls.ciphersuites), "",
     .meaning = "The ciphers for TLS 1.3, if not OpenSSL's."},
    {"tls-dh-params-file", SETTING_TEXT, AT(tls.dh_params_file), "",
     .meaning = "The parameters for DHE ciphers, if not OpenSSL's."},
    {"tls-prefer-server-ciphers", SETTING_BOOL, AT(tls.prefer_server_ciphers), "no",
     .meaning = "Go by the server's order of ciphers."},
    {"tls-session-caching", SETTING_BOOL, AT(tls.session_caching), "yes",
     .meaning = "Let clients resume sessions."},
    {"tls-session-cache-size", SETTING_INTEGER, AT(tls.session_cache_size), "20480", 0, 0, INT_MAX,
     .meaning = "How many sessions are kept."},
    {"tls-session-cache-timeout", SETTING_INTEGER, AT(tls.session_cache_timeout), "300", 0, 0, INT_MAX,
     .meaning = "Seconds for which a session is kept."},
};

static const struct setting DATA[] = {
    {"dir", SETTING_TEXT, AT(dir), ".", SETTING_AT_START,
     .meaning = "The data folder, which has to exist. It is locked against a second server. Other paths "
                "are relative to it."},
    {"dbfilename", SETTING_TEXT, AT(dbfilename), "dump.rdb", SETTING_AT_START,
     .meaning = "Redis's dump, which a folder with no data of Suanpan's loads. It is never written. See "
                "migration.md#starting-on-a-dump."},
    {"appendfilename", SETTING_TEXT, AT(appendfilename), "appendonly.aof", SETTING_AT_START,
     .meaning = "Redis's append-only file. In a folder with no data of Suanpan's it stops the start, "
                "since it cannot be read."},
    {"appenddirname", SETTING_TEXT, AT(appenddirname), "appendonlydir", SETTING_AT_START,
     .meaning = "The folder of Redis's append-only files, which does the same."},
    {"databases", SETTING_INTEGER, AT(databases), "16", SETTING_AT_START, 1, 4096,
     .meaning = "Up to 4,096. The start stops if the data uses more."},
    {"table-threshold", SETTING_INTEGER, AT(table_threshold), "1000", 0, 0, INT_MAX,
     .meaning = "How many new keys of a family make a table; 0 makes none but those declared. See "
                "tables.md."},
    {"stream-node-max-entries", SETTING_INTEGER, AT(stream_node_max_entries), "100", 0, 0, INT64_MAX,
     .meaning = "The entries that fill a sheaf of a stream, and so the step of a trim with `~`. 0, or "
                "more than 255, means 255."},
    {"stream-node-max-bytes", SETTING_SIZE, AT(stream_node_max_bytes), "4096", 0, 0, INT64_MAX,
     .meaning = "The bytes that fill a sheaf. 0, or more than 8,000, means 8,000."},
    {"hll-sparse-max-bytes", SETTING_SIZE, AT(hll_sparse_max_bytes), "3000", 0, 0, INT64_MAX,
     .meaning = "The size past which a HyperLogLog turns dense, and takes 12 KB."},
    {"notify-keyspace-events", SETTING_EVENT_CLASSES, AT(notify_keyspace_events), "",
     .meaning = "Redis's letters for keyspace notifications."},
    {"tracking-table-max-keys", SETTING_INTEGER, AT(tracking_table_max_keys), "1000000", 0, 0, INT64_MAX,
     .meaning = "How many keys are remembered for clients' caches; 0 for no limit. See "
                "client-caching.md."},
};

static const struct setting MEMORY[] = {
    {"maxmemory", SETTING_SIZE, AT(maxmemory), "0", SETTING_DEFAULT_VARIES, 0, INT64_MAX,
     .meaning = "The limit on resident memory; 0 for none. The default is 80% of the machine's or "
                "container's memory."},
    {"maxmemory-tables", SETTING_SIZE, AT(maxmemory_tables), "0", 0, 0, INT64_MAX,
     .meaning = "A further limit on the memory of tables' rows, past which they go to cold files; 0 for "
                "none."},
    {"cold-dir", SETTING_TEXT, AT(cold_dir), "", SETTING_AT_START,
     .meaning = "The folder for cold files, if not `cold` in the data folder. No other server may use "
                "it."},
    {"maxmemory-policy", SETTING_CHOICE, AT(maxmemory_policy), "noeviction", .choices = POLICY_NAMES,
     .meaning = "What to do at the limit when nothing can spill: refuse writes, or evict as Redis does."},
    {"maxmemory-samples", SETTING_INTEGER, AT(maxmemory_samples), "5", 0, 1, 64,
     .meaning = "How many keys are compared for each eviction, from 1 to 64."},
    {"lfu-log-factor", SETTING_INTEGER, AT(lfu_log_factor), "10", 0, 0, INT_MAX,
     .meaning = "How slowly a key's frequency rises."},
    {"lfu-decay-time", SETTING_INTEGER, AT(lfu_decay_time), "1", 0, 0, INT_MAX,
     .meaning = "Minutes in which a key's frequency falls by one; 0 for never."},
};

static const struct setting DURABILITY[] = {
    {"appendonly", SETTING_BOOL, AT(appendonly), "yes",
     .meaning = "Log every write. `no` is a cache mode, with snapshots only."},
    {"appendfsync", SETTING_CHOICE, AT(appendfsync), "everysec", .choices = FSYNC_POLICIES,
     .meaning = "When the log is synced. With `everysec` a power cut can lose the last second or so; "
                "with `always`, nothing."},
    {"save", SETTING_SAVE_POINTS, AT(save), "3600 1",
     .meaning = "Pairs of seconds and changes after which to take a snapshot; `\"\"` for none."},
    {"stop-writes-on-bgsave-error", SETTING_BOOL, AT(stop_writes_on_bgsave_error), "yes",
     .meaning = "With `appendonly no` and save points, refuse writes while snapshots fail."},
    {"snapshot-after-log", SETTING_SIZE, AT(snapshot_after_log), "1gb", 0, 0, INT64_MAX,
     .meaning = "Take a snapshot when the log since the last is this long, and longer than that "
                "snapshot; 0 for never."},
    {"snapshot-rate", SETTING_SIZE, AT(snapshot_rate), "200mb", 0, 0, INT64_MAX,
     .meaning = "The most that a snapshot writes in a second; 0 for no limit."},
    {"snapshot-deadline", SETTING_DEADLINE, AT(snapshot_deadline), "",
     .meaning = "A duration, or a local time such as `06:30`: a snapshot goes at the gentlest pace that "
                "finishes by then."},
    {"turn-file", SETTING_TEXT, AT(turn_file), "/dev/shm/suanpan-turns", SETTING_AT_START,
     .meaning = "Servers with the same file take turns at snapshots; `\"\"` for no turns. See "
                "operations.md#taking-turns."},
    {"turn-timeout", SETTING_DURATION, AT(turn_timeout), "10m", 0, 0, INT_MAX,
     .meaning = "The longest that a turn lasts."},
    {"log-segment-size", SETTING_SIZE, AT(log_segment_size), "64mb", 0, 64 * KIB, 4 * GIB,
     .meaning = "The size of each file of the log, from `64kb` to `4gb`."},
    {"log-retention-time", SETTING_DURATION, AT(log_retention_time), "1d", 0, 0, INT_MAX,
     .meaning = "How old the history may be that is kept beyond what recovery needs."},
    {"log-retention-size", SETTING_SIZE, AT(log_retention_size), "4gb", 0, 0, INT64_MAX,
     .meaning = "How large that history may be."},
};

static const struct setting REPLICATION[] = {
    {"replicaof", SETTING_WORDS, AT(replicaof), "", SETTING_AT_START, .alias = "slaveof",
     .meaning = "The primary's host and port. `REPLICAOF` changes it."},
    {"masterauth", SETTING_TEXT, AT(masterauth), "", SETTING_SECRET, .alias = "primaryauth",
     .meaning = "The password that a replica gives its primary."},
    {"masteruser", SETTING_TEXT, AT(masteruser), "", .alias = "primaryuser",
     .meaning = "The user that a replica logs in as."},
    {"replication-rate", SETTING_SIZE, AT(replication_rate), "256mb", 0, 0, INT64_MAX,
     .meaning = "The most that all replicas that are catching up are sent in a second, together; 0 for "
                "no limit."},
    {"sync-replicas", SETTING_INTEGER, AT(sync_replicas), "0", 0, 0, INT_MAX,
     .meaning = "Acknowledge a write only once this many replicas hold it."},
    {"sync-replicas-timeout", SETTING_INTEGER, AT(sync_replicas_timeout), "5000", 0, 1, INT_MAX,
     .meaning = "Milliseconds without progress after which the writes that wait for replicas get an "
                "error."},
    {"min-replicas-to-write", SETTING_INTEGER, AT(min_replicas_to_write), "0", 0, 0, INT_MAX,
     .alias = "min-slaves-to-write",
     .meaning = "Refuse writes unless this many replicas have answered lately."},
    {"min-replicas-max-lag", SETTING_INTEGER, AT(min_replicas_max_lag), "10", 0, 0, INT_MAX,
     .alias = "min-slaves-max-lag", .meaning = "Seconds that count as lately."},
    {"repl-timeout", SETTING_INTEGER, AT(repl_timeout), "60", 0, 2, INT_MAX,
     .meaning = "Seconds of silence that end a link."},
    {"repl-ping-replica-period", SETTING_INTEGER, AT(repl_ping_replica_period), "1", 0, 1, INT_MAX,
     .alias = "repl-ping-slave-period", .meaning = "Seconds between an idle primary's signs of life."},
    {"shutdown-timeout", SETTING_INTEGER, AT(shutdown_timeout), "10", 0, 0, INT_MAX,
     .meaning = "Seconds for which a stopping server waits until its replicas have the whole log."},
    {"replica-serve-stale-data", SETTING_BOOL, AT(replica_serve_stale_data), "yes",
     .alias = "slave-serve-stale-data",
     .meaning = "With `no`, a replica whose link is down answers `MASTERDOWN`."},
    {"replica-read-only", SETTING_CHOICE, AT(replica_read_only), "yes", .choices = ONLY_YES,
     .alias = "slave-read-only", .meaning = "It has no other value: a replica's log is its primary's."},
    {"replica-priority", SETTING_INTEGER, AT(replica_priority), "100", 0, 0, INT_MAX,
     .alias = "slave-priority", .meaning = "For Sentinel: the lowest is promoted first, and 0 never."},
    {"replica-announced", SETTING_BOOL, AT(replica_announced), "yes",
     .meaning = "Whether Sentinel tells clients of this replica."},
    {"replica-announce-ip", SETTING_TEXT, AT(replica_announce_ip), "", .alias = "slave-announce-ip",
     .meaning = "The address that the primary reports for this replica, if not that of its connection."},
    {"replica-announce-port", SETTING_INTEGER, AT(replica_announce_port), "0", 0, 0, 65535,
     .alias = "slave-announce-port",
     .meaning = "The port that the primary reports for this replica; 0 for its own."},
};

static const struct setting CLUSTERS[] = {
    {"cluster-etcd", SETTING_TEXT, AT(cluster_etcd), "", SETTING_AT_START,
     .meaning = "The URLs of etcd, with commas between. They make the server a node of a cluster."},
    {"cluster-shard", SETTING_TEXT, AT(cluster_shard), "", SETTING_AT_START,
     .meaning = "The shard that this node joins."},
    {"cluster-name", SETTING_TEXT, AT(cluster_name), "suanpan", SETTING_AT_START,
     .meaning = "Tells clusters on one etcd apart."},
    {"cluster-etcd-user", SETTING_TEXT, AT(cluster_etcd_user), "", SETTING_AT_START,
     .meaning = "The user, for an etcd with authentication."},
    {"cluster-etcd-password", SETTING_TEXT, AT(cluster_etcd_password), "", SETTING_AT_START | SETTING_SECRET,
     .meaning = "That user's password."},
    {"cluster-etcd-ca-file", SETTING_TEXT, AT(cluster_etcd_ca_file), "", SETTING_AT_START,
     .meaning = "The authorities that are trusted for `https` URLs, if not the system's."},
    {"cluster-etcd-cert-file", SETTING_TEXT, AT(cluster_etcd_cert_file), "", SETTING_AT_START,
     .meaning = "A client certificate for etcd."},
    {"cluster-etcd-key-file", SETTING_TEXT, AT(cluster_etcd_key_file), "", SETTING_AT_START,
     .meaning = "That certificate's key."},
    {"cluster-announce-ip", SETTING_TEXT, AT(cluster_announce_ip), "", SETTING_AT_START,
     .meaning = "Where clients and other nodes reach this one. Otherwise the first address of `bind`, "
                "or if that is all of them the one from which it reaches etcd."},
    {"cluster-announce-port", SETTING_INTEGER, AT(cluster_announce_port), "0", SETTING_AT_START, 0, 65535,
     .meaning = "The port of that address; 0 for `port`, or for `tls-port` with `tls-replication`."},
    {"cluster-lease", SETTING_DURATION, AT(cluster_lease), "3", SETTING_AT_START, 1, 3600,
     .meaning = "Seconds after which a silent primary is replaced. etcd grants no less than one and a "
                "half of its election timeouts."},
    {"cluster-max-lag", SETTING_DURATION, AT(cluster_max_lag), "10", 0, 1, INT_MAX,
     .meaning = "A replica that lacks writes older than one to two times this many seconds is not "
                "elected."},
    {"cluster-allow-reads-when-down", SETTING_BOOL, AT(cluster_allow_reads_when_down), "no",
     .meaning = "A primary that has lost its lease goes on serving reads, which may be stale."},
    {"shard-modulo", SETTING_WORDS, AT(shard_modulo), "",
     .meaning = "`N R`: hold only the keys whose id % N is R."},
};

static const struct setting SCRIPTS[] = {
    {"busy-reply-threshold", SETTING_INTEGER, AT(busy_reply_threshold), "5000", 0, 0, INT64_MAX,
     .alias = "lua-time-limit",
     .meaning = "Milliseconds after which a script has others told `BUSY`, and can be killed; 0 for "
                "never."},
    {"script-memory-limit", SETTING_SIZE, AT(script_memory_limit), "256mb", 0, MIB, 4 * GIB,
     .meaning = "What Lua may hold, and what one script may reply or log."},
};

static const struct setting MONITORING[] = {
    {"logfile", SETTING_TEXT, AT(logfile), "", SETTING_AT_START,
     .meaning = "Where messages go, if not to standard output. It is opened for each, so it can be "
                "rotated."},
    {"loglevel", SETTING_CHOICE, AT(loglevel), "notice", .choices = LEVELS,
     .meaning = "The least important messages that are written."},
    {"metrics-port", SETTING_INTEGER, AT(metrics_port), "0", SETTING_AT_START, 0, 65535,
     .meaning = "Where to serve `/metrics`, for Prometheus; 0 for nowhere."},
    {"metrics-bind", SETTING_WORDS, AT(metrics_bind), "127.0.0.1 -::1", SETTING_AT_START,
     .meaning = "The addresses of that port, as for `bind`."},
    {"slowlog-log-slower-than", SETTING_INTEGER, AT(slowlog_log_slower_than), "10000", 0, -1, INT64_MAX,
     .alias = "commandlog-execution-slower-than",
     .meaning = "Microseconds from which `SLOWLOG` keeps a command; -1 for none."},
    {"slowlog-max-len", SETTING_INTEGER, AT(slowlog_max_len), "128", 0, 0, INT64_MAX,
     .alias = "commandlog-slow-execution-max-len", .meaning = "How many commands `SLOWLOG` keeps."},
    {"latency-monitor-threshold", SETTING_INTEGER, AT(latency_monitor_threshold), "0", 0, 0, INT64_MAX,
     .meaning = "Milliseconds from which `LATENCY` records a spike; 0 for none."},
    {"latency-tracking", SETTING_BOOL, AT(latency_tracking), "yes",
     .meaning = "Keep a histogram for each command."},
    {"latency-tracking-info-percentiles", SETTING_WORDS, AT(latency_tracking_info_percentiles), "50 99 99.9",
     .meaning = "What `INFO latencystats` shows of each histogram."},
};

static const struct setting PROCESS[] = {
    {"config-autosave", SETTING_BOOL, AT(config_autosave), "yes", SETTING_DEFAULT_VARIES,
     .meaning = "Save each `CONFIG SET`, and each change of role or of users, to the config file. The "
                "default is `yes` if there is one that can be written."},
    {"supervised", SETTING_CHOICE, AT(supervised), "no", SETTING_AT_START, .choices = SUPERVISORS,
     .meaning = "Unless `no`, tell a systemd unit of `Type=notify` when the data is loaded, and never "
                "detach under one."},
    {"daemonize", SETTING_BOOL, AT(daemonize), "no", SETTING_AT_START,
     .meaning = "Detach from the terminal."},
    {"pidfile", SETTING_TEXT, AT(pidfile), "", SETTING_AT_START,
     .meaning = "A file to write the process id to."},
    {"engine", SETTING_TEXT, AT(engine), "",
     .meaning = "The code that runs, if not the installed engine. See upgrade.md."},
    {"engine-dir", SETTING_TEXT, AT(engine_dir), "", SETTING_AT_START,
     .meaning = "The folder where engines may lie, if not that of the installed one."},
    {"engine-swap-with", SETTING_TEXT, AT(engine_swap_with), "", SETTING_AT_START,
     .meaning = "For tests: an engine to alternate with."},
    {"engine-swap-every", SETTING_INTEGER, AT(engine_swap_every), "0", SETTING_AT_START, 0, INT_MAX,
     .meaning = "For tests: the commands after which to alternate; 0 for never."},
};

static const struct setting WITHOUT_EFFECT[] = {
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
};

#define ROWS(array) array, COUNT_OF(array)

static const struct setting_group GROUPS[] = {
    {"Connections", ROWS(CONNECTIONS)},
    {"Access", ROWS(ACCESS),
     "See security.md, also for the directives `user` and `rename-command`, which are read only at "
     "start."},
    {"TLS", ROWS(TLS), "Files are in PEM. See security.md#tls."},
    {"Data", ROWS(DATA)},
    {"Memory", ROWS(MEMORY), "See memory.md and cold.md."},
    {"Durability", ROWS(DURABILITY), "See durability.md."},
    {"Replication", ROWS(REPLICATION), "See replication.md."},
    {"Clusters and shards", ROWS(CLUSTERS), "See cluster.md and sharding.md."},
    {"Scripts", ROWS(SCRIPTS), "See scripting.md."},
    {"Monitoring", ROWS(MONITORING), "See monitoring.md."},
    {"The process", ROWS(PROCESS), "`SIGTERM`, `SIGINT` and `SHUTDOWN` sync the log and stop the server."},
    {"Accepted without effect", ROWS(WITHOUT_EFFECT),
     "Redis's knobs for its encodings. Suanpan has its own, which are compact at every size. It checks "
     "these, shows them in `CONFIG GET`, and says in its log that they have no effect. For Redis's "
     "other settings, see config-file.md#files-from-redis-and-valkey."},
};

const struct setting_group *setting_group_at(size_t index)
{
    return index < COUNT_OF(GROUPS) ? &GROUPS[index] : NULL;
}
