/* Walks the whole store in steps, while it goes on changing, and writes it as records. Command thread only.
 *
 * The records are right only together with the log from the start of the walk to its end. That holds because:
 *  1. A key that is there throughout is copied at least once. Tables go before ordinary keys, so a row that
 * leaves is not missed, and the store is pinned, so that no ordinary key becomes a row.
 *  2. A later copy replaces an earlier one, in whichever form that was.
 *  3. Any other key, table or column is made or removed by the log, so it need not be copied.
 *  4. A database keeps the number that it had at the start, and the log repeats the swaps. A flushed one is
 * left.
 *  5. A list is copied as it was at one moment, however many steps that takes.
 *  6. So is a cold file together with the hot rows in its range: see cold_dump.c.
 */
#pragma once

#include "store/store.h"

struct dump {
    uint64_t *database_serials;      /* by number, at the start */
    struct source_mark source;       /* the same */
    const struct key_filter *filter; /* or NULL */
    unsigned database;
    struct walk walk; /* its serial is that of a sheet */

    /* Stand-ins for the values that take several steps: the name, with the type and encoding as the value. */
    entry_vector large;
    struct cursor large_cursor;
    uint64_t large_covered_bytes;
    struct entry *shared_list; /* if the last of those is a list: what is still to be written of it */

    uint64_t covered_bytes; /* of memory, for telling how far it is */
    uint64_t keys;          /* ordinary ones, so far */
    bool spoiled;           /* it has met a cold file that lacks changes, which only the log has */
};

/* Pins the store, and writes the definitions of the tables. */
void dump_start(struct dump *dump, struct store *store, struct record_writer *records);

/* The same for a walk of only the ordinary keys that pass the filter, which is borrowed. It ends no group. */
void dump_start_keys(struct dump *dump, struct store *store, const struct key_filter *filter);

/* Whether it has begun on a value that it copies as of one moment. */
static inline bool dump_is_within_value(const struct dump *dump)
{
    return dump->shared_list;
}

/* Writes a few kilobytes. Returns whether there is more. */
bool dump_step(struct dump *dump, struct store *store, struct record_writer *records);

/* At the end, or to give up. */
void dump_stop(struct dump *dump, struct store *store);

/* What `covered_bytes` would come to for a walk of all that there is now. */
uint64_t dump_total_bytes(void);
