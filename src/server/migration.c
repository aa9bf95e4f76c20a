/* Running the commands that a Redis sends to its replicas. */
#include "server/migration.h"

#include "base/clock.h"
#include "base/varint.h"
#include "commands/dispatch.h"
#include "commands/pubsub.h"
#include "server/server.h"
#include "store/cold.h"

#include <inttypes.h>

enum {
    /* Run together, and logged as one group. */
    GROUP_BYTES = 16 * 1024,
    WINDOW_COMMANDS = 48,
    KEPT_INPUT_BYTES = 4 * 1024 * 1024,
    KEEPALIVE_MS = 500,
    IDLE_US = 100 * 1000,
    LOG_WAIT_US = 100,
    SHOWN_LENGTH = 64,
};

/* What a command means in the stream. */
enum role {
    ROLE_UNKNOWN,
    ROLE_RUNS,
    ROLE_MULTI,
    ROLE_EXEC,
    ROLE_ASKS_OFFSET,
    ROLE_PUBLISHES,
    /* Redis 6 sends its cache of scripts. That is not data, and a script's effects come as commands. */
    ROLE_SCRIPT_CACHE,
};

struct streamed {
    const struct bytes *args;
    size_t count;
    const struct known_command *known;
};

static enum role role_of(struct streamed command)
{
    static const struct {
        const char *name;
        enum role role;
    } others[] = {{"select", ROLE_RUNS},          {"ping", ROLE_RUNS},
                  {"multi", ROLE_MULTI},          {"exec", ROLE_EXEC},
                  {"replconf", ROLE_ASKS_OFFSET}, {"publish", ROLE_PUBLISHES},
                  {"spublish", ROLE_PUBLISHES}};

    const struct known_command *known = command.known;
    if (!known || !known->command.handler || !command_takes(&known->command, command.count))
        return ROLE_UNKNOWN;
    /* PFCOUNT reads, and yet is sent, for the count that it leaves in the value. */
    if (known->command.flags & (COMMAND_WRITE | COMMAND_READONLY))
        return ROLE_RUNS;
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (strcmp(known->stats->name, others[i].name) == 0)
            return others[i].role;
    }
    return bytes_is(command.args[0], "script") ? ROLE_SCRIPT_CACHE : ROLE_UNKNOWN;
}

/* The source need not have the same `rename-command`. */
static struct streamed look_up(const struct call *outer, const struct bytes args[], size_t count)
{
    const struct known_command *known = registry_lookup(outer->registry, args, count);
    known = known ? known : registry_find_original(outer->registry, args[0]);
    if (known && known->subcommand_count > 0 && count > 1)
        known = registry_find_subcommand(known, args[1]);
    return (struct streamed){args, count, known};
}

/* The key of an unknown command is among its first arguments. The mark is forgotten, since to go on from it
 * would only lead here again. */
static void halt_at(struct server *server, struct streamed command, int64_t offset, struct bytes cause)
{
    struct buffer what = {0};
    buffer_printf(&what, "its command");
    for (size_t i = 0; i < MIN(command.count, 4) && what.length < 2 * (size_t)SHOWN_LENGTH; i++) {
        buffer_append_byte(&what, ' ');
        buffer_append_quoted(&what, bytes_head(command.args[i], SHOWN_LENGTH));
    }
    buffer_printf(&what, "%s at offset %" PRId64 " cannot be run", command.count > 4 ? " ..." : "", offset);
    struct failure failure;
    failure_set(&failure, "%.*s", BYTES_ARGS(bytes_head(cause, 200)));
    follower_halt(server, what.data, &failure);
    source_forget(server->instance.store);
    buffer_free(&what);
}

/* Finds the next few whole groups, and checks that their commands are known. Trouble ends the link only once
 * all before it has been run. */
static void survey(const struct call *outer)
{
    struct server *server = server_of(outer);
    struct migration *migration = &server->follower.migration;
    struct request_parser *parser = migration->parser;
    struct bytes unread = wire_unread(&server->follower.job.wire);
    while (migration->ready_bytes < GROUP_BYTES && migration->surveyed_bytes < unread.length) {
        struct bytes rest = bytes_slice(unread, migration->surveyed_bytes, unread.length);
        parser->arguments.count = 0;
        enum request_outcome outcome =
            rest.data[0] == '*' ? request_parse(parser, &migration->progress, &rest) : REQUEST_INVALID;
        if (outcome == REQUEST_INCOMPLETE)
            return;
        int64_t offset = migration->mark.offset + (int64_t)migration->surveyed_bytes;
        if (outcome == REQUEST_INVALID || parser->arguments.count == 0) {
            migration->progress = (struct request_progress){0};
            if (migration->ready_bytes == 0)
                follower_lose(server, "its stream is damaged at offset %" PRId64, offset);
            return;
        }
        struct streamed command = look_up(outer, parser->arguments.items, parser->arguments.count);
        enum role role = role_of(command);
        if (role == ROLE_UNKNOWN) {
            if (migration->ready_bytes == 0)
                halt_at(server, command, offset, BYTES("Suanpan lacks it, or cannot take it from a primary"));
            return;
        }
        bool in_transaction = migration->surveyed_bytes > migration->ready_bytes;
        migration->surveyed_bytes = unread.length - rest.length;
        if (in_transaction ? role == ROLE_EXEC : role != ROLE_MULTI)
            migration->ready_bytes = migration->surveyed_bytes;
    }
}

