#include "store/hash.h"
#include "commands/browse.h"
#include "commands/families.h"

#include <math.h>

static enum status set_fields(struct call *call, size_t *added)
{
    if (call->count % 2 != 0)
        return STATUS_WRONG_ARITY;
    return store_hash_set(call->store, call_key(call, 1), call->args + 2, call->count - 2, EVENT_HSET, added);
}

static enum status hset(struct call *call)
{
    size_t added;
    TRY(set_fields(call, &added));
    return reply_integer(call->reply, (int64_t)added);
}

static enum status hmset(struct call *call)
{
    TRY(set_fields(call, &(size_t){0}));
    return reply_ok(call->reply);
}

static enum status find_for_write(struct call *call, struct key *key)
{
    return status_allow_missing(store_expect(store_find(call->store, key), TYPE_HASH));
}

static enum status hsetnx(struct call *call)
{
    struct key *key = call_key(call, 1);
    TRY(find_for_write(call, key));
    return store_hash_get(key, call->args[2], &(struct scalar){0}) ? reply_integer(call->reply, 0)
                                                                   : hset(call);
}

static enum status reply_field(struct call *call, const struct key *key, size_t index)
{
    struct scalar value;
    return store_hash_get(key, call->args[index], &value) ? reply_scalar(call->reply, value)
                                                          : reply_null(call->reply);
}

static HOT_PATH enum status hget(struct call *call)
{
    struct key *key = call_key(call, 1);
    TRY(store_read_hash(call->store, key));
    return reply_field(call, key, 2);
}

static HOT_PATH enum status hmget(struct call *call)
{
    struct key *key = call_key(call, 1);
    TRY(store_read_hash(call->store, key));
    reply_array(call->reply, call->count - 2);
    for (size_t i = 2; i < call->count; i++)
        reply_field(call, key, i);
    return STATUS_OK;
}

static enum status hdel(struct call *call)
{
    size_t removed;
    TRY(store_hash_delete(call->store, call_key(call, 1), call->args + 2, call->count - 2, &removed));
    return reply_integer(call->reply, (int64_t)removed);
}

static enum status hlen(struct call *call)
{
    struct key *key = call_key(call, 1);
    TRY(store_read_hash(call->store, key));
    return reply_integer(call->reply, (int64_t)store_hash_length(key));
}

static enum status hexists(struct call *call)
{
    struct key *key = call_key(call, 1);
    TRY(store_read_hash(call->store, key));
    return reply_integer(call->reply, store_hash_get(key, call->args[2], &(struct scalar){0}));
}

static enum status hstrlen(struct call *call)
{
    struct key *key = call_key(call, 1);
    TRY(store_read_hash(call->store, key));
    struct scalar value;
    char room[INTEGER_TEXT_SIZE];
    bool found = store_hash_get(key, call->args[2], &value);
    return reply_integer(call->reply, found ? (int64_t)scalar_bytes(value, room).length : 0);
}

static HOT_PATH enum status hincrby(struct call *call)
{
    int64_t delta, sum;
    TRY(call_integer(call, 3, &delta));
    TRY(store_hash_add(call->store, call_key(call, 1), call->args[2], delta, &sum));
    return reply_integer(call->reply, sum);
}

static enum status hincrbyfloat(struct call *call)
{
    long double value = 0, delta;
    if (!bytes_to_long_double(call->args[3], &delta))
        return STATUS_NOT_FLOAT;
    if (isinf(delta))
        return reply_error(call->reply, "ERR value is NaN or Infinity");
    struct key *key = call_key(call, 1);
    TRY(find_for_write(call, key));
    char room[LONG_DOUBLE_TEXT_SIZE];
    struct scalar text;
    if (store_hash_get(key, call->args[2], &text) && !bytes_to_long_double(scalar_bytes(text, room), &value))
        return STATUS_FIELD_NOT_FLOAT;

    struct bytes pair[2] = {call->args[2]};
    TRY(add_floats(value, delta, room, &pair[1]));
    TRY(store_hash_update(call->store, key, pair, 2, EVENT_HINCRBYFLOAT, &(size_t){0}));
    return reply_bulk(call->reply, pair[1]);
}

static ALWAYS_INLINE enum status reply_all(struct call *call, bool with_fields, bool with_values)
{
    struct key *key = call_key(call, 1);
    TRY(store_read_hash(call->store, key));
    struct hash_pair fields[STORE_STEP_FIELDS];
    struct cursor cursor = {0};
    size_t count = store_hash_next(key, &cursor, STORE_STEP_FIELDS, fields);
    (with_fields && with_values ? reply_map : reply_array)(call->reply,
                                                           cursor.done ? count : store_hash_length(key));
    for (;; count = store_hash_next(key, &cursor, STORE_STEP_FIELDS, fields)) {
        for (size_t i = 0; i < count; i++) {
            if (with_fields)
                reply_scalar(call->reply, fields[i].field);
            if (with_values)
                reply_scalar(call->reply, fields[i].value);
        }
        if (cursor.done)
            return STATUS_OK;
    }
}

