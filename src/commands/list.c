#include "store/list.h"
#include "commands/blocking.h"
#include "commands/families.h"

struct span {
    uint64_t first, count;
};

/* The members from `start` to `stop`, both included, where negative indexes count from the right. */
static struct span span_between(int64_t start, int64_t stop, uint64_t length)
{
    int64_t end = (int64_t)length;
    start = start < 0 ? MAX(start + end, 0) : start;
    stop = stop < 0 ? stop + end : MIN(stop, end - 1);
    return start > stop ? (struct span){0} : (struct span){(uint64_t)start, (uint64_t)(stop - start) + 1};
}

static struct span span_at_end(const struct key *key, enum list_end end, uint64_t most)
{
    uint64_t length = store_list_length(key), count = MIN(most, length);
    return (struct span){end == LIST_LEFT ? 0 : length - count, count};
}

/* False if the list has no such member. */
static bool resolve_index(const struct key *key, int64_t given, uint64_t *index)
{
    *index = (uint64_t)given + (given < 0 ? store_list_length(key) : 0);
    return *index < store_list_length(key);
}

static enum status read_end(const struct call *call, size_t index, enum list_end *end)
{
    *end = call_is(call, index, "left") ? LIST_LEFT : LIST_RIGHT;
    return *end == LIST_LEFT || call_is(call, index, "right") ? STATUS_OK : STATUS_SYNTAX;
}

/* Text that is no integer gets the same complaint as one that is too small. */
static enum status read_count(struct call *call, size_t index, int64_t least, const char *complaint,
                              uint64_t *count)
{
    int64_t value = 0;
    bool valid = call_integer(call, index, &value) == STATUS_OK && value >= least;
    *count = (uint64_t)value;
    return valid ? STATUS_OK : reply_error(call->reply, "ERR %s", complaint);
}

/* In the order in which they lie as seen from one end, without a heading. */
static HOT_PATH enum status reply_members(struct call *call, const struct key *key, struct span span,
                                          enum list_end from)
{
    struct scalar members[STORE_STEP_MEMBERS];
    for (uint64_t done = 0; done < span.count;) {
        size_t count = MIN(span.count - done, STORE_STEP_MEMBERS);
        store_list_read(key, span.first + (from == LIST_LEFT ? done : span.count - done - count), count,
                        members);
        for (size_t i = 0; i < count; i++)
            reply_scalar(call->reply, members[from == LIST_LEFT ? i : count - 1 - i]);
        done += count;
    }
    return STATUS_OK;
}

static ALWAYS_INLINE enum status push(struct call *call, enum list_end end, bool creates)
{
    struct key *key = call_key(call, 1);
    TRY(store_find_list(call->store, key));
    if (creates || key->type != TYPE_NONE)
        store_list_push(call->store, key, end, call->args + 2, call->count - 2);
    return reply_integer(call->reply, (int64_t)store_list_length(key));
}

static enum status lpush(struct call *call)
{
    return push(call, LIST_LEFT, true);
}

static enum status rpush(struct call *call)
{
    return push(call, LIST_RIGHT, true);
}

static enum status lpushx(struct call *call)
{
    return push(call, LIST_LEFT, false);
}

static enum status rpushx(struct call *call)
{
    return push(call, LIST_RIGHT, false);
}

/* Pops from a list that exists, and replies with the members, in an array if asked. */
static enum status take(struct call *call, struct key *key, enum list_end end, uint64_t most, bool in_array)
{
    struct span span = span_at_end(key, end, most);
    if (in_array)
        reply_array(call->reply, span.count);
    reply_members(call, key, span, end);
    if (span.count > 0)
        store_list_pop(call->store, key, end, span.count);
    return STATUS_OK;
}

static enum status pop(struct call *call, enum list_end end)
{
    if (call->count > 3)
        return STATUS_WRONG_ARITY;
    uint64_t most = 1;
    bool counted = call->count == 3;
    if (counted)
        TRY(read_count(call, 2, 0, "value is out of range, must be positive", &most));
    struct key *key = call_key(call, 1);
    TRY(store_find_list(call->store, key));
    if (key->type == TYPE_NONE)
        return counted ? reply_null_array(call->reply) : reply_null(call->reply);
    return take(call, key, end, most, counted);
}

static enum status lpop(struct call *call)
{
    return pop(call, LIST_LEFT);
}

static enum status rpop(struct call *call)
{
    return pop(call, LIST_RIGHT);
}

/* A pop from the first of several lists that exists. */
struct pop_request {
    struct key_range keys;
    enum list_end end;
    uint64_t most;
    bool in_array;
};

