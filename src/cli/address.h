/* Where a server is and how to log in to it, as redis-cli's options say. The strings are borrowed. */
#pragma once

#include "base/tls.h"

struct address {
    const char *host;
    int port;
    const char *socket_path; /* if set, used in place of host and port */
    int database;
    const char *user, *password; /* or NULL */
    bool uses_tls, is_insecure;
    bool has_tls_options, has_scheme; /* the first without either --tls or a URI is a mistake */
    const char *server_name;          /* for TLS, if not `host`; or NULL */
    struct tls_options tls;
    bool given; /* whether the command line set any of this */
};

struct address address_default(void);

/* These fail on a value that is not valid. The URI is taken apart in place. */
void address_set_port(struct address *address, const char *text);
void address_set_database(struct address *address, const char *text);
void address_set_uri(struct address *address, char *uri);

/* One of redis-cli's options for TLS, by its name without the dashes. */
void address_set_tls_option(struct address *address, const char *name, char *value);
