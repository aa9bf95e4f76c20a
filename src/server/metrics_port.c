#include "server/metrics_port.h"

#include "server/metrics.h"
#include "server/server.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    REQUEST_MAX_BYTES = 16 * KIB,
    /* In an event, the scrapers' numbers come first, and then the listeners'. */
    FIRST_LISTENER = METRICS_CONNECTIONS,
};

static struct settings listening_settings(void)
{
    return (struct settings){.unixsocket = "", .tcp_backlog = 64};
}

static bool watch(const struct metrics_port *port, int operation, int fd, uint32_t events, size_t number)
{
    return epoll_ctl(port->epoll_fd, operation, fd, &(struct epoll_event){events, {.u64 = number}}) == 0;
}

bool metrics_port_open(struct metrics_port *port, const struct settings *settings, struct failure *failure)
{
    if (!settings->metrics_port)
        return true;
    struct settings own = listening_settings();
    own.bind = settings->metrics_bind;
    own.port = settings->metrics_port;
    struct failure cause;
    if (!listeners_open(&port->listeners, &own, &cause))
        return failure_set(failure, "metrics-port: %s", cause.message);
    port->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    bool watched = true;
    for (size_t i = 0; watched && i < port->listeners.count; i++)
        watched = watch(port, EPOLL_CTL_ADD, port->listeners.fds[i], EPOLLIN, FIRST_LISTENER + i);
    return watched || failure_set_errno(failure, errno, "epoll cannot be set up");
}

static void dismiss(struct scraper *scraper)
{
    if (scraper->arrival)
        close(scraper->fd);
    buffer_free(&scraper->text);
    *scraper = (struct scraper){0};
}

void metrics_port_close(struct metrics_port *port)
{
    for (size_t i = 0; i < METRICS_CONNECTIONS; i++)
        dismiss(&port->scrapers[i]);
    if (port->epoll_fd > 0)
        close(port->epoll_fd);
    struct settings own = listening_settings();
    listeners_close(&port->listeners, &own);
}

/* The oldest connection makes room, so idle ones keep nobody out and need no timer. */
static void admit(struct metrics_port *port, size_t listener)
{
    struct settings own = listening_settings();
    int fd = listeners_accept(&port->listeners, listener, &own);
    if (fd < 0)
        return;
    size_t oldest = 0;
    for (size_t i = 1; i < METRICS_CONNECTIONS; i++)
        oldest = port->scrapers[i].arrival < port->scrapers[oldest].arrival ? i : oldest;
    dismiss(&port->scrapers[oldest]);
    port->scrapers[oldest] = (struct scraper){++port->arrivals, fd};
    if (!watch(port, EPOLL_CTL_ADD, fd, EPOLLIN, oldest))
        dismiss(&port->scrapers[oldest]);
}

static bool asks_for_metrics(struct bytes request)
{
    struct bytes start = bytes_head(request, BYTES("GET /metrics ").length);
    return bytes_equal(start, BYTES("GET /metrics ")) || bytes_equal(start, BYTES("GET /metrics?"));
}

static void answer(const struct server *server, struct scraper *scraper)
{
    struct buffer body = {0};
    bool found = asks_for_metrics(buffer_bytes(&scraper->text));
    if (found)
        metrics_write(server, &body);
    else
        buffer_printf(&body, "There is only GET /metrics here.\n");
    scraper->text.length = 0;
    buffer_printf(&scraper->text,
                  "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                  "Content-Length: %zu\r\nConnection: close\r\n\r\n",
                  found ? "200 OK" : "404 Not Found", body.length);
    buffer_append(&scraper->text, buffer_bytes(&body));
    buffer_free(&body);
    scraper->is_answered = true;
}

/* These two return whether the connection stays. */
static bool read_request(struct server *server, size_t number)
{
    struct scraper *scraper = &server->metrics.scrapers[number];
    struct buffer *request = &scraper->text;
    size_t room = REQUEST_MAX_BYTES - request->length;
    ssize_t count = recv(scraper->fd, buffer_reserve(request, room), room, 0);
    if (count <= 0)
        return count < 0 && errno == EAGAIN;
    request->length += (size_t)count;
    if (!memmem(request->data, request->length, "\n\r\n", 3) &&
        !memmem(request->data, request->length, "\n\n", 2))
        return request->length < REQUEST_MAX_BYTES;
    answer(server, scraper);
    return watch(&server->metrics, EPOLL_CTL_MOD, scraper->fd, EPOLLOUT, number);
}

static bool send_answer(struct scraper *scraper)
{
    ssize_t count = send(scraper->fd, scraper->text.data + scraper->sent,
                         scraper->text.length - scraper->sent, MSG_NOSIGNAL);
    if (count < 0)
        return errno == EAGAIN;
    scraper->sent += (size_t)count;
    return scraper->sent < scraper->text.length;
}

/* One event a turn, so that scrapers cannot crowd the clients out. */
void metrics_port_serve(struct server *server)
{
    struct metrics_port *port = &server->metrics;
    struct epoll_event event;
    if (epoll_wait(port->epoll_fd, &event, 1, 0) != 1)
        return;
    size_t number = event.data.u64;
    if (number >= FIRST_LISTENER)
        admit(port, number - FIRST_LISTENER);
    else if (!(port->scrapers[number].is_answered ? send_answer(&port->scrapers[number])
                                                  : read_request(server, number)))
        dismiss(&port->scrapers[number]);
}
