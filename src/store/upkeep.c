#include "store/upkeep.h"

#include "base/clock.h"
#include "store/change.h"
#include "store/cold.h"
#include "store/compaction.h"
#include "store/eviction.h"
#include "store/expiry.h"
#include "store/indexing.h"
#include "store/row.h"
#include "store/scan.h"
#include "store/tables.h"
#include "types/value.h"

enum task {
    TASK_FREE,
    TASK_DRAIN,
    TASK_ADOPT,
    TASK_INDEX,
    TASK_EXPIRE,
    TASK_RECODE,
    TASK_EVICT,
    TASK_EXPIRE_COLD,
    TASK_COMPACT,
    TASK_RELEASE,
    TASK_COUNT,
};

enum {
    /* More than a step of adoption or expiry logs, unless keys are very long. */
    STEP_LOG_BYTES = 16 * 1024,
    TIDY_INTERVAL_MS = 1000,
    STEPS_PER_CLOCK_READING = 4,
};

struct upkeep {
    unsigned first_task;            /* tasks take turns, so that none starves */
    unsigned databases[TASK_COUNT]; /* and within each, so do databases */
    bool expiry_paused;
    struct expiry_yield yield; /* of the slice */
    int64_t tidied_ms;
    struct compaction compaction;
};

struct upkeep *upkeep_create(void)
{
    return memory_allocate_zeroed(sizeof(struct upkeep));
}

void upkeep_free(struct upkeep *upkeep)
{
    compaction_free(&upkeep->compaction);
    memory_free(upkeep);
}

void upkeep_set_expiring(struct store *store, bool expiring)
{
    store->upkeep->expiry_paused = !expiring;
}

void upkeep_compact(struct store *store)
{
    compaction_start(&store->upkeep->compaction);
}

bool upkeep_is_compacting(const struct store *store)
{
    return store->upkeep->compaction.running;
}

bool upkeep_compaction_is_due(struct store *store)
{
    return compaction_is_due(&store->upkeep->compaction);
}

bool upkeep_free_some(struct store *store)
{
    if (store->dead_values.count > 0) {
        store->dead_values.count -= !value_free_some(store->dead_values.items[store->dead_values.count - 1]);
    } else if (store->dead_rosters.count > 0) {
        store->dead_rosters.count -=
            !roster_free_some(store->dead_rosters.items[store->dead_rosters.count - 1]);
    } else if (store->dead_databases.count > 0) {
        struct database *database = store->dead_databases.items[store->dead_databases.count - 1];
        store->dead_databases.count -= !database_free_some(database, &store->dead_values);
    } else {
        VECTOR_FREE(&store->dead_values);
        VECTOR_FREE(&store->dead_rosters);
        VECTOR_FREE(&store->dead_databases);
        return false;
    }
    return true;
}

static void adopt_some(struct store *store, struct database *database)
{
    struct adoption *adoption = &database->adoption;
    struct entry *entries[DICT_STEP_SLOTS];
    size_t count = dict_next_entries(&database->keys, &adoption->cursor, DICT_STEP_WANTED, entries);
    for (size_t i = 0; i < count; i++) {
        struct key key;
        store_resolve(store, database->index, entry_key(entries[i]), &key);
        if (!row_is_welcome(&key, entry_type(entries[i])))
            continue;
        char name[PATTERN_KEY_SIZE];
        key.name.data = memcpy(name, key.name.data, key.name.length);
        key_find(store, &key);
        row_adopt(store, &key);
    }
    store_end_group(store);
    if (adoption->cursor.done) {
        bool again = adoption->wanted_again;
        *adoption = (struct adoption){
            .running = again, .forced = again && adoption->forced, .count = adoption->count};
    }
}

static bool has_work(struct store *store, struct database *database, enum task task)
{
    if (task == TASK_DRAIN)
        return database->draining;
    if (task == TASK_INDEX)
        return database->indexing && store->log;
    if (task == TASK_ADOPT)
        return database->adoption.running && row_adoption_is_open(store, database);
    return store->log && !store->paused && !store->following && !store->upkeep->expiry_paused &&
           (task == TASK_EXPIRE ? expiry_is_due : cold_expiry_is_due)(store, database);
}

/* The database whose turn it is, of those in which the task has work. */
static struct database *next_database(struct store *store, enum task task)
{
    unsigned *turn = &store->upkeep->databases[task];
    for (unsigned i = 0; i < store->database_count; i++, ++*turn) {
        struct database *database = store->databases[*turn % store->database_count];
        if (has_work(store, database, task))
            return database;
    }
    return NULL;
}

