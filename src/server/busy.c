#include "server/busy.h"

#include "commands/scripts.h"
#include "server/batch.h"
#include "server/clients.h"
#include "server/loop.h"

/* Takes the clients that a batch holds out of `sending`, since their output has to stay where it is. */
static void send_to_others(struct server *server)
{
    struct instance *instance = &server->instance;
    struct chain batched = {0};
    for (size_t left = instance->sending.length; left > 0; left--) {
        struct link *link = chain_pop(&instance->sending);
        chain_append(LINK_OWNER(link, struct client, in_sending)->batched ? &batched : &instance->sending,
                     link);
    }
    clients_send(server);
    while (batched.first)
        chain_append(&instance->sending, chain_pop(&batched));
}

static void serve_others(struct server *server, const struct registry *registry)
{
    struct instance *instance = &server->instance;
    struct batch batch;
    batch_init(&batch, instance, registry);
    loop_take_events(server);
    tls_port_advance(server);
    io_threads_serve(server, &batch, instance->clients.length);
    for (size_t left = instance->ready.length; left > 0 && instance->ready.first; left--) {
        struct client *client = LINK_OWNER(chain_pop(&instance->ready), struct client, in_ready);
        if (clients_may_serve(instance, client))
            batch_add_client(&batch, client);
    }
    batch_finish(&batch);
    batch_free(&batch);
    if (!server->stopping)
        send_to_others(server);
}

/* No part of a group may reach the log. What has not been handed to its worker has not been acknowledged, so
 * all of that can go, as it would in a crash. */
static void cut_short(struct server *server, bool group_is_open)
{
    struct log *log = &server->keeper.log;
    server->cut_short = true;
    script_end(server->instance.scripts, "ERR Script ended by a shutdown");
    if (group_is_open)
        log->records.output.length = 0;
    FOR_EACH_CLIENT (client, &server->instance) {
        if (client->batched || client->connection.awaited > log_end(log))
            client_kill(&server->instance, client);
    }
}

void busy_attend(void *context)
{
    struct batch *running = context;
    struct server *server = server_of(&running->call);
    struct instance *instance = &server->instance;
    struct store *store = instance->store;
    batch_release_others(running);

    /* The commands that are allowed now change no key. They are to leave the script's group open, too, and
     * its clock standing. */
    int64_t now_ms = store->now_ms;
    size_t group_tail = server->keeper.log.records.group_tail;
    bool writing = store->writing, paused = store->paused, saw_unsettled = store->saw_unsettled;
    store->writing = false;
    store->paused = true;
    instance_set_concern(instance, CONCERN_BUSY, true);

    serve_others(server, running->registry);

    instance_set_concern(instance, CONCERN_BUSY, false);
    store_set_time(store, now_ms);
    store->writing = writing;
    store->paused = paused;
    store->saw_unsettled = saw_unsettled;
    if (server->stopping)
        cut_short(server, group_tail > 0);
    else
        server->keeper.log.records.group_tail = group_tail;
}
