/* KEYS, which walks the database in slices and lets other clients run between them. */
#pragma once

#include "commands/call.h"
#include "store/scan.h"

enum status listing_run(struct call *call);

/* Drops the client's unfinished KEYS, if it has one. */
void listing_end(struct store *store, struct client *client);

/* Writes each name as an element, with no heading. */
void reply_names(struct reply *reply, const struct key_list *keys);
