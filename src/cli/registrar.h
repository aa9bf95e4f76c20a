/* The tool's dealings with a cluster's etcd. */
#pragma once

#include "cli/cluster_address.h"
#include "cli/connection.h"
#include "cluster/view.h"

struct registrar {
    struct etcd etcd;
    const char *cluster;
    struct address login; /* for its nodes */
    struct view *view;
    size_t doubts; /* proposals in a row that got no answer */
};

/* Fails unless etcd answers, and knows of such a cluster. */
void registrar_open(struct registrar *registrar, const struct cluster_address *address,
                    const struct address *login);
void registrar_close(struct registrar *registrar);

/* Reads the view anew. It waits out a short absence of etcd, and fails at a long one. */
void registrar_refresh(struct registrar *registrar);

/* Submits, and refreshes. False if the change may not have been made, which the view then tells. */
bool registrar_submit(struct registrar *registrar, struct proposal *proposal);

/* It borrows the endpoint's host. */
struct address registrar_address(const struct registrar *registrar, const struct endpoint *node);

/* These fail if there is none. */
struct shard *registrar_shard(const struct registrar *registrar, const char *name);
redisContext *registrar_connect(const struct registrar *registrar, const struct endpoint *node);
redisContext *registrar_connect_primary(const struct registrar *registrar, const struct shard *shard);
