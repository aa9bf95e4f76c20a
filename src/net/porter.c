#include "net/porter.h"

#include "base/clock.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    TURN_EVENTS = 256,
    TURN_ORDERS = 1024,
    /* Reports are posted after this many reads, so that the command thread can start on them. */
    TURN_READS = 64,
};

/* The porter's end of a lent connection. */
struct line {
    struct connection connection;
    struct connection *lender; /* only ever passed back */
    bool is_to_read, is_to_return, is_known_broken;
    size_t unreported_bytes; /* sent */
    int64_t unread_ns;
    struct link in_ready;
};

struct desk {
    struct request_parser parser;
    char input[PORTER_READ_SIZE];
    uint16_t outline[REQUEST_OUTLINE_LENGTH];
};

bool porter_open(struct porter *porter, struct mailbox *reports)
{
    *porter = (struct porter){
        reports, {.wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)}, epoll_create1(EPOLL_CLOEXEC)};
    if (epoll_ctl(porter->epoll_fd, EPOLL_CTL_ADD, porter->orders.wake_fd,
                  &(struct epoll_event){EPOLLIN | EPOLLET}) == 0)
        return true;
    porter_close(porter);
    return false;
}

void porter_close(struct porter *porter)
{
    bool is_empty = !mailbox_read(&porter->orders);
    ASSERT(is_empty);
    close(porter->orders.wake_fd);
    close(porter->epoll_fd);
    VECTOR_FREE(&porter->lines);
    buffer_free(&porter->spare_output);
}

static void report(struct porter *porter, const struct line *line, enum report_kind kind, size_t length)
{
    struct report *letter = letters_add(&porter->unposted, sizeof *letter);
    *letter = (struct report){line->lender, kind, (uint32_t)length};
}

static void give_back(struct porter *porter, struct line *line)
{
    report(porter, line, REPORT_RETURNED, 0);
    epoll_ctl(porter->epoll_fd, EPOLL_CTL_DEL, line->connection.fd, NULL);
    porter->lines.items[line->connection.fd] = NULL;
    chain_exclude(&porter->ready, &line->in_ready);
    connection_free_buffers(&line->connection);
    memory_free(line);
}

/* Does what follows from any change to a line, which may be to free it. */
static void settle(struct porter *porter, struct line *line)
{
    const struct connection *connection = &line->connection;
    if (connection->broken && !line->is_known_broken)
        report(porter, line, REPORT_BROKEN, 0);
    line->is_known_broken = connection->broken;
    if (line->is_to_return && (connection->broken || connection_unsent(connection) == 0))
        give_back(porter, line);
    else if (line->is_to_read && connection->readable)
        chain_include(&porter->ready, &line->in_ready);
}

static void adopt(struct porter *porter, const struct order *order)
{
    struct socket_deed deed;
    memcpy(&deed, order->bytes, sizeof deed);
    struct line *line = memory_allocate(sizeof *line);
    *line = (struct line){{order->fd, deed.tls, .readable = true}, deed.lender};
    while (porter->lines.count <= (size_t)order->fd)
        VECTOR_PUSH(&porter->lines, NULL);
    porter->lines.items[order->fd] = line;
    line->connection.broken = !connection_watch(&line->connection, porter->epoll_fd, line);
}

/* One buffer serves all the lines whose sockets take their output at once. */
static void send_output(struct porter *porter, struct line *line, struct bytes more)
{
    struct connection *connection = &line->connection;
    struct buffer *output = &connection->reply.buffer;
    if (!output->data) {
        *output = porter->spare_output;
        porter->spare_output = (struct buffer){0};
    }
    buffer_append(output, more);
    connection_release(connection, 0);
    line->unreported_bytes += connection_send(connection);
    if (output->length == 0) {
        buffer_free(&porter->spare_output);
        porter->spare_output = *output;
        *output = (struct buffer){0};
    }
    if (line->unreported_bytes >= PORTER_OUTPUT_BYTES / 2) {
        report(porter, line, REPORT_SENT, line->unreported_bytes);
        line->unreported_bytes = 0;
    }
}

