/* The keys in some slots: copying them out as records, taking such records in, and purging them. Command
 * thread only.
 *
 * A copy is made while the keys go on changing, and is right, as a snapshot is, only together with the log
 * from its start to its end. Unlike a snapshot's, its records can be applied to a store that holds other
 * keys. */
#pragma once

#include "store/dump.h"
#include "store/replay.h"
#include "table/id_slots.h"

/* A walk over all databases: their tables first, and then their ordinary keys. It pins the store. */
struct slice {
    struct key_filter filter;
    unsigned database;
    struct walk walk;
    uint64_t table_serial;
    struct id_slots id_slots; /* of that table */
    struct dump keys;         /* for a copy, once the tables are done */
    bool is_done;
    uint64_t seen_keys;   /* in or out of the filter, for telling how far it is */
    uint64_t packed_rows; /* that a copy has written as blocks, in which they take few bytes */
};

void slice_start(struct slice *slice, struct store *store, const struct key_filter *filter);
void slice_stop(struct slice *slice, struct store *store);

/* Writes the tables, with their indexes, for a store that is to take rows. */
void slice_describe_tables(const struct store *store, struct record_writer *records);

/* These two do a few kilobytes' worth. With STATUS_NOT_YET they wait for cold rows, or for the log. A flush
 * or a swap of databases spoils the walk. */
MUST_USE enum status slice_copy_some(struct slice *slice, struct store *store, struct record_writer *records);
MUST_USE enum status slice_purge_some(struct slice *slice, struct store *store);

/* Whether the records so far can be applied without those that follow. A part of a list cannot be replayed
 * over a snapshot of the whole. */
bool slice_is_between_values(const struct slice *slice);

/* Applies records that start with a reset, and logs them as one group, which the log has admitted. If they
 * are not valid, the keys that they name may have changed unlogged. */
MUST_USE bool slice_take(struct replay *replay, struct bytes records, struct failure *failure);
