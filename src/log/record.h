/* Records: the changes that the log and snapshots hold. docs/formats.md gives the bytes. Any thread.
 *
 * A record changes one key, reads no other, and says what the result is rather than how it came about. So it
 * may be replayed over a later copy of its key, and the records that follow it put that right again.
 *
 * A stream of records has a context, which keeps them short: the database, the time, and slots, which stand
 * for a pattern and a field. It can be read from its start, or from where record_reset was called. */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"
#include "log/lineage.h"
#include "table/pattern.h"

enum record_scope {
    SCOPE_KEY, /* a string, or a key of any type */
    SCOPE_HASH,
    SCOPE_LIST,
    SCOPE_SET,
    SCOPE_ZSET,
    SCOPE_STREAM,
    SCOPE_TABLE, /* the key is a pattern */
    SCOPE_NONE,  /* there is no key */
};

/* X(name, code in files, scope, how many numbers, how many items: exactly n, or if negative any multiple) */
#define RECORD_KINDS(X)                                                                                     \
    X(DELETE, 1, SCOPE_KEY, 0, 0)                                                                           \
    /* deadline, or 0 for none */                                                                           \
    X(DEADLINE, 2, SCOPE_KEY, 1, 0)                                                                         \
    /* deadline; value. Replaces whatever the key held. */                                                  \
    X(STRING, 3, SCOPE_KEY, 1, 1)                                                                           \
    /* value. The same, but the deadline stays. */                                                          \
    X(COUNTER, 4, SCOPE_KEY, 1, 0)                                                                          \
    /* offset; bytes */                                                                                     \
    X(STRING_RANGE, 5, SCOPE_KEY, 1, 1)                                                                     \
    /* the digest of the string that it applies to, offset, bytes removed; bytes added. See store/hll.c. */ \
    X(STRING_SPLICE, 58, SCOPE_KEY, 3, 1)                                                                   \
    /* fields and values */                                                                                 \
    X(HASH_SET, 6, SCOPE_HASH, 0, -2)                                                                       \
    /* fields */                                                                                            \
    X(HASH_DELETE, 7, SCOPE_HASH, 0, -1)                                                                    \
    /* deadline, or 0 for none; fields */                                                                   \
    X(HASH_DEADLINE, 57, SCOPE_HASH, 1, -1)                                                                 \
    X(FLUSHDB, 8, SCOPE_NONE, 0, 0)                                                                         \
    X(FLUSHALL, 9, SCOPE_NONE, 0, 0)                                                                        \
    /* the other database */                                                                                \
    X(SWAPDB, 10, SCOPE_NONE, 1, 0)                                                                         \
    /* The code of a library of functions, which replaces any that has its name. */                         \
    X(LIBRARY, 53, SCOPE_NONE, 0, 1)                                                                        \
    /* name */                                                                                              \
    X(LIBRARY_DELETE, 54, SCOPE_NONE, 0, 1)                                                                 \
    /* type, whether declared; fields to add */                                                             \
    X(TABLE_CREATE, 11, SCOPE_TABLE, 2, -1)                                                                 \
    X(TABLE_DROP, 12, SCOPE_TABLE, 0, 0)                                                                    \
    X(TABLE_FORGET, 13, SCOPE_TABLE, 0, 0)                                                                  \
    /* In snapshots only. Type, value column; the pattern of the table whose grid it shares, or nothing. */ \
    X(TABLE_PLACE, 14, SCOPE_TABLE, 2, 1)                                                                   \
    /* In snapshots only: blocks of its grid, in order. */                                                  \
    X(TABLE_BLOCKS, 15, SCOPE_TABLE, 0, -1)                                                                 \
    /* In snapshots only: a cold file's id and size; its description, and blocks of its masks. */           \
    X(TABLE_COLD, 28, SCOPE_TABLE, 2, -1)                                                                   \
    /* type; a block of keys that move between shards, and a hash's fields. See store/rows_record.h. */     \
    X(ROWS, 19, SCOPE_TABLE, 1, -1)                                                                         \
    /* In the log, where a primary's snapshot starts. Changes nothing. */                                   \
    X(SNAPSHOT_START, 16, SCOPE_NONE, 0, 0)                                                                 \
    /* The last record of a snapshot: the log position from which it is whole. */                           \
    X(SNAPSHOT_END, 17, SCOPE_NONE, 1, 0)                                                                   \
    /* 1 before the keys of an RDB file, among which replay finds tables as a server does; 0 after them. */ \
    X(IMPORT, 51, SCOPE_NONE, 1, 0)                                                                         \
    /* offset; replication id. See store/source.h. */                                                       \
    X(SOURCE, 52, SCOPE_NONE, 1, 1)                                                                         \
    /* modulus, term, version; name, cluster id, owned slots, stray slots. See store/share.h. */            \
    X(SHARE, 18, SCOPE_NONE, 3, 4)                                                                          \
    /* A change to a list applies only at its revision, and takes the list to the next. */                  \
    /* revision, end; members */                                                                            \
    X(LIST_PUSH, 20, SCOPE_LIST, 2, -1)                                                                     \
    /* revision, end, count */                                                                              \
    X(LIST_POP, 21, SCOPE_LIST, 3, 0)                                                                       \
    /* revision, and the first index and count of what is kept */                                           \
    X(LIST_TRIM, 22, SCOPE_LIST, 3, 0)                                                                      \
    /* revision, index; member */                                                                           \
    X(LIST_INSERT, 23, SCOPE_LIST, 2, 1)                                                                    \
    X(LIST_SET, 24, SCOPE_LIST, 2, 1)                                                                       \
    /* revision, the end to start from, how many to remove; what they equal */                              \
    X(LIST_REMOVE, 25, SCOPE_LIST, 3, 1)                                                                    \
    /* Parts of a copy, which come after a DELETE. They add on the right and set the revision. */           \
    /* revision; members */                                                                                 \
    X(LIST_COPY_TEXT, 26, SCOPE_LIST, 1, -1)                                                                \
    /* revision; bodies of packs of integers */                                                             \
    X(LIST_COPY_PACKS, 27, SCOPE_LIST, 1, -1)                                                               \
    /* members */                                                                                           \
    X(SET_ADD, 34, SCOPE_SET, 0, -1)                                                                        \
    X(SET_REMOVE, 35, SCOPE_SET, 0, -1)                                                                     \
    /* Integers to add, as blocks with no columns. An id is the integer with its top bit flipped. */        \
    X(SET_BLOCKS, 36, SCOPE_SET, 0, -1)                                                                     \
    /* Declares a text table. In a snapshot it has no TABLE_PLACE. */                                       \
    X(TEXT_TABLE, 37, SCOPE_TABLE, 0, 0)                                                                    \
    /* In snapshots only. Its number, and to how many thousandths it shrinks texts; a zstd dictionary. */   \
    X(TEXT_DICTIONARY, 38, SCOPE_TABLE, 2, 1)                                                               \
    /* the id's milliseconds and sequence number, entries ever added; fields and values */                  \
    X(STREAM_ADD, 55, SCOPE_STREAM, 3, -2)                                                                  \
    /* see store/stream_record.h */                                                                         \
    X(STREAM_CHANGE, 56, SCOPE_STREAM, 3, -1)                                                               \
    /* 1 to add an index or 0 to drop it; the name of its column */                                         \
    X(TABLE_INDEX, 40, SCOPE_TABLE, 1, 1)                                                                   \
    /* whether an admin made it, when its last run was due; name, schedule, user, and the command */        \
    X(CRON_SET, 46, SCOPE_NONE, 2, -1)                                                                      \
    /* name */                                                                                              \
    X(CRON_DELETE, 47, SCOPE_NONE, 0, 1)                                                                    \
    /* when the run was due; name */                                                                        \
    X(CRON_RUN, 48, SCOPE_NONE, 1, 1)                                                                       \
    /* members, each with its score: see store/zset_record.h */                                             \
    X(ZSET_SET, 44, SCOPE_ZSET, 0, -1)                                                                      \
    /* members, whose scores are zero */                                                                    \
    X(ZSET_DELETE, 45, SCOPE_ZSET, 0, -1)

