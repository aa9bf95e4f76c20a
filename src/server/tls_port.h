/* The server's TLS: its certificates, `tls-port`, and the connections there that are not clients yet. A
 * worker does their handshakes, each of which costs as much as thousands of commands. Command thread only,
 * but for handshake_job_run. */
#pragma once

#include "base/chain.h"
#include "net/listener.h"

struct server;
struct client;

enum {
    HANDSHAKES_A_JOB = 16
};

struct handshake_job {
    size_t count;
    struct handshake *handshakes[HANDSHAKES_A_JOB];
};

struct tls_port {
    struct tls_context *accepting, *connecting; /* or NULL */
    struct listeners listeners;
    int64_t port;
    int epoll_fd;            /* of the listeners and the handshakes; the loop watches it, edge-triggered */
    bool stirred;            /* it may have events; set by the loop */
    struct chain handshakes; /* the oldest first */
    struct handshake_job job;
    uint64_t accepted, failed;
};

/* Reads the certificates anew, and listens where the settings say. Changes nothing if it fails. */
MUST_USE bool tls_port_configure(struct tls_port *port, const struct settings *settings,
                                 struct failure *failure);

/* Call once a turn. */
void tls_port_advance(struct server *server);

void tls_port_close(struct tls_port *port);

/* Has a connection that this server has just made speak TLS, if `tls-replication` says so. */
void tls_port_secure_link(struct server *server, struct client *link, const char *host);

void tls_port_add_info(const struct tls_port *port, struct buffer *text);

void handshake_job_run(struct handshake_job *job);
