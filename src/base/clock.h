/* The seam for time, which the host provides. Any thread. */
#pragma once

#include "base/macros.h"

/* The wall clock, which may jump. */
EXPORTED int64_t clock_unix_us(void);

/* For measuring and pacing. */
EXPORTED int64_t clock_steady_ns(void);

static inline int64_t clock_unix_ms(void)
{
    return clock_unix_us() / 1000;
}

static inline int64_t clock_steady_us(void)
{
    return clock_steady_ns() / 1000;
}

static inline int64_t clock_steady_ms(void)
{
    return clock_steady_ns() / 1000000;
}
