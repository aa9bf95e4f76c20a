/* A sheet whose rows go to disk and come back, against a plain array. */
#include "unit.h"

#include "base/disk.h"
#include "base/random.h"
#include "table/shelf.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    ROWS = 6000,
    COLUMNS = 3,
    CHUNK_BYTES = 6000,
};

struct world {
    char path[32];
    struct depot *depot;
    struct sheet sheet;
    uint64_t dice;
    uint64_t ids[ROWS]; /* ascending, from the least to the greatest that there is */
    struct model_row {
        bool exists;
        uint64_t columns;
        int64_t values[COLUMNS];
    } rows[ROWS];
};

static int create_world(void **state)
{
    struct world *world = *state = memory_allocate_zeroed(sizeof *world);
    strcpy(world->path, "/tmp/suanpan-test-XXXXXX");
    world->depot = depot_create();
    for (size_t i = 1; i < ROWS; i++)
        world->ids[i] = world->ids[i - 1] + 1 + random_below(&world->dice, i % 1000 ? 50 : (uint64_t)1 << 60);
    world->ids[ROWS - 1] = UINT64_MAX;
    return !mkdtemp(world->path) || disk_open_folder(world->path, &world->depot->home);
}

static int free_world(void **state)
{
    struct world *world = *state;
    while ((world->sheet.shelf && shelf_free_some(&world->sheet)) || grid_free_some(&world->sheet.grid))
        ;
    int home = world->depot->home;
    for (size_t i = 0; i < world->depot->doomed.count; i++)
        cold_file_remove(home, world->depot->doomed.items[i].id);
    /* Which fails if any file has been forgotten. */
    int error = disk_remove_subfolder(home, COLD_FOLDER) || rmdir(world->path);
    disk_close(home);
    depot_free(world->depot);
    memory_free(world);
    return error;
}

static bool find_hot(struct world *world, uint64_t id, struct grid_place *place)
{
    struct shelf *shelf = world->sheet.shelf;
    if (shelf && !grid_find(&world->sheet.grid, id, place)) {
        struct cold_row row;
        enum status status;
        while ((status = shelf_find(shelf, id, LANE_SPOT, &row)) == STATUS_NOT_YET)
            depot_read_now(world->depot);
        assert_int_not_equal(status, STATUS_COLD_FAILED);
        if (status == STATUS_OK)
            shelf_warm(shelf, &row);
    }
    return grid_find(&world->sheet.grid, id, place);
}

static void change_row(struct world *world, size_t index, unsigned deletions_in_4)
{
    struct model_row *row = &world->rows[index];
    struct grid *grid = &world->sheet.grid;
    struct grid_place place;
    assert_int_equal(find_hot(world, world->ids[index], &place), row->exists);
    if (random_below(&world->dice, 4) < deletions_in_4) {
        if (row->exists)
            grid_remove(grid, place);
        *row = (struct model_row){0};
        return;
    }
    unsigned column = (unsigned)random_below(&world->dice, COLUMNS);
    row->values[column] = (int64_t)random_next(&world->dice) >> random_below(&world->dice, 64);
    row->columns |= 1U << column;
    grid_set(grid, row->exists ? place : grid_insert(grid, place, world->ids[index]), column,
             row->values[column]);
    row->exists = true;
}

static void change_rows(struct world *world)
{
    size_t count = random_below(&world->dice, 600), start = random_below(&world->dice, ROWS),
           step = 1 + random_below(&world->dice, 2) * random_below(&world->dice, 40);
    unsigned deletions_in_4 =
        (unsigned)random_below(&world->dice, 8) / 2 * (unsigned)random_below(&world->dice, 3) / 2;
    for (size_t i = 0; i < count; i++)
        change_row(world, (start + i * step) % ROWS, deletions_in_4 + (deletions_in_4 == 3));
}

static void check_row(const struct world *world, size_t index, const struct block *block, unsigned row)
{
    assert_int_equal(block_id(block, row), world->ids[index]);
    assert_int_equal(block_columns_of(block, row), world->rows[index].columns);
    for (unsigned column = 0; column < COLUMNS; column++) {
        int64_t value = 0;
        block_get(block, row, column, &value);
        assert_int_equal(value, world->rows[index].values[column]);
    }
}

static void check_walk(struct world *world, size_t first, size_t last, bool backward)
{
    size_t met[ROWS] = {0}, count = 0;
    for (size_t i = first; i <= last; i++) {
        met[count] = backward ? last - (i - first) : i;
        count += world->rows[met[count]].exists;
    }
    size_t seen = 0;
    for (struct id_span span = {world->ids[first], world->ids[last]}; !span.done;) {
        struct row_batch batch;
        assert_int_equal(sheet_next_rows(&world->sheet, &span, backward, false, &batch), STATUS_OK);
        while (batch.rows) {
            unsigned row = backward ? bits_needed(batch.rows) - 1 : bits_lowest(batch.rows);
            assert_true(seen < count);
            check_row(world, met[seen++], batch.block, row);
            batch.rows ^= (uint64_t)1 << row;
        }
    }
    assert_int_equal(seen, count);
}

