/* Indexes, sieves and the order of ids, each against a plain model. */
#include "unit.h"

#include "base/random.h"
#include "grid/sieve.h"
#include "table/index.h"
#include "table/ordinal.h"

#include <stdlib.h>

enum {
    MODEL_ENTRIES = 40000,
    SHAPES = 5,
};

static int64_t random_value(uint64_t *seed, unsigned shape)
{
    uint64_t magnitude = random_next(seed) >> random_below(seed, 64);
    switch (shape) {
    case 0:
        return random_below(seed, 2) ? 0 : (int64_t)(magnitude % 3000);
    case 1:
        return 1700000000 + (int64_t)random_below(seed, 30000000);
    case 2:
        return (int64_t)random_below(seed, (uint64_t)1 << 32);
    case 3:
        return (int64_t)((uint64_t)INT64_MAX - 200 + random_below(seed, 400));
    default:
        return random_below(seed, 2) ? (int64_t)magnitude : (int64_t)~magnitude;
    }
}

static int compare_entries(const void *a, const void *b)
{
    index_entry left = *(const index_entry *)a, right = *(const index_entry *)b;
    return (left > right) - (left < right);
}

/* The entries that may be in the index, in order, and which of them are. */
struct model {
    index_entry entries[MODEL_ENTRIES];
    bool present[MODEL_ENTRIES];
};

static void check_range(const struct index *index, const struct model *model, uint64_t *seed)
{
    static index_entry read[MODEL_ENTRIES];
    size_t first = random_below(seed, MODEL_ENTRIES);
    size_t last = first + (random_below(seed, MODEL_ENTRIES - first) >> random_below(seed, 12));
    size_t wanted = 1 + (random_below(seed, MODEL_ENTRIES) >> random_below(seed, 16)), all = 0;
    bool backward = random_below(seed, 2);
    struct index_range range = {model->entries[first], model->entries[last]};
    size_t count = index_read(index, range, backward, read, wanted);

    for (size_t i = 0; i <= last - first; i++) {
        size_t at = backward ? last - i : first + i;
        if (model->present[at] && all++ < count)
            assert_true(read[all - 1] == model->entries[at]);
    }
    assert_int_equal(count, MIN(all, wanted));
    assert_in_range(index_estimate(index, range), all / 4, 4 * all + 4 * (size_t)LEAF_ROWS);
}

TEST(indexes_agree_with_a_model)
{
    static struct model model;
    for (unsigned shape = 0; shape < SHAPES; shape++) {
        uint64_t seed = shape;
        for (size_t i = 0; i < MODEL_ENTRIES; i++) {
            uint64_t ordinal =
                shape % 2 ? random_next(&seed) : (1000 * i + random_below(&seed, 1000)) << 5 * shape;
            model.entries[i] = index_entry_of(random_value(&seed, shape), ordinal);
        }
        qsort(model.entries, MODEL_ENTRIES, sizeof(index_entry), compare_entries);
        memset(model.present, 0, sizeof model.present);

        struct index index = {0};
        static const unsigned percents_present[] = {90, 50, 2, 70};
        for (size_t round = 0; round < COUNT_OF(percents_present); round++) {
            for (size_t i = 0; i < 3 * (size_t)MODEL_ENTRIES; i++) {
                size_t at = round == 0 && shape < 2 ? i / 3 : random_below(&seed, MODEL_ENTRIES);
                model.present[at] = random_below(&seed, 100) < percents_present[round];
                index_change(&index, model.entries[at], model.present[at]);
            }
            index_settle(&index);
            for (struct cursor cursor = {0}; !cursor.done;)
                index_compact(&index, &cursor);
            for (unsigned i = 0; i < 100; i++)
                check_range(&index, &model, &seed);
            /* What is deleted is given back. */
            assert_in_range(index_bytes(&index), 1, 32 * index.entries + 8 * KIB);
        }

        for (size_t i = 0; shape % 2 && i < MODEL_ENTRIES; i++)
            index_change(&index, model.entries[i], false);
        index_settle(&index);
        while (shape % 2 == 0 && index_free_some(&index))
            ;
        assert_int_equal(index.entries + index.leaves + index_bytes(&index), 0);
    }
}

