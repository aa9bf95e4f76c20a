/* The first start in a folder that Redis has left: its dump is staged and then loaded, and stays as it is.
 * Command thread only. */
#pragma once

#include "rdb/staging.h"

struct server;

struct inheritance {
    struct staging *staging; /* while the dump is being read */
    int fd;
    uint64_t size;
};

/* Starts on the dump if that is all that the folder has, and else on the folder's own files. */
MUST_USE bool inheritance_open(struct server *server, struct failure *failure);

/* While there is a `staging`. False if the server cannot go on; the folder is then as it was. */
MUST_USE bool inheritance_advance(struct server *server, int64_t budget_us);

/* Gives up what is unfinished. */
void inheritance_close(struct server *server);
