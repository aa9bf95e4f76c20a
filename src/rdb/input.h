/* Takes numbers, lengths and strings from a reader's input. A part of rdb/reader.h.
 *
 * Whatever returns false has left the reader starved or refused. */
#pragma once

#include "rdb/format.h"
#include "rdb/reader.h"

#include <inttypes.h>

enum {
    RDB_MODULE_NAME_LENGTH = 9
};

/* These two always return false. The second refuses an input that has ended. */
bool rdb_refuse(struct rdb_reader *reader, const char *format, ...) PRINTF_LIKE(2);
bool rdb_starve(struct rdb_reader *reader);

/* Of all that has been taken from a file. */
uint64_t rdb_checksum_so_far(const struct rdb_reader *reader);

static ALWAYS_INLINE bool rdb_take(struct rdb_reader *reader, size_t size, struct bytes *taken)
{
    *taken = bytes_head(reader->input, size);
    if (UNLIKELY(size > reader->input.length))
        return rdb_starve(reader);
    reader->input = bytes_slice(reader->input, size, reader->input.length);
    return true;
}

/* Lowest byte first. */
static ALWAYS_INLINE bool rdb_take_number(struct rdb_reader *reader, size_t size, uint64_t *number)
{
    struct bytes bytes;
    bool taken = rdb_take(reader, size, &bytes);
    *number = bytes_to_word(bytes);
    return taken;
}

/* Unlike all other numbers, lengths have their highest byte first. */
static ALWAYS_INLINE bool rdb_finish_length(struct rdb_reader *reader, uint64_t prefix, uint64_t *length)
{
    *length = prefix;
    if (LIKELY(prefix < RDB_LENGTH_14))
        return true;
    if (prefix > RDB_LENGTH_64)
        return rdb_refuse(reader, "a length is malformed");
    size_t size = prefix == RDB_LENGTH_64 ? 8 : prefix == RDB_LENGTH_32 ? 4 : 1;
    bool taken = rdb_take_number(reader, size, length);
    *length = __builtin_bswap64(*length) >> (64 - 8 * size) | (size == 1 ? (prefix & 0x3f) << 8 : 0);
    return taken;
}

static inline bool rdb_take_length(struct rdb_reader *reader, uint64_t *length)
{
    return rdb_take_number(reader, 1, length) && rdb_finish_length(reader, *length, length);
}

static ALWAYS_INLINE bool rdb_check_string_length(struct rdb_reader *reader, uint64_t length)
{
    return LIKELY(length <= ENTRY_MAX_LENGTH) ||
           rdb_refuse(reader, "a string has %" PRIu64 " bytes, which is over 512 MB", length);
}

MUST_USE bool rdb_take_compressed(struct rdb_reader *reader, struct buffer *room, struct bytes *text);

/* The text lies in the input, or else in `room`. */
static ALWAYS_INLINE bool rdb_take_string(struct rdb_reader *reader, struct buffer *room,
                                          struct scalar *string)
{
    uint64_t prefix, length;
    struct bytes bytes = {0};
    if (!rdb_take_number(reader, 1, &prefix))
        return false;
    if (prefix >= RDB_INTEGER_8 && prefix <= RDB_INTEGER_32) {
        if (!rdb_take(reader, (size_t)1 << (prefix - RDB_INTEGER_8), &bytes))
            return false;
        *string = scalar_of_integer(rdb_signed(bytes));
        return true;
    }
    bool taken = prefix == RDB_COMPRESSED
                     ? rdb_take_compressed(reader, room, &bytes)
                     : rdb_finish_length(reader, prefix, &length) &&
                           rdb_check_string_length(reader, length) && rdb_take(reader, length, &bytes);
    *string = scalar_of_bytes(bytes);
    return taken;
}

/* The same, but with an integer as its digits. */
MUST_USE bool rdb_take_text(struct rdb_reader *reader, struct buffer *room, struct bytes *text);

MUST_USE bool rdb_take_module_name(struct rdb_reader *reader, char name[RDB_MODULE_NAME_LENGTH + 1]);
