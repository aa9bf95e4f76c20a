/* Spreading a cluster's slots evenly. */
#pragma once

#include "cli/registrar.h"

/* Has the shard, if one is named, give up all its slots, or take them again. Then moves slots until each
 * shard that is not drained has its part, and returns once all have purged. It can be killed at any point,
 * and run again. */
struct rebalancing {
    const char *shard;
    bool drains;
    bool is_dry_run;
};

void rebalance(struct registrar *registrar, const struct rebalancing *request);
