/* The commands that manage consumer groups and their pending entries. */
#include "commands/families.h"
#include "commands/stream_call.h"

enum {
    AUTOCLAIM_DEFAULT_COUNT = 100,
    /* For each entry that it is asked for, XAUTOCLAIM looks at no more than this many. */
    AUTOCLAIM_LOOKS = 10,
};

struct group_options {
    bool makes_stream;
    int64_t entries_read;
};

static enum status read_group_options(struct call *call, bool creates, struct group_options *options)
{
    *options = (struct group_options){.entries_read = ENTRIES_READ_UNKNOWN};
    for (size_t at = 5; at < call->count; at++) {
        if (creates && call_is(call, at, "mkstream")) {
            options->makes_stream = true;
            continue;
        }
        if (at + 1 == call->count || !call_is(call, at, "entriesread"))
            return STATUS_BAD_SUBCOMMAND;
        TRY(call_integer(call, ++at, &options->entries_read));
        if (options->entries_read < ENTRIES_READ_UNKNOWN)
            return reply_error(call->reply, "ERR value for ENTRIESREAD must be positive or -1");
    }
    return STATUS_OK;
}

enum need {
    NEEDS_NOTHING,
    NEEDS_KEY,
    NEEDS_GROUP,
};

static enum status find_for_xgroup(struct call *call, enum need need, const struct stream **stream,
                                   struct membership *member)
{
    TRY(call_find_group(call, 2, call->args[3], stream, member));
    if (!*stream && need >= NEEDS_KEY)
        return reply_error(
            call->reply, "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may "
                         "want to use the MKSTREAM option to create an empty stream automatically.");
    return member->group || need < NEEDS_GROUP ? STATUS_OK : call_refuse_missing_group(call);
}

static enum status xgroup_create(struct call *call)
{
    struct group_options options;
    TRY(read_group_options(call, true, &options));
    const struct stream *stream;
    struct membership member;
    TRY(find_for_xgroup(call, options.makes_stream ? NEEDS_NOTHING : NEEDS_KEY, &stream, &member));
    if (call->count > 8)
        return STATUS_BAD_SUBCOMMAND;
    stream_id id = stream ? stream->last_id : 0;
    if (!call_is(call, 4, "$"))
        TRY(call_stream_id(call, 4, &id));
    if (member.group)
        return reply_error(call->reply, "BUSYGROUP Consumer Group name already exists");
    store_stream_set_group(call->store, member.key, call->args[3], id, options.entries_read,
                           EVENT_XGROUP_CREATE);
    return reply_ok(call->reply);
}

static enum status xgroup_setid(struct call *call)
{
    struct group_options options;
    TRY(read_group_options(call, false, &options));
    const struct stream *stream;
    struct membership member;
    TRY(find_for_xgroup(call, NEEDS_GROUP, &stream, &member));
    if (call->count > 7)
        return STATUS_BAD_SUBCOMMAND;
    stream_id id = stream->last_id;
    if (call_is(call, 4, "-") || call_is(call, 4, "+"))
        TRY(call_range_start(call, 4, &id));
    else if (!call_is(call, 4, "$"))
        TRY(call_stream_id(call, 4, &id));
    store_stream_set_group(call->store, member.key, call->args[3], id, options.entries_read,
                           EVENT_XGROUP_SETID);
    return reply_ok(call->reply);
}

static enum status xgroup_destroy(struct call *call)
{
    struct membership member;
    TRY(find_for_xgroup(call, NEEDS_KEY, &(const struct stream *){0}, &member));
    if (!member.group)
        return reply_integer(call->reply, 0);
    store_remove_group(&member);
    return reply_integer(call->reply, 1);
}

static enum status xgroup_createconsumer(struct call *call)
{
    struct membership member;
    TRY(find_for_xgroup(call, NEEDS_GROUP, &(const struct stream *){0}, &member));
    if (lineup_find(&member.group->consumers, call->args[4]))
        return reply_integer(call->reply, 0);
    store_greet_consumer(&member, call->args[4]);
    return reply_integer(call->reply, 1);
}

static enum status xgroup_delconsumer(struct call *call)
{
    struct membership member;
    TRY(find_for_xgroup(call, NEEDS_GROUP, &(const struct stream *){0}, &member));
    member.consumer = lineup_find(&member.group->consumers, call->args[4]);
    reply_integer(call->reply, member.consumer ? (int64_t)member.consumer->pending_count : 0);
    if (member.consumer)
        store_remove_consumer(&member);
    return STATUS_OK;
}

