/* The scores of sorted sets: doubles, read and written as Redis 7.2 does. Any thread. */
#pragma once

#include "base/number.h"

enum {
    /* Room that formatting a score needs. */
    SCORE_TEXT_SIZE = 2 * INTEGER_TEXT_SIZE
};

/* Accepts what strtod does, but not empty text, leading space, NaN, or a number out of range. */
MUST_USE bool bytes_to_score(struct bytes text, double *score);

/* For the end of a range, of which Redis refuses only NaN and trailing text. */
MUST_USE bool bytes_to_score_bound(struct bytes text, double *score);

/* The fewest digits that read back as the same score. Writes no NUL, and returns the end of the text. */
char *format_score(char to[SCORE_TEXT_SIZE], double score);

static ALWAYS_INLINE uint64_t score_bits(double score)
{
    return load_u64(&score);
}

static ALWAYS_INLINE double score_of_bits(uint64_t bits)
{
    double score;
    save_u64(&score, bits);
    return score;
}

/* Whether the score is an integer of at most `limit` either way. */
static ALWAYS_INLINE bool score_is_integer(double score, double limit)
{
    return __builtin_fabs(score) <= limit && (double)(int64_t)score == score;
}

/* A number that sorts as the score does, and ends in as many zero bits. The two zeros share one. */
static ALWAYS_INLINE uint64_t score_order(double score)
{
    uint64_t bits = score_bits(score);
    return bits >> 63 ? 0 - bits : bits | (uint64_t)1 << 63;
}

static ALWAYS_INLINE double score_of_order(uint64_t order)
{
    return score_of_bits(order >> 63 ? order & INT64_MAX : 0 - order);
}
