#include "grid/block.h"

#include "base/memory.h"

enum {
    HEADER_SIZE = offsetof(struct block, offsets),
    LOWS_MAX_SIZE = 8 * BLOCK_ROWS,
    BUCKET_BITS = 6,
    BUCKETS = 1 << BUCKET_BITS,
};

_Static_assert(HEADER_SIZE + 2 + LOWS_MAX_SIZE + (2 + COLUMN_MAX_SIZE) * BLOCK_BYTE_COLUMN + 2 +
                       BYTE_COLUMN_MAX_SIZE <=
                   BLOCK_MAX_SIZE,
               "the largest block is one with bytes");

static uint128_t get_buckets(const struct block *block)
{
    return (uint128_t)block->buckets[1] << 64 | block->buckets[0];
}

static void set_buckets(struct block *block, uint128_t buckets)
{
    block->buckets[0] = (uint64_t)buckets;
    block->buckets[1] = (uint64_t)(buckets >> 64);
}

static ALWAYS_INLINE unsigned select_wide(uint64_t low, uint64_t high, unsigned rank)
{
    unsigned in_low = bits_count(low);
    uint64_t in_high = 0 - (uint64_t)(rank >= in_low);
    return (unsigned)(64 & in_high) + bits_select(low ^ ((low ^ high) & in_high), rank - (in_low & in_high));
}

static ALWAYS_INLINE uint64_t low_of(const struct block *block, unsigned row)
{
    return bits_read(block_lows(block), row * block->low_bits, block->low_bits);
}

bool block_find(const struct block *block, uint64_t id, unsigned *row)
{
    uint64_t distance = id - block->base_id, bucket = distance >> block->low_bits;
    if (UNLIKELY(id < block->base_id || bucket >= BUCKETS)) {
        *row = id < block->base_id ? 0 : block->rows;
        return false;
    }

    /* The bucket's rows are the run of set bits that ends at its zero. */
    unsigned zero = select_wide(~block->buckets[0], ~block->buckets[1], (unsigned)bucket);
    unsigned end = zero - (unsigned)bucket;
    uint64_t gaps = ~(uint64_t)(get_buckets(block) << 1 << (127 - zero) >> 64);
    unsigned first = end - (64 - bits_needed(gaps));
    uint64_t low = distance & bits_below(block->low_bits);

    /* Few buckets hold more than four rows, and those are searched without a branch. */
    unsigned at = first;
    while (UNLIKELY(end - at > 4)) {
        unsigned middle = (at + end) / 2;
        if (low_of(block, middle) <= low)
            at = middle;
        else
            end = middle;
    }
    at += 2 * ((at + 2 < end) & (low_of(block, MIN(at + 2, end)) <= low));
    at += (at + 1 < end) & (low_of(block, MIN(at + 1, end)) <= low);
    uint64_t nearest = low_of(block, at);
    *row = at + ((at < end) & (nearest < low));
    return (at < end) & (nearest == low);
}

uint64_t block_id(const struct block *block, unsigned row)
{
    uint64_t bucket = select_wide(block->buckets[0], block->buckets[1], row) - row;
    return block->base_id + (bucket << block->low_bits | low_of(block, row));
}

uint64_t block_last_id(const struct block *block)
{
    unsigned row = block->rows - 1U;
    uint64_t end = block->buckets[1] ? 64 + bits_needed(block->buckets[1]) : bits_needed(block->buckets[0]);
    return block->base_id + ((end - 1 - row) << block->low_bits | low_of(block, row));
}

void block_ids(const struct block *block, uint64_t ids[BLOCK_ROWS])
{
    const uint8_t *lows = block_lows(block);
    uint64_t base_id = block->base_id;
    unsigned row = 0, low_bits = block->low_bits;
    for (unsigned word = 0; word < 2; word++) {
        for (uint64_t rest = block->buckets[word]; rest; rest &= rest - 1, row++) {
            uint64_t bucket = 64 * word + bits_lowest(rest) - row;
            ids[row] = base_id + (bucket << low_bits | bits_read(lows, row * low_bits, low_bits));
        }
    }
}

uint64_t block_rows_with(const struct block *block, uint64_t columns)
{
    uint64_t rows = 0;
    for (columns &= bits_mask(block->columns); columns; columns &= columns - 1) {
        if (block_has_column(block, bits_lowest(columns))) {
            struct column column = block_column(block, bits_lowest(columns));
            rows |= column_present(&column);
        }
    }
    return rows;
}

