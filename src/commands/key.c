/* Commands on keys of any type. */
#include "commands/cold_gate.h"
#include "commands/families.h"
#include "commands/touch.h"
#include "store/cold.h"
#include "types/value.h"

static enum status del(struct call *call)
{
    int64_t deleted = 0;
    for (size_t i = 1; i < call->count; i++)
        deleted += store_delete(call->store, call_key(call, i));
    return reply_integer(call->reply, deleted);
}

static enum status exists(struct call *call)
{
    int64_t found = 0;
    for (size_t i = 1; i < call->count; i++)
        found += store_read(call->store, call_key(call, i)) != TYPE_NONE;
    return reply_integer(call->reply, found);
}

static enum status type(struct call *call)
{
    return reply_simple(call->reply, "%s", value_type_name(store_read(call->store, call_key(call, 1))));
}

static bool are_same(const struct key *a, const struct key *b)
{
    return a->database_index == b->database_index && bytes_equal(a->name, b->name);
}

/* A value is logged whole. It is also held twice, unless it is a structure that only changes its key. */
static enum status check_room(struct store *store, struct key *from, enum transfer kind)
{
    if (store_find(store, from) == TYPE_NONE)
        return STATUS_OK;
    size_t copies = kind == TRANSFER_COPY || from->type == TYPE_STRING ? 3 : 2;
    return memory_can_take(copies * store_memory(from)) ? STATUS_OK : STATUS_NO_ROOM;
}

/* Whether it happened: `from` has to exist, and `to` to be missing unless it may be replaced. */
static bool transfer(struct store *store, struct key *from, struct key *to, enum transfer kind, bool replaces)
{
    if (store_find(store, from) == TYPE_NONE || are_same(from, to) ||
        (!replaces && store_find(store, to) != TYPE_NONE))
        return false;
    store_transfer(store, from, to, kind);
    return true;
}

static enum status rename_key(struct call *call, bool replaces)
{
    struct key *from = call_key(call, 1), *to = call_key(call, 2);
    if (store_find(call->store, from) == TYPE_NONE)
        return STATUS_NOT_FOUND;
    TRY(check_room(call->store, from, TRANSFER_RENAME));
    bool renamed = transfer(call->store, from, to, TRANSFER_RENAME, replaces);
    return replaces ? reply_ok(call->reply) : reply_integer(call->reply, renamed);
}

static enum status rename_always(struct call *call)
{
    return rename_key(call, true);
}

static enum status renamenx(struct call *call)
{
    return rename_key(call, false);
}

static enum status transfer_to(struct call *call, unsigned database, struct bytes name, enum transfer kind,
                               bool replaces)
{
    struct key *from = call_key(call, 1), to;
    store_resolve(call->store, database, name, &to);
    if (are_same(from, &to))
        return STATUS_SAME_OBJECT;
    TRY(store_reach(call->store, &to, 1, call_may_await_cold(call, COLD_FEW_ROUNDS)));
    TRY(check_room(call->store, from, kind));
    return reply_integer(call->reply, transfer(call->store, from, &to, kind, replaces));
}

static enum status move(struct call *call)
{
    unsigned database;
    TRY(call_database(call, 2, &database));
    return transfer_to(call, database, call->args[1], TRANSFER_MOVE, false);
}

static enum status copy(struct call *call)
{
    unsigned database = call->client->database;
    bool replaces = false;
    for (size_t i = 3; i < call->count; i++) {
        if (call_is(call, i, "replace"))
            replaces = true;
        else if (call_is(call, i, "db") && i + 1 < call->count)
            TRY(call_database(call, ++i, &database));
        else
            return STATUS_SYNTAX;
    }
    return transfer_to(call, database, call->args[2], TRANSFER_COPY, replaces);
}

static enum status object_encoding(struct call *call)
{
    struct key *key = call_key(call, 2);
    if (store_read(call->store, key) == TYPE_NONE)
        return reply_null(call->reply);
    return reply_text(call->reply, store_encoding_name(key));
}

static enum status object_refcount(struct call *call)
{
    return store_read(call->store, call_key(call, 2)) == TYPE_NONE ? reply_null(call->reply)
                                                                   : reply_integer(call->reply, 1);
}

static const struct command OBJECT_SUBCOMMANDS[] = {
    {"encoding",
     object_encoding,
     3,
     COMMAND_READS | COMMAND_PEEKS,
     {2, 2, 1},
     "key",
     "Tells how a value is kept, in Redis's terms."},
    {"refcount",
     object_refcount,
     3,
     COMMAND_READS | COMMAND_PEEKS,
     {2, 2, 1},
     "key",
     "Tells 1: values are never shared."},
    {"idletime",
     object_idletime,
     3,
     COMMAND_READS | COMMAND_PEEKS,
     {2, 2, 1},
     "key",
     "Tells the seconds since its last use, under an LRU policy."},
    {"freq",
     object_freq,
     3,
     COMMAND_READS | COMMAND_PEEKS,
     {2, 2, 1},
     "key",
     "Tells how much it is used, under an LFU policy."},
    {0},
};

static const struct command COMMANDS[] = {
    {"del", del, -2, COMMAND_WRITE | COMMAND_BRIEF, ALL_KEYS, "key [key ...]",
     "Deletes keys. Large values are freed in the background."},
    {"unlink", del, -2, COMMAND_WRITES_FAST, ALL_KEYS, "key [key ...]", "The same as DEL."},
    {"exists", exists, -2, COMMAND_PEEKS_FAST, ALL_KEYS, "key [key ...]", "Counts the keys that exist."},
    {"touch", touch_command, -2, COMMAND_PEEKS_FAST, ALL_KEYS, "key [key ...]",
     "Counts the keys that exist, as a use of each."},
    {"type", type, 2, COMMAND_PEEKS_FAST, ONE_KEY, "key", "Tells a key's type."},
    {"rename", rename_always, 3, COMMAND_WRITE, TWO_KEYS, "key newkey", "Gives a value another key."},
    {"renamenx", renamenx, 3, COMMAND_WRITES_FAST, TWO_KEYS, "key newkey",
     "Gives a value another key, if that is missing."},
    {"move", move, 3, COMMAND_WRITES_FAST, ONE_KEY, "key db", "Moves a key to another database."},
    {"copy", copy, -3, COMMAND_GROWS, TWO_KEYS, "source destination [DB db] [REPLACE]",
     "Copies a value to another key."},
    {"object", NULL, -2, 0, NO_KEYS, "subcommand key", "Tells how a key is kept.", OBJECT_SUBCOMMANDS},
    {0},
};

const struct command_family key_commands = {"generic", "keyspace", COMMANDS};
