#include "store/use.h"

#include "base/random.h"
#include "store/change.h"

enum {
    TIME_COLUMN,
    FREQUENCY_COLUMN,
};

enum {
    /* One key in 17,000 of a billion shares its record with another. */
    ID_BITS = 44,
    TYPICAL_BLOCK_SIZE = 384,
    TIME_UNIT_MS = 100,
    /* Above the lowest, so that a new key has time to be used again. */
    NEW_FREQUENCY = 5,
    MAX_FREQUENCY = 255,
    /* The records of rows take about a thirtieth of the memory at most. */
    MAXMEMORY_PER_ROW_RECORD = 256,
    MIN_ROW_RECORDS = 4096,
};

void use_follow_policy(struct store *store)
{
    bool tracks = policy_tracks_use(store->settings->maxmemory_policy);
    for (unsigned i = 0; i < store->database_count; i++) {
        struct database *database = store->databases[i];
        if (tracks && !database->uses) {
            database->uses = memory_allocate(sizeof *database->uses);
            *database->uses = (struct uses){store, store->now_ms};
        } else if (!tracks && database->uses) {
            /* To be freed in the background. */
            struct database *carrier = database_create(i, 0);
            carrier->uses = database->uses;
            database->uses = NULL;
            VECTOR_PUSH(&store->dead_databases, carrier);
        }
    }
}

bool use_free_some(struct database *database)
{
    for (size_t i = 0; database->uses && i < USE_GRIDS; i++) {
        if (grid_free_some(&database->uses->grids[i]))
            return true;
    }
    memory_free(database->uses);
    database->uses = NULL;
    return false;
}

static struct grid *grid_of(const struct key *key, bool is_entry)
{
    return &key->database->uses->grids[is_entry ? USE_OF_ENTRIES : USE_OF_ROWS];
}

static uint64_t id_of(struct key *key)
{
    return key_hash(key) >> (64 - ID_BITS);
}

/* `place` is NULL for a key that has no record. */
static struct use read_record(const struct uses *uses, const struct grid_place *place)
{
    int64_t time = uses->since_ms / TIME_UNIT_MS, frequency = NEW_FREQUENCY, now_ms = uses->store->now_ms;
    if (place)
        grid_get(*place, TIME_COLUMN, &time);
    if (place && !grid_get(*place, FREQUENCY_COLUMN, &frequency))
        frequency = NEW_FREQUENCY;
    int64_t used_ms = MIN(time * TIME_UNIT_MS, now_ms), period = uses->store->settings->lfu_decay_time;
    int64_t decay = period ? (now_ms / 60000 - used_ms / 60000) / period : 0;
    return (struct use){now_ms - used_ms, (unsigned)MAX(frequency - decay, 0)};
}

struct use use_of(struct key *key)
{
    struct grid_place place;
    bool found = grid_find(grid_of(key, key->slot), id_of(key), &place);
    return read_record(key->database->uses, found ? &place : NULL);
}

NEVER_INLINE void use_prefetch(struct key keys[], size_t count)
{
    struct tree_probe probes[STORE_PREFETCH_KEYS];
    size_t probe_count = 0;
    for (struct key *key = keys; key < keys + count; key++) {
        if (key->database->uses && grid_of(key, !key->table)->rows > 0)
            probes[probe_count++] = (struct tree_probe){&grid_of(key, !key->table)->tree, id_of(key)};
    }
    tree_probe(probes, probe_count);
    /* The keys that eviction samples are neighbours. */
    for (size_t i = 0; i < probe_count; i++) {
        if (i == 0 || probes[i].slot != probes[i - 1].slot)
            cache_fetch_range(*probes[i].slot, TYPICAL_BLOCK_SIZE);
    }
}

static void forget_oldest(struct grid *grid, struct block **slot)
{
    struct cells times;
    block_cells(*slot, TIME_COLUMN, &times);
    unsigned oldest = 0;
    for (unsigned row = 1; row < (*slot)->rows; row++)
        oldest = times.values[row] < times.values[oldest] ? row : oldest;
    grid_remove(grid, (struct grid_place){slot, oldest});
}

static struct grid_place add_record(struct uses *uses, struct grid *grid, struct grid_place place,
                                    uint64_t id)
{
    uint64_t most_rows =
        (uint64_t)MAX(uses->store->settings->maxmemory / MAXMEMORY_PER_ROW_RECORD, MIN_ROW_RECORDS);
    if (grid == &uses->grids[USE_OF_ROWS] && grid->rows >= most_rows) {
        forget_oldest(grid, place.slot);
        grid_find(grid, id, &place);
    }
    return grid_insert(grid, place, id);
}

/* Each step up takes more uses than the one before. */
static unsigned count_use(struct store *store, unsigned frequency)
{
    uint64_t steps = MAX(frequency, NEW_FREQUENCY) - NEW_FREQUENCY;
    uint64_t odds = steps * (uint64_t)store->settings->lfu_log_factor + 1;
    return frequency + (frequency < MAX_FREQUENCY && random_below(&store->random_state, odds) == 0);
}

static struct grid_place write_record(struct key *key, bool is_entry, bool is_new)
{
    struct uses *uses = key->database->uses;
    struct store *store = uses->store;
    struct grid *grid = grid_of(key, is_entry);
    struct grid_place place;
    if (!grid_find(grid, id_of(key), &place))
        place = add_record(uses, grid, place, id_of(key));
    if (policy_order(store->settings->maxmemory_policy) == EVICT_LFU)
        grid_set(grid, place, FREQUENCY_COLUMN,
                 is_new ? NEW_FREQUENCY : count_use(store, read_record(uses, &place).frequency));
    grid_set(grid, place, TIME_COLUMN, store->now_ms / TIME_UNIT_MS);
    return place;
}

/* A row is not looked for, since that might read the disk. A record too many does no harm. */
void use_touch(struct store *store, struct key *key)
{
    if (key->epoch != store->epoch)
        store_resolve(store, key->database_index, key->name, key);
    if (!key->database->uses)
        return;
    bool is_entry = dict_find(&key->database->keys, key->name, key_hash(key));
    if (is_entry || key->table)
        write_record(key, is_entry, false);
}

void use_set(struct key *key, int64_t idle_ms, int frequency)
{
    struct uses *uses = key->database->uses;
    if (!uses)
        return;
    struct grid *grid = grid_of(key, key->slot);
    struct grid_place place = write_record(key, key->slot, true);
    bool counts = policy_order(uses->store->settings->maxmemory_policy) == EVICT_LFU;
    if (counts && frequency >= 0)
        grid_set(grid, place, FREQUENCY_COLUMN, MIN(frequency, MAX_FREQUENCY));
    if (!counts && idle_ms >= 0)
        grid_set(grid, place, TIME_COLUMN, MAX(uses->store->now_ms - idle_ms, 0) / TIME_UNIT_MS);
}

void use_begin(struct key *key)
{
    write_record(key, key->slot, true);
}

void use_end(struct key *key)
{
    struct grid_place place;
    if (grid_find(grid_of(key, key->slot), id_of(key), &place))
        grid_remove(grid_of(key, key->slot), place);
}
