/* Where a server is and how to log in to it, as redis-cli's options say. The strings are borrowed. */
#pragma once

#include "base/macros.h"

struct address {
    const char *host;
    int port;
    const char *socket_path; /* if set, used in place of host and port */
    int database;
    const char *user, *password; /* or NULL */
    bool given;                  /* whether the command line set any of this */
};

struct address address_default(void);

/* These fail on a value that is not valid. The URI is taken apart in place. */
void address_set_port(struct address *address, const char *text);
void address_set_database(struct address *address, const char *text);
void address_set_uri(struct address *address, char *uri);
