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
    /* How far the gaps between values may take the server above the limit. */
    GAP_PERCENT = 4,
    LEAST_GAP_BYTES = 1024 * 1024,
    USUAL_LOG_SHARE = 64,
    LEAST_USUAL_LOG_BYTES = 2 * 1024 * 1024,
    DELETE_RECORD_BYTES = 32, /* besides the key */
};

struct eviction {
    struct victim_search search;
    /* What is above the limit but not by writes, as after it is lowered: the part that counts, and all that
     * is resident. Writes go on while the background works that off, and answer only for what they add. */
    int64_t inherited_bytes, inherited_resident_bytes;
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

static int64_t resident_excess_bytes(const struct store *store, struct bulk_waste waste)
{
    int64_t waste_bytes = (int64_t)(waste.scattered_bytes + waste.spare_bytes),
            room = capacity_room_bytes(&store->capacity);
    return waste_bytes > room ? waste_bytes - room : 0;
}

static void inherit(struct store *store)
{
    store->eviction->inherited_bytes = excess_bytes(store);
    store->eviction->inherited_resident_bytes = resident_excess_bytes(store, bulk_waste());
}

void eviction_apply_settings(struct store *store)
{
    capacity_apply_settings(&store->capacity);
    use_follow_policy(store);
    victim_search_clear(&store->eviction->search);
    inherit(store);
}

static bool is_freeing(const struct store *store)
{
    return store->dead_values.count + store->dead_databases.count > 0;
}

/* After a burst the log's buffers are large for a moment, which is no reason to lose a key or refuse a write.
 */
static bool log_is_the_cause(const struct store *store)
{
    const struct log *log = store->log;
    int64_t usual_bytes = MAX(store->settings->maxmemory / USUAL_LOG_SHARE, LEAST_USUAL_LOG_BYTES);
    return !log_error(log) && (int64_t)log_buffer_bytes(log) - usual_bytes >= excess_bytes(store);
}

/* STATUS_OK if keys are to be evicted now; else what a write gets. */
static enum status may_evict(const struct store *store)
{
    if (log_is_the_cause(store)) {
        log_trim(store->log);
        return STATUS_NOT_YET;
    }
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

/* What has been freed makes room at once, but values of another size cannot use its gaps. So a write that
 * would run too far ahead of compaction waits for it. */
static bool outruns_compaction(struct store *store)
{
    int64_t allowance = MAX(store->settings->maxmemory / 100 * GAP_PERCENT, LEAST_GAP_BYTES) +
                        store->eviction->inherited_resident_bytes;
    if (capacity_held_bytes() - store->capacity.allowed_bytes <= allowance)
        return false;
    struct bulk_waste waste = bulk_waste();
    return resident_excess_bytes(store, waste) > allowance &&
           (waste.spare_bytes > LEAST_GAP_BYTES || upkeep_compaction_is_due(store));
}

static enum status get_below_limit(struct store *store)
{
    int64_t end_us = clock_steady_us() + OWN_WORK_US;
    for (unsigned steps = 1; excess_bytes(store) > 0; steps++) {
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

NEVER_INLINE enum status eviction_make_room(struct store *store)
{
    if (excess_bytes(store) > 0)
        TRY(get_below_limit(store));
    return outruns_compaction(store) ? STATUS_NOT_YET : STATUS_OK;
}

enum upkeep_need eviction_step(struct store *store)
{
    struct eviction *eviction = store->eviction;
    int64_t excess = excess_bytes(store);
    bool is_primary = store->log && !store->following;
    if (!is_primary)
        inherit(store);
    eviction->inherited_bytes = MIN(eviction->inherited_bytes, excess);
    if (eviction->inherited_resident_bytes > 0)
        eviction->inherited_resident_bytes =
            MIN(eviction->inherited_resident_bytes, resident_excess_bytes(store, bulk_waste()));
    if (excess == 0 || !is_primary || is_freeing(store) || may_evict(store) != STATUS_OK)
        return UPKEEP_NONE;
    return evict_some(store) == STATUS_OK ? UPKEEP_HIGH : UPKEEP_NONE;
}
