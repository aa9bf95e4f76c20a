#include "server/outbound.h"

#include "net/dial.h"
#include "server/clients.h"

#include <unistd.h>

void dial_job_run(struct dial_job *job)
{
    job->fd = dial(job->endpoint.host, (unsigned)job->endpoint.port, &job->failure);
}

size_t outbound_open(struct server *server, struct outbound *outbound, const struct endpoint *endpoint)
{
    *outbound = (struct outbound){.endpoint = *endpoint};
    chain_append(&server->dialer.waiting, &outbound->link);
    struct bytes login[3];
    size_t count = replication_login(&server->instance.settings, login);
    if (count > 0)
        outbound_ask(server, outbound, login, count);
    return count > 0;
}

void outbound_close(struct server *server, struct outbound *outbound)
{
    struct dialer *dialer = &server->dialer;
    chain_exclude(&dialer->waiting, &outbound->link);
    if (dialer->current == outbound)
        dialer->current = NULL;
    if (outbound->client) {
        outbound->client->holder = NULL;
        client_kill(&server->instance, outbound->client);
    }
    buffer_free(&outbound->queued.buffer);
    *outbound = (struct outbound){0};
}

static struct reply *output_of(struct server *server, struct outbound *outbound)
{
    if (!outbound->client)
        return &outbound->queued;
    client_has_output(&server->instance, outbound->client, false);
    return &outbound->client->connection.reply;
}

void outbound_send(struct server *server, struct outbound *outbound, struct bytes commands)
{
    reply_raw(output_of(server, outbound), commands);
}

void outbound_ask(struct server *server, struct outbound *outbound, const struct bytes arguments[],
                  size_t count)
{
    reply_command(output_of(server, outbound), arguments, count);
}

size_t outbound_receive(struct outbound *outbound, char *room, size_t size)
{
    struct connection *connection = outbound->client ? &outbound->client->connection : NULL;
    if (!connection || !connection->readable)
        return 0;
    size_t count = connection_receive(connection, room, size);
    connection->unparsed.length = 0;
    return count;
}

const char *outbound_trouble(const struct outbound *outbound)
{
    if (!outbound->was_dialed || (outbound->client && !outbound->client->connection.ended))
        return NULL;
    return outbound->failure.message[0] ? outbound->failure.message : "the connection was closed";
}

static void connect_outbound(struct server *server, struct outbound *outbound, const struct dial_job *job)
{
    outbound->was_dialed = true;
    if (job->fd < 0) {
        outbound->failure = job->failure;
        return;
    }
    outbound->client = clients_adopt_upstream(server, job->fd, outbound->endpoint.host);
    outbound->client->holder = &outbound->client;
    outbound_send(server, outbound, buffer_bytes(&outbound->queued.buffer));
    buffer_free(&outbound->queued.buffer);
}

void dialer_advance(struct server *server)
{
    struct dialer *dialer = &server->dialer;
    if (worker_collect(WORKER_DIAL)) {
        if (dialer->current)
            connect_outbound(server, dialer->current, &dialer->job);
        else if (dialer->job.fd >= 0)
            close(dialer->job.fd);
        dialer->current = NULL;
    }
    if (!dialer->waiting.first || worker_is_busy(WORKER_DIAL))
        return;
    dialer->current = LINK_OWNER(chain_pop(&dialer->waiting), struct outbound, link);
    dialer->job.endpoint = dialer->current->endpoint;
    worker_start(WORKER_DIAL, &dialer->job);
}

void dialer_close(struct dialer *dialer)
{
    worker_await(WORKER_DIAL);
    if (worker_collect(WORKER_DIAL) && dialer->job.fd >= 0)
        close(dialer->job.fd);
}
