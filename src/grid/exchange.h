/* Changing many rows of a grid at once, by packing their blocks anew. Command thread only. */
#pragma once

#include "grid/rows.h"

/* Gives the rows with these ids the cells of `rows`, in place of all that they had in `columns`. A row is
 * added if it is missing, and removed if it is left with no cell. The cells that were replaced end up in
 * `old`, which has the same ids.
 *
 * The ids ascend, `rows` has cells in those columns only, and neither it nor the grid holds bytes. */
void grid_exchange(struct grid *grid, const struct loose_rows *rows, uint64_t columns,
                   struct loose_rows *old);
