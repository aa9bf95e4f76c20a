#include "unit.h"

#include "base/number.h"
#include "base/random.h"
#include "types/dict.h"

#include <stdlib.h>

static void set_present(struct dict *dict, int64_t number, bool was_present, bool present)
{
    char room[INTEGER_TEXT_SIZE];
    struct bytes key = i64_to_bytes(room, number);
    uint64_t hash = digest_keyed(key);
    dict_slot *slot = dict_find(dict, key, hash);
    assert_int_equal(slot != NULL, was_present);
    if (present && !slot)
        dict_insert(dict, entry_create(key, TYPE_STRING, key, number % 2), hash);
    if (!present && slot)
        entry_free(dict_remove(dict, slot, hash));
}

static int64_t number_of(const struct entry *entry)
{
    int64_t number = -1;
    assert_true(bytes_to_i64(entry_key(entry), &number));
    return number;
}

TEST(a_walk_visits_what_stays_exactly_once_while_the_dict_grows_and_shrinks)
{
    enum {
        STAYING = 3000,
        PASSING = 60000
    };
    struct dict dict = {0};
    for (int64_t i = 0; i < STAYING; i++)
        set_present(&dict, i, false, true);

    unsigned visits[STAYING] = {0};
    bool crowded = false;
    struct cursor cursor = {0};
    for (unsigned step = 0; !cursor.done; step++) {
        dict_slot *slots[DICT_STEP_SLOTS];
        size_t count = step % 2 ? dict_next(&dict, &cursor, 7, slots) : dict_compact(&dict, &cursor, slots);
        for (size_t i = 0; i < count; i++) {
            int64_t number = number_of(dict_entry(slots[i]));
            assert_int_equal(dict_has_deadline(slots[i]), number % 2);
            if (number < STAYING)
                visits[number]++;
        }
        if (step % 16 == 0) {
            for (int64_t i = STAYING; i < STAYING + PASSING; i++)
                set_present(&dict, i, crowded, !crowded);
            crowded = !crowded;
        }
    }
    for (size_t i = 0; i < STAYING; i++)
        assert_int_equal(visits[i], 1);
    while (dict_free_some(&dict))
        ;
    assert_int_equal(dict.count, 0);
}

TEST(a_dict_agrees_with_a_model_and_gives_its_memory_back)
{
    enum {
        KEYS = 50000
    };
    bool *present = calloc(KEYS, sizeof *present);
    struct dict dict = {0};
    uint64_t seed = 1;
    static const unsigned fullness_percent[] = {90, 10, 60, 1};
    for (size_t phase = 0; phase < COUNT_OF(fullness_percent); phase++) {
        for (size_t step = 0; step < (size_t)6 * KEYS; step++) {
            uint64_t number = random_below(&seed, KEYS);
            bool wanted = random_below(&seed, 100) < fullness_percent[phase];
            set_present(&dict, (int64_t)number, present[number], wanted);
            present[number] = wanted;
        }
        assert_true(present[number_of(dict_random(&dict, &seed))]);
        assert_true(dict.table_bytes < 32 * dict.count);
    }
    for (int64_t i = 0; i < KEYS; i++)
        set_present(&dict, i, present[i], false);
    assert_null(dict.directory);
    free(present);
}

/* As mass expiry does. What is left lies in an ever smaller part of the hashes. */
TEST(removing_in_the_order_of_the_walk_leaves_steps_short)
{
    struct dict dict = {0};
    for (int64_t i = 0; i < 2500000; i++)
        set_present(&dict, i, false, true);
    for (struct cursor cursor = {0}; !cursor.done;) {
        struct entry *entries[DICT_STEP_SLOTS];
        size_t count = dict_next_entries(&dict, &cursor, 1, entries);
        assert_in_range(count, 0, 8);
        for (size_t i = 0; i < count; i++)
            set_present(&dict, number_of(entries[i]), true, false);
    }
    assert_null(dict.directory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_walk_visits_what_stays_exactly_once_while_the_dict_grows_and_shrinks),
        cmocka_unit_test(removing_in_the_order_of_the_walk_leaves_steps_short),
        cmocka_unit_test(a_dict_agrees_with_a_model_and_gives_its_memory_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
