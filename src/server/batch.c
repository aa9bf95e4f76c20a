#include "server/batch.h"

#include "base/clock.h"
#include "commands/overload.h"
#include "store/cold.h"
#include "store/spill.h"
#include "store/use.h"

#include <inttypes.h>

enum {
    /* The most of one client's stored input that is run in a turn. */
    TURN_BYTES = 2 * BATCH_READ_SIZE,
    /* And of its output, which is then sent while it is in the processor's cache. */
    TURN_OUTPUT_BYTES = OUTPUT_PART_SIZE,
    SHED_BYTES = 8 * TURN_BYTES,
};

void batch_init(struct batch *batch, struct instance *instance, const struct registry *registry)
{
    batch->instance = instance;
    batch->registry = registry;
    batch->call =
        (struct call){.store = instance->store, .instance = instance, .registry = registry, .may_wait = true};
    batch->request_count = batch->key_estimate = batch->client_count = batch->input_used = 0;
    request_parser_init(&batch->parser);
    batch->outline_reader.at = NULL;
    batch->last_known = NULL;
}

void batch_free(struct batch *batch)
{
    VECTOR_FREE(&batch->parser.arguments);
}

static ALWAYS_INLINE bool can_run(const struct client *client)
{
    return !client->closing && client->wait == WAIT_NONE &&
           connection_unsent(&client->connection) < OUTPUT_BACKLOG_BYTES;
}

static ALWAYS_INLINE bool can_run_this_turn(const struct instance *instance, const struct client *client)
{
    return can_run(client) &&
           (LIKELY(connection_unsent(&client->connection) < TURN_OUTPUT_BYTES) ||
            client->connection.congested || chain_holds(&instance->held, &client->in_held));
}

/* Puts a request, and so all that came after it, back into the client's input. */
static void unparse(struct client *client, const struct request *request)
{
    struct connection *connection = &client->connection;
    const char *end = connection->unparsed.data + connection->unparsed.length;
    connection->unparsed = (struct bytes){request->text.data, (size_t)(end - request->text.data)};
    connection->progress = (struct request_progress){0};
    client->starved = false;
}

/* Runs one client's requests, from `request` on. Returns the first of the next client's. */
static const struct request *run_client(struct batch *batch, const struct request *request,
                                        struct stopwatch *stopwatch)
{
    const struct request *end = batch->requests + batch->request_count;
    struct call *call = &batch->call;
    struct client *client = request->client;
    unsigned database = client->database;
    call->client = client;
    call->reply = &client->connection.reply;
    call->store->saw_unsettled = false;

    for (; request < end && request->client == client; request++) {
        call->args = batch->parser.arguments.items + request->first_argument;
        call->count = request->argument_count;
        call->known = request->known;
        call->ready_keys = request->keys;
        call->ready_range = request->key_range;
        if (UNLIKELY(client->database != database))
            call->ready_range.count = 0;
        if (UNLIKELY(!can_run_this_turn(batch->instance, client) ||
                     !dispatch_request(call, request->text.length, stopwatch))) {
            unparse(client, request);
            break;
        }
    }
    client_has_output(batch->instance, client, call->store->saw_unsettled);
    if (call->store->saw_unsettled)
        client->own_awaited = client->connection.awaited;

    while (request < end && request->client == client)
        request++;
    return request;
}

/* Done for the whole window at once, since only now do the arguments stay where they are. */
static HOT_PATH void resolve_keys(struct batch *batch)
{
    struct store *store = batch->instance->store;
    struct key *key = batch->keys;
    for (struct request *request = batch->requests; request < batch->requests + batch->request_count;
         request++) {
        const struct bytes *arguments = batch->parser.arguments.items + request->first_argument;
        const struct key_spec *spec = request->known ? &request->known->command.keys : &(struct key_spec){0};
        unsigned database = request->client->database;
        request->keys = key;
        /* Most commands have one key, right after the name. */
        if (LIKELY(spec->last == 1 && request->argument_count > (size_t)MAX(spec->member_at, 1) &&
                   key < batch->keys + BATCH_KEYS)) {
            request->key_range = (struct key_range){1, 1, 1};
            store_resolve(store, database, arguments[1], key);
            key++->member = spec->member_at ? &arguments[spec->member_at] : NULL;
            continue;
        }
        struct key_range range =
            !spec->first && (spec->count_at || spec->keyword == KEYWORD_STREAMS)
                ? command_counted_keys(&request->known->command, arguments, request->argument_count)
                : key_spec_range(*spec, request->argument_count);
        range.count = MIN(range.count, (size_t)(batch->keys + BATCH_KEYS - key));
        request->key_range = range;
        for (size_t i = 0; i < range.count; i++)
            store_resolve(store, database, arguments[range.first + i * range.step], key++);
    }
    if (key > batch->keys + 1)
        store_prefetch(batch->keys, (size_t)(key - batch->keys));
    if (key > batch->keys + 1 && UNLIKELY(batch->keys->database->uses))
        use_prefetch(batch->keys, (size_t)(key - batch->keys));
    if (key > batch->keys)
        spill_note_use(store, batch->keys, (size_t)(key - batch->keys));
    if (UNLIKELY(store_has_cold_rows(store)) && key > batch->keys + 1)
        store_read_ahead(store, batch->keys, (size_t)(key - batch->keys), LANE_QUICK);
}

