#include "store/store.h"

#include "base/random.h"
#include "store/change.h"
#include "store/eviction.h"
#include "store/row.h"
#include "store/scan.h"
#include "store/spill.h"
#include "store/tables.h"
#include "store/upkeep.h"
#include "store/use.h"
#include "store/watch.h"
#include "table/depot.h"
#include "types/value.h"

enum {
    WASTE_STEP = 32
};

struct store *store_create(const struct settings *settings)
{
    struct store *store = memory_allocate_zeroed(sizeof *store);
    store->settings = settings;
    store->random_state = random_secret();
    store->database_count = (unsigned)settings->databases;
    store->databases = memory_allocate(store->database_count * sizeof(struct database *));
    store->watched = memory_allocate_zeroed(store->database_count * sizeof *store->watched);
    for (unsigned i = 0; i < store->database_count; i++)
        store->databases[i] = database_create(i, ++store->database_serials);
    capacity_init(&store->capacity, settings);
    store->eviction = eviction_create();
    store->depot = depot_create();
    store->spill = memory_allocate_zeroed(sizeof *store->spill);
    store->upkeep = upkeep_create();
    return store;
}

void store_free(struct store *store)
{
    ASSERT(store->watched_count == 0);
    for (unsigned i = 0; i < store->database_count; i++)
        VECTOR_PUSH(&store->dead_databases, store->databases[i]);
    while (upkeep_free_some(store))
        ;
    while (store->waste.count > 0)
        store_free_waste(store);
    upkeep_free(store->upkeep);
    eviction_free(store->eviction);
    memory_free(store->spill);
    depot_free(store->depot);
    coder_free(&store->coder);
    jobs_clear(&store->jobs);
    scans_free(store->scans);
    libraries_clear(&store->libraries);
    buffer_free(&store->events);
    memory_free(store->watched);
    memory_free(store->databases);
    memory_free(store);
}

void store_discard(struct store *store, void *memory)
{
    VECTOR_PUSH(&store->waste, memory);
}

void store_free_waste(struct store *store)
{
    for (unsigned i = 0; i < WASTE_STEP && store->waste.count > 0; i++)
        memory_free(store->waste.items[--store->waste.count]);
    if (store->waste.count == 0)
        VECTOR_FREE(&store->waste);
}

void store_start_over(struct store *store)
{
    for (unsigned i = 0; i < store->database_count; i++) {
        watch_touch_existing(store, i, false);
        VECTOR_PUSH(&store->dead_databases, store->databases[i]);
        store->databases[i] = database_create(i, ++store->database_serials);
    }
    use_follow_policy(store);
    libraries_clear(&store->libraries);
    jobs_clear(&store->jobs);
    store->all_changed_at = 0;
    store->share = (struct share){0};
    store->importing = false;
    source_forget(store);
    store->epoch++;
}

void store_attach_log(struct store *store, struct log *log)
{
    store->log = log;
    store->records = NULL;
    store->counts = (struct store_counts){0};
    store_set_time(store, store->now_ms);
}

void store_follow(struct store *store, bool following)
{
    store_end_group(store);
    store->following = following;
    store_set_time(store, store->now_ms);
}

void store_set_time(struct store *store, int64_t now_ms)
{
    store->now_ms = now_ms;
    coder_release(&store->coder);
    if (!store->log)
        return;
    store->log->records.now_ms = now_ms;
    store->records = store->log->mode == LOG_ON && !store->following ? &store->log->records : NULL;
}

bool store_delete(struct store *store, struct key *key)
{
    if (store_find(store, key) == TYPE_NONE)
        return false;
    change_delete(store, key, EVENT_DEL);
    return true;
}

bool store_set_deadline(struct store *store, struct key *key, int64_t deadline_ms)
{
    if (store_find(store, key) == TYPE_NONE)
        return false;
    if (deadline_ms != DEADLINE_NONE && deadline_ms <= store->now_ms && store_expires_keys(store)) {
        change_delete(store, key, EVENT_DEL);
        return true;
    }
    change_deadline(key, deadline_ms);
    change_log_deadline(store, key, deadline_ms);
    change_announce(store, key, deadline_ms == DEADLINE_NONE ? EVENT_PERSIST : EVENT_EXPIRE);
    return true;
}

/* The whole value is logged under its new name, since a snapshot may have copied neither name, or both. */
void store_transfer(struct store *store, struct key *from, struct key *to, enum transfer transfer)
{
    key_find(store, from);
    struct entry *entry;
    if (!from->slot)
        entry = row_to_entry(from, to->name);
    else if (transfer == TRANSFER_COPY)
        entry = value_copy(key_entry(from), to->name);
    else
        entry = entry_create(to->name, from->type, entry_value(key_entry(from)), store_deadline_ms(from));

    if (transfer != TRANSFER_COPY) {
        change_log(store, RECORD_OF(from, DELETE, 0), NULL, 0);
        change_announce(store, from, transfer == TRANSFER_RENAME ? EVENT_RENAME_FROM : EVENT_MOVE_FROM);
        if (from->slot)
            entry_free(change_take(from));
        else
            row_remove(from);
    }
    static const enum event arrivals[] = {[TRANSFER_RENAME] = EVENT_RENAME_TO,
                                          [TRANSFER_MOVE] = EVENT_MOVE_TO,
                                          [TRANSFER_COPY] = EVENT_COPY_TO};
    change_replace(store, to, entry, arrivals[transfer]);
}

static void replace_database(struct store *store, unsigned index)
{
    struct database *old = store->databases[index];
    /* That a key is missing can be cached too. */
    store->notes.all_changed = store->notes.wanted;
    if (database_size(old) == 0 && old->catalog.tables.count == 0)
        return;
    watch_touch_existing(store, index, false);
    store->changes += database_size(old);
    store->databases[index] = database_create(index, ++store->database_serials);
    store->epoch++;
    use_follow_policy(store);
    tables_carry_over(store->databases[index], old);
    VECTOR_PUSH(&store->dead_databases, old);
}

void store_flush(struct store *store, unsigned database)
{
    replace_database(store, database);
    change_log(store, &(struct record_head){RECORD_FLUSHDB, database}, NULL, 0);
    change_announce_all(store);
}

void store_flush_all(struct store *store)
{
    for (unsigned i = 0; i < store->database_count; i++)
        replace_database(store, i);
    change_log(store, &(struct record_head){RECORD_FLUSHALL}, NULL, 0);
    change_announce_all(store);
}

void store_swap(struct store *store, unsigned first, unsigned second)
{
    if (first == second)
        return;
    /* A watched key has changed if it exists before or after. */
    watch_touch_existing(store, first, false);
    watch_touch_existing(store, second, false);
    struct database *swapped = store->databases[first];
    store->databases[first] = store->databases[second];
    store->databases[second] = swapped;
    store->databases[first]->index = first;
    store->databases[second]->index = second;
    change_log(store, &(struct record_head){RECORD_SWAPDB, first, .numbers = {second}}, NULL, 0);
    change_announce_all(store);
    watch_touch_existing(store, first, true);
    watch_touch_existing(store, second, true);
}
