/* The listening sockets. */
#pragma once

#include "base/settings.h"

enum {
    MAX_LISTENERS = 17
};

struct listeners {
    size_t count;
    int fds[MAX_LISTENERS];
    bool has_unix_socket; /* it is the last */
};

/* Listens where `bind`, `port` and `unixsocket` say. To be closed even if it fails. */
MUST_USE bool listeners_open(struct listeners *listeners, const struct settings *settings,
                             struct failure *failure);
void listeners_close(struct listeners *listeners, const struct settings *settings);

/* A non-blocking socket, or -1 with errno set. */
int listeners_accept(const struct listeners *listeners, size_t index, const struct settings *settings);
