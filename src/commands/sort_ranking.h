/* Puts SORT's elements in order: by weight, and where weights are equal by their own bytes. One thread at a
 * time. */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"

/* The places are those of texts in the ranking's buffer. */
struct ranked {
    uint64_t rank; /* orders as the weight does, though texts that start alike share one */
    size_t element_at;
    size_t weight_at; /* 0 unless the weight is a text */
};

/* A zeroed one is empty. */
struct ranking {
    VECTOR(struct ranked) items;
    struct buffer texts;
};

/* Copies the element. Until it is given a weight, it comes before all that have one. */
void ranking_add(struct ranking *ranking, struct bytes element);

/* Lasts until the ranking is given another text. */
struct bytes ranking_element(const struct ranking *ranking, const struct ranked *item);

/* The items of one ranking all get the same kind of weight. A number is not NaN. */
void ranking_weigh_by_number(struct ranked *item, double weight);
void ranking_weigh_by_text(struct ranking *ranking, struct ranked *item, struct bytes weight);
void ranking_weigh_by_element(struct ranking *ranking, struct ranked *item);

/* Gives the places from `start` up to `end` the items that a full sort would. Whatever the input, n items and
 * k places take about n + k log k steps. */
void ranking_sort(struct ranking *ranking, size_t start, size_t end, uint64_t *random_state);

void ranking_reverse(struct ranking *ranking, size_t start, size_t end);

void ranking_free(struct ranking *ranking);
