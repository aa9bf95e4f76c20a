/* Grids against a plain array, for every shape of id and size of value. */
#include "unit.h"

#include "base/memory.h"
#include "base/random.h"
#include "grid/grid.h"

#include <stdlib.h>

enum {
    MODEL_COLUMNS = 5
};

static const unsigned COLUMN_NUMBERS[MODEL_COLUMNS] = {0, 1, 2, 7, 63};

struct model_row {
    uint64_t id;
    bool exists, present[MODEL_COLUMNS];
    int64_t values[MODEL_COLUMNS];
};

static int64_t random_value(uint64_t *seed, unsigned column)
{
    uint64_t magnitude = random_next(seed) >> random_below(seed, 64);
    switch (column) {
    case 0:
        return random_below(seed, 2) ? 0 : (int64_t)(magnitude % 300);
    case 1:
        return 1700000000 + (int64_t)(magnitude % 5000);
    case 2:
        return random_below(seed, 2) ? INT64_MIN + (int64_t)(magnitude % 3) : INT64_MAX;
    default:
        return (int64_t)(random_below(seed, 2) ? magnitude : 0 - magnitude);
    }
}

static void check_row(const struct grid *grid, const struct model_row *row)
{
    struct grid_place place;
    assert_int_equal(grid_find(grid, row->id, &place), row->exists);
    for (unsigned i = 0; row->exists && i < MODEL_COLUMNS; i++) {
        int64_t value = 0;
        assert_int_equal(grid_get(place, COLUMN_NUMBERS[i], &value), row->present[i]);
        if (row->present[i])
            assert_int_equal(value, row->values[i]);
    }
}

/* Also copies the grid through its blocks' bytes, as a snapshot does, and checks the copy. */
static void check_all(struct grid *grid, const struct model_row rows[], size_t count)
{
    for (struct cursor cursor = {.done = !grid_is_sparse(grid)}; !cursor.done;)
        grid_pack_some(grid, &cursor);
    for (struct cursor cursor = {0}; !cursor.done;)
        grid_compact(grid, &cursor);

    struct grid copy = {0};
    struct cursor cursor = {0};
    unsigned first;
    for (const struct block *block; (block = grid_next(grid, &cursor, &first));) {
        struct block *loaded = block_load(block, block_size(block));
        assert_non_null(loaded);
        assert_true(grid_append(&copy, loaded));
    }
    size_t existing = 0;
    for (size_t i = 0; i < count; i++) {
        check_row(grid, &rows[i]);
        check_row(&copy, &rows[i]);
        existing += rows[i].exists;
    }
    assert_int_equal(grid->rows, existing);
    assert_int_equal(copy.rows, existing);
    assert_int_equal(copy.block_bytes, grid->block_bytes);
    while (grid_free_some(&copy))
        ;
    assert_int_equal(grid_bytes(&copy), 0);
}

static void change_row(struct grid *grid, struct model_row *row, uint64_t *seed, unsigned removals_percent)
{
    struct grid_place place;
    assert_int_equal(grid_find(grid, row->id, &place), row->exists);
    if (random_below(seed, 100) < removals_percent) {
        if (row->exists)
            grid_remove(grid, place);
        *row = (struct model_row){.id = row->id};
        return;
    }
    if (!row->exists)
        place = grid_insert(grid, place, row->id);
    row->exists = true;
    unsigned i = (unsigned)random_below(seed, MODEL_COLUMNS);
    row->present[i] = random_below(seed, 5) > 0;
    row->values[i] = random_value(seed, i);
    if (row->present[i])
        grid_set(grid, place, COLUMN_NUMBERS[i], row->values[i]);
    else
        grid_unset(grid, place, COLUMN_NUMBERS[i]);
    check_row(grid, row);
}

static void exercise(uint64_t seed, size_t count, unsigned gap_bits, bool clustered)
{
    struct model_row *rows = calloc(count, sizeof *rows);
    for (size_t i = 1; i < count; i++) {
        bool jumps = !clustered || random_below(&seed, 40) == 0;
        rows[i].id = rows[i - 1].id + 1 + (jumps ? random_next(&seed) & bits_mask(gap_bits) : 0);
    }
    rows[count - 1].id = UINT64_MAX;

    struct grid grid = {0};
    for (size_t i = 0; i < count / 2; i++) {
        change_row(&grid, &rows[count / 2 + i], &seed, 20);
        change_row(&grid, &rows[count / 2 - 1 - i], &seed, 20);
    }
    static const unsigned removals_percent[] = {5, 50, 97, 10, 100};
    for (size_t phase = 0; phase < COUNT_OF(removals_percent); phase++) {
        check_all(&grid, rows, count);
        for (size_t step = 0; step < 3 * count; step++)
            change_row(&grid, &rows[random_below(&seed, count)], &seed, removals_percent[phase]);
    }
    for (size_t i = 0; i < count; i++)
        change_row(&grid, &rows[i], &seed, 100);
    assert_int_equal(grid_bytes(&grid), 0);
    free(rows);
}

