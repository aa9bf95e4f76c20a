/* One client's socket, with what it has sent and what it is to be sent. It knows nothing of commands.
 *
 * Input is read into memory that the caller lends, and only what is left over is kept here, so that an idle
 * connection holds none. Output can be held back until the log has reached a position. */
#pragma once

#include "base/chain.h"
#include "base/tls.h"
#include "net/reply.h"
#include "net/request.h"

enum {
    ADDRESS_TEXT_SIZE = 120,
    /* Output of this size is set aside as a part, rather than moved whenever it grows or shrinks. */
    OUTPUT_PART_SIZE = 128 * 1024,
};

/* Buffers of output, in order, to which nothing more is added. Zeroed, there are none. */
struct output_parts {
    struct chain chain;
    size_t bytes;
};

/* Makes the buffer's bytes the last part, and leaves it empty. */
void output_parts_take(struct output_parts *parts, struct buffer *buffer);

/* Removes the last part, and returns its bytes, which the caller frees. NULL if there is none. */
char *output_parts_pop(struct output_parts *parts);

/* While an I/O thread has the socket. See crew.h. */
struct loan {
    struct hand *hand;
    uint32_t unsent_bytes; /* handed over, and not yet reported as sent */
    bool is_to_read, is_recalled;
};

struct connection {
    int fd;
    struct tls *tls; /* owned, or NULL */
    bool readable;   /* the socket may have more; set on an edge, and cleared by a read */
    bool hung_up;    /* the peer has sent its last byte, which may not have been read yet */
    bool ended;      /* and it has been read */
    bool broken;     /* nothing more can be sent */
    bool congested;  /* the last send filled the socket, so an edge will say when there is room */
    struct loan loan;

    struct bytes unparsed; /* lies in lent memory, or at the end of `input` */
    struct request_progress progress;
    struct buffer input;
    struct buffer fetched; /* what an I/O thread has read, which stands in for the socket's next bytes */

    /* The output is the parts, and then the reply's buffer. */
    struct output_parts parts;
    struct reply reply;
    size_t sent, sendable; /* offsets in the output */
    uint64_t awaited;      /* the log position that the output as a whole waits for */
    /* A stretch that waits for less, so that a stream of new output does not hold up the old forever. */
    size_t early_end;
    uint64_t early_awaited;
};

enum {
    CONNECTION_MAY_RECEIVE = 1 << 0,
    CONNECTION_MAY_SEND = 1 << 1,
};

/* Adds the socket to an epoll, whose events go to the second function. That returns what they allow. */
MUST_USE bool connection_watch(const struct connection *connection, int epoll_fd, void *owner);
unsigned connection_note_events(struct connection *connection, uint32_t events);

/* Reads once, for a caller that keeps the input itself. Returns the bytes read. */
size_t connection_read(struct connection *connection, char *to, size_t size);

/* Has the next read give these bytes, for all of which it must have room. */
void connection_keep_fetched(struct connection *connection, struct bytes bytes);

/* Reads once, into `room` unless there is input left over. Returns the bytes read. */
size_t connection_receive(struct connection *connection, char *room, size_t room_size);

/* Keeps what is still unparsed, so that the lent memory can be used again. */
void connection_keep_input(struct connection *connection);

/* These two end the use of any offset in the reply's buffer. The first makes that a part, if it is large. The
 * second moves parts to the end of the output. */
void connection_set_aside(struct connection *connection);
void connection_add_parts(struct connection *connection, struct output_parts *parts);

/* Makes sendable the output that waits for no more than `settled`. Returns whether any is still held. */
bool connection_release(struct connection *connection, uint64_t settled);

/* Discards the output that is held. */
void connection_drop_held(struct connection *connection);

/* Sends what may be sent, as far as the socket takes it. Returns the bytes sent. */
size_t connection_send(struct connection *connection);

static inline bool connection_may_send(const struct connection *connection)
{
    return connection->sent < connection->sendable && !connection->broken && !connection->congested;
}

/* For sending by other means: the first of the bytes that may be sent, and how many of them have been. */
struct bytes connection_next_output(const struct connection *connection, size_t most);
void connection_note_sent(struct connection *connection, size_t count);

static inline size_t connection_unsent(const struct connection *connection)
{
    return connection->parts.bytes + reply_length(&connection->reply) - connection->sent;
}

/* Frees buffers that are empty. */
void connection_trim(struct connection *connection);

void connection_free_buffers(struct connection *connection);

/* Frees the buffers too. It must not be lent. */
void connection_close(struct connection *connection);

/* As CLIENT LIST shows them. */
void connection_address(const struct connection *connection, bool local, char text[ADDRESS_TEXT_SIZE]);

/* The peer's address alone. */
void connection_host(const struct connection *connection, char *text, size_t size);

bool connection_is_unix(const struct connection *connection);

/* Whether the peer is on this machine: by a Unix socket, or from a loopback address. */
bool connection_is_local(const struct connection *connection);
