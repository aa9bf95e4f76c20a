/* Which of this server's jobs take turns with those of others, and which cannot wait. Command thread only. */
#pragma once

#include "server/turn.h"

struct server;

struct turns {
    struct turn snapshot;
    uint64_t snapshot_attempt; /* the keeper's count, which tells one snapshot from the next */
    bool waits;
    uint64_t waits_ended, waited_ms;
};

/* Call before the keeper advances, and while the server loads. */
void turns_advance(struct server *server);

void turns_add_info(const struct turns *turns, struct buffer *text);
