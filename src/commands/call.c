#include "commands/call.h"

#include <inttypes.h>
#include <math.h>

/* Resolves the key together with those that follow it, which the handler will want next. */
NEVER_INLINE struct key *call_resolve_key(struct call *call, size_t index)
{
    const struct command *command = &call->known->command;
    struct key_range range = command_counted_keys(command, call->args, call->count);
    if (range.count == 0 || index < range.first)
        range = key_spec_range(command->keys, call->count);
    size_t end = range.first + range.count * range.step;
    size_t count = index >= range.first && index < end ? (end - index + range.step - 1) / range.step : 1;

    call->ready_range = (struct key_range){index, MIN(count, CALL_KEY_CHUNK), range.step};
    call->ready_keys = call->chunks[call->chunk_turn ^= 1];
    for (size_t i = 0; i < call->ready_range.count; i++)
        store_resolve(call->store, call->client->database, call->args[index + i * range.step],
                      &call->ready_keys[i]);
    if (count > 1)
        store_prefetch(call->ready_keys, call->ready_range.count);
    return call->ready_keys;
}

enum status call_integer_between(struct call *call, size_t index, int64_t least, int64_t most, int64_t *value)
{
    TRY(call_integer(call, index, value));
    if (*value < least || *value > most)
        return reply_error(call->reply,
                           "ERR value is out of range, value must between %" PRId64 " and %" PRId64, least,
                           most);
    return STATUS_OK;
}

enum status call_database(struct call *call, size_t index, unsigned *database)
{
    int64_t value;
    TRY(call_integer_between(call, index, INT32_MIN, INT32_MAX, &value));
    *database = (unsigned)value;
    char name[COMMAND_NAME_SIZE];
    if (value != 0 && call->instance->routes.clustered)
        return reply_error(call->reply, "ERR %s is not allowed in cluster mode",
                           command_shouted(call->known->command.name, name));
    return *database < call->store->database_count ? STATUS_OK : STATUS_BAD_DATABASE;
}

enum status call_sample_count(struct call *call, size_t index, bool with_values, int64_t *count)
{
    /* With repeats the reply is as long as was asked for, whatever the key holds. */
    const int64_t most_repeats = 10 * 1000 * 1000;
    TRY(call_integer_between(call, index, -INT64_MAX, INT64_MAX, count));
    if (*count < -most_repeats || (with_values && *count > INT64_MAX / 2))
        return STATUS_OUT_OF_RANGE;
    return STATUS_OK;
}

enum status call_pop_options(struct call *call, size_t first, const char *const ends[2],
                             struct pop_options *options)
{
    int64_t keys, most = 1;
    *options = (struct pop_options){0};
    if (!bytes_to_i64(call->args[first], &keys) || keys < 1)
        return reply_error(call->reply, "ERR numkeys should be greater than 0");
    size_t at = first + 1 + (size_t)keys;
    if (at >= call->count || !(call_is(call, at, ends[0]) || call_is(call, at, ends[1])))
        return STATUS_SYNTAX;
    bool has_count = at + 2 < call->count && call_is(call, at + 1, "count");
    if (has_count && (!bytes_to_i64(call->args[at + 2], &most) || most < 1))
        return reply_error(call->reply, "ERR count should be greater than 0");
    *options = (struct pop_options){{first + 1, (size_t)keys, 1}, call_is(call, at, ends[1]), (uint64_t)most};
    return call->count == at + (has_count ? 3 : 1) ? STATUS_OK : STATUS_SYNTAX;
}

enum status call_scan_cursor(struct call *call, size_t index, struct scan_options *options)
{
    *options = (struct scan_options){.count = 10};
    struct bytes text = call->args[index];
    bool has_plus = text.length > 0 && text.data[0] == '+';
    int64_t signed_cursor;
    if (bytes_to_i64(text, &signed_cursor))
        options->cursor = (uint64_t)signed_cursor;
    else if (text.length > 0 && !digits_to_u64(bytes_slice(text, has_plus, text.length), &options->cursor))
        return STATUS_BAD_CURSOR;
    return STATUS_OK;
}

enum status call_scan_options(struct call *call, size_t first, bool takes_type, struct scan_options *options)
{
    for (size_t i = first; i < call->count; i += 2) {
        if (i + 1 == call->count)
            return STATUS_SYNTAX;
        if (call_is(call, i, "count")) {
            int64_t count;
            TRY(call_integer(call, i + 1, &count));
            if (count < 1)
                return STATUS_SYNTAX;
            options->count = (size_t)count;
        } else if (call_is(call, i, "match")) {
            options->pattern = call_is(call, i + 1, "*") ? (struct bytes){0} : call->args[i + 1];
        } else if (takes_type && call_is(call, i, "type")) {
            options->type = call->args[i + 1];
        } else {
            return STATUS_SYNTAX;
        }
    }
    return STATUS_OK;
}

enum status reply_report(struct reply *reply, struct buffer *text)
{
    reply_verbatim(reply, buffer_bytes(text));
    buffer_free(text);
    return STATUS_OK;
}

void reply_scan_cursor(struct reply *reply, uint64_t cursor)
{
    char room[INTEGER_TEXT_SIZE];
    reply_array(reply, 2);
    reply_bulk(reply, (struct bytes){room, (size_t)(format_u64(room, cursor) - room)});
}

enum status reply_scan_heading_at(struct reply *reply, size_t start, uint64_t cursor, size_t count)
{
    size_t end = reply_length(reply);
    reply_scan_cursor(reply, cursor);
    reply_array(reply, count);
    reply_move_back(reply, start, end);
    return STATUS_OK;
}

enum status add_floats(long double value, long double delta, char room[LONG_DOUBLE_TEXT_SIZE],
                       struct bytes *sum)
{
    if (!isfinite(value + delta))
        return STATUS_NOT_FINITE;
    *sum = (struct bytes){room, (size_t)(format_long_double(room, value + delta) - room)};
    return STATUS_OK;
}
