/* The ids of a data set, and the order in which requests use them. The same seed gives the same ids, and a
 * longer list begins with the shorter one. */
#pragma once

#include "base/macros.h"

enum id_shape {
    SHAPE_STEADY,
    SHAPE_WEIBO,
    SHAPE_SNOWFLAKE,
    SHAPE_DENSE,
    SHAPE_RANDOM,
};

struct ids {
    uint64_t *values; /* in the order of issue */
    size_t count;

    /* From a CSV file only: id number `index` has the cells of line `index % line_count`. */
    int64_t *cells;
    size_t line_count;
    size_t column_count;
};

struct ids ids_generate(enum id_shape shape, size_t count, uint64_t seed);

/* Repeats a file of integers, which has a header and its ids in the first column, at shifted ids. */
struct ids ids_from_csv(const char *path, size_t count);

void ids_free(struct ids *ids);

enum deck_order {
    ORDER_ISSUED,
    ORDER_NEARLY,   /* shuffled within each run of a thousand */
    ORDER_SHUFFLED, /* every row once in each pass */
    ORDER_RANDOM,   /* independent draws */
    ORDER_SKEWED,   /* the same by Zipf's law: the Nth most popular row comes 1/N as often as the first */
};

/* Deals the numbers of the first `count` ids, pass after pass. */
struct deck {
    const struct ids *ids;
    enum deck_order order;
    uint32_t *cards;
    size_t count;
    size_t dealt;
    size_t passes; /* that have begun */
    uint64_t chance;
};

struct deck deck_create(const struct ids *ids, size_t count, enum deck_order order, uint64_t seed);
size_t deck_deal(struct deck *deck);
void deck_free(struct deck *deck);