static void check_sieve(const struct block *block, const struct cells *cells, uint64_t *seed, unsigned shape)
{
    int64_t one = random_below(seed, 4) ? random_value(seed, shape) : INT64_MIN,
            other = random_below(seed, 4) ? random_value(seed, shape) : INT64_MAX;
    int64_t low = MIN(one, other), high = MAX(one, other), values[BLOCK_ROWS];
    uint64_t rows = random_below(seed, 2) ? UINT64_MAX : random_next(seed), expected = 0;
    sieve_values(block, 1, rows & cells->present, values);
    for (uint64_t rest = rows & cells->present; rest; rest &= rest - 1) {
        unsigned row = bits_lowest(rest);
        assert_int_equal(values[row], cells->values[row]);
        expected |= (uint64_t)(values[row] >= low && values[row] <= high) << row;
    }
    assert_int_equal(sieve_between(block, 1, rows, low, high), expected);
    assert_int_equal(sieve_between(block, 0, rows, low, high), 0);
}

TEST(sieves_agree_with_the_cells_with_and_without_vectors)
{
    bool has_avx2 = processor_has_avx2;
    uint64_t seed = 1, ids[BLOCK_ROWS];
    for (unsigned row = 0; row < BLOCK_ROWS; row++)
        ids[row] = row;
    for (unsigned trial = 0; trial < 2000; trial++) {
        unsigned rows = 1 + (unsigned)random_below(&seed, 100), shape = trial % SHAPES;
        rows = MIN(rows, BLOCK_ROWS);
        struct block *block = block_create(ids, rows);
        struct cells cells = {0};
        for (unsigned i = 0; i < 3 * rows; i++) {
            unsigned row = (unsigned)random_below(&seed, rows);
            cells.present |= (uint64_t)1 << row;
            block_set(&block, row, 1, cells.values[row] = random_value(&seed, shape));
        }
        for (unsigned i = 0; i < 10; i++) {
            processor_has_avx2 = has_avx2 && i % 2;
            check_sieve(block, &cells, &seed, shape);
        }
        block_free(block);
    }
}

TEST(ordinals_sort_ids_as_numbers)
{
    static const char *const ascending[] = {"0",
                                            "00",
                                            "000",
                                            "7",
                                            "07",
                                            "0999",
                                            "1000",
                                            "01000",
                                            "9007199254740991",
                                            "09007199254740991",
                                            "9007199254740992",
                                            "18158513697557839871"};
    const struct pattern pattern = {BYTES(""), BYTES("")};
    uint64_t ids[COUNT_OF(ascending)];
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        assert_true(pattern_match(&pattern, bytes_of(ascending[i]), &ids[i]));
        assert_int_equal(ordinal_id(ordinal_of_id(ids[i])), ids[i]);
        assert_true(i == 0 || ordinal_of_id(ids[i - 1]) < ordinal_of_id(ids[i]));
    }
    assert_int_equal(ordinal_of_id(ids[COUNT_OF(ids) - 1]), LAST_ORDINAL);

    for (size_t first = 0; first < COUNT_OF(ids); first++) {
        for (size_t last = first; last < COUNT_OF(ids); last++) {
            for (size_t i = 0; i < COUNT_OF(ids); i++) {
                unsigned spans = 0;
                uint64_t low, high;
                for (unsigned width = 0; width < ID_WIDTHS; width++)
                    spans += ordinals_to_ids(ordinal_of_id(ids[first]), ordinal_of_id(ids[last]), width, &low,
                                             &high) &&
                             ids[i] >= low && ids[i] <= high;
                assert_int_equal(spans, i >= first && i <= last);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(indexes_agree_with_a_model),
        cmocka_unit_test(sieves_agree_with_the_cells_with_and_without_vectors),
        cmocka_unit_test(ordinals_sort_ids_as_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
