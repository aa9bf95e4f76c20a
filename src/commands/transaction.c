#include "commands/transaction.h"

#include "base/varint.h"
#include "commands/dispatch.h"
#include "commands/families.h"
#include "commands/script_gates.h"
#include "store/watch.h"

static void stop_watching(struct store *store, struct transaction *transaction)
{
    for (size_t i = 0; i < transaction->watched.count; i++) {
        const struct watched_key *key = &transaction->watched.items[i];
        watch_stop(store, key->database, key->name);
        memory_free((char *)key->name.data);
    }
    VECTOR_FREE(&transaction->watched);
}

void transaction_end(struct store *store, struct transaction *transaction)
{
    stop_watching(store, transaction);
    buffer_free(&transaction->commands);
    *transaction = (struct transaction){0};
}

void transaction_queue(struct call *call)
{
    struct transaction *transaction = &call->client->transaction;
    struct buffer *commands = &transaction->commands;
    buffer_commit(commands, varint_write(buffer_reserve(commands, VARINT_MAX_SIZE), call->count));
    for (size_t i = 0; i < call->count; i++)
        buffer_commit(commands,
                      prefixed_write(buffer_reserve(commands, prefixed_size(call->args[i])), call->args[i]));
    transaction->count++;
    transaction->flags |= call_flags(call);
    reply_raw(call->reply, BYTES("+QUEUED\r\n"));
}

static enum status multi(struct call *call)
{
    if (call->client->transaction.open)
        return reply_error(call->reply, "ERR MULTI calls can not be nested");
    call->client->transaction.open = true;
    return reply_ok(call->reply);
}

static enum status discard(struct call *call)
{
    if (!call->client->transaction.open)
        return reply_error(call->reply, "ERR DISCARD without MULTI");
    transaction_end(call->store, &call->client->transaction);
    return reply_ok(call->reply);
}

bool transaction_is_stale(struct store *store, const struct transaction *transaction)
{
    for (size_t i = 0; i < transaction->watched.count; i++) {
        const struct watched_key *key = &transaction->watched.items[i];
        if (watch_version(store, key->database, key->name) != key->version)
            return true;
    }
    return false;
}

void transaction_read_command(const char **at, bytes_vector *arguments)
{
    arguments->count = 0;
    for (uint64_t left = varint_read(at); left > 0; left--)
        VECTOR_PUSH(arguments, prefixed_read(at));
}

/* A long reply has a bound of its own, and is no reason to refuse a write. */
static int64_t held_besides_reply(const struct call *call)
{
    return capacity_held_bytes() - (int64_t)call->reply->buffer.capacity;
}

static void run_queue(const struct call *outer, const struct transaction *transaction)
{
    struct call call;
    bytes_vector arguments = {0};
    const char *at = transaction->commands.data;
    int64_t held_bytes = held_besides_reply(outer);
    bool lacks_memory = false;
    for (size_t i = 0; i < transaction->count; i++) {
        transaction_read_command(&at, &arguments);
        call_prepare(&call, outer, outer->client, arguments.items, arguments.count);
        call.is_queued = true;
        /* Short commands can take memory without end, by copying or renaming a large value again and again.
         */
        int64_t taken_bytes = held_besides_reply(outer) - held_bytes;
        lacks_memory |= taken_bytes > 0 && !memory_can_take((size_t)taken_bytes);
        /* Another engine may have checked it. */
        if (call.known && call.known->command.handler && command_takes(&call.known->command, call.count))
            dispatch_queued(&call, lacks_memory);
        else
            reply_error(call.reply, "ERR unknown command '%.*s'", SHOWN(call.args[0]));
    }
    VECTOR_FREE(&arguments);
}

