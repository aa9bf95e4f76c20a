#include "cli/peer.h"

#include "base/memory.h"
#include "base/number.h"
#include "cli/cell.h"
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
}

struct peer *peers_named(const struct address *defaults, char **operands, size_t operand_count, size_t *count)
{
    *count = MAX(operand_count, 1);
    struct peer *peers = memory_allocate(*count * sizeof *peers);
    for (size_t i = 0; i < *count; i++)
        peers[i] = peer_named(defaults, operand_count ? operands[i] : NULL);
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
