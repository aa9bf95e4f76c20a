/* The event loop. Each turn it serves the clients that are ready, hands the log their records, sends the
 * replies that the log has caught up with, and does a slice of background work. */
#pragma once

#include "server/server.h"

MUST_USE bool loop_open(struct server *server, struct failure *failure);

/* Fills the registry with this engine's commands, under the names that `rename-command` gives them. */
void loop_find_commands(struct server *server, struct registry *registry);

/* Keeps the loop from sleeping whenever the descriptor can be read, until it is closed. */
MUST_USE bool loop_wake_for(const struct server *server, int fd);

/* Takes a `struct server`. */
enum engine_outcome loop_run(void *state);

/* Takes turns on the deputy's thread, until that is recalled. */
void loop_stand_in(struct server *server, struct batch *batch);

/* Takes note of what has happened to sockets and signals, without waiting. */
void loop_take_events(struct server *server);

/* Once the log is closed: sends what the sockets take without waiting. */
void loop_send_last_replies(struct server *server);
