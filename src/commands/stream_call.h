/* What the stream commands share: ids and groups in arguments, and entries in replies. */
#pragma once

#include "commands/call.h"
#include "store/stream.h"

/* One entry's id, in which a missing sequence number is 0. */
MUST_USE enum status call_stream_id(struct call *call, size_t index, stream_id *id);

/* Checks that all arguments from `first` on are such ids. */
MUST_USE enum status call_check_stream_ids(struct call *call, size_t first);

/* The ends of a range, which may also be "-" or "+", or follow a "(" to be left out. */
MUST_USE enum status call_range_start(struct call *call, size_t index, stream_id *id);
MUST_USE enum status call_range_end(struct call *call, size_t index, stream_id *id);

/* Finds the key that an argument names, and its group of that name. Either may come back NULL. */
MUST_USE enum status call_find_group(struct call *call, size_t key_index, struct bytes name,
                                     const struct stream **stream, struct membership *member);

/* The name of a key or a group, cut to a length fit for an error message. */
#define NAME_SHOWN(bytes) BYTES_ARGS(bytes_head(bytes, 1024))

/* For XGROUP and XINFO, whose arguments name the key and then the group. */
enum status call_refuse_missing_group(struct call *call);

/* Never negative, whatever the clock has done. */
static inline int64_t call_ms_since(const struct call *call, int64_t time_ms)
{
    return call->store->now_ms - MIN(MAX(time_ms, 0), call->store->now_ms);
}

static inline int64_t one_more_delivery(const struct pending *pending)
{
    return (int64_t)((uint64_t)pending->deliveries + 1);
}

enum status reply_stream_id(struct reply *reply, stream_id id);
enum status reply_stream_entry(struct reply *reply, struct stream_entry entry);

struct entry_range {
    stream_id first, last;
    uint64_t most;
    bool backward;
};

/* As an array. Returns how many there are. */
uint64_t reply_stream_range(struct reply *reply, const struct stream *stream, struct entry_range range);
