/* TLS over a socket, which the host provides, since OpenSSL keeps pointers to callbacks. A session is for one
 * thread at a time, and never waits, whatever the socket's mode. */
#pragma once

#include "base/status.h"

#include <sys/types.h>

enum tls_client_auth {
    TLS_CLIENTS_MUST,
    TLS_CLIENTS_MAY,
    TLS_CLIENTS_UNASKED,
};

struct tls_identity {
    char *cert_file, *key_file, *key_file_pass;
};

/* Each is named as in a config file, after "tls-". A text that is empty is not given. */
struct tls_options {
    struct tls_identity own, client; /* without the second, the first serves for both */
    char *ca_cert_file, *ca_cert_dir, *dh_params_file;
    char *protocols, *ciphers, *ciphersuites;
    enum tls_client_auth auth_clients;
    bool prefer_server_ciphers, session_caching;
    int64_t session_cache_size, session_cache_timeout;
};

/* Certificates and rules, for accepting or for connecting. Sessions may outlive it. */
struct tls_context;
struct tls;

/* Reads the files. NULL if it fails. One for connecting that is given no CA trusts those of the system. */
EXPORTED struct tls_context *tls_context_create(const struct tls_options *options, bool accepts,
                                                struct failure *failure);
EXPORTED void tls_context_free(struct tls_context *context);

/* When its own certificate expires, in Unix seconds; 0 if it has none. */
EXPORTED int64_t tls_context_expiry(const struct tls_context *context);

/* What a server's certificate has to be. */
enum tls_check {
    TLS_ANY,
    TLS_TRUSTED,
    TLS_TRUSTED_FOR_NAME,
};

EXPORTED struct tls *tls_accept(struct tls_context *context, int fd);
EXPORTED struct tls *tls_connect(struct tls_context *context, int fd, const char *name, enum tls_check check);

/* Says goodbye if the socket takes it at once. Closing the socket is for the caller. Takes NULL. */
EXPORTED void tls_close(struct tls *tls);

/* 0 once it is done, -1 if it has failed, or else the events of poll that it waits for. Sending and receiving
 * also advance it. */
EXPORTED int tls_shake_hands(struct tls *tls);

/* As recv and send do without waiting. `more` is set unless the socket will tell when to receive again. After
 * a short send, the next has to start with the same bytes, and have no fewer. */
EXPORTED ssize_t tls_receive(struct tls *tls, void *to, size_t size, bool *more);
EXPORTED ssize_t tls_send(struct tls *tls, const void *from, size_t size);

/* Why it has failed, or NULL. Takes NULL. */
EXPORTED const char *tls_fault(const struct tls *tls);
