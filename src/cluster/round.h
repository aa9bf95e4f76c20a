/* One round of a node's dealings with etcd: it renews its lease, submits a proposal, and reads the cluster if
 * that may have changed. Runs on a worker. */
#pragma once

#include "cluster/view.h"

struct round {
    struct etcd etcd;
    char cluster[CLUSTER_NAME_SIZE];
    int64_t lease_seconds;

    struct proposal proposal; /* dropped if the lease has lapsed */
    bool rereads;             /* even if the member that answers has seen no change */

    int64_t lease;    /* 0 until one is granted */
    int64_t revision; /* of the last view */

    bool succeeded;
    int64_t held_until_ms; /* by round_clock_ms: etcd keeps the lease at least that long */
    struct view *view;     /* for the caller to take; NULL if nothing has changed */
    char local_host[HOST_TEXT_SIZE];
    struct failure failure;
};

void round_run(struct round *round);

/* Gives the lease up, with all that hangs on it, and frees the round. Blocks. */
void round_close(struct round *round);

/* It counts time that the machine was suspended, as etcd does. Any thread. */
int64_t round_clock_ms(void);
