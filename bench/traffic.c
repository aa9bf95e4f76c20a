#include "traffic.h"

#include "base/memory.h"
#include "replies.h"

#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

enum {
    SECOND_NS = 1000000000,
    SILENCE_LIMIT_MS = 60000,
    RECEIVE_SIZE = 128 * 1024,
    MAX_LINE_SIZE = 512,
    MAX_EVENTS = 256,
};

struct connection {
    int fd;
    bool awaits_room; /* in the socket, for `unsent` */
    struct bytes unsent;
    struct replies replies;
    uint64_t began_ns;
    struct buffer scratch;
    size_t line_length;
    char line[MAX_LINE_SIZE]; /* the unfinished end of what was last received */
};

struct traffic {
    const struct traffic_plan *plan;
    struct requests *requests;
    struct traffic_result *result;
    int epoll_fd;
    int timer_fd; /* wakes a run at a fixed rate */
    uint64_t start_ns;
    bool held_up; /* a batch fell due while every connection was busy, and sending has not caught up */

    struct connection *connections;
    size_t *idle; /* a stack of indexes into `connections` */
    size_t idle_count;
    char input[MAX_LINE_SIZE + RECEIVE_SIZE + REPLIES_PADDING];
};

static int checked(int result, const char *action)
{
    if (result < 0)
        err(EXIT_FAILURE, "cannot %s", action);
    return result;
}

static uint64_t read_clock_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * SECOND_NS + (uint64_t)time.tv_nsec;
}

static void watch(struct traffic *traffic, int operation, int fd, uint32_t events, struct connection *owner)
{
    struct epoll_event event = {events, {.ptr = owner}};
    checked(epoll_ctl(traffic->epoll_fd, operation, fd, &event), "watch a descriptor");
}

static void open_connection(struct traffic *traffic, struct connection *connection)
{
    struct sockaddr_in address = {AF_INET, htons(traffic->plan->port), {htonl(INADDR_LOOPBACK)}};
    int fd = checked(socket(AF_INET, SOCK_STREAM, 0), "open a socket");
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        err(EXIT_FAILURE, "cannot connect to port %lu", traffic->plan->port);
    checked(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "set TCP_NODELAY");
    connection->fd = fd;
    connection->replies.allows_shed = traffic->plan->allow_shed;
    watch(traffic, EPOLL_CTL_ADD, fd, EPOLLIN, connection);
}

static void transmit(struct traffic *traffic, struct connection *connection)
{
    struct bytes *unsent = &connection->unsent;
    ssize_t sent = send(connection->fd, unsent->data, unsent->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN)
        err(EXIT_FAILURE, "cannot send");
    *unsent = bytes_slice(*unsent, (size_t)MAX(sent, 0), unsent->length);

    if (connection->awaits_room != (unsent->length > 0)) {
        connection->awaits_room = unsent->length > 0;
        watch(traffic, EPOLL_CTL_MOD, connection->fd, EPOLLIN | (connection->awaits_room ? EPOLLOUT : 0),
              connection);
    }
}

static void receive(struct traffic *traffic, struct connection *connection)
{
    char *input = traffic->input;
    memcpy(input, connection->line, connection->line_length);
    ssize_t received = recv(connection->fd, input + connection->line_length, RECEIVE_SIZE, MSG_DONTWAIT);
    if (received == 0)
        errx(EXIT_FAILURE, "the server closed a connection");
    if (received < 0 && errno == EAGAIN)
        return;

    size_t length = connection->line_length + (size_t)checked((int)received, "receive");
    size_t used = replies_scan(&connection->replies, input, length, traffic->plan->allow_nil);
    connection->line_length = length - used;
    if (connection->line_length > MAX_LINE_SIZE)
        errx(EXIT_FAILURE, "a reply has a line of over %d bytes: %.80s", MAX_LINE_SIZE, input + used);
    memcpy(connection->line, input + used, connection->line_length);

    if (replies_complete(&connection->replies)) {
        latency_record(&traffic->result->latency, read_clock_ns(CLOCK_MONOTONIC) - connection->began_ns);
        traffic->idle[traffic->idle_count++] = (size_t)(connection - traffic->connections);
    }
}

