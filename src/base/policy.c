#include "base/policy.h"

const char *const POLICY_NAMES[] = {
#define X(name, text, order, is_volatile) text,
    POLICY_LIST(X)
#undef X
        NULL,
};

static const struct {
    enum eviction_order order;
    bool is_volatile;
} POLICIES[] = {
#define X(name, text, order, is_volatile) {EVICT_##order, is_volatile},
    POLICY_LIST(X)
#undef X
};

enum eviction_order policy_order(enum policy policy)
{
    return POLICIES[policy].order;
}

bool policy_is_volatile(enum policy policy)
{
    return POLICIES[policy].is_volatile;
}