static enum status xack(struct call *call)
{
    struct membership member;
    TRY(call_find_group(call, 1, call->args[2], &(const struct stream *){0}, &member));
    if (!member.group)
        return reply_integer(call->reply, 0);
    TRY(call_check_stream_ids(call, 3));
    return reply_integer(call->reply, (int64_t)store_acknowledge(&member, call->args + 3, call->count - 3));
}

/* For the commands whose first two arguments name a key and a group that must exist. */
static enum status find_group(struct call *call, const struct stream **stream, struct membership *member)
{
    TRY(call_find_group(call, 1, call->args[2], stream, member));
    if (!member->group)
        return reply_error(call->reply, "NOGROUP No such key '%.*s' or consumer group '%.*s'",
                           NAME_SHOWN(call->args[1]), NAME_SHOWN(call->args[2]));
    return STATUS_OK;
}

static enum status summarize_pending(struct call *call)
{
    struct membership member;
    TRY(find_group(call, &(const struct stream *){0}, &member));
    const struct stream_group *group = member.group;
    struct reply *reply = call->reply;
    reply_array(reply, 4);
    reply_integer(reply, (int64_t)group->pending_count);
    if (group->pending_count == 0) {
        reply_null(reply);
        reply_null(reply);
        return reply_null_array(reply);
    }
    reply_stream_id(reply, group_pending_from(group, NULL, 0)->id);
    reply_stream_id(reply, group_last_pending(group)->id);
    size_t start = reply_length(reply), busy = 0;
    for (size_t i = 0; i < group->consumers.count; i++) {
        const struct consumer *consumer = group_consumer_at(group, i);
        if (consumer->pending_count > 0) {
            reply_array(reply, 2);
            reply_bulk(reply, consumer->listed.name);
            reply_bulk_integer(reply, (int64_t)consumer->pending_count);
            busy++;
        }
    }
    return reply_heading_at(reply, start, reply_array, busy);
}

static enum status xpending(struct call *call)
{
    if (call->count == 3)
        return summarize_pending(call);
    if (call->count < 6 || call->count > 9)
        return STATUS_SYNTAX;
    int64_t min_idle_ms = 0, most;
    size_t at = call_is(call, 3, "idle") ? 5 : 3;
    if (at == 5)
        TRY(call_integer(call, 4, &min_idle_ms));
    if (at + 3 > call->count)
        return STATUS_SYNTAX;
    stream_id first, last;
    TRY(call_integer(call, at + 2, &most));
    TRY(call_range_start(call, at, &first));
    TRY(call_range_end(call, at + 1, &last));
    struct membership member;
    TRY(find_group(call, &(const struct stream *){0}, &member));
    const struct stream_group *group = member.group;
    const struct consumer *only = NULL;
    if (at + 3 < call->count && !(only = lineup_find(&group->consumers, call->args[at + 3])))
        return reply_array(call->reply, 0);

    size_t start = reply_length(call->reply);
    int64_t count = 0;
    for (const struct pending *pending = group_pending_from(group, only, first);
         pending && pending->id <= last && count < most;
         pending = group_pending_after(group, only, pending->id)) {
        int64_t idle_ms = call_ms_since(call, pending->delivered_ms);
        if (idle_ms < min_idle_ms)
            continue;
        reply_array(call->reply, 4);
        reply_stream_id(call->reply, pending->id);
        reply_bulk(call->reply, group_owner_of(group, pending)->listed.name);
        reply_integer(call->reply, idle_ms);
        reply_integer(call->reply, pending->deliveries);
        count++;
    }
    return reply_heading_at(call->reply, start, reply_array, (size_t)count);
}

struct claim {
    const struct stream *stream;
    struct membership member;
    int64_t min_idle_ms;
    int64_t delivered_ms;
    int64_t deliveries; /* negative to count on */
    bool forces, only_ids;
    stream_id last_id;
};

enum claim_outcome {
    CLAIM_PASSED_OVER,
    CLAIM_MADE,
    CLAIM_OF_DELETED, /* and so no longer pending */
};

