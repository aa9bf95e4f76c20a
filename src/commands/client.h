/* What HELLO shares with CLIENT. */
#pragma once

#include "commands/call.h"

/* STATUS_OK if this may be a client's name. */
MUST_USE enum status client_check_name(struct call *call, struct bytes name);

/* An empty name is none. */
void client_set_name(struct client *client, struct bytes name);

/* Appends its line of CLIENT LIST. */
void client_describe(struct store *store, const struct client *client, struct buffer *text);
