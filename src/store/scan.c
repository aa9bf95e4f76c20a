#include "store/scan.h"

#include "base/glob.h"
#include "base/random.h"
#include "base/varint.h"
#include "table/shelf.h"

#include <stdlib.h>

enum {
    /* A cursor is a step's number, above the index of its scan. */
    INDEX_BITS = 12,
    MAX_SCANS = 1 << INDEX_BITS,
    STEP_BITS = 53 - INDEX_BITS,
    IDLE_MS = 60 * 1000,
    PAGE_IDS = 4094,
};

struct place {
    uint64_t cursor;
    struct walk walk;
    uint64_t database_serial;
    uint64_t
        adoptions; /* the database's count: if that has moved, keys may have gone where the walk has been */
};

struct scan {
    struct link link;     /* in the store's open scans, or else in `closed`; the least recently used first */
    struct place given;   /* the cursor last given out */
    struct place earlier; /* the one before, for a client that lost the reply and asks again */
    int64_t used_ms;
    bool open;
    unsigned index;
};

struct scans {
    VECTOR(struct scan *) all;
    struct chain closed;
    uint64_t steps;
};

/* Ids of one table, ascending. */
struct id_page {
    uint64_t table_serial;
    size_t count;
    uint64_t ids[PAGE_IDS];
};

/* It pins the store, so no ordinary key becomes a row. A row may still become an ordinary key, and so come
 * before the walk again, which is why it remembers the rows that it has given. */
struct census {
    uint64_t database_serial;
    struct walk walk;
    VECTOR(struct id_page *) given; /* in the order of the walk: by table, then by id */
};

static void remember_row(struct census *census, const struct table *table, uint64_t id)
{
    struct id_page *page = census->given.count ? census->given.items[census->given.count - 1] : NULL;
    if (!page || page->count == PAGE_IDS || page->table_serial != table->serial) {
        page = memory_allocate(sizeof *page);
        page->table_serial = table->serial;
        page->count = 0;
        VECTOR_PUSH(&census->given, page);
    }
    page->ids[page->count++] = id;
}

struct row_name {
    uint64_t table_serial, id;
};

static int compare_ids(const void *a, const void *b)
{
    return (load_u64(a) > load_u64(b)) - (load_u64(a) < load_u64(b));
}

static int compare_with_page(const void *wanted, const void *item)
{
    const struct row_name *row = wanted;
    const struct id_page *page = *(struct id_page *const *)item;
    if (row->table_serial != page->table_serial)
        return compare_ids(&row->table_serial, &page->table_serial);
    return (row->id > page->ids[page->count - 1]) - (row->id < page->ids[0]);
}

static bool was_given_as_row(const struct census *census, struct database *database, struct bytes name)
{
    struct row_name row;
    const struct table *table =
        census && census->given.count ? catalog_owner(&database->catalog, name, &row.id) : NULL;
    if (!table)
        return false;
    row.table_serial = table->serial;
    struct id_page *const *page =
        bsearch(&row, census->given.items, census->given.count, sizeof(struct id_page *), compare_with_page);
    return page && bsearch(&row.id, (*page)->ids, (*page)->count, sizeof row.id, compare_ids);
}

static bool is_live(const struct store *store, int64_t deadline_ms)
{
    return deadline_ms == DEADLINE_NONE || deadline_ms >= store->now_ms;
}

/* Returns whether the name passed. */
static bool offer(const struct store *store, const struct scan_filter *filter, struct bytes name,
                  struct key_list *found)
{
    if ((filter->pattern.data && !glob_matches(filter->pattern, name, false)) ||
        (filter->by_slot && key_slot(name, BY_CHECKSUM) != filter->slot) || share_hides(&store->share, name))
        return false;
    buffer_commit(&found->names, prefixed_write(buffer_reserve(&found->names, prefixed_size(name)), name));
    found->count++;
    return true;
}

static bool could_pass(const struct scan_filter *filter, const struct table *table)
{
    struct bytes literal = glob_literal_prefix(filter->pattern), prefix = table->pattern.prefix;
    size_t shared = MIN(literal.length, prefix.length);
    return (!filter->by_type || filter->type == table->type) &&
           memory_equal(literal.data, prefix.data, shared) &&
           (literal.length == shared || is_digit(literal.data[shared]));
}

