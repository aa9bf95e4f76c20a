#include "server/tls_port.h"

#include "base/clock.h"
#include "server/clients.h"
#include "server/info.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    PATIENCE_MS = 10 * 1000,
    ACCEPTS_A_TURN = 64,
    /* Beyond `maxclients`, so that one who is too many can be told so. */
    SPARE_HANDSHAKES = 4,
};

struct handshake {
    struct link link;
    int fd;
    struct tls *tls;
    int64_t deadline_ms;
    bool in_job;
    int awaited; /* as tls_shake_hands last said */
};

/* Like the server's own, without its Unix socket. */
static struct settings listening_settings(const struct settings *settings)
{
    struct settings own = *settings;
    own.port = settings->tls_port;
    own.tls_port = 0;
    own.unixsocket = "";
    return own;
}

static bool open_listeners(struct tls_port *port, struct listeners *listeners,
                           const struct settings *settings, struct failure *failure)
{
    struct settings own = listening_settings(settings);
    if (own.port && !listeners_open(listeners, &own, failure))
        return false;
    for (size_t i = 0; i < listeners->count; i++) {
        struct epoll_event event = {EPOLLIN, {.u64 = i}};
        if (epoll_ctl(port->epoll_fd, EPOLL_CTL_ADD, listeners->fds[i], &event) < 0)
            return failure_set_errno(failure, errno, "epoll cannot be set up");
    }
    return true;
}

static bool make_contexts(struct tls_port *made, const struct settings *settings, struct failure *failure)
{
    const struct tls_options *options = &settings->tls;
    /* The other server's name is not checked, so the system's authorities would vouch for anyone. */
    if (settings->tls_replication && !options->ca_cert_file[0] && !options->ca_cert_dir[0])
        return failure_set(failure, "tls-replication needs tls-ca-cert-file or tls-ca-cert-dir");
    if (settings->tls_port && !(made->accepting = tls_context_create(options, true, failure)))
        return false;
    return !settings->tls_replication || (made->connecting = tls_context_create(options, false, failure));
}

static void release(struct tls_port *port)
{
    tls_context_free(port->accepting);
    tls_context_free(port->connecting);
    listeners_close(&port->listeners, NULL);
}

bool tls_port_configure(struct tls_port *port, const struct settings *settings, struct failure *failure)
{
    if (!port->epoll_fd)
        port->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    struct tls_port other = {0};
    struct failure cause;
    bool moves = settings->tls_port != port->port;
    bool valid = make_contexts(&other, settings, &cause) &&
                 (!moves || open_listeners(port, &other.listeners, settings, &cause));
    if (valid) {
        struct tls_port old = {port->accepting, port->connecting, moves ? port->listeners : other.listeners};
        port->accepting = other.accepting;
        port->connecting = other.connecting;
        port->listeners = moves ? other.listeners : port->listeners;
        port->port = settings->tls_port;
        other = old;
    }
    release(&other);
    return valid || failure_set(failure, "TLS cannot be set up: %s", cause.message);
}

static struct handshake *oldest(const struct tls_port *port)
{
    return LINK_OWNER(port->handshakes.first, struct handshake, link);
}

static void forget(struct tls_port *port, struct handshake *handshake)
{
    epoll_ctl(port->epoll_fd, EPOLL_CTL_DEL, handshake->fd, NULL);
    chain_remove(&port->handshakes, &handshake->link);
}

/* `why` is NULL if the server is stopping. */
static void give_up(struct tls_port *port, struct handshake *handshake, const char *why)
{
    char address[ADDRESS_TEXT_SIZE];
    connection_address(&(struct connection){.fd = handshake->fd}, false, address);
    /* Anyone can cause these, so only the 1st, 2nd, 4th and so on are warnings. */
    port->failed++;
    bool is_told = (port->failed & (port->failed - 1)) == 0;
    if (why)
        notice(is_told ? NOTICE_WARNING : NOTICE_VERBOSE,
               "The TLS handshake with %s has failed: %s (%" PRIu64 " so far)", address, why, port->failed);
    forget(port, handshake);
    tls_close(handshake->tls);
    close(handshake->fd);
    memory_free(handshake);
}

static void await(struct tls_port *port, struct handshake *handshake, int operation)
{
    struct epoll_event event = {(handshake->awaited == POLLOUT ? EPOLLOUT : EPOLLIN) | EPOLLONESHOT,
                                {.ptr = handshake}};
    if (epoll_ctl(port->epoll_fd, operation, handshake->fd, &event) < 0)
        give_up(port, handshake, strerror(errno));
}

