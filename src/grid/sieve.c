#include "grid/sieve.h"

static ALWAYS_INLINE uint64_t rows_of_class(const struct column *column, unsigned class)
{
    return (class & 1 ? column->low_plane : ~column->low_plane) &
           (class & 2 ? column->high_plane : ~column->high_plane);
}

static ALWAYS_INLINE int64_t value_of(const struct column *column, unsigned row)
{
    unsigned width = column_width(column, column_class(column, row));
    return column_value(column, bits_read(column->codes, column_bits(column, bits_below(row)), width));
}

/* Ranges are a start and a length less one, modulo 2^64, as the codes are. */
HOT_PATH uint64_t sieve_between(const struct block *block, unsigned index, uint64_t rows, int64_t low,
                                int64_t high)
{
    if (!block_has_column(block, index))
        return 0;
    struct column column = block_column(block, index);
    uint64_t span = (uint64_t)high - (uint64_t)low, passed = 0, unsure = 0;
    UNROLL for (unsigned class = 1; class <= 3; class ++)
    {
        uint64_t reach = bits_mask(column_width(&column, class));
        uint64_t least = column.format & COLUMN_BASED ? (uint64_t)column_value(&column, reach) : 0;
        uint64_t offset = least - (uint64_t)low, members = rows_of_class(&column, class);
        bool inside = (offset <= span) & (reach <= span - offset),
             outside = (offset > span) & (reach <= ~offset);
        passed |= members & (0 - (uint64_t)inside);
        unsure |= members & ((uint64_t)(inside | outside) - 1);
    }
    for (unsure &= rows; unsure; unsure &= unsure - 1) {
        unsigned row = bits_lowest(unsure);
        passed |= (uint64_t)((uint64_t)value_of(&column, row) - (uint64_t)low <= span) << row;
    }
    return passed & rows;
}

HOT_PATH void sieve_values(const struct block *block, unsigned index, uint64_t rows,
                           int64_t values[BLOCK_ROWS])
{
    struct column column = block_column(block, index);
    for (; rows; rows &= rows - 1)
        values[bits_lowest(rows)] = value_of(&column, bits_lowest(rows));
}
