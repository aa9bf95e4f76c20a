/* ROLE, WAIT and WAITAOF, for a primary that has no replicas. */
#include "commands/blocking.h"
#include "server/server.h"

static enum status role(struct call *call)
{
    reply_array(call->reply, 3);
    reply_text(call->reply, "master");
    reply_integer(call->reply, (int64_t)log_end(&server_of(call)->keeper.log));
    return reply_array(call->reply, 0);
}

static enum status wait_for_replicas(struct call *call)
{
    int64_t replicas, timeout_ms;
    TRY(call_integer(call, 1, &replicas));
    TRY(call_timeout_ms(call, 2, &timeout_ms));
    if (replicas > 0)
        TRY(call_await_sync(call, UINT64_MAX, timeout_ms));
    return reply_integer(call->reply, 0);
}

static enum status wait_for_sync(struct call *call)
{
    struct keeper *keeper = &server_of(call)->keeper;
    struct client *client = call->client;
    int64_t local, replicas, timeout_ms;
    TRY(call_integer_between(call, 1, 0, 1, &local));
    if (!bytes_to_i64(call->args[2], &replicas) || replicas < 0)
        return STATUS_NOT_POSITIVE;
    TRY(call_timeout_ms(call, 3, &timeout_ms));
    if (local && !call->instance->settings.appendonly)
        return reply_error(call->reply,
                           "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.");

    if (!client->blocked)
        client->own_awaited = call->store->saw_unsettled ? log_end(&keeper->log) : client->connection.awaited;
    /* What was written while the log was off is safe only once a snapshot holds it. */
    bool synced =
        keeper->log.mode == LOG_ON && !keeper->needs_snapshot && keeper->log.synced >= client->own_awaited;
    if (local && !synced)
        log_request_sync(&keeper->log);
    if (replicas > 0 || (local && !synced))
        TRY(call_await_sync(call, replicas > 0 ? UINT64_MAX : client->own_awaited, timeout_ms));
    reply_array(call->reply, 2);
    reply_integer(call->reply, synced);
    return reply_integer(call->reply, 0);
}

static const struct command COMMANDS[] = {
    {"role", role, 1, COMMAND_NOSCRIPT | COMMAND_ANYTIME | COMMAND_FAST | COMMAND_DANGEROUS, NO_KEYS, "",
     "Tells that this is a primary, and its position in the log."},
    {"wait", wait_for_replicas, 3, 0, NO_KEYS, "numreplicas timeout",
     "Waits until that many replicas have this connection's writes."},
    {"waitaof", wait_for_sync, 4, COMMAND_NOSCRIPT, NO_KEYS, "numlocal numreplicas timeout",
     "Syncs the log, and waits until this connection's writes are on disk."},
    {0},
};

const struct command_family replication_commands = {"server", NULL, COMMANDS};
