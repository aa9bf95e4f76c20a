#include "net/dial.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum {
    /* Long enough for one lost packet. */
    PATIENCE_MS = 1500
};

/* Returns 0 or an errno value. */
static int connect_in_time(int fd, const struct addrinfo *address)
{
    if (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS)
        return errno;
    int error = ETIMEDOUT;
    if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, PATIENCE_MS) > 0)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error;
}

int dial(const char *host, unsigned port, struct failure *failure)
{
    char service[16];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo *addresses;
    int error = getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses),
        fd = -1;
    if (error) {
        failure_set(failure, "its name cannot be resolved: %s", gai_strerror(error));
        return -1;
    }
    for (const struct addrinfo *address = addresses; address && fd < 0; address = address->ai_next) {
        fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        error = fd < 0 ? errno : connect_in_time(fd, address);
        if (error && fd >= 0)
            close(fd);
        fd = error ? -1 : fd;
    }
    freeaddrinfo(addresses);
    if (fd < 0)
        failure_set_errno(failure, error, "it cannot be reached");
    else
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}
