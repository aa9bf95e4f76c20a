/* Boils keys down to digests that do not depend on the server or the encoding. A value of any size is read in
 * pieces, by commands that every Redis has, so it takes little memory and holds no server up. */
#pragma once

#include "base/buffer.h"
#include "cli/peer.h"
#include "types/stream_id.h"

enum reading_type {
    READING_NONE,
    READING_STRING,
    READING_LIST,
    READING_ZSET,
    READING_HASH,
    READING_SET,
    READING_STREAM,
    READING_OTHER, /* its value is not read */
};

enum reading_state {
    READING_STARTED,
    READING_TO_TIME,  /* the deadlines of the fields that were just read */
    READING_TO_COUNT, /* a scan may repeat members, which the collection's length reveals */
    READING_WHOLE,
    READING_TORN, /* it was seen to change while it was read */
};

struct reading {
    enum reading_type type;
    enum reading_state state;
    int64_t deadline_ms; /* or 0 */
    uint64_t length;     /* in members, or a string's bytes */
    uint64_t digest;

    uint64_t cursor, bytes_read, asked;
    stream_id next_id;
    struct buffer fields; /* packed, while their deadlines are asked for */
    size_t field_count;
};

/* One key, on each of two servers. */
struct reading_pair {
    struct bytes key;
    struct reading sides[2];
};

struct reader {
    struct peer *peer;
    bool lacks_database; /* so that all keys are missing */
    bool reads_field_deadlines;
    bool has_only_ttls;     /* before Redis 7 */
    int64_t clock_ahead_ms; /* of this machine's */
};

struct reader reader_open(struct peer *peer);
void reader_select(struct reader *reader, int database);

/* Reads each key from both servers at once. What is left when the steady clock passes `until_ms` is torn. */
void readings_take(struct reader readers[2], struct reading_pair *pairs, size_t count, int64_t until_ms);

const char *reading_type_name(enum reading_type type);
