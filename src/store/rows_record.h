/* The ROWS record, which gives up to 64 keys of one pattern their whole values at once. Command thread only.
 *
 * Its block has the deadlines in column 0, and then a string's value or a hash's fields. A row with no cells
 * is a key that is deleted. Like any record it means the same whatever tables its reader has: it stands for a
 * DELETE of each key, and a record for each cell. It causes no event, so it is only for keys that no client
 * sees change: those that move between shards, and those of an RDB file that is being loaded. */
#pragma once

#include "grid/rows.h"
#include "store/store.h"

/* Unpacks one of the blocks of a table that holds no texts, in the layout of the record. */
void rows_record_unpack(struct loose_rows *rows, const struct table *table, const struct block *block);

void rows_record_write(struct record_writer *records, unsigned database, const struct table *table,
                       const struct loose_rows *rows);

/* The same without a table, and on any thread. Strings need no fields. */
void rows_record_write_as(struct record_writer *records, const struct record_head *head,
                          const struct bytes fields[], const struct loose_rows *rows);

/* Whether the table's blocks can be changed as a whole, with nobody to tell of each key. */
bool rows_can_be_exchanged(const struct store *store, const struct database *database,
                           const struct table *table);

/* Removes keys from such a table, and logs that. The rows have no cells. */
void rows_delete(struct store *store, struct database *database, struct table *table,
                 const struct loose_rows *rows);

/* These two are false if the record is not valid. The second writes the records that it stands for. */
MUST_USE bool rows_record_apply(struct store *store, const struct record_head *head,
                                const struct bytes items[], size_t count);
MUST_USE bool rows_record_expand(struct record_writer *records, const struct record_head *head,
                                 const struct bytes items[], size_t count);
