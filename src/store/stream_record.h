/* The records of streams. docs/formats.md gives their bytes.
 *
 * Each says what one part of a stream now is, so it may be replayed over a later copy, as a hash's may:
 *  1. Adding an entry, or a sheaf, also says that nothing follows it. Whatever that takes from a later copy,
 *     the log goes on to add again.
 *  2. A record about a group or a consumer creates it if need be. If the copy lacked it because it was gone
 * by then, the log goes on to remove it. */
#pragma once

#include "base/settings.h"
#include "log/record.h"
#include "types/stream.h"

/* The first number of a STREAM_CHANGE. X(name, code in files, how many items it has at least). Ids and
 * integers that are items are decimal text. */
#define STREAM_CHANGES(X)                                                  \
    /* the last id; entries added, the highest deleted id */               \
    X(STATE, 0, 2)                                                         \
    /* its base; its bytes */                                              \
    X(SHEAF, 1, 1)                                                         \
    /* the id through which entries go */                                  \
    X(TRIM, 2, 0)                                                          \
    /* nothing; ids */                                                     \
    X(DELETE, 3, 0)                                                        \
    /* the last delivered id; the group, entries read */                   \
    X(GROUP, 4, 2)                                                         \
    /* nothing; the group */                                               \
    X(REMOVE_GROUP, 5, 1)                                                  \
    /* when seen, when active; the group, the consumer */                  \
    X(CONSUMER, 6, 2)                                                      \
    /* nothing; the group, the consumer */                                 \
    X(REMOVE_CONSUMER, 7, 2)                                               \
    /* when delivered, how many times; the group, the consumer, and ids */ \
    X(PENDING, 8, 2)                                                       \
    /* nothing; the group, and ids */                                      \
    X(ACKNOWLEDGE, 9, 1)

enum stream_change {
#define X(name, code, items) STREAM_##name = (code),
    STREAM_CHANGES(X)
#undef X
};

/* NULL if the number is no kind of change. Any thread. */
const char *stream_change_name(int64_t number);

/* The two numbers of a record that stand for an id. */
#define STREAM_ID_NUMBERS(id) (int64_t) stream_id_ms(id), (int64_t)stream_id_sequence(id)

/* These take a head that has the database and the key. Any thread. */
void stream_record_begin(struct record_writer *records, const struct record_head *of,
                         enum stream_change change, int64_t first, int64_t second);
void stream_record_add_id(struct record_writer *records, stream_id id);
void stream_record_state(struct record_writer *records, const struct record_head *of,
                         const struct stream *stream);
void stream_record_group(struct record_writer *records, const struct record_head *of,
                         const struct stream_group *group);
void stream_record_consumer(struct record_writer *records, const struct record_head *of,
                            const struct stream_group *group, const struct consumer *consumer);

/* Ids are to be added, and then the record finished. */
void stream_record_begin_pending(struct record_writer *records, const struct record_head *of,
                                 const struct stream_group *group, const struct consumer *consumer,
                                 int64_t delivered_ms, int64_t deliveries);

/* As emit_value. Command thread only, as is the rest. */
void stream_record_emit(struct record_writer *records, struct record_head *head, const struct entry *entry,
                        struct cursor *cursor);

struct store;

/* Makes the change that a record describes, to a stream that need not be any key's. False if it is not valid.
 */
MUST_USE bool stream_record_apply(struct store *store, struct stream *stream, const struct record_head *head,
                                  const struct bytes items[], size_t count);

static ALWAYS_INLINE struct sheaf_limits sheaf_limits_of(const struct settings *settings)
{
    return (struct sheaf_limits){(uint64_t)settings->stream_node_max_entries,
                                 (uint64_t)settings->stream_node_max_bytes};
}
