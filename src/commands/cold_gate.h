/* Has a command's cold rows read before it runs. Command thread only. */
#pragma once

#include "commands/call.h"

/* For the keys that a command names, or those of the transaction that it runs. STATUS_OK, STATUS_COLD_FAILED,
 * or STATUS_NOT_YET, after which the client is to wait in WAIT_COLD. */
MUST_USE enum status cold_gate(struct call *call);

/* Whether a handler may answer STATUS_NOT_YET, and start over, for a read in LANE_BULK. One that has often
 * had to may not, so that it ends whatever the cache loses meanwhile. */
bool call_may_await_cold(struct call *call);

/* Wakes the clients whose reads are done. */
void cold_gate_wake(struct instance *instance);

/* Lets the cache drop what no waiting client needs. */
void cold_gate_trim(struct instance *instance);
