/* One command being run: what a handler is given, and helpers for reading its arguments. */
#pragma once

#include "commands/instance.h"

enum {
    CALL_KEY_CHUNK = 32
};

struct call {
    const struct bytes *args; /* the command's name first */
    size_t count;
    struct store *store;
    struct reply *reply;
    struct client *client;
    const struct known_command *known; /* NULL if the command is unknown */
    struct instance *instance;
    const struct registry *registry;
    bool may_wait; /* whether it may return STATUS_NOT_YET; not inside EXEC or a script */
    bool in_script;
    bool is_queued; /* EXEC runs it */

    /* The keys that were resolved ahead, and room for others. */
    struct key_range ready_range;
    struct key *ready_keys;
    unsigned chunk_turn;
    struct key chunks[2][CALL_KEY_CHUNK];
};

struct key *call_resolve_key(struct call *call, size_t index);

/* The key that an argument names, in the client's database. The two that were last asked for are valid. */
static ALWAYS_INLINE struct key *call_key(struct call *call, size_t index)
{
    size_t rank = (index - call->ready_range.first) >> (call->ready_range.step - 1);
    if (LIKELY(rank < call->ready_range.count))
        return &call->ready_keys[rank];
    return call_resolve_key(call, index);
}

static inline bool call_is(const struct call *call, size_t index, const char *word)
{
    return bytes_is(call->args[index], word);
}

MUST_USE static inline enum status call_integer(const struct call *call, size_t index, int64_t *value)
{
    return bytes_to_i64(call->args[index], value) ? STATUS_OK : STATUS_NOT_INTEGER;
}

/* The same within bounds, with Redis's error for a value outside them. */
MUST_USE enum status call_integer_between(struct call *call, size_t index, int64_t least, int64_t most,
                                          int64_t *value);

/* The number of a database that exists. */
MUST_USE enum status call_database(struct call *call, size_t index, unsigned *database);

/* The count of HRANDFIELD and its kin, where a negative one allows repeats. */
MUST_USE enum status call_sample_count(struct call *call, size_t index, bool with_values, int64_t *count);

/* The arguments of LMPOP and its kin, from the number of keys on. `ends` are the words for the two ends. */
struct pop_options {
    struct key_range keys;
    bool at_second_end;
    uint64_t most;
};

MUST_USE enum status call_pop_options(struct call *call, size_t first, const char *const ends[2],
                                      struct pop_options *options);

/* The arguments of SCAN and its kin. */
struct scan_options {
    uint64_t cursor;
    size_t count;
    struct bytes pattern; /* NULL data for none */
    struct bytes type;    /* the same */
};

/* In two steps, since a missing key is answered between them. */
MUST_USE enum status call_scan_cursor(struct call *call, size_t index, struct scan_options *options);
MUST_USE enum status call_scan_options(struct call *call, size_t first, bool takes_type,
                                       struct scan_options *options);

/* Replies with a text for people to read, and frees it. */
enum status reply_report(struct reply *reply, struct buffer *text);

/* Starts a scan's reply, up to the array of elements. */
void reply_scan_cursor(struct reply *reply, uint64_t cursor);

/* Puts that and the array's heading before `count` elements that were written from `start` on. */
enum status reply_scan_heading_at(struct reply *reply, size_t start, uint64_t cursor, size_t count);

/* The text of a sum, as INCRBYFLOAT stores it. */
MUST_USE enum status add_floats(long double value, long double delta, char room[LONG_DOUBLE_TEXT_SIZE],
                                struct bytes *sum);

static ALWAYS_INLINE enum status reply_scalar(struct reply *reply, struct scalar scalar)
{
    if (scalar.data)
        return reply_bulk(reply, (struct bytes){scalar.data, scalar.length});
    return reply_bulk_integer(reply, scalar.integer);
}

/* An argument, cut to a length fit for an error message. */
#define SHOWN(bytes) BYTES_ARGS(bytes_head(bytes, 128))
