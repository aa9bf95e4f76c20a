/* What moves rows between shards a block at a time, against plain models. */
#include "base/random.h"
#include "grid/exchange.h"
#include "store/replay.h"
#include "store/rows_record.h"
#include "table/id_slots.h"
#include "unit.h"

enum {
    IDS = 6000,
    ID_STEP = 1000,
    COLUMNS = 4,
};

/* Zero is an absent cell. */
typedef int64_t model_row[COLUMNS];

static int64_t cell_of(const struct loose_rows *rows, unsigned row, unsigned column)
{
    return column < rows->columns && rows->cells[column].present >> row & 1 ? rows->cells[column].values[row]
                                                                            : 0;
}

static void check_grid(const struct grid *grid, model_row model[])
{
    uint64_t rows = 0, bytes = 0;
    for (uint64_t i = 0; i < IDS; i++) {
        struct grid_place place;
        bool found = grid_find(grid, i * ID_STEP, &place);
        assert_int_equal(found, memcmp(model[i], (model_row){0}, sizeof model[i]) != 0);
        for (unsigned column = 0; found && column < COLUMNS; column++) {
            int64_t value = 0;
            grid_get(place, column, &value);
            assert_int_equal(value, model[i][column]);
        }
        rows += found;
        bytes += found && place.row == 0 ? bulk_footprint(block_size(*place.slot)) : 0;
    }
    assert_int_equal(grid->rows, rows);
    assert_int_equal(grid->block_bytes, bytes);
}

static void exchange_some(struct grid *grid, model_row model[], uint64_t *random, unsigned filled_percent)
{
    struct loose_rows rows = {.columns = COLUMNS}, old;
    uint64_t columns = random_below(random, 3) ? BLOCK_ALL_COLUMNS : random_below(random, 1 << COLUMNS);
    uint64_t gap = (uint64_t)1 << random_below(random, 8), wanted = 1 + random_below(random, 2 * BLOCK_ROWS);
    for (uint64_t i = random_below(random, IDS + 200); rows.count < MIN(wanted, BLOCK_ROWS) && i < IDS + 200;
         i += 1 + random_below(random, gap)) {
        if (i < 200)
            continue;
        for (unsigned column = 0; column < COLUMNS; column++) {
            bool is_present = columns >> column & 1 && random_below(random, 100) < filled_percent;
            rows.cells[column].present |= (uint64_t)is_present << rows.count;
            rows.cells[column].values[rows.count] = 1 + (int64_t)random_below(random, 1000);
        }
        rows.ids[rows.count++] = (i - 200) * ID_STEP;
    }
    grid_exchange(grid, &rows, columns, &old);
    for (unsigned row = 0; row < rows.count; row++) {
        for (unsigned column = 0; column < COLUMNS; column++) {
            int64_t *cell = &model[rows.ids[row] / ID_STEP][column];
            assert_int_equal(cell_of(&old, row, column), columns >> column & 1 ? *cell : 0);
            *cell = columns >> column & 1 ? cell_of(&rows, row, column) : *cell;
        }
    }
}

TEST(exchanges_agree_with_a_model_as_a_grid_fills_and_empties)
{
    static model_row model[IDS];
    struct grid grid = {0};
    uint64_t random = 1;
    for (unsigned round = 0; round < 6000; round++) {
        exchange_some(&grid, model, &random, round % 3000 < 700 ? 60 : 0);
        if (round % 50 == 0)
            check_grid(&grid, model);
    }
    check_grid(&grid, model);
    while (grid_free_some(&grid))
        ;
}

static uint64_t count_blocks(const struct grid *grid)
{
    uint64_t blocks = 0;
    for (struct cursor cursor = {0}; grid_next(grid, &cursor, &(unsigned){0});)
        blocks++;
    return blocks;
}