/* Those that never speak cannot keep others out, since the oldest makes way. */
static void make_room(struct tls_port *port, const struct instance *instance)
{
    int64_t room =
        MAX(instance->settings.maxclients - (int64_t)instance->clients.length, 0) + SPARE_HANDSHAKES;
    if ((int64_t)port->handshakes.length <= room)
        return;
    struct handshake *handshake = oldest(port);
    while (handshake->in_job)
        handshake = LINK_OWNER(handshake->link.next, struct handshake, link);
    give_up(port, handshake, "there are too many connections");
}

static void accept_some(struct tls_port *port, const struct instance *instance, size_t listener)
{
    for (unsigned i = 0; i < ACCEPTS_A_TURN; i++) {
        int fd = listeners_accept(&port->listeners, listener, &instance->settings);
        if (fd < 0)
            return;
        struct handshake *handshake = memory_allocate(sizeof *handshake);
        *handshake = (struct handshake){
            .fd = fd, .tls = tls_accept(port->accepting, fd), .deadline_ms = clock_steady_ms() + PATIENCE_MS};
        chain_append(&port->handshakes, &handshake->link);
        await(port, handshake, EPOLL_CTL_ADD);
        make_room(port, instance);
    }
}

void handshake_job_run(struct handshake_job *job)
{
    for (size_t i = 0; i < job->count; i++)
        job->handshakes[i]->awaited = tls_shake_hands(job->handshakes[i]->tls);
}

static void collect(struct server *server)
{
    struct tls_port *port = &server->tls;
    for (size_t i = 0; i < port->job.count; i++) {
        struct handshake *handshake = port->job.handshakes[i];
        handshake->in_job = false;
        if (handshake->awaited > 0) {
            await(port, handshake, EPOLL_CTL_MOD);
        } else if (handshake->awaited < 0) {
            give_up(port, handshake, tls_fault(handshake->tls));
        } else {
            forget(port, handshake);
            port->accepted++;
            clients_admit(server, handshake->fd, handshake->tls);
            memory_free(handshake);
        }
    }
    port->job.count = 0;
}

/* Returns whether there were any. */
static bool take_events(struct tls_port *port, const struct instance *instance)
{
    struct epoll_event events[HANDSHAKES_A_JOB];
    int count = epoll_wait(port->epoll_fd, events, HANDSHAKES_A_JOB, 0);
    for (int i = 0; i < count; i++) {
        if (events[i].data.u64 >= MAX_LISTENERS) {
            struct handshake *handshake = events[i].data.ptr;
            handshake->in_job = true;
            port->job.handshakes[port->job.count++] = handshake;
        }
    }
    for (int i = 0; i < count; i++) {
        if (events[i].data.u64 < port->listeners.count)
            accept_some(port, instance, events[i].data.u64);
    }
    return count > 0;
}

void tls_port_advance(struct server *server)
{
    struct tls_port *port = &server->tls;
    if (port->job.count > 0 && !worker_collect(WORKER_HANDSHAKE))
        return;
    collect(server);
    while (oldest(port) && clock_steady_ms() >= oldest(port)->deadline_ms)
        give_up(port, oldest(port), "it took too long");
    if (port->stirred)
        port->stirred = take_events(port, &server->instance);
    if (port->job.count > 0)
        worker_start(WORKER_HANDSHAKE, &port->job);
}

void tls_port_close(struct tls_port *port)
{
    worker_await(WORKER_HANDSHAKE);
    while (oldest(port))
        give_up(port, oldest(port), NULL);
    release(port);
}

/* Its one handshake is done by the first sends and receives. */
void tls_port_secure_link(struct server *server, struct client *link, const char *host)
{
    if (server->tls.connecting)
        link->connection.tls = tls_connect(server->tls.connecting, link->connection.fd, host, TLS_TRUSTED);
}

void tls_port_add_info(const struct tls_port *port, struct buffer *text)
{
    add_number(text, "tls_port", port->port);
    add_number(text, "tls_certificate_expiry", port->accepting ? tls_context_expiry(port->accepting) : 0);
    add_count(text, "tls_handshakes_in_progress", port->handshakes.length);
    add_count(text, "tls_handshakes_done", port->accepted);
    add_count(text, "tls_handshakes_failed", port->failed);
}
