/* The server's part in cold rows: their folder, their place in the loop, and their section of INFO. Command
 * thread only. */
#pragma once

#include "server/server.h"

/* Makes the data folder's `cold` lead to `cold-dir`, if that is set, and locks it. Before recovery. */
MUST_USE bool cold_open(struct server *server, struct failure *failure);

/* Before clients are served in a turn, and after. The second returns the microseconds until more is due. */
void cold_begin_turn(struct server *server);
int64_t cold_end_turn(struct server *server);

void cold_close(struct server *server);

void cold_section(const struct server *server, struct buffer *text);
