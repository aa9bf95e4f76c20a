/* The values of `maxmemory-policy`. */
#pragma once

#include "base/macros.h"

enum eviction_order {
    EVICT_NOTHING,
    EVICT_LRU,
    EVICT_LFU,
    EVICT_RANDOM,
    EVICT_TTL,
};

/* X(name, Redis's name, which keys go first, whether only those with a deadline) */
#define POLICY_LIST(X)                                  \
    X(NOEVICTION, "noeviction", NOTHING, false)         \
    X(ALLKEYS_LRU, "allkeys-lru", LRU, false)           \
    X(ALLKEYS_LFU, "allkeys-lfu", LFU, false)           \
    X(ALLKEYS_RANDOM, "allkeys-random", RANDOM, false)  \
    X(VOLATILE_LRU, "volatile-lru", LRU, true)          \
    X(VOLATILE_LFU, "volatile-lfu", LFU, true)          \
    X(VOLATILE_RANDOM, "volatile-random", RANDOM, true) \
    X(VOLATILE_TTL, "volatile-ttl", TTL, true)

enum policy {
#define X(name, text, order, is_volatile) POLICY_##name,
    POLICY_LIST(X)
#undef X
};

/* Ends with NULL. */
extern const char *const POLICY_NAMES[];

enum eviction_order policy_order(enum policy policy);
bool policy_is_volatile(enum policy policy);

static inline bool policy_tracks_use(enum policy policy)
{
    return policy_order(policy) == EVICT_LRU || policy_order(policy) == EVICT_LFU;
}
