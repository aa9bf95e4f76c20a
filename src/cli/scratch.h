/* A store of the tool's own, with no log, the default settings, and as many databases as a server can have.
 */
#pragma once

#include "store/store.h"

/* Call it once. The store lasts until the process ends. */
struct store *scratch_store(void);
