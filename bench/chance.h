/* Seeded randomness for workloads: a counter passed through a mixing function. A state is any 64-bit word. */
#pragma once

#include "base/macros.h"

/* One to one, so distinct inputs stay distinct. The constants are SplitMix64's. */
static inline uint64_t chance_mix(uint64_t word)
{
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9U;
    word = (word ^ word >> 27) * 0x94d049bb133111ebU;
    return word ^ word >> 31;
}

static inline uint64_t chance_next(uint64_t *state)
{
    return chance_mix(*state += 0x9e3779b97f4a7c15U);
}

static inline uint64_t chance_below(uint64_t *state, uint64_t bound)
{
    return (uint64_t)((unsigned __int128)chance_next(state) * bound >> 64);
}

/* Uniform over (0, 1]. */
static inline double chance_fraction(uint64_t *state)
{
    return (double)((chance_next(state) >> 11) + 1) * 0x1p-53;
}
