/* Has a command's cold rows read before it runs. Command thread only. */
#pragma once

#include "commands/call.h"

enum {
    /* For a command that asks for all that it needs at once, and for one that finds out as it goes. */
    COLD_FEW_ROUNDS = 6,
    COLD_MANY_ROUNDS = 100,
};

/* For the keys that a command names, or those of the transaction that it runs. STATUS_OK, STATUS_COLD_FAILED,
 * or STATUS_NOT_YET, after which the client is to wait in WAIT_COLD. */
MUST_USE enum status cold_gate(struct call *call);

/* Runs the handler of a command that has passed the gate or, if it may not wait, has yet to. */
MUST_USE enum status cold_gate_handle(struct call *call);

/* Whether a handler may answer STATUS_NOT_YET, and start over, for a read in LANE_BULK. After `most_rounds`
 * it may not, so that it ends whatever the cache loses meanwhile. */
static inline bool call_may_await_cold(const struct call *call, unsigned most_rounds)
{
    return call->may_wait && call->client->cold.rounds < most_rounds;
}

/* Whether such an answer was for a read, so that the client is to wait in WAIT_COLD. */
bool client_awaits_cold(const struct store *store, const struct client *client);

/* Wakes the clients whose reads are done. */
void cold_gate_wake(struct instance *instance);

/* Lets the cache drop what no waiting client needs. */
void cold_gate_trim(struct instance *instance);
