/* Decides when rows go to disk, and sees each merge through. Command thread only.
 *
 * Nothing here is logged, since it changes no key: each node spills as its own memory demands. */
#pragma once

#include "base/random.h"
#include "store/store.h"
#include "table/merge.h"

enum spill_outlook {
    SPILL_POSSIBLE,  /* a write that finds no room should wait for it */
    SPILL_EXHAUSTED, /* no rows are left that are worth it */
    SPILL_FAILED,    /* the files cannot be written */
};

struct spill {
    enum spill_outlook outlook;
    int error;             /* of the last attempt to write */
    bool running, merging; /* a job; and one that does more than remove files */
    struct merge_job job;

    /* By the steady clock. */
    int64_t next_try_us, next_tidy_us, uses_aged_us;
    uint64_t tidy_id; /* how far the first of the depot's shelves has been looked over */

    uint64_t merges, written_bytes;
    struct use_samples uses;
};

static inline enum spill_outlook spill_outlook(const struct store *store)
{
    return store->spill->outlook;
}

/* Whether memory is over its limit, and spilling will put that right. */
bool spill_is_behind(const struct store *store);

/* Takes one of a batch's keys as a sample. */
static inline void spill_note_use(struct store *store, const struct key keys[], size_t count)
{
    struct use_samples *uses = &store->spill->uses;
    const struct key *key = &keys[random_below(&store->random_state, count)];
    if (!key->table)
        return;
    uses->samples[uses->count++ % USE_SAMPLES] = (struct use_sample){key->table->sheet, key->id};
    key->table->sheet->uses++;
}

/* Does what is due, between groups. Returns the microseconds until more will be, unless memory fills or the
 * worker finishes first. */
int64_t spill_advance(struct store *store);

/* For recovery, which fills memory faster than any client. Blocks while rows are spilling, or have to.
 * Returns whether the limit is still near. */
bool spill_catch_up(struct store *store);

/* Blocks until the worker is done. */
void spill_stop(struct store *store);
