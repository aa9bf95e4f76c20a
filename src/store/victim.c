#include "store/victim.h"

#include "base/cache.h"
#include "base/random.h"
#include "store/change.h"
#include "store/use.h"

enum {
    /* Picks are among this many neighbours, which evens out the gaps between their hashes. */
    PICK_SLOTS = 8,
    /* One step picks for this many victims, so that the cache misses of all its keys overlap. */
    STEP_VICTIMS = VICTIM_POOL / 2,
    IDLE_BITS = 48,
};

static bool only_volatile(const struct store *store)
{
    return policy_is_volatile(store->settings->maxmemory_policy);
}

/* What is left in memory of a table that has spilled is too little to be worth losing. */
static bool has_spilled(const struct table *table)
{
    return table && table->sheet->shelf;
}

static uint64_t eligible_rows(const struct store *store, const struct table *table)
{
    if (has_spilled(table))
        return 0;
    return only_volatile(store) ? table->deadlines : table->rows;
}

static uint64_t eligible_entries(const struct store *store, const struct database *database)
{
    if (!only_volatile(store))
        return database->keys.count;
    uint64_t count = database->deadlines.count;
    for (size_t i = 0; i < database->catalog.tables.count; i++)
        count -= database->catalog.tables.items[i]->deadlines;
    return count;
}

/* Counts the eligible keys. */
struct tally {
    uint64_t total;
    /* The table, or the ordinary keys, that hold the one of this rank. */
    uint64_t rank, serial;
    unsigned database;
};

static void add_to_tally(struct tally *tally, unsigned database, uint64_t serial, uint64_t count)
{
    if (tally->total <= tally->rank) {
        tally->database = database;
        tally->serial = serial;
    }
    tally->total += count;
}

static struct tally count_eligible(const struct store *store, uint64_t rank)
{
    struct tally tally = {.rank = rank};
    for (unsigned i = 0; i < store->database_count; i++) {
        const struct catalog *catalog = &store->databases[i]->catalog;
        for (size_t j = 0; j < catalog->tables.count; j++)
            add_to_tally(&tally, i, catalog->tables.items[j]->serial,
                         eligible_rows(store, catalog->tables.items[j]));
        add_to_tally(&tally, i, WALK_ORDINARY_KEYS, eligible_entries(store, store->databases[i]));
    }
    return tally;
}

bool victim_exists(const struct store *store)
{
    return policy_order(store->settings->maxmemory_policy) != EVICT_NOTHING &&
           count_eligible(store, 0).total > 0;
}

/* Each key is about as likely as any other to be met first. */
static void start_walk(struct store *store, struct victim_search *search)
{
    struct tally tally =
        count_eligible(store, random_below(&store->random_state, count_eligible(store, 0).total));
    search->walking = true;
    search->database = tally.database;
    search->walk = (struct walk){tally.serial, dict_cursor_from_client(random_next(&store->random_state))};
    const struct table *table = walk_table(store->databases[search->database], &search->walk);
    if (table) {
        struct grid_place place = grid_random(table_grid(table), &store->random_state);
        search->walk.cursor.position = block_id(*place.slot, 0);
    }
}

/* These two resolve the eligible keys that a step meets, up to `most`, and return how many. */

/* Only one, since neighbouring rows tend to be used alike. */
static size_t pick_row(struct store *store, const struct table *table, struct victim_search *search,
                       struct key *key, char room[PATTERN_KEY_SIZE])
{
    struct row_batch batch = walk_rows(table, &search->walk, BLOCK_ROWS);
    if (batch.rows && only_volatile(store))
        batch.rows &= block_rows_with(batch.block, (uint64_t)1 << table->deadline_column);
    if (!batch.rows)
        return 0;
    unsigned row =
        bits_select(batch.rows, (unsigned)random_below(&store->random_state, bits_count(batch.rows)));
    store_resolve(store, search->database, pattern_key(&table->pattern, block_id(batch.block, row), room),
                  key);
    return 1;
}

static size_t pick_entries(struct store *store, struct victim_search *search, struct key keys[], size_t most)
{
    const struct database *database = store->databases[search->database];
    dict_slot *slots[DICT_STEP_SLOTS];
    bool needs_deadline = only_volatile(store),
         are_few = needs_deadline && database->keys.count / 2 > database->deadlines.count;
    size_t count = dict_next(&database->keys, &search->walk.cursor,
                             are_few ? DICT_STEP_WANTED : MAX(most, PICK_SLOTS), slots),
           eligible = 0;
    for (size_t i = 0; i < count; i++) {
        if (!needs_deadline || dict_has_deadline(slots[i]))
            slots[eligible++] = slots[i];
    }

    count = MIN(eligible, most);
    dict_slot *const *picked = slots + random_below(&store->random_state, eligible - count + 1);
    for (size_t i = 0; i < count; i++)
        cache_fetch(dict_entry(picked[i]));
    for (size_t i = 0; i < count; i++)
        store_resolve(store, search->database, entry_key(dict_entry(picked[i])), &keys[i]);
    return count;
}

