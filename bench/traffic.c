#include "traffic.h"

#include "base/memory.h"
#include "channel.h"
#include "replies.h"

#include <err.h>
#include <errno.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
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
    struct channel channel;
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
    SSL_CTX *tls_context; /* or NULL */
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

static void transmit(struct traffic *traffic, struct connection *connection)
{
    struct bytes *unsent = &connection->unsent;
    for (size_t sent = 1; sent > 0 && unsent->length > 0;) {
        sent = channel_send(&connection->channel, *unsent);
        *unsent = bytes_slice(*unsent, sent, unsent->length);
    }

    if (connection->awaits_room != (unsent->length > 0)) {
        connection->awaits_room = unsent->length > 0;
        watch(traffic, EPOLL_CTL_MOD, connection->channel.fd,
              EPOLLIN | (connection->awaits_room ? EPOLLOUT : 0), connection);
    }
}

/* Returns whether anything came. */
static bool receive_once(struct traffic *traffic, struct connection *connection)
{
    char *input = traffic->input;
    memcpy(input, connection->line, connection->line_length);
    size_t received = channel_receive(&connection->channel, input + connection->line_length, RECEIVE_SIZE);
    if (received == 0)
        return false;

    size_t length = connection->line_length + received;
    size_t used = replies_scan(&connection->replies, input, length);
    connection->line_length = length - used;
    if (connection->line_length > MAX_LINE_SIZE)
        errx(EXIT_FAILURE, "a reply has a line of over %d bytes: %.80s", MAX_LINE_SIZE, input + used);
    memcpy(connection->line, input + used, connection->line_length);

    if (replies_complete(&connection->replies)) {
        latency_record(&traffic->result->latency, read_clock_ns(CLOCK_MONOTONIC) - connection->began_ns);
        traffic->idle[traffic->idle_count++] = (size_t)(connection - traffic->connections);
    }
    return true;
}

static void receive(struct traffic *traffic, struct connection *connection)
{
    while (receive_once(traffic, connection) && channel_holds_input(&connection->channel))
        continue;
}

static void begin_batch(struct traffic *traffic, uint64_t began_ns)
{
    const struct traffic_plan *plan = traffic->plan;
    struct connection *connection = &traffic->connections[traffic->idle[--traffic->idle_count]];
    size_t count = plan->pipeline;
    if (plan->requests)
        count = MIN(count, plan->requests - traffic->result->requests);

    connection->unsent = requests_take(traffic->requests, &count, &connection->scratch);
    connection->replies.awaited_elements = count * recipe_commands_per_request(traffic->requests->recipe);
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

/* Returns once nothing is awaited, and nothing more is to be sent. */
static void exchange(struct traffic *traffic, bool sending)
{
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

static void open_connections(struct traffic *traffic)
{
    struct rlimit limit;
    checked(getrlimit(RLIMIT_NOFILE, &limit), "read the limit on descriptors");
    limit.rlim_cur = limit.rlim_max;
    checked(setrlimit(RLIMIT_NOFILE, &limit), "raise the limit on descriptors");

    for (size_t index = 0; index < traffic->plan->connections; index++) {
        struct connection *connection = &traffic->connections[index];
        connection->channel = channel_open((uint16_t)traffic->plan->port, traffic->tls_context);
        watch(traffic, EPOLL_CTL_ADD, connection->channel.fd, EPOLLIN, connection);
        if (traffic->plan->resp3) {
            connection->unsent = BYTES("*2\r\n$5\r\nHELLO\r\n$1\r\n3\r\n");
            connection->replies = (struct replies){.awaited_elements = 1, .allows_nil = true};
            transmit(traffic, connection);
        } else {
            traffic->idle[traffic->idle_count++] = index;
        }
    }
    exchange(traffic, false);
    for (size_t index = 0; index < traffic->plan->connections; index++)
        traffic->connections[index].replies = (struct replies){.allows_nil = traffic->plan->allow_nil,
                                                               .allows_shed = traffic->plan->allow_shed};
}

static uint64_t read_server_cpu_ns(const struct traffic_plan *plan)
{
    clockid_t clock;
    if (!plan->server_pid)
        return 0;
    if (clock_getcpuclockid((pid_t)plan->server_pid, &clock) != 0)
        errx(EXIT_FAILURE, "there is no process %lu", plan->server_pid);
    return read_clock_ns(clock);
}

void traffic_run(const struct traffic_plan *plan, struct requests *requests, struct traffic_result *result)
{
    struct traffic traffic = {
        .plan = plan,
        .requests = requests,
        .result = result,
        .tls_context = plan->tls ? channel_create_tls_context() : NULL,
        .epoll_fd = checked(epoll_create1(0), "create an epoll instance"),
        .timer_fd = checked(timerfd_create(CLOCK_MONOTONIC, 0), "create a timer"),
        .connections = memory_allocate_zeroed(plan->connections * sizeof(struct connection)),
        .idle = memory_allocate(plan->connections * sizeof(size_t)),
    };
    watch(&traffic, EPOLL_CTL_ADD, traffic.timer_fd, EPOLLIN | EPOLLET, NULL);
    *result = (struct traffic_result){0};
    open_connections(&traffic);
    result->latency = (struct latency){0};

    uint64_t cpu_before_ns = read_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    uint64_t server_cpu_before_ns = read_server_cpu_ns(plan);
    traffic.start_ns = read_clock_ns(CLOCK_MONOTONIC);
    exchange(&traffic, send_batches(&traffic));
    result->elapsed_ns = read_clock_ns(CLOCK_MONOTONIC) - traffic.start_ns;
    result->server_cpu_ns = read_server_cpu_ns(plan) - server_cpu_before_ns;
    result->cpu_ns = read_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before_ns;

    for (size_t index = 0; index < plan->connections; index++) {
        result->shed += traffic.connections[index].replies.shed;
        channel_close(&traffic.connections[index].channel);
        buffer_free(&traffic.connections[index].scratch);
    }
    SSL_CTX_free(traffic.tls_context);
    close(traffic.timer_fd);
    close(traffic.epoll_fd);
    memory_free(traffic.idle);
    memory_free(traffic.connections);
}