static enum upkeep_need step_in_database(struct store *store, enum task task)
{
    struct database *database = next_database(store, task);
    if (!database)
        return UPKEEP_NONE;
    if (task == TASK_DRAIN)
        return tables_drain_some(store, database) ? UPKEEP_HIGH : UPKEEP_NONE;
    if (task == TASK_INDEX)
        return indexing_build_some(store, database) ? UPKEEP_HIGH : UPKEEP_NONE;
    if (store->log && log_admit(store->log, STEP_LOG_BYTES) != STATUS_OK)
        return UPKEEP_NONE;
    if (task == TASK_ADOPT) {
        adopt_some(store, database);
        return database->adoption.forced ? UPKEEP_HIGH : UPKEEP_NORMAL;
    }
    if (task == TASK_EXPIRE_COLD) {
        uint64_t expired = store->counts.expired;
        return !cold_expiry_step(store, database) ? UPKEEP_NONE
               : store->counts.expired > expired  ? UPKEEP_HIGH
                                                  : UPKEEP_LOW;
    }
    struct expiry_yield *yield = &store->upkeep->yield;
    expiry_step(store, database, yield);
    return yield->expired > yield->examined / 50 ? UPKEEP_HIGH : UPKEEP_LOW;
}

/* UPKEEP_NONE if there was nothing to do. */
static enum upkeep_need step(struct store *store, enum task task)
{
    switch (task) {
    case TASK_FREE:
        return upkeep_free_some(store) ? UPKEEP_HIGH : UPKEEP_NONE;
    case TASK_RECODE:
        return coder_recode_some(&store->coder) ? UPKEEP_NORMAL : UPKEEP_NONE;
    case TASK_EVICT:
        return eviction_step(store);
    case TASK_COMPACT:
        /* What is about to be freed would only be in the way. */
        if (store->dead_databases.count + store->dead_values.count > 0 ||
            !compaction_is_due(&store->upkeep->compaction))
            return UPKEEP_NONE;
        compaction_step(store, &store->upkeep->compaction);
        return capacity_is_overdrawn(&store->capacity) ? UPKEEP_HIGH : UPKEEP_NORMAL;
    case TASK_RELEASE:
        if (capacity_is_overdrawn(&store->capacity))
            return bulk_release(true) ? UPKEEP_HIGH : UPKEEP_NONE;
        return bulk_release(false) ? UPKEEP_NORMAL : UPKEEP_NONE;
    default:
        return step_in_database(store, task);
    }
}

static void tidy(struct store *store)
{
    store->upkeep->tidied_ms = store->now_ms;
    scans_close_idle(store);
    for (unsigned i = 0; i < store->database_count; i++) {
        struct database *database = store->databases[i];
        while (catalog_free_some(&database->catalog))
            ;
        if (store->log && log_admit(store->log, STEP_LOG_BYTES) == STATUS_OK)
            tables_forget_idle(store, database);
    }
    store_end_group(store);
}

static bool may_be_awaited(enum task task)
{
    return task == TASK_DRAIN || task == TASK_ADOPT || task == TASK_INDEX || task == TASK_COMPACT;
}

enum upkeep_need upkeep_run(struct store *store, int64_t budget_us)
{
    struct upkeep *upkeep = store->upkeep;
    if ((uint64_t)(store->now_ms - upkeep->tidied_ms) >= TIDY_INTERVAL_MS)
        tidy(store);
    upkeep->yield = (struct expiry_yield){0};

    int64_t end_us = clock_steady_us() + budget_us;
    enum upkeep_need need = UPKEEP_NONE;
    upkeep->first_task++;
    for (unsigned i = 0; i < TASK_COUNT; i++) {
        enum task task = (enum task)((upkeep->first_task + i) % TASK_COUNT);
        /* Each gets a step even when the time is up, which tells how much it needs. */
        enum upkeep_need own = step(store, task);
        /* Waiting clients are woken by a change of need, so there has to be one even if one slice does it
         * all. */
        if (own != UPKEEP_NONE && may_be_awaited(task))
            need = MAX(need, UPKEEP_NORMAL);
        for (unsigned steps = 0; own != UPKEEP_NONE; steps++) {
            if (steps % STEPS_PER_CLOCK_READING == 0 && clock_steady_us() >= end_us)
                break;
            own = step(store, task);
        }
        upkeep->databases[task]++;
        need = MAX(need, own);
    }
    return need;
}
