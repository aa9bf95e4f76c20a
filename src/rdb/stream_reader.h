/* Reads a stream as Redis saved it, and gives it as the records that build it. A part of rdb/reader.h. */
#pragma once

#include "log/record.h"
#include "rdb/blob.h"
#include "types/stream_group.h"

/* A zeroed one holds no memory. */
struct rdb_stream {
    /* The member that was just read. The head has neither a database nor a key. */
    struct record_head head;
    bytes_vector items;

    enum {
        RDB_STREAM_AT_NODE,
        RDB_STREAM_AT_ENTRY,
        RDB_STREAM_AT_GROUP,
        RDB_STREAM_AT_PENDING,
        RDB_STREAM_AT_CONSUMER,
        RDB_STREAM_AT_OWNED,
        RDB_STREAM_AT_END,
    } place;
    uint64_t nodes_left, groups_left, consumers_left;
    uint64_t left; /* of a node's entries, or of pending ones */

    struct blob node;
    stream_id base;
    VECTOR(struct scalar) names;
    uint64_t length;
    stream_id first_id, last_id;

    /* A group's pending entries come before the consumers that say whose they are. */
    VECTOR(struct pending) pending;
    uint64_t owned;
    struct buffer group, consumer, digits;
};

struct rdb_reader;

/* For a value that has that many nodes. */
void rdb_stream_start(struct rdb_stream *stream, uint64_t nodes);

/* A step of the reader. Sets `has_member` if it has read one. The stream ends at RDB_STREAM_AT_END. */
MUST_USE bool rdb_stream_step(struct rdb_reader *reader, bool *has_member);

void rdb_stream_free(struct rdb_stream *stream);
