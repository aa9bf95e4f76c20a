/* A simulated machine, which takes the place of the host's disk, clock and workers. It has one thread and one
 * folder, and all its chance comes from a seed. */
#pragma once

#include "base/macros.h"

enum fault {
    FAULT_NONE,
    FAULT_ONCE,    /* one operation fails. A failed sync leaves its pages cached, but never writes them. */
    FAULT_DROP,    /* the same, but a failed sync forgets its pages */
    FAULT_FULL,    /* from then on, there is no more space */
    FAULT_FAILING, /* from then on, every operation fails */
    FAULT_DEATH,   /* the same, which is all that the disk sees of a process that has died */
};

struct machine {
    uint64_t dice;
    int64_t now_ns;
    uint64_t operations; /* on the disk, so far */
    enum fault fault;    /* setting it to FAULT_NONE ends it */
    uint64_t fault_at;   /* the number of the first operation that it hits */
    bool dropped_pages;
    unsigned open_files;
};

extern struct machine machine;

static inline bool machine_is_hit_by(enum fault fault)
{
    return machine.fault == fault && machine.operations >= machine.fault_at;
}

/* Starts afresh, with an empty folder. */
void machine_reset(uint64_t seed);

/* Keeps what was synced, and any part of the rest: sector by sector, and name by name. */
void machine_cut_power(void);

/* Runs each waiting job with a chance of one in `odds`. Disk operations call it too, so jobs overlap. */
void machine_run_workers(unsigned odds);
