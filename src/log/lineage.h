/* Who wrote which stretch of a log, which tells how far two logs of one history are the same. Any thread.
 *
 * An epoch is what one primary writes between a start or a promotion and the next. Its id is random, so two
 * logs that hold the same epoch hold the same bytes, up to where the first of them leaves it. */
#pragma once

#include "base/macros.h"

enum {
    LINEAGE_EPOCHS = 64
};

struct epoch {
    uint64_t id; /* never 0 */
    uint64_t start;
};

/* The latest epochs, oldest first. Zeroed, none is known. */
struct lineage {
    size_t count;
    struct epoch epochs[LINEAGE_EPOCHS];
};

/* Ignores one that starts no later than the last: a snapshot and its log may both name it. */
void lineage_add(struct lineage *lineage, struct epoch epoch);

/* The id of the epoch that wrote the byte before a position, or 0 if that is not known. */
uint64_t lineage_epoch_before(const struct lineage *lineage, uint64_t position);

/* The position up to which two logs, with those ends, are known to be the same; 0 for none. */
uint64_t lineage_fork(const struct lineage *first, uint64_t first_end, const struct lineage *second,
                      uint64_t second_end);
