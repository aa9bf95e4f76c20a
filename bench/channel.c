#include "channel.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    HANDSHAKE_LIMIT_SECONDS = 10
};

static _Noreturn void fail_tls(const char *action)
{
    const char *reason = ERR_reason_error_string(ERR_get_error());
    errx(EXIT_FAILURE, "cannot %s: %s", action, reason ? reason : "the server is silent or has hung up");
}

SSL_CTX *channel_create_tls_context(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context)
        fail_tls("set up TLS");
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_read_ahead(context, true);
    return context;
}

static SSL *shake_hands(int fd, SSL_CTX *context)
{
    struct timeval limit = {HANDSHAKE_LIMIT_SECONDS};
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) < 0)
        err(EXIT_FAILURE, "cannot limit the handshake");
    SSL *tls = SSL_new(context);
    if (!tls || !SSL_set_fd(tls, fd) || SSL_connect(tls) != 1)
        fail_tls("make a TLS handshake");
    return tls;
}

struct channel channel_open(uint16_t port, SSL_CTX *tls_context)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0)
        err(EXIT_FAILURE, "cannot connect to port %u", port);
    struct channel channel = {fd, tls_context ? shake_hands(fd, tls_context) : NULL};
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        err(EXIT_FAILURE, "cannot make a socket non-blocking");
    return channel;
}

void channel_close(struct channel *channel)
{
    SSL_free(channel->tls);
    close(channel->fd);
}

static size_t moved_by_socket(ssize_t result, const char *action)
{
    if (result == 0)
        errx(EXIT_FAILURE, "the server closed a connection");
    if (result < 0 && errno != EAGAIN)
        err(EXIT_FAILURE, "cannot %s", action);
    return (size_t)MAX(result, 0);
}

static size_t moved_by_tls(const SSL *tls, int result, const char *action)
{
    if (result > 0)
        return (size_t)result;
    int error = SSL_get_error(tls, result);
    if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE)
        fail_tls(action);
    return 0;
}

size_t channel_send(struct channel *channel, struct bytes bytes)
{
    if (!channel->tls)
        return moved_by_socket(send(channel->fd, bytes.data, bytes.length, 0), "send");
    int result = SSL_write(channel->tls, bytes.data, (int)MIN(bytes.length, INT_MAX));
    return moved_by_tls(channel->tls, result, "send");
}

size_t channel_receive(struct channel *channel, char *to, size_t capacity)
{
    if (!channel->tls)
        return moved_by_socket(recv(channel->fd, to, capacity, 0), "receive");
    return moved_by_tls(channel->tls, SSL_read(channel->tls, to, (int)capacity), "receive");
}

bool channel_holds_input(const struct channel *channel)
{
    return channel->tls && SSL_has_pending(channel->tls);
}