static void publish(struct instance *instance, struct streamed command)
{
    struct buffer payload = {0};
    buffer_append_byte(&payload, (char)(strcmp(command.known->command.name, "spublish") == 0));
    buffer_commit(&payload,
                  prefixed_write(buffer_reserve(&payload, prefixed_size(command.args[1])), command.args[1]));
    buffer_append(&payload, command.args[2]);
    bool relayed = pubsub_relay(instance, buffer_bytes(&payload), true);
    ASSERT(relayed);
    buffer_free(&payload);
}

/* Redis sends only what has succeeded, so an error means that the data would differ from here on. */
static bool run(const struct call *outer, struct streamed command, struct key *first_key)
{
    struct server *server = server_of(outer);
    struct client *link = outer->instance->upstream;
    struct call call;
    call_prepare(&call, outer, link, command.args, command.count);
    call.known = command.known;
    if (first_key && first_key->database_index == link->database) {
        call.ready_keys = first_key;
        call.ready_range = (struct key_range){1, 1, 1};
    }
    struct buffer *output = &call.reply->buffer;
    size_t start = output->length;
    dispatch_queued(&call, false);
    struct bytes reply = bytes_slice(buffer_bytes(output), start, output->length);
    output->length = start;
    if (reply.length == 0 || reply.data[0] != '-')
        return true;
    halt_at(server, command, server->follower.migration.mark.offset, bytes_slice(reply, 1, reply.length - 2));
    return false;
}

/* Runs some commands from the front of `input`, which have been surveyed. False if the link has halted. */
static bool run_window(const struct call *outer, struct bytes *input)
{
    struct migration *migration = &server_of(outer)->follower.migration;
    bytes_vector *arguments = &migration->parser->arguments;
    size_t ends[WINDOW_COMMANDS], sizes[WINDOW_COMMANDS], count = 0, key_count = 0;
    for (arguments->count = 0; count < WINDOW_COMMANDS && input->length > 0; count++) {
        size_t before = input->length;
        request_parse(migration->parser, &(struct request_progress){0}, input);
        ends[count] = arguments->count;
        sizes[count] = before - input->length;
    }

    struct streamed commands[WINDOW_COMMANDS];
    struct key keys[WINDOW_COMMANDS], *first_keys[WINDOW_COMMANDS];
    for (size_t i = 0, start = 0; i < count; start = ends[i++]) {
        commands[i] = look_up(outer, arguments->items + start, ends[i] - start);
        first_keys[i] =
            commands[i].known && commands[i].known->command.keys.first == 1 ? &keys[key_count++] : NULL;
        if (first_keys[i])
            store_resolve(outer->store, outer->instance->upstream->database, commands[i].args[1],
                          first_keys[i]);
    }
    store_prefetch(keys, key_count);
    store_read_ahead(outer->store, keys, key_count, LANE_SPOT);

    for (size_t i = 0; i < count; i++) {
        enum role role = role_of(commands[i]);
        if (role == ROLE_UNKNOWN)
            halt_at(server_of(outer), commands[i], migration->mark.offset, BYTES("this engine lacks it"));
        if (role == ROLE_UNKNOWN || (role == ROLE_RUNS && !run(outer, commands[i], first_keys[i])))
            return false;
        if (role == ROLE_PUBLISHES)
            publish(outer->instance, commands[i]);
        migration->mark.offset += (int64_t)sizes[i];
        if (role == ROLE_ASKS_OFFSET)
            migration->asked_offset = migration->mark.offset;
    }
    return true;
}

