/* A connection to a server on loopback, plain or by TLS. Any failure ends the process with a message. */
#pragma once

#include "base/bytes.h"

#include <openssl/types.h>

struct channel {
    int fd;
    SSL *tls; /* or NULL */
};

/* For channels that accept any certificate. */
SSL_CTX *channel_create_tls_context(void);

/* Waits for the connection, and for the handshake if `tls_context` is not NULL. */
struct channel channel_open(uint16_t port, SSL_CTX *tls_context);
void channel_close(struct channel *channel);

/* These never wait, and return how many bytes they moved. What was not sent must be offered again. */
size_t channel_send(struct channel *channel, struct bytes bytes);
size_t channel_receive(struct channel *channel, char *to, size_t capacity);

/* Whether there is more to receive that polling the descriptor would not show. */
bool channel_holds_input(const struct channel *channel);