static void begin_batch(struct traffic *traffic, uint64_t began_ns)
{
    const struct traffic_plan *plan = traffic->plan;
    struct connection *connection = &traffic->connections[traffic->idle[--traffic->idle_count]];
    size_t count = plan->pipeline;
    if (plan->requests)
        count = MIN(count, plan->requests - traffic->result->requests);

    connection->unsent = requests_take(traffic->requests, &count, &connection->scratch);
    connection->replies.awaited_elements = count;
    connection->began_ns = began_ns;
    traffic->result->requests += count;
    transmit(traffic, connection);
}

/* Whether the next batch is due. One that the server held up waits from when it was due, or a stall would
 * count against only the few batches in flight. This process's own lateness is not counted. */
static bool pace(struct traffic *traffic, uint64_t *began_ns)
{
    uint64_t due_ns = traffic->start_ns +
                      (uint64_t)((double)traffic->result->requests * SECOND_NS / (double)traffic->plan->rate);
    if (due_ns > *began_ns) {
        struct itimerspec timer = {.it_value = {(time_t)(due_ns / SECOND_NS), (long)(due_ns % SECOND_NS)}};
        checked(timerfd_settime(traffic->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL), "set a timer");
        traffic->held_up = false;
        return false;
    }
    traffic->held_up |= traffic->idle_count == 0;
    if (traffic->held_up)
        *began_ns = due_ns;
    return true;
}

/* Sends what can be sent now. Returns whether there will be more. */
static bool send_batches(struct traffic *traffic)
{
    const struct traffic_plan *plan = traffic->plan;
    do {
        uint64_t time_ns = read_clock_ns(CLOCK_MONOTONIC);
        if (*plan->interrupted || (plan->requests && traffic->result->requests == plan->requests) ||
            (plan->seconds > 0 && (double)(time_ns - traffic->start_ns) >= plan->seconds * SECOND_NS))
            return false;
        if ((plan->rate && !pace(traffic, &time_ns)) || traffic->idle_count == 0)
            break;
        begin_batch(traffic, time_ns);
    } while (traffic->idle_count > 0 || plan->rate);
    return true;
}

static void exchange(struct traffic *traffic)
{
    bool sending = send_batches(traffic);
    while (sending || traffic->idle_count < traffic->plan->connections) {
        struct epoll_event events[MAX_EVENTS];
        int count = epoll_wait(traffic->epoll_fd, events, MAX_EVENTS, SILENCE_LIMIT_MS);
        if (count == 0)
            errx(EXIT_FAILURE, "no reply for %d seconds", SILENCE_LIMIT_MS / 1000);
        if (count < 0 && errno != EINTR)
            err(EXIT_FAILURE, "cannot wait for replies");

        for (int index = 0; index < count; index++) {
            struct connection *connection = events[index].data.ptr;
            if (connection && events[index].events & EPOLLOUT)
                transmit(traffic, connection);
            if (connection && events[index].events & ~EPOLLOUT)
                receive(traffic, connection);
            sending = sending && send_batches(traffic);
        }
    }
}

void traffic_run(const struct traffic_plan *plan, struct requests *requests, struct traffic_result *result)
{
    *result = (struct traffic_result){0};
    struct traffic traffic = {
        .plan = plan,
        .requests = requests,
        .result = result,
        .epoll_fd = checked(epoll_create1(0), "create an epoll instance"),
        .timer_fd = checked(timerfd_create(CLOCK_MONOTONIC, 0), "create a timer"),
        .connections = memory_allocate_zeroed(plan->connections * sizeof(struct connection)),
        .idle = memory_allocate(plan->connections * sizeof(size_t)),
    };
    watch(&traffic, EPOLL_CTL_ADD, traffic.timer_fd, EPOLLIN | EPOLLET, NULL);
    for (size_t index = 0; index < plan->connections; index++) {
        open_connection(&traffic, &traffic.connections[index]);
        traffic.idle[traffic.idle_count++] = index;
    }

    uint64_t cpu_before_ns = read_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    traffic.start_ns = read_clock_ns(CLOCK_MONOTONIC);
    exchange(&traffic);
    result->elapsed_ns = read_clock_ns(CLOCK_MONOTONIC) - traffic.start_ns;
    result->cpu_ns = read_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before_ns;

    for (size_t index = 0; index < plan->connections; index++) {
        result->shed += traffic.connections[index].replies.shed;
        close(traffic.connections[index].fd);
        buffer_free(&traffic.connections[index].scratch);
    }
    close(traffic.timer_fd);
    close(traffic.epoll_fd);
    memory_free(traffic.idle);
    memory_free(traffic.connections);
}
