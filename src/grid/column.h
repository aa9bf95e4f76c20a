/* One column of a block: up to 64 cells, each absent or a signed 64-bit value.
 *
 *   u16 format      three widths of 5 bits each, in nibbles and ascending; the top bit says "based"
 *   u64 planes[2]   two bits a row, its size class: 0 for absent, else which width its code has
 *   i64 base        only if based
 *   codes           those of the present rows, in order
 *
 * A code is the value itself or, if based, the zigzagged distance from the base. Counting the classes below
 * a row locates its code, and a code may be wider than it needs, so most increments happen in place. */
#pragma once

#include "base/bits.h"

enum {
    COLUMN_ROWS = 64,
    COLUMN_HEADER_SIZE = 18,
    COLUMN_BASED = 0x8000,
    COLUMN_MAX_SIZE = COLUMN_HEADER_SIZE + 8 + 8 * COLUMN_ROWS,
};

/* A column unpacked. The values of absent rows mean nothing. */
struct cells {
    uint64_t present;
    int64_t values[COLUMN_ROWS];
};

/* A column's header, read. */
struct column {
    uint8_t *start;
    uint8_t *codes;
    unsigned format;
    uint64_t low_plane, high_plane;
};

static ALWAYS_INLINE struct column column_open(uint8_t *start)
{
    unsigned format = load_u16(start);
    uint8_t *codes = start + COLUMN_HEADER_SIZE + (format & COLUMN_BASED ? 8 : 0);
    return (struct column){start, codes, format, load_u64(start + 2), load_u64(start + 10)};
}

static ALWAYS_INLINE void column_save_planes(const struct column *column)
{
    save_u64(column->start + 2, column->low_plane);
    save_u64(column->start + 10, column->high_plane);
}

static ALWAYS_INLINE uint64_t column_present(const struct column *column)
{
    return column->low_plane | column->high_plane;
}

static ALWAYS_INLINE unsigned column_class(const struct column *column, unsigned row)
{
    return (unsigned)(column->low_plane >> row & 1) | (unsigned)(column->high_plane >> row & 1) << 1;
}

/* In bits; 0 for the class of absent cells. */
static ALWAYS_INLINE unsigned column_width(const struct column *column, unsigned class)
{
    return column->format << 7 >> 5 * class & 31 << 2;
}

/* The bits that the codes of the given rows take together. */
static ALWAYS_INLINE unsigned column_bits(const struct column *column, uint64_t rows)
{
    uint64_t low = column->low_plane & rows, high = column->high_plane & rows;
    unsigned both = bits_count(low & high);
    return (bits_count(low) - both) * column_width(column, 1) +
           (bits_count(high) - both) * column_width(column, 2) + both * column_width(column, 3);
}

static ALWAYS_INLINE uint64_t column_code(const struct column *column, int64_t value)
{
    if (!(column->format & COLUMN_BASED))
        return (uint64_t)value;
    return zigzag((int64_t)((uint64_t)value - load_u64(column->start + COLUMN_HEADER_SIZE)));
}

static ALWAYS_INLINE int64_t column_value(const struct column *column, uint64_t code)
{
    if (!(column->format & COLUMN_BASED))
        return (int64_t)code;
    return (int64_t)((uint64_t)unzigzag(code) + load_u64(column->start + COLUMN_HEADER_SIZE));
}

/* A cell that is present. Any change to its block but cell_overwrite ends its use. */
struct cell {
    int64_t value;
    uint8_t *codes; /* NULL if its code is not simply its value */
    unsigned at, width;
};

static ALWAYS_INLINE bool column_find(const struct column *column, unsigned row, struct cell *cell)
{
    unsigned class = column_class(column, row);
    if (class == 0)
        return false;
    unsigned at = column_bits(column, bits_below(row)), width = column_width(column, class);
    *cell = (struct cell){column_value(column, bits_read(column->codes, at, width)),
                          column->format & COLUMN_BASED ? NULL : column->codes, at, width};
    return true;
}

/* A short cut for most increments. False, with nothing changed, if the value does not fit where the cell is.
 */
static ALWAYS_INLINE bool cell_overwrite(const struct cell *cell, int64_t value)
{
    bool fits = cell->codes && cell->width < 57 && (uint64_t)value >> cell->width == 0;
    if (fits)
        bits_write(cell->codes, cell->at, cell->width, (uint64_t)value);
    return fits;
}

void column_unpack(const struct column *column, struct cells *cells);

/* Packs in the format that takes least room, and returns the size: 0 if no cell is present. `to` has room for
 * COLUMN_MAX_SIZE bytes and 8 more. */
size_t column_pack(uint8_t *to, const struct cells *cells);

/* Whether `size` untrusted bytes are a column of at most `rows` rows. */
bool column_is_valid(uint8_t *start, size_t size, unsigned rows);
