/* Grids with a column of bytes against a plain array. */
#include "unit.h"

#include "base/memory.h"
#include "base/random.h"
#include "grid/byte_grid.h"

enum {
    ROWS = 600
};

struct model {
    struct grid grid;
    char noise[2 * BYTE_CELL_MAX_SIZE];
    bool exists[ROWS];
    struct bytes values[ROWS]; /* NULL data for an absent cell */
};

static void check_row(const struct model *model, const struct grid *grid, uint64_t id)
{
    struct grid_place place;
    assert_int_equal(grid_find(grid, id << 50, &place), model->exists[id]);
    if (!model->exists[id])
        return;
    assert_int_equal(block_has_cell(*place.slot, place.row, BLOCK_BYTE_COLUMN),
                     model->values[id].data != NULL);
    if (model->values[id].data)
        assert_true(bytes_equal(block_bytes(*place.slot, place.row), model->values[id]));
}

/* Through the blocks' bytes, as a snapshot does. */
static void check_copy(const struct model *model)
{
    struct grid copy = {0};
    struct cursor cursor = {0};
    unsigned first;
    for (const struct block *block; (block = grid_next(&model->grid, &cursor, &first));) {
        assert_null(block_load(block, block_size(block) - 1));
        struct block *loaded = block_load(block, block_size(block));
        assert_non_null(loaded);
        assert_true(grid_append(&copy, loaded));
    }
    for (uint64_t id = 0; id < ROWS; id++)
        check_row(model, &copy, id);
    assert_int_equal(copy.block_bytes, model->grid.block_bytes);
    while (grid_free_some(&copy))
        ;
}

static void change_row(struct model *model, uint64_t *seed, unsigned removals_percent, bool longest)
{
    uint64_t id = random_below(seed, ROWS);
    struct grid_place place;
    bool existed = grid_find(&model->grid, id << 50, &place);
    model->exists[id] = random_below(seed, 100) >= removals_percent;
    model->values[id] = (struct bytes){0};
    if (!model->exists[id]) {
        if (existed)
            grid_remove(&model->grid, place);
        return;
    }
    if (!existed)
        place = grid_insert(&model->grid, place, id << 50);
    grid_set(&model->grid, place, 0, (int64_t)random_next(seed));
    grid_set(&model->grid, place, 1, (int64_t)random_next(seed));
    if (longest || random_below(seed, 4) > 0) {
        size_t length = longest ? BYTE_CELL_MAX_SIZE : random_below(seed, 200) >> random_below(seed, 8);
        model->values[id] = (struct bytes){model->noise + random_below(seed, BYTE_CELL_MAX_SIZE), length};
        grid_set_bytes(&model->grid, place, model->values[id]);
    } else {
        grid_unset(&model->grid, place, BLOCK_BYTE_COLUMN);
    }
    check_row(model, &model->grid, id);
}

TEST(bytes_follow_their_rows_through_splits_and_merges)
{
    struct model model = {0};
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof model.noise; i++)
        model.noise[i] = (char)random_next(&seed);
    static const unsigned removals_percent[] = {5, 50, 97, 0, 90, 10, 99};
    for (size_t phase = 0; phase < COUNT_OF(removals_percent); phase++) {
        for (unsigned step = 0; step < 8 * ROWS; step++)
            change_row(&model, &seed, removals_percent[phase], removals_percent[phase] == 0);
        check_copy(&model);
    }
    while (grid_free_some(&model.grid))
        ;
    assert_int_equal(grid_bytes(&model.grid), 0);
}

TEST(a_damaged_block_is_refused_or_stays_within_itself)
{
    struct block *block = block_create((uint64_t[]){1, 2, 3}, 3);
    block_set_bytes(&block, 0, BYTES("first"));
    block_set_bytes(&block, 2, BYTES("third"));
    size_t size = block_size(block);
    for (size_t bit = 8 * (size_t)block->offsets[BLOCK_BYTE_COLUMN]; bit < 8 * size; bit++) {
        ((uint8_t *)block)[bit / 8] ^= 1U << bit % 8;
        struct block *loaded = block_load(block, size);
        ((uint8_t *)block)[bit / 8] ^= 1U << bit % 8;
        for (unsigned row = 0; loaded && row < 3; row++) {
            struct bytes bytes = block_bytes(loaded, row);
            assert_true(bytes.length <= size && bytes.data + bytes.length <= (const char *)loaded + size);
        }
        if (loaded)
            block_free(loaded);
    }
    block_free(block);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_follow_their_rows_through_splits_and_merges),
        cmocka_unit_test(a_damaged_block_is_refused_or_stays_within_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
