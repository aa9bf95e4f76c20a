/* The first start in a folder that Redis has left: its dump is staged and then loaded, and stays as it is.
 * Command thread only. */
#pragma once

#include "persist/recovery.h"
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

static inline struct recovery_progress inheritance_progress(const struct inheritance *inheritance)
{
    return (struct recovery_progress){inheritance->staging->translation.reader.received, inheritance->size};
}

/* Gives up what is unfinished. */
void inheritance_close(struct server *server);
