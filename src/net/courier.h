/* Sends requests to another server and reads their one-line replies, as MIGRATE does. It blocks, and so is a
 * job for a worker. The connection is kept for the next job with the same destination and greeting. */
#pragma once

#include "base/buffer.h"
#include "base/status.h"

#include <stdatomic.h>

struct courier_route {
    char *host;
    unsigned port;
    struct buffer greeting; /* requests that must all succeed before any other is sent */
    size_t greeting_count;
};

/* A zeroed one is ready. */
struct courier {
    struct courier_route route;
    bool is_connected;
    int fd;

    /* The job. */
    struct buffer requests;
    size_t request_count;
    int64_t timeout_ms; /* for each step, not for all */
    atomic_bool cancelled;

    /* Its outcome. */
    struct buffer accepted; /* a byte for each request that was answered, in order: 0 for an error */
    struct failure failure; /* the first thing that went wrong, as an error reply; empty if nothing did */
};

/* Takes the route over. */
void courier_set_route(struct courier *courier, struct courier_route route);

/* Takes a `struct courier`. Any thread. */
void courier_run(void *job);

/* Frees the job and its outcome. */
void courier_forget_job(struct courier *courier);

/* Closes the connection, and leaves it zeroed but for the job. */
void courier_hang_up(struct courier *courier);
