/* Settings of Redis and Valkey that have no counterpart here, so that their config files can be used. */
#include "base/settings.h"

enum {
    FIRST_NUMBER = __COUNTER__ + 1
};

#define FOREIGN(name, ...)                                                                          \
    {                                                                                               \
        name, SETTING_WORDS,                                                                        \
            offsetof(struct settings, foreign) + (__COUNTER__ - FIRST_NUMBER) * sizeof(char *), "", \
            SETTING_NO_EFFECT | SETTING_FOREIGN, __VA_ARGS__                                        \
    }

/* Whatever its value, ignoring it changes no reply and no promise. */
#define HARMLESS(name) FOREIGN(name, )

/* Only that value can be ignored. */
#define ONLY(name, value, why) FOREIGN(name, .choices = (const char *const[]){value, why, NULL})

static const struct setting FOREIGN_SETTINGS[] = {
    ONLY("aof-load-truncated", "yes", "a torn end of the log is always cut off, and damage stops the start"),
    ONLY("bind-source-addr", "", "outgoing connections use the address that the system chooses"),
    ONLY("cluster-enabled", "no", "Suanpan forms clusters on etcd: see `cluster-etcd`"),
    ONLY("gopher-enabled", "no", "Suanpan does not speak Gopher"),
    ONLY("hash-seed", "", "the order of SCAN cannot be fixed"),
    ONLY("import-mode", "no", "keys always expire on a primary"),
    ONLY("loadmodule", "", "Suanpan has no modules"),
    ONLY("locale-collate", "", "text is always sorted by its bytes"),
    ONLY("rdb-del-sync-files", "no", "a replica keeps its data on disk"),
    ONLY("rdma-port", "0", "Suanpan has no RDMA"),
    ONLY("replica-ignore-maxmemory", "yes", "a replica holds all of its primary's data"),
    ONLY("slave-ignore-maxmemory", "yes", "a replica holds all of its primary's data"),
    ONLY("shutdown-on-sigint", "default", "a signal always acts as a plain SHUTDOWN"),
    ONLY("shutdown-on-sigterm", "default", "a signal always acts as a plain SHUTDOWN"),
    ONLY("socket-mark-id", "0", "sockets are not marked"),
    ONLY("syslog-enabled", "no", "messages go to `logfile`, or to standard output"),
    ONLY("tls-auth-clients-user", "off", "a certificate logs nobody in"),
    ONLY("tls-auto-reload-interval", "0", "certificates are read again by CONFIG SET"),
    ONLY("tls-cluster", "no", "`tls-replication` covers all links between servers"),

    /* clang-format off */
    /* The files of Redis. */
    HARMLESS("aof-disable-auto-gc"), HARMLESS("aof-load-corrupt-tail-max-size"),
    HARMLESS("aof-rewrite-incremental-fsync"), HARMLESS("aof-timestamp-enabled"),
    HARMLESS("aof-use-rdb-preamble"), HARMLESS("auto-aof-rewrite-min-size"),
    HARMLESS("auto-aof-rewrite-percentage"), HARMLESS("no-appendfsync-on-rewrite"),
    HARMLESS("rdb-save-incremental-fsync"), HARMLESS("rdb-version-check"), HARMLESS("rdbchecksum"),
    HARMLESS("rdbcompression"), HARMLESS("sanitize-dump-payload"),
    /* Its replication. */
    HARMLESS("dual-channel-replication-enabled"), HARMLESS("propagation-error-behavior"),
    HARMLESS("repl-backlog-size"), HARMLESS("repl-backlog-ttl"), HARMLESS("repl-disable-tcp-nodelay"),
    HARMLESS("repl-diskless-load"), HARMLESS("repl-diskless-sync"), HARMLESS("repl-diskless-sync-delay"),
    HARMLESS("repl-diskless-sync-max-replicas"), HARMLESS("repl-mptcp"),
    HARMLESS("replica-full-sync-buffer-limit"), HARMLESS("replica-ignore-disk-write-errors"),
    HARMLESS("lua-replicate-commands"),
    /* Its background work and memory. */
    HARMLESS("active-defrag-cycle-max"), HARMLESS("active-defrag-cycle-min"),
    HARMLESS("active-defrag-cycle-us"), HARMLESS("active-defrag-ignore-bytes"),
    HARMLESS("active-defrag-max-scan-fields"), HARMLESS("active-defrag-threshold-lower"),
    HARMLESS("active-defrag-threshold-upper"), HARMLESS("active-expire-effort"), HARMLESS("activedefrag"),
    HARMLESS("activerehashing"), HARMLESS("disable-thp"), HARMLESS("dynamic-hz"), HARMLESS("hz"),
    HARMLESS("jemalloc-bg-thread"), HARMLESS("lazyfree-lazy-eviction"), HARMLESS("lazyfree-lazy-expire"),
    HARMLESS("lazyfree-lazy-server-del"), HARMLESS("lazyfree-lazy-user-del"),
    HARMLESS("lazyfree-lazy-user-flush"), HARMLESS("maxmemory-eviction-tenacity"),
    HARMLESS("replica-lazy-flush"), HARMLESS("slave-lazy-flush"), HARMLESS("list-max-ziplist-entries"),
    HARMLESS("list-max-ziplist-value"),
    /* Its threads and process. */
    HARMLESS("aof-rewrite-cpulist"), HARMLESS("aof_rewrite_cpulist"), HARMLESS("bgsave-cpulist"),
    HARMLESS("bgsave_cpulist"), HARMLESS("bio-cpulist"), HARMLESS("bio_cpulist"), HARMLESS("server-cpulist"),
    HARMLESS("server_cpulist"), HARMLESS("io-threads-do-reads"),
    HARMLESS("lookahead"), HARMLESS("prefetch-batch-max-size"), HARMLESS("max-new-connections-per-cycle"),
    HARMLESS("max-new-tls-connections-per-cycle"), HARMLESS("mptcp"), HARMLESS("oom-score-adj"),
    HARMLESS("oom-score-adj-values"), HARMLESS("proc-title-template"), HARMLESS("set-proc-title"),
    /* What it logs and tells. */
    HARMLESS("always-show-logo"), HARMLESS("availability-zone"), HARMLESS("commandlog-large-reply-max-len"),
    HARMLESS("commandlog-large-request-max-len"), HARMLESS("commandlog-reply-larger-than"),
    HARMLESS("commandlog-request-larger-than"), HARMLESS("crash-log-enabled"),
    HARMLESS("crash-memcheck-enabled"), HARMLESS("extended-redis-compatibility"),
    HARMLESS("hide-user-data-from-log"), HARMLESS("ignore-warnings"), HARMLESS("key-memory-histograms"),
    HARMLESS("log-format"), HARMLESS("log-timestamp-format"), HARMLESS("slowlog-entry-max-argc"),
    HARMLESS("slowlog-entry-max-string-len"), HARMLESS("syslog-facility"), HARMLESS("syslog-ident"),
    /* What is never allowed or not there. */
    HARMLESS("enable-module-command"), HARMLESS("enable-protected-configs"), HARMLESS("array-slice-size"),
    HARMLESS("array-sparse-kmax"), HARMLESS("array-sparse-kmin"), HARMLESS("rdma-bind"),
    HARMLESS("rdma-completion-vector"), HARMLESS("rdma-rx-size"), HARMLESS("stream-idmp-duration"),
    HARMLESS("stream-idmp-maxsize"), HARMLESS("vset-force-single-threaded-execution"),
    /* Its cluster bus. */
    HARMLESS("cluster-allow-pubsubshard-when-down"), HARMLESS("cluster-allow-replica-migration"),
    HARMLESS("cluster-announce-bus-port"), HARMLESS("cluster-config-file"),
    HARMLESS("cluster-link-sendbuf-limit"), HARMLESS("cluster-migration-barrier"),
    HARMLESS("cluster-node-timeout"), HARMLESS("cluster-port"), HARMLESS("cluster-replica-validity-factor"),
    HARMLESS("cluster-slave-validity-factor"), HARMLESS("cluster-slot-stats-enabled"),
    /* clang-format on */
};

_Static_assert(COUNT_OF(FOREIGN_SETTINGS) <= MAX_FOREIGN_SETTINGS, "each needs a place in struct settings");

const struct setting *foreign_setting_at(size_t index)
{
    return index < COUNT_OF(FOREIGN_SETTINGS) ? &FOREIGN_SETTINGS[index] : NULL;
}
