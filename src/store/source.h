/* How far the data has come in the replication stream of a Redis that it is being taken from. It is logged
 * with the changes, so a restart goes on from the right place. Command thread only, but for source_write.
 *
 * Invariant: a mark holds only while no key has changed since it was set. */
#pragma once

#include "log/record.h"
#include "types/entry.h"

struct store;

enum {
    SOURCE_ID_SIZE = 40
};

/* Zeroed, there is none. */
struct source_mark {
    char id[SOURCE_ID_SIZE]; /* Redis's replication id */
    int64_t offset;
    unsigned database; /* that the stream has selected there */
};

static inline bool source_is_set(const struct source_mark *mark)
{
    return mark->id[0] != '\0';
}

/* The store's mark, if it still holds. */
struct source_mark source_of(const struct store *store);

/* Says that the data, with all changes so far, is that of the source at this mark. */
void source_set(struct store *store, const struct source_mark *mark);

/* In memory only. */
void source_forget(struct store *store);

/* Writes nothing if it is not set. */
void source_write(struct record_writer *records, const struct source_mark *mark);

/* Replays that record. False if it is not valid. */
MUST_USE bool source_apply(struct store *store, const struct record_head *head, struct bytes id);