/* STATUS_NOT_FOUND if none does. */
static enum status pop_first(struct call *call, const struct pop_request *request)
{
    for (size_t i = 0; i < request->keys.count; i++) {
        struct key *key = call_key(call, request->keys.first + i);
        TRY(store_find_list(call->store, key));
        if (key->type != TYPE_NONE) {
            reply_array(call->reply, 2);
            reply_bulk(call->reply, key->name);
            return take(call, key, request->end, request->most, request->in_array);
        }
    }
    return STATUS_NOT_FOUND;
}

static enum status pop_first_or_wait(struct call *call, const struct pop_request *request, size_t timeout_at)
{
    int64_t timeout_ms;
    TRY(call_timeout(call, timeout_at, &timeout_ms));
    enum status status = pop_first(call, request);
    if (status != STATUS_NOT_FOUND)
        return status;
    TRY(call_block(call, request->keys, TYPE_LIST, timeout_ms));
    return reply_null_array(call->reply);
}

static enum status blpop(struct call *call)
{
    return pop_first_or_wait(call, &(struct pop_request){{1, call->count - 2, 1}, LIST_LEFT, 1},
                             call->count - 1);
}

static enum status brpop(struct call *call)
{
    return pop_first_or_wait(call, &(struct pop_request){{1, call->count - 2, 1}, LIST_RIGHT, 1},
                             call->count - 1);
}

/* The arguments of LMPOP, from the number of keys on. */
static enum status read_pop_request(struct call *call, size_t index, struct pop_request *request)
{
    struct pop_options options;
    TRY(call_pop_options(call, index, (const char *const[]){"left", "right"}, &options));
    *request = (struct pop_request){options.keys, .end = options.at_second_end ? LIST_RIGHT : LIST_LEFT,
                                    .most = options.most, .in_array = true};
    return STATUS_OK;
}

static enum status lmpop(struct call *call)
{
    struct pop_request request;
    TRY(read_pop_request(call, 1, &request));
    enum status status = pop_first(call, &request);
    return status == STATUS_NOT_FOUND ? reply_null_array(call->reply) : status;
}

static enum status blmpop(struct call *call)
{
    struct pop_request request;
    TRY(read_pop_request(call, 2, &request));
    return pop_first_or_wait(call, &request, 1);
}

/* STATUS_NOT_FOUND if the source does not exist. */
static enum status move_member(struct call *call, enum list_end from, enum list_end to)
{
    struct key *source = call_key(call, 1), *destination = call_key(call, 2);
    TRY(store_expect(store_find(call->store, source), TYPE_LIST));
    TRY(store_find_list(call->store, destination));
    /* If the destination has just expired, the source may have moved. */
    TRY(store_find_list(call->store, source));
    struct span span = span_at_end(source, from, 1);

    /* The push may move the list that the member lies in, but not its copy in the reply. So that copy is made
     * whatever limit there is on replies. */
    struct scalar member;
    char room[INTEGER_TEXT_SIZE];
    store_list_read(source, span.first, 1, &member);
    size_t length = scalar_bytes(member, room).length;
    buffer_reserve(&call->reply->buffer, length + (size_t)4 * INTEGER_TEXT_SIZE);
    reply_scalar(call->reply, member);
    size_t end = reply_length(call->reply) - strlen("\r\n");
    struct bytes text = bytes_slice(buffer_bytes(&call->reply->buffer), end - length, end);
    store_list_move(call->store, source, from, destination, to, text);
    return STATUS_OK;
}

static enum status move(struct call *call, enum list_end from, enum list_end to)
{
    enum status status = move_member(call, from, to);
    return status == STATUS_NOT_FOUND ? reply_null(call->reply) : status;
}

static enum status move_or_wait(struct call *call, enum list_end from, enum list_end to)
{
    int64_t timeout_ms;
    TRY(call_timeout(call, call->count - 1, &timeout_ms));
    enum status status = move_member(call, from, to);
    if (status != STATUS_NOT_FOUND)
        return status;
    TRY(call_block(call, (struct key_range){1, 1, 1}, TYPE_LIST, timeout_ms));
    return reply_null(call->reply);
}

static enum status lmove(struct call *call)
{
    enum list_end from, to;
    TRY(read_end(call, 3, &from));
    TRY(read_end(call, 4, &to));
    return move(call, from, to);
}

static enum status blmove(struct call *call)
{
    enum list_end from, to;
    TRY(read_end(call, 3, &from));
    TRY(read_end(call, 4, &to));
    return move_or_wait(call, from, to);
}

static enum status rpoplpush(struct call *call)
{
    return move(call, LIST_RIGHT, LIST_LEFT);
}

