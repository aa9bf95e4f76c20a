#include "base/score.h"

#include "base/bits.h"
#include "base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FRACTION_BITS = DBL_MANT_DIG - 1,
    EXPONENT_BIAS = DBL_MAX_EXP - 1,
};

/* `digits` times ten to the `exponent`. */
struct decimal {
    uint64_t digits;
    int exponent;
};

static NEVER_INLINE bool parse_slowly(struct bytes text, bool strictly, double *score)
{
    struct fraction fraction;
    if (bytes_to_fraction(text, DBL_DIG, &fraction)) {
        *score = (fraction.negative ? -1.0 : 1.0) * (double)fraction.digits / (double)fraction.scale;
        return true;
    }
    char *copy = bytes_duplicate(text), *end;
    errno = 0;
    *score = strtod(copy, &end);
    bool valid = *end == '\0' && !isnan(*score);
    if (valid && strictly)
        valid = text.length > 0 && end == copy + text.length && !isspace((unsigned char)copy[0]) &&
                !(errno == ERANGE && (isinf(*score) || *score == 0));
    memory_free(copy);
    return valid;
}

static ALWAYS_INLINE bool parse(struct bytes text, bool strictly, double *score)
{
    int64_t integer;
    if (!bytes_to_i64(text, &integer))
        return parse_slowly(text, strictly, score);
    *score = (double)integer;
    return true;
}

bool bytes_to_score(struct bytes text, double *score)
{
    return parse(text, true, score);
}

bool bytes_to_score_bound(struct bytes text, double *score)
{
    return parse(text, false, score);
}

/* For a value from 1e-10 up that is not an integer. Takes one more decimal place at a time, in exact
 * arithmetic, until rounding there errs by less than half the gap to the next double. */
static struct decimal shortest_fraction(double value)
{
    uint64_t fraction = score_bits(value) & bits_below(FRACTION_BITS);
    unsigned shift = EXPONENT_BIAS + FRACTION_BITS - (unsigned)(score_bits(value) >> FRACTION_BITS);
    uint128_t scaled = fraction | (uint64_t)1 << FRACTION_BITS, gap = 1;
    for (int exponent = -1;; exponent--) {
        scaled *= 5;
        gap *= 5;
        shift--;
        uint128_t digits = (2 * scaled + ((uint128_t)1 << shift)) >> (shift + 1), rounded = digits << shift;
        /* Below a power of two, doubles are twice as dense. */
        uint128_t error = rounded >= scaled ? rounded - scaled : (scaled - rounded) << (fraction == 0);
        if (2 * error < gap)
            return (struct decimal){(uint64_t)digits, exponent};
    }
}

static struct decimal shortest_by_trial(double value)
{
    char text[SCORE_TEXT_SIZE];
    int places = isnormal(value) ? DBL_DIG - 2 : -1;
    do
        snprintf(text, sizeof text, "%.*e", ++places, value);
    while (strtod(text, NULL) != value);

    struct decimal decimal = {0};
    const char *at = text;
    for (; *at != 'e'; at++) {
        if (is_digit(*at))
            decimal.digits = 10 * decimal.digits + (uint64_t)(*at - '0');
    }
    decimal.exponent = (int)strtol(at + 1, NULL, 10) - places;
    for (; decimal.digits % 10 == 0; decimal.digits /= 10)
        decimal.exponent++;
    return decimal;
}

static char *write_zeros(char *to, int count)
{
    return (char *)memset(to, '0', (size_t)count) + count;
}

static char *write_with_point(char *to, struct bytes digits, size_t whole_digits)
{
    to = bytes_copy(to, bytes_head(digits, whole_digits));
    if (whole_digits < digits.length)
        *to++ = '.';
    return bytes_copy(to, bytes_slice(digits, whole_digits, digits.length));
}

/* Chooses between plain and scientific notation as Redis does. */
static char *format_decimal(char *to, struct decimal decimal)
{
    char room[INTEGER_TEXT_SIZE];
    struct bytes digits = i64_to_bytes(room, (int64_t)decimal.digits);
    int whole_digits = (int)digits.length + decimal.exponent, magnitude = abs(whole_digits - 1);
    if (decimal.exponent >= 0 && decimal.exponent <= 7)
        return write_zeros(bytes_copy(to, digits), decimal.exponent);
    if (decimal.exponent < 0 && (decimal.exponent > -7 || magnitude < 4)) {
        if (whole_digits > 0)
            return write_with_point(to, digits, (size_t)whole_digits);
        return bytes_copy(write_zeros(bytes_copy(to, BYTES("0.")), -whole_digits), digits);
    }
    to = bytes_copy(write_with_point(to, digits, 1), whole_digits > 0 ? BYTES("e+") : BYTES("e-"));
    return format_u64(to, (uint64_t)magnitude);
}

char *format_score(char to[SCORE_TEXT_SIZE], double score)
{
    if (signbit(score)) {
        *to++ = '-';
        score = -score;
    }
    if (LIKELY(score_is_integer(score, 0x1p62)))
        return format_u64(to, (uint64_t)(int64_t)score);
    if (isinf(score))
        return bytes_copy(to, BYTES("inf"));
    bool is_moderate = score >= 1e-10 && score < 0x1p62;
    return format_decimal(to, is_moderate ? shortest_fraction(score) : shortest_by_trial(score));
}