static NEVER_INLINE void run_window(struct batch *batch)
{
    if (batch->request_count > 0) {
        store_set_time(batch->instance->store, clock_unix_ms());
        resolve_keys(batch);
        struct stopwatch stopwatch = {batch->instance, clock_steady_ns()};
        for (const struct request *request = batch->requests;
             request < batch->requests + batch->request_count;)
            request = run_client(batch, request, &stopwatch);
        stopwatch_lap(&stopwatch);
    }
    batch->request_count = batch->key_estimate = 0;
    batch->parser.arguments.count = batch->parser.inline_used = 0;
    if (batch->parser.arguments.capacity > 64 * KIB)
        VECTOR_FREE(&batch->parser.arguments);
}

/* Pipelines repeat themselves, and a comparison that is predicted keeps nothing waiting. */
static ALWAYS_INLINE const struct known_command *look_up(struct batch *batch, const struct bytes *arguments,
                                                         size_t count)
{
    const struct known_command *known = batch->last_known;
    if (!known || !known_command_is(known, arguments[0])) {
        known = registry_lookup(batch->registry, arguments, count);
        batch->last_known = known && !known->parent && known->subcommand_count == 0 ? known : NULL;
    }
    return known;
}

static ALWAYS_INLINE void add_request(struct batch *batch, struct client *client, struct bytes text,
                                      size_t first_argument)
{
    const struct bytes *arguments = batch->parser.arguments.items + first_argument;
    size_t count = batch->parser.arguments.count - first_argument;
    const struct known_command *known = look_up(batch, arguments, count);
    struct request *request = &batch->requests[batch->request_count++];
    request->client = client;
    request->known = known;
    request->text = text;
    request->first_argument = first_argument;
    request->argument_count = count;
    batch->key_estimate += known && known->command.keys.last < 0 ? count - 1 : 1;
}

static bool window_is_full(const struct batch *batch)
{
    return batch->request_count == BATCH_REQUESTS || batch->key_estimate > BATCH_KEYS * 3 / 4 ||
           batch->parser.inline_used > REQUEST_MAX_LINE;
}

static NEVER_INLINE void refuse_input(struct batch *batch, struct client *client)
{
    /* What came before the fault is answered first. If that has to wait, the fault is found again later. */
    const char *fault = client->connection.unparsed.data;
    run_window(batch);
    if (client->connection.unparsed.data != fault || client->closing || client->wait != WAIT_NONE)
        return;
    size_t start = reply_length(&client->connection.reply);
    reply_error(&client->connection.reply, "ERR Protocol error: %s", batch->parser.error);
    instance_count_error(batch->instance, &client->connection.reply, start);
    client_close_soon(batch->instance, client);
}

/* Returns whether the input that has been read holds no more whole requests. */
static HOT_PATH bool take_requests(struct batch *batch, struct client *client)
{
    struct connection *connection = &client->connection;
    struct request_parser *parser = &batch->parser;
    parser->max_bulk_length = (size_t)batch->instance->settings.proto_max_bulk_len;
    parser->unauthenticated = client_needs_password(batch->instance, client);
    const char *start = connection->unparsed.data;

    while (connection->unparsed.length > 0) {
        struct bytes text = connection->unparsed;
        size_t first_argument = parser->arguments.count;
        enum request_outcome outcome = REQUEST_PARSED;
        if (text.data == batch->outline_reader.at && !parser->unauthenticated)
            request_take_outlined(parser, &batch->outline_reader, &connection->unparsed);
        else
            outcome = request_parse(parser, &connection->progress, &connection->unparsed);
        if (UNLIKELY(outcome != REQUEST_PARSED)) {
            if (outcome == REQUEST_INVALID)
                refuse_input(batch, client);
            return outcome == REQUEST_INCOMPLETE;
        }
        if (LIKELY(parser->arguments.count > first_argument))
            add_request(batch, client, bytes_slice(text, 0, text.length - connection->unparsed.length),
                        first_argument);

        /* What follows a password may be larger than what came before it. */
        if (window_is_full(batch) || UNLIKELY(parser->unauthenticated)) {
            run_window(batch);
            parser->unauthenticated = client_needs_password(batch->instance, client);
            if (!can_run_this_turn(batch->instance, client) || connection->unparsed.data - start > TURN_BYTES)
                return connection->unparsed.length == 0;
        }
    }
    return true;
}

/* Refuses the plain requests at the start of a late client's input, without a look at their keys. Under
 * overload, what this costs is taken from the requests that are served. Dispatch sees to the other cases. */
