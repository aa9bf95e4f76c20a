/* How far a walk over a collection has come. It points at nothing, so the collection may change between
 * steps: what is there throughout is visited exactly once. A zeroed cursor is at the start. */
#pragma once

#include "base/macros.h"

struct cursor {
    uint64_t position;
    bool done;
    uint64_t within[2]; /* for a stream, whose ids are longer than a position */
};
