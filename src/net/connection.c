#include "net/connection.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    /* These bound the time that one connection takes from the others. */
    RECEIVE_LIMIT = 1024 * 1024,
    SEND_LIMIT = 256 * 1024,

    REUSE_LIMIT = 1024 * 1024,
};

struct output_part {
    struct link link;
    struct buffer buffer;
};

bool connection_watch(const struct connection *connection, int epoll_fd, void *owner)
{
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {.ptr = owner}};
    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, connection->fd, &event) == 0;
}

unsigned connection_note_events(struct connection *connection, uint32_t events)
{
    unsigned allowed = 0;
    connection->hung_up |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    /* TLS may have read ahead, or have had to write before it could read. */
    if (events & EPOLLIN || connection->hung_up || connection->tls) {
        connection->readable = !connection->ended;
        allowed |= CONNECTION_MAY_RECEIVE;
    }
    if (connection->congested && events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) {
        connection->congested = false;
        allowed |= CONNECTION_MAY_SEND;
    }
    return allowed;
}

void connection_keep_fetched(struct connection *connection, struct bytes bytes)
{
    buffer_append(&connection->fetched, bytes);
    connection->readable = true;
}

static size_t take_fetched(struct connection *connection, char *to, size_t size)
{
    size_t count = connection->fetched.length;
    ASSERT(count <= size);
    memcpy(to, connection->fetched.data, count);
    buffer_free(&connection->fetched);
    connection->readable = !connection->loan.hand && !connection->ended;
    return count;
}

size_t connection_read(struct connection *connection, char *to, size_t size)
{
    if (UNLIKELY(connection->fetched.data))
        return take_fetched(connection, to, size);
    bool more = false;
    ssize_t count =
        connection->tls ? tls_receive(connection->tls, to, size, &more) : recv(connection->fd, to, size, 0);
    connection->broken |= count < 0 && errno != EAGAIN;
    connection->ended |= count == 0 || connection->broken;
    /* A short read has emptied the socket, but may have stopped just before its end. */
    connection->readable = count == (ssize_t)size || more || (connection->hung_up && !connection->ended);
    return count > 0 ? (size_t)count : 0;
}