static enum status exec(struct call *call)
{
    struct transaction *open = &call->client->transaction;
    if (!open->open)
        return reply_error(call->reply, "ERR EXEC without MULTI");
    /* A record of a few bytes, such as a deadline's, may come of a request that is shorter still. */
    enum status status = open->flags & COMMAND_WRITE && !open->refused
                             ? dispatch_admit(call, open->commands.length + 16 * open->count)
                             : STATUS_OK;
    if (status == STATUS_OK && open->flags & COMMAND_SCRIPT && !open->refused)
        status = script_admit(call, open->commands.length);
    if (status == STATUS_NOT_YET)
        return status;

    struct transaction transaction = *open;
    *open = (struct transaction){0};
    if (transaction.refused) {
        status = reply_error(call->reply, "EXECABORT Transaction discarded because of previous errors.");
    } else if (status == STATUS_OUT_OF_MEMORY || status == STATUS_NO_ROOM || status == STATUS_READ_ONLY ||
               status == STATUS_NO_REPLICAS) {
        status = reply_error(call->reply, "EXECABORT Transaction discarded because of: %s",
                             status_message(status));
    } else if (status == STATUS_OK && transaction_is_stale(call->store, &transaction)) {
        reply_null_array(call->reply);
    } else if (status == STATUS_OK) {
        reply_array(call->reply, transaction.count);
        run_queue(call, &transaction);
    }
    transaction_end(call->store, &transaction);
    return status;
}

bool transaction_is_run_by(const struct call *call)
{
    return call->known->command.handler == exec;
}

unsigned transaction_flags_to_run(const struct call *call)
{
    return transaction_is_run_by(call) ? call->client->transaction.flags : 0;
}

void transaction_refuse(struct call *call, size_t start)
{
    call->client->transaction.refused = true;
    if (!call->known || call->known->command.handler != exec)
        return;
    struct bytes error =
        bytes_slice(buffer_bytes(&call->reply->buffer), start + 1, reply_length(call->reply) - 2);
    char *reason = bytes_duplicate(error);
    call->reply->buffer.length = start;
    reply_error(call->reply, "EXECABORT Transaction discarded because of: %s",
                reason + (strncmp(reason, "ERR ", 4) == 0 ? 4 : 0));
    memory_free(reason);
    transaction_end(call->store, &call->client->transaction);
}

static enum status watch(struct call *call)
{
    struct client *client = call->client;
    if (client->transaction.open)
        return reply_error(call->reply, "ERR WATCH inside MULTI is not allowed");
    for (size_t i = 1; i < call->count; i++) {
        struct bytes name = {bytes_duplicate(call->args[i]), call->args[i].length};
        uint64_t version = watch_start(call->store, client->database, name);
        VECTOR_PUSH(&client->transaction.watched, (struct watched_key){name, client->database, version});
    }
    return reply_ok(call->reply);
}

static enum status unwatch(struct call *call)
{
    stop_watching(call->store, &call->client->transaction);
    return reply_ok(call->reply);
}

enum {
    CONTROL = COMMAND_NOSCRIPT | COMMAND_ANYTIME | COMMAND_FAST | COMMAND_ALLOW_BUSY
};

static const struct command COMMANDS[] = {
    {"multi", multi, 1, CONTROL | COMMAND_IMMEDIATE, NO_KEYS, "", "Starts queueing commands, to run as one."},
    {"exec", exec, 1, COMMAND_NOSCRIPT | COMMAND_ANYTIME | COMMAND_SKIP_SLOWLOG | COMMAND_IMMEDIATE, NO_KEYS,
     "", "Runs the queued commands, unless a watched key has changed."},
    {"discard", discard, 1, CONTROL | COMMAND_IMMEDIATE, NO_KEYS, "", "Drops the queued commands."},
    {"watch", watch, -2, CONTROL | COMMAND_IMMEDIATE | COMMAND_PEEKS, ALL_KEYS, "key [key ...]",
     "Makes the next EXEC depend on these keys staying as they are."},
    {"unwatch", unwatch, 1, CONTROL, NO_KEYS, "", "Stops watching all keys."},
    {0},
};

const struct command_family transaction_commands = {"transactions", "transaction", COMMANDS};
