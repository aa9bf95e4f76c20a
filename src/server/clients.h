/* The life of connections in the event loop: accepting them, sending their output, and closing them. */
#pragma once

#include "server/server.h"

void clients_accept(struct server *server, size_t listener);

/* Makes a client of an accepted socket, or refuses it. `tls` may be NULL. */
void clients_admit(struct server *server, int fd, struct tls *tls);

/* Has the loop wait on a client's socket. If it cannot, the connection has `ended`. */
void clients_watch(struct server *server, struct client *client);

/* Makes a watched client of a socket that is connected. */
struct client *clients_adopt(struct server *server, int fd);

/* The same for one that this server has opened, to that host. It is not served. */
struct client *clients_adopt_upstream(struct server *server, int fd, const char *host);

/* Takes note of what epoll said. */
void clients_note_events(struct instance *instance, struct client *client, uint32_t events);

/* Whether a client that is ready may be served now. If not, whatever it waits for makes it ready again. */
bool clients_may_serve(const struct instance *instance, const struct client *client);

/* Sends to those with new output, and frees those that are done. No batch may hold any of them. */
void clients_send(struct server *server);

/* For when the log has advanced, or failed: lets go of the output that no longer has to wait. */
void clients_release(struct instance *instance);

/* These close, with an error, those whose replies wait for more of the log than that, or for replicas. No
 * batch may hold any of them. */
void clients_abandon_after(struct instance *instance, uint64_t position, const char *error,
                           const char *cause);
void clients_abandon_unreplicated(struct instance *instance, const char *cause);

/* Wakes those in WAIT_RETRY. */
void clients_retry(struct instance *instance);

/* Once a second: closes those that have been idle or over a limit for too long, and frees idle buffers. */
void clients_review(struct instance *instance);