size_t connection_receive(struct connection *connection, char *room, size_t room_size)
{
    struct bytes *unparsed = &connection->unparsed;
    if (unparsed->length == 0) {
        *unparsed = (struct bytes){room, connection_read(connection, room, room_size)};
        return unparsed->length;
    }

    struct buffer *input = &connection->input;
    if (input->length >= 2 * unparsed->length)
        buffer_consume(input, input->length - unparsed->length);
    size_t size = MIN(MAX(room_size, unparsed->length), RECEIVE_LIMIT);
    size_t count = connection_read(connection, buffer_reserve(input, size), size);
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

void output_parts_take(struct output_parts *parts, struct buffer *buffer)
{
    struct output_part *part = memory_allocate(sizeof *part);
    part->buffer = *buffer;
    *buffer = (struct buffer){0};
    chain_append(&parts->chain, &part->link);
    parts->bytes += part->buffer.length;
}

static char *remove_part(struct output_parts *parts, struct output_part *part)
{
    char *data = part->buffer.data;
    chain_remove(&parts->chain, &part->link);
    parts->bytes -= part->buffer.length;
    memory_free(part);
    return data;
}

char *output_parts_pop(struct output_parts *parts)
{
    struct output_part *last = LINK_OWNER(parts->chain.last, struct output_part, link);
    return last ? remove_part(parts, last) : NULL;
}

/* Keeps at most the first `length` bytes. */
static void cut_parts(struct output_parts *parts, size_t length)
{
    while (parts->bytes > length) {
        struct output_part *last = LINK_OWNER(parts->chain.last, struct output_part, link);
        size_t cut = MIN(parts->bytes - length, last->buffer.length);
        last->buffer.length -= cut;
        parts->bytes -= cut;
        if (last->buffer.length == 0)
            memory_free(remove_part(parts, last));
    }
}

void connection_set_aside(struct connection *connection)
{
    if (reply_length(&connection->reply) >= OUTPUT_PART_SIZE)
        output_parts_take(&connection->parts, &connection->reply.buffer);
}

void connection_add_parts(struct connection *connection, struct output_parts *parts)
{
    if (reply_length(&connection->reply) > 0)
        output_parts_take(&connection->parts, &connection->reply.buffer);
    while (parts->chain.first)
        chain_append(&connection->parts.chain, chain_pop(&parts->chain));
    connection->parts.bytes += parts->bytes;
    parts->bytes = 0;
}

bool connection_release(struct connection *connection, uint64_t settled)
{
    connection_set_aside(connection);
    size_t end = connection->parts.bytes + reply_length(&connection->reply);
    if (connection->awaited <= settled) {
        connection->sendable = end;
        return false;
    }
    if (connection->early_awaited <= settled) {
        connection->sendable = MAX(connection->sendable, connection->early_end);
        connection->early_end = end;
        connection->early_awaited = connection->awaited;
    }
    return true;
}

void connection_drop_held(struct connection *connection)
{
    cut_parts(&connection->parts, connection->sendable);
    connection->reply.buffer.length = connection->sendable - connection->parts.bytes;
    connection->awaited = connection->early_awaited = 0;
    connection->early_end = 0;
}

/* Takes what has been sent off the front of the output. */
static void forget_sent(struct connection *connection)
{
    connection->sendable -= connection->sent;
    connection->early_end -= MIN(connection->early_end, connection->sent);
    connection->sent = 0;
}

/* It comes from the first part, or if there is none from the reply's buffer. */
struct bytes connection_next_output(const struct connection *connection, size_t most)
{
    const struct output_part *part = LINK_OWNER(connection->parts.chain.first, struct output_part, link);
    const struct buffer *output = part ? &part->buffer : &connection->reply.buffer;
    size_t size = MIN(connection->sendable, output->length) - connection->sent;
    return (struct bytes){output->data + connection->sent, MIN(size, most)};
}

/* The rest of a pipeline is likely to need as much room again. */
static void reuse_or_free(struct connection *connection, struct output_part *part)
{
    struct buffer buffer = {.capacity = part->buffer.capacity};
    buffer.data = remove_part(&connection->parts, part);
    if (connection->unparsed.length > 0 && !connection->reply.buffer.data && buffer.capacity <= REUSE_LIMIT)
        connection->reply.buffer = buffer;
    else
        buffer_free(&buffer);
}

void connection_note_sent(struct connection *connection, size_t count)
{
    struct output_part *part = LINK_OWNER(connection->parts.chain.first, struct output_part, link);
    connection->sent += count;
    if (part && connection->sent == part->buffer.length) {
        reuse_or_free(connection, part);
        forget_sent(connection);
    } else if (!part && connection->sent >= reply_length(&connection->reply) / 2) {
        buffer_consume(&connection->reply.buffer, connection->sent);
        forget_sent(connection);
    }
}

size_t connection_send(struct connection *connection)
{
    size_t total = 0;
    while (connection_may_send(connection) && total < SEND_LIMIT) {
        struct bytes output = connection_next_output(connection, SEND_LIMIT - total);
        ssize_t count = connection->tls ? tls_send(connection->tls, output.data, output.length)
                                        : send(connection->fd, output.data, output.length, MSG_NOSIGNAL);
        connection->congested = count < (ssize_t)output.length;
        if (count < 0) {
            connection->broken = errno != EAGAIN;
            break;
        }
        connection_note_sent(connection, (size_t)count);
        total += (size_t)count;
    }
    return total;
}

void connection_trim(struct connection *connection)
{
    if (reply_length(&connection->reply) == 0)
        buffer_free(&connection->reply.buffer);
}

void connection_free_buffers(struct connection *connection)
{
    buffer_free(&connection->input);
    buffer_free(&connection->fetched);
    cut_parts(&connection->parts, 0);
    buffer_free(&connection->reply.buffer);
}

void connection_close(struct connection *connection)
{
    ASSERT(!connection->loan.hand);
    tls_close(connection->tls);
    close(connection->fd);
    connection_free_buffers(connection);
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

void connection_host(const struct connection *connection, char *text, size_t size)
{
    union address address = address_of(connection, false);
    const void *host =
        address.any.sa_family == AF_INET ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr;
    if (!inet_ntop(address.any.sa_family, host, text, (socklen_t)size))
        snprintf(text, size, "?");
}

bool connection_is_unix(const struct connection *connection)
{
    return address_of(connection, true).any.sa_family == AF_UNIX;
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
