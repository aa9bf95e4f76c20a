#include "store/eviction.h"

#include "base/clock.h"
#include "store/change.h"
#include "store/spill.h"
#include "store/use.h"
#include "store/victim.h"

enum {
    /* A write works this long for its own room, and then waits for the background. */
    OWN_WORK_US = 200,
    STEPS_PER_CLOCK_READING = 16,
    DELETE_RECORD_BYTES = 32, /* besides the key */
};

struct eviction {
    struct victim_search search;
    /* An excess that writes did not cause, as from a lowered limit. They go on while the background works it
     * off, and evict only for what they add. */
    int64_t inherited_bytes;
};

struct eviction *eviction_create(void)
{
    return memory_allocate_zeroed(sizeof(struct eviction));
}

void eviction_free(struct eviction *eviction)
{
    victim_search_clear(&eviction->search);
    memory_free(eviction);
}

static int64_t excess_bytes(const struct store *store)
{
    int64_t room = capacity_room_bytes(&store->capacity);
    return room < 0 ? -room : 0;
}

void eviction_apply_settings(struct store *store)
{
    capacity_apply_settings(&store->capacity);
    use_follow_policy(store);
    victim_search_clear(&store->eviction->search);
    store->eviction->inherited_bytes = excess_bytes(store);
}

static bool is_freeing(const struct store *store)
{
    return store->dead_values.count + store->dead_databases.count > 0;
}

/* STATUS_OK if keys are to be evicted now; else what a write gets. */
static enum status may_evict(const struct store *store)
{
    if (spill_outlook(store) == SPILL_POSSIBLE)
        return STATUS_NOT_YET;
    if (spill_outlook(store) == SPILL_FAILED || !victim_exists(store))
        return STATUS_OUT_OF_MEMORY;
    return store->paused ? STATUS_NOT_YET : STATUS_OK;
}

static enum status evict_some(struct store *store)
{
    struct key key;
    struct entry *stand_in = victim_search_step(store, &store->eviction->search, &key);
    if (!stand_in)
        return STATUS_OK;
    enum status status = log_admit(store->log, key.name.length + DELETE_RECORD_BYTES);
    if (status == STATUS_OK) {
        store->counts.evicted++;
        change_delete(store, &key, EVENT_EVICTED);
        store_end_group(store);
    }
    entry_free(stand_in);
    return status;
}

NEVER_INLINE enum status eviction_make_room(struct store *store)
{
    int64_t end_us = clock_steady_us() + OWN_WORK_US;
    for (unsigned steps = 1; capacity_is_exceeded(&store->capacity); steps++) {
        if (steps % STEPS_PER_CLOCK_READING == 0 && clock_steady_us() >= end_us)
            return STATUS_NOT_YET;
        if (is_freeing(store)) {
            upkeep_free_some(store);
            continue;
        }
        enum status status = may_evict(store);
        store->counts.refused += status == STATUS_OUT_OF_MEMORY;
        TRY(status);
        if (excess_bytes(store) <= store->eviction->inherited_bytes)
            break;
        TRY(evict_some(store));
    }
    return STATUS_OK;
}

enum upkeep_need eviction_step(struct store *store)
{
    struct eviction *eviction = store->eviction;
    int64_t excess = excess_bytes(store);
    bool is_primary = store->log && !store->following;
    eviction->inherited_bytes = is_primary ? MIN(eviction->inherited_bytes, excess) : excess;
    if (excess == 0 || !is_primary || is_freeing(store) || may_evict(store) != STATUS_OK)
        return UPKEEP_NONE;
    return evict_some(store) == STATUS_OK ? UPKEEP_HIGH : UPKEEP_NONE;
}
