/* The codes of Redis's RDB format, which its dump files, its full syncs and DUMP share. Any thread. */
#pragma once

#include "base/bytes.h"

#include <isa-l/crc64.h>

enum {
    RDB_HEADER_SIZE = 9,
    /* After a DUMP payload: the version and the checksum. */
    RDB_FOOTER_SIZE = 10,
    /* A sender that does not know the size ahead gives this many random characters before and after. */
    RDB_MARK_SIZE = 40,

    RDB_FIRST_CHECKSUMMED_VERSION = 5,
    /* The last before Redis 7, which every later Redis and Valkey reads. */
    RDB_WRITTEN_VERSION = 9,
    /* What is written in its place for a stream, and for one with the times at which consumers were active.
     */
    RDB_STREAM_VERSION = 10,
    RDB_LIBRARY_VERSION = 10,
    RDB_ACTIVE_TIMES_VERSION = 11,
    RDB_FIELD_EXPIRY_VERSION = 12,
    RDB_NEWEST_REDIS_VERSION = 14,
    RDB_VALKEY_VERSION = 80,
};

/* The byte that starts each part of a file. From 22 to 243, Redis and Valkey give it different meanings. */
enum rdb_code {
    RDB_STRING = 0,
    RDB_LIST = 1,
    RDB_SET = 2,
    RDB_ZSET_TEXT_SCORES = 3,
    RDB_HASH = 4,
    RDB_ZSET = 5,
    RDB_EARLY_MODULE_VALUE = 6,
    RDB_MODULE_VALUE = 7,
    RDB_HASH_ZIPMAP = 9,
    RDB_LIST_ZIPLIST = 10,
    RDB_SET_INTSET = 11,
    RDB_ZSET_ZIPLIST = 12,
    RDB_HASH_ZIPLIST = 13,
    RDB_LIST_ZIPLISTS = 14,
    RDB_STREAM_1 = 15,
    RDB_HASH_LISTPACK = 16,
    RDB_ZSET_LISTPACK = 17,
    RDB_LIST_NODES = 18,
    RDB_STREAM_2 = 19,
    RDB_SET_LISTPACK = 20,
    RDB_STREAM_3 = 21,
    RDB_EARLY_TIMED_HASH = 22, /* and, laid out otherwise, Valkey's only one */
    RDB_EARLY_TIMED_LISTPACK = 23,
    RDB_TIMED_HASH = 24,
    RDB_TIMED_LISTPACK = 25,
    RDB_STREAM_4 = 26,
    RDB_STREAM_5 = 27,
    RDB_ARRAY = 28,

    RDB_KEY_METADATA = 243, /* in Valkey, a slot that is being imported */
    RDB_SLOT_SIZES = 244,
    RDB_FUNCTIONS = 245,
    RDB_EARLY_FUNCTION = 246,
    RDB_MODULE_STATE = 247,
    RDB_IDLE_TIME = 248,
    RDB_FREQUENCY = 249,
    RDB_PROPERTY = 250,
    RDB_DATABASE_SIZES = 251,
    RDB_DEADLINE_MS = 252,
    RDB_DEADLINE_SECONDS = 253,
    RDB_DATABASE = 254,
    RDB_END = 255,
};

/* The flags of a stream's entry. */
enum {
    RDB_ENTRY_DELETED = 1,
    RDB_ENTRY_SAME_NAMES = 2,
};

/* The first byte of a length or a string. Below RDB_LENGTH_14, it is the length. */
enum rdb_prefix {
    RDB_LENGTH_14 = 0x40,
    RDB_LENGTH_32 = 0x80,
    RDB_LENGTH_64 = 0x81,
    RDB_INTEGER_8 = 0xc0,
    RDB_INTEGER_16 = 0xc1,
    RDB_INTEGER_32 = 0xc2,
    RDB_COMPRESSED = 0xc3,
};

static inline bool rdb_version_is_known(uint64_t version)
{
    return version <= RDB_NEWEST_REDIS_VERSION || version == RDB_VALKEY_VERSION;
}

/* Goes on from the checksum of what came before, which is 0 at the start. Unlike ISA-L, Redis inverts the sum
 * neither before nor after. */
static inline uint64_t rdb_checksum(uint64_t before, struct bytes bytes)
{
#ifdef __x86_64__
    /* ISA-L 2.30 uses PCLMULQDQ without asking, and the generic processors of virtual machines lack it. */
    if (!__builtin_cpu_supports("pclmul"))
        return ~crc64_jones_refl_base(~before, (const unsigned char *)bytes.data, bytes.length);
#endif
    return ~crc64_jones_refl(~before, (const unsigned char *)bytes.data, bytes.length);
}

/* One to eight bytes, lowest first, as a signed number. */
static inline int64_t rdb_signed(struct bytes bytes)
{
    unsigned spare_bits = (64 - 8 * (unsigned)bytes.length) % 64;
    return (int64_t)(bytes_to_word(bytes) << spare_bits) >> spare_bits;
}
