/* The stream type, as an entry's value: always a structure that the entry points to. Command thread only. */
#pragma once

#include "base/cursor.h"
#include "types/stream_entries.h"
#include "types/stream_group.h"

struct stream {
    struct stream_entries entries;
    uint64_t entries_added; /* ever */
    stream_id last_id;      /* that was given out; no entry has a higher one */
    stream_id max_deleted_id;
    struct lineup groups;
};

struct entry *stream_create(struct bytes key);

static ALWAYS_INLINE struct stream *stream_of(const struct entry *entry)
{
    return entry_object(entry);
}

static inline struct stream_group *stream_group_at(const struct stream *stream, size_t rank)
{
    return (struct stream_group *)stream->groups.by_name[rank];
}

/* Adds it if it is missing. */
struct stream_group *stream_include_group(struct stream *stream, struct bytes name);

/* Returns a nameless stream that has taken over what the group held, for value_free_some. */
MUST_USE struct entry *stream_remove_group(struct stream *stream, struct stream_group *group);

/* How many entries had been added by the time of this id; ENTRIES_READ_UNKNOWN if deletions hide that. */
int64_t stream_entries_through(const struct stream *stream, stream_id id);

/* The same for a reader whose count was `known`, if deletions from `from` on leave that of use; else unknown.
 */
int64_t stream_trusted_count(const struct stream *stream, int64_t known, stream_id from);

/* A walk over a stream goes through its parts: its entries; and for each group the group itself, and then its
 * consumers. A part that is there throughout is visited, however the stream changes between steps. */
struct stream_part {
    struct rack *rack;
    struct stream_group *group; /* NULL for the entries */
    struct consumer *consumer;  /* NULL but for a consumer */
    stream_id from;             /* 0 at the start of a part */
};

/* Where the walk is. False, and the cursor is done, at the end. */
bool stream_walk_part(struct stream *stream, struct cursor *cursor, struct stream_part *part);

/* Goes on within the part, or if `from` is 0 with the next. */
void stream_walk_on(struct cursor *cursor, stream_id from);