enum record_kind {
#define X(name, code, scope, numbers, items) RECORD_##name = (code),
    RECORD_KINDS(X)
#undef X
};

enum {
    RECORD_MAX_NUMBERS = 3,
    RECORD_MAX_SLOTS = 4096,
    RECORD_FIELD_MAX_LENGTH = 63,
};

struct record_shape {
    const char *name;
    enum record_scope scope;
    unsigned numbers;
    int items;
};

/* NULL if the code is no kind of record. */
const struct record_shape *record_shape(unsigned kind);

static inline bool record_scope_is_key(enum record_scope scope)
{
    return scope < SCOPE_TABLE;
}

/* What comes before a record's items. */
struct record_head {
    enum record_kind kind;
    unsigned database;
    struct bytes key;
    int64_t numbers[RECORD_MAX_NUMBERS];
};

/* A zeroed writer is ready, for a new stream. */
struct record_writer {
    struct buffer output;
    int64_t now_ms; /* the owner keeps this current, and above zero */

    size_t group_tail; /* one more than the offset of the open group's last record, or 0 */
    bool owes_reset;
    struct epoch owed_epoch; /* begins with the next record, unless its id is 0 */
    unsigned database;
    int64_t time_ms;
    uint64_t first_slot; /* a slot's name is this plus its index plus one, so that none is used twice */
    VECTOR(uint64_t) last_ids;
};

