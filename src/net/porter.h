/* An I/O thread. The command thread lends it a connection's socket, and it then waits on that, reads, parses,
 * encrypts and sends. All else about the connection stays with the command thread. The two share no state:
 * one posts orders, and the other reports.
 *
 * Invariants:
 *  1. From ORDER_ADOPT until REPORT_RETURNED only the porter reads or writes the socket and its TLS session,
 * and the connection is not freed.
 *  2. It reads a socket once for each ORDER_READ, so a client that may not be served is not read from.
 *  3. At most PORTER_INPUT_BYTES and one read are on their way to the command thread, and at most
 *     PORTER_OUTPUT_BYTES for each connection on their way from it.
 *  4. A socket is returned only once all the output that was handed over has been sent, or else as broken.
 */
#pragma once

#include "base/mailbox.h"
#include "net/connection.h"

enum {
    PORTER_READ_SIZE = REQUEST_OUTLINE_INPUT,
    /* Of these two, each side acknowledges a half at a time. */
    PORTER_INPUT_BYTES = 512 * 1024,
    PORTER_OUTPUT_BYTES = 256 * 1024,
};

enum order_kind {
    ORDER_ADOPT, /* followed by a struct socket_deed */
    ORDER_READ,
    ORDER_SEND, /* followed by the bytes */
    ORDER_RETURN,
    ORDER_DROP, /* returns it at once */
    /* These are not about one socket. */
    ORDER_CREDIT, /* that much input has been taken */
    ORDER_LEAVE,  /* ends the job, but keeps the sockets for the next */
};

struct order {
    enum order_kind kind;
    int fd; /* if it has been returned meanwhile, the order is void */
    size_t length;
    char bytes[];
};

struct socket_deed {
    struct connection *lender;
    struct tls *tls;
};

enum report_kind {
    REPORT_INPUT, /* followed by its outline, and then its bytes; of which there are none at the end */
    REPORT_SENT,
    REPORT_HUNG_UP,
    REPORT_BROKEN,
    REPORT_RETURNED,
};

struct report {
    struct connection *lender;
    enum report_kind kind;
    uint32_t length;
    int64_t since_ns; /* the earliest that the input may have come */
    uint32_t outline_length;
    uint16_t outline[];
};

static inline struct bytes report_input(const struct report *report)
{
    return (struct bytes){(const char *)(report->outline + report->outline_length), report->length};
}

struct porter {
    struct mailbox *reports;
    struct mailbox orders;

    /* The rest is its own. */
    int epoll_fd;
    VECTOR(struct line *) lines; /* by descriptor */
    struct chain ready;          /* those that are to be read, and can be */
    struct buffer unposted, spare_output;
    size_t uncredited_bytes;
    int64_t polled_ns; /* when it last knew of all input */
};

/* False if there are no descriptors for it. */
MUST_USE bool porter_open(struct porter *porter, struct mailbox *reports);

/* The job of an I/O worker, until ORDER_LEAVE. */
void porter_run(struct porter *porter);

/* It has left, and holds no socket. */
void porter_close(struct porter *porter);
