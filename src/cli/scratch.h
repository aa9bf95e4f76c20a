/* A store of the tool's own, with no log, the default settings, and as many databases as a server can have.
 */
#pragma once

#include "store/store.h"

struct scratch {
    struct settings settings;
    struct store *store;
};

void scratch_open(struct scratch *scratch);

/* For just before the process ends. */
void scratch_close(struct scratch *scratch);
