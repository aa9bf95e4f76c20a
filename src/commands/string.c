#include "store/string.h"
#include "commands/expire.h"
#include "commands/families.h"
#include "commands/lcs.h"

/* Replies with the string, or with null if there is none. */
static ALWAYS_INLINE enum status reply_string(struct call *call, struct key *key)
{
    struct scalar value;
    enum status status = store_get(call->store, key, &value);
    if (status == STATUS_OK)
        return reply_scalar(call->reply, value);
    return status == STATUS_NOT_FOUND ? reply_null(call->reply) : status;
}

static HOT_PATH enum status get(struct call *call)
{
    return reply_string(call, call_key(call, 1));
}

static HOT_PATH enum status mget(struct call *call)
{
    reply_array(call->reply, call->count - 1);
    for (size_t i = 1; i < call->count; i++) {
        if (reply_string(call, call_key(call, i)) != STATUS_OK)
            reply_null(call->reply);
    }
    return STATUS_OK;
}

/* What SET and GETEX may say about the deadline: one thing, any number of times. */
struct deadline_option {
    enum {
        UNSAID,
        GIVEN,
        SAID_WORD
    } said;
    enum deadline_form form;
    size_t index;
};

/* `word` is the option that takes no value. Moves `*at` to the last argument used. */
static bool parse_deadline_option(const struct call *call, size_t *at, const char *word,
                                  struct deadline_option *option)
{
    static const char *const names[] = {
        [IN_SECONDS] = "ex", [IN_MILLISECONDS] = "px", [AT_SECONDS] = "exat", [AT_MILLISECONDS] = "pxat"};

    if (call_is(call, *at, word) && option->said != GIVEN) {
        option->said = SAID_WORD;
        return true;
    }
    for (enum deadline_form form = 0; form < COUNT_OF(names) && *at + 1 < call->count; form++) {
        if (call_is(call, *at, names[form]) &&
            (option->said == UNSAID || (option->said == GIVEN && option->form == form))) {
            *option = (struct deadline_option){GIVEN, form, ++*at};
            return true;
        }
    }
    return false;
}

static NEVER_INLINE enum status set_with_options(struct call *call)
{
    bool if_missing = false, if_present = false, gets = false;
    struct deadline_option option = {UNSAID};
    for (size_t i = 3; i < call->count; i++) {
        if (call_is(call, i, "nx") && !if_present)
            if_missing = true;
        else if (call_is(call, i, "xx") && !if_missing)
            if_present = true;
        else if (call_is(call, i, "get"))
            gets = true;
        else if (!parse_deadline_option(call, &i, "keepttl", &option))
            return STATUS_SYNTAX;
    }
    int64_t deadline_ms = option.said == SAID_WORD ? DEADLINE_KEEP : DEADLINE_NONE;
    if (option.said == GIVEN)
        TRY(call_deadline(call, option.index, option.form, true, &deadline_ms));

    struct key *key = call_key(call, 1);
    if (gets)
        TRY(reply_string(call, key));
    bool sets = !(if_missing || if_present) || (store_find(call->store, key) != TYPE_NONE) == if_present;
    if (sets)
        store_set(call->store, key, call->args[2], deadline_ms, EVENT_SET);
    return gets ? STATUS_OK : sets ? reply_ok(call->reply) : reply_null(call->reply);
}

static HOT_PATH enum status set(struct call *call)
{
    if (call->count > 3)
        return set_with_options(call);
    store_set(call->store, call_key(call, 1), call->args[2], DEADLINE_NONE, EVENT_SET);
    return reply_ok(call->reply);
}

static enum status setnx(struct call *call)
{
    struct key *key = call_key(call, 1);
    bool sets = store_find(call->store, key) == TYPE_NONE;
    if (sets)
        store_set(call->store, key, call->args[2], DEADLINE_NONE, EVENT_SET);
    return reply_integer(call->reply, sets);
}

static enum status set_expiring(struct call *call, enum deadline_form form)
{
    int64_t deadline_ms;
    TRY(call_deadline(call, 2, form, true, &deadline_ms));
    store_set(call->store, call_key(call, 1), call->args[3], deadline_ms, EVENT_SET);
    return reply_ok(call->reply);
}

static enum status setex(struct call *call)
{
    return set_expiring(call, IN_SECONDS);
}

static enum status psetex(struct call *call)
{
    return set_expiring(call, IN_MILLISECONDS);
}

static enum status getset(struct call *call)
{
    struct key *key = call_key(call, 1);
    TRY(reply_string(call, key));
    store_set(call->store, key, call->args[2], DEADLINE_NONE, EVENT_SET);
    return STATUS_OK;
}

