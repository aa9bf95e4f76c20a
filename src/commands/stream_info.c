/* XINFO. */
#include "commands/families.h"
#include "commands/stream_call.h"

enum {
    FULL_DEFAULT_COUNT = 10
};

static void reply_named_id(struct reply *reply, const char *name, stream_id id)
{
    reply_text(reply, name);
    reply_stream_id(reply, id);
}

static void reply_name(struct reply *reply, const struct listed *listed)
{
    reply_text(reply, "name");
    reply_bulk(reply, listed->name);
}

/* Three pairs. */
static void reply_progress(struct reply *reply, const struct stream *stream, const struct stream_group *group)
{
    reply_named_id(reply, "last-delivered-id", group->last_id);
    reply_text(reply, "entries-read");
    if (group->entries_read == ENTRIES_READ_UNKNOWN)
        reply_null(reply);
    else
        reply_integer(reply, group->entries_read);

    int64_t read = stream_trusted_count(stream, group->entries_read, group->last_id);
    if (read == ENTRIES_READ_UNKNOWN || stream->entries_added == 0)
        read = stream_entries_through(stream, group->last_id);
    reply_text(reply, "lag");
    if (read == ENTRIES_READ_UNKNOWN)
        reply_null(reply);
    else
        reply_integer(reply, (int64_t)(stream->entries_added - (uint64_t)read));
}

/* Two pairs: about the consumer's pending entries, or if that is NULL the group's. */
static void reply_pending(struct reply *reply, const struct stream_group *group,
                          const struct consumer *consumer, uint64_t most)
{
    uint64_t count = consumer ? consumer->pending_count : group->pending_count;
    reply_named_integer(reply, "pel-count", (int64_t)count);
    reply_text(reply, "pending");
    reply_array(reply, MIN(count, most));
    for (const struct pending *pending = group_pending_from(group, consumer, 0); pending && most-- > 0;
         pending = group_pending_after(group, consumer, pending->id)) {
        reply_array(reply, consumer ? 3 : 4);
        reply_stream_id(reply, pending->id);
        if (!consumer)
            reply_bulk(reply, group_owner_of(group, pending)->listed.name);
        reply_integer(reply, pending->delivered_ms);
        reply_integer(reply, pending->deliveries);
    }
}

static void reply_whole_group(struct reply *reply, const struct stream *stream,
                              const struct stream_group *group, uint64_t most)
{
    reply_map(reply, 7);
    reply_name(reply, &group->listed);
    reply_progress(reply, stream, group);
    reply_pending(reply, group, NULL, most);
    reply_text(reply, "consumers");
    reply_array(reply, group->consumers.count);
    for (size_t i = 0; i < group->consumers.count; i++) {
        const struct consumer *consumer = group_consumer_at(group, i);
        reply_map(reply, 5);
        reply_name(reply, &consumer->listed);
        reply_named_integer(reply, "seen-time", consumer->seen_ms);
        reply_named_integer(reply, "active-time", consumer->active_ms);
        reply_pending(reply, group, consumer, most);
    }
}

/* Seven pairs. Sheaves stand in for the nodes of Redis's tree. */
static void reply_overview(struct reply *reply, const struct stream *stream)
{
    reply_named_integer(reply, "length", (int64_t)stream->entries.length);
    reply_named_integer(reply, "radix-tree-keys", (int64_t)stream->entries.rack.count);
    reply_named_integer(reply, "radix-tree-nodes", (int64_t)stream->entries.rack.count + 1);
    reply_named_id(reply, "last-generated-id", stream->last_id);
    reply_named_id(reply, "max-deleted-entry-id", stream->max_deleted_id);
    reply_named_integer(reply, "entries-added", (int64_t)stream->entries_added);
    reply_named_id(reply, "recorded-first-entry-id", entries_first_id(&stream->entries));
}

static void reply_named_entry(struct reply *reply, const char *name, const struct stream *stream,
                              stream_id id)
{
    struct stream_entry entry;
    reply_text(reply, name);
    if (entries_find(&stream->entries, id, &entry))
        reply_stream_entry(reply, entry);
    else
        reply_null(reply);
}

