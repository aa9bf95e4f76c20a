/* Records that are well formed, and would pass their checksum, but say what no server would. */
#include "unit.h"

#include "grid/rows.h"
#include "store/replay.h"
#include "store/stream.h"
#include "store/stream_record.h"

static struct settings settings;
static struct record_writer records;
static struct store *store;

/* Into a new store. */
static bool replay_records(void)
{
    static struct replay replay;
    if (store)
        store_free(store);
    replay.store = store = store_create(&settings);
    struct record_reader reader = {buffer_bytes(&records.output)};
    bool valid = replay_some(&replay, &reader, &(struct failure){0});
    record_reader_clear(&reader);
    replay_free(&replay);
    records.output.length = 0;
    return valid;
}

static struct block *block_of(uint64_t first_id, uint64_t second_id)
{
    struct block *block = block_create((uint64_t[]){first_id, second_id, second_id + 1000}, 3);
    for (unsigned row = 0; row < block->rows; row++)
        block_set(&block, row, 0, 7);
    return block;
}

/* Frees it. */
static bool table_takes(struct block *block)
{
    record_write(&records, &(struct record_head){RECORD_TABLE_CREATE, 0, BYTES("n:*"), {TYPE_STRING}}, NULL,
                 0);
    record_write(&records, &(struct record_head){RECORD_TABLE_BLOCKS, 0, BYTES("n:*")},
                 &(struct bytes){(const char *)block, block_size(block)}, 1);
    block_free(block);
    return replay_records();
}

TEST(ids_have_to_ascend)
{
    assert_true(table_takes(block_of(4, 5)));
    struct block *block = block_of(4, 5);
    block_lows(block)[0] |= 2;
    assert_false(table_takes(block));
}

TEST(a_padded_id_has_to_have_its_zeros)
{
    const uint64_t of_five_digits = FIRST_PADDED_ID | (uint64_t)5 << PADDED_VALUE_BITS;
    assert_true(table_takes(block_of(1, of_five_digits + 8999)));
    assert_false(table_takes(block_of(of_five_digits, of_five_digits + 9000)));
    assert_false(table_takes(block_of(FIRST_PADDED_ID, of_five_digits)));
}

TEST(cells_have_to_be_of_some_table)
{
    struct block *block = block_of(1, 2);
    block_set(&block, 0, 4, 7);
    assert_false(table_takes(block));
}

TEST(no_key_is_both_ordinary_and_a_row)
{
    record_write(&records, &(struct record_head){RECORD_STRING, 0, BYTES("n:1")}, &BYTES("text"), 1);
    assert_false(table_takes(block_of(1, 2)));
}

TEST(the_blocks_of_a_page_have_to_lie_in_its_range_and_in_order)
{
    struct block *low = block_of(10, 20), *high = block_of(2000, 3000);
    struct buffer run = {0};
    run_add_block(&run, low);
    run_add_block(&run, high);
    assert_true(run_lies_in(buffer_bytes(&run), (struct id_span){10, 4000}));
    assert_false(run_lies_in(buffer_bytes(&run), (struct id_span){11, 4000}));
    assert_false(run_lies_in(buffer_bytes(&run), (struct id_span){10, 3999}));
    run_add_block(&run, high);
    assert_false(run_lies_in(buffer_bytes(&run), (struct id_span){0, UINT64_MAX}));
    buffer_free(&run);
    block_free(low);
    block_free(high);
}

TEST(the_last_id_of_a_stream_is_not_below_its_entries)
{
    struct record_head add = {RECORD_STREAM_ADD, 0, BYTES("s"), {9, 0, 1}};
    record_write(&records, &add, (struct bytes[]){BYTES("a"), BYTES("b")}, 2);
    stream_record_state(&records, &add, &(struct stream){.last_id = stream_id_of(3, 0)});
    assert_true(replay_records());

    struct key key;
    const struct stream *stream;
    store_resolve(store, 0, add.key, &key);
    assert_int_equal(store_find_stream(store, &key, &stream), STATUS_OK);
    assert_int_equal(stream_id_ms(stream->last_id), 9);
}

int main(void)
{
    settings_init(&settings);
    records.now_ms = 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_have_to_ascend),
        cmocka_unit_test(a_padded_id_has_to_have_its_zeros),
        cmocka_unit_test(cells_have_to_be_of_some_table),
        cmocka_unit_test(no_key_is_both_ordinary_and_a_row),
        cmocka_unit_test(the_blocks_of_a_page_have_to_lie_in_its_range_and_in_order),
        cmocka_unit_test(the_last_id_of_a_stream_is_not_below_its_entries),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    store_free(store);
    return failures;
}