/* Replies with what it claims. */
static enum claim_outcome claim_entry(struct call *call, const struct claim *claim, stream_id id)
{
    const struct pending *pending = group_find_pending(claim->member.group, id);
    struct stream_entry entry;
    if (!entries_find(&claim->stream->entries, id, &entry)) {
        char room[STREAM_ID_TEXT_SIZE];
        store_acknowledge(&claim->member, (struct bytes[]){stream_id_text(room, id)}, 1);
        return CLAIM_OF_DELETED;
    }
    if (pending ? call_ms_since(call, pending->delivered_ms) < claim->min_idle_ms : !claim->forces)
        return CLAIM_PASSED_OVER;

    const struct pending *before = pending ? pending : &(struct pending){.deliveries = 1};
    int64_t deliveries = claim->only_ids ? before->deliveries : one_more_delivery(before);
    store_assign_pending(&claim->member, id, claim->delivered_ms,
                         claim->deliveries >= 0 ? claim->deliveries : deliveries);
    store_note_active(&claim->member);
    if (claim->only_ids)
        reply_stream_id(call->reply, id);
    else
        reply_stream_entry(call->reply, entry);
    return CLAIM_MADE;
}

static enum status read_number(struct call *call, size_t at, const char *what, const char *command,
                               int64_t *number)
{
    if (!bytes_to_i64(call->args[at], number))
        return reply_error(call->reply, "ERR Invalid %s argument for %s", what, command);
    return STATUS_OK;
}

/* Leaves `at` on the option's last argument. */
static enum status read_claim_option(struct call *call, size_t *at, struct claim *claim)
{
    bool has_value = *at + 1 < call->count;
    if (call_is(call, *at, "force")) {
        claim->forces = true;
    } else if (call_is(call, *at, "justid")) {
        claim->only_ids = true;
    } else if (has_value && call_is(call, *at, "idle")) {
        int64_t idle_ms;
        TRY(read_number(call, ++*at, "IDLE option", "XCLAIM", &idle_ms));
        claim->delivered_ms = call->store->now_ms - MAX(idle_ms, 0);
    } else if (has_value && call_is(call, *at, "time")) {
        return read_number(call, ++*at, "TIME option", "XCLAIM", &claim->delivered_ms);
    } else if (has_value && call_is(call, *at, "retrycount")) {
        return read_number(call, ++*at, "RETRYCOUNT option", "XCLAIM", &claim->deliveries);
    } else if (has_value && call_is(call, *at, "lastid")) {
        return call_stream_id(call, ++*at, &claim->last_id);
    } else {
        return reply_error(call->reply, "ERR Unrecognized XCLAIM option '%.*s'", NAME_SHOWN(call->args[*at]));
    }
    return STATUS_OK;
}

static enum status xclaim(struct call *call)
{
    int64_t now_ms = call->store->now_ms;
    struct claim claim = {.delivered_ms = now_ms, .deliveries = -1};
    TRY(find_group(call, &claim.stream, &claim.member));
    TRY(read_number(call, 4, "min-idle-time", "XCLAIM", &claim.min_idle_ms));
    size_t ids_end = 5;
    stream_id id;
    while (ids_end < call->count && call_stream_id(call, ids_end, &id) == STATUS_OK)
        ids_end++;
    for (size_t at = ids_end; at < call->count; at++)
        TRY(read_claim_option(call, &at, &claim));
    if (claim.delivered_ms < 0 || claim.delivered_ms > now_ms)
        claim.delivered_ms = now_ms;

    if (claim.last_id > claim.member.group->last_id)
        store_stream_set_group(call->store, claim.member.key, call->args[2], claim.last_id,
                               claim.member.group->entries_read, EVENT_NONE);
    store_greet_consumer(&claim.member, call->args[3]);
    size_t start = reply_length(call->reply), claimed = 0;
    for (size_t at = 5; at < ids_end && call_stream_id(call, at, &id) == STATUS_OK; at++)
        claimed += claim_entry(call, &claim, id) == CLAIM_MADE;
    return reply_heading_at(call->reply, start, reply_array, claimed);
}

static enum status read_autoclaim_options(struct call *call, struct claim *claim, int64_t *most)
{
    for (size_t at = 6; at < call->count; at++) {
        if (at + 1 < call->count && call_is(call, at, "count")) {
            if (!bytes_to_i64(call->args[++at], most) || *most < 1 ||
                *most > INT64_MAX / (int64_t)sizeof(stream_id))
                return reply_error(call->reply, "ERR COUNT must be > 0");
        } else if (call_is(call, at, "justid")) {
            claim->only_ids = true;
        } else {
            return STATUS_SYNTAX;
        }
    }
    return STATUS_OK;
}

