/* What a server says of its part of the data, in SHARD INFO. */
#pragma once

#include "base/slots.h"
#include "cli/connection.h"

struct shard_facts {
    unsigned modulus;
    uint64_t cluster_id, version;
    struct slot_set owned, strays;
    char taking[16], trouble[512];
    uint64_t taken_permille, last_pause_us;

    uint64_t keys;
    uint64_t bytes, fixed_bytes; /* of the data, on disk too; and of what cannot go there */
    int64_t memory_room, disk_room;
};

struct shard_facts shard_facts_ask(redisContext *connection);

/* Takes room on the taker for that part of the giver's data, or fails, naming it. */
void shard_facts_reserve(struct shard_facts *taker, const char *taker_name, const struct shard_facts *giver,
                         double part);

/* Gives the taker the giver's libraries of functions, if it has none. They belong to no key. */
void copy_functions(redisContext *giver, redisContext *taker);

/* For polling. */
void pause_briefly(void);