uint64_t block_columns_of(const struct block *block, unsigned row)
{
    uint64_t columns = 0;
    for (unsigned i = 0; i < block->columns; i++) {
        if (block_has_column(block, i)) {
            struct column column = block_column(block, i);
            columns |= (column_present(&column) >> row & 1) << i;
        }
    }
    return columns;
}

void block_cells(const struct block *block, unsigned column, struct cells *cells)
{
    cells->present = 0;
    if (block_has_column(block, column)) {
        struct column opened = block_column(block, column);
        column_unpack(&opened, cells);
    }
}

/* Fills in the header's part of the ids, writes their low bits to `lows`, and returns the size of those. */
static size_t pack_ids(struct block *block, uint8_t *lows, const uint64_t ids[], unsigned rows)
{
    uint64_t base_id = ids[0];
    unsigned low_bits = bits_needed((ids[rows - 1] - base_id) >> BUCKET_BITS);
    uint128_t buckets = 0;
    struct bit_writer writer = {lows};
    for (unsigned row = 0; row < rows; row++) {
        uint64_t distance = ids[row] - base_id;
        buckets |= (uint128_t)1 << ((distance >> low_bits) + row);
        bit_writer_add(&writer, distance & bits_below(low_bits), low_bits);
    }
    block->base_id = base_id;
    block->rows = (uint8_t)rows;
    block->low_bits = (uint8_t)low_bits;
    set_buckets(block, buckets);
    return (size_t)(bit_writer_finish(&writer) - lows);
}

static void draft_start(union block_draft *draft, const uint64_t ids[], unsigned rows, unsigned columns)
{
    draft->block.columns = (uint16_t)columns;
    uint8_t *lows = block_lows(&draft->block);
    draft->block.offsets[0] = (uint16_t)(lows + pack_ids(&draft->block, lows, ids, rows) - draft->bytes);
}

static struct block *draft_finish(const union block_draft *draft)
{
    size_t size = block_size(&draft->block);
    return memcpy(bulk_allocate(size), draft->bytes, size);
}

struct block *block_create(const uint64_t ids[], unsigned rows)
{
    union block_draft draft;
    draft_start(&draft, ids, rows, 0);
    return draft_finish(&draft);
}

const struct block *block_pack(union block_draft *draft, const uint64_t ids[], unsigned rows,
                               const struct cells cells[], unsigned columns, const struct byte_cells *bytes)
{
    draft_start(draft, ids, rows, columns);
    for (unsigned i = 0; i < columns; i++) {
        uint8_t *to = draft->bytes + draft->block.offsets[i];
        to += i == BLOCK_BYTE_COLUMN && bytes->present ? byte_column_pack(to, bytes)
                                                       : column_pack(to, &cells[i]);
        draft->block.offsets[i + 1] = (uint16_t)(to - draft->bytes);
    }
    return &draft->block;
}

static void gather_cells(const struct block *left, const struct block *right, unsigned first, unsigned rows,
                         unsigned column, struct cells *cells)
{
    int64_t values[2 * BLOCK_ROWS];
    block_cells(left, column, cells);
    uint128_t present = cells->present;
    memcpy(values, cells->values, sizeof cells->values);
    if (right) {
        block_cells(right, column, cells);
        present |= (uint128_t)cells->present << left->rows;
        memcpy(values + left->rows, cells->values, sizeof cells->values);
    }
    cells->present = (uint64_t)(present >> first) & bits_mask(rows);
    memcpy(cells->values, values + first, rows * sizeof *values);
}

static size_t copy_bytes(uint8_t *to, const struct block *left, const struct block *right, unsigned first,
                         unsigned rows)
{
    struct byte_cells cells = {0};
    for (unsigned i = 0; i < rows; i++) {
        bool in_right = right && first + i >= left->rows;
        const struct block *block = in_right ? right : left;
        unsigned row = first + i - (in_right ? left->rows : 0);
        if (block_has_cell(block, row, BLOCK_BYTE_COLUMN)) {
            cells.present |= (uint64_t)1 << i;
            cells.values[i] = block_bytes(block, row);
        }
    }
    return byte_column_pack(to, &cells);
}

