/* Links to the other nodes of a cluster, over which published messages reach their subscribers. A link is
 * opened by the first message. As in Redis, a node that cannot be reached misses what is published meanwhile.
 */
#include "base/clock.h"
#include "server/server.h"

#include <inttypes.h>

enum {
    RETRY_MS = 500
};

struct peer {
    char id[NODE_ID_SIZE];
    int64_t lease;
    struct outbound link;
    int64_t retry_ms; /* 0 while the link is open */
};

static struct peer *peer_for(struct member *member, const struct node *node)
{
    for (size_t i = 0; i < member->peers.count; i++) {
        if (member->peers.items[i]->lease == node->lease)
            return member->peers.items[i];
    }
    struct peer *peer = memory_allocate_zeroed(sizeof *peer);
    memcpy(peer->id, node->id, sizeof peer->id);
    peer->lease = node->lease;
    peer->retry_ms = 1;
    VECTOR_PUSH(&member->peers, peer);
    return peer;
}

/* NULL if there is none. The only reply that it gets is to its password. */
static const char *trouble_of(struct server *server, struct peer *peer)
{
    char reply[128];
    if (outbound_receive(&peer->link, reply, sizeof reply) > 0 && reply[0] == '-')
        return "it does not take masterauth";
    const struct client *client = peer->link.client;
    size_t unsent = client ? connection_unsent(&client->connection) : reply_length(&peer->link.queued);
    int64_t limit = server->instance.settings.client_output_buffer_limit[CLIENT_PUBSUB].hard_bytes;
    if (limit && unsent >= (size_t)limit)
        return "it is behind by more than client-output-buffer-limit";
    return client && client->connection.hung_up ? "the connection was closed" : outbound_trouble(&peer->link);
}

static void send_to(struct server *server, const struct node *node, struct bytes commands)
{
    struct peer *peer = peer_for(&server->member, node);
    const char *trouble = peer->retry_ms ? NULL : trouble_of(server, peer);
    if (trouble) {
        notice(NOTICE_VERBOSE, "Messages are not reaching the node %s:%" PRId64 ": %s", node->endpoint.host,
               node->endpoint.port, trouble);
        peer->retry_ms = peer->link.failure.message[0] ? clock_steady_ms() + RETRY_MS : 1;
        outbound_close(server, &peer->link);
    }
    if (peer->retry_ms && clock_steady_ms() >= peer->retry_ms) {
        peer->retry_ms = 0;
        outbound_open(server, &peer->link, &node->endpoint);
        outbound_send(server, &peer->link, BYTES("CLIENT REPLY OFF\r\n"));
    }
    if (!peer->retry_ms)
        outbound_send(server, &peer->link, commands);
}

static void remove_peer(struct server *server, size_t index)
{
    struct member *member = &server->member;
    outbound_close(server, &member->peers.items[index]->link);
    memory_free(member->peers.items[index]);
    VECTOR_REMOVE(&member->peers, index);
}

void peers_advance(struct server *server, bool view_is_new)
{
    struct member *member = &server->member;
    struct buffer *outbox = &server->instance.routes.outbox.buffer;
    for (size_t i = view_is_new ? member->peers.count : 0; i-- > 0;) {
        const struct node *node = view_node(member->view, member->peers.items[i]->id);
        if (!node || node->lease != member->peers.items[i]->lease)
            remove_peer(server, i);
    }
    if (outbox->length > 0 && member->view) {
        FOR_EACH_NODE (node, member->view) {
            if (strcmp(node->id, member->self.id) != 0)
                send_to(server, node, buffer_bytes(outbox));
        }
    }
    if (outbox->data)
        buffer_free(outbox);
}

void peers_close(struct server *server)
{
    while (server->member.peers.count > 0)
        remove_peer(server, server->member.peers.count - 1);
    VECTOR_FREE(&server->member.peers);
}
