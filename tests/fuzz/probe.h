/* Uses all that a rig holds, and checks that copies of it hold the same. */
#pragma once

#include "rig.h"

/* Of all that a client could see, whatever its form. */
uint64_t probe_digest(struct rig *rig);

/* The first finishes its snapshot, or takes one. The second is for a rig whose log has all that it holds. */
void probe_snapshot(struct rig *rig);
void probe_log(struct rig *rig);

/* Each index has the values of its keys, and no others. */
void probe_indexes(struct rig *rig);

/* For an open rig that has loaded what may be damaged. Reads and changes its keys and tables. */
void probe_use(struct rig *rig);