struct block *block_copy(const struct block *left, const struct block *right, unsigned first, unsigned rows,
                         uint64_t columns)
{
    if (first + rows <= left->rows)
        right = NULL;
    uint64_t ids[2 * BLOCK_ROWS];
    block_ids(left, ids);
    if (right)
        block_ids(right, ids + left->rows);

    unsigned count = 0;
    for (unsigned i = 0; i < left->columns || (right && i < right->columns); i++) {
        if (columns >> i & 1 && (block_has_column(left, i) || (right && block_has_column(right, i))))
            count = i + 1;
    }

    union block_draft draft;
    draft_start(&draft, ids + first, rows, count);
    for (unsigned i = 0; i < count; i++) {
        uint16_t *offsets = &draft.block.offsets[i];
        if (i == BLOCK_BYTE_COLUMN && (block_has_bytes(left) || (right && block_has_bytes(right)))) {
            offsets[1] =
                (uint16_t)(offsets[0] + copy_bytes(draft.bytes + offsets[0], left, right, first, rows));
            continue;
        }
        struct cells cells;
        cells.present = 0;
        if (columns >> i & 1)
            gather_cells(left, right, first, rows, i, &cells);
        offsets[1] = (uint16_t)(offsets[0] + column_pack(draft.bytes + offsets[0], &cells));
    }
    return draft_finish(&draft);
}

void block_free(struct block *block)
{
    bulk_free(block, block_size(block));
}

/* Adds or removes bytes at the end of what precedes a column: the column before it, or the low bits. */
static void resize_before(struct block **owner, unsigned column, ptrdiff_t change)
{
    if (change == 0)
        return;
    struct block *block = *owner;
    size_t size = block_size(block), start = block->offsets[column];
    if (change > 0)
        block = bulk_resize(block, size, size + (size_t)change);
    if (start < size)
        memmove((uint8_t *)block + start + change, (uint8_t *)block + start, size - start);
    for (unsigned i = column; i <= block->columns; i++)
        block->offsets[i] = (uint16_t)(block->offsets[i] + change);
    *owner = change > 0 ? block : bulk_resize(block, size, size + (size_t)change);
}

static void widen(struct block **owner, unsigned columns)
{
    size_t size = block_size(*owner), extra = 2 * (size_t)(columns - (*owner)->columns);
    struct block *block = *owner = bulk_resize(*owner, size, size + extra);
    uint8_t *lows = block_lows(block);
    memmove(lows + extra, lows, size - (size_t)(lows - (uint8_t *)block));
    for (unsigned i = 0; i <= columns; i++)
        block->offsets[i] = (uint16_t)((i <= block->columns ? block->offsets[i] : size) + extra);
    block->columns = (uint16_t)columns;
}

/* Packs a column anew, with one cell set, or removed if `value` is NULL. */
static NEVER_INLINE void repack_column(struct block **owner, unsigned row, unsigned column,
                                       const int64_t *value)
{
    if (column >= (*owner)->columns)
        widen(owner, column + 1);
    struct cells cells;
    block_cells(*owner, column, &cells);
    cells.present = (cells.present & ~((uint64_t)1 << row)) | (uint64_t)(value != NULL) << row;
    cells.values[row] = value ? *value : 0;

    uint8_t packed[COLUMN_MAX_SIZE + 8];
    size_t size = column_pack(packed, &cells), start = (*owner)->offsets[column];
    resize_before(owner, column + 1, (ptrdiff_t)(start + size) - (*owner)->offsets[column + 1]);
    memcpy((uint8_t *)*owner + start, packed, size);
}

/* Moves a cell to another size class, making or closing the room for its code. */
static void reclassify(struct block **owner, unsigned row, unsigned index, unsigned class, uint64_t code)
{
    struct column column = block_column(*owner, index);
    unsigned old_width = column_width(&column, column_class(&column, row)),
             width = column_width(&column, class);
    unsigned at = column_bits(&column, bits_below(row)), total = column_bits(&column, UINT64_MAX);
    ptrdiff_t change = (ptrdiff_t)bits_to_bytes(total - old_width + width) - (ptrdiff_t)bits_to_bytes(total);

    if (change > 0) {
        resize_before(owner, index + 1, change);
        column = block_column(*owner, index);
    }
    if (at + old_width < total && width != old_width)
        bits_move(column.codes, at + width, at + old_width, total - at - old_width);
    bits_write(column.codes, at, width, code);
    uint64_t others = ~((uint64_t)1 << row);
    column.low_plane = (column.low_plane & others) | (uint64_t)(class & 1) << row;
    column.high_plane = (column.high_plane & others) | (uint64_t)(class >> 1) << row;
    column_save_planes(&column);
    if (change < 0)
        resize_before(owner, index + 1, change);
}

