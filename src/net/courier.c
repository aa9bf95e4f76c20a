#include "net/courier.h"

#include "base/clock.h"
#include "base/memory.h"
#include "net/dial.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    CANCEL_CHECK_MS = 50,
    LINE_SIZE = 4096,
};

/* Requests on their way out, and replies on their way in. Both move at once, or a long pipeline could stall.
 */
struct exchange {
    struct bytes unsent;
    size_t replies_due;
    size_t input_length;
    char input[LINE_SIZE];
};

static void disconnect(struct courier *courier)
{
    if (courier->is_connected)
        close(courier->fd);
    courier->is_connected = false;
}

static bool fail(struct courier *courier, const char *doing, const char *why)
{
    disconnect(courier);
    return failure_set(&courier->failure, "IOERR error or timeout %s target instance: %s", doing, why);
}

static bool await(struct courier *courier, const struct exchange *exchange)
{
    struct pollfd wanted = {courier->fd, exchange->unsent.length > 0 ? POLLIN | POLLOUT : POLLIN};
    int64_t start_ms = clock_steady_ms(), left_ms = courier->timeout_ms;
    for (; left_ms > 0 && !courier->cancelled;
         left_ms = courier->timeout_ms - (clock_steady_ms() - start_ms)) {
        if (poll(&wanted, 1, (int)MIN(left_ms, CANCEL_CHECK_MS)) > 0)
            return true;
    }
    return fail(courier, exchange->unsent.length > 0 ? "writing to" : "reading to",
                "it did not answer in time");
}

static bool take_replies(struct courier *courier, struct exchange *exchange)
{
    struct bytes rest = {exchange->input, exchange->input_length};
    for (const char *end; (end = memmem(rest.data, rest.length, "\r\n", 2)); exchange->replies_due--) {
        struct bytes line = bytes_head(rest, (size_t)(end - rest.data));
        if (exchange->replies_due == 0 || (line.data[0] != '+' && line.data[0] != '-'))
            return fail(courier, "reading to", "it does not answer as a Redis server does");
        if (line.data[0] == '-' && !courier->failure.message[0])
            failure_set(&courier->failure, "ERR Target instance replied with error: %.*s",
                        BYTES_ARGS(bytes_slice(line, 1, line.length)));
        buffer_append_byte(&courier->accepted, line.data[0] == '+');
        rest = bytes_slice(rest, line.length + 2, rest.length);
    }
    memmove(exchange->input, rest.data, rest.length);
    exchange->input_length = rest.length;
    return rest.length < LINE_SIZE || fail(courier, "reading to", "its reply is too long");
}

/* Returns whether all were answered. */
static bool exchange_all(struct courier *courier, const struct buffer *requests, size_t count)
{
    struct exchange exchange = {buffer_bytes(requests), count};
    while (exchange.replies_due > 0) {
        if (!await(courier, &exchange))
            return false;
        ssize_t received =
            recv(courier->fd, exchange.input + exchange.input_length, LINE_SIZE - exchange.input_length, 0);
        if (received == 0 || (received < 0 && errno != EAGAIN))
            return fail(courier, "reading to", received ? strerror(errno) : "it closed the connection");
        exchange.input_length += (size_t)MAX(received, 0);
        if (!take_replies(courier, &exchange))
            return false;
        /* A connection that fails here is found out by the next read, after any replies that it still has. */
        ssize_t sent = send(courier->fd, exchange.unsent.data, exchange.unsent.length, MSG_NOSIGNAL);
        exchange.unsent = bytes_slice(exchange.unsent, (size_t)MAX(sent, 0), exchange.unsent.length);
    }
    return exchange.unsent.length == 0 || fail(courier, "writing to", "it answered before it was asked");
}

static bool connect_anew(struct courier *courier)
{
    struct failure why;
    courier->fd = dial(courier->route.host, courier->route.port, &why);
    courier->is_connected = courier->fd >= 0;
    return courier->is_connected || fail(courier, "connecting to", why.message);
}

static bool greet(struct courier *courier)
{
    const struct courier_route *route = &courier->route;
    bool greeted =
        exchange_all(courier, &route->greeting, route->greeting_count) && !courier->failure.message[0];
    courier->accepted.length = 0;
    if (!greeted)
        disconnect(courier);
    return greeted;
}

void courier_run(void *job)
{
    struct courier *courier = job;
    /* A kept connection has nothing to say, unless it has been closed. */
    if (courier->is_connected && poll(&(struct pollfd){courier->fd, POLLIN}, 1, 0) != 0)
        disconnect(courier);
    if ((courier->is_connected || connect_anew(courier)) && greet(courier))
        exchange_all(courier, &courier->requests, courier->request_count);
}

static void free_route(struct courier_route *route)
{
    memory_free(route->host);
    buffer_free(&route->greeting);
    *route = (struct courier_route){0};
}

void courier_set_route(struct courier *courier, struct courier_route route)
{
    const struct courier_route *old = &courier->route;
    if (!old->host || strcmp(old->host, route.host) != 0 || old->port != route.port ||
        !bytes_equal(buffer_bytes(&old->greeting), buffer_bytes(&route.greeting)))
        disconnect(courier);
    free_route(&courier->route);
    courier->route = route;
}

void courier_forget_job(struct courier *courier)
{
    buffer_free(&courier->requests);
    buffer_free(&courier->accepted);
    courier->request_count = 0;
    courier->failure.message[0] = '\0';
}

void courier_hang_up(struct courier *courier)
{
    disconnect(courier);
    free_route(&courier->route);
}
