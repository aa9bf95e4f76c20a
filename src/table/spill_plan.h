/* Chooses which ids of a sheet go to disk next. Command thread only.
 *
 * Two hands go over the ids. One looks for an extent with so much overlay that writing it anew pays. The
 * other looks for the lowest range that has never been spilled. Both pass over what clients use more than the
 * rest. */
#pragma once

#include "grid/span.h"

struct sheet;

enum {
    USE_SAMPLES = 2048
};

/* Some of the rows that commands have named lately. */
struct use_samples {
    struct use_sample {
        const struct sheet *sheet; /* only to compare with */
        uint64_t id;
    } samples[USE_SAMPLES];
    uint64_t count;
};

/* Zeroed, both are at the start. */
struct spill_hands {
    uint64_t merge_id, fresh_id;
    bool merge_wrapped, fresh_wrapped;
    unsigned idle_rounds; /* that both have made since the last find */
    unsigned finds;
    int64_t resting_ms; /* until when, by the steady clock, nothing is to be had of the sheet */
};

/* The most of a grid that one merge takes. */
struct chunk_size {
    size_t bytes, blocks;
};

/* Looks a little further for about a chunk of hot rows. No span that it finds has ids on both sides of
 * the sheet's `copied_below`. */
bool spill_plan_step(struct sheet *sheet, const struct use_samples *uses, struct chunk_size chunk,
                     int64_t now_ms, struct id_span *span);