static enum status xautoclaim(struct call *call)
{
    struct claim claim = {.delivered_ms = call->store->now_ms, .deliveries = -1};
    int64_t most = AUTOCLAIM_DEFAULT_COUNT;
    stream_id id;
    TRY(read_number(call, 4, "min-idle-time", "XAUTOCLAIM", &claim.min_idle_ms));
    TRY(call_range_start(call, 5, &id));
    TRY(read_autoclaim_options(call, &claim, &most));
    TRY(find_group(call, &claim.stream, &claim.member));
    store_greet_consumer(&claim.member, call->args[3]);

    struct reply *reply = call->reply;
    size_t start = reply_length(reply), claimed = 0;
    VECTOR(stream_id) deleted = {0};
    const struct pending *next = group_pending_from(claim.member.group, NULL, id);
    for (int64_t looks = most * AUTOCLAIM_LOOKS; next && looks > 0 && claimed + deleted.count < (size_t)most;
         looks--, next = group_pending_after(claim.member.group, NULL, id)) {
        id = next->id;
        enum claim_outcome outcome = claim_entry(call, &claim, id);
        claimed += outcome == CLAIM_MADE;
        if (outcome == CLAIM_OF_DELETED)
            VECTOR_PUSH(&deleted, id);
    }

    size_t end = reply_length(reply);
    reply_array(reply, 3);
    reply_stream_id(reply, next ? next->id : 0);
    reply_array(reply, claimed);
    reply_move_back(reply, start, end);
    reply_array(reply, deleted.count);
    for (size_t i = 0; i < deleted.count; i++)
        reply_stream_id(reply, deleted.items[i]);
    VECTOR_FREE(&deleted);
    return STATUS_OK;
}

static const struct command XGROUP_SUBCOMMANDS[] = {
    {"create", xgroup_create, -5, COMMAND_GROWS, SUBCOMMAND_KEY,
     "key group id|$ [MKSTREAM] [ENTRIESREAD entries-read]", "Creates a group that reads on after an id."},
    {"setid", xgroup_setid, -5, COMMAND_WRITE, SUBCOMMAND_KEY, "key group id|$ [ENTRIESREAD entries-read]",
     "Sets the id after which a group reads on."},
    {"destroy", xgroup_destroy, 4, COMMAND_WRITE, SUBCOMMAND_KEY, "key group", "Removes a group."},
    {"createconsumer", xgroup_createconsumer, 5, COMMAND_GROWS, SUBCOMMAND_KEY, "key group consumer",
     "Adds a consumer to a group."},
    {"delconsumer", xgroup_delconsumer, 5, COMMAND_WRITE, SUBCOMMAND_KEY, "key group consumer",
     "Removes a consumer, and forgets its pending entries."},
    {0},
};

static const struct command COMMANDS[] = {
    {"xgroup", NULL, -2, 0, NO_KEYS, "subcommand ...", "Manages the consumer groups of streams.",
     XGROUP_SUBCOMMANDS},
    {"xack", xack, -4, COMMAND_WRITES_FAST, ONE_KEY, "key group id [id ...]",
     "Marks pending entries as dealt with."},
    {"xpending", xpending, -3, COMMAND_READS, ONE_KEY,
     "key group [[IDLE min-idle-time] start end count [consumer]]",
     "Lists the entries that were delivered but not acknowledged."},
    {"xclaim", xclaim, -6, COMMAND_WRITES_FAST, ONE_KEY,
     "key group consumer min-idle-time id [id ...] [IDLE ms] [TIME unix-time-milliseconds] [RETRYCOUNT "
     "count] "
     "[FORCE] [JUSTID] [LASTID lastid]",
     "Gives pending entries to another consumer."},
    {"xautoclaim", xautoclaim, -6, COMMAND_WRITES_FAST, ONE_KEY,
     "key group consumer min-idle-time start [COUNT count] [JUSTID]",
     "Gives a consumer the next entries that have been pending for long."},
    {0},
};

const struct command_family stream_group_commands = {"stream", "stream", COMMANDS};
