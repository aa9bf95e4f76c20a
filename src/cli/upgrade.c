/* suanpan upgrade: has each of several servers change its engine, replicas first, and stops at any trouble.
 */
#include "base/memory.h"
#include "cli/peer.h"
#include "cli/report.h"
#include "cli/subcommand.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    FLAG_WAIT,
};

/* The last replica of a chain is the furthest from the primary, and goes first. */
static size_t distance_from_primary(const struct peer *peer, const struct peer *peers, size_t count)
{
    size_t distance = 0;
    while (peer && peer_is_replica(peer) && distance < count) {
        const struct peer *primary = NULL;
        for (size_t i = 0; i < count; i++) {
            if (peer_number(&peers[i], "tcp_port") == peer_number(peer, "master_port") &&
                bytes_is(peer_field(peer, "master_host"), peers[i].address.host))
                primary = &peers[i];
        }
        peer = primary;
        distance++;
    }
    return distance;
}

static bool has_link(const struct peer *peer)
{
    return bytes_is(peer_field(peer, "master_link_status"), "up");
}

static void upgrade_one(struct peer *peer, const char *file, int64_t wait_seconds)
{
    peer_refresh(peer);
    bool had_link = has_link(peer);
    char *before = bytes_duplicate(peer_field(peer, "engine_build"));
    char *old_file = bytes_duplicate(peer_field(peer, "engine_file"));
    redisReply *reply = connection_try(peer->connection, "CONFIG SET engine %s", file);
    if (reply->type == REDIS_REPLY_ERROR)
        fail("stopped at %s: %s", peer->name, reply->str);
    freeReplyObject(reply);

    peer_refresh(peer);
    printf("%s (%s): build %s of %s -> %.*s, paused for %" PRId64 " us\n", peer->name,
           peer_is_replica(peer) ? "replica" : "primary", before, old_file,
           BYTES_ARGS(peer_field(peer, "engine_build")), peer_number(peer, "engine_last_pause_usec"));
    fflush(stdout);
    memory_free(before);
    memory_free(old_file);

    sleep((unsigned)wait_seconds);
    peer_refresh(peer);
    if (had_link && peer_is_replica(peer) && !has_link(peer))
        fail("stopped at %s, which has lost the link to its primary since", peer->name);
}

static void run_upgrade(const struct invocation *invocation)
{
    if (invocation->operand_count == 0)
        fail_usage("upgrade takes a file in the servers' engine-dir, and then the servers");
    int64_t wait_seconds = MIN(invocation_seconds(invocation, FLAG_WAIT, 1), INT32_MAX);
    size_t count;
    struct peer *peers = peers_named(invocation, 1, &count);
    /* A server that is down, or is no Suanpan, is found before anything changes. */
    for (size_t i = 0; i < count; i++) {
        peer_refresh(&peers[i]);
        if (peer_field(&peers[i], "engine_build").length == 0)
            fail("%s has no engine to upgrade", peers[i].name);
    }

    size_t *distances = memory_allocate(count * sizeof *distances);
    for (size_t i = 0; i < count; i++)
        distances[i] = distance_from_primary(&peers[i], peers, count);
    for (size_t distance = count + 1; distance-- > 0;) {
        for (size_t i = 0; i < count; i++) {
            if (distances[i] == distance)
                upgrade_one(&peers[i], invocation->operands[0], wait_seconds);
        }
    }
    memory_free(distances);
    peers_free(peers, count);
}

const struct subcommand upgrade_subcommand = {
    .name = "upgrade",
    .synopsis = "FILE [SERVER...] [OPTION...]",
    .summary = "Switch running servers to another engine, replicas first",
    .uses_server = true,
    .uses_cluster = true,
    .flags = {[FLAG_WAIT] = {"wait", "DURATION", "how long each must run well before the next; default 1s"}},
    .run = run_upgrade,
};
