/* XREAD and XREADGROUP. One that waits is run again whenever one of its keys changes, and so must change
 * nothing for as long as it finds nothing. */
#include "commands/blocking.h"
#include "commands/families.h"
#include "commands/stream_call.h"

struct read_request {
    bool in_group, blocks, no_ack;
    int64_t timeout_ms;
    uint64_t most;
    struct bytes group, consumer; /* NULL data until they are given */
    struct key_range keys;        /* their ids follow them */
};

static enum status refuse_outside_group(struct call *call, const char *option)
{
    return reply_error(
        call->reply, "ERR The %s option is only supported by XREADGROUP. You called XREAD instead.", option);
}

/* Leaves `at` on the option's last argument. */
static enum status read_option(struct call *call, size_t *at, struct read_request *request)
{
    size_t following = call->count - *at - 1;
    if (following >= 1 && call_is(call, *at, "block")) {
        if (call->in_script)
            return reply_error(call->reply, "ERR %.*s command is not allowed with BLOCK option from scripts",
                               SHOWN(call->args[0]));
        request->blocks = true;
        return call_timeout_ms(call, ++*at, &request->timeout_ms);
    }
    if (following >= 1 && call_is(call, *at, "count")) {
        int64_t count;
        TRY(call_integer(call, ++*at, &count));
        request->most = count > 0 ? (uint64_t)count : UINT64_MAX;
        return STATUS_OK;
    }
    if (following >= 2 && call_is(call, *at, "group")) {
        request->group = call->args[++*at];
        request->consumer = call->args[++*at];
        return request->in_group ? STATUS_OK : refuse_outside_group(call, "GROUP");
    }
    if (!call_is(call, *at, "noack"))
        return STATUS_SYNTAX;
    request->no_ack = true;
    return request->in_group ? STATUS_OK : refuse_outside_group(call, "NOACK");
}

static enum status read_request(struct call *call, struct read_request *request)
{
    size_t at = 1;
    for (; at + 1 >= call->count || !call_is(call, at, "streams"); at++)
        TRY(at < call->count ? read_option(call, &at, request) : STATUS_SYNTAX);
    if ((call->count - at - 1) % 2 != 0)
        return reply_error(call->reply,
                           "ERR Unbalanced '%s' list of streams: for each stream key an ID or '%c' must be "
                           "specified.",
                           call->known->stats->name, request->in_group ? '>' : '$');
    if (request->in_group && !request->group.data)
        return reply_error(call->reply, "ERR Missing GROUP option for XREADGROUP");
    request->keys = (struct key_range){at + 1, (call->count - at - 1) / 2, 1};
    return STATUS_OK;
}

static bool id_is(const struct call *call, size_t index, char mark)
{
    return call->args[index].length == 1 && call->args[index].data[0] == mark;
}

/* In RESP2 each stream is a pair in an array, and in RESP3 a pair in a map. */
static void reply_stream_name(struct reply *reply, struct bytes name)
{
    if (!reply->resp3)
        reply_array(reply, 2);
    reply_bulk(reply, name);
}

/* Waits with each "$" replaced by the id that it stands for now. */
static enum status wait_from_here(struct call *call, const struct read_request *request)
{
    const struct bytes *given = call->args;
    struct bytes *args =
        memory_allocate(call->count * sizeof *args + request->keys.count * STREAM_ID_TEXT_SIZE);
    char *room = (char *)(args + call->count);
    memcpy(args, given, call->count * sizeof *args);
    for (size_t i = 0; i < request->keys.count; i++, room += STREAM_ID_TEXT_SIZE) {
        size_t key_at = request->keys.first + i, id_at = key_at + request->keys.count;
        const struct stream *stream;
        if (id_is(call, id_at, '$') &&
            store_find_stream(call->store, call_key(call, key_at), &stream) == STATUS_OK)
            args[id_at] = stream_id_text(room, stream ? stream->last_id : 0);
    }
    call->args = args;
    enum status status = call_block(call, request->keys, TYPE_STREAM, request->timeout_ms);
    call->args = given;
    memory_free(args);
    return status;
}

/* For when `served` streams have been written from `start` on. */
static enum status finish(struct call *call, const struct read_request *request, size_t start, size_t served)
{
    if (served > 0)
        return reply_heading_at(call->reply, start, call->reply->resp3 ? reply_map : reply_array, served);
    if (request->blocks)
        TRY(call->client->blocked ? call_block(call, request->keys, TYPE_STREAM, request->timeout_ms)
                                  : wait_from_here(call, request));
    return reply_null_array(call->reply);
}

static enum status find_place(struct call *call, size_t key_at, size_t id_at, const struct stream **stream,
                              stream_id *after)
{
    struct key *key = call_key(call, key_at);
    /* One that waits goes on waiting while the key has another type. */
    if (call->client->blocked)
        *stream = store_find(call->store, key) == TYPE_STREAM ? stream_of(dict_entry(key->slot)) : NULL;
    else
        TRY(store_read_stream(call->store, key, stream));
    if (id_is(call, id_at, '>'))
        return reply_error(call->reply,
                           "ERR The > ID can be specified only when calling XREADGROUP using the "
                           "GROUP <group> <consumer> option.");
    *after = STREAM_ID_MAX;
    return id_is(call, id_at, '$') ? STATUS_OK : call_stream_id(call, id_at, after);
}