TEST(passes_in_order_of_id_leave_the_blocks_full)
{
    struct grid grid = {0};
    /* Three passes interleave their ids, and the last takes the first's out. */
    for (uint64_t pass = 0; pass < 4; pass++) {
        for (uint64_t first = 0; first < 6400; first += 50) {
            struct loose_rows rows = {50, 1, .cells[0].present = pass < 3 ? bits_mask(50) : 0}, old;
            for (uint64_t row = 0; row < rows.count; row++)
                rows.ids[row] = 3 * (first + row) + pass % 3;
            grid_exchange(&grid, &rows, BLOCK_ALL_COLUMNS, &old);
        }
        assert_int_equal(grid.rows, 6400 * (pass < 3 ? pass + 1 : 2));
        assert_in_range(count_blocks(&grid), grid.rows / BLOCK_ROWS, grid.rows / (BLOCK_ROWS - 2));
    }
    while (grid_free_some(&grid))
        ;
}

TEST(an_id_has_the_slot_of_its_key)
{
    static const char *const patterns[] = {"*",       "post:*", "*.like", "u:{*}:fans",
                                           "{all}:*", "{a*b}c", "7:*",    "{}*{"};
    static const unsigned moduli[] = {BY_CHECKSUM, 1, 2, 7, SLOT_COUNT};
    uint64_t random = 1;
    for (size_t i = 0; i < COUNT_OF(patterns) * COUNT_OF(moduli); i++) {
        struct pattern pattern;
        struct id_slots slots;
        unsigned modulus = moduli[i % COUNT_OF(moduli)];
        assert_true(pattern_parse(bytes_of(patterns[i / COUNT_OF(moduli)]), &pattern));
        id_slots_start(&slots, &pattern, modulus);
        for (unsigned run = 0; run < 200; run++) {
            uint64_t id =
                run % 10 ? random_next(&random) >> random_below(&random, 64) : FIRST_PADDED_ID - run;
            for (uint64_t step = 0, gap = (uint64_t)1 << random_below(&random, 27); step < 50; step++) {
                char room[PATTERN_KEY_SIZE];
                assert_int_equal(id_slot(&slots, &pattern, id),
                                 key_slot(pattern_key(&pattern, id, room), modulus));
                id += random_below(&random, gap + 1);
            }
        }
    }
}

static bool replay_all(struct store *store, struct record_writer *records)
{
    static struct replay replay;
    struct record_reader reader = {buffer_bytes(&records->output)};
    bool valid = true;
    replay.store = store;
    while (valid && reader.input.length > 0)
        valid = replay_some(&replay, &reader, &(struct failure){0});
    replay_free(&replay);
    record_reader_clear(&reader);
    record_writer_free(records);
    *records = (struct record_writer){.now_ms = 1};
    return valid;
}

TEST(rows_replace_hashes_that_replay_has_emptied_and_have_ids_that_keys_can_have)
{
    struct settings settings;
    settings_init(&settings);
    struct store *store = store_create(&settings);
    struct record_writer records = {.now_ms = 1};
    struct bytes pair[] = {BYTES("likes"), BYTES("1")}, names[] = {BYTES("post:1"), BYTES("post:2")};
    record_write(&records, &(struct record_head){RECORD_TABLE_CREATE, 0, BYTES("post:*"), {TYPE_HASH}}, pair,
                 1);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        record_write(&records, &(struct record_head){RECORD_HASH_SET, 0, names[i]}, pair, 2);
        record_write(&records, &(struct record_head){RECORD_HASH_DELETE, 0, names[i]}, pair, 1);
    }
    struct record_head head = {RECORD_ROWS, 0, BYTES("post:*"), {TYPE_HASH}};
    struct loose_rows rows = {2, 2, {1, 2}, .cells[1] = {1, {7}}};
    rows_record_write_as(&records, &head, pair, &rows);
    assert_true(replay_all(store, &records));
    assert_int_equal(database_size(store->databases[0]), 1);

    rows.ids[1] = FIRST_PADDED_ID + 5;
    rows_record_write_as(&records, &head, pair, &rows);
    assert_false(replay_all(store, &records));
    store_free(store);
    settings_free(&settings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exchanges_agree_with_a_model_as_a_grid_fills_and_empties),
        cmocka_unit_test(passes_in_order_of_id_leave_the_blocks_full),
        cmocka_unit_test(an_id_has_the_slot_of_its_key),
        cmocka_unit_test(rows_replace_hashes_that_replay_has_emptied_and_have_ids_that_keys_can_have),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
