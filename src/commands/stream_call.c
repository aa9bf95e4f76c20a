#include "commands/stream_call.h"

static enum status parse_id(struct bytes text, uint64_t default_sequence, stream_id *id)
{
    return stream_id_parse(text, default_sequence, id) ? STATUS_OK : STATUS_BAD_STREAM_ID;
}

enum status call_stream_id(struct call *call, size_t index, stream_id *id)
{
    return parse_id(call->args[index], 0, id);
}

enum status call_check_stream_ids(struct call *call, size_t first)
{
    for (size_t i = first; i < call->count; i++)
        TRY(call_stream_id(call, i, &(stream_id){0}));
    return STATUS_OK;
}

static enum status read_bound(struct call *call, size_t index, bool is_end, stream_id *id)
{
    struct bytes text = call->args[index];
    if (text.length == 1 && (text.data[0] == '-' || text.data[0] == '+')) {
        *id = text.data[0] == '-' ? 0 : STREAM_ID_MAX;
        return STATUS_OK;
    }
    bool is_left_out = text.length > 1 && text.data[0] == '(';
    TRY(parse_id(bytes_slice(text, is_left_out, text.length), is_end ? UINT64_MAX : 0, id));
    if (is_left_out && *id == (is_end ? 0 : STREAM_ID_MAX))
        return reply_error(call->reply, "ERR invalid %s ID for the interval", is_end ? "end" : "start");
    *id = is_end ? *id - is_left_out : *id + is_left_out;
    return STATUS_OK;
}

enum status call_range_start(struct call *call, size_t index, stream_id *id)
{
    return read_bound(call, index, false, id);
}

enum status call_range_end(struct call *call, size_t index, stream_id *id)
{
    return read_bound(call, index, true, id);
}

enum status call_find_group(struct call *call, size_t key_index, struct bytes name,
                            const struct stream **stream, struct membership *member)
{
    *member = (struct membership){call->store, call_key(call, key_index)};
    bool writes = call->known->command.flags & COMMAND_WRITE;
    TRY((writes ? store_find_stream : store_read_stream)(call->store, member->key, stream));
    member->group = *stream ? lineup_find(&(*stream)->groups, name) : NULL;
    return STATUS_OK;
}

enum status call_refuse_missing_group(struct call *call)
{
    return reply_error(call->reply, "NOGROUP No such consumer group '%.*s' for key name '%.*s'",
                       NAME_SHOWN(call->args[3]), NAME_SHOWN(call->args[2]));
}

enum status reply_stream_id(struct reply *reply, stream_id id)
{
    char room[STREAM_ID_TEXT_SIZE];
    return reply_bulk(reply, stream_id_text(room, id));
}

enum status reply_stream_entry(struct reply *reply, struct stream_entry entry)
{
    reply_raw(reply, BYTES("*2\r\n"));
    reply_stream_id(reply, entry.id);
    reply_array(reply, 2 * entry.fields);
    for (size_t i = 0; i < entry.fields; i++) {
        reply_bulk(reply, stream_entry_take_name(&entry));
        reply_scalar(reply, stream_entry_take_value(&entry));
    }
    return STATUS_OK;
}

HOT_PATH uint64_t reply_stream_range(struct reply *reply, const struct stream *stream,
                                     struct entry_range range)
{
    size_t start = reply_length(reply);
    uint64_t count = 0;
    struct entry_reader reader;
    entry_reader_start(&reader, &stream->entries, range.first, range.last, range.backward);
    for (struct stream_entry entry; count < range.most && entry_reader_next(&reader, &entry); count++)
        reply_stream_entry(reply, entry);
    reply_heading_at(reply, start, reply_array, count);
    return count;
}
