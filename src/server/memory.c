/* MEMORY. */
#include "server/server.h"
#include "store/upkeep.h"

static enum status memory_usage_command(struct call *call)
{
    /* The size of a sample is the server's choice, as it takes the same short time for any value. */
    for (size_t i = 3; i < call->count; i += 2) {
        int64_t samples = -1;
        if (call_is(call, i, "samples") && i + 1 < call->count)
            TRY(call_integer(call, i + 1, &samples));
        if (samples < 0)
            return STATUS_SYNTAX;
    }
    struct key *key = call_key(call, 2);
    if (store_peek(call->store, key) == TYPE_NONE)
        return reply_null(call->reply);
    return reply_integer(call->reply, (int64_t)store_memory(key));
}

static enum status memory_stats(struct call *call)
{
    struct memory_usage usage = memory_usage();
    uint64_t keys = 0, dataset_bytes = usage.slab_live_bytes + usage.large_bytes;
    for (unsigned i = 0; i < call->store->database_count; i++)
        keys += database_size(call->store->databases[i]);
    struct reply *reply = call->reply;
    reply_map(reply, 7);
    reply_named_integer(reply, "peak.allocated",
                        (int64_t)MAX(server_of(call)->peak_bytes, server_used_bytes()));
    reply_named_integer(reply, "total.allocated", (int64_t)server_used_bytes());
    reply_named_integer(reply, "overhead.total", (int64_t)(server_used_bytes() - dataset_bytes));
    reply_named_integer(reply, "keys.count", (int64_t)keys);
    reply_named_integer(reply, "keys.bytes-per-key", keys ? (int64_t)(dataset_bytes / keys) : 0);
    reply_named_integer(reply, "dataset.bytes", (int64_t)dataset_bytes);
    return reply_named_integer(reply, "fragmentation.bytes",
                               (int64_t)(usage.slab_held_bytes - usage.slab_live_bytes));
}

static enum status memory_purge(struct call *call)
{
    if (!call->client->resumed)
        upkeep_compact(call->store);
    return call->may_wait && upkeep_is_compacting(call->store) ? STATUS_NOT_YET : reply_ok(call->reply);
}

static const struct command SUBCOMMANDS[] = {
    {"usage", memory_usage_command, -3, COMMAND_READS | COMMAND_PEEKS, SUBCOMMAND_KEY, "key [SAMPLES count]",
     "Tells the bytes of a key and its value; for a row, its share of its table."},
    {"stats", memory_stats, 2, 0, NO_KEYS, "", "Tells where the memory goes."},
    {"purge", memory_purge, 2, 0, NO_KEYS, "",
     "Compacts memory now, which otherwise happens when it is worthwhile."},
    {0},
};

static const struct command COMMANDS[] = {
    {"memory", NULL, -2, 0, NO_KEYS, "subcommand ...", "Looks into memory.", SUBCOMMANDS},
    {0},
};

const struct command_family memory_commands = {"server", NULL, COMMANDS};
