/* All that memory keeps of a cold file: the range of ids that it stands for, where its pages start, and what
 * its rows add up to. One thread at a time. */
#pragma once

#include "table/cold_file.h"

struct cold_page {
    uint64_t first_id; /* it stands for the ids up to the next page's */
    uint32_t offset;
    bool outdated; /* it could not be read when a record was replayed, so it must not be believed again */
};

/* Of one column. */
struct column_tally {
    uint64_t cells;
    int64_t least, most; /* bounds, which need not be tight */
    uint128_t sum;
};

struct extent {
    struct cold_file file;
    uint64_t serial; /* for the cache: a file that is loaded again may have other columns that count */
    uint64_t first_id, last_id;
    uint64_t columns; /* those that count; the file may have others, which a snapshot did not define */
    uint64_t file_rows;
    VECTOR(struct cold_page) pages;

    /* These leave out the rows that are masked. */
    uint64_t rows;
    VECTOR(struct column_tally) tallies; /* by column */

    bool listed;            /* a snapshot may refer to it */
    bool outdated;          /* some page is */
    int64_t unusable_ms;    /* until when no merge is to try it again, by the steady clock */
    int64_t unexpirable_ms; /* and no expiry, by the store's */
};

void extent_free(struct extent *extent);

size_t extent_memory(const struct extent *extent);

/* The index of the page for an id in the extent's range. */
size_t extent_page(const struct extent *extent, uint64_t id);

uint64_t extent_page_last_id(const struct extent *extent, size_t page);
size_t extent_page_size(const struct extent *extent, size_t page);

static inline struct column_tally extent_tally(const struct extent *extent, unsigned column)
{
    return column < extent->tallies.count ? extent->tallies.items[column] : (struct column_tally){0};
}

/* Counts rows that are being written to the file. */
void extent_count(struct extent *extent, const struct loose_rows *rows);

/* Stops counting one. */
void extent_uncount(struct extent *extent, const struct block *block, unsigned row);

/* Appends what a snapshot keeps of it, as if it had only the given columns. */
void extent_describe(const struct extent *extent, uint64_t columns, struct buffer *description);

/* NULL if the description is not valid. */
struct extent *extent_from(struct cold_file file, struct bytes description);
