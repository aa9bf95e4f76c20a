/* Adding and dropping indexes, building them, and keeping rosters in step with writes. Command thread only.
 *
 * An index goes by what a key holds, and not by its form. That a column has one is a record, which snapshots
 * repeat. Its entries are local: each node builds its own in the background, after a start too. */
#pragma once

#include "store/family.h"

/* The column is one of the table's. Adding an index declares the table. */
void indexing_add(struct store *store, struct database *database, struct table *table, unsigned column);

/* The column has one. */
void indexing_drop(struct store *store, struct database *database, struct table *table, unsigned column);

/* Frees a roster; a large one in the background. */
void indexing_discard(struct store *store, struct roster *roster);

/* The rest is private to the store. */

/* Returns whether it got anywhere. */
bool indexing_build_some(struct store *store, struct database *database);

/* How far compaction has come in a database's rosters. Zeroed, it is at the start. */
struct roster_walk {
    struct walk walk;
    size_t part;
    struct cursor cursor;
};

/* Lets the allocator move a part of a roster. False, with nothing done, once there is no more. */
bool indexing_compact_some(const struct database *database, struct roster_walk *at);

void indexing_replay(struct store *store, struct database *database, struct table *table, struct bytes name,
                     bool adds);
void indexing_describe(struct record_writer *records, unsigned database, const struct table *table);

/* For a table that is being dropped; for one that is about to leave the catalog; and for an empty one that
 * takes the place of another. */
void indexing_drop_all(struct store *store, struct table *table);
void indexing_forget(struct store *store, struct database *database, struct table *table);
void indexing_carry_over(struct table *to, const struct table *from);

void indexing_note_values(const struct key *key, bool present);
void indexing_note_straggler(const struct key *key, bool present);
void indexing_note_cell(const struct key *key, unsigned column, int64_t value);

/* Before and after any change to what an existing key holds. */
static ALWAYS_INLINE void indexing_withdraw(const struct key *key)
{
    if (key->table && UNLIKELY(key->table->indexed_columns))
        indexing_note_values(key, false);
}

static ALWAYS_INLINE void indexing_enter(const struct key *key)
{
    if (key->table && UNLIKELY(key->table->indexed_columns))
        indexing_note_values(key, true);
}

/* In place of those two, before one cell of a row is set. The row may be yet to be made. */
static ALWAYS_INLINE void indexing_set_cell(const struct key *key, unsigned column, int64_t value)
{
    if (UNLIKELY(key->table->indexed_columns >> column & 1))
        indexing_note_cell(key, column, value);
}

/* In place of them too: after an ordinary key is inserted, and before one is taken out. */
static ALWAYS_INLINE void indexing_arrive(const struct key *key)
{
    if (key->table && UNLIKELY(key->table->roster))
        indexing_note_straggler(key, true);
}

static ALWAYS_INLINE void indexing_depart(const struct key *key)
{
    if (key->table && UNLIKELY(key->table->roster))
        indexing_note_straggler(key, false);
}
