#include "grid/byte_column.h"

static size_t cell_count(const struct column *column)
{
    return bits_count(column_present(column));
}

static bool has_cell(const struct column *column, unsigned row)
{
    return column_present(column) >> row & 1;
}

static size_t rank_of(const struct column *column, unsigned row)
{
    return bits_count(column_present(column) & bits_below(row));
}

/* The bytes of the first `count` cells. */
static size_t length_before(const struct column *column, size_t count)
{
    return count ? load_u16(column->codes + 2 * (count - 1)) : 0;
}

struct bytes byte_column_get(const struct column *column, unsigned row)
{
    size_t rank = rank_of(column, row), start = length_before(column, rank);
    return (struct bytes){(const char *)column->codes + 2 * cell_count(column) + start,
                          length_before(column, rank + has_cell(column, row)) - start};
}

ptrdiff_t byte_column_growth(const struct column *column, unsigned row, const struct bytes *value)
{
    size_t old_size = has_cell(column, row) ? 2 + byte_column_get(column, row).length : 0;
    return (ptrdiff_t)(value ? 2 + value->length : 0) - (ptrdiff_t)old_size;
}

void byte_column_set(struct column *column, unsigned row, const struct bytes *value)
{
    size_t count = cell_count(column), rank = rank_of(column, row),
           old_end_size = has_cell(column, row) ? 2 : 0, end_size = value ? 2 : 0,
           length = value ? value->length : 0, start = length_before(column, rank);
    struct bytes old = byte_column_get(column, row);
    size_t tail_length = length_before(column, count) - start - old.length;

    /* The middle is the later ends and the earlier bytes; the tail is the later bytes. */
    uint8_t *own_end = column->codes + 2 * rank, *old_tail = (uint8_t *)old.data + old.length;
    size_t middle_length = (size_t)((const uint8_t *)old.data - own_end) - old_end_size;
    uint8_t *cell = own_end + end_size + middle_length;
    if (end_size < old_end_size)
        memmove(own_end, own_end + old_end_size, middle_length);
    memmove(cell + length, old_tail, tail_length);
    if (end_size > old_end_size)
        memmove(own_end + end_size, own_end, middle_length);
    if (value) {
        save_u16(own_end, (uint16_t)(start + length));
        bytes_copy((char *)cell, *value);
    }
    for (uint8_t *end = own_end + end_size; end < cell - start; end += 2)
        save_u16(end, (uint16_t)(load_u16(end) + length - old.length));

    column->low_plane = (column->low_plane & ~((uint64_t)1 << row)) | (uint64_t)(value != NULL) << row;
    column_save_planes(column);
}

void byte_column_unpack(const struct column *column, struct byte_cells *cells)
{
    cells->present = column_present(column);
    for (uint64_t rest = cells->present; rest; rest &= rest - 1)
        cells->values[bits_lowest(rest)] = byte_column_get(column, bits_lowest(rest));
}

size_t byte_column_pack(uint8_t *to, const struct byte_cells *cells)
{
    if (!cells->present)
        return 0;
    save_u16(to, BYTE_COLUMN_FORMAT);
    column_save_planes(&(struct column){.start = to, .low_plane = cells->present});
    uint8_t *end = to + COLUMN_HEADER_SIZE;
    char *first = (char *)end + 2 * (size_t)bits_count(cells->present), *at = first;
    for (uint64_t rest = cells->present; rest; rest &= rest - 1, end += 2) {
        at = bytes_copy(at, cells->values[bits_lowest(rest)]);
        save_u16(end, (uint16_t)(at - first));
    }
    return (size_t)(at - (char *)to);
}

bool byte_column_is_valid(uint8_t *start, size_t size, unsigned rows)
{
    if (size < COLUMN_HEADER_SIZE)
        return false;
    struct column column = column_open(start);
    size_t count = cell_count(&column), head_size = COLUMN_HEADER_SIZE + 2 * count;
    if (!column_holds_bytes(&column) || count == 0 || column.high_plane != 0 ||
        column.low_plane > bits_mask(rows) || size < head_size)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (length_before(&column, i + 1) - length_before(&column, i) > BYTE_CELL_MAX_SIZE)
            return false;
    }
    return size == head_size + length_before(&column, count);
}