static NEVER_INLINE void grow_cell(struct block **owner, unsigned row, unsigned index, int64_t value)
{
    struct column column = block_column(*owner, index);
    uint64_t code = column_code(&column, value);
    unsigned needed = bits_needed(code);
    unsigned class = 1U + (needed > column_width(&column, 1)) + (needed > column_width(&column, 2));
    /* As the widest class fills up, see now and then whether other widths have become better. */
    bool crowded = class == 3 && bits_count(column.low_plane & column.high_plane) % 16 == 15;
    if (needed > column_width(&column, 3) || crowded)
        repack_column(owner, row, index, &value);
    else
        reclassify(owner, row, index, class, code);
}

void block_set(struct block **block, unsigned row, unsigned column, int64_t value)
{
    if (UNLIKELY(!block_has_column(*block, column))) {
        repack_column(block, row, column, &(int64_t){value});
        return;
    }
    struct column opened = block_column(*block, column);
    unsigned class = column_class(&opened, row), width = column_width(&opened, class);
    uint64_t code = column_code(&opened, value);
    if (class != 0 && code <= bits_mask(width))
        bits_write(opened.codes, column_bits(&opened, bits_below(row)), width, code);
    else
        grow_cell(block, row, column, value);
}

/* Sets a cell of a byte column that exists, or removes it if `value` is NULL. */
static void change_bytes(struct block **owner, unsigned row, const struct bytes *value)
{
    struct column column = block_column(*owner, BLOCK_BYTE_COLUMN);
    ptrdiff_t growth = byte_column_growth(&column, row, value);
    resize_before(owner, BLOCK_BYTE_COLUMN + 1, MAX(growth, 0));
    column = block_column(*owner, BLOCK_BYTE_COLUMN);
    byte_column_set(&column, row, value);
    resize_before(owner, BLOCK_BYTE_COLUMN + 1,
                  MIN(growth, 0) - (column_present(&column) ? 0 : COLUMN_HEADER_SIZE));
}

void block_set_bytes(struct block **block, unsigned row, struct bytes value)
{
    ASSERT(value.length <= BYTE_CELL_MAX_SIZE && (*block)->columns <= BLOCK_BYTE_COLUMN + 1);
    if (!block_has_column(*block, BLOCK_BYTE_COLUMN)) {
        widen(block, BLOCK_BYTE_COLUMN + 1);
        resize_before(block, BLOCK_BYTE_COLUMN + 1, COLUMN_HEADER_SIZE);
        uint8_t *start = (uint8_t *)*block + (*block)->offsets[BLOCK_BYTE_COLUMN];
        save_u16(memset(start, 0, COLUMN_HEADER_SIZE), BYTE_COLUMN_FORMAT);
    }
    change_bytes(block, row, &value);
}

void block_unset(struct block **block, unsigned row, unsigned column)
{
    uint64_t present = block_rows_with(*block, (uint64_t)1 << column);
    if (column == BLOCK_BYTE_COLUMN && block_has_bytes(*block))
        change_bytes(block, row, NULL);
    else if (present == (uint64_t)1 << row)
        repack_column(block, row, column, NULL);
    else if (present >> row & 1)
        reclassify(block, row, column, 0, 0);
}

/* Opens a place for a row in every column, or closes one that has no cells. */
static void shift_planes(struct block *block, unsigned row, bool opening)
{
    uint64_t below = bits_below(row);
    for (unsigned i = 0; i < block->columns; i++) {
        if (!block_has_column(block, i))
            continue;
        struct column column = block_column(block, i);
        uint64_t low = column.low_plane & ~below, high = column.high_plane & ~below;
        column.low_plane = (column.low_plane & below) | (opening ? low << 1 : low >> 1);
        column.high_plane = (column.high_plane & below) | (opening ? high << 1 : high >> 1);
        column_save_planes(&column);
    }
}

static void resize_lows(struct block **owner, size_t size)
{
    const struct block *block = *owner;
    resize_before(owner, 0, block_lows(block) + size - ((const uint8_t *)block + block->offsets[0]));
}

struct block *block_create_after(const struct block *previous, uint64_t id)
{
    struct block *block = block_create(&id, 1);
    resize_lows(&block, bits_to_bytes(previous->low_bits));
    block->low_bits = previous->low_bits;
    memset(block_lows(block), 0, bits_to_bytes(block->low_bits));
    return block;
}