static enum status xread(struct call *call)
{
    struct read_request request = {.most = UINT64_MAX};
    TRY(read_request(call, &request));
    size_t start = reply_length(call->reply), served = 0, end = request.keys.first + request.keys.count;
    const struct stream *stream;
    stream_id after = 0;
    for (size_t at = request.keys.first; request.keys.count > 1 && at < end; at++)
        TRY(find_place(call, at, at + request.keys.count, &stream, &after));
    for (size_t at = request.keys.first; at < end; at++) {
        TRY(find_place(call, at, at + request.keys.count, &stream, &after));
        if (stream && after < entries_last_id(&stream->entries)) {
            reply_stream_name(call->reply, call->args[at]);
            reply_stream_range(call->reply, stream,
                               (struct entry_range){after + 1, STREAM_ID_MAX, request.most});
            served++;
        }
    }
    return finish(call, &request, start, served);
}

/* One of the streams of an XREADGROUP. */
struct source {
    const struct stream *stream;
    struct membership member;
    stream_id after; /* for the consumer's pending entries; STREAM_ID_MAX for new ones */
};

static enum status find_source(struct call *call, const struct read_request *request, size_t key_at,
                               struct source *source)
{
    TRY(call_find_group(call, key_at, request->group, &source->stream, &source->member));
    if (!source->member.group)
        return reply_error(
            call->reply,
            "NOGROUP No such key '%.*s' or consumer group '%.*s' in XREADGROUP with GROUP option",
            NAME_SHOWN(call->args[key_at]), NAME_SHOWN(request->group));
    size_t id_at = key_at + request->keys.count;
    if (id_is(call, id_at, '$'))
        return reply_error(call->reply,
                           "ERR The $ ID is meaningless in the context of XREADGROUP: you want to read the "
                           "history of this consumer by specifying a proper ID, or use the > ID to get new "
                           "messages. The $ ID would just return an empty result set.");
    source->after = STREAM_ID_MAX;
    return id_is(call, id_at, '>') ? STATUS_OK : call_stream_id(call, id_at, &source->after);
}

static void deliver_again(struct call *call, const struct source *source, uint64_t most)
{
    const struct membership *member = &source->member;
    size_t start = reply_length(call->reply), count = 0;
    const struct pending *pending;
    for (stream_id id = source->after;
         count < most && (pending = group_pending_after(member->group, member->consumer, id)); count++) {
        id = pending->id;
        struct stream_entry entry;
        if (entries_find(&source->stream->entries, id, &entry)) {
            reply_stream_entry(call->reply, entry);
            store_assign_pending(member, id, call->store->now_ms, one_more_delivery(pending));
        } else {
            reply_array(call->reply, 2);
            reply_stream_id(call->reply, id);
            reply_null_array(call->reply);
        }
    }
    reply_heading_at(call->reply, start, reply_array, count);
}

/* Returns whether it has replied. */
static bool serve_source(struct call *call, const struct read_request *request, struct source *source)
{
    stream_id last_id = source->member.group->last_id;
    bool has_reply = source->after != STREAM_ID_MAX || last_id < entries_last_id(&source->stream->entries);
    if (has_reply || !call->client->blocked)
        store_greet_consumer(&source->member, request->consumer);
    if (!has_reply)
        return false;

    reply_stream_name(call->reply, source->member.key->name);
    if (source->after != STREAM_ID_MAX) {
        deliver_again(call, source, request->most);
    } else {
        struct entry_range range = {last_id + 1, STREAM_ID_MAX, request->most};
        store_deliver(&source->member, reply_stream_range(call->reply, source->stream, range),
                      !request->no_ack);
    }
    return true;
}

static enum status xreadgroup(struct call *call)
{
    struct read_request request = {.in_group = true, .most = UINT64_MAX};
    TRY(read_request(call, &request));
    size_t start = reply_length(call->reply), served = 0, end = request.keys.first + request.keys.count;
    struct source source;
    /* All are checked before any is changed. */
    for (size_t at = request.keys.first; request.keys.count > 1 && at < end; at++)
        TRY(find_source(call, &request, at, &source));
    for (size_t at = request.keys.first; at < end; at++) {
        TRY(find_source(call, &request, at, &source));
        served += serve_source(call, &request, &source);
    }
    return finish(call, &request, start, served);
}

#define STREAMS "STREAMS key [key ...] id [id ...]"

static const struct command COMMANDS[] = {
    {"xread",
     xread,
     -4,
     COMMAND_READONLY | COMMAND_BLOCKING,
     {.keyword = KEYWORD_STREAMS, .keyword_from = 1},
     "[COUNT count] [BLOCK milliseconds] " STREAMS,
     "Reads the entries after an id, or waits for some."},
    {"xreadgroup",
     xreadgroup,
     -7,
     COMMAND_WRITE | COMMAND_BLOCKING,
     {.keyword = KEYWORD_STREAMS, .keyword_from = 4},
     "GROUP group consumer [COUNT count] [BLOCK milliseconds] [NOACK] " STREAMS,
     "Gives a consumer its group's next entries, or its own pending ones."},
    {0},
};

const struct command_family stream_read_commands = {"stream", "stream", COMMANDS};
