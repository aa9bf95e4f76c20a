/* DUMP and RESTORE, in the format of Redis's. */
#include "commands/call.h"
#include "commands/families.h"
#include "rdb/payload.h"
#include "rdb/writer.h"
#include "store/restore.h"
#include "store/use.h"

static enum status dump(struct call *call)
{
    struct key *key = call_key(call, 1);
    if (store_read(call->store, key) == TYPE_NONE)
        return reply_null(call->reply);
    if (!memory_can_take(3 * store_memory(key)))
        return STATUS_NO_ROOM;
    struct buffer payload = {0};
    rdb_write_payload(&payload, key);
    reply_bulk(call->reply, buffer_bytes(&payload));
    buffer_free(&payload);
    return STATUS_OK;
}

struct restore_options {
    bool replaces, is_absolute;
    int64_t idle_seconds, frequency; /* or -1 */
};

static enum status parse_restore_options(struct call *call, struct restore_options *options)
{
    *options = (struct restore_options){.idle_seconds = -1, .frequency = -1};
    for (size_t i = 4; i < call->count; i++) {
        bool has_value = i + 1 < call->count;
        if (call_is(call, i, "replace")) {
            options->replaces = true;
        } else if (call_is(call, i, "absttl")) {
            options->is_absolute = true;
        } else if (call_is(call, i, "idletime") && has_value && options->frequency < 0) {
            TRY(call_integer(call, ++i, &options->idle_seconds));
            if (options->idle_seconds < 0)
                return reply_error(call->reply, "ERR Invalid IDLETIME value, must be >= 0");
        } else if (call_is(call, i, "freq") && has_value && options->idle_seconds < 0) {
            TRY(call_integer(call, ++i, &options->frequency));
            if (options->frequency < 0 || options->frequency > UINT8_MAX)
                return reply_error(call->reply, "ERR Invalid FREQ value, must be >= 0 and <= 255");
        } else {
            return STATUS_SYNTAX;
        }
    }
    return STATUS_OK;
}

static enum status restore(struct call *call)
{
    struct restore_options options;
    TRY(parse_restore_options(call, &options));
    struct key *key = call_key(call, 1);
    if (!options.replaces && store_find(call->store, key) != TYPE_NONE)
        return reply_error(call->reply, "BUSYKEY Target key name already exists.");
    int64_t deadline_ms;
    TRY(call_integer(call, 2, &deadline_ms));
    if (deadline_ms < 0)
        return reply_error(call->reply, "ERR Invalid TTL value, must be >= 0");
    if (deadline_ms != DEADLINE_NONE && !options.is_absolute &&
        __builtin_add_overflow(deadline_ms, call->store->now_ms, &deadline_ms))
        return reply_error(call->reply, "ERR invalid expire time in 'restore' command");
    if (!rdb_payload_is_intact(call->args[3]))
        return reply_error(call->reply, "ERR DUMP payload version or checksum are wrong");

    struct failure failure;
    struct entry *value = rdb_payload_load(call->store, key->name, call->args[3], &failure);
    if (!value)
        return reply_error(call->reply, "ERR Bad data format: %s", failure.message);
    store_restore(call->store, key, value, deadline_ms);
    if (key->type != TYPE_NONE)
        use_set(key, MIN(options.idle_seconds, call->store->now_ms / 1000) * 1000, (int)options.frequency);
    return reply_ok(call->reply);
}

static const struct command COMMANDS[] = {
    {"dump", dump, 2, COMMAND_READS, ONE_KEY, "key", "Gives a value in the form that RESTORE takes."},
    {"restore", restore, -4, COMMAND_GROWS | COMMAND_DANGEROUS, ONE_KEY,
     "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
     "Stores a value that DUMP gave, here or in Redis."},
    {0},
};

const struct command_family dump_commands = {"generic", "keyspace", COMMANDS};