static size_t pick(struct store *store, struct victim_search *search, struct key keys[], size_t most,
                   char room[PATTERN_KEY_SIZE])
{
    if (!search->walking)
        start_walk(store, search);
    const struct database *database = store->databases[search->database];
    const struct table *table = walk_table(database, &search->walk);
    size_t count = 0;
    search->walking = (table ? eligible_rows(store, table) : eligible_entries(store, database)) > 0;
    if (search->walking)
        count = table ? pick_row(store, table, search, keys, room) : pick_entries(store, search, keys, most);
    if (search->walk.cursor.done)
        search->walk.cursor = (struct cursor){0};
    search->walking &= count == 0;
    return count;
}

/* Finds the key. False if it is gone, or no longer eligible. */
static bool judge(struct store *store, struct key *key, uint64_t *score)
{
    /* The ordinary keys first, so that the disk is not read. */
    key->slot = dict_find(&key->database->keys, key->name, key_hash(key));
    key->type = key->slot ? entry_type(key_entry(key)) : TYPE_NONE;
    bool exists = key->slot || (!has_spilled(key->table) && key_find(store, key) != TYPE_NONE);
    if (!exists || (only_volatile(store) && store_deadline_ms(key) == DEADLINE_NONE))
        return false;
    enum eviction_order order = policy_order(store->settings->maxmemory_policy);
    *score = order == EVICT_TTL ? UINT64_MAX - (uint64_t)store_deadline_ms(key) : 0;
    if (order == EVICT_LRU || order == EVICT_LFU) {
        struct use use = use_of(key);
        *score = (order == EVICT_LFU ? (uint64_t)(UINT8_MAX - use.frequency) << IDLE_BITS : 0) +
                 (uint64_t)use.idle_ms;
    }
    return true;
}

static void add_candidate(struct victim_search *search, struct bytes name, uint64_t score)
{
    struct candidate *pool = search->pool;
    if (search->count == VICTIM_POOL) {
        if (score <= pool[0].score)
            return;
        entry_free(pool[0].stand_in);
        memmove(pool, pool + 1, --search->count * sizeof *pool);
    }
    size_t at = search->count++;
    for (; at > 0 && pool[at - 1].score > score; at--)
        pool[at] = pool[at - 1];
    pool[at] =
        (struct candidate){score, search->database, entry_create(name, TYPE_NONE, BYTES(""), DEADLINE_NONE)};
}

/* Passes over those that have been used, or have changed, since they were picked. */
static struct entry *take_best(struct store *store, struct victim_search *search, struct key *key)
{
    while (search->count > 0) {
        struct candidate best = search->pool[--search->count];
        uint64_t score;
        store_resolve(store, best.database, entry_key(best.stand_in), key);
        if (judge(store, key, &score) && score >= best.score)
            return best.stand_in;
        entry_free(best.stand_in);
    }
    return NULL;
}

static void sample(struct store *store, struct victim_search *search, size_t most)
{
    char room[PATTERN_KEY_SIZE];
    struct key keys[DICT_STEP_WANTED];
    size_t count = pick(store, search, keys, MIN(most, DICT_STEP_WANTED), room);
    use_prefetch(keys, count);
    for (size_t i = 0; i < count; i++) {
        uint64_t score;
        if (judge(store, &keys[i], &score))
            add_candidate(search, keys[i].name, score);
    }
    search->picks += count;
}

struct entry *victim_search_step(struct store *store, struct victim_search *search, struct key *key)
{
    const struct settings *settings = store->settings;
    size_t wanted =
        policy_order(settings->maxmemory_policy) == EVICT_RANDOM ? 1 : (size_t)settings->maxmemory_samples;
    if (search->picks < wanted)
        sample(store, search, STEP_VICTIMS * wanted);
    if (search->picks < wanted)
        return NULL;
    struct entry *victim = take_best(store, search, key);
    search->picks = victim ? search->picks - wanted : 0;
    return victim;
}

void victim_search_clear(struct victim_search *search)
{
    while (search->count > 0)
        entry_free(search->pool[--search->count].stand_in);
    *search = (struct victim_search){0};
}
