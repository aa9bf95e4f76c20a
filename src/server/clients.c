#include "server/clients.h"

#include "commands/overload.h"
#include "server/batch.h"

#include <errno.h>

enum {
    ACCEPTS_A_TURN = 256,
    IDLE_BUFFER_MS = 1000,
};

void clients_watch(struct server *server, struct client *client)
{
    if (!connection_watch(&client->connection, server->epoll_fd, client))
        client->connection.ended = true;
}

struct client *clients_adopt(struct server *server, int fd)
{
    struct client *client = client_create(&server->instance, fd);
    clients_watch(server, client);
    client->closing = server->stopping;
    return client;
}

struct client *clients_adopt_upstream(struct server *server, int fd, const char *host)
{
    struct client *client = clients_adopt(server, fd);
    client->modes = MODE_UPSTREAM;
    tls_port_secure_link(server, client, host);
    return client;
}

void clients_admit(struct server *server, int fd, struct tls *tls)
{
    struct instance *instance = &server->instance;
    const struct settings *settings = &instance->settings;
    struct client *client = clients_adopt(server, fd);
    client->connection.tls = tls;
    const char *refusal = NULL;
    if (client->connection.ended || (overload_regular_clients(instance) > (size_t)settings->maxclients &&
                                     !overload_take_spare(instance, client)))
        refusal = "ERR max number of clients reached";
    else if (settings->protected_mode && instance->access.is_open &&
             !connection_is_local(&client->connection))
        refusal = "DENIED Suanpan is in protected mode: without a password it takes only clients on its own "
                  "machine. "
                  "Set one with `requirepass`, in the config file or by CONFIG SET from that machine.";
    if (!refusal) {
        instance->counts.connections++;
        return;
    }
    instance->counts.rejected_connections++;
    reply_error(&client->connection.reply, "%s", refusal);
    connection_release(&client->connection, 0);
    connection_send(&client->connection);
    client_free(instance, client);
}

void clients_accept(struct server *server, size_t listener)
{
    for (unsigned i = 0; i < ACCEPTS_A_TURN; i++) {
        int fd = listeners_accept(&server->listeners, listener, &server->instance.settings);
        if (fd < 0) {
            if (errno != EAGAIN)
                notice(NOTICE_VERBOSE, "A connection could not be accepted: %s", strerror(errno));
            return;
        }
        clients_admit(server, fd, NULL);
    }
}

void clients_note_events(struct instance *instance, struct client *client, uint32_t events)
{
    struct connection *connection = &client->connection;
    bool was_readable = connection->readable;
    unsigned allowed = connection_note_events(connection, events);
    if (connection->hung_up && client_is_blocked(client))
        client_close_soon(instance, client);
    if (allowed & CONNECTION_MAY_RECEIVE) {
        if (!was_readable)
            client->unread_ns = MAX(client->unread_ns, instance->polled_ns);
        chain_include(&instance->ready, &client->in_ready);
    }
    if (allowed & CONNECTION_MAY_SEND)
        chain_include(&instance->sending, &client->in_sending);
}

static uint64_t settled_position(const struct instance *instance)
{
    return instance->store->log ? instance->store->log->settled : UINT64_MAX;
}

bool clients_may_serve(const struct instance *instance, const struct client *client)
{
    return !client->closing && client->wait == WAIT_NONE && !(client->modes & MODE_UPSTREAM) &&
           client->own_awaited <= settled_position(instance);
}

