/* The keyspace: one interface over tables and ordinary keys, and the one path by which anything changes.
 * Command thread only.
 *
 * A caller asks for a change. The store alone checks it, makes it, logs it, tells WATCH, queues events and
 * counts. A request that fails has changed nothing. Bytes that the store returns last until the next change,
 * and no longer than the command.
 *
 * This header has what applies to keys of any type; each type has a header beside it. */
#pragma once

#include "base/chain.h"
#include "base/scalar.h"
#include "log/log.h"
#include "store/capacity.h"
#include "store/database.h"
#include "store/event.h"
#include "store/jobs.h"
#include "store/libraries.h"
#include "store/notes.h"
#include "store/share.h"
#include "store/source.h"
#include "table/detector.h"

enum {
    UNSETTLED_CELLS = 16384
};

struct store_counts {
    uint64_t hits, misses, expired_fields, expired;
    uint64_t evicted, refused; /* keys and writes, for want of memory */
};

struct store {
    int64_t now_ms; /* what deadlines are compared with */
    /* Changes whenever a name may have come to mean another database or table. */
    uint32_t epoch;
    struct log *log;               /* NULL during replay, when nothing expires and no table is found */
    struct record_writer *records; /* NULL while changes go unlogged */

    /* Set when a command sees or makes a change that is not yet settled, so that its reply has to wait. The
     * caller clears it. */
    bool saw_unsettled;
    bool writing;       /* the caller sets this while it runs a command that the log has admitted */
    bool paused;        /* and this while nothing may change, so that an expired key is only hidden */
    bool following;     /* the same, but for the records of another log: see store_follow */
    bool keeps_expired; /* and this while it runs the commands of a Redis, which says when a key goes */
    bool importing;     /* replay is among the keys of an RDB file */
    uint64_t changes;   /* ever made */
    struct store_counts counts;

    const struct settings *settings;
    unsigned database_count;
    struct database **databases;
    uint64_t database_serials;
    uint64_t random_state;
    struct libraries libraries;
    struct cron_jobs jobs;

    /* By database index: see watch.h. */
    struct dict *watched;
    uint64_t watched_count, line_count, group_line_count;
    struct chain stirred_lines;
    struct change_notes notes;

    /* The events that someone listens to, and those that have happened, for store_take_event. */
    bool wanted_events[EVENT_COUNT];
    struct buffer events;
    size_t events_taken;

    /* While a snapshot or a scan is under way, no ordinary key becomes a row, since their walks would miss
     * it. */
    unsigned pins;
    struct chain open_scans;
    struct scans *scans;

    struct coder coder; /* of text tables */
    struct capacity capacity;
    struct share share;
    struct eviction *eviction;
    struct depot *depot;
    struct spill *spill;
    struct source_mark source;
    uint64_t changes_at_source;

    struct upkeep *upkeep;
    VECTOR(void *) waste; /* see store_discard */
    entry_vector dead_values;
    VECTOR(struct roster *) dead_rosters;
    VECTOR(struct database *) dead_databases;

    /* Where the log ended after the latest change: to everything, and to any key that picks a cell. */
    uint64_t all_changed_at;
    uint32_t changed_at[UNSETTLED_CELLS];
    struct detector detector;
};

/* A key's name, and what the store has worked out from it. Good for one batch of commands. */
struct key {
    struct bytes name;
    unsigned database_index;
    uint32_t epoch;
    struct database *database;
    struct table *table; /* that owns the name, or NULL */
    uint64_t id;
    const struct bytes *member; /* for store_prefetch: the one that the command is about, or NULL */
    uint64_t hash;              /* 0 until it is needed */
    uint32_t tree_version;      /* for which `place.slot` holds */
    uint64_t row_version;       /* for which `place.row` and `has_row` do */

    /* What store_find found. A key that exists and has no slot is a row. */
    enum value_type type;
    bool has_row; /* perhaps only a sibling's */
    struct grid_place place;
    dict_slot *slot;
    int64_t hidden_before_ms; /* fields with an earlier deadline: see field_expiry.h */
    struct cell cell;         /* of a string that is a row */
};

/* Empty, and ready for replay. */
struct store *store_create(const struct settings *settings);
void store_free(struct store *store);

/* Empties a store that has no log, of its tables too. */
void store_start_over(struct store *store);

/* Ends replay; or, with NULL, parts the store from a log that is closed. */
void store_attach_log(struct store *store, struct log *log);

/* Has the store make no change of its own, neither expiring keys nor finding tables; or do so again. */
void store_follow(struct store *store, bool following);

static inline bool store_expires_keys(const struct store *store)
{
    return store->log && !store->keeps_expired;
}

/* Call before a batch of commands, and after the log has advanced. */
void store_set_time(struct store *store, int64_t now_ms);

/* Call after each command or transaction. */
static inline void store_end_group(struct store *store)
{
    if (store->records)
        record_end_group(store->records);
}

void store_resolve(struct store *store, unsigned database, struct bytes name, struct key *key);

/* Brings in what looking these keys up will read, all at once. At most STORE_PREFETCH_KEYS. */
enum {
    STORE_PREFETCH_KEYS = 128
};
void store_prefetch(struct key keys[], size_t count);

/* The key's type, or TYPE_NONE. One whose deadline has passed is removed. */
enum value_type store_find(struct store *store, struct key *key);

/* The same for a caller that will not change it, so that a cold row can stay cold. The second is for a
 * command that reads it, and counts a hit or a miss. */
enum value_type store_peek(struct store *store, struct key *key);
enum value_type store_read(struct store *store, struct key *key);

/* STATUS_OK, STATUS_NOT_FOUND or STATUS_WRONG_TYPE. */
MUST_USE static inline enum status store_expect(enum value_type found, enum value_type wanted)
{
    return LIKELY(found == wanted) ? STATUS_OK : found == TYPE_NONE ? STATUS_NOT_FOUND : STATUS_WRONG_TYPE;
}

/* These three take a key that was just found. */
int64_t store_deadline_ms(const struct key *key);
size_t store_memory(const struct key *key);
const char *store_encoding_name(const struct key *key);

/* These two say whether the key existed. A deadline that has passed deletes it; DEADLINE_NONE keeps it
 * forever. */
bool store_delete(struct store *store, struct key *key);
bool store_set_deadline(struct store *store, struct key *key, int64_t deadline_ms);

enum transfer {
    TRANSFER_RENAME,
    TRANSFER_MOVE,
    TRANSFER_COPY,
};

/* Gives `to` the value and deadline of `from`, which exists and is another key. */
void store_transfer(struct store *store, struct key *from, struct key *to, enum transfer transfer);

/* Declared tables stay, empty. The memory is freed in the background. */
void store_flush(struct store *store, unsigned database);
void store_flush_all(struct store *store);

void store_swap(struct store *store, unsigned first, unsigned second);

/* For a command whose reply depends on keys that it does not name. */
void store_observe_all(struct store *store);

/* For general memory that comes in thousands of pieces, which would take too long to free at once. Whoever
 * runs the store calls store_free_waste, which frees a few, for as long as `waste` has any. */
void store_discard(struct store *store, void *memory);
void store_free_waste(struct store *store);

/* The oldest event not yet taken. Its key lasts until the next change. */
bool store_take_event(struct store *store, struct event_notice *notice);
