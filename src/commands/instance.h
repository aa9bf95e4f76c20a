/* Clients, and all that their commands share. Command thread only. */
#pragma once

#include "commands/access.h"
#include "commands/latency.h"
#include "commands/route.h"
#include "net/connection.h"
#include "store/store.h"

/* The version of Redis whose commands these are. Clients choose features by it. */
#define REDIS_VERSION "7.2.4"
#define REDIS_VERSION_NUMBER 0x070204

/* Why a client's next command is not being run. */
enum client_wait {
    WAIT_NONE,
    /* With these three it stays in the input, and is parsed again on waking. */
    WAIT_RETRY, /* for the log, a snapshot or background work: until any of them has advanced */
    WAIT_COLD,  /* for its cold rows */
    WAIT_PAUSE, /* for the end of CLIENT PAUSE, or of a MIGRATE */
    /* For the rest, see blocking.h. */
    WAIT_KEYS,
    WAIT_SYNC,
    WAIT_JOB,
    WAIT_TURN,
    WAIT_KINDS,
};

/* What makes dispatch take its careful path: for all clients, and for one. */
enum concern {
    CONCERN_WAITERS = 1 << 0,
    CONCERN_PAUSE = 1 << 1,
    CONCERN_BUSY = 1 << 2, /* clients are being answered in the middle of a slow script */
    CONCERN_TRANSIT = 1 << 3,
    CONCERN_EVENTS = 1 << 4,
    CONCERN_TRACKING = 1 << 5,
    CONCERN_MONITORS = 1 << 6,
    CONCERN_EXACT_TIMES = 1 << 7,
    CONCERN_COLD = 1 << 8,
    CONCERN_ROUTES = 1 << 9, /* not every key is this server's */
    CONCERN_USE = 1 << 10,   /* the use of keys is tracked */
    CONCERN_DELAY = 1 << 11, /* `max-queue-delay` is set */
    CONCERN_STALE = 1 << 12, /* a replica that is not to serve what may be old */
};

enum client_mode {
    MODE_SUBSCRIBED = 1 << 0,
    MODE_MONITOR = 1 << 1,
    MODE_REPLY_OFF = 1 << 2,
    MODE_SKIP_REPLY = 1 << 3, /* to the current command */
    MODE_SKIP_NEXT_REPLY = 1 << 4,
    MODE_SPARE = 1 << 5,    /* it has connected beyond `maxclients` */
    MODE_REPLICA = 1 << 6,  /* it is sent the stream */
    MODE_UPSTREAM = 1 << 7, /* the link to this server's primary, which is not served */
};

enum topic_kind {
    TOPIC_CHANNEL,
    TOPIC_PATTERN,
    TOPIC_SHARD,
    TOPIC_KINDS,
};

struct watched_key {
    struct bytes name; /* owned */
    unsigned database;
    uint64_t version;
};

struct transaction {
    bool open;
    bool refused;   /* a command could not be queued */
    unsigned flags; /* of all its commands together */
    size_t count;
    struct buffer commands; /* for each, the number of arguments, and each of them after its length */
    VECTOR(struct watched_key) watched;
};

struct client {
    struct connection connection; /* first, for client_of */
    unsigned database;
    unsigned modes;
    bool authenticated;
    bool is_admin;     /* it has given `admin-password` */
    bool is_checked;   /* see access.h */
    bool was_admitted; /* its next command is watched, and has been let through before it had to wait */
    bool batched;      /* a batch holds its input */
    bool resumed;      /* its next command has waited */
    bool starved;      /* the input read so far holds no whole request */
    bool closing;      /* it runs nothing more, and is freed once its output has gone */
    enum client_wait wait;
    uint64_t own_awaited; /* the log position that its own replies wait for; till then it is not read from */
    uint64_t wait_token;  /* for a command to note what it waits for */
    struct blocked *blocked; /* the command that waits, from WAIT_KEYS on */
    struct cold_wait {
        uint64_t since, ticket; /* by the depot's clock, and in the lane */
        unsigned lane;
        unsigned rounds; /* that its command has waited */
        size_t farthest; /* among its keys, if they do not all fit in the cache */
    } cold;
    struct transaction transaction;
    struct listing *listing; /* of its unfinished KEYS */
    struct inquiry *inquiry; /* the same for TABLE QUERY */
    struct replica *replica; /* if it has said that it is one; it belongs to the instance's `replicas` */
    struct client **holder;  /* of a connection that this server opened: cleared when it is freed */
    bool reads_stale;        /* READONLY */
    uint64_t awaited_round, awaited_position; /* with etcd, and in the log, by a command that waits; or 0 */
    struct client_tracker *tracker;           /* while it has CLIENT TRACKING on */
    bool is_redirected_to;                    /* by a tracker, now or ever */
    struct chain subscriptions[TOPIC_KINDS];
    struct reply own_pushes; /* those that its running command has caused, which follow the reply */

    /* For overload.h. The earliest that its next request, and what its socket holds, may have come; or 0. */
    int64_t arrived_ns, unread_ns;
    size_t counted_bytes;
    bool is_never_shed, has_operated;

    uint64_t id;
    struct acl_user *user;
    bool no_evict;
    bool no_touch;
    const struct command_stats *last_command;
    int64_t created_ms, active_ms;
    int64_t over_soft_limit_ms;                  /* since when its output has been, or 0 */
    char *name, *library_name, *library_version; /* owned, or NULL */

    struct link in_all, in_ready, in_sending, in_held, in_waiting, in_monitors, in_spares;
};

struct error_count {
    char code[24];
    uint64_t count;
};

