/* Commands on a database as a whole. */
#include "base/random.h"
#include "commands/cold_gate.h"
#include "commands/families.h"
#include "commands/listing.h"
#include "types/value.h"

enum {
    /* COUNT is a hint, and more than this would keep other clients waiting. */
    SCAN_MAX_COUNT = 10000
};

static enum status scan(struct call *call)
{
    struct scan_options options;
    TRY(call_scan_cursor(call, 1, &options));
    TRY(call_scan_options(call, 2, true, &options));
    struct scan_filter filter = {options.pattern, options.type.data != NULL, value_type_named(options.type),
                                 call_may_await_cold(call, COLD_MANY_ROUNDS)};
    struct key_list found = {0};
    uint64_t cursor = scan_keys(call->store, call->client->database, options.cursor,
                                MIN(options.count, SCAN_MAX_COUNT), &filter, &found);
    if (found.status == STATUS_OK) {
        reply_scan_cursor(call->reply, cursor);
        reply_array(call->reply, found.count);
        reply_names(call->reply, &found);
    }
    buffer_free(&found.names);
    return found.status;
}

static enum status randomkey(struct call *call)
{
    struct buffer name = {0};
    struct client *client = call->client;
    /* After waiting for a cold row, it is to pick the same one. */
    if (!client->resumed || !call->may_wait)
        client->wait_token = random_next(&call->store->random_state);
    enum status status = scan_random_key(call->store, client->database, client->wait_token,
                                         call_may_await_cold(call, COLD_MANY_ROUNDS), &name);
    if (status == STATUS_OK)
        reply_bulk(call->reply, buffer_bytes(&name));
    buffer_free(&name);
    return status == STATUS_NOT_FOUND ? reply_null(call->reply) : status;
}

static enum status dbsize(struct call *call)
{
    store_observe_all(call->store);
    return reply_integer(call->reply, (int64_t)database_size(call->store->databases[call->client->database]));
}

/* Either way the keys are gone at once, and their memory soon after. */
static enum status check_flush_mode(const struct call *call)
{
    bool valid =
        call->count == 1 || (call->count == 2 && (call_is(call, 1, "sync") || call_is(call, 1, "async")));
    return valid ? STATUS_OK : STATUS_SYNTAX;
}

static enum status flushdb(struct call *call)
{
    TRY(check_flush_mode(call));
    store_flush(call->store, call->client->database);
    return reply_ok(call->reply);
}

static enum status flushall(struct call *call)
{
    TRY(check_flush_mode(call));
    store_flush_all(call->store);
    return reply_ok(call->reply);
}

static enum status swapdb(struct call *call)
{
    if (call->instance->routes.clustered)
        return reply_error(call->reply, "ERR SWAPDB is not allowed in cluster mode");
    int64_t indexes[2];
    for (size_t i = 0; i < 2; i++) {
        if (!bytes_to_i64(call->args[1 + i], &indexes[i]) || indexes[i] != (int32_t)indexes[i])
            return reply_error(call->reply, "ERR invalid %s DB index", i == 0 ? "first" : "second");
    }
    if ((uint64_t)indexes[0] >= call->store->database_count ||
        (uint64_t)indexes[1] >= call->store->database_count)
        return STATUS_BAD_DATABASE;
    store_swap(call->store, (unsigned)indexes[0], (unsigned)indexes[1]);
    return reply_ok(call->reply);
}

static const struct command COMMANDS[] = {
    {"scan", scan, -2, COMMAND_READS, NO_KEYS, "cursor [MATCH pattern] [COUNT count] [TYPE type]",
     "Goes over the keys, a few at a time."},
    {"keys", listing_run, 2, COMMAND_READS | COMMAND_DANGEROUS, NO_KEYS, "pattern",
     "Lists all keys that match. Other clients are served meanwhile."},
    {"randomkey", randomkey, 1, COMMAND_READS, NO_KEYS, "", "Picks a key at random."},
    {"dbsize", dbsize, 1, COMMAND_READS_FAST, NO_KEYS, "", "Counts the keys."},
    {"flushdb", flushdb, -1, COMMAND_WRITE | COMMAND_DANGEROUS, NO_KEYS, "[ASYNC|SYNC]",
     "Deletes all keys of this database."},
    {"flushall", flushall, -1, COMMAND_WRITE | COMMAND_DANGEROUS, NO_KEYS, "[ASYNC|SYNC]",
     "Deletes all keys of all databases."},
    {"swapdb", swapdb, 3, COMMAND_WRITES_FAST | COMMAND_DANGEROUS, NO_KEYS, "db1 db2",
     "Exchanges the contents of two databases."},
    {0},
};

const struct command_family database_commands = {"generic", "keyspace", COMMANDS};