TEST(grids_agree_with_a_model)
{
    for (unsigned gap_bits = 0; gap_bits <= 56; gap_bits += 4) {
        exercise(gap_bits, 200, gap_bits, false);
        exercise(gap_bits, 200, gap_bits, true);
    }
    exercise(1, 4, 60, false);
    exercise(2, 20000, 11, false);
    exercise(3, 20000, 22, true);
}

TEST(a_deep_tree_grows_and_shrinks)
{
    enum {
        ROWS = 600000,
        STRIDE = 7919
    };
    struct grid grid = {0};
    struct grid_place place;
    for (uint64_t i = 0; i < ROWS; i++) {
        assert_false(grid_find(&grid, i * STRIDE % ROWS, &place));
        grid_insert(&grid, place, i * STRIDE % ROWS);
    }
    assert_int_equal(grid.tree.height, 3);
    for (uint64_t i = 0; i < ROWS; i++) {
        struct tree_probe probe = {&grid.tree, i * 104729 % ROWS};
        tree_probe(&probe, 1);
        assert_true(grid_find(&grid, probe.id, &place));
        assert_ptr_equal(probe.slot, place.slot);
        grid_remove(&grid, place);
    }
    assert_int_equal(grid_bytes(&grid), 0);
}

static void add_id(struct grid *grid, uint64_t id)
{
    struct grid_place place;
    assert_false(grid_find(grid, id, &place));
    grid_insert(grid, place, id);
}

/* Frees the grid, and returns how many blocks it had. */
static size_t count_blocks(struct grid *grid)
{
    size_t count = 0;
    for (struct cursor cursor = {0}; grid_next(grid, &cursor, &(unsigned){0});)
        count++;
    while (grid_free_some(grid))
        ;
    return count;
}

TEST(ranges_that_are_filled_at_once_leave_full_blocks)
{
    const uint64_t ranges = 8, blocks_each = 100;
    for (int64_t step = -1000; step <= 1000; step += 2000) {
        struct grid grid = {0};
        for (uint64_t i = 0; i < ranges * blocks_each * BLOCK_ROWS; i++)
            add_id(&grid, ((i % ranges + 1) << 32) + i / ranges * (uint64_t)step);
        assert_in_range(count_blocks(&grid), ranges * blocks_each, ranges * (blocks_each + 2));
    }
}

/* A block that has lost its first row keeps its base, which after a load belongs to the block before. */
TEST(packing_gets_past_a_loaded_block_whose_first_row_is_gone)
{
    struct grid grid = {0};
    for (uint64_t first = 0; first < 400; first += 100) {
        uint64_t ids[BLOCK_ROWS];
        for (unsigned row = 0; row < BLOCK_ROWS; row++)
            ids[row] = first + row + (row == BLOCK_ROWS - 1);
        struct block *block = block_create(ids, BLOCK_ROWS);
        if (first > 0) {
            block_remove(&block, 0);
            block_insert(&block, BLOCK_ROWS - 2, first + BLOCK_ROWS - 1);
        }
        assert_true(grid_append(&grid, block));
    }
    struct cursor cursor = {0};
    grid_pack_some(&grid, &cursor);
    assert_true(cursor.done);
    assert_int_equal(count_blocks(&grid), 4);
}

TEST(seeking_a_column_stops_at_each_block_that_has_it)
{
    const uint64_t rows = 20000, marked[] = {0, 64, 4095, 4096, 8300, rows - 1};
    struct grid grid = {0};
    struct grid_place place;
    for (uint64_t id = 0; id < rows; id++)
        add_id(&grid, id);
    for (size_t i = 0; i < COUNT_OF(marked); i++) {
        assert_true(grid_find(&grid, marked[i], &place));
        grid_set(&grid, place, 1, 7);
    }
    size_t met = 0;
    for (struct cursor cursor = {0}; !cursor.done;) {
        if (!grid_seek_column(&grid, &cursor, 1))
            continue;
        assert_true(met < COUNT_OF(marked));
        assert_true(block_find(grid_next(&grid, &cursor, &(unsigned){0}), marked[met++], &place.row));
    }
    assert_int_equal(met, COUNT_OF(marked));
    assert_int_equal(count_blocks(&grid), rows / BLOCK_ROWS + 1);
}

TEST(selecting_needs_no_special_instruction)
{
    uint64_t seed = 5;
    for (unsigned i = 0; i < 1000; i++) {
        uint64_t word = random_next(&seed);
        unsigned rank = 0;
        for (uint64_t rest = word; rest; rest &= rest - 1)
            assert_int_equal(bits_select_portably(word, rank++), bits_lowest(rest));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(grids_agree_with_a_model),
        cmocka_unit_test(a_deep_tree_grows_and_shrinks),
        cmocka_unit_test(ranges_that_are_filled_at_once_leave_full_blocks),
        cmocka_unit_test(packing_gets_past_a_loaded_block_whose_first_row_is_gone),
        cmocka_unit_test(seeking_a_column_stops_at_each_block_that_has_it),
        cmocka_unit_test(selecting_needs_no_special_instruction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