static HOT_PATH NEVER_INLINE void shed_requests(struct batch *batch, struct client *client)
{
    struct connection *connection = &client->connection;
    struct request_parser *parser = &batch->parser;
    parser->max_bulk_length = (size_t)batch->instance->settings.proto_max_bulk_len;
    parser->unauthenticated = false;
    size_t first_argument = parser->arguments.count, inline_used = parser->inline_used, shed = 0;
    for (const char *start = connection->unparsed.data;
         connection->unparsed.length > 0 && connection->unparsed.data - start < SHED_BYTES; shed++) {
        struct bytes rest = connection->unparsed;
        bool parsed = request_parse(parser, &connection->progress, &rest) == REQUEST_PARSED;
        size_t count = parser->arguments.count - first_argument;
        const struct known_command *known =
            parsed && count ? look_up(batch, parser->arguments.items + first_argument, count) : NULL;
        parser->arguments.count = first_argument;
        parser->inline_used = inline_used;
        if (!known || !command_takes(&known->command, count) || !overload_sheds(known->command.flags))
            break;
        known->stats->rejected++;
        connection->unparsed = rest;
    }
    overload_shed_many(batch->instance, client, shed);
}

/* `borrows` is whether the input has gone to the batch's memory, as it does unless some was left over. */
static void note_input(struct batch *batch, struct client *client, size_t count, bool borrows)
{
    struct instance *instance = batch->instance;
    batch->input_used += borrows ? count : 0;
    if (instance->concerns & CONCERN_DELAY)
        overload_note_read(client, !borrows && !client->starved);
    instance->counts.reads++;
    instance->counts.input_bytes += count;
    client->active_ms = instance->store->now_ms;
    overload_check_input(instance, client);
}

/* A long pipeline is better left in the socket than in memory, where it counts against `maxmemory`. But a
 * client that cannot run for its unread replies may not read them before it has sent all. */
static bool has_enough_input(const struct client *client)
{
    return client->connection.unparsed.length >= TURN_BYTES && !client->starved && can_run(client);
}

bool batch_wants_input(const struct client *client)
{
    return client->starved || !can_run(client);
}

static void add_client(struct batch *batch, struct client *client)
{
    client->batched = true;
    if (batch->instance->concerns & CONCERN_DELAY && can_run(client) &&
        overload_may_shed_many(batch->instance, client))
        shed_requests(batch, client);
    client->starved = can_run(client) && take_requests(batch, client);
    batch->outline_reader.at = NULL;
    batch->clients[batch->client_count++] = client;
    if (batch->request_count == 0 || batch->client_count == BATCH_CLIENTS ||
        batch->input_used > BATCH_READ_SIZE)
        batch_finish(batch);
}

void batch_add_client(struct batch *batch, struct client *client)
{
    struct connection *connection = &client->connection;
    /* It was woken since it joined, and batch_finish will see to it. */
    if (client->batched)
        return;
    if (connection->readable && !has_enough_input(client)) {
        bool borrows = connection->unparsed.length == 0;
        note_input(batch, client,
                   connection_receive(connection, batch->input + batch->input_used, BATCH_READ_SIZE),
                   borrows);
    }
    add_client(batch, client);
}

void batch_add_input(struct batch *batch, struct client *client, struct bytes input, const uint16_t outline[],
                     size_t outline_length)
{
    char *copy = memcpy(batch->input + batch->input_used, input.data, input.length);
    memcpy(batch->outline, outline, outline_length * sizeof outline[0]);
    batch->outline_reader = (struct outline_reader){copy, outline_length ? copy : NULL, batch->outline,
                                                    batch->outline + outline_length};
    client->connection.unparsed = (struct bytes){copy, input.length};
    note_input(batch, client, input.length, true);
    add_client(batch, client);
}

static void release(struct batch *batch, struct client *client)
{
    struct connection *connection = &client->connection;
    connection_keep_input(connection);
    client->batched = false;
    overload_count(batch->instance, client);
    if (connection->broken || (connection->ended && client->starved && client->wait == WAIT_NONE))
        client_close_soon(batch->instance, client);
    else if (connection->readable || (!client->starved && can_run(client)))
        chain_include(&batch->instance->ready, &client->in_ready);
    else if (connection->loan.hand) /* which is asked for more input along with any output */
        chain_include(&batch->instance->sending, &client->in_sending);
}

void batch_finish(struct batch *batch)
{
    run_window(batch);
    for (size_t i = 0; i < batch->client_count; i++)
        release(batch, batch->clients[i]);
    batch->client_count = batch->input_used = 0;
}

void batch_release_others(struct batch *batch)
{
    struct client *running = batch->call.client;
    size_t kept = 0;
    for (size_t i = 0; i < batch->client_count; i++) {
        struct client *client = batch->clients[i];
        if (client == running) {
            batch->clients[kept++] = client;
            continue;
        }
        /* Its requests have yet to run if they come after those of the running client. */
        for (size_t at = batch->request_count; at > 0 && batch->requests[at - 1].client != running; at--) {
            struct request *request = &batch->requests[at - 1];
            if (request->client == client) {
                unparse(client, request);
                memmove(request, request + 1, (batch->request_count-- - at) * sizeof *request);
            }
        }
        release(batch, client);
    }
    batch->client_count = kept;
}