static size_t step_in_table(const struct store *store, const struct table *table, struct walk *walk,
                            size_t wanted, const struct scan_filter *filter, struct key_list *found,
                            struct census *census)
{
    if (!could_pass(filter, table)) {
        walk->cursor.done = true;
        return 0;
    }
    struct row_batch batch;
    found->status = walk_all_rows(table, walk, wanted, filter->may_wait, &batch);
    if (!batch.rows)
        return batch.block != NULL;
    uint64_t ids[BLOCK_ROWS];
    struct cells deadlines;
    block_ids(batch.block, ids);
    block_cells(batch.block, table->deadline_column, &deadlines);
    for (uint64_t rest = batch.rows; rest; rest &= rest - 1) {
        unsigned row = bits_lowest(rest);
        char room[PATTERN_KEY_SIZE];
        if ((!(deadlines.present >> row & 1) || is_live(store, deadlines.values[row])) &&
            offer(store, filter, pattern_key(&table->pattern, ids[row], room), found) && census)
            remember_row(census, table, ids[row]);
    }
    return bits_count(batch.rows);
}

/* Returns how many keys it looked at. `census` may be NULL. */
static size_t step(struct store *store, struct database *database, struct walk *walk, size_t wanted,
                   const struct scan_filter *filter, struct key_list *found, struct census *census)
{
    store_observe_all(store);
    found->status = STATUS_OK;
    const struct table *table = walk_table(database, walk);
    if (table)
        return step_in_table(store, table, walk, wanted, filter, found, census);

    struct entry *entries[DICT_STEP_SLOTS];
    size_t count = dict_next_entries(&database->keys, &walk->cursor, wanted, entries);
    for (size_t i = 0; i < count; i++) {
        if ((!filter->by_type || filter->type == entry_type(entries[i])) &&
            is_live(store, entry_deadline_ms(entries[i])) &&
            !was_given_as_row(census, database, entry_key(entries[i])))
            offer(store, filter, entry_key(entries[i]), found);
    }
    return count;
}

struct census *census_start(struct store *store, unsigned database)
{
    struct census *census = memory_allocate_zeroed(sizeof *census);
    census->database_serial = store->databases[database]->serial;
    store->pins++;
    return census;
}

void census_end(struct store *store, struct census *census)
{
    store->pins--;
    for (size_t i = 0; i < census->given.count; i++)
        store_discard(store, census->given.items[i]);
    VECTOR_FREE(&census->given);
    memory_free(census);
}

bool census_step(struct store *store, struct census *census, const struct scan_filter *filter,
                 struct key_list *found)
{
    for (unsigned i = 0; i < store->database_count; i++) {
        if (store->databases[i]->serial == census->database_serial) {
            step(store, store->databases[i], &census->walk, BLOCK_ROWS, filter, found, census);
            return !walk_is_done(&census->walk);
        }
    }
    return false;
}

static void set_open(struct store *store, struct scan *scan, bool open)
{
    chain_exclude(scan->open ? &store->open_scans : &store->scans->closed, &scan->link);
    chain_append(open ? &store->open_scans : &store->scans->closed, &scan->link);
    scan->open = open;
    scan->used_ms = store->now_ms;
}

/* A new one while there is room, and after that the least recently used. */
static struct scan *take_scan(struct store *store)
{
    if (!store->scans) {
        store->scans = memory_allocate_zeroed(sizeof *store->scans);
        /* So that a cursor from before a restart is not mistaken for a current one. */
        store->scans->steps = random_next(&store->random_state) >> 32;
    }
    struct scans *scans = store->scans;
    if (scans->all.count == MAX_SCANS)
        return LINK_OWNER(scans->closed.first ? scans->closed.first : store->open_scans.first, struct scan,
                          link);
    struct scan *scan = memory_allocate_zeroed(sizeof *scan);
    scan->index = (unsigned)scans->all.count;
    VECTOR_PUSH(&scans->all, scan);
    return scan;
}

/* NULL if the cursor is unknown. */
static struct scan *find_scan(const struct store *store, uint64_t cursor, struct place *place)
{
    if (cursor == 0 || !store->scans || cursor % MAX_SCANS >= store->scans->all.count)
        return NULL;
    struct scan *scan = store->scans->all.items[cursor % MAX_SCANS];
    if (cursor != scan->given.cursor && cursor != scan->earlier.cursor)
        return NULL;
    *place = cursor == scan->given.cursor ? scan->given : scan->earlier;
    return scan;
}

