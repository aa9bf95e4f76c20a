/* The commands that add, remove and list a stream's entries. */
#include "commands/families.h"
#include "commands/stream_call.h"

enum {
    /* Without LIMIT, a rough trim takes as many entries as this many sheaves may hold, within bounds. */
    TRIMMED_SHEAVES = 100,
    TRIMMED_ENTRIES_IF_UNSET = 10 * 1000,
    TRIMMED_ENTRIES_AT_MOST = 1000 * 1000,
};

struct trim_options {
    bool given, has_limit;
    struct trim_rule rule;
};

static enum status read_threshold(struct call *call, size_t *at, struct trim_options *options)
{
    if (options->given)
        return reply_error(call->reply,
                           "ERR syntax error, MAXLEN and MINID options at the same time are not compatible");
    options->given = true;
    bool by_length = call_is(call, (*at)++, "maxlen"), has_mark = *at + 1 < call->count;
    options->rule.whole_sheaves = has_mark && bytes_equal(call->args[*at], BYTES("~"));
    *at += options->rule.whole_sheaves || (has_mark && bytes_equal(call->args[*at], BYTES("=")));

    options->rule.max_length = UINT64_MAX;
    if (!by_length)
        return call_stream_id(call, *at, &options->rule.min_id);
    int64_t length;
    TRY(call_integer(call, *at, &length));
    options->rule.max_length = (uint64_t)length;
    return length >= 0 ? STATUS_OK : reply_error(call->reply, "ERR The MAXLEN argument must be >= 0.");
}

/* Leaves `at` on the option's last argument. STATUS_SYNTAX if there is none here. */
static enum status read_trim_option(struct call *call, size_t *at, struct trim_options *options)
{
    if (*at + 1 == call->count)
        return STATUS_SYNTAX;
    if (call_is(call, *at, "maxlen") || call_is(call, *at, "minid"))
        return read_threshold(call, at, options);
    if (!call_is(call, *at, "limit"))
        return STATUS_SYNTAX;
    int64_t limit;
    TRY(call_integer(call, ++*at, &limit));
    options->has_limit = true;
    options->rule.limit = (uint64_t)limit;
    return limit >= 0 ? STATUS_OK : reply_error(call->reply, "ERR The LIMIT argument must be >= 0.");
}

static enum status settle_trim(struct call *call, bool is_needed, struct trim_options *options)
{
    if (!options->given && options->rule.limit > 0)
        return reply_error(call->reply,
                           "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy");
    if (!options->given && is_needed)
        return reply_error(call->reply, "ERR syntax error, XTRIM must be called with a trimming strategy");
    /* A Redis that is being followed sends a rough trim as an exact one, but leaves its LIMIT in. */
    if (call->store->keeps_expired)
        options->rule.limit = 0;
    else if (options->has_limit && !options->rule.whole_sheaves)
        return reply_error(call->reply,
                           "ERR syntax error, LIMIT cannot be used without the special ~ option");
    if (options->rule.whole_sheaves && !options->has_limit) {
        uint64_t each = (uint64_t)call->store->settings->stream_node_max_entries;
        options->rule.limit = each ? MIN(each, TRIMMED_ENTRIES_AT_MOST / TRIMMED_SHEAVES) * TRIMMED_SHEAVES
                                   : TRIMMED_ENTRIES_IF_UNSET;
    }
    return STATUS_OK;
}

struct addition {
    enum {
        ID_BY_CLOCK,
        ID_BY_MS,
        ID_GIVEN
    } form;
    stream_id id;
    bool needs_key;
    struct trim_options trim;
    size_t first_field;
};

static enum status read_new_id(struct bytes text, struct addition *addition)
{
    bool is_open = text.length > 2 && memcmp(text.data + text.length - 2, "-*", 2) == 0;
    text.length -= is_open ? 2 : 0;
    addition->form = is_open ? ID_BY_MS : ID_GIVEN;
    if (!stream_id_parse(text, 0, &addition->id) || (is_open && memchr(text.data, '-', text.length)))
        return STATUS_BAD_STREAM_ID;
    return STATUS_OK;
}