static void run_group(const struct call *outer)
{
    struct follower *follower = &server_of(outer)->follower;
    struct migration *migration = &follower->migration;
    struct store *store = outer->store;
    struct bytes input = bytes_head(wire_unread(&follower->job.wire), migration->ready_bytes);
    store_set_time(store, clock_unix_ms());
    store_follow(store, false);
    store->writing = store->keeps_expired = true;
    bool goes_on = true;
    while (goes_on && input.length > 0)
        goes_on = run_window(outer, &input);
    if (goes_on) {
        migration->mark.database = outer->instance->upstream->database;
        source_set(store, &migration->mark);
    }
    store->writing = store->keeps_expired = false;
    store_follow(store, true);

    follower->job.wire.taken += migration->ready_bytes;
    migration->surveyed_bytes -= migration->ready_bytes;
    migration->ready_bytes = 0;
}

/* For when the input holds no whole group. */
static int64_t receive_more(struct server *server)
{
    struct wire_reader *wire = &server->follower.job.wire;
    size_t held_bytes = wire_unread(wire).length;
    if (held_bytes > (uint64_t)server->instance.settings.client_query_buffer_limit) {
        struct failure failure;
        failure_set(&failure, "what it sends at offset %" PRId64 " is over client-query-buffer-limit",
                    server->follower.migration.mark.offset);
        follower_halt(server, "a transaction is too large", &failure);
        return 0;
    }
    if (held_bytes == 0 && wire->input.capacity > KEPT_INPUT_BYTES) {
        wire_reader_clear(wire);
        VECTOR_FREE(&server->follower.migration.parser->arguments);
    }
    return follower_receive(server) ? 0 : IDLE_US;
}

int64_t migration_step(const struct call *outer)
{
    struct server *server = server_of(outer);
    struct migration *migration = &server->follower.migration;
    struct log *log = &server->keeper.log;
    if (outer->instance->upstream)
        survey(outer);
    if (server->follower.phase != FOLLOWER_STREAMS)
        return 0;
    if (migration->ready_bytes == 0 || !outer->instance->upstream)
        return receive_more(server);

    enum status status = log_admit(log, migration->ready_bytes + migration->ready_bytes / 8 + KIB);
    if (status == STATUS_OK)
        run_group(outer);
    else if (status == STATUS_LOG_FAILED)
        follower_lose(server, "the log here cannot be written: %s", strerror(log_refusal(log)));
    return status == STATUS_NOT_YET ? LOG_WAIT_US : 0;
}

void migration_begin_stream(struct server *server)
{
    struct migration *migration = &server->follower.migration;
    struct log *log = &server->keeper.log;
    struct request_parser *parser =
        migration->parser ? migration->parser : memory_allocate_zeroed(sizeof *parser);
    parser->max_bulk_length = ENTRY_MAX_LENGTH;
    if (log->follows)
        log_lead(log);
    struct source_mark mark = source_of(server->instance.store);
    struct offset_promise promise = {0, mark.offset, log_end(log)};
    *migration = (struct migration){.active = true,
                                    .mark = mark,
                                    .parser = parser,
                                    .settled = promise,
                                    .synced = promise,
                                    .asked_offset = mark.offset,
                                    .told_offset = -1};
    if (server->instance.upstream)
        server->instance.upstream->database = mark.database;
}

/* The latest offset that the log holds, if it holds all before `reached`. */
static int64_t kept_offset(struct offset_promise *promise, uint64_t reached, int64_t offset,
                           uint64_t position)
{
    if (reached >= promise->next_position)
        *promise = (struct offset_promise){reached >= position ? offset : promise->next, offset, position};
    return promise->kept;
}

void migration_acknowledge(struct server *server)
{
    struct follower *follower = &server->follower;
    struct migration *migration = &follower->migration;
    struct client *link = server->instance.upstream;
    const struct log *log = &server->keeper.log;
    int64_t now_ms = clock_steady_ms();
    bool is_due = now_ms - follower->told_ms >= KEEPALIVE_MS;
    if (follower->phase != FOLLOWER_STREAMS) {
        /* An offset would start the stream, so this is the sign of life. */
        if (is_due && link) {
            reply_raw(&link->connection.reply, BYTES("\n"));
            client_has_output(&server->instance, link, false);
            follower->told_ms = now_ms;
        }
        return;
    }
    int64_t offset = kept_offset(&migration->settled, log->settled, migration->mark.offset, log_end(log));
    int64_t synced = kept_offset(&migration->synced, log->synced, migration->mark.offset, log_end(log));
    if (!is_due && (offset == migration->told_offset || migration->told_offset >= migration->asked_offset))
        return;
    follower_tell_position(server, (uint64_t)offset, (uint64_t)synced);
    migration->told_offset = offset;
}

void migration_free(struct migration *migration)
{
    if (migration->parser)
        VECTOR_FREE(&migration->parser->arguments);
    memory_free(migration->parser);
}
