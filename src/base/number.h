/* Numbers as decimal text, by Redis's rules. Any thread. */
#pragma once

#include "base/bytes.h"

enum {
    /* Room that formatting an integer needs: its text, and what the last wide store spills. */
    INTEGER_TEXT_SIZE = 32,
    /* The longest text of a long double that is read or written. */
    LONG_DOUBLE_TEXT_SIZE = 5 * 1024,
};

/* One to twenty digits and nothing else; leading zeros are allowed. False if they exceed 64 bits. */
MUST_USE bool digits_to_u64(struct bytes digits, uint64_t *value);

/* Accepts only the text that format_i64 would give: no sign but '-', no spaces, no "007", no "-0". */
MUST_USE bool bytes_to_i64(struct bytes text, int64_t *value);

/* `digits` over `scale`, a power of ten. Where a type holds both exactly, their quotient is rounded
 * correctly. */
struct fraction {
    bool negative;
    uint64_t digits, scale;
};

/* Accepts only such as "-12.5", with a digit after the point. `most_digits` is at most 18. */
MUST_USE bool bytes_to_fraction(struct bytes text, unsigned most_digits, struct fraction *fraction);

/* Accepts what strtold does, but not leading space, NaN, or a number out of range. */
MUST_USE bool bytes_to_long_double(struct bytes text, long double *value);

/* These write no NUL, and return the end of the text. */
char *format_u64(char to[INTEGER_TEXT_SIZE], uint64_t value);
char *format_i64(char to[INTEGER_TEXT_SIZE], int64_t value);

/* As INCRBYFLOAT prints a finite number: 17 decimals at most, no exponent. */
char *format_long_double(char to[LONG_DOUBLE_TEXT_SIZE], long double value);

static inline bool is_digit(char byte)
{
    return (unsigned char)(byte - '0') < 10;
}

static inline struct bytes i64_to_bytes(char room[INTEGER_TEXT_SIZE], int64_t value)
{
    return (struct bytes){room, (size_t)(format_i64(room, value) - room)};
}
