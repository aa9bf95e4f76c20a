#include "unit.h"

#include "base/machine.h"
#include "base/memory.h"
#include "base/random.h"

#include <stdlib.h>
#include <string.h>

enum {
    COUNT = 100000
};

struct allocation {
    unsigned char *bytes;
    size_t size;
};

static void check_contents(const struct allocation *allocation, size_t index)
{
    assert_int_equal((uintptr_t)allocation->bytes % 8, 0);
    assert_int_equal(allocation->bytes[0], index % 251);
    assert_memory_equal(allocation->bytes, allocation->bytes + 1, allocation->size - 1);
}

TEST(compaction_keeps_the_contents_and_returns_what_churn_freed)
{
    struct allocation *all = calloc(COUNT, sizeof *all);
    uint64_t seed = 1;
    for (size_t step = 0; step < (size_t)2 * COUNT; step++) {
        struct allocation *one = &all[step % COUNT];
        size_t size = step % 1000 == 0 ? 1 + random_below(&seed, 20000) : 100 + random_below(&seed, 100);
        one->bytes = one->bytes ? bulk_resize(one->bytes, one->size, size) : bulk_allocate(size);
        one->size = size;
        assert_true(bulk_footprint(size) >= size && bulk_footprint(size) <= size + size / 7 + BULK_PADDING);
        memset(one->bytes, (int)(step % COUNT % 251), size);
    }
    for (size_t i = 0; i < COUNT; i++) {
        if (i % 1000 == 0 || random_below(&seed, 100) < 60) {
            check_contents(&all[i], i);
            bulk_free(all[i].bytes, all[i].size);
            all[i].bytes = NULL;
        }
    }

    for (size_t step = 0; step < (size_t)3 * COUNT; step++) {
        struct allocation *one = &all[step % COUNT];
        one->bytes = one->bytes ? bulk_compact(one->bytes, one->size) : NULL;
    }
    struct memory_usage usage = memory_usage();
    assert_true(usage.slab_held_bytes <= usage.slab_live_bytes + MIB);

    for (size_t i = 0; i < COUNT; i++) {
        if (all[i].bytes) {
            check_contents(&all[i], i);
            bulk_free(all[i].bytes, all[i].size);
        }
    }
    while (bulk_release(true))
        ;
    usage = memory_usage();
    assert_int_equal(usage.slab_held_bytes + usage.slab_live_bytes + usage.large_bytes, 0);
    free(all);
}

TEST(large_values_are_packed_without_gaps_and_their_pages_go_back)
{
    struct allocation all[3000] = {0};
    size_t resident_before = machine_resident_bytes(), live = 0;
    uint64_t seed = 2;
    for (size_t step = 0; step < 3 * COUNT_OF(all); step++) {
        size_t index = step % COUNT_OF(all);
        struct allocation *one = &all[index];
        size_t size =
            index % 300 == 0 ? 8000 + random_below(&seed, 1200 * KIB) : 30000 + random_below(&seed, 1000);
        if (one->bytes)
            check_contents(one, index);
        one->bytes = one->bytes ? bulk_resize(one->bytes, one->size, size) : bulk_allocate(size);
        assert_true(!one->size || one->bytes[MIN(size, one->size) - 1] == index % 251);
        one->size = size;
        memset(one->bytes, (int)(index % 251), size);
    }
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        if (i % 300 != 0 && random_below(&seed, 100) < 60) {
            bulk_free(all[i].bytes, all[i].size);
            all[i].bytes = NULL;
        }
    }

    /* What leaves a tier in the first pass makes holes for the second. */
    for (size_t step = 0; step < 2 * COUNT_OF(all); step++) {
        struct allocation *one = &all[step % COUNT_OF(all)];
        one->bytes = one->bytes ? bulk_compact(one->bytes, one->size) : NULL;
        live += one->bytes && step < COUNT_OF(all) ? one->size : 0;
    }
    while (bulk_release(true))
        ;
    assert_int_equal(bulk_waste().scattered_bytes, 0);
    /* Not under the sanitizer, and not counting what malloc keeps. */
    if (bulk_waste().rack_bytes > 0)
        assert_true(machine_resident_bytes() < resident_before + live + live / 50 + 4 * MIB);

    for (size_t i = 0; i < COUNT_OF(all); i++) {
        if (all[i].bytes) {
            check_contents(&all[i], i);
            bulk_free(all[i].bytes, all[i].size);
        }
    }
    assert_int_equal(memory_usage().slab_held_bytes + bulk_live_bytes, 0);
}

TEST(a_value_that_creeps_up_is_seldom_copied)
{
    size_t size = 1, copies = 0;
    unsigned char *bytes = memset(bulk_allocate(size), 7, size);
    for (; size < 2 * MIB; size += 1000) {
        unsigned char *moved = bulk_resize(bytes, size, size + 1000);
        copies += moved != bytes && bulk_waste().rack_bytes > 0;
        bytes = moved;
        memset(bytes + size, 7, 1000);
    }
    check_contents(&(struct allocation){bytes, size}, 7);
    assert_true(copies < 130);
    bulk_free(bytes, size);
}

TEST(allocations_of_every_size_keep_apart)
{
    static struct allocation all[9000];
    for (size_t i = 0; i < COUNT_OF(all); i++)
        all[i] = (struct allocation){memset(bulk_allocate(i + 1), (int)(i % 251), i + 1), i + 1};
    for (size_t i = 0; i < COUNT_OF(all); i += 2)
        bulk_free(all[i].bytes, all[i].size);
    for (size_t i = 1; i < COUNT_OF(all); i += 2)
        all[i].bytes = bulk_compact(all[i].bytes, all[i].size);
    while (bulk_release(true))
        ;
    for (size_t i = 1; i < COUNT_OF(all); i += 2) {
        check_contents(&all[i], i);
        bulk_free(all[i].bytes, all[i].size);
    }
    assert_int_equal(memory_usage().slab_held_bytes + bulk_live_bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compaction_keeps_the_contents_and_returns_what_churn_freed),
        cmocka_unit_test(allocations_of_every_size_keep_apart),
        cmocka_unit_test(large_values_are_packed_without_gaps_and_their_pages_go_back),
        cmocka_unit_test(a_value_that_creeps_up_is_seldom_copied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
