#include "net/connection.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    /* Bounds the time that one connection takes from the others. */
    TRANSFER_LIMIT = 1024 * 1024,
    KEPT_OUTPUT_SIZE = 128 * 1024,
};

static size_t read_into(struct connection *connection, char *to, size_t size)
{
    ssize_t count = recv(connection->fd, to, size, 0);
    /* A short read has emptied the socket, but may have stopped just before its end. */
    connection->readable = count == (ssize_t)size || (count > 0 && connection->hung_up);
    connection->broken |= count < 0 && errno != EAGAIN;
    connection->ended |= count == 0 || connection->broken;
    return count > 0 ? (size_t)count : 0;
}

size_t connection_receive(struct connection *connection, char *room, size_t room_size)
{
    struct bytes *unparsed = &connection->unparsed;
    if (unparsed->length == 0) {
        *unparsed = (struct bytes){room, read_into(connection, room, room_size)};
        return unparsed->length;
    }

    struct buffer *input = &connection->input;
    if (input->length >= 2 * unparsed->length)
        buffer_consume(input, input->length - unparsed->length);
    size_t size = MIN(MAX(room_size, unparsed->length), TRANSFER_LIMIT);
    size_t count = read_into(connection, buffer_reserve(input, size), size);
    input->length += count;
    *unparsed = bytes_slice(buffer_bytes(input), input->length - count - unparsed->length, input->length);
    return count;
}

void connection_keep_input(struct connection *connection)
{
    if (connection->unparsed.length == 0) {
        if (connection->input.data)
            buffer_free(&connection->input);
    } else if (connection->input.length == 0) {
        buffer_append(&connection->input, connection->unparsed);
        connection->unparsed = buffer_bytes(&connection->input);
    }
}

bool connection_release(struct connection *connection, uint64_t settled)
{
    size_t end = reply_length(&connection->reply);
    if (connection->awaited <= settled) {
        connection->sendable = end;
        return false;
    }
    if (connection->part_awaited <= settled) {
        connection->sendable = MAX(connection->sendable, connection->part_end);
        connection->part_end = end;
        connection->part_awaited = connection->awaited;
    }
    return true;
}

void connection_drop_held(struct connection *connection)
{
    connection->reply.buffer.length = connection->sendable;
    connection->awaited = connection->part_awaited = 0;
    connection->part_end = 0;
}

size_t connection_send(struct connection *connection)
{
    struct buffer *output = &connection->reply.buffer;
    size_t size = MIN(connection->sendable - connection->sent, TRANSFER_LIMIT);
    if (size == 0 || connection->broken)
        return 0;
    ssize_t count = send(connection->fd, output->data + connection->sent, size, MSG_NOSIGNAL);
    connection->congested = count < (ssize_t)size;
    if (count < 0) {
        connection->broken = errno != EAGAIN;
        return 0;
    }

    connection->sent += (size_t)count;
    /* Moving what is left must neither happen too often nor take too long. */
    size_t left = output->length - connection->sent;
    if (left <= connection->sent / (left > TRANSFER_LIMIT ? 16 : 1)) {
        buffer_consume(output, connection->sent);
        connection->sendable -= connection->sent;
        connection->part_end -= MIN(connection->part_end, connection->sent);
        connection->sent = 0;
    }
    if (output->length == 0 && output->capacity > KEPT_OUTPUT_SIZE)
        buffer_free(output);
    return (size_t)count;
}

void connection_trim(struct connection *connection)
{
    if (reply_length(&connection->reply) == 0)
        buffer_free(&connection->reply.buffer);
}

void connection_close(struct connection *connection)
{
    close(connection->fd);
    buffer_free(&connection->input);
    buffer_free(&connection->reply.buffer);
}

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un unix_socket;
};

/* Of no family if it cannot be had. */
static union address address_of(const struct connection *connection, bool local)
{
    union address address;
    memset(&address, 0, sizeof address);
    socklen_t size = sizeof address;
    (void)(local ? getsockname(connection->fd, &address.any, &size)
                 : getpeername(connection->fd, &address.any, &size));
    return address;
}

void connection_address(const struct connection *connection, bool local, char text[ADDRESS_TEXT_SIZE])
{
    union address address = address_of(connection, local);
    char host[INET6_ADDRSTRLEN];
    if (address.any.sa_family == AF_INET)
        snprintf(text, ADDRESS_TEXT_SIZE, "%s:%u",
                 inet_ntop(AF_INET, &address.v4.sin_addr, host, sizeof host), ntohs(address.v4.sin_port));
    else if (address.any.sa_family == AF_INET6)
        snprintf(text, ADDRESS_TEXT_SIZE, "[%s]:%u",
                 inet_ntop(AF_INET6, &address.v6.sin6_addr, host, sizeof host), ntohs(address.v6.sin6_port));
    else if (address.any.sa_family == AF_UNIX)
        snprintf(text, ADDRESS_TEXT_SIZE, "%.108s:0", address_of(connection, true).unix_socket.sun_path);
    else
        snprintf(text, ADDRESS_TEXT_SIZE, "?:0");
}

bool connection_is_local(const struct connection *connection)
{
    union address address = address_of(connection, false);
    if (address.any.sa_family == AF_INET)
        return ntohl(address.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    if (address.any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr);
    return address.any.sa_family == AF_UNIX;
}
