/* Starting to load memory that will soon be read. Any address will do, valid or not. Any thread. */
#pragma once

#include "base/macros.h"

enum {
    CACHE_LINE_SIZE = 64
};

static ALWAYS_INLINE void cache_fetch(const void *address)
{
    __builtin_prefetch(address);
    /* Or GCC finds that a function which only prefetches has no effect, and drops the calls. */
    __asm__ volatile("");
}

static ALWAYS_INLINE void cache_fetch_range(const void *address, size_t size)
{
    for (size_t offset = 0; offset < size + CACHE_LINE_SIZE - 1; offset += CACHE_LINE_SIZE)
        cache_fetch((const char *)address + offset);
}
