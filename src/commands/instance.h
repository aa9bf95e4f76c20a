/* Clients, and all that their commands share. Command thread only. */
#pragma once

#include "commands/registry.h"
#include "net/connection.h"
#include "store/store.h"

/* The version of Redis whose commands these are. Clients choose features by it. */
#define REDIS_VERSION "7.2.4"

/* Why a client's next command is not being run. It stays in the input, and is parsed again on waking. */
enum client_wait {
    WAIT_NONE,
    WAIT_RETRY, /* for the log, a snapshot or background work; it is woken whenever any of them has advanced
                 */
};

struct watched_key {
    struct bytes name; /* owned */
    unsigned database;
    uint64_t version;
};

struct transaction {
    bool open;
    bool refused; /* a command could not be queued */
    bool writes;
    size_t count;
    struct buffer commands; /* for each, the number of arguments, and each of them after its length */
    VECTOR(struct watched_key) watched;
};

struct client {
    struct connection connection;
    unsigned database;
    bool authenticated;
    bool resumed; /* its next command has waited */
    bool starved; /* the input read so far holds no whole request */
    bool closing; /* it runs nothing more, and is freed once its output has gone */
    enum client_wait wait;
    uint64_t own_awaited; /* the log position that its own replies wait for; till then it is not read from */
    uint64_t wait_token;  /* for a command to note what it waits for */
    struct transaction transaction;

    uint64_t id;
    const struct command_stats *last_command;
    int64_t created_ms, active_ms;
    int64_t over_soft_limit_ms;                  /* since when its output has been, or 0 */
    char *name, *library_name, *library_version; /* owned, or NULL */

    struct link in_all, in_ready, in_sending, in_held, in_retrying;
};

struct error_count {
    char code[24];
    uint64_t count;
};

struct instance_counts {
    uint64_t commands, errors, connections, rejected_connections;
    uint64_t input_bytes, output_bytes, reads, writes;
    uint64_t input_limit_closes, output_limit_closes;
};

struct instance {
    struct settings settings;
    struct store *store;
    bool loading;

    struct chain clients;
    struct chain ready;    /* those with input to read or to run */
    struct chain sending;  /* those with new output, or that are to be closed */
    struct chain held;     /* those whose output waits for the log */
    struct chain retrying; /* those in WAIT_RETRY */
    uint64_t client_ids;

    struct instance_counts counts;
    command_stats_vector command_stats;
    VECTOR(struct error_count) error_counts;
};

struct client *client_create(struct instance *instance, int fd);
void client_free(struct instance *instance, struct client *client);

/* Back to how it was when it connected, as RESET does. */
void client_reset(struct instance *instance, struct client *client);

/* Call after adding to a client's output. If that tells of a change, it waits for the log as the change does.
 */
void client_has_output(struct instance *instance, struct client *client, bool tells_of_change);

/* Lets a waiting client's command be run again. */
void client_wake(struct instance *instance, struct client *client);

/* Closes it once its replies have gone; or, for the second, without them. */
void client_close_soon(struct instance *instance, struct client *client);
void client_kill(struct instance *instance, struct client *client);

static inline bool client_needs_password(const struct instance *instance, const struct client *client)
{
    return UNLIKELY(!client->authenticated) && instance->settings.requirepass[0];
}

enum client_class client_class(const struct client *client);

/* The bytes that it holds. */
size_t client_memory(const struct client *client);

/* The client may be closed in the loop, but not freed. */
#define FOR_EACH_CLIENT(client, instance)                                                                   \
    for (struct client * (client) = LINK_OWNER((instance)->clients.first, struct client, in_all); (client); \
         (client) = LINK_OWNER((client)->in_all.next, struct client, in_all))

/* Counts the error reply that starts at this offset of the client's output. */
void instance_count_error(struct instance *instance, const struct client *client, size_t offset);

void instance_reset_counts(struct instance *instance);

/* Frees the clients and the counts. */
void instance_clear(struct instance *instance);
