/* For the subcommands that take several servers as operands. */
#pragma once

#include "cli/connection.h"
#include "cli/subcommand.h"

struct peer {
    struct address address;
    char *name; /* HOST:PORT or a socket's path, never with a password */
    redisContext *connection;
    redisReply *info; /* the latest answer to INFO */

    /* For a node of a cluster. */
    char *host;
    bool leads; /* it is its shard's primary, or was the last */
};

/* From PORT, HOST:PORT, a URI or a socket's path. What the operand leaves out comes from `defaults`. NULL
 * stands for the server that `defaults` names. The operand is taken apart in place. */
struct peer peer_named(const struct address *defaults, char *operand);
void peer_free(struct peer *peer);

/* One for each operand from `first_operand` on; or, if there is none, the one that the options name. With
 * --etcd, the nodes of that cluster by shard, each primary before its replicas. */
struct peer *peers_named(const struct invocation *invocation, size_t first_operand, size_t *count);
void peers_free(struct peer *peers, size_t count);

/* Connects, if that is still to be done, and fetches INFO. */
void peer_refresh(struct peer *peer);

/* A field of that INFO: empty or 0 if it has none. */
struct bytes peer_field(const struct peer *peer, const char *name);
int64_t peer_number(const struct peer *peer, const char *name);

static inline bool peer_is_replica(const struct peer *peer)
{
    return bytes_is(peer_field(peer, "role"), "slave");
}
