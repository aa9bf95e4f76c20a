/* Decides whether keys differ between two live servers, and prints those that do.
 *
 * A key that reads the same on both is done with. Any other is a suspect, since a write may have come between
 * the two readings, or be on its way to a replica. Suspects are looked at again until they agree, or have
 * stood still on both sides for long enough to be called different. */
#pragma once

#include "base/vector.h"
#include "cli/reading.h"

struct comparison {
    struct peer peers[2];
    struct reader readers[2];
    bool is_one_of_many; /* so that each line names the second server */
    const char *pattern;
    uint64_t limit;
    int64_t quiet_ms, patience_ms, pause_ms, slack_ms;

    int database;
    VECTOR(struct reading_pair) page, suspects; /* suspects own their keys */
    size_t suspect_name_bytes;
    uint64_t keys_seen, different, undecided;
};

static inline bool comparison_has_seen_enough(const struct comparison *comparison)
{
    return comparison->limit > 0 && comparison->different >= comparison->limit;
}

/* Whether the two sides agree, as far as they can be read. */
bool comparison_passes(struct comparison *comparison, const struct reading_pair *pair);

void comparison_suspect(struct comparison *comparison, struct bytes key);

/* Reaches a verdict on every suspect. */
void comparison_settle(struct comparison *comparison);
