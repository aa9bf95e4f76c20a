/* What a grid whose blocks have a column of bytes needs besides grid.h. Command thread only. */
#pragma once

#include "base/memory.h"
#include "grid/grid.h"

/* As block_set_bytes. */
static inline void grid_set_bytes(struct grid *grid, struct grid_place place, struct bytes value)
{
    grid->block_bytes -= bulk_footprint(block_size(*place.slot));
    block_set_bytes(place.slot, place.row, value);
    grid->block_bytes += bulk_footprint(block_size(*place.slot));
}
