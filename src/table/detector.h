/* Finds the families of keys that deserve a table, in fixed memory. Command thread only.
 *
 * Each pattern counts up in a cell that its digest picks, and counts down any other that holds the cell. So a
 * family is found unless unrelated keys outnumber it by thousands to one. */
#pragma once

#include "table/pattern.h"

enum {
    DETECTOR_CELLS = 4096
};

/* A zeroed detector has seen nothing. */
struct detector {
    struct detector_cell {
        uint32_t signature;
        uint32_t count;
        uint32_t last_id; /* so that one key, made again and again, is not a family */
    } cells[DETECTOR_CELLS];
};

/* Counts a new key that could have been a row. Keys of a different `kind` are counted apart. True if it is
 * the `threshold`th of a family, whose pattern is then set, and whose count starts over. */
bool detector_note(struct detector *detector, struct bytes key, uint64_t kind, uint32_t threshold,
                   struct pattern *pattern);
