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
    uint64_t *values; /* in the order of issue; NULL for a CSV file, which takes no memory for each id */
    size_t count;

    /* From a CSV file only: id number `index` has the cells of line `index % line_count`. */
    int64_t *cells;
    size_t line_count;
    size_t column_count;
    uint64_t shift; /* of the ids, from one repetition to the next */
};

static inline int64_t ids_cell(const struct ids *ids, size_t index, size_t column)
{
    return ids->cells[index % ids->line_count * ids->column_count + column];
}

static inline uint64_t ids_at(const struct ids *ids, size_t index)
{
    return ids->values ? ids->values[index]
                       : (uint64_t)ids_cell(ids, index, 0) + index / ids->line_count * ids->shift;
}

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
    uint32_t *cards; /* a hand: the next rows, which only for ORDER_SHUFFLED are all of a pass */
    size_t count;
    size_t hand_start, hand_size, dealt;
    size_t passes; /* that have begun */
    uint64_t chance;
};

struct deck deck_create(const struct ids *ids, size_t count, enum deck_order order, uint64_t seed);
size_t deck_deal(struct deck *deck);
void deck_free(struct deck *deck);
