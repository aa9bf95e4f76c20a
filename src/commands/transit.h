/* The keys that a MIGRATE is moving. Until it ends, any command that might touch one of them waits, so no
 * client sees a key in both places, and the others go on. Command thread only. */
#pragma once

#include "commands/call.h"

/* False if it is there already. */
bool transit_add(struct instance *instance, struct bytes name);

/* Lets go of all keys, and wakes those who wait. */
void transit_end(struct instance *instance);

/* While CONCERN_TRANSIT applies: whether the command has to wait. */
bool transit_holds(const struct call *call);
