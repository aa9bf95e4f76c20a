/* The HTTP port that Prometheus scrapes. It answers one request on each connection, and only GET /metrics.
 * Its connections are no clients, so it answers at `maxclients` too. Command thread only. */
#pragma once

#include "net/listener.h"

struct server;

enum {
    METRICS_CONNECTIONS = 8
};

/* A zeroed one is closed. */
struct metrics_port {
    struct listeners listeners;
    int epoll_fd; /* readable when metrics_port_serve has work */
    uint64_t arrivals;
    struct scraper {
        uint64_t arrival; /* 0 if there is no connection */
        int fd;
        bool is_answered;
        struct buffer text; /* the request so far; then the answer */
        size_t sent;
    } scrapers[METRICS_CONNECTIONS];
};

/* Does nothing unless `metrics-port` is set. To be closed even if it fails. */
MUST_USE bool metrics_port_open(struct metrics_port *port, const struct settings *settings,
                                struct failure *failure);
void metrics_port_close(struct metrics_port *port);

void metrics_port_serve(struct server *server);
