#include "unit.h"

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
        assert_true(bulk_footprint(size) >= size && bulk_footprint(size) <= size + size / 16 + BULK_PADDING);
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
    while (bulk_release())
        ;
    usage = memory_usage();
    assert_int_equal(usage.slab_held_bytes + usage.slab_live_bytes + usage.large_bytes, 0);
    free(all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compaction_keeps_the_contents_and_returns_what_churn_freed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
