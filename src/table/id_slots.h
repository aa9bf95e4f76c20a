/* The slots of a pattern's keys, for ids that mostly ascend, without spelling each key out. Any thread.
 *
 * A CRC is linear. So among keys that differ only in the last eight digits of their id, each pair of those
 * digits changes the slot by an amount of its own, which a small table holds. */
#pragma once

#include "base/slots.h"
#include "table/pattern.h"

enum {
    ID_SLOTS_PAIRS = 4
};

struct id_slots {
    unsigned modulus;
    bool follows_id; /* with a modulus: the id is the number that counts */
    uint16_t changes[ID_SLOTS_PAIRS][100];

    /* The ids from `first_id` to before `end_id` have this slot, but for their changes. */
    uint64_t first_id, end_id;
    unsigned base;
};

void id_slots_start(struct id_slots *slots, const struct pattern *pattern, unsigned modulus);

/* What key_slot gives for the key of that id. The pattern is the same as at the start. */
unsigned id_slot(struct id_slots *slots, const struct pattern *pattern, uint64_t id);
