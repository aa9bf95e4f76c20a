#include "cli/peer.h"

#include "base/memory.h"
#include "base/number.h"
#include "cli/cell.h"
#include "cli/registrar.h"
#include "cli/report.h"

#include <stdlib.h>

static void set_host_and_port(struct address *address, char *operand)
{
    char *bracket = operand[0] == '[' ? strchr(operand, ']') : NULL;
    char *colon = strchr(bracket ? bracket : operand, ':');
    if (colon) {
        address_set_port(address, colon + 1);
        *colon = '\0';
    }
    if (bracket)
        *bracket = '\0';
    if (operand[0])
        address->host = operand + (bracket != NULL);
}

struct peer peer_named(const struct address *defaults, char *operand)
{
    struct address address = *defaults;
    if (operand) {
        address.socket_path = NULL;
        if (strstr(operand, "://"))
            address_set_uri(&address, operand);
        else if (strchr(operand, '/'))
            address.socket_path = operand;
        else if (all_digits(bytes_of(operand)))
            address_set_port(&address, operand);
        else
            set_host_and_port(&address, operand);
    }

    struct buffer name = {0};
    if (address.socket_path)
        buffer_printf(&name, "%s", address.socket_path);
    else
        buffer_printf(&name, strchr(address.host, ':') ? "[%s]:%d" : "%s:%d", address.host, address.port);
    return (struct peer){address, name.data};
}

void peer_free(struct peer *peer)
{
    connection_close(peer->connection);
    freeReplyObject(peer->info);
    memory_free(peer->name);
    memory_free(peer->host);
}

static struct peer peer_in_shard(const struct registrar *registrar, const struct shard *shard,
                                 const struct endpoint *endpoint, bool leads)
{
    struct address address = registrar_address(registrar, endpoint);
    struct peer peer = peer_named(&address, NULL);
    struct buffer name = {0};
    buffer_printf(&name, "%s/%s", shard->name, peer.name);
    memory_free(peer.name);
    peer.name = name.data;
    peer.address.host = peer.host = bytes_duplicate(bytes_of(endpoint->host));
    peer.leads = leads;
    return peer;
}

/* A node that is down is no longer in etcd. But the last primary of a shard that has none is listed, so that
 * it is missed. */
static struct peer *peers_of_cluster(const struct invocation *invocation, size_t *count)
{
    struct registrar registrar;
    registrar_open(&registrar, &invocation->cluster, &invocation->server);
    VECTOR(struct peer) peers = {0};
    FOR_EACH_SHARD (shard, registrar.view) {
        const struct endpoint *primary = &shard->charter.primary;
        if (primary->port && (shard->primary_lease || !shard->drained))
            VECTOR_PUSH(&peers, peer_in_shard(&registrar, shard, primary, true));
        FOR_EACH_NODE (node, registrar.view) {
            if (strcmp(node->shard, shard->name) == 0 && !endpoint_equal(&node->endpoint, primary))
                VECTOR_PUSH(&peers, peer_in_shard(&registrar, shard, &node->endpoint, false));
        }
    }
    if (peers.count == 0)
        fail("no node of the cluster %s is up", registrar.cluster);
    registrar_close(&registrar);
    *count = peers.count;
    return peers.items;
}

struct peer *peers_named(const struct invocation *invocation, size_t first_operand, size_t *count)
{
    size_t named = invocation->operand_count - first_operand;
    if (invocation->cluster.given && named > 0)
        fail_usage("%s takes servers or --etcd, not both", invocation->subcommand->name);
    if (invocation->cluster.given)
        return peers_of_cluster(invocation, count);
    *count = MAX(named, 1);
    struct peer *peers = memory_allocate(*count * sizeof *peers);
    for (size_t i = 0; i < *count; i++)
        peers[i] = peer_named(&invocation->server, named ? invocation->operands[first_operand + i] : NULL);
    return peers;
}

void peers_free(struct peer *peers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        peer_free(&peers[i]);
    memory_free(peers);
}

void peer_refresh(struct peer *peer)
{
    if (!peer->connection)
        peer->connection = connection_open(&peer->address);
    freeReplyObject(peer->info);
    peer->info = connection_call(peer->connection, "INFO");
    if (peer->info->type != REDIS_REPLY_STRING)
        fail("the answer of %s to INFO is not text", peer->name);
}

struct bytes peer_field(const struct peer *peer, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = peer->info->str; (line = strchr(line, '\n'));) {
        if (strncmp(++line, name, length) == 0 && line[length] == ':')
            return (struct bytes){line + length + 1, strcspn(line + length + 1, "\r\n")};
    }
    return BYTES("");
}

int64_t peer_number(const struct peer *peer, const char *name)
{
    return strtoll(peer_field(peer, name).data, NULL, 10);
}
