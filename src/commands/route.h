/* Whether a command's keys are this server's to serve, and if not, where they are. Command thread only. */
#pragma once

#include "base/slots.h"
#include "net/reply.h"

struct call;
struct view;

/* The server keeps these current. Zeroed, it is in no cluster, and goes by the store's share alone. */
struct routes {
    bool clustered;
    const struct view *view; /* NULL until etcd has answered */
    const char *node_id;
    bool is_primary; /* as far as it knows */
    bool leads;      /* and holds its lease */

    /* Keys that are being handed over. Their commands wait, until that takes too long. */
    bool is_fenced, is_overdue;
    struct key_filter fenced;

    /* Slots that may have become this server's any moment ago. A client that asks for one may know better, so
     * it waits for a round with etcd that began after it asked. */
    struct slot_set expected;
    uint64_t rounds_begun, rounds_ended;
    bool wants_round;

    struct reply outbox; /* commands for all other nodes */
};

/* While CONCERN_ROUTES applies. STATUS_NOT_YET, for which the client is to wait in WAIT_RETRY, comes only if
 * the call may wait. */
MUST_USE enum status route_check(struct call *call);

/* For a key that a command reads without naming it as one. */
bool route_holds(const struct call *call, struct bytes key);