static enum status find_stream(struct call *call, const struct stream **stream)
{
    TRY(store_read_stream(call->store, call_key(call, 2), stream));
    return *stream ? STATUS_OK : STATUS_NOT_FOUND;
}

static enum status xinfo_stream(struct call *call)
{
    struct reply *reply = call->reply;
    const struct stream *stream;
    TRY(find_stream(call, &stream));
    if (call->count == 3) {
        reply_map(reply, 10);
        reply_overview(reply, stream);
        reply_named_integer(reply, "groups", stream->groups.count);
        reply_named_entry(reply, "first-entry", stream, entries_first_id(&stream->entries));
        reply_named_entry(reply, "last-entry", stream, entries_last_id(&stream->entries));
        return STATUS_OK;
    }

    int64_t count = FULL_DEFAULT_COUNT;
    if (!call_is(call, 3, "full") || (call->count != 4 && (call->count != 6 || !call_is(call, 4, "count"))))
        return STATUS_BAD_SUBCOMMAND;
    if (call->count == 6)
        TRY(call_integer(call, 5, &count));
    uint64_t most = count < 0 ? FULL_DEFAULT_COUNT : count == 0 ? UINT64_MAX : (uint64_t)count;
    reply_map(reply, 9);
    reply_overview(reply, stream);
    reply_text(reply, "entries");
    reply_stream_range(reply, stream, (struct entry_range){0, STREAM_ID_MAX, most});
    reply_text(reply, "groups");
    reply_array(reply, stream->groups.count);
    for (size_t i = 0; i < stream->groups.count; i++)
        reply_whole_group(reply, stream, stream_group_at(stream, i), most);
    return STATUS_OK;
}

static enum status xinfo_groups(struct call *call)
{
    const struct stream *stream;
    TRY(find_stream(call, &stream));
    reply_array(call->reply, stream->groups.count);
    for (size_t i = 0; i < stream->groups.count; i++) {
        const struct stream_group *group = stream_group_at(stream, i);
        reply_map(call->reply, 6);
        reply_name(call->reply, &group->listed);
        reply_named_integer(call->reply, "consumers", group->consumers.count);
        reply_named_integer(call->reply, "pending", (int64_t)group->pending_count);
        reply_progress(call->reply, stream, group);
    }
    return STATUS_OK;
}

static enum status xinfo_consumers(struct call *call)
{
    const struct stream *stream;
    TRY(find_stream(call, &stream));
    const struct stream_group *group = lineup_find(&stream->groups, call->args[3]);
    if (!group)
        return call_refuse_missing_group(call);
    reply_array(call->reply, group->consumers.count);
    for (size_t i = 0; i < group->consumers.count; i++) {
        const struct consumer *consumer = group_consumer_at(group, i);
        reply_map(call->reply, 4);
        reply_name(call->reply, &consumer->listed);
        reply_named_integer(call->reply, "pending", (int64_t)consumer->pending_count);
        reply_named_integer(call->reply, "idle", call_ms_since(call, consumer->seen_ms));
        reply_named_integer(call->reply, "inactive",
                            consumer->active_ms == NEVER_ACTIVE ? NEVER_ACTIVE
                                                                : call_ms_since(call, consumer->active_ms));
    }
    return STATUS_OK;
}

static const struct command XINFO_SUBCOMMANDS[] = {
    {"stream", xinfo_stream, -3, COMMAND_READS, SUBCOMMAND_KEY, "key [FULL [COUNT count]]",
     "Describes a stream."},
    {"groups", xinfo_groups, 3, COMMAND_READS, SUBCOMMAND_KEY, "key", "Lists a stream's consumer groups."},
    {"consumers", xinfo_consumers, 4, COMMAND_READS, SUBCOMMAND_KEY, "key group",
     "Lists a group's consumers."},
    {0},
};

static const struct command COMMANDS[] = {
    {"xinfo", NULL, -2, 0, NO_KEYS, "subcommand ...", "Describes streams and their groups.",
     XINFO_SUBCOMMANDS},
    {0},
};

const struct command_family stream_info_commands = {"stream", "stream", COMMANDS};
