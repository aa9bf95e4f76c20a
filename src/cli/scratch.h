/* A store of the tool's own, with no log, the default settings, and as many databases as a server can have.
 */
#pragma once

#include "store/store.h"

struct scratch {
    struct settings settings;
    struct store *store;
};

/* With a `swap_path`, the data lies in a nameless file in that folder, and in memory only as far as there is
 * room. */
void scratch_open(struct scratch *scratch, const char *swap_path);

/* For just before the process ends. */
void scratch_close(struct scratch *scratch);
