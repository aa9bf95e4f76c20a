#include "net/crew.h"

#include <sys/socket.h>

static enum worker worker_of(const struct crew *crew, const struct hand *hand)
{
    return WORKER_IO + (hand - crew->hands);
}

static struct order *give_order(struct hand *hand, enum order_kind kind, int fd, struct bytes bytes)
{
    struct order *order = letters_add(&hand->unposted, sizeof *order + bytes.length);
    *order = (struct order){kind, fd, bytes.length};
    bytes_copy(order->bytes, bytes);
    return order;
}

void crew_grow(struct crew *crew, size_t count)
{
    ASSERT(count <= IO_WORKERS);
    if (crew->count == 0)
        crew->reports.wake_fd = worker_signal_fd();
    while (crew->count < count) {
        struct porter *porter = memory_allocate(sizeof *porter);
        if (!porter_open(porter, &crew->reports)) {
            memory_free(porter);
            return;
        }
        struct hand *hand = &crew->hands[crew->count++];
        hand->porter = porter;
        worker_start(worker_of(crew, hand), porter);
    }
}

void crew_change_engine(struct crew *crew)
{
    for (struct hand *hand = crew->hands; hand < crew->hands + crew->count; hand++) {
        if (!hand->is_leaving)
            give_order(hand, ORDER_LEAVE, -1, BYTES(""));
        hand->is_leaving = true;
        mailbox_post(&hand->porter->orders, &hand->unposted);
    }
}

void crew_post(struct crew *crew)
{
    for (struct hand *hand = crew->hands; hand < crew->hands + crew->count; hand++) {
        mailbox_post(&hand->porter->orders, &hand->unposted);
        if (hand->is_leaving && worker_collect(worker_of(crew, hand))) {
            hand->is_leaving = false;
            worker_start(worker_of(crew, hand), hand->porter);
        }
    }
}

static void take_input(struct crew *crew, struct connection *connection, size_t length)
{
    struct hand *hand = connection->loan.hand;
    crew->reads++;
    connection->loan.is_to_read = false;
    connection->ended |= length == 0;
    hand->taken_bytes += length;
    if (hand->taken_bytes >= PORTER_INPUT_BYTES / 2) {
        give_order(hand, ORDER_CREDIT, -1, BYTES(""))->length = hand->taken_bytes;
        hand->taken_bytes = 0;
    }
}

const struct report *crew_take_report(struct crew *crew)
{
    const struct report *report = crew->count > 0 ? mailbox_read(&crew->reports) : NULL;
    if (!report)
        return NULL;
    struct connection *connection = report->lender;
    switch (report->kind) {
    case REPORT_INPUT:
        take_input(crew, connection, report->length);
        break;
    case REPORT_SENT:
        connection->loan.unsent_bytes -= report->length;
        connection->congested = connection->loan.is_recalled;
        break;
    case REPORT_HUNG_UP:
        connection->hung_up = true;
        break;
    case REPORT_BROKEN:
        connection->broken = connection->ended = true;
        break;
    case REPORT_RETURNED:
        connection->loan = (struct loan){0};
        connection->congested = false;
        connection->readable |= !connection->ended;
        break;
    }
    return report;
}

void crew_lend(struct hand *hand, struct connection *connection)
{
    struct socket_deed deed = {connection, connection->tls};
    give_order(hand, ORDER_ADOPT, connection->fd, (struct bytes){(const char *)&deed, sizeof deed});
    connection->loan.hand = hand;
    connection->readable = false;
}

void crew_drop(struct connection *connection)
{
    give_order(connection->loan.hand, ORDER_DROP, connection->fd, BYTES(""));
}

void crew_recall(struct connection *connection)
{
    if (connection->broken) {
        /* Its peer is to know before whoever has killed it is answered. */
        shutdown(connection->fd, SHUT_WR);
        crew_drop(connection);
    } else if (!connection->loan.is_recalled) {
        give_order(connection->loan.hand, ORDER_RETURN, connection->fd, BYTES(""));
    }
    connection->loan.is_recalled = connection->congested = true;
}

void crew_ask_for_input(struct connection *connection)
{
    if (connection->loan.is_to_read || connection->readable || connection->ended)
        return;
    give_order(connection->loan.hand, ORDER_READ, connection->fd, BYTES(""));
    connection->loan.is_to_read = true;
}

size_t crew_send(struct crew *crew, struct connection *connection)
{
    struct loan *loan = &connection->loan;
    size_t before = loan->unsent_bytes;
    while (connection_may_send(connection)) {
        struct bytes output = connection_next_output(connection, PORTER_OUTPUT_BYTES - loan->unsent_bytes);
        give_order(loan->hand, ORDER_SEND, connection->fd, output);
        connection_note_sent(connection, output.length);
        loan->unsent_bytes += (uint32_t)output.length;
        connection->congested = loan->unsent_bytes == PORTER_OUTPUT_BYTES;
        crew->writes++;
    }
    return loan->unsent_bytes - before;
}

static void await_all(struct crew *crew)
{
    for (struct hand *hand = crew->hands; hand < crew->hands + crew->count; hand++) {
        if (hand->is_leaving)
            worker_await(worker_of(crew, hand));
    }
}

void crew_dismiss(struct crew *crew)
{
    /* One that is leaving for another engine would not get to the last orders. */
    await_all(crew);
    crew_post(crew);
    crew_change_engine(crew);
    await_all(crew);
}

void crew_close(struct crew *crew)
{
    for (struct hand *hand = crew->hands; hand < crew->hands + crew->count; hand++) {
        porter_close(hand->porter);
        memory_free(hand->porter);
        buffer_free(&hand->unposted);
    }
    crew->count = 0;
}
