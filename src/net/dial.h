/* Opens a connection to another server. Blocks, for a few seconds at most once the name is resolved. */
#pragma once

#include "base/status.h"

/* A non-blocking socket, or -1. */
int dial(const char *host, unsigned port, struct failure *failure);
