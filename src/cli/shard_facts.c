#include "cli/shard_facts.h"

#include "cli/report.h"

#include <stdio.h>
#include <unistd.h>

enum {
    /* A key arrives through the log, is in two snapshots, and may be in a cold file. */
    DISK_COPIES = 6,
    POLL_US = 20 * 1000,
};

static const redisReply *field(const redisReply *map, const char *name)
{
    for (size_t i = 0; i + 1 < map->elements; i += 2) {
        if (bytes_is(reply_bytes(map->element[i]), name))
            return map->element[i + 1];
    }
    fail("the server's SHARD INFO has no %s", name);
}

struct shard_facts shard_facts_ask(redisContext *connection)
{
    redisReply *map = connection_call(connection, "SHARD INFO");
    struct shard_facts facts = {.modulus = (unsigned)field(map, "modulus")->integer,
                                .cluster_id = (uint64_t)field(map, "cluster_id")->integer,
                                .version = (uint64_t)field(map, "version")->integer,
                                .taken_permille = (uint64_t)field(map, "taken_permille")->integer,
                                .last_pause_us = (uint64_t)field(map, "last_pause_us")->integer,
                                .keys = (uint64_t)field(map, "keys")->integer,
                                .bytes = (uint64_t)field(map, "bytes")->integer,
                                .fixed_bytes = (uint64_t)field(map, "fixed_bytes")->integer,
                                .memory_room = field(map, "memory_room")->integer,
                                .disk_room = field(map, "disk_room")->integer};
    snprintf(facts.taking, sizeof facts.taking, "%.*s", BYTES_ARGS(reply_bytes(field(map, "taking"))));
    snprintf(facts.trouble, sizeof facts.trouble, "%.*s", BYTES_ARGS(reply_bytes(field(map, "trouble"))));
    if (!slot_set_read(reply_bytes(field(map, "owned")), &facts.owned) ||
        !slot_set_read(reply_bytes(field(map, "strays")), &facts.strays))
        fail("the server's SHARD INFO has slots that are not valid");
    freeReplyObject(map);
    return facts;
}

static void take_room(int64_t *room, double bytes, const char *name, const char *what)
{
    if (bytes > 0 && bytes > (double)*room)
        fail("the keys would not fit %s: they need about %.1f MB of %s, and it has %.1f MB left", name,
             bytes / MIB, what, (double)MAX(*room, 0) / MIB);
    *room -= (int64_t)bytes;
}

void shard_facts_reserve(struct shard_facts *taker, const char *taker_name, const struct shard_facts *giver,
                         double part)
{
    take_room(&taker->memory_room, giver->keys ? part * (double)giver->fixed_bytes : 0, taker_name,
              "maxmemory");
    take_room(&taker->disk_room, part * (double)giver->bytes * DISK_COPIES, taker_name, "disk");
}

static bool has_functions(redisContext *connection)
{
    redisReply *list = connection_call(connection, "FUNCTION LIST");
    bool has = list->elements > 0;
    freeReplyObject(list);
    return has;
}

void copy_functions(redisContext *giver, redisContext *taker)
{
    if (!has_functions(giver) || has_functions(taker))
        return;
    redisReply *dump = connection_call(giver, "FUNCTION DUMP");
    freeReplyObject(connection_call(taker, "FUNCTION RESTORE %b", dump->str, dump->len));
    freeReplyObject(dump);
}

void pause_briefly(void)
{
    usleep(POLL_US);
}
