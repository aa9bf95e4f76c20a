/* The cold rows of one sheet. Command thread only.
 *
 * Invariants:
 *  1. Extents are in order of id, and their ranges do not overlap.
 *  2. A row of a file counts unless its id is in `masks`. Every mask is in the range of an extent.
 *  3. A row is in the sheet's grid, or counts in a file, and never both.
 *
 * So a row is changed by first moving it to the grid, which masks it, and all else that the store does knows
 * of the grid alone. The mask stays if the row is then deleted, until a merge writes the file anew. */
#pragma once

#include "table/depot.h"
#include "table/merge.h"
#include "table/table.h"

struct shelf {
    struct depot *depot;
    struct link link; /* among the depot's shelves */
    struct sheet *sheet;
    extent_vector extents;
    struct grid masks;
    struct cursor compacted;             /* of those */
    uint64_t rows, cells[BLOCK_COLUMNS]; /* that count */
    uint64_t disk_bytes, index_bytes, outdated_files;
    bool in_use; /* until its freeing begins */

    /* While a merge runs: its range, and the rows that have left it meanwhile, as they were. */
    struct id_span merging;
    struct grid moved;
};

/* Gives the sheet a shelf, if it has none. */
struct shelf *shelf_open(struct sheet *sheet, struct depot *depot);

/* Frees some of the shelf of a sheet that is no longer used. Returns whether any is left. */
bool shelf_free_some(struct sheet *sheet);

/* Lets the allocator move the next few blocks of masks. Returns whether there are more; if not, it starts
 * over. */
bool shelf_compact_some(struct shelf *shelf);

/* The index of the first extent that does not end before the id; perhaps their count. */
size_t shelf_index_from(const struct shelf *shelf, uint64_t id);

/* The extent that has the id in its range, or NULL. */
struct extent *shelf_extent(const struct shelf *shelf, uint64_t id);

/* Cuts a span to the extent at one of its ends, and returns that; or to the gap there, and returns NULL. */
const struct extent *shelf_narrow(const struct shelf *shelf, struct id_span *span, bool backward);

/* Takes an extent that lies beyond the others. False, with the extent still the caller's, if it does not. */
MUST_USE bool shelf_append(struct shelf *shelf, struct extent *extent);

uint64_t table_cold_rows(const struct table *table);

struct cold_row {
    struct extent *extent;
    struct piece *piece;
    unsigned row;
};

/* For an id that the grid does not have. STATUS_OK, STATUS_NOT_FOUND, or as depot_fetch, in which case only
 * the extent is set. */
MUST_USE enum status shelf_find(const struct shelf *shelf, uint64_t id, enum read_lane lane,
                                struct cold_row *found);

/* Moves a row that was just found to the grid. */
void shelf_warm(struct shelf *shelf, const struct cold_row *row);

/* Notes that an id which was just not found needs no reading again. */
void shelf_mask_absent(struct shelf *shelf, uint64_t id);

/* The next rows from one end of a span that is not done, hot or cold, which are taken off it. There may be
 * none. With STATUS_NOT_YET the span is unchanged, and a read is under way in LANE_BULK. With
 * STATUS_COLD_FAILED it has lost the unreadable ids. The block lasts until the next change or call. */
MUST_USE enum status sheet_next_rows(const struct sheet *sheet, struct id_span *span, bool backward,
                                     bool may_wait, struct row_batch *batch);

/* The id of a cold row picked at random, or one near it, from a shelf that has rows. */
MUST_USE enum status shelf_random(const struct shelf *shelf, uint64_t *random_state, bool may_wait,
                                  uint64_t *id);

/* Fills in a job for a range, which has at most one extent and all of that. It takes hot rows up to about
 * `hot_bytes`. */
void shelf_begin_merge(struct shelf *shelf, struct id_span span, size_t hot_bytes, struct merge_job *job);

/* Puts the job's extents in place, unless it failed. Rows that have changed meanwhile stay hot. A shelf that
 * is left with nothing is freed. */
void shelf_end_merge(struct shelf *shelf, struct merge_job *job);