static void obey(struct porter *porter, const struct order *order)
{
    if (order->kind == ORDER_ADOPT)
        adopt(porter, order);
    struct line *line = porter->lines.items[order->fd];
    if (!line)
        return;
    if (order->kind == ORDER_SEND)
        send_output(porter, line, (struct bytes){order->bytes, order->length});
    line->is_to_read |= order->kind == ORDER_READ;
    line->is_to_return |= order->kind == ORDER_RETURN || order->kind == ORDER_DROP;
    line->connection.broken |= order->kind == ORDER_DROP && connection_unsent(&line->connection) > 0;
    settle(porter, line);
}

/* Returns false if it is to leave. */
static bool take_orders(struct porter *porter)
{
    const struct order *order;
    for (size_t count = 0; count < TURN_ORDERS && (order = mailbox_read(&porter->orders)); count++) {
        if (order->kind == ORDER_LEAVE)
            return false;
        if (order->kind == ORDER_CREDIT)
            porter->uncredited_bytes -= order->length;
        else
            obey(porter, order);
    }
    return true;
}

static void note_events(struct porter *porter, struct line *line, uint32_t events)
{
    struct connection *connection = &line->connection;
    bool had_hung_up = connection->hung_up;
    if (!connection->readable)
        line->unread_ns = MAX(line->unread_ns, porter->polled_ns);
    if (connection_note_events(connection, events) & CONNECTION_MAY_SEND)
        send_output(porter, line, BYTES(""));
    if (connection->hung_up && !had_hung_up)
        report(porter, line, REPORT_HUNG_UP, 0);
    settle(porter, line);
}

static bool may_read(const struct porter *porter)
{
    return porter->ready.first && porter->uncredited_bytes < PORTER_INPUT_BYTES;
}

/* It looks before it sleeps, to tell what came during the last turn from what ends the sleep. */
static void take_events(struct porter *porter)
{
    struct epoll_event events[TURN_EVENTS];
    int64_t now_ns = clock_steady_ns();
    int count = epoll_wait(porter->epoll_fd, events, TURN_EVENTS, 0);
    if (count == 0 && !may_read(porter) && mailbox_may_sleep(&porter->orders)) {
        count = epoll_wait(porter->epoll_fd, events, TURN_EVENTS, -1);
        porter->polled_ns = now_ns = clock_steady_ns();
    }
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            note_events(porter, events[i].data.ptr, events[i].events);
    }
    if (count < TURN_EVENTS)
        porter->polled_ns = now_ns;
}

static void read_line(struct porter *porter, struct desk *desk, struct line *line)
{
    struct connection *connection = &line->connection;
    struct bytes input = {desk->input, connection_read(connection, desk->input, sizeof desk->input)};
    if (input.length > 0 || (connection->ended && !connection->broken)) {
        size_t outline_length = request_outline(&desk->parser, input, desk->outline),
               outline_size = outline_length * sizeof desk->outline[0];
        struct report *letter = letters_add(&porter->unposted, sizeof *letter + outline_size + input.length);
        *letter = (struct report){line->lender, REPORT_INPUT, (uint32_t)input.length, line->unread_ns,
                                  (uint32_t)outline_length};
        memcpy(mempcpy(letter->outline, desk->outline, outline_size), input.data, input.length);
        porter->uncredited_bytes += input.length;
        line->is_to_read = false;
    }
    if (!connection->readable)
        line->unread_ns = clock_steady_ns();
    settle(porter, line);
}

void porter_run(struct porter *porter)
{
    struct desk desk;
    request_parser_init(&desk.parser);
    while (take_orders(porter)) {
        mailbox_post(porter->reports, &porter->unposted);
        take_events(porter);
        for (size_t count = 0; count < TURN_READS && may_read(porter); count++)
            read_line(porter, &desk, LINK_OWNER(chain_pop(&porter->ready), struct line, in_ready));
        mailbox_post(porter->reports, &porter->unposted);
    }
    mailbox_post(porter->reports, &porter->unposted);
    VECTOR_FREE(&desk.parser.arguments);
}
