/* Which table owns a key, and finding families. */
#include "unit.h"

#include "base/random.h"
#include "table/catalog.h"
#include "table/detector.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const NUMBERS[] = {"0",
                                      "1",
                                      "01",
                                      "00",
                                      "7",
                                      "12",
                                      "18158513697557839871",
                                      "18158513697557839872",
                                      "0000000000000000000000000000042",
                                      "00000000000000000000000000000042",
                                      "09007199254740991",
                                      "09007199254740992"};

/* Three parts, with a star for the one at `star`, if there is such a part. */
static struct bytes random_text(uint64_t *seed, char room[PATTERN_KEY_SIZE], size_t star)
{
    int length = 0;
    for (size_t i = 0; i < 3; i++) {
        const char *number = NUMBERS[random_below(seed, random_below(seed, 4) ? 3 : COUNT_OF(NUMBERS))];
        length += sprintf(room + length, "%s%s", i == star ? "*" : number, random_below(seed, 8) ? ":" : "-");
    }
    return (struct bytes){room, (size_t)length - random_below(seed, 2)};
}

static void check_owner(struct catalog *catalog, struct bytes key)
{
    const struct table *oldest = NULL;
    uint64_t id;
    for (size_t i = catalog->tables.count; i-- > 0;) {
        if (pattern_match(&catalog->tables.items[i]->pattern, key, &id))
            oldest = catalog->tables.items[i];
    }
    assert_ptr_equal(catalog_owner(catalog, key, &id), oldest);
    char room[PATTERN_KEY_SIZE];
    if (oldest)
        assert_true(bytes_equal(pattern_key(&oldest->pattern, id, room), key));
}

TEST(the_oldest_table_that_fits_owns_a_key_and_gives_back_its_bytes)
{
    uint64_t seed = 1;
    struct catalog catalog = {0};
    for (unsigned round = 0; round < 400; round++) {
        char room[PATTERN_KEY_SIZE];
        struct pattern pattern;
        struct bytes text = random_text(&seed, room, random_below(&seed, 3));
        assert_true(pattern_parse(text, &pattern));
        if (!catalog_find(&catalog, &pattern))
            catalog_place(&catalog, catalog_add(&catalog, text), TYPE_STRING);
        if (catalog.tables.count > 1 + round / 10)
            catalog_remove(&catalog, catalog.tables.items[random_below(&seed, catalog.tables.count)]);
        for (unsigned i = 0; i < 300; i++)
            check_owner(&catalog, random_text(&seed, room, SIZE_MAX));
    }
    while (catalog.tables.count > 0)
        catalog_remove(&catalog, catalog.tables.items[0]);
    while (catalog_free_some(&catalog))
        ;
}

TEST(a_family_is_found_among_a_hundred_times_as_many_other_keys)
{
    static struct detector detector;
    uint64_t seed = 1;
    struct pattern pattern;
    char key[64];
    unsigned members = 0;
    for (bool found = false; !found;) {
        for (unsigned i = 0; i < 100; i++) {
            snprintf(key, sizeof key, "session:%" PRIx64, random_next(&seed));
            assert_false(detector_note(&detector, bytes_of(key), 0, 1000, &pattern));
        }
        assert_false(detector_note(&detector, BYTES("lock:1"), 0, 1000, &pattern));
        snprintf(key, sizeof key, "v2:likes:%u", ++members);
        found = detector_note(&detector, bytes_of(key), 0, 1000, &pattern);
    }
    assert_true(bytes_equal(pattern.prefix, BYTES("v2:likes:")));
    assert_in_range(members, 1000, 1200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_oldest_table_that_fits_owns_a_key_and_gives_back_its_bytes),
        cmocka_unit_test(a_family_is_found_among_a_hundred_times_as_many_other_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
