/* The I/O threads as the command thread sees them: it lends them connections, gives orders, and reads their
 * reports. porter.h has the rules. Command thread only. Zeroed, a crew has no thread. */
#pragma once

#include "base/worker.h"
#include "net/porter.h"

struct crew {
    size_t count;
    struct hand {
        struct porter *porter;
        struct buffer unposted;
        size_t taken_bytes; /* of input, and not yet credited */
        bool is_leaving;
    } hands[IO_WORKERS];
    struct mailbox reports;
    uint64_t reads, writes;
};

/* Starts threads until there are that many, or no descriptors are left. They stay until the crew is closed.
 */
void crew_grow(struct crew *crew, size_t count);

/* Has each thread go on in the engine that now runs. */
void crew_change_engine(struct crew *crew);

/* Posts the orders given so far. */
void crew_post(struct crew *crew);

/* Whether no report waits, in which case the next one will signal worker_signal_fd. */
static inline bool crew_may_sleep(struct crew *crew)
{
    return crew->count == 0 || mailbox_may_sleep(&crew->reports);
}

/* The next report, valid until the next call; or NULL. The connection's flags show it already. */
const struct report *crew_take_report(struct crew *crew);

/* No epoll may watch the connection, which is not congested and has no fetched input. */
void crew_lend(struct hand *hand, struct connection *connection);

/* The rest take a lent connection. Each may be called again before it has had its effect. */

/* Asks for it back: at once if it is broken, else when the thread has sent what it was handed. */
void crew_recall(struct connection *connection);

/* Has the socket read once, as soon as it has input. */
void crew_ask_for_input(struct connection *connection);

/* As connection_send. */
size_t crew_send(struct crew *crew, struct connection *connection);

/* To stop: drop each lent connection, dismiss the crew, which blocks, take all its reports, and close it. */
void crew_drop(struct connection *connection);
void crew_dismiss(struct crew *crew);
void crew_close(struct crew *crew);