static enum status getdel(struct call *call)
{
    struct key *key = call_key(call, 1);
    TRY(reply_string(call, key));
    store_delete(call->store, key);
    return STATUS_OK;
}

static enum status getex(struct call *call)
{
    struct deadline_option option = {UNSAID};
    for (size_t i = 2; i < call->count; i++) {
        if (!parse_deadline_option(call, &i, "persist", &option))
            return STATUS_SYNTAX;
    }
    struct key *key = call_key(call, 1);
    struct scalar value;
    enum status status = store_get(call->store, key, &value);
    if (status != STATUS_OK)
        return status == STATUS_NOT_FOUND ? reply_null(call->reply) : status;
    int64_t deadline_ms = DEADLINE_NONE;
    if (option.said == GIVEN)
        TRY(call_deadline(call, option.index, option.form, true, &deadline_ms));

    reply_scalar(call->reply, value);
    if (option.said == GIVEN || (option.said == SAID_WORD && store_deadline_ms(key) != DEADLINE_NONE))
        store_set_deadline(call->store, key, deadline_ms);
    return STATUS_OK;
}

static void set_pairs(struct call *call)
{
    for (size_t i = 1; i < call->count; i += 2)
        store_set(call->store, call_key(call, i), call->args[i + 1], DEADLINE_NONE, EVENT_SET);
}

static enum status mset(struct call *call)
{
    if (call->count % 2 == 0)
        return STATUS_WRONG_ARITY;
    set_pairs(call);
    return reply_ok(call->reply);
}

static enum status msetnx(struct call *call)
{
    if (call->count % 2 == 0)
        return STATUS_WRONG_ARITY;
    for (size_t i = 1; i < call->count; i += 2) {
        if (store_find(call->store, call_key(call, i)) != TYPE_NONE)
            return reply_integer(call->reply, 0);
    }
    set_pairs(call);
    return reply_integer(call->reply, 1);
}

static HOT_PATH enum status add(struct call *call, int64_t delta)
{
    int64_t sum;
    TRY(store_add(call->store, call_key(call, 1), delta, &sum));
    return reply_integer(call->reply, sum);
}

static enum status incr(struct call *call)
{
    return add(call, 1);
}

static enum status decr(struct call *call)
{
    return add(call, -1);
}

static enum status incrby(struct call *call)
{
    int64_t delta;
    TRY(call_integer(call, 2, &delta));
    return add(call, delta);
}

static enum status decrby(struct call *call)
{
    int64_t delta;
    TRY(call_integer(call, 2, &delta));
    if (delta == INT64_MIN)
        return reply_error(call->reply, "ERR decrement would overflow");
    return add(call, -delta);
}

static enum status incrbyfloat(struct call *call)
{
    struct key *key = call_key(call, 1);
    char room[LONG_DOUBLE_TEXT_SIZE];
    struct bytes text;
    TRY(store_find_text(call->store, key, room, &text));
    long double value = 0, delta;
    if ((key->type == TYPE_STRING && !bytes_to_long_double(text, &value)) ||
        !bytes_to_long_double(call->args[2], &delta))
        return STATUS_NOT_FLOAT;
    struct bytes sum;
    TRY(add_floats(value, delta, room, &sum));
    store_set(call->store, key, sum, DEADLINE_KEEP, EVENT_INCRBYFLOAT);
    return reply_bulk(call->reply, sum);
}

/* For a write: the length of the string, or 0 for a missing key. */
static enum status find_length(struct call *call, struct key *key, size_t *length)
{
    char room[INTEGER_TEXT_SIZE];
    struct bytes text;
    TRY(store_find_text(call->store, key, room, &text));
    *length = text.length;
    return STATUS_OK;
}

static enum status append(struct call *call)
{
    struct key *key = call_key(call, 1);
    size_t length;
    TRY(find_length(call, key, &length));
    TRY(store_set_range(call->store, key, length, call->args[2], EVENT_APPEND, &length));
    return reply_integer(call->reply, (int64_t)length);
}

static enum status setrange(struct call *call)
{
    int64_t offset;
    TRY(call_integer(call, 2, &offset));
    if (offset < 0)
        return reply_error(call->reply, "ERR offset is out of range");
    struct key *key = call_key(call, 1);
    size_t length;
    TRY(find_length(call, key, &length));
    if (call->args[3].length > 0)
        TRY(store_set_range(call->store, key, (uint64_t)offset, call->args[3], EVENT_SETRANGE, &length));
    return reply_integer(call->reply, (int64_t)length);
}

static enum status getrange(struct call *call)
{
    int64_t start, end;
    TRY(call_integer(call, 2, &start));
    TRY(call_integer(call, 3, &end));
    char room[INTEGER_TEXT_SIZE];
    struct bytes text;
    TRY(store_read_text(call->store, call_key(call, 1), room, &text));

