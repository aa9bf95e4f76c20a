/* One numbered database: its tables, its ordinary keys, and how far each background walk has come in it.
 * Command thread only.
 *
 * Invariant: a key is a row of the table that owns its name, or an entry of `keys`, and never both. */
#pragma once

#include "table/catalog.h"
#include "types/dict.h"

/* A walk over the tables, oldest first, and then over the ordinary keys. A row that leaves its table
 * meanwhile is therefore not missed. Zeroed, it is at the start. */
struct walk {
    uint64_t serial; /* of the current table, or WALK_ORDINARY_KEYS */
    struct cursor cursor;
};

#define WALK_ORDINARY_KEYS UINT64_MAX

struct deadlines {
    uint64_t count;
    uint128_t sum_ms;
    int64_t earliest_ms; /* no deadline is before this */
};

struct database {
    struct dict keys;
    uint64_t rows; /* of all tables */
    unsigned index;
    uint64_t serial; /* never used twice: a flush makes a new database, and a swap keeps it */
    struct deadlines deadlines;
    struct entry *agenda; /* of hashes with field deadlines, or NULL: see field_expiry.h */
    struct uses *uses;    /* NULL unless the policy needs them */

    struct expiry_pass {
        bool running;
        struct walk walk;
        int64_t earliest_ms; /* of the deadlines seen or set since it started */
        int64_t started_ms;
    } expiry;

    struct cold_expiry {
        bool running;
        struct walk walk;
        uint64_t table_serial, file_id; /* whose rows it is reading */
        int64_t earliest_ms;            /* of the deadlines that it has left there */
        int64_t started_ms;
    } cold_expiry;

    /* Turning ordinary keys into rows. */
    struct adoption {
        bool running;
        bool wanted_again; /* a key that the pass may have gone by could be a row */
        bool forced;       /* it does not wait for scans */
        struct cursor cursor;
        uint64_t count; /* of all keys that ever went this way, in the pass or by a write */
    } adoption;

    /* Turning the rows of dropped tables into ordinary keys. */
    bool draining;
    struct walk drain;

    bool indexing; /* some index is not yet built */

    struct catalog catalog;
};

struct database *database_create(unsigned index, uint64_t serial);

typedef VECTOR(struct entry *) entry_vector;

/* Frees part of a database, and returns whether any is left. Large values go to `large`, to be freed in
 * steps. */
bool database_free_some(struct database *database, entry_vector *large);

static inline uint64_t database_size(const struct database *database)
{
    return database->keys.count + database->rows;
}

/* Keeps the counts when a key's deadline changes. Either may be DEADLINE_NONE. */
void database_change_deadline(struct database *database, int64_t old_ms, int64_t new_ms);

/* Has every ordinary key looked at, in the background, for whether it could be a row. */
void database_want_adoption(struct database *database);

/* The table that the walk is in, moving on if that one is finished; NULL once it is past all tables. */
struct table *walk_table(const struct database *database, struct walk *walk);

/* The same for a walk that goes by sheets, and so takes siblings together. */
struct sheet *walk_sheet(const struct database *database, struct walk *walk);

static inline bool walk_is_done(const struct walk *walk)
{
    return walk->serial == WALK_ORDINARY_KEYS && walk->cursor.done;
}

/* The next keys of the walk's table: at most `wanted`, and perhaps none. It fares as sheet_next_rows does. */
MUST_USE enum status walk_all_rows(const struct table *table, struct walk *walk, size_t wanted, bool may_wait,
                                   struct row_batch *batch);

/* The same, reading on the spot. It passes over rows that cannot be read, and the depot is then `faulted`. */
struct row_batch walk_rows(const struct table *table, struct walk *walk, size_t wanted);

/* The same for those in memory alone. */
struct row_batch walk_hot_rows(const struct table *table, struct walk *walk, size_t wanted);
