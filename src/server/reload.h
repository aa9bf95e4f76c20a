/* Loading the data, in slices, while clients are told LOADING: at the start, and again whenever a replica's
 * files are to be replaced. Command thread only. */
#pragma once

#include "commands/call.h"

struct server;

/* What the stage holds. */
struct staged {
    uint64_t log_end;
    bool sets_aside;   /* the old files hold writes that it lacks */
    bool is_only_copy; /* there are no old files to fall back on */
};

struct reload {
    bool from_stage;
    struct staged staged;
    int stage;
    struct failure failure; /* why the last stage was not taken, or nothing */
};

/* Empties the store, to load the stage, which then replaces the data folder's files. If that fails, or with
 * NULL, the folder's own files are loaded again. Between groups only. */
void reload_begin(const struct call *outer, const struct staged *staged);

/* While the instance is `loading`. False if the server cannot go on. */
MUST_USE bool reload_some(struct server *server);

/* Once that is over. NULL if the stage was taken. */
const struct failure *reload_failure(const struct server *server);
