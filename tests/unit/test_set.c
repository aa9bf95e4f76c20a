#include "unit.h"

#include "base/random.h"
#include "types/set_large.h"
#include "types/value.h"

enum {
    MOST_MEMBERS = 12000
};

/* Members are numbered. Every `text_every`th is text, unless that is zero. */
struct shape {
    int64_t first, gap;
    unsigned text_every, size;
};

static struct bytes member_of(struct shape shape, size_t number, char room[1 + INTEGER_TEXT_SIZE])
{
    room[0] = 't';
    struct bytes digits = i64_to_bytes(room + 1, shape.first + (int64_t)number * shape.gap);
    return shape.text_every && number % shape.text_every == 0 ? (struct bytes){room, digits.length + 1}
                                                              : digits;
}

static size_t number_at(struct shape shape, const struct set_batch *batch, size_t index)
{
    int64_t integer = set_integer_of(batch->ids[index]);
    if (!batch->has_ids) {
        struct bytes text = batch->texts[index];
        assert_true(bytes_to_i64(bytes_slice(text, text.data[0] == 't', text.length), &integer));
    }
    return (size_t)((integer - shape.first) / shape.gap);
}

static void assert_walk_matches(const struct entry *set, struct shape shape, const bool present[],
                                size_t wanted)
{
    bool seen[MOST_MEMBERS] = {0};
    size_t count = 0;
    struct set_batch batch;
    for (struct cursor cursor = {0}; !cursor.done; count += batch.count) {
        set_next(set, &cursor, wanted, &batch);
        for (size_t i = 0; i < batch.count; i++)
            seen[number_at(shape, &batch, i)] = true;
    }
    assert_memory_equal(seen, present, sizeof seen);
    assert_int_equal(count, set_length(set));
}

static void free_set(struct entry *set)
{
    while (value_free_some(set))
        ;
}

static void churn(struct shape shape)
{
    uint64_t random_state = shape.size;
    bool present[MOST_MEMBERS] = {0};
    struct entry *set = set_create(BYTES("key"));
    for (unsigned round = 0; round < 6; round++) {
        for (unsigned step = 0; step < 2 * shape.size; step++) {
            char room[1 + INTEGER_TEXT_SIZE];
            size_t number = random_below(&random_state, shape.size);
            struct bytes member = member_of(shape, number, room);
            bool adds = random_below(&random_state, 10) < (round % 2 ? 1 : 9), found;
            set_probe(set, &member, 1, &found);
            assert_int_equal(found, present[number]);
            assert_int_equal((adds ? set_add : set_remove)(&set, &member, 1), adds != found);
            present[number] = adds;
        }
        for (struct cursor cursor = {0}; value_is_large(set) && !cursor.done;)
            value_compact(set, &cursor);
        assert_walk_matches(set, shape, present, 1 + 25 * round);

        struct entry *copy = value_copy(set, BYTES("copy"));
        free_set(set);
        set = copy;
    }
    free_set(set);
}

TEST(every_encoding_follows_a_model)
{
    const unsigned sizes[] = {1, 5, 128, 160, MOST_MEMBERS};
    for (const unsigned *size = sizes; size < sizes + COUNT_OF(sizes); size++) {
        churn((struct shape){-77, 1, 0, *size});
        churn((struct shape){INT64_MAX, -1, 0, *size});
        churn((struct shape){INT64_MIN, INT64_MAX / *size, 0, *size});
        churn((struct shape){4912345678901234, 999, 3, *size});
    }
}

TEST(a_block_with_cells_or_with_ids_out_of_order_is_refused)
{
    struct entry *set = set_create(BYTES("key"));
    assert_false(set_add_block(&set, block_create((uint64_t[]){0, 2, 1, 9000}, 4)));
    assert_false(set_add_block(&set, block_create((uint64_t[]){0, 1, 1, 9000}, 4)));
    struct block *block = block_create((uint64_t[]){7}, 1);
    block_set(&block, 0, 0, 1);
    assert_false(set_add_block(&set, block));
    assert_int_equal(set_length(set), 0);

    assert_true(set_add_block(&set, block_create((uint64_t[]){0, 1, 2, 9000}, 4)));
    assert_true(set_add_block(&set, block_create((uint64_t[]){2, 3}, 2)));
    assert_int_equal(set_length(set), 5);
    free_set(set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_encoding_follows_a_model),
        cmocka_unit_test(a_block_with_cells_or_with_ids_out_of_order_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
