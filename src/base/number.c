#include "base/number.h"

#include "base/bits.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define EVERY_BYTE(byte) (0x0101010101010101U * (byte))

static const uint64_t HUNDRED_MILLION = 100000000;

/* Whether each byte of two words, from which '0' was taken by exclusive or, was a digit. */
static bool all_digits(uint64_t a, uint64_t b)
{
    return (((a + EVERY_BYTE(0x76)) | a | (b + EVERY_BYTE(0x76)) | b) & EVERY_BYTE(0x80)) == 0;
}

/* The number whose eight digits are the bytes of `word`, the first in the lowest. */
static uint64_t join_digits(uint64_t word)
{
    word = (word * (10 << 8 | 1) >> 8) & 0x00ff00ff00ff00ffU;
    word = (word * (100 << 16 | 1) >> 16) & 0x0000ffff0000ffffU;
    return word * ((uint64_t)10000 << 32 | 1) >> 32;
}

/* The inverse of join_digits. The multiplications divide each lane by 100, then by 10. */
static uint64_t split_digits(uint64_t value)
{
    uint64_t word = value / 10000 | (value % 10000) << 32;
    uint64_t high = (word * 10486 >> 20) & 0x0000007f0000007fU;
    word = high | (word - high * 100) << 16;
    high = (word * 103 >> 10) & 0x000f000f000f000fU;
    return high | (word - high * 10) << 8;
}

/* From one to eight digits, as a word of eight with zeros in front. `word` has them in its low bytes. */
static ALWAYS_INLINE uint64_t pad_digits(uint64_t word, size_t count)
{
    return (word ^ EVERY_BYTE('0')) << 8 * (8 - count);
}

static NEVER_INLINE bool long_digits_to_u64(struct bytes digits, uint64_t *value)
{
    if (digits.length - 17 > 3)
        return false;
    const char *end = digits.data + digits.length;
    uint64_t high = pad_digits(load_u64(digits.data), digits.length - 16);
    uint64_t middle = pad_digits(load_u64(end - 16), 8), low = pad_digits(load_u64(end - 8), 8);
    return all_digits(high, middle) && all_digits(low, 0) &&
           !__builtin_mul_overflow(join_digits(high), HUNDRED_MILLION * HUNDRED_MILLION, value) &&
           !__builtin_add_overflow(*value, join_digits(middle) * HUNDRED_MILLION + join_digits(low), value);
}

inline bool digits_to_u64(struct bytes digits, uint64_t *value)
{
    if (digits.length - 9 < 8) {
        uint64_t high = pad_digits(load_u64(digits.data), digits.length - 8);
        uint64_t low = pad_digits(load_u64(digits.data + digits.length - 8), 8);
        *value = join_digits(high) * HUNDRED_MILLION + join_digits(low);
        return all_digits(high, low);
    }
    if (digits.length == 1) {
        *value = (uint64_t)(digits.data[0] - '0');
        return is_digit(digits.data[0]);
    }
    if (digits.length - 1 >= 8)
        return long_digits_to_u64(digits, value);
    uint64_t word = pad_digits(bytes_to_word(digits), digits.length);
    *value = join_digits(word);
    return all_digits(word, 0);
}