static enum status brpoplpush(struct call *call)
{
    return move_or_wait(call, LIST_RIGHT, LIST_LEFT);
}

static enum status llen(struct call *call)
{
    struct key *key = call_key(call, 1);
    TRY(store_read_list(call->store, key));
    return reply_integer(call->reply, (int64_t)store_list_length(key));
}

static enum status lindex(struct call *call)
{
    struct key *key = call_key(call, 1);
    TRY(store_read_list(call->store, key));
    int64_t given = 0;
    if (key->type != TYPE_NONE)
        TRY(call_integer(call, 2, &given));
    uint64_t index;
    return resolve_index(key, given, &index) ? reply_members(call, key, (struct span){index, 1}, LIST_LEFT)
                                             : reply_null(call->reply);
}

static enum status lrange(struct call *call)
{
    int64_t start, stop;
    TRY(call_integer(call, 2, &start));
    TRY(call_integer(call, 3, &stop));
    struct key *key = call_key(call, 1);
    TRY(store_read_list(call->store, key));
    struct span span = span_between(start, stop, store_list_length(key));
    reply_array(call->reply, span.count);
    return reply_members(call, key, span, LIST_LEFT);
}

static enum status ltrim(struct call *call)
{
    int64_t start, stop;
    TRY(call_integer(call, 2, &start));
    TRY(call_integer(call, 3, &stop));
    struct key *key = call_key(call, 1);
    TRY(store_find_list(call->store, key));
    struct span span = span_between(start, stop, store_list_length(key));
    if (key->type != TYPE_NONE)
        store_list_trim(call->store, key, span.first, span.count);
    return reply_ok(call->reply);
}

static enum status lset(struct call *call)
{
    struct key *key = call_key(call, 1);
    TRY(store_expect(store_find(call->store, key), TYPE_LIST));
    int64_t given;
    TRY(call_integer(call, 2, &given));
    uint64_t index;
    if (!resolve_index(key, given, &index))
        return reply_error(call->reply, "ERR index out of range");
    store_list_set(call->store, key, index, call->args[3]);
    return reply_ok(call->reply);
}

static enum status linsert(struct call *call)
{
    bool after = call_is(call, 2, "after");
    if (!after && !call_is(call, 2, "before"))
        return STATUS_SYNTAX;
    struct key *key = call_key(call, 1);
    TRY(store_find_list(call->store, key));
    uint64_t index;
    if (!store_list_search(key, &(struct list_search){call->args[3], LIST_LEFT, UINT64_MAX}, &index))
        return reply_integer(call->reply, key->type == TYPE_NONE ? 0 : -1);
    store_list_insert(call->store, key, index + after, call->args[4]);
    return reply_integer(call->reply, (int64_t)store_list_length(key));
}

static enum status lrem(struct call *call)
{
    int64_t count;
    TRY(call_integer_between(call, 2, -INT64_MAX, INT64_MAX, &count));
    struct key *key = call_key(call, 1);
    TRY(store_find_list(call->store, key));
    uint64_t most = count == 0 ? UINT64_MAX : (uint64_t)(count < 0 ? -count : count);
    uint64_t removed =
        store_list_remove(call->store, key, count < 0 ? LIST_RIGHT : LIST_LEFT, most, call->args[3]);
    return reply_integer(call->reply, (int64_t)removed);
}

/* For `most` and `limit`, zero means all. */
struct position_options {
    int64_t rank;
    bool counted;
    uint64_t most, limit;
};

static enum status read_position_option(struct call *call, size_t index, struct position_options *options)
{
    if (index + 1 == call->count)
        return STATUS_SYNTAX;
    if (call_is(call, index, "count")) {
        options->counted = true;
        return read_count(call, index + 1, 0, "COUNT can't be negative", &options->most);
    }
    if (call_is(call, index, "maxlen"))
        return read_count(call, index + 1, 0, "MAXLEN can't be negative", &options->limit);
    if (!call_is(call, index, "rank"))
        return STATUS_SYNTAX;
    TRY(call_integer_between(call, index + 1, -INT64_MAX, INT64_MAX, &options->rank));
    if (options->rank == 0)
        return reply_error(call->reply,
                           "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second "
                           "... or use negative to start from the end of the list");
    return STATUS_OK;
}

static enum status lpos(struct call *call)
{
    struct position_options options = {.rank = 1, .most = 1};
    for (size_t i = 3; i < call->count; i += 2)
        TRY(read_position_option(call, i, &options));
    struct key *key = call_key(call, 1);
    TRY(store_read_list(call->store, key));

