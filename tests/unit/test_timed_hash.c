#include "unit.h"

#include "base/number.h"
#include "base/random.h"
#include "types/timed_hash.h"

#include <stdlib.h>

struct field {
    bool exists;
    size_t value_length;
    int64_t deadline_ms;
};

struct model {
    struct entry *hash;
    size_t size;
    struct field *fields;
    uint64_t random;
};

static const char FILLING[300] = "a value";

/* Even numbers are named by an integer, and odd ones by text. */
static struct bytes name_of(size_t number, char room[INTEGER_TEXT_SIZE])
{
    struct bytes name = i64_to_bytes(room, -(int64_t)number - 1);
    if (number % 2)
        room[name.data - room] = 'f';
    return name;
}

/* Near either end of the range, and at distances of every size. */
static int64_t random_time_ms(struct model *model)
{
    int64_t offset = (int64_t)random_below(&model->random, (uint64_t)2 << random_below(&model->random, 45));
    return random_below(&model->random, 2) ? 1 + offset : FIELD_DEADLINE_MAX - offset;
}

static void check(struct model *model)
{
    char rooms[2][INTEGER_TEXT_SIZE];
    size_t length = 0, due = 0;
    int64_t earliest_ms = DEADLINE_NONE, time_ms = random_time_ms(model);
    for (size_t i = 0; i < model->size; i++) {
        struct field field = model->fields[i];
        struct scalar value;
        assert_int_equal(hash_get(model->hash, name_of(i, rooms[0]), &value), field.exists);
        if (field.exists)
            assert_true(
                bytes_equal(scalar_bytes(value, rooms[1]), (struct bytes){FILLING, field.value_length}));
        assert_int_equal(hash_field_deadline_ms(model->hash, name_of(i, rooms[0])), field.deadline_ms);
        length += field.exists;
        if (field.deadline_ms == DEADLINE_NONE)
            continue;
        due += field.deadline_ms < time_ms;
        earliest_ms = earliest_ms == DEADLINE_NONE ? field.deadline_ms : MIN(earliest_ms, field.deadline_ms);
    }
    assert_int_equal(hash_length(model->hash), length);
    assert_int_equal(hash_count_due(model->hash, time_ms), due);
    assert_int_equal(hash_earliest_deadline_ms(model->hash), earliest_ms);
    assert_int_equal(entry_deadline_ms(model->hash), 77);
    if (!value_is_large(model->hash))
        assert_int_equal(hash_is_timed(model->hash), earliest_ms != DEADLINE_NONE);
}

static void change(struct model *model, size_t longest_value)
{
    char room[INTEGER_TEXT_SIZE];
    size_t number = random_below(&model->random, model->size), choice = random_below(&model->random, 8);
    struct bytes name = name_of(number, room);
    struct field *field = &model->fields[number];
    if (choice < 3) {
        field->value_length = random_below(&model->random, longest_value);
        assert_int_equal(hash_set(&model->hash, name, (struct bytes){FILLING, field->value_length}),
                         !field->exists);
        field->exists = true;
    } else if (choice == 3) {
        assert_int_equal(hash_delete(&model->hash, name), field->exists);
        *field = (struct field){0};
    } else if (field->exists) {
        field->deadline_ms = choice == 4 ? DEADLINE_NONE : random_time_ms(model);
        hash_set_field_deadline(&model->hash, name, field->deadline_ms);
    }
}

static void copy_and_compact(struct model *model)
{
    struct entry *copy = value_copy(model->hash, BYTES("key"));
    value_free(model->hash);
    model->hash = copy;
    for (struct cursor cursor = {0}; !cursor.done;)
        value_compact_whole(&model->hash, &cursor);
}

static void remove_in_order_of_deadline(struct model *model)
{
    for (int64_t earliest_ms; (earliest_ms = hash_earliest_deadline_ms(model->hash)) != DEADLINE_NONE;) {
        char rooms[2][INTEGER_TEXT_SIZE];
        struct bytes name = scalar_bytes(hash_earliest_field(model->hash), rooms[0]);
        int64_t ordinal = 0;
        assert_true(bytes_to_i64(bytes_slice(name, 1, name.length), &ordinal));
        assert_int_equal(model->fields[ordinal - 1].deadline_ms, earliest_ms);
        assert_true(hash_delete(&model->hash, name_of((size_t)ordinal - 1, rooms[1])));
        model->fields[ordinal - 1] = (struct field){0};
    }
}

static void agree_with_model(size_t size, size_t longest_value, size_t changes)
{
    struct model model = {hash_create(BYTES("key")), size, calloc(size, sizeof(struct field)), size};
    entry_set_deadline(&model.hash, 77);
    for (size_t i = 1; i <= changes; i++) {
        change(&model, longest_value);
        if (i % (changes / 3) == 0)
            copy_and_compact(&model);
        if (i % (1 + size / 4) == 0)
            check(&model);
    }
    for (size_t i = 0; i < size * 2; i++)
        change(&model, longest_value);
    remove_in_order_of_deadline(&model);
    check(&model);
    value_free(model.hash);
    free(model.fields);
}

TEST(a_packed_hash_agrees_with_a_model)
{
    agree_with_model(3, 20, 5000);
    agree_with_model(120, 20, 5000);
}

TEST(deadlines_last_when_a_hash_outgrows_its_packing)
{
    agree_with_model(200, 20, 5000);
    agree_with_model(100, sizeof FILLING, 5000);
}

TEST(a_large_hash_agrees_with_a_model)
{
    agree_with_model(8000, 40, 60000);
}

/* Removing most fields leaves the others on sparse pages, from which compaction moves them. */
TEST(deadlines_follow_fields_that_compaction_moves)
{
    enum {
        SIZE = 40000
    };

    struct model model = {hash_create(BYTES("key")), SIZE, calloc(SIZE, sizeof(struct field)), 1};
    entry_set_deadline(&model.hash, 77);
    char room[INTEGER_TEXT_SIZE];
    for (size_t i = 0; i < SIZE; i++) {
        model.fields[i] = (struct field){true, 100, random_time_ms(&model)};
        hash_set(&model.hash, name_of(i, room), (struct bytes){FILLING, 100});
        hash_set_field_deadline(&model.hash, name_of(i, room), model.fields[i].deadline_ms);
    }
    for (size_t i = 0; i < SIZE; i++) {
        if (i % 9 != 0 && hash_delete(&model.hash, name_of(i, room)))
            model.fields[i] = (struct field){0};
    }
    for (struct cursor cursor = {0}; !cursor.done;)
        value_compact_whole(&model.hash, &cursor);
    check(&model);
    remove_in_order_of_deadline(&model);
    assert_int_equal(hash_length(model.hash), 0);
    value_free(model.hash);
    free(model.fields);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_packed_hash_agrees_with_a_model),
        cmocka_unit_test(deadlines_last_when_a_hash_outgrows_its_packing),
        cmocka_unit_test(a_large_hash_agrees_with_a_model),
        cmocka_unit_test(deadlines_follow_fields_that_compaction_moves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