/* By way of each extent's description. */
static void check_counts(struct world *world)
{
    const struct shelf *shelf = world->sheet.shelf;
    uint64_t rows = 0;
    for (size_t i = 0; shelf && i < shelf->extents.count; i++) {
        struct buffer description = {0};
        extent_describe(shelf->extents.items[i], BLOCK_ALL_COLUMNS, &description);
        struct extent *extent = extent_from(shelf->extents.items[i]->file, buffer_bytes(&description));
        assert_non_null(extent);
        assert_null(
            extent_from(extent->file, bytes_head(buffer_bytes(&description), description.length - 1)));
        struct column_tally tally = extent_tally(extent, 1);
        for (size_t j = 0; j < ROWS; j++) {
            const struct model_row *row = &world->rows[j];
            if (row->columns & 2 &&
                span_has((struct id_span){extent->first_id, extent->last_id}, world->ids[j]) &&
                !grid_find(&world->sheet.grid, world->ids[j], &(struct grid_place){0})) {
                assert_true(tally.least <= row->values[1] && row->values[1] <= tally.most);
                tally.cells--;
                tally.sum -= (uint128_t)row->values[1];
            }
        }
        assert_true(tally.cells == 0 && tally.sum == 0);
        rows += extent->rows;
        extent_free(extent);
        buffer_free(&description);
    }
    assert_int_equal(rows, shelf ? shelf->rows : 0);
    for (size_t i = 0; i < ROWS; i++)
        rows -= world->rows[i].exists;
    assert_int_equal(rows + world->sheet.grid.rows, 0);
}

/* False if there is nothing to spill. */
static bool spill(struct world *world, bool disturbed)
{
    static const struct use_samples unused;
    struct id_span span;
    world->sheet.hands.resting_ms = 0;
    while (!spill_plan_step(&world->sheet, &unused, (struct chunk_size){CHUNK_BYTES, SIZE_MAX}, 1, &span)) {
        if (world->sheet.hands.resting_ms)
            return false;
    }
    assert_false(span.first < world->sheet.copied_below && world->sheet.copied_below <= span.last);
    struct merge_job job = {world->depot->home, .first_file_id = world->depot->next_file_id,
                            .file_size = CHUNK_BYTES};
    world->depot->next_file_id += MERGE_MAX_FILES;
    struct shelf *shelf = shelf_open(&world->sheet, world->depot);
    shelf_begin_merge(shelf, span, disturbed ? random_below(&world->dice, 3 * (size_t)CHUNK_BYTES) : SIZE_MAX,
                      &job);
    if (disturbed)
        change_rows(world);
    if (disturbed && random_below(&world->dice, 8) == 0)
        job.write_error = ENOSPC;
    else
        merge_job_run(&job);
    assert_int_equal(job.read_error, 0);
    shelf_end_merge(shelf, &job);
    merge_job_free(&job);
    return true;
}

static void rows_stay_as_they_are_through_merges(void **state)
{
    struct world *world = *state;
    for (size_t i = 0; i < ROWS; i++)
        change_row(world, i, 1);
    world->sheet.copied_below = world->ids[ROWS / 3];
    for (unsigned round = 0; round < 120; round++) {
        change_rows(world);
        spill(world, round % 4 > 0);
        size_t first = random_below(&world->dice, ROWS);
        check_walk(world, first, first + random_below(&world->dice, ROWS - first), round % 2);
        check_counts(world);
    }

    while (spill(world, false))
        ;
    assert_int_equal(world->sheet.grid.rows + world->sheet.shelf->masks.rows, 0);
    assert_true(world->sheet.shelf->extents.count > 3);
    check_walk(world, 0, ROWS - 1, false);
    check_walk(world, 0, ROWS - 1, true);

    for (size_t i = 0; i < ROWS; i++)
        change_row(world, i, 4);
    while (spill(world, false))
        ;
    assert_null(world->sheet.shelf);
}

static void no_byte_of_a_file_can_change_unnoticed(void **state)
{
    struct world *world = *state;
    for (size_t i = 0; i < 700; i++)
        change_row(world, i, 0);
    assert_true(spill(world, false));
    struct cold_file file = world->sheet.shelf->extents.items[0]->file;
    struct buffer image = {0}, copy = {0};
    uint64_t id;
    assert_int_equal(cold_file_load(world->depot->home, file, &image), 0);
    for (size_t i = 0; i < image.length; i++) {
        assert_int_equal(cold_image_take(bytes_head(buffer_bytes(&image), i), &copy, &id), EBADMSG);
        image.data[i] ^= 4;
        assert_int_equal(cold_image_take(buffer_bytes(&image), &copy, &id), EBADMSG);
        image.data[i] ^= 4;
    }
    assert_int_equal(cold_image_take(buffer_bytes(&image), &copy, &id), 0);
    assert_int_equal(id, file.id);
    buffer_free(&image);
    buffer_free(&copy);
}

TEST(only_rows_that_are_read_again_count_as_frequent)
{
    struct tracker tracker = {0};
    size_t mistaken = 0, found = 0, size = 64 * KIB;
    for (uint64_t row = 0; row < 200000; row++) {
        mistaken += tracker_is_frequent(&tracker, row);
        tracker_count(&tracker, size, row);
        if (row >= 197000)
            tracker_count(&tracker, size, ~(row % 1000));
    }
    for (uint64_t row = 0; row < 1000; row++)
        found += tracker_is_frequent(&tracker, ~row);
    assert_true(mistaken < 20 && found > 850);
    for (uint64_t row = 0; row < size; row++)
        tracker_count(&tracker, size, row);
    for (uint64_t row = 0; row < 1000; row++)
        assert_false(tracker_is_frequent(&tracker, ~row));
    tracker_free(&tracker);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(rows_stay_as_they_are_through_merges, create_world, free_world),
        cmocka_unit_test_setup_teardown(no_byte_of_a_file_can_change_unnoticed, create_world, free_world),
        cmocka_unit_test(only_rows_that_are_read_again_count_as_frequent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