    struct list_search search = {call->args[2], options.rank < 0 ? LIST_RIGHT : LIST_LEFT,
                                 options.limit ? options.limit : UINT64_MAX};
    int64_t skipped = (options.rank < 0 ? -options.rank : options.rank) - 1;
    size_t start = reply_length(call->reply), found = 0;
    for (uint64_t index;
         (!options.most || found < options.most) && store_list_search(key, &search, &index);) {
        if (skipped-- <= 0) {
            reply_integer(call->reply, (int64_t)index);
            found++;
        }
    }
    if (options.counted)
        return reply_heading_at(call->reply, start, reply_array, found);
    return found ? STATUS_OK : reply_null(call->reply);
}

static const struct command COMMANDS[] = {
    {"lpush", lpush, -3, COMMAND_GROWS_FAST, ONE_KEY, "key element [element ...]",
     "Adds to the left end of a list."},
    {"rpush", rpush, -3, COMMAND_GROWS_FAST, ONE_KEY, "key element [element ...]",
     "Adds to the right end of a list."},
    {"lpushx", lpushx, -3, COMMAND_GROWS_FAST, ONE_KEY, "key element [element ...]",
     "Adds to the left end, if the list exists."},
    {"rpushx", rpushx, -3, COMMAND_GROWS_FAST, ONE_KEY, "key element [element ...]",
     "Adds to the right end, if the list exists."},
    {"lpop", lpop, -2, COMMAND_WRITES_FAST, ONE_KEY, "key [count]", "Takes from the left end."},
    {"rpop", rpop, -2, COMMAND_WRITES_FAST, ONE_KEY, "key [count]", "Takes from the right end."},
    {"lmpop",
     lmpop,
     -4,
     COMMAND_WRITE,
     {.count_at = 1},
     "numkeys key [key ...] LEFT|RIGHT [COUNT count]",
     "Takes from the first of several lists that exists."},
    {"lmove", lmove, 5, COMMAND_GROWS, TWO_KEYS, "source destination LEFT|RIGHT LEFT|RIGHT",
     "Moves an element from an end of one list to an end of another."},
    {"rpoplpush", rpoplpush, 3, COMMAND_GROWS, TWO_KEYS, "source destination",
     "The old form of LMOVE with RIGHT LEFT."},
    {"blpop",
     blpop,
     -3,
     COMMAND_WRITE | COMMAND_BLOCKING,
     {1, -2, 1},
     "key [key ...] timeout",
     "Takes from the left end of the first list that exists, or waits for one."},
    {"brpop",
     brpop,
     -3,
     COMMAND_WRITE | COMMAND_BLOCKING,
     {1, -2, 1},
     "key [key ...] timeout",
     "Takes from the right end of the first list that exists, or waits for one."},
    {"blmpop",
     blmpop,
     -5,
     COMMAND_WRITE | COMMAND_BLOCKING,
     {.count_at = 2},
     "timeout numkeys key [key ...] LEFT|RIGHT [COUNT count]",
     "As LMPOP, but waits for a list."},
    {"blmove", blmove, 6, COMMAND_GROWS | COMMAND_BLOCKING, TWO_KEYS,
     "source destination LEFT|RIGHT LEFT|RIGHT timeout", "As LMOVE, but waits for the source."},
    {"brpoplpush", brpoplpush, 4, COMMAND_GROWS | COMMAND_BLOCKING, TWO_KEYS, "source destination timeout",
     "The old form of BLMOVE with RIGHT LEFT."},
    {"llen", llen, 2, COMMAND_READS_FAST, ONE_KEY, "key", "Counts the elements."},
    {"lindex", lindex, 3, COMMAND_LISTS, ONE_KEY, "key index", "Reads the element at an index."},
    {"lrange", lrange, 4, COMMAND_LISTS, ONE_KEY, "key start stop", "Reads a range of elements."},
    {"lpos", lpos, -3, COMMAND_READS, ONE_KEY, "key element [RANK rank] [COUNT num-matches] [MAXLEN len]",
     "Finds where an element is."},
    {"lset", lset, 4, COMMAND_GROWS, ONE_KEY, "key index element", "Replaces the element at an index."},
    {"linsert", linsert, 5, COMMAND_GROWS, ONE_KEY, "key BEFORE|AFTER pivot element",
     "Adds an element beside another."},
    {"lrem", lrem, 4, COMMAND_WRITE, ONE_KEY, "key count element", "Removes elements that equal one."},
    {"ltrim", ltrim, 4, COMMAND_WRITE, ONE_KEY, "key start stop", "Keeps only a range of elements."},
    {0},
};

const struct command_family list_commands = {"list", "list", COMMANDS};
