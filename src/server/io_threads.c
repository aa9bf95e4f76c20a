#include "server/io_threads.h"

#include "base/machine.h"
#include "commands/overload.h"
#include "server/batch.h"
#include "server/clients.h"
#include "server/info.h"

#include <sys/epoll.h>

enum {
    MOST_BY_DEFAULT = 8, /* with the command thread */
    /* As many bytes cost about as much as one more system call. */
    TRANSFER_BYTES = 4096,
    /* In a tick. With fewer the time goes to something else. */
    LEAST_TRANSFERS = 1000,
    /* Well within what a thread does on a slow core, with TLS, so that a full one is seen to need help. */
    TRANSFERS_A_THREAD = 10000,
    PATIENCE_TICKS = 10,
    /* A connection that is opened for one request is not worth moving. */
    LEAST_AGE_MS = 100,
};

static size_t limit_of(const struct server *server)
{
    int64_t threads = server->instance.settings.io_threads;
    return MIN((threads ? (size_t)threads : server->io.default_limit) - 1, IO_WORKERS);
}

static void activate(struct io_threads *io, size_t count)
{
    crew_grow(&io->crew, count);
    io->active = MIN(count, io->crew.count);
    io->slack_ticks = 0;
}

void io_threads_open(struct server *server)
{
    /* The log's workers and the kernel's network stack need cores too. */
    size_t threads = machine_cores() * 3 / 4;
    server->io.default_limit = MIN(MAX(threads, 1), MOST_BY_DEFAULT);
}

static struct io_load take_load(struct server *server, bool counts_clients)
{
    struct io_threads *io = &server->io;
    const struct instance *instance = &server->instance;
    const struct instance_counts *counts = &instance->counts;
    uint64_t transfers =
        counts->reads + counts->writes + (counts->input_bytes + counts->output_bytes) / TRANSFER_BYTES;
    struct io_load load = {transfers - (transfers < io->transfers ? 0 : io->transfers)};
    if (counts_clients) {
        FOR_EACH_CLIENT (client, instance)
            load.clients += client->active_ms >= io->tick_ms;
    }
    io->transfers = transfers;
    io->tick_ms = instance->store->now_ms;
    io->crowded_us = 0;
    return load;
}

/* Once the threads have relieved it, the command thread's turns no longer show the need. So they stay while
 * the load is at least half of that which brought them in. */
void io_threads_tick(struct server *server, int64_t tick_us)
{
    struct io_threads *io = &server->io;
    size_t limit = limit_of(server);
    bool is_crowded = limit > 0 && io->crowded_us >= tick_us / 2;
    struct io_load load = take_load(server, is_crowded || io->active > 0);
    if (io->active == 0)
        io->crowded_load = load;
    bool is_needed = load.transfers >= LEAST_TRANSFERS && (is_crowded || io->active > 0) &&
                     load.transfers > io->crowded_load.transfers / 2 && load.clients > 1 &&
                     load.clients > io->crowded_load.clients / 2;
    size_t wanted = is_needed ? MIN(1 + load.transfers / TRANSFERS_A_THREAD, limit) : 0;
    if (server->instance.settings.io_threads_always_active)
        wanted = limit;
    if (wanted >= io->active || io->active > limit || ++io->slack_ticks == PATIENCE_TICKS)
        activate(io, wanted);
}

static struct hand *hand_for(struct server *server, const struct client *client)
{
    struct io_threads *io = &server->io;
    const struct instance *instance = &server->instance;
    /* Replication paces itself by what the socket takes. */
    if (io->active == 0 || client->modes & (MODE_REPLICA | MODE_UPSTREAM) ||
        (instance->store->now_ms - client->created_ms < LEAST_AGE_MS &&
         !instance->settings.io_threads_always_active))
        return NULL;
    return &io->crew.hands[client->id % io->active];
}

void io_threads_place(struct server *server, struct client *client)
{
    struct connection *connection = &client->connection;
    struct hand *hand = hand_for(server, client);
    if (hand == connection->loan.hand)
        return;
    if (connection->loan.hand) {
        crew_recall(connection);
    } else if (!client->closing && !connection->congested && !connection->hung_up &&
               !connection->fetched.data) {
        epoll_ctl(server->epoll_fd, EPOLL_CTL_DEL, connection->fd, NULL);
        crew_lend(hand, connection);
    }
}

static void take_input(struct batch *batch, struct client *client, const struct report *report)
{
    struct instance *instance = batch->instance;
    struct connection *connection = &client->connection;
    if (client->unread_ns)
        client->unread_ns = MAX(client->unread_ns, report->since_ns);
    if (!client->batched && connection->unparsed.length == 0 && clients_may_serve(instance, client) &&
        !overload_lacks_memory(instance)) {
        batch_add_input(batch, client, report_input(report), report->outline, report->outline_length);
    } else {
        connection_keep_fetched(connection, report_input(report));
        chain_include(&instance->ready, &client->in_ready);
    }
}

void io_threads_serve(struct server *server, struct batch *batch, size_t most)
{
    struct instance *instance = &server->instance;
    for (const struct report *report; most-- > 0 && (report = crew_take_report(&server->io.crew));) {
        struct client *client = client_of(report->lender);
        if (report->kind == REPORT_INPUT) {
            take_input(batch, client, report);
            continue;
        }
        if (report->kind == REPORT_RETURNED) {
            clients_watch(server, client);
            chain_include(&instance->ready, &client->in_ready);
        }
        if (client->connection.hung_up && client_is_blocked(client))
            client_close_soon(instance, client);
        chain_include(&instance->sending, &client->in_sending);
    }
    batch_finish(batch);
}

void io_threads_close(struct server *server)
{
    struct crew *crew = &server->io.crew;
    FOR_EACH_CLIENT (client, &server->instance) {
        if (client->connection.loan.hand)
            crew_drop(&client->connection);
    }
    crew_dismiss(crew);
    while (crew_take_report(crew))
        ;
    crew_close(crew);
    server->io.active = 0;
}

void io_threads_add_info(const struct io_threads *io, struct buffer *text)
{
    add_count(text, "io_threads_active", io->active > 0);
    add_count(text, "io_threads_in_use", io->active);
    add_count(text, "io_threaded_reads_processed", io->crew.reads);
    add_count(text, "io_threaded_writes_processed", io->crew.writes);
}
