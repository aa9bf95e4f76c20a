/* Where another server takes connections. Any thread. */
#pragma once

#include "base/bytes.h"

enum {
    HOST_TEXT_SIZE = 256
};

struct endpoint {
    char host[HOST_TEXT_SIZE];
    int64_t port;
};

/* These take only a host name or address that is fit to be shown in INFO and in errors. */
MUST_USE bool host_read(struct bytes text, char host[HOST_TEXT_SIZE]);
MUST_USE bool endpoint_read(struct bytes host, struct bytes port, struct endpoint *endpoint);

static inline bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
    return a->port == b->port && strcmp(a->host, b->host) == 0;
}
