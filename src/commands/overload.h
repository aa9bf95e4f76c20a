/* Failing fast: refusing requests that have waited too long, clients beyond `maxclients`, and buffers beyond
 * `maxmemory-clients`. Command thread only.
 *
 * When a request arrived is not known, since it may have lain in the kernel while the loop was busy. So its
 * wait counts from the last time at which it is known not to have been there. */
#pragma once

#include "commands/call.h"

enum {
    /* Connections beyond `maxclients`, which only an operator can use. */
    SPARE_CLIENTS = 8,
    /* One that has given way keeps its descriptor until the end of the turn. */
    SPARE_DESCRIPTORS = 2 * SPARE_CLIENTS,
    /* A client that holds less than this is not counted, and so never closed for it. */
    SMALL_CLIENT_BYTES = 64 * KIB,
};

/* Call as soon as the socket has been read. `had_requests` is whether whole ones were left from before. */
void overload_note_read(struct client *client, bool had_requests);

/* For dispatch, while CONCERN_DELAY applies and the client is past `max-queue-delay`. */
bool overload_may_shed(const struct call *call);
void overload_shed(struct call *call);

/* The same for a run of requests, of a client that is late and in no special state. */
bool overload_may_shed_many(const struct instance *instance, const struct client *client);
void overload_shed_many(struct instance *instance, struct client *client, size_t count);

/* Whether these are the flags of a command, or of a transaction, for applications. */
static ALWAYS_INLINE bool overload_sheds(unsigned flags)
{
    return flags & (COMMAND_WRITE | COMMAND_READONLY | COMMAND_PUBLISHES | COMMAND_SCRIPT) &&
           !(flags & COMMAND_ADMIN);
}

static ALWAYS_INLINE bool overload_is_late(const struct instance *instance, const struct client *client,
                                           int64_t now_ns)
{
    return client->arrived_ns && now_ns - client->arrived_ns > instance->settings.max_queue_delay * 1000000;
}

static inline size_t overload_regular_clients(const struct instance *instance)
{
    return instance->clients.length - instance->spares.length;
}

/* For a client that has connected beyond `maxclients`. False if there is no spare place for it. */
MUST_USE bool overload_take_spare(struct instance *instance, struct client *client);

/* For dispatch, while the client has MODE_SPARE. */
MUST_USE enum status overload_check_spare(struct call *call);

/* Call when a client's buffers may have grown or shrunk. */
static inline void overload_count(struct instance *instance, struct client *client)
{
    size_t bytes = client_memory(client);
    if (bytes < SMALL_CLIENT_BYTES || client->no_evict || client->connection.broken ||
        client->modes & (MODE_REPLICA | MODE_UPSTREAM))
        bytes = 0;
    instance->client_bytes += bytes - client->counted_bytes;
    client->counted_bytes = bytes;
}

void overload_check_large_input(struct instance *instance, struct client *client, size_t bytes);

/* Call after a read. Kills the client if it has sent more than can be kept. */
static inline void overload_check_input(struct instance *instance, struct client *client)
{
    size_t bytes = client->connection.unparsed.length + client->transaction.commands.length;
    if (UNLIKELY(bytes >= SMALL_CLIENT_BYTES))
        overload_check_large_input(instance, client, bytes);
}

static inline bool overload_lacks_memory(const struct instance *instance)
{
    return instance->client_bytes > instance->client_bytes_limit ||
           !memory_can_take(MIN(instance->client_bytes, (size_t)MEMORY_MODEST_BYTES));
}

/* Closes the clients that hold the most, until that is false. */
void overload_evict(struct instance *instance);

/* Reads `maxmemory-clients`. */
MUST_USE bool overload_read_limit(const struct settings *settings, size_t *bytes, struct failure *failure);

void overload_apply_settings(struct instance *instance);
