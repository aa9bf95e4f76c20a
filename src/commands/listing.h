/* KEYS, which walks the database in slices and lets other clients run between them. */
#pragma once

#include "commands/call.h"
#include "store/scan.h"

enum status listing_run(struct call *call);

/* The same for another command, which makes the same request each time that it is run. */
struct listing_request {
    struct scan_filter filter;
    size_t most;
    bool only_counts;
};

enum status listing_run_for(struct call *call, const struct listing_request *request);

/* Drops the client's unfinished KEYS, if it has one. */
void listing_end(struct store *store, struct client *client);

/* Writes each name as an element, with no heading. */
void reply_names(struct reply *reply, const struct key_list *keys);