static enum status read_addition(struct call *call, struct addition *addition)
{
    size_t at = 2;
    for (; at < call->count && !bytes_equal(call->args[at], BYTES("*")); at++) {
        enum status status = read_trim_option(call, &at, &addition->trim);
        if (status != STATUS_SYNTAX) {
            TRY(status);
        } else if (call_is(call, at, "nomkstream")) {
            addition->needs_key = true;
        } else {
            TRY(read_new_id(call->args[at], addition));
            break;
        }
    }
    TRY(settle_trim(call, false, &addition->trim));
    addition->first_field = at + 1;
    if (at + 3 > call->count || (call->count - at) % 2 == 0)
        return STATUS_WRONG_ARITY;
    if (addition->form == ID_GIVEN && addition->id == 0)
        return reply_error(call->reply, "ERR The ID specified in XADD must be greater than 0-0");
    return STATUS_OK;
}

static enum status choose_id(struct call *call, stream_id last_id, struct addition *addition)
{
    if (last_id == STREAM_ID_MAX)
        return reply_error(call->reply,
                           "ERR The stream has exhausted the last possible ID, unable to add more items");
    if (addition->form == ID_BY_CLOCK)
        addition->id = MAX(stream_id_of((uint64_t)call->store->now_ms, 0), last_id + 1);
    else if (addition->form == ID_BY_MS && stream_id_ms(addition->id) == stream_id_ms(last_id + 1))
        addition->id = last_id + 1;
    if (addition->id <= last_id)
        return reply_error(
            call->reply, "ERR The ID specified in XADD is equal or smaller than the target stream top item");
    return STATUS_OK;
}

static HOT_PATH enum status xadd(struct call *call)
{
    struct addition addition = {0};
    TRY(read_addition(call, &addition));
    struct key *key = call_key(call, 1);
    const struct stream *stream;
    TRY(store_find_stream(call->store, key, &stream));
    if (!stream && addition.needs_key)
        return reply_null(call->reply);
    TRY(choose_id(call, stream ? stream->last_id : 0, &addition));
    const struct bytes *pairs = call->args + addition.first_field;
    size_t count = call->count - addition.first_field;
    if (!entries_can_hold(pairs, count))
        return reply_error(call->reply, "ERR Elements are too large to be stored");

    store_stream_add(call->store, key, addition.id, pairs, count);
    if (addition.trim.given)
        store_stream_trim(call->store, key, &addition.trim.rule);
    return reply_stream_id(call->reply, addition.id);
}

static enum status xtrim(struct call *call)
{
    struct trim_options options = {0};
    for (size_t at = 2; at < call->count; at++)
        TRY(read_trim_option(call, &at, &options));
    TRY(settle_trim(call, true, &options));
    struct key *key = call_key(call, 1);
    const struct stream *stream;
    TRY(store_find_stream(call->store, key, &stream));
    return reply_integer(call->reply,
                         stream ? (int64_t)store_stream_trim(call->store, key, &options.rule) : 0);
}

static enum status xdel(struct call *call)
{
    struct key *key = call_key(call, 1);
    const struct stream *stream;
    TRY(store_find_stream(call->store, key, &stream));
    if (!stream)
        return reply_integer(call->reply, 0);
    TRY(call_check_stream_ids(call, 2));
    return reply_integer(call->reply,
                         (int64_t)store_stream_delete(call->store, key, call->args + 2, call->count - 2));
}

static enum status xlen(struct call *call)
{
    const struct stream *stream;
    TRY(store_read_stream(call->store, call_key(call, 1), &stream));
    return reply_integer(call->reply, stream ? (int64_t)stream->entries.length : 0);
}

static enum status range(struct call *call, bool backward)
{
    struct entry_range range = {.most = UINT64_MAX, .backward = backward};
    TRY(call_range_start(call, backward ? 3 : 2, &range.first));
    TRY(call_range_end(call, backward ? 2 : 3, &range.last));
    for (size_t at = 4; at < call->count; at += 2) {
        if (at + 1 == call->count || !call_is(call, at, "count"))
            return STATUS_SYNTAX;
        int64_t count;
        TRY(call_integer(call, at + 1, &count));
        range.most = (uint64_t)MAX(count, 0);
    }
    const struct stream *stream;
    TRY(store_read_stream(call->store, call_key(call, 1), &stream));
    if (!stream)
        return reply_array(call->reply, 0);
    if (range.most == 0)
        return reply_null_array(call->reply);
    reply_stream_range(call->reply, stream, range);
    return STATUS_OK;
}