static HOT_PATH enum status hgetall(struct call *call)
{
    return reply_all(call, true, true);
}

static enum status hkeys(struct call *call)
{
    return reply_all(call, true, false);
}

static enum status hvals(struct call *call)
{
    return reply_all(call, false, true);
}

static struct element element_of(struct hash_pair pair)
{
    return (struct element){pair.field, pair.value};
}

static size_t next_elements(const struct key *key, struct cursor *cursor, size_t wanted,
                            struct element elements[BROWSE_STEP_ELEMENTS])
{
    _Static_assert((int)BROWSE_STEP_ELEMENTS >= STORE_STEP_FIELDS, "");
    struct hash_pair fields[STORE_STEP_FIELDS];
    size_t count = store_hash_next(key, cursor, wanted, fields);
    for (size_t i = 0; i < count; i++)
        elements[i] = element_of(fields[i]);
    return count;
}

static struct element random_element(struct store *store, const struct key *key, char room[INTEGER_TEXT_SIZE])
{
    (void)room;
    return element_of(store_hash_random(store, key));
}

static bool cursor_for_client(struct cursor cursor, uint64_t *number)
{
    *number = dict_cursor_for_client(cursor);
    return true;
}

static const struct browser BROWSER = {store_hash_length, next_elements,           random_element,
                                       cursor_for_client, dict_cursor_from_client, TYPE_HASH,
                                       .has_values = true};

static enum status hrandfield(struct call *call)
{
    if (call->count == 2)
        return browse_pick(call, &BROWSER);
    int64_t count;
    bool with_values = call->count == 4 && call_is(call, 3, "withvalues");
    TRY(call_sample_count(call, 2, with_values, &count));
    if (call->count > 3 && !with_values)
        return STATUS_SYNTAX;
    return browse_sample(call, &BROWSER, count, with_values);
}

static enum status hscan(struct call *call)
{
    return browse_scan(call, &BROWSER);
}

static const struct command COMMANDS[] = {
    {"hset", hset, -4, COMMAND_GROWS_FAST, KEY_AND_MEMBER(2), "key field value [field value ...]",
     "Sets fields of a hash."},
    {"hmset", hmset, -4, COMMAND_GROWS_FAST, KEY_AND_MEMBER(2), "key field value [field value ...]",
     "The old form of HSET, which answers OK."},
    {"hsetnx", hsetnx, 4, COMMAND_GROWS_FAST, KEY_AND_MEMBER(2), "key field value",
     "Sets a field if it is missing."},
    {"hget", hget, 3, COMMAND_READS_FAST, KEY_AND_MEMBER(2), "key field", "Reads a field."},
    {"hmget", hmget, -3, COMMAND_READS_FAST, KEY_AND_MEMBER(2), "key field [field ...]",
     "Reads several fields."},
    {"hgetall", hgetall, 2, COMMAND_LISTS, ONE_KEY, "key", "Reads all fields, with their names."},
    {"hkeys", hkeys, 2, COMMAND_LISTS, ONE_KEY, "key", "Lists the names of the fields."},
    {"hvals", hvals, 2, COMMAND_LISTS, ONE_KEY, "key", "Lists the values of the fields."},
    {"hdel", hdel, -3, COMMAND_WRITES_FAST, KEY_AND_MEMBER(2), "key field [field ...]",
     "Deletes fields, and the key with the last."},
    {"hlen", hlen, 2, COMMAND_READS_FAST, ONE_KEY, "key", "Counts the fields."},
    {"hexists", hexists, 3, COMMAND_READS_FAST, KEY_AND_MEMBER(2), "key field",
     "Tells whether a field is there."},
    {"hstrlen", hstrlen, 3, COMMAND_READS_FAST, KEY_AND_MEMBER(2), "key field",
     "Tells the length of a field's value."},
    {"hincrby", hincrby, 4, COMMAND_GROWS_FAST, KEY_AND_MEMBER(2), "key field increment",
     "Adds to a counter in a hash."},
    {"hincrbyfloat", hincrbyfloat, 4, COMMAND_GROWS_FAST, KEY_AND_MEMBER(2), "key field increment",
     "Adds to a decimal number in a hash."},
    {"hrandfield", hrandfield, -2, COMMAND_READS, ONE_KEY, "key [count [WITHVALUES]]",
     "Picks fields at random."},
    {"hscan", hscan, -3, COMMAND_READS, ONE_KEY, "key cursor [MATCH pattern] [COUNT count]",
     "Goes over the fields, a few at a time."},
    {0},
};

const struct command_family hash_commands = {"hash", "hash", COMMANDS};