bool bytes_to_i64(struct bytes text, int64_t *value)
{
    if (text.length == 0 || text.data[0] > '9')
        return false;
    bool negative = text.data[0] == '-';
    struct bytes digits = bytes_slice(text, negative, text.length);
    uint64_t magnitude;
    if (!digits_to_u64(digits, &magnitude) || (digits.data[0] == '0' && text.length > 1) ||
        magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *value = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

bool bytes_to_fraction(struct bytes text, unsigned most_digits, struct fraction *fraction)
{
    *fraction = (struct fraction){.negative = text.length > 0 && text.data[0] == '-'};
    if (text.length - fraction->negative > most_digits + 1)
        return false;
    for (size_t i = fraction->negative; i < text.length; i++) {
        if (is_digit(text.data[i])) {
            fraction->digits = 10 * fraction->digits + (uint64_t)(text.data[i] - '0');
            fraction->scale *= 10;
        } else if (text.data[i] == '.' && fraction->scale == 0) {
            fraction->scale = 1;
        } else {
            return false;
        }
    }
    return fraction->scale >= 10;
}

bool bytes_to_long_double(struct bytes text, long double *value)
{
    int64_t integer;
    struct fraction fraction;
    if (bytes_to_i64(text, &integer)) {
        *value = (long double)integer;
        return true;
    }
    if (bytes_to_fraction(text, 18, &fraction)) {
        *value = (fraction.negative ? -1.0L : 1.0L) * fraction.digits / fraction.scale;
        return true;
    }

    char copy[LONG_DOUBLE_TEXT_SIZE];
    if (text.length == 0 || text.length >= sizeof copy || isspace((unsigned char)text.data[0]))
        return false;
    *bytes_copy(copy, text) = '\0';

    char *end;
    errno = 0;
    *value = strtold(copy, &end);
    bool out_of_range = errno == ERANGE && (isinf(*value) || *value == 0);
    return end == copy + text.length && !out_of_range && !isnan(*value);
}

/* Below 100 million, and not zero. */
static char *format_leading(char *to, uint64_t value)
{
    uint64_t word = split_digits(value);
    unsigned zeros = (unsigned)__builtin_ctzll(word) / 8;
    save_u64(to, (word | EVERY_BYTE('0')) >> zeros * 8);
    return to + 8 - zeros;
}

static char *format_eight(char *to, uint64_t value)
{
    save_u64(to, split_digits(value) | EVERY_BYTE('0'));
    return to + 8;
}

static NEVER_INLINE char *format_large(char *to, uint64_t value)
{
    if (value < HUNDRED_MILLION)
        return format_leading(to, value);
    uint64_t high = value / HUNDRED_MILLION;
    if (high < HUNDRED_MILLION)
        to = format_leading(to, high);
    else
        to = format_eight(format_leading(to, high / HUNDRED_MILLION), high % HUNDRED_MILLION);
    return format_eight(to, value % HUNDRED_MILLION);
}

/* The text of each number below 1,000, with its length in the top byte. */
#define SMALL(n)                                            \
    ((n) < 10    ? 0x01000030U + (n)                        \
     : (n) < 100 ? 0x02003030U + (n) / 10 + ((n) % 10 << 8) \
                 : 0x03303030U + (n) / 100 + ((n) / 10 % 10 << 8) + ((n) % 10 << 16))
#define FROM_TEN(n)                                                                           \
    SMALL(n), SMALL((n) + 1), SMALL((n) + 2), SMALL((n) + 3), SMALL((n) + 4), SMALL((n) + 5), \
        SMALL((n) + 6), SMALL((n) + 7), SMALL((n) + 8), SMALL((n) + 9)
#define FROM_HUNDRED(n)                                                                          \
    FROM_TEN(n), FROM_TEN((n) + 10), FROM_TEN((n) + 20), FROM_TEN((n) + 30), FROM_TEN((n) + 40), \
        FROM_TEN((n) + 50), FROM_TEN((n) + 60), FROM_TEN((n) + 70), FROM_TEN((n) + 80), FROM_TEN((n) + 90)
static const uint32_t SMALL_NUMBERS[1000] = {
    FROM_HUNDRED(0),   FROM_HUNDRED(100), FROM_HUNDRED(200), FROM_HUNDRED(300), FROM_HUNDRED(400),
    FROM_HUNDRED(500), FROM_HUNDRED(600), FROM_HUNDRED(700), FROM_HUNDRED(800), FROM_HUNDRED(900)};

char *format_u64(char to[INTEGER_TEXT_SIZE], uint64_t value)
{
    if (value >= 1000)
        return format_large(to, value);

    /* Most counts and lengths are this small, and their number of digits is unpredictable: no branch. */
    uint32_t word = SMALL_NUMBERS[value];
    save_u32(to, word);
    return to + (word >> 24);
}

char *format_i64(char to[INTEGER_TEXT_SIZE], int64_t value)
{
    if (LIKELY(value >= 0))
        return format_u64(to, (uint64_t)value);
    *to = '-';
    return format_large(to + 1, 0 - (uint64_t)value);
}

/* As "%.17Lf" does. NULL unless the value's whole part and its fraction each fit a word exactly. */
static char *format_fixed(char *to, long double value)
{
    const uint64_t SCALE = 10 * HUNDRED_MILLION * HUNDRED_MILLION;
    long double magnitude = fabsl(value);
    if (!(magnitude < 0x1p62L))
        return NULL;
    uint64_t whole = (uint64_t)(int64_t)magnitude;
    long double rest = (magnitude - whole) * 0x1p64L;
    uint64_t fraction = (uint64_t)rest;
    if (fraction != rest)
        return NULL;

    /* Rounds to the nearest, and a tie to even. */
    uint128_t scaled = (uint128_t)fraction * SCALE;
    uint64_t decimals = (uint64_t)((scaled + (uint64_t)INT64_MAX + (uint64_t)(scaled >> 64 & 1)) >> 64);
    *to = '-';
    char *point = format_u64(to + (value < 0), whole + decimals / SCALE);
    char *end = format_u64(point, SCALE + decimals % SCALE);
    *point = '.';
    return end;
}

char *format_long_double(char to[LONG_DOUBLE_TEXT_SIZE], long double value)
{
    char *end = format_fixed(to, value);
    if (!end)
        end = to + snprintf(to, LONG_DOUBLE_TEXT_SIZE, "%.17Lf", value);
    while (end[-1] == '0')
        end--;
    if (end[-1] == '.')
        end--;
    if (end - to == 2 && to[0] == '-' && to[1] == '0') {
        to[0] = '0';
        end--;
    }
    return end;
}
