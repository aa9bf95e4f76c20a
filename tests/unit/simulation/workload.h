/* Random changes to a store, and a digest of all that a client could see in it.
 *
 * To add a type, give it a change and a digest in workload.c's TYPES. */
#pragma once

#include "store/store.h"

enum {
    WORKLOAD_DATABASES = 2
};

/* A zeroed workload is ready once it has a store and a seed. */
struct workload {
    struct store *store;
    uint64_t dice;
    unsigned ids;   /* in each family of keys */
    unsigned scale; /* the most members, or hundreds of bytes, that one change adds */
};

/* Makes one group of changes, as a command or a transaction would. The log has admitted it. */
void workload_change(struct workload *workload);

/* Changes nothing, and does not depend on encodings. Keys whose deadline has passed count until removed. */
uint64_t workload_digest(const struct workload *workload);
/* The same of one key, which was just found. */
uint64_t workload_digest_key(const struct key *key);