static void send_to(struct server *server, struct client *client)
{
    struct instance *instance = &server->instance;
    struct connection *connection = &client->connection;
    size_t sendable = connection->sendable;
    bool holds = connection_release(connection, settled_position(instance));
    bool released =
        connection->sendable > sendable || (!holds && chain_holds(&instance->held, &client->in_held));
    if (holds)
        chain_include(&instance->held, &client->in_held);
    else
        chain_exclude(&instance->held, &client->in_held);

    size_t count =
        connection->loan.hand ? crew_send(&server->io.crew, connection) : connection_send(connection);
    instance->counts.writes += count > 0;
    instance->counts.output_bytes += count;
    if (count > 0)
        client->active_ms = instance->store->now_ms;
    if (connection_unsent(connection) > 0 || client->over_soft_limit_ms)
        client_check_output_limit(instance, client);

    if (connection->broken || (client->closing && connection_unsent(connection) == 0)) {
        if (connection->loan.hand)
            crew_recall(connection);
        else
            client_free(instance, client);
        return;
    }
    if (server->io.active > 0 || connection->loan.hand)
        io_threads_place(server, client);
    if (connection->loan.hand && clients_may_serve(instance, client) && batch_wants_input(client))
        crew_ask_for_input(connection);
    overload_count(instance, client);
    if (connection->sendable > connection->sent && !connection->congested)
        chain_include(&instance->sending, &client->in_sending);
    /* It may have been passed over while its replies were held, or while too many were unsent. */
    if ((count > 0 || released) && (connection->readable || connection->ended || !client->starved))
        chain_include(&instance->ready, &client->in_ready);
}

void clients_send(struct server *server)
{
    struct chain *sending = &server->instance.sending;
    for (size_t left = sending->length; left > 0 && sending->first; left--)
        send_to(server, LINK_OWNER(chain_pop(sending), struct client, in_sending));
    crew_post(&server->io.crew);
}

/* Memory holds its writes, and they may yet be settled, but no reply may say so. */
static void abandon(struct instance *instance, struct client *client, uint64_t released, const char *error,
                    const char *cause)
{
    connection_release(&client->connection, released);
    connection_drop_held(&client->connection);
    reply_error(&client->connection.reply, "%s: %s. The commands not yet answered may or may not take effect",
                error, cause);
    client_close_soon(instance, client);
}

void clients_release(struct instance *instance)
{
    const struct log *log = instance->store->log;
    /* A failed sync holds nothing up, unless replies wait for syncs. */
    int error = instance->settings.appendfsync == FSYNC_ALWAYS ? log_error(log) : log->write_error;
    for (struct link *link = instance->held.first; link; link = link->next) {
        struct client *client = LINK_OWNER(link, struct client, in_held);
        const struct connection *connection = &client->connection;
        if (error && connection->awaited > log->settled)
            abandon(instance, client, log->settled, status_message(STATUS_LOG_FAILED), strerror(error));
        else if (connection->early_awaited <= log->settled || connection->awaited <= log->settled)
            chain_include(&instance->sending, &client->in_sending);
    }
}

void clients_abandon_after(struct instance *instance, uint64_t position, const char *error, const char *cause)
{
    FOR_EACH_CLIENT (client, instance) {
        if (client->connection.awaited > position)
            abandon(instance, client, MIN(position, settled_position(instance)), error, cause);
    }
}

void clients_abandon_unreplicated(struct instance *instance, const char *cause)
{
    const struct log *log = instance->store->log;
    clients_abandon_after(instance, MAX(log->replicated, log->settled),
                          "NOREPLICAS sync-replicas cannot be met", cause);
}

void clients_retry(struct instance *instance)
{
    instance_wake_all(instance, WAIT_RETRY);
}

void clients_review(struct instance *instance)
{
    int64_t timeout_ms = instance->settings.timeout * 1000;
    FOR_EACH_CLIENT (client, instance) {
        int64_t idle_ms = instance->store->now_ms - client->active_ms;
        bool expects_silence =
            client->wait != WAIT_NONE ||
            client->modes & (MODE_SUBSCRIBED | MODE_MONITOR | MODE_REPLICA | MODE_UPSTREAM) ||
            chain_holds(&instance->held, &client->in_held);
        if (timeout_ms && idle_ms > timeout_ms && !expects_silence)
            client_kill(instance, client);
        if (idle_ms >= IDLE_BUFFER_MS)
            connection_trim(&client->connection);
        if (client->counted_bytes)
            overload_count(instance, client);
        if (client->over_soft_limit_ms)
            client_check_output_limit(instance, client);
    }
}
