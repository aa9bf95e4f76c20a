/* The id of a stream's entry: milliseconds, and below them a sequence number. Any thread. */
#pragma once

#include "base/number.h"

/* Aligned no more than bulk memory is. */
typedef unsigned __int128 stream_id __attribute__((aligned(8)));

#define STREAM_ID_MAX (~(stream_id)0)

enum {
    /* Room that formatting an id needs. */
    STREAM_ID_TEXT_SIZE = 2 * INTEGER_TEXT_SIZE
};

static ALWAYS_INLINE stream_id stream_id_of(uint64_t ms, uint64_t sequence)
{
    return (stream_id)ms << 64 | sequence;
}

static ALWAYS_INLINE uint64_t stream_id_ms(stream_id id)
{
    return (uint64_t)(id >> 64);
}

static ALWAYS_INLINE uint64_t stream_id_sequence(stream_id id)
{
    return (uint64_t)id;
}

/* "5-1"; or "5", which has `default_sequence`. */
MUST_USE bool stream_id_parse(struct bytes text, uint64_t default_sequence, stream_id *id);

static ALWAYS_INLINE struct bytes stream_id_text(char room[STREAM_ID_TEXT_SIZE], stream_id id)
{
    char *dash = format_u64(room, stream_id_ms(id));
    *dash = '-';
    return (struct bytes){room, (size_t)(format_u64(dash + 1, stream_id_sequence(id)) - room)};
}