void record_writer_free(struct record_writer *writer);

/* Forgets the context, so that a reader can start here. Nothing is written until the next record. */
void record_reset(struct record_writer *writer);

/* Tells the reader's lineage of an epoch. */
void record_write_epoch(struct record_writer *writer, struct epoch epoch);

/* The records since the last call form a group, which applies whole or not at all. */
static inline void record_end_group(struct record_writer *writer)
{
    writer->group_tail = 0;
}

void record_write(struct record_writer *writer, const struct record_head *head, const struct bytes items[],
                  size_t count);

/* The same in three steps, for items that are not at hand together. */
void record_begin(struct record_writer *writer, const struct record_head *head);
void record_add(struct record_writer *writer, struct bytes item);
void record_finish(struct record_writer *writer);

/* One integer of a key that has an id: a COUNTER, a DEADLINE, or a HASH_SET of `field`. */
struct record_cell {
    enum record_kind kind;
    const struct pattern *pattern;
    struct bytes field;
};

/* Cells are written through a slot, which its user keeps. Zero is no slot. */
static inline bool record_slot_is_valid(const struct record_writer *writer, uint64_t slot)
{
    return slot > writer->first_slot;
}

uint64_t record_define_slot(struct record_writer *writer, const struct record_cell *cell);
void record_write_cell(struct record_writer *writer, unsigned database, uint64_t slot, uint64_t id,
                       int64_t value);

enum {
    /* The most that a cell's field and value take as items. */
    RECORD_PAIR_SIZE = RECORD_FIELD_MAX_LENGTH + 2 * INTEGER_TEXT_SIZE
};

/* A record as read. It points into the input and into itself. */
struct record {
    struct record_head head;
    struct bytes items; /* for record_next_item */
    size_t item_count;
    int64_t time_ms;
    uint64_t position; /* in the stream, of the first byte after the record before */
    bool ends_group;
    char room[PATTERN_KEY_SIZE + RECORD_PAIR_SIZE];
};

/* Takes the first of a record's items, of which there must be one left. */
struct bytes record_next_item(struct bytes *items);

/* A zeroed reader is ready, for a new stream. */
struct record_reader {
    struct bytes input; /* whole records; the owner refills it, and sets `position` to match */
    uint64_t position;
    struct lineage *lineage; /* is told of the epochs, unless it is NULL */

    unsigned database;
    int64_t time_ms;
    VECTOR(struct record_slot) slots;
};

struct record_slot {
    enum record_kind kind;
    bool is_next_field; /* of the same hashes as the slot before */
    uint64_t last_id;
    struct pattern pattern;
    struct bytes field;
    char *text; /* holds those two */
};

enum record_outcome {
    RECORD_READ,
    RECORD_INPUT_ENDED,
    RECORD_MALFORMED,
};

enum record_outcome record_read(struct record_reader *reader, struct record *record);

/* Reads `length` bytes of whole records for their context alone. False if they are malformed. */
MUST_USE bool record_skip(struct record_reader *reader, size_t length);

/* Whether these records start by resetting the context, so that a reader needs none before them. */
bool record_starts_anew(struct bytes records);

/* A reader with the same context, which tells no lineage. */
struct record_reader record_reader_copy(const struct record_reader *reader);

/* Frees the context, which leaves the reader ready for a new file. */
void record_reader_clear(struct record_reader *reader);
