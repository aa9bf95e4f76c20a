/* The server's role, and what follows from it: whether writes are taken, and when they are acknowledged.
 * Command thread only. */
#pragma once

#include "server/follower.h"

/* FAILOVER: writes wait until a replica has them all, and then the two change places. */
struct failover {
    enum {
        FAILOVER_NONE,
        FAILOVER_AWAITS_REPLICA,
        FAILOVER_HANDS_OVER,
    } phase;
    struct endpoint target; /* its port is 0 for any */
    int64_t deadline_us;    /* by the steady clock, or 0 */
    bool forced, aborted;
};

struct replication {
    bool reassigned; /* the setting `replicaof` has changed, and has yet to take effect */
    struct failover failover;

    /* By the steady clock. */
    int64_t waiting_since_ms; /* for `sync-replicas` to hold more of the log; 0 if they hold it all */
    int64_t linger_until_ms;
};

/* Takes the role that the settings give. The keeper is open, and may be loading. */
MUST_USE bool replication_open(struct server *server, struct failure *failure);
void replication_close(struct server *server);

/* Has the server follow that primary, or with NULL be one, from the end of this turn of the loop. */
void replication_assign(struct server *server, const struct endpoint *primary);

/* The same at once, between groups, and whatever `replicaof` says. */
void replication_follow(const struct call *outer, const struct endpoint *primary, bool ordered);
void replication_lead(struct server *server);

/* The AUTH by which this server logs in to others. Returns its length, or 0 if it has no password. */
size_t replication_login(const struct settings *settings, struct bytes command[3]);

/* At which others of its kind reach it. */
int64_t replication_own_port(const struct settings *settings);

/* Call when the settings have changed. */
void replication_apply_settings(struct server *server);

/* Once in each turn of the loop, between groups. Returns the microseconds until more is due. */
int64_t replication_advance(const struct call *outer, int64_t budget_us);

/* For a server that is stopping: whether a replica still lacks some of the log, and there is time left. */
bool replication_lingers(struct server *server);

struct offer replication_offer(const struct server *server);

/* Those that `min-replicas-to-write` counts. */
size_t replication_good_replicas(const struct server *server);

/* For INFO. */
void replication_section(const struct server *server, struct buffer *text);
void replication_add_stats(const struct server *server, struct buffer *text);
