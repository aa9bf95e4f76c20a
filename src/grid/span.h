/* A range of ids, which a walk uses up from one end. Any thread. */
#pragma once

#include "base/macros.h"

struct id_span {
    uint64_t first, last;
    bool done; /* it is empty */
};

static inline bool span_has(struct id_span span, uint64_t id)
{
    return !span.done && span.first <= id && id <= span.last;
}

/* To what it shares with another range, which must be something. */
static inline void span_narrow(struct id_span *span, uint64_t first, uint64_t last)
{
    span->first = MAX(span->first, first);
    span->last = MIN(span->last, last);
}

/* Takes off the ids as far as this one, and it too. */
static inline void span_pass(struct id_span *span, uint64_t id, bool backward)
{
    span->done |= backward ? id <= span->first : id >= span->last;
    if (!span->done)
        span_narrow(span, backward ? 0 : id + 1, backward ? id - 1 : UINT64_MAX);
}

/* Keeps only the ids that a walk comes to before this one, which must be some. */
static inline void span_stop_before(struct id_span *span, uint64_t id, bool backward)
{
    span_narrow(span, backward ? id + 1 : 0, backward ? UINT64_MAX : id - 1);
}