static enum status xrange(struct call *call)
{
    return range(call, false);
}

static enum status xrevrange(struct call *call)
{
    return range(call, true);
}

/* What XSETID is to set. Of the last two, -1 and 0 leave things as they are. */
struct new_ids {
    stream_id last_id;
    int64_t entries_added;
    stream_id max_deleted_id;
};

static enum status read_id_option(struct call *call, size_t at, struct new_ids *ids)
{
    if (at + 1 < call->count && call_is(call, at, "entriesadded")) {
        TRY(call_integer(call, at + 1, &ids->entries_added));
        return ids->entries_added >= 0 ? STATUS_OK
                                       : reply_error(call->reply, "ERR entries_added must be positive");
    }
    if (at + 1 == call->count || !call_is(call, at, "maxdeletedid"))
        return STATUS_SYNTAX;
    TRY(call_stream_id(call, at + 1, &ids->max_deleted_id));
    if (ids->last_id < ids->max_deleted_id)
        return reply_error(
            call->reply, "ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id");
    return STATUS_OK;
}

static enum status xsetid(struct call *call)
{
    struct new_ids ids = {.entries_added = -1};
    TRY(call_stream_id(call, 2, &ids.last_id));
    for (size_t at = 3; at < call->count; at += 2)
        TRY(read_id_option(call, at, &ids));
    struct key *key = call_key(call, 1);
    const struct stream *stream;
    TRY(store_find_stream(call->store, key, &stream));
    if (!stream)
        return STATUS_NOT_FOUND;

    if (ids.last_id < stream->max_deleted_id)
        return reply_error(call->reply,
                           "ERR The ID specified in XSETID is smaller than current max_deleted_entry_id");
    if (ids.last_id < entries_last_id(&stream->entries))
        return reply_error(call->reply,
                           "ERR The ID specified in XSETID is smaller than the target stream top item");
    if ((uint64_t)ids.entries_added < stream->entries.length)
        return reply_error(
            call->reply,
            "ERR The entries_added specified in XSETID is smaller than the target stream length");
    store_stream_set_ids(call->store, key, ids.last_id,
                         ids.entries_added < 0 ? stream->entries_added : (uint64_t)ids.entries_added,
                         ids.max_deleted_id ? ids.max_deleted_id : stream->max_deleted_id);
    return reply_ok(call->reply);
}

#define TRIMMING "MAXLEN|MINID [=|~] threshold [LIMIT count]"

static const struct command COMMANDS[] = {
    {"xadd", xadd, -5, COMMAND_GROWS_FAST, ONE_KEY,
     "key [NOMKSTREAM] [" TRIMMING "] *|id field value [field value ...]", "Appends an entry to a stream."},
    {"xtrim", xtrim, -4, COMMAND_WRITE, ONE_KEY, "key " TRIMMING, "Removes the oldest entries."},
    {"xdel", xdel, -3, COMMAND_WRITES_FAST, ONE_KEY, "key id [id ...]", "Removes entries by their ids."},
    {"xlen", xlen, 2, COMMAND_READS_FAST, ONE_KEY, "key", "Counts the entries."},
    {"xrange", xrange, -4, COMMAND_LISTS, KEY_AND_MEMBER(2), "key start end [COUNT count]",
     "Reads a range of entries."},
    {"xrevrange", xrevrange, -4, COMMAND_LISTS, KEY_AND_MEMBER(2), "key end start [COUNT count]",
     "Reads a range of entries, the newest first."},
    {"xsetid", xsetid, -3, COMMAND_GROWS_FAST, ONE_KEY,
     "key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]",
     "Sets the id after which new entries come."},
    {0},
};

const struct command_family stream_commands = {"stream", "stream", COMMANDS};
