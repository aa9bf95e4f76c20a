/* Where a cluster's etcd is and how to log in to it, as the command line says. The strings are borrowed. */
#pragma once

#include "cluster/etcd.h"

struct cluster_address {
    struct etcd_options etcd; /* its `urls` are NULL if no cluster is named */
    const char *name;
    bool given; /* whether the command line set any of this */
};