/* For an id outside the span of the buckets. */
static NEVER_INLINE void insert_by_repacking(struct block **owner, unsigned row, uint64_t id)
{
    uint64_t ids[BLOCK_ROWS];
    unsigned rows = (*owner)->rows;
    block_ids(*owner, ids);
    memmove(ids + row + 1, ids + row, (rows - row) * sizeof *ids);
    ids[row] = id;

    uint8_t lows[LOWS_MAX_SIZE + 8];
    size_t size = pack_ids(*owner, lows, ids, rows + 1);
    resize_lows(owner, size);
    memcpy(block_lows(*owner), lows, size);
}

void block_insert(struct block **block, unsigned row, uint64_t id)
{
    unsigned rows = (*block)->rows, low_bits = (*block)->low_bits;
    ASSERT(rows < BLOCK_ROWS);
    if (row < rows)
        shift_planes(*block, row, true);

    uint64_t distance = id - (*block)->base_id;
    if (id < (*block)->base_id || distance >> low_bits >= BUCKETS) {
        insert_by_repacking(block, row, id);
        return;
    }

    resize_lows(block, bits_to_bytes((rows + 1) * low_bits));
    uint8_t *lows = block_lows(*block);
    if (row < rows)
        bits_move(lows, (row + 1) * low_bits, row * low_bits, (rows - row) * low_bits);
    bits_write(lows, row * low_bits, low_bits, distance & bits_below(low_bits));

    uint128_t buckets = get_buckets(*block), bit = (uint128_t)1 << ((distance >> low_bits) + row);
    set_buckets(*block, (buckets & (bit - 1)) | bit | (buckets & ~(bit - 1)) << 1);
    (*block)->rows++;
}

void block_remove(struct block **block, unsigned row)
{
    unsigned rows = (*block)->rows - 1U, low_bits = (*block)->low_bits;
    ASSERT(rows > 0);
    for (uint64_t columns = block_columns_of(*block, row); columns; columns &= columns - 1)
        block_unset(block, row, bits_lowest(columns));
    shift_planes(*block, row, false);

    uint128_t buckets = get_buckets(*block);
    uint128_t below = ((uint128_t)1 << select_wide((*block)->buckets[0], (*block)->buckets[1], row)) - 1;
    set_buckets(*block, (buckets & below) | (buckets >> 1 & ~below));
    (*block)->rows--;
    bits_move(block_lows(*block), row * low_bits, (row + 1) * low_bits, (rows - row) * low_bits);
    resize_lows(block, bits_to_bytes(rows * low_bits));
}

/* Buckets ascend by their coding, so only neighbours in one bucket have to be compared. */
static bool has_ascending_ids(const struct block *block)
{
    bool ascend = block_last_id(block) >= block->base_id;
    uint128_t buckets = get_buckets(block), pairs = buckets & buckets >> 1;
    for (unsigned word = 0, before = 0; word < 2; before += bits_count(block->buckets[word++])) {
        for (uint64_t rest = (uint64_t)(pairs >> 64 * word); rest; rest &= rest - 1) {
            unsigned row = before + bits_count(block->buckets[word] & ~rest & (rest - 1));
            ascend &= low_of(block, row) < low_of(block, row + 1);
        }
    }
    return ascend;
}

bool block_is_valid(const struct block *block, size_t size)
{
    size_t lows_start = HEADER_SIZE + 2 * (block->columns + (size_t)1);
    if (block->columns > BLOCK_COLUMNS || lows_start > size || block_size(block) != size ||
        block->rows == 0 || block->rows > BLOCK_ROWS || block->low_bits > 64 - BUCKET_BITS ||
        bits_count(block->buckets[0]) + bits_count(block->buckets[1]) != block->rows ||
        get_buckets(block) >> (block->rows + BUCKETS - 1) != 0 ||
        block->offsets[0] != lows_start + bits_to_bytes((size_t)block->rows * block->low_bits))
        return false;

    for (unsigned i = 0; i < block->columns; i++) {
        size_t start = block->offsets[i], end = block->offsets[i + 1];
        if (end < start || end > size)
            return false;
        uint8_t *column = (uint8_t *)block + start;
        bool may_hold_bytes = i == BLOCK_BYTE_COLUMN && i + 1 == block->columns;
        if (end > start && !column_is_valid(column, end - start, block->rows) &&
            !(may_hold_bytes && byte_column_is_valid(column, end - start, block->rows)))
            return false;
    }
    return has_ascending_ids(block);
}

struct block *block_load(const void *bytes, size_t size)
{
    if (size < HEADER_SIZE + 2)
        return NULL;
    struct block *block = memcpy(bulk_allocate(size), bytes, size);
    if (block_is_valid(block, size))
        return block;
    bulk_free(block, size);
    return NULL;
}
