#include "commands/dispatch.h"

#include "base/clock.h"
#include "commands/blocking.h"
#include "commands/transaction.h"

void stopwatch_lap(struct stopwatch *stopwatch)
{
    int64_t now_ns = clock_steady_ns();
    if (stopwatch->running)
        stopwatch->running->duration_ns += (uint64_t)(now_ns - stopwatch->started_ns);
    *stopwatch = (struct stopwatch){now_ns};
}

/* Leaves the error as the only reply from `start` on, and counts it. */
static NEVER_INLINE void report_error(struct call *call, enum status status, size_t start)
{
    if (status != STATUS_REPLIED)
        call->reply->buffer.length = start;
    char name[COMMAND_NAME_SIZE];
    if (status == STATUS_BAD_SUBCOMMAND)
        reply_error(call->reply, "%s for '%.*s'. Try %s HELP.", status_message(status), SHOWN(call->args[1]),
                    command_shouted(call->known->parent->command.name, name));
    else if (status == STATUS_WRONG_ARITY)
        reply_error(call->reply, "ERR wrong number of arguments for '%s' command", call->known->stats->name);
    else if (status == STATUS_LOG_FAILED)
        reply_error(call->reply, "%s: %s", status_message(status), strerror(log_refusal(call->store->log)));
    else if (status != STATUS_REPLIED)
        reply_error(call->reply, "%s", status_message(status));
    instance_count_error(call->instance, call->client, start);
}

static enum status refuse_unknown(struct call *call)
{
    /* A web page can make a browser send a request here, whose body would then be run. */
    if (call_is(call, 0, "post") || call_is(call, 0, "host:")) {
        notice(NOTICE_WARNING, "A client sent what looks like HTTP, and was disconnected.");
        client_kill(call->instance, call->client);
    }
    struct buffer shown = {0};
    for (size_t i = 1; i < call->count && shown.length < 128; i++)
        buffer_printf(&shown, "'%.*s' ", BYTES_ARGS(bytes_head(call->args[i], 128 - shown.length)));
    reply_error(call->reply, "ERR unknown command '%.*s', with args beginning with: %.*s",
                SHOWN(call->args[0]), BYTES_ARGS(buffer_bytes(&shown)));
    buffer_free(&shown);
    return STATUS_REPLIED;
}

/* Whether the request may run, or be queued. */
static ALWAYS_INLINE enum status check(struct call *call)
{
    const struct known_command *known = call->known;
    if (UNLIKELY(!known))
        return refuse_unknown(call);
    if (UNLIKELY(known->subcommand_count > 0 && call->count > 1)) {
        char name[COMMAND_NAME_SIZE];
        return reply_error(call->reply, "ERR unknown subcommand '%.*s'. Try %s HELP.", SHOWN(call->args[1]),
                           command_shouted(known->command.name, name));
    }
    if (UNLIKELY(!command_takes(&known->command, call->count)))
        return STATUS_WRONG_ARITY;

    unsigned flags = known->command.flags;
    if (client_needs_password(call->instance, call->client) && !(flags & COMMAND_NO_AUTH))
        return reply_error(call->reply, "NOAUTH Authentication required.");
    if (UNLIKELY(call->client->transaction.open) && flags & COMMAND_NO_MULTI)
        return reply_error(call->reply, "ERR Command not allowed inside a transaction");
    if (UNLIKELY(call->instance->loading) && !(flags & COMMAND_LOADING))
        return STATUS_LOADING;
    return STATUS_OK;
}

static NEVER_INLINE void reject(struct call *call, enum status status, size_t start)
{
    report_error(call, status, start);
    if (call->known)
        call->known->stats->rejected++;
    if (call->client->transaction.open)
        transaction_refuse(call, start);
}

enum status dispatch_admit(struct call *call, size_t size)
{
    TRY(log_admit(call->store->log, size + size / 8));
    call->store->writing = true;
    return STATUS_OK;
}

