/* Numbers, globs, words and digests. */
#include "unit.h"

#include "base/digest.h"
#include "base/glob.h"
#include "base/number.h"
#include "base/random.h"
#include "base/varint.h"
#include "base/words.h"
#include "net/reply.h"

#include <inttypes.h>
#include <stdio.h>

static void check_integer(int64_t value)
{
    char expected[64], room[INTEGER_TEXT_SIZE];
    int length = snprintf(expected, sizeof expected, "%" PRId64, value);
    struct bytes text = i64_to_bytes(room, value);
    assert_true(bytes_equal(text, bytes_of(expected)));
    int64_t parsed = ~value;
    assert_true(bytes_to_i64(text, &parsed));
    assert_int_equal(parsed, value);

    struct reply reply = {0};
    reply_bulk_integer(&reply, value);
    snprintf(expected, sizeof expected, "$%d\r\n%" PRId64 "\r\n", length, value);
    assert_true(bytes_equal(buffer_bytes(&reply.buffer), bytes_of(expected)));
    buffer_free(&reply.buffer);

    char plain[VARINT_MAX_SIZE], wide[VARINT_MAX_SIZE];
    struct bytes encoded = {plain, (size_t)(varint_write(plain, (uint64_t)value) - plain)};
    assert_int_equal(varint_write_wide(wide, (uint64_t)value) - wide, encoded.length);
    assert_memory_equal(wide, plain, encoded.length);
    uint64_t decoded = 0;
    assert_true(varint_take(&encoded, &decoded));
    assert_int_equal(decoded, value);
}

TEST(integers_of_every_length_go_to_text_and_back)
{
    for (int64_t value = -11000; value <= 11000; value++)
        check_integer(value);
    for (uint64_t power = 10; power <= 1000000000000000000; power *= 10) {
        for (int64_t step = -1; step <= 1; step++) {
            check_integer((int64_t)power + step);
            check_integer(-(int64_t)power + step);
        }
    }
    check_integer(INT64_MAX);
    check_integer(INT64_MIN);
    uint64_t seed = 1;
    for (unsigned i = 0; i < 100000; i++)
        check_integer((int64_t)random_next(&seed) >> i % 64);
}

TEST(only_canonical_text_is_an_integer)
{
    static const char *const texts[] = {"",
                                        "-",
                                        "-0",
                                        "00",
                                        "007",
                                        "+1",
                                        " 1",
                                        "1 ",
                                        "1.0",
                                        "1234567/",
                                        "1234567:",
                                        "12345678\xb9",
                                        "9223372036854775808",
                                        "-9223372036854775809",
                                        "18446744073709551616",
                                        "100000000000000000000"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_false(bytes_to_i64(bytes_of(texts[i]), &(int64_t){0}));
    assert_true(digits_to_u64(BYTES("18446744073709551615"), &(uint64_t){0}));
    assert_false(digits_to_u64(BYTES("18446744073709551616"), &(uint64_t){0}));
}

TEST(globs_match_as_in_redis)
{
    static const struct {
        const char *pattern, *text;
        bool matches;
    } cases[] = {{"h?llo", "hello", true},     {"h*llo", "hllo", true},      {"h*llo", "hellol", false},
                 {"h[ae]llo", "hillo", false}, {"h[^e]llo", "hallo", true},  {"h[b-a]llo", "hallo", true},
                 {"a\\*", "a*", true},         {"a\\*", "ab", false},        {"[\\]]", "]", true},
                 {"a[b", "ab", true},          {"*a*b*c", "cabbcabc", true}, {"a\\", "a\\", true}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(glob_matches(bytes_of(cases[i].pattern), bytes_of(cases[i].text), false),
                         cases[i].matches);

    /* Backtracking would never finish this. */
    char text[200];
    memset(text, 'a', sizeof text);
    assert_false(
        glob_matches(BYTES("*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*b"), (struct bytes){text, sizeof text}, false));
}

TEST(any_bytes_survive_quoting_and_splitting)
{
    char all[256], room[4 * sizeof all + 2];
    for (size_t i = 0; i < sizeof all; i++)
        all[i] = (char)i;
    struct buffer line = {0};
    buffer_append_quoted(&line, (struct bytes){all, sizeof all});
    bytes_vector words = {0};
    assert_true(words_split(buffer_bytes(&line), room, &words));
    assert_int_equal(words.count, 1);
    assert_true(bytes_equal(words.items[0], (struct bytes){all, sizeof all}));
    VECTOR_FREE(&words);
    buffer_free(&line);
}

/* The expected values are CPython 3.11's hash() of the same bytes, with PYTHONHASHSEED=0. */
TEST(the_keyed_digest_is_siphash_1_3)
{
    digest_secret[0] = digest_secret[1] = 0;
    assert_int_equal(digest_keyed(BYTES("a")), 0x407448d2b89b1813);
    assert_int_equal(digest_keyed(BYTES("abc")), 0xc03bc3a0042630f2);
    assert_int_equal(digest_keyed(BYTES("abcde")), 0x251f3c725bd784a2);
    assert_int_equal(digest_keyed(BYTES("abcdefgh")), 0x3f7b849c0b8e35ea);
    assert_int_equal(digest_keyed(BYTES("post:4912345678901234")), 0xfa4eff6c1423f77b);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_of_every_length_go_to_text_and_back),
        cmocka_unit_test(only_canonical_text_is_an_integer),
        cmocka_unit_test(globs_match_as_in_redis),
        cmocka_unit_test(any_bytes_survive_quoting_and_splitting),
        cmocka_unit_test(the_keyed_digest_is_siphash_1_3),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
