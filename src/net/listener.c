#include "net/listener.h"

#include <errno.h>
#include <grp.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

/* Returns 0 or an errno value. */
static int add_listener(struct listeners *listeners, const struct sockaddr *address, socklen_t size,
                        const struct settings *settings)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address->sa_family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    bool restricts = address->sa_family == AF_UNIX && settings->unixsocketperm;
    if (bind(fd, address, size) < 0 ||
        (restricts && chmod(settings->unixsocket, (mode_t)settings->unixsocketperm) < 0) ||
        listen(fd, (int)settings->tcp_backlog) < 0) {
        int error = errno;
        close(fd);
        return error;
    }
    listeners->fds[listeners->count++] = fd;
    return 0;
}

/* As in Redis, an address that starts with '-' is skipped if the machine does not have it. */
static bool listen_on_host(struct listeners *listeners, const char *word, const struct settings *settings,
                           struct failure *failure)
{
    if (listeners->count == MAX_LISTENERS - 1)
        return failure_set(failure, "`bind` has more than %d addresses", MAX_LISTENERS - 1);
    bool optional = word[0] == '-';
    const char *host = word + optional;
    host = strcmp(host, "*") == 0 ? "0.0.0.0" : strcmp(host, "::*") == 0 ? "::" : host;

    char port[8];
    snprintf(port, sizeof port, "%" PRId64, settings->port);
    struct addrinfo *found;
    struct addrinfo hints = {.ai_family = strchr(host, ':') ? AF_INET6 : AF_INET, .ai_socktype = SOCK_STREAM};
    int problem = getaddrinfo(host, port, &hints, &found);
    if (problem)
        return optional ||
               failure_set(failure, "cannot listen on %s:%s: %s", host, port, gai_strerror(problem));
    int error = add_listener(listeners, found->ai_addr, found->ai_addrlen, settings);
    freeaddrinfo(found);
    return !error || (optional && (error == EADDRNOTAVAIL || error == EAFNOSUPPORT)) ||
           failure_set_errno(failure, error, "cannot listen on %s:%s", host, port);
}

/* Only a socket that nobody answers on is removed: never a file, nor another server's. */
static void remove_stale_socket(const struct sockaddr_un *address)
{
    struct stat status;
    if (lstat(address->sun_path, &status) < 0 || !S_ISSOCK(status.st_mode))
        return;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connect(fd, (const struct sockaddr *)address, sizeof *address) < 0 && errno == ECONNREFUSED)
        unlink(address->sun_path);
    close(fd);
}

static bool give_to_group(const char *path, const char *name, struct failure *failure)
{
    const struct group *group = getgrnam(name);
    if (!group)
        return failure_set(failure, "unixsocketgroup: there is no group %s", name);
    return lchown(path, (uid_t)-1, group->gr_gid) == 0 ||
           failure_set_errno(failure, errno, "%s cannot be given to the group %s", path, name);
}

static bool listen_on_path(struct listeners *listeners, const struct settings *settings,
                           struct failure *failure)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int error = ENAMETOOLONG;
    if ((size_t)snprintf(address.sun_path, sizeof address.sun_path, "%s", settings->unixsocket) <
        sizeof address.sun_path) {
        remove_stale_socket(&address);
        error = add_listener(listeners, (struct sockaddr *)&address, sizeof address, settings);
    }
    listeners->has_unix_socket = !error;
    if (error)
        return failure_set_errno(failure, error, "cannot listen on %s", settings->unixsocket);
    return !settings->unixsocketgroup[0] ||
           give_to_group(settings->unixsocket, settings->unixsocketgroup, failure);
}

bool listeners_open(struct listeners *listeners, const struct settings *settings, struct failure *failure)
{
    *listeners = (struct listeners){0};
    for (const char *at = settings->bind; settings->port && *(at += strspn(at, " "));) {
        char word[NI_MAXHOST];
        size_t length = strcspn(at, " ");
        snprintf(word, sizeof word, "%.*s", (int)length, at);
        if (!listen_on_host(listeners, word, settings, failure))
            return false;
        at += length;
    }
    if (settings->unixsocket[0] && !listen_on_path(listeners, settings, failure))
        return false;
    return listeners->count > 0 || settings->tls_port ||
           failure_set(failure,
                       "there is nowhere to listen: set `port` and `bind`, `tls-port`, or `unixsocket`");
}

void listeners_close(struct listeners *listeners, const struct settings *settings)
{
    for (size_t i = 0; i < listeners->count; i++)
        close(listeners->fds[i]);
    if (listeners->has_unix_socket)
        unlink(settings->unixsocket);
    *listeners = (struct listeners){0};
}

int listeners_accept(const struct listeners *listeners, size_t index, const struct settings *settings)
{
    int fd = accept4(listeners->fds[index], NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0 || (listeners->has_unix_socket && index == listeners->count - 1))
        return fd;
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (settings->tcp_keepalive > 0) {
        int seconds = (int)settings->tcp_keepalive;
        set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
        set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, MAX(seconds / 3, 1));
        set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, 3);
    }
    return fd;
}