/* Returns false if the command waits. */
static ALWAYS_INLINE bool run(struct call *call)
{
    size_t start = reply_length(call->reply);
    struct command_stats *stats = call->known->stats;
    enum status status = call->known->command.handler(call);
    if (UNLIKELY(status != STATUS_OK)) {
        if (status == STATUS_NOT_YET && call->may_wait)
            return false;
        report_error(call, status, start);
        stats->failed++;
    }
    stats->calls++;
    call->instance->counts.commands++;
    return true;
}

void dispatch_queued(struct call *call)
{
    run(call);
}

void call_prepare(struct call *call, const struct call *outer, struct client *client,
                  const struct bytes args[], size_t count)
{
    memset(call, 0, offsetof(struct call, chunks));
    call->args = args;
    call->count = count;
    call->store = outer->store;
    call->reply = &client->connection.reply;
    call->client = client;
    call->known = registry_lookup(outer->registry, args, count);
    call->instance = outer->instance;
    call->registry = outer->registry;
    call->ready_range.step = 1;
}

bool dispatch_again(struct call *call, size_t size)
{
    size_t start = reply_length(call->reply);
    /* Another engine may have started it. */
    enum status status = call->known ? STATUS_OK : refuse_unknown(call);
    if (status == STATUS_OK && call->known->command.flags & COMMAND_WRITE)
        status = dispatch_admit(call, size);
    if (status == STATUS_NOT_YET)
        return false;
    bool ended = true;
    if (status == STATUS_OK) {
        struct stopwatch stopwatch = {clock_steady_ns(), call->known->stats};
        ended = run(call);
        call->store->writing = false;
        store_end_group(call->store);
        stopwatch_lap(&stopwatch);
    } else {
        reject(call, status, start);
    }
    if (ended)
        client_end_reply(call->client, start);
    return ended;
}

/* Returns whether the command has left the input. */
static NEVER_INLINE bool park(struct call *call, enum client_wait wait)
{
    struct client *client = call->client;
    if (!client->blocked) {
        client->wait = wait;
        chain_append(&call->instance->waiting[wait], &client->in_waiting);
        return false;
    }
    client->resumed = false;
    if (client_is_blocked(client) && client->connection.hung_up)
        client_close_soon(call->instance, client);
    return true;
}

static ALWAYS_INLINE bool dispatch(struct call *call, size_t size, struct stopwatch *stopwatch)
{
    struct client *client = call->client;
    size_t start = reply_length(call->reply);
    enum status status = check(call);
    unsigned flags = status == STATUS_OK ? call->known->command.flags : 0;
    if (UNLIKELY(client->transaction.open) && status == STATUS_OK && !(flags & COMMAND_IMMEDIATE)) {
        transaction_queue(call);
        return true;
    }
    if (flags & COMMAND_WRITE)
        status = dispatch_admit(call, size);
    if (UNLIKELY(status == STATUS_NOT_YET))
        return park(call, WAIT_RETRY);
    if (UNLIKELY(status != STATUS_OK)) {
        reject(call, status, start);
        return true;
    }

    bool is_brief = flags & (COMMAND_FAST | COMMAND_BRIEF);
    if (stopwatch->running != call->known->stats) {
        if (stopwatch->running)
            stopwatch_lap(stopwatch);
        stopwatch->running = call->known->stats;
    }
    client->last_command = call->known->stats;
    bool finished = run(call);
    client->resumed = !finished;
    call->store->writing = false;
    store_end_group(call->store);
    if (!is_brief)
        stopwatch_lap(stopwatch);
    return finished || park(call, WAIT_RETRY);
}

static NEVER_INLINE bool dispatch_carefully(struct call *call, size_t size, struct stopwatch *stopwatch)
{
    bool taken = dispatch(call, size, stopwatch);
    blocking_serve(call);
    return taken;
}

bool dispatch_request(struct call *call, size_t size, struct stopwatch *stopwatch)
{
    if (UNLIKELY(call->instance->concerns | call->client->modes))
        return dispatch_carefully(call, size, stopwatch);
    return dispatch(call, size, stopwatch);
}
