/* Questions to a column of a block, answered on its packed form. Any thread.
 *
 * A size class bounds the values of its cells, so the planes alone settle most rows, and only the codes of
 * the rest are read. Rows are sets of bits. */
#pragma once

#include "grid/block.h"

/* Those of `rows` that have a value from `low` to `high`, which are in order. */
uint64_t sieve_between(const struct block *block, unsigned index, uint64_t rows, int64_t low, int64_t high);

/* The values of `rows`, which all have one, each in its row's place. */
void sieve_values(const struct block *block, unsigned index, uint64_t rows, int64_t values[BLOCK_ROWS]);