struct instance_counts {
    uint64_t commands, errors, connections, rejected_connections;
    uint64_t input_bytes, output_bytes, reads, writes;
    uint64_t input_limit_closes, output_limit_closes;
    uint64_t shed, evicted_clients;
};

struct instance {
    struct settings settings;
    struct store *store;
    bool loading;
    unsigned concerns;

    /* The server keeps these as its role demands. */
    enum status write_gate; /* what a write gets in place of being admitted, or STATUS_OK */
    bool replicas_stalled;  /* what `sync-replicas` has not settled may never be */
    bool sync_progress;     /* those in WAIT_SYNC may have what they wait for */
    struct replicas *replicas;
    struct client *upstream;
    const char *upstream_fault; /* what TLS said of the last one, in the host's text; or NULL */
    struct client *exportee;    /* that is being sent an RDB file */
    struct routes routes;

    struct chain clients;
    struct chain ready;               /* those with input to read or to run */
    struct chain sending;             /* those with new output, or that are to be closed */
    struct chain held;                /* those whose output waits for the log */
    struct chain waiting[WAIT_KINDS]; /* but for those that only a key or a timer can wake */
    VECTOR(struct client *) timers;
    int64_t slice_us; /* how long a command that has yielded may work when it is run again */
    uint64_t client_ids;

    struct chain spares;
    size_t client_bytes, client_bytes_limit;
    int64_t polled_ns; /* while CONCERN_DELAY applies: when the loop last knew of all input */

    /* While CONCERN_PAUSE applies. */
    int64_t pause_end_us; /* by the steady clock */
    bool pauses_reads;

    struct topics {
        struct dict index;
        struct chain all;
    } topics[TOPIC_KINDS];
    struct dict subscriptions;
    struct scripts *scripts;
    struct tracking *tracking; /* NULL while it is not in use */
    struct dict transit;       /* see transit.h */
    struct chain monitors;
    struct chain slowlog; /* the oldest first */
    int64_t slowlog_ids;
    struct latency_history latencies[LATENCY_EVENTS];

    struct access access;

    struct instance_counts counts;
    command_stats_vector command_stats;
    VECTOR(struct error_count) error_counts;
};

struct client *client_create(struct instance *instance, int fd);
void client_free(struct instance *instance, struct client *client);

static inline struct client *client_of(struct connection *connection)
{
    return (struct client *)connection;
}

/* Has output that will never be sent freed, a little at a time. */
void discard_output(struct store *store, struct output_parts *parts);

/* Back to how it was when it connected, as RESET does. */
void client_reset(struct instance *instance, struct client *client);

/* Call after adding to a client's output. If that tells of a change, it waits for the log as the change does.
 */
void client_has_output(struct instance *instance, struct client *client, bool tells_of_change);

/* Sends what a client has not asked for, once the log holds all changes so far. If that client is `running`,
 * the one whose reply is being written, it comes after the reply. */
void client_push(struct instance *instance, struct client *client, struct bytes push,
                 const struct client *running);

/* Kills it if it has more output than its class may have. */
void client_check_output_limit(struct instance *instance, struct client *client);

/* Ends the reply that began at `start`: drops it if CLIENT REPLY says so, and adds the pushes that it held
 * up. */
void client_end_reply(struct client *client, size_t start);

/* The second also has the client served. */
void client_stop_waiting(struct instance *instance, struct client *client);
void client_wake(struct instance *instance, struct client *client);

void instance_wake_all(struct instance *instance, enum client_wait wait);

/* Closes it once its replies have gone; or, for the second, without them. */
void client_close_soon(struct instance *instance, struct client *client);
void client_kill(struct instance *instance, struct client *client);

/* Whether it waits at its own request, perhaps for ever. */
static inline bool client_is_blocked(const struct client *client)
{
    return client->wait == WAIT_KEYS || client->wait == WAIT_SYNC;
}

static inline bool client_is_muted(const struct client *client)
{
    return client->modes & (MODE_REPLY_OFF | MODE_SKIP_REPLY);
}

/* In RESP2 a message could not be told from a reply, so a subscriber may send hardly anything. */
static inline bool client_only_listens(const struct client *client)
{
    return client->modes & MODE_SUBSCRIBED && !client->connection.reply.resp3;
}

static inline void instance_set_concern(struct instance *instance, enum concern concern, bool applies)
{
    instance->concerns = applies ? instance->concerns | concern : instance->concerns & ~(unsigned)concern;
}

static inline bool client_needs_password(const struct instance *instance, const struct client *client)
{
    return UNLIKELY(!client->authenticated) && !instance->access.is_open;
}

/* CLIENT_CLASSES for the link to the primary. */
enum client_class client_class(const struct client *client);

/* The bytes that it holds. */
size_t client_memory(const struct client *client);

/* The client may be closed in the loop, but not freed. */
#define FOR_EACH_CLIENT(client, instance)                                                                   \
    for (struct client * (client) = LINK_OWNER((instance)->clients.first, struct client, in_all); (client); \
         (client) = LINK_OWNER((client)->in_all.next, struct client, in_all))

/* Counts the error reply that starts at this offset. */
void instance_count_error(struct instance *instance, const struct reply *reply, size_t offset);
void instance_count_errors(struct instance *instance, struct error_count error);

/* Call at the start, and whenever the settings have changed. */
void instance_apply_settings(struct instance *instance);

void instance_unpause(struct instance *instance);

void instance_reset_counts(struct instance *instance);

/* Frees the clients and the counts. */
void instance_clear(struct instance *instance);