uint64_t scan_keys(struct store *store, unsigned database_index, uint64_t cursor, size_t wanted,
                   const struct scan_filter *filter, struct key_list *found)
{
    struct database *database = store->databases[database_index];
    struct place from = {0};
    struct scan *scan = find_scan(store, cursor, &from);
    struct place to = {0, from.walk, database->serial, database->adoption.count};
    if (from.database_serial != to.database_serial || from.adoptions != to.adoptions)
        to.walk = (struct walk){0};

    size_t seen = 0;
    while (seen < wanted && !walk_is_done(&to.walk) && found->status == STATUS_OK)
        seen += step(store, database, &to.walk, wanted - seen, filter, found, NULL);
    if (found->status != STATUS_OK)
        return cursor;
    /* As in Redis, a database that fits one reply takes one call. */
    if (walk_is_done(&to.walk) ||
        (cursor == 0 && database_size(database) <= wanted && found->count == database_size(database))) {
        if (scan)
            set_open(store, scan, false);
        return 0;
    }

    scan = scan ? scan : take_scan(store);
    set_open(store, scan, true);
    to.cursor = (store->scans->steps++ % bits_below(STEP_BITS) + 1) << INDEX_BITS | scan->index;
    scan->earlier = from;
    scan->given = to;
    return to.cursor;
}

void scans_close_idle(struct store *store)
{
    struct scan *scan;
    while ((scan = LINK_OWNER(store->open_scans.first, struct scan, link)) &&
           store->now_ms - scan->used_ms >= IDLE_MS)
        set_open(store, scan, false);
}

void scans_free(struct scans *scans)
{
    if (!scans)
        return;
    for (size_t i = 0; i < scans->all.count; i++)
        memory_free(scans->all.items[i]);
    VECTOR_FREE(&scans->all);
    memory_free(scans);
}

/* The table has rows. A sibling's may be picked, and then the next of its own is taken. */
static enum status random_id(const struct table *table, uint64_t *random_state, bool may_wait, uint64_t *id)
{
    if (random_below(random_state, table->rows) < table_cold_rows(table)) {
        TRY(shelf_random(table->sheet->shelf, random_state, may_wait, id));
    } else {
        struct grid_place place = grid_random(table_grid(table), random_state);
        *id = block_id(*place.slot, place.row);
    }
    struct walk walk = {.cursor.position = *id};
    struct row_batch batch = {0};
    while (!batch.rows) {
        if (walk.cursor.done)
            walk.cursor = (struct cursor){0};
        TRY(walk_all_rows(table, &walk, 1, may_wait, &batch));
    }
    *id = block_id(batch.block, bits_lowest(batch.rows));
    return STATUS_OK;
}

static enum status append_random_name(const struct database *database, uint64_t *random_state, bool may_wait,
                                      struct buffer *name)
{
    uint64_t pick = random_below(random_state, database_size(database));
    for (size_t i = 0; i < database->catalog.tables.count; i++) {
        const struct table *table = database->catalog.tables.items[i];
        if (pick < table->rows) {
            char room[PATTERN_KEY_SIZE];
            TRY(random_id(table, random_state, may_wait, &pick));
            buffer_append(name, pattern_key(&table->pattern, pick, room));
            return STATUS_OK;
        }
        pick -= table->rows;
    }
    buffer_append(name, entry_key(dict_random(&database->keys, random_state)));
    return STATUS_OK;
}

enum status scan_random_key(struct store *store, unsigned database_index, uint64_t seed, bool may_wait,
                            struct buffer *name)
{
    const struct database *database = store->databases[database_index];
    store_observe_all(store);
    /* Each expired key that is met gets removed, unless the log is full; then the tries have to be bounded.
     */
    for (unsigned failures = 0; database_size(database) > 0 && failures < 100;) {
        uint64_t size = database_size(database);
        name->length = 0;
        TRY(append_random_name(database, &seed, may_wait, name));
        struct key key;
        store_resolve(store, database_index, buffer_bytes(name), &key);
        if (!share_hides(&store->share, key.name) && store_peek(store, &key) != TYPE_NONE)
            return STATUS_OK;
        failures += database_size(database) == size;
    }
    return STATUS_NOT_FOUND;
}
