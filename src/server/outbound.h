/* Connections that this server opens to others of its kind. Command thread only; a worker dials, one at a
 * time.
 */
#pragma once

#include "commands/instance.h"
#include "net/endpoint.h"

struct server;

struct outbound {
    struct link link; /* while it waits to be dialed */
    struct endpoint endpoint;
    struct client *client; /* while it is connected */
    struct reply queued;   /* until then */
    bool was_dialed;
    struct failure failure;
};

struct dial_job {
    struct endpoint endpoint;
    int fd;
    struct failure failure;
};

void dial_job_run(struct dial_job *job);

/* Zeroed, it has nothing to do. */
struct dialer {
    struct chain waiting;
    struct outbound *current;
    struct dial_job job;
};

/* It logs in with `masterauth`, if that is set. Returns how many replies that makes. It is to be closed, and
 * must not move until then. */
size_t outbound_open(struct server *server, struct outbound *outbound, const struct endpoint *endpoint);
void outbound_close(struct server *server, struct outbound *outbound);

/* Whole commands. */
void outbound_send(struct server *server, struct outbound *outbound, struct bytes commands);
void outbound_ask(struct server *server, struct outbound *outbound, const struct bytes arguments[],
                  size_t count);

/* Reads once. Returns how many bytes came. */
size_t outbound_receive(struct outbound *outbound, char *room, size_t size);

/* NULL while it may still be of use. */
const char *outbound_trouble(const struct outbound *outbound);

void dialer_advance(struct server *server);

/* Blocks until the worker is done. */
void dialer_close(struct dialer *dialer);
