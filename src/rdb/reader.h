/* Reads an RDB file, or a DUMP payload, a member at a time. It trusts none of the bytes, takes them in pieces
 * of any size, and holds no more than the longest string. One thread at a time.
 *
 * A step that runs out of input leaves no trace, and is made again once there is more. */
#pragma once

#include "base/buffer.h"
#include "base/status.h"
#include "rdb/blob.h"
#include "rdb/declaration.h"
#include "rdb/stream_reader.h"
#include "store/source.h"

enum rdb_event {
    RDB_READ_KEY,         /* `database`, `key`, `type` and `deadline_ms` are set until the next */
    RDB_READ_MEMBER,      /* `member` is set until the next event; a string has one */
    RDB_READ_VALUE,       /* the key has no more members; it may have had none */
    RDB_READ_LIBRARY,     /* of functions: see rdb_library_code */
    RDB_READ_DECLARATION, /* `declaration` is set until the next event */
    RDB_READ_ALL,         /* and the checksum is right */
    RDB_STARVED,
    RDB_REFUSED, /* `failure` says why and where, and nothing more may be read */
};

struct rdb_member {
    struct scalar text;
    struct scalar value; /* of a hash's field */
    int64_t deadline_ms; /* the same */
    double score;
};

/* A zeroed reader is ready for a file. */
struct rdb_reader {
    unsigned database;
    struct bytes key;
    enum value_type type;
    int64_t deadline_ms;
    struct rdb_member member;
    struct rdb_stream stream; /* has a stream's member in place of that */
    struct declaration declaration;
    struct source_mark source; /* if the file says where in a replication stream it was saved */
    bool is_base;              /* of append-only files, which hold the later writes */
    struct failure failure;

    unsigned version;
    enum {
        RDB_AT_HEADER,
        RDB_BETWEEN_KEYS,
        RDB_AT_PAYLOAD,
        RDB_BETWEEN_LIBRARIES,
        RDB_IN_VALUE,
        RDB_AT_END,
    } place;
    uint8_t code;
    uint64_t left; /* of the value's members, or of its blobs */
    struct blob blob;
    int64_t next_deadline_ms;
    uint64_t earliest_ms; /* of a hash's fields, from which their deadlines count */

    struct bytes input; /* the unread end of `window`, or of a payload */
    bool input_ends, starved;
    uint64_t received, step_offset;
    uint64_t checksum; /* of all before the window */
    struct buffer window, key_room, rooms[2];
};

/* These start on the part of a payload before its footer, which they borrow. The second is for FUNCTION
 * DUMP's. */
void rdb_reader_start_payload(struct rdb_reader *reader, struct bytes body, unsigned version);
void rdb_reader_start_libraries(struct rdb_reader *reader, struct bytes body, unsigned version);

enum rdb_event rdb_read(struct rdb_reader *reader);

/* These two are for the start, and for after RDB_STARVED. The second reads on in a file. */
void rdb_reader_feed(struct rdb_reader *reader, struct bytes bytes, bool is_last);
MUST_USE bool rdb_reader_fill(struct rdb_reader *reader, int fd);

static inline uint64_t rdb_reader_offset(const struct rdb_reader *reader)
{
    return reader->received - reader->input.length;
}

/* Its first line is valid. It lasts until the next event. */
static inline struct bytes rdb_library_code(const struct rdb_reader *reader)
{
    return (struct bytes){reader->member.text.data, reader->member.text.length};
}

/* Sets `failure` to something about the current key, which it names. Always returns false. */
bool rdb_refuse_key(struct rdb_reader *reader, const char *format, ...) PRINTF_LIKE(2);

/* Leaves it zeroed. */
void rdb_reader_free(struct rdb_reader *reader);
