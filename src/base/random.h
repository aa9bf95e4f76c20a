/* Random numbers. */
#pragma once

#include "base/bits.h"

/* Fast and not secret (SplitMix64). Any value of `state` is a good seed. */
static inline uint64_t random_next(uint64_t *state)
{
    uint64_t mixed = *state += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return mixed ^ mixed >> 31;
}

static inline uint64_t random_below(uint64_t *state, uint64_t bound)
{
    return (uint64_t)((uint128_t)random_next(state) * bound >> 64);
}

/* From the kernel, fit for secrets. */
uint64_t random_secret(void);
