#include "base/number.h"
#include "base/random.h"
#include "unit.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void check_formatting(long double value)
{
    char room[LONG_DOUBLE_TEXT_SIZE], expected[LONG_DOUBLE_TEXT_SIZE];
    *format_long_double(room, value) = '\0';
    int length = snprintf(expected, sizeof expected, "%.17Lf", value);
    while (expected[length - 1] == '0')
        length--;
    expected[length - (expected[length - 1] == '.')] = '\0';
    assert_string_equal(room, strcmp(expected, "-0") ? expected : "0");
}

TEST(long_doubles_are_written_as_printf_does)
{
    uint64_t seed = 1;
    for (unsigned i = 0; i < 20000; i++) {
        /* Few bits make for ties. */
        int64_t bits = (int64_t)random_next(&seed) >> random_below(&seed, 64);
        check_formatting(ldexpl((long double)bits, 4 - (int)random_below(&seed, 80)));
    }
    check_formatting(1 - 0x1p-64L);
    check_formatting(-0x1p-64L);
}

TEST(long_doubles_are_read_as_strtold_does)
{
    uint64_t seed = 1;
    for (unsigned i = 0; i < 20000; i++) {
        char text[2 * INTEGER_TEXT_SIZE];
        int64_t whole = (int64_t)random_next(&seed) >> random_below(&seed, 64);
        snprintf(text, sizeof text, i % 8 ? "%ld.%02lu" : "%ld", whole,
                 random_next(&seed) >> random_below(&seed, 64));
        long double value;
        assert_true(bytes_to_long_double(bytes_of(text), &value));
        assert_true(value == strtold(text, NULL));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_doubles_are_written_as_printf_does),
        cmocka_unit_test(long_doubles_are_read_as_strtold_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
