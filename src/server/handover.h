/* The moment at which keys pass to another server: their commands wait while that takes the last of the log.
 * Command thread only.
 *
 * The fence goes up only when the other has just shown that it is quick, and comes down again if it turns out
 * not to be. Each such miss doubles the patience, so that a hand-over does come about. */
#pragma once

#include "repl/replicas.h"

struct server;

/* Zeroed, it has not begun. */
struct handover {
    enum {
        HANDOVER_IDLE,
        HANDOVER_PROBES,
        HANDOVER_DRAINS,
        HANDOVER_DRAINED,
    } phase;
    uint64_t position; /* that the other is to acknowledge */
    int64_t since_us, fenced_us;
    unsigned misses;
    int64_t last_pause_us; /* of the last one that got as far as being drained */
};

/* Call in each turn. Returns whether the other has all changes to those keys, and no more can be made. From
 * then on the fence stays until handover_end. */
bool handover_advance(struct server *server, const struct replica *other, const struct key_filter *keys);

/* For a fence that has to stay, perhaps after the other has gone. */
void handover_hold(struct server *server);

void handover_end(struct server *server);