    if ((start < 0 && start > end) || !string_clip_range(&start, &end, (int64_t)text.length))
        return reply_bulk(call->reply, BYTES(""));
    return reply_bulk(call->reply, bytes_slice(text, (size_t)start, (size_t)end + 1));
}

static enum status string_length(struct call *call)
{
    char room[INTEGER_TEXT_SIZE];
    struct bytes text;
    TRY(store_read_text(call->store, call_key(call, 1), room, &text));
    return reply_integer(call->reply, (int64_t)text.length);
}

static enum status lcs(struct call *call)
{
    char rooms[2][INTEGER_TEXT_SIZE];
    struct bytes a, b;
    if (store_read_text(call->store, call_key(call, 1), rooms[0], &a) != STATUS_OK ||
        store_read_text(call->store, call_key(call, 2), rooms[1], &b) != STATUS_OK)
        return reply_error(call->reply, "ERR The specified keys must contain string values");
    return lcs_answer(call, a, b);
}

static const struct command COMMANDS[] = {
    {"get", get, 2, COMMAND_READS_FAST, ONE_KEY, "key", "Reads a string."},
    {"mget", mget, -2, COMMAND_READS_FAST, ALL_KEYS, "key [key ...]", "Reads several strings."},
    {"set", set, -3, COMMAND_GROWS | COMMAND_BRIEF, ONE_KEY,
     "key value [NX|XX] [GET] [EX seconds|PX milliseconds|EXAT unix-seconds|PXAT unix-milliseconds|KEEPTTL]",
     "Stores a string in place of whatever the key holds."},
    {"setnx", setnx, 3, COMMAND_GROWS_FAST, ONE_KEY, "key value", "Stores a string if the key is missing."},
    {"setex", setex, 4, COMMAND_GROWS | COMMAND_BRIEF, ONE_KEY, "key seconds value",
     "Stores a string for some seconds."},
    {"psetex", psetex, 4, COMMAND_GROWS | COMMAND_BRIEF, ONE_KEY, "key milliseconds value",
     "Stores a string for some milliseconds."},
    {"getset", getset, 3, COMMAND_GROWS_FAST, ONE_KEY, "key value",
     "Stores a string, and tells the one before."},
    {"getdel", getdel, 2, COMMAND_WRITES_FAST, ONE_KEY, "key", "Reads a string and deletes it."},
    {"getex", getex, -2, COMMAND_WRITES_FAST, ONE_KEY,
     "key [EX seconds|PX milliseconds|EXAT unix-seconds|PXAT unix-milliseconds|PERSIST]",
     "Reads a string and changes its deadline."},
    {"mset",
     mset,
     -3,
     COMMAND_GROWS,
     {1, -1, 2},
     "key value [key value ...]",
     "Stores several strings at once."},
    {"msetnx",
     msetnx,
     -3,
     COMMAND_GROWS,
     {1, -1, 2},
     "key value [key value ...]",
     "Stores several strings if all the keys are missing."},
    {"incr", incr, 2, COMMAND_GROWS_FAST, ONE_KEY, "key", "Adds one to a counter."},
    {"decr", decr, 2, COMMAND_GROWS_FAST, ONE_KEY, "key", "Takes one from a counter."},
    {"incrby", incrby, 3, COMMAND_GROWS_FAST, ONE_KEY, "key increment", "Adds to a counter."},
    {"decrby", decrby, 3, COMMAND_GROWS_FAST, ONE_KEY, "key decrement", "Takes from a counter."},
    {"incrbyfloat", incrbyfloat, 3, COMMAND_GROWS_FAST, ONE_KEY, "key increment",
     "Adds to a decimal number."},
    {"append", append, 3, COMMAND_GROWS_FAST, ONE_KEY, "key value", "Adds to the end of a string."},
    {"setrange", setrange, 4, COMMAND_GROWS, ONE_KEY, "key offset value", "Overwrites part of a string."},
    {"getrange", getrange, 4, COMMAND_LISTS, ONE_KEY, "key start end", "Reads part of a string."},
    {"substr", getrange, 4, COMMAND_READS, ONE_KEY, "key start end", "The old name of GETRANGE."},
    {"strlen", string_length, 2, COMMAND_READS_FAST, ONE_KEY, "key", "Tells a string's length."},
    {"lcs", lcs, -3, COMMAND_READS, TWO_KEYS, "key1 key2 [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]",
     "Finds the longest subsequence that two strings share."},
    {0},
};

const struct command_family string_commands = {"string", "string", COMMANDS};
