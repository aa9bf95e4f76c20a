#include "types/set_large.h"

#include "base/cache.h"
#include "base/memory.h"
#include "base/random.h"

enum {
    /* A grid of fewer bytes is soon in the cache anyway. */
    PREFETCHED_GRID_BYTES = 16 * 1024,
    /* Clients' cursors count ids that are far from zero in runs of this many. */
    RUN_IDS = 4096,
};

static const uint64_t AMONG_IDS = (uint64_t)1 << 63;

struct large_set *large_set_create(void)
{
    return memset(bulk_allocate(sizeof(struct large_set)), 0, sizeof(struct large_set));
}

bool large_set_free_some(struct large_set *set)
{
    if (dict_free_some(&set->texts) || grid_free_some(&set->ids))
        return true;
    bulk_free(set, sizeof *set);
    return false;
}

/* Where a member belongs. */
struct target {
    bool is_id;
    bool is_missing; /* known to be, from its slots alone */
    uint64_t code;   /* the id, or the hash of the text */
};

/* Finds the blocks of some ids, in a grid that is not empty, and starts to load them. */
static void locate_ids(const struct grid *grid, struct tree_probe probes[], size_t count)
{
    tree_probe(probes, count);
    for (size_t i = 0; grid->block_bytes > PREFETCHED_GRID_BYTES && i < count; i++)
        block_prefetch(*probes[i].slot);
}

static HOT_PATH void prefetch(const struct large_set *set, struct target targets[], size_t count)
{
    struct tree_probe probes[SET_STEP_MEMBERS];
    size_t id_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!targets[i].is_id)
            dict_prefetch_slot(&set->texts, targets[i].code);
        else if (set->ids.block_bytes > PREFETCHED_GRID_BYTES)
            probes[id_count++] = (struct tree_probe){&set->ids.tree, targets[i].code};
    }
    locate_ids(&set->ids, probes, id_count);
    for (size_t i = 0; i < count; i++) {
        if (!targets[i].is_id)
            targets[i].is_missing = !dict_prefetch_entry(&set->texts, targets[i].code);
    }
}

static ALWAYS_INLINE void aim(const struct large_set *set, const struct bytes members[], size_t count,
                              struct target targets[SET_STEP_MEMBERS])
{
    /* Parsing and hashing hide this miss. */
    cache_fetch(set);
    cache_fetch(&set->texts.depth);
    for (size_t i = 0; i < count; i++) {
        targets[i].is_missing = false;
        targets[i].is_id = set_parse_id(members[i], &targets[i].code);
        if (!targets[i].is_id)
            targets[i].code = digest_keyed(members[i]);
    }
    if (count > 1)
        prefetch(set, targets, count);
}

/* grid_find, which loads the lines of the block together rather than in turn. */
static ALWAYS_INLINE bool find_id(const struct grid *grid, uint64_t id, struct grid_place *place)
{
    *place = (struct grid_place){tree_slot(&grid->tree, id), 0};
    if (!place->slot)
        return false;
    block_prefetch(*place->slot);
    return block_find(*place->slot, id, &place->row);
}

HOT_PATH void large_set_probe(const struct large_set *set, const struct bytes members[], size_t count,
                              bool found[])
{
    struct target targets[SET_STEP_MEMBERS];
    aim(set, members, count, targets);
    for (size_t i = 0; i < count; i++)
        found[i] = targets[i].is_id
                       ? find_id(&set->ids, targets[i].code, &(struct grid_place){0})
                       : !targets[i].is_missing && dict_find(&set->texts, members[i], targets[i].code);
}

/* Marks those of some ascending ids that are in the block. */
static void match_block(const struct block *block, const uint64_t ids[], size_t count, bool found[])
{
    if (count < BLOCK_ROWS / 4) {
        for (size_t i = 0; i < count; i++)
            found[i] = block_find(block, ids[i], &(unsigned){0});
        return;
    }
    uint64_t held[BLOCK_ROWS];
    block_ids(block, held);
    set_match_ids(ids, count, held, block->rows, found);
}

/* In a set of about the size of theirs, the ids fall into few blocks, and are merged with each. */
static void probe_close_ids(const struct grid *grid, const uint64_t ids[], size_t count, bool found[])
{
    for (size_t first = 0, end; first < count; first = end) {
        struct cursor cursor = {ids[first]};
        const struct block *block = grid_next(grid, &cursor, &(unsigned){0});
        if (!block)
            return;
        for (end = first + 1; end < count && (cursor.done || ids[end] < cursor.position);)
            end++;
        match_block(block, ids + first, end - first, found + first);
    }
}

void large_set_probe_ids(const struct large_set *set, const uint64_t ids[], size_t count, bool found[])
{
    const struct grid *grid = &set->ids;
    memset(found, 0, count * sizeof *found);
    if (grid->rows == 0 || count == 0)
        return;
    if (tree_slot(&grid->tree, ids[0]) == tree_slot(&grid->tree, ids[MIN(count - 1, 3)])) {
        probe_close_ids(grid, ids, count, found);
        return;
    }
    struct tree_probe probes[SET_STEP_MEMBERS];
    for (size_t i = 0; i < count; i++)
        probes[i] = (struct tree_probe){&grid->tree, ids[i]};
    locate_ids(grid, probes, count);
    for (size_t i = 0; i < count; i++)
        found[i] = block_find(*probes[i].slot, ids[i], &(unsigned){0});
}

static bool add_id(struct grid *grid, uint64_t id)
{
    struct grid_place place;
    if (find_id(grid, id, &place))
        return false;
    grid_insert_densely(grid, place, id);
    return true;
}

static bool add_text(struct dict *dict, struct bytes text, uint64_t hash)
{
    if (dict_find(dict, text, hash))
        return false;
    dict_insert(dict, entry_create(text, TYPE_NONE, BYTES(""), DEADLINE_NONE), hash);
    return true;
}

size_t large_set_add(struct large_set *set, const struct bytes members[], size_t count)
{
    struct target targets[SET_STEP_MEMBERS];
    aim(set, members, count, targets);
    size_t added = 0;
    for (size_t i = 0; i < count; i++)
        added += targets[i].is_id ? add_id(&set->ids, targets[i].code)
                                  : add_text(&set->texts, members[i], targets[i].code);
    return added;
}

void large_set_add_ids(struct large_set *set, const uint64_t ids[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_id(&set->ids, ids[i]);
}

size_t large_set_remove(struct large_set *set, const struct bytes members[], size_t count)
{
    struct target targets[SET_STEP_MEMBERS];
    aim(set, members, count, targets);
    size_t length = large_set_length(set);
    for (size_t i = 0; i < count; i++) {
        struct grid_place place;
        dict_slot *slot = targets[i].is_id ? NULL : dict_find(&set->texts, members[i], targets[i].code);
        if (slot)
            entry_free(dict_remove(&set->texts, slot, targets[i].code));
        else if (targets[i].is_id && find_id(&set->ids, targets[i].code, &place))
            grid_remove(&set->ids, place);
    }
    return length - large_set_length(set);
}

struct bytes large_set_random(const struct large_set *set, uint64_t *random_state,
                              char room[INTEGER_TEXT_SIZE])
{
    if (random_below(random_state, large_set_length(set)) < set->texts.count)
        return entry_key(dict_random(&set->texts, random_state));
    struct grid_place place = grid_random(&set->ids, random_state);
    return set_format_id(room, block_id(*place.slot, place.row));
}

/* The cursor of the dict or the grid, whichever the walk is in. */
static struct cursor inner_cursor(struct cursor cursor)
{
    return (struct cursor){cursor.position << 1, cursor.done};
}

static struct cursor from_dict_cursor(const struct large_set *set, struct cursor inner)
{
    return inner.done ? (struct cursor){AMONG_IDS, set->ids.rows == 0} : (struct cursor){inner.position >> 1};
}

/* Rounds an odd id down. */
static struct cursor from_grid_cursor(struct cursor inner)
{
    return (struct cursor){AMONG_IDS | inner.position >> 1, inner.done};
}

/* False if the walk is past the texts. */
static bool next_texts(const struct large_set *set, struct cursor *cursor, size_t wanted,
                       struct set_batch *batch)
{
    batch->count = 0;
    batch->has_ids = false;
    if (cursor->position & AMONG_IDS)
        return false;
    struct cursor inner = inner_cursor(*cursor);
    struct entry *entries[DICT_STEP_SLOTS];
    batch->count = dict_next_entries(&set->texts, &inner, wanted, entries);
    for (size_t i = 0; i < batch->count; i++)
        batch->texts[i] = entry_key(entries[i]);
    *cursor = from_dict_cursor(set, inner);
    return batch->count > 0;
}

/* A cursor at the lowest id from `from` on. */
static struct cursor seek_id(const struct grid *grid, struct cursor from)
{
    unsigned row;
    const struct block *block = grid_next(grid, &from, &row);
    return block ? (struct cursor){block_id(block, row)} : (struct cursor){.done = true};
}

void large_set_next(const struct large_set *set, struct cursor *cursor, size_t wanted,
                    struct set_batch *batch)
{
    if (next_texts(set, cursor, wanted, batch))
        return;
    struct cursor rest = inner_cursor(*cursor);
    unsigned row;
    const struct block *block = grid_next(&set->ids, &rest, &row);
    if (!block) {
        cursor->done = true;
        return;
    }
    batch->has_ids = true;
    batch->count = MIN(MAX(wanted, 1), block->rows - row);
    block_ids(block, batch->ids);
    memmove(batch->ids, batch->ids + row, (block->rows - row) * sizeof *batch->ids);

    uint64_t last = batch->ids[batch->count - 1];
    rest = row + batch->count < block->rows ? (struct cursor){batch->ids[batch->count]}
                                            : seek_id(&set->ids, rest);
    if (!rest.done && rest.position == (last | 1)) {
        last = batch->ids[batch->count++] = rest.position;
        rest = seek_id(&set->ids, (struct cursor){last + 1, last == UINT64_MAX});
    }
    /* The start of a run is a position that a client can hold. */
    if (rest.position / RUN_IDS > last / RUN_IDS)
        rest.position -= rest.position % RUN_IDS;
    *cursor = from_grid_cursor(rest);
}

size_t large_set_next_blocks(const struct large_set *set, struct cursor *cursor, struct set_batch *texts,
                             const struct block *blocks[], size_t wanted)
{
    if (next_texts(set, cursor, DICT_STEP_WANTED, texts))
        return 0;
    struct cursor inner = inner_cursor(*cursor);
    size_t count = grid_next_blocks(&set->ids, &inner, blocks, wanted, &(unsigned){0});
    *cursor = from_grid_cursor(inner);
    return count;
}

void large_set_skip_absent(const struct large_set *set, struct cursor *cursor)
{
    if (cursor->position & AMONG_IDS)
        *cursor = from_grid_cursor(seek_id(&set->ids, inner_cursor(*cursor)));
}

static void append_block(struct grid *grid, struct block *block)
{
    bool ascends = grid_append(grid, block);
    ASSERT(ascends);
}

struct large_set *large_set_copy(const struct large_set *set)
{
    struct large_set *copy = large_set_create();
    copy->texts = dict_copy(&set->texts);
    const struct block *block;
    for (struct cursor cursor = {0}; (block = grid_next(&set->ids, &cursor, &(unsigned){0}));)
        append_block(&copy->ids, memcpy(bulk_allocate(block_size(block)), block, block_size(block)));
    return copy;
}

void large_set_tighten(struct large_set *set)
{
    struct grid tight = {0};
    uint64_t ids[2 * BLOCK_ROWS];
    unsigned count = 0;
    const struct block *block;
    for (struct cursor cursor = {0}; (block = grid_next(&set->ids, &cursor, &(unsigned){0}));) {
        block_ids(block, ids + count);
        count += block->rows;
        if (count >= BLOCK_ROWS) {
            append_block(&tight, block_create(ids, BLOCK_ROWS));
            count -= BLOCK_ROWS;
            memcpy(ids, ids + BLOCK_ROWS, count * sizeof *ids);
        }
    }
    if (count > 0)
        append_block(&tight, block_create(ids, count));
    while (grid_free_some(&set->ids))
        ;
    set->ids = tight;
}

struct large_set *large_set_compact(struct large_set *set, struct cursor *cursor)
{
    struct cursor inner = inner_cursor(*cursor);
    if (cursor->position & AMONG_IDS) {
        /* Rounded down, it would be back in the leaf that is done. */
        inner.position |= 1;
        grid_compact(&set->ids, &inner);
        *cursor = from_grid_cursor(inner);
    } else {
        dict_slot *slots[DICT_STEP_SLOTS];
        dict_compact(&set->texts, &inner, slots);
        *cursor = from_dict_cursor(set, inner);
    }
    return bulk_compact(set, sizeof *set);
}

/* The numbers for clients, in quarters of 2^53: positions among the texts, whose low bits are always zero;
 * every position among the integers from -2^51 to 2^51; and, in the last two, the start of each run. */
static const uint64_t QUARTER = (uint64_t)1 << 51;
static const uint64_t FIRST_NEAR_ID = ((uint64_t)1 << 63) - ((uint64_t)1 << 51);
static const unsigned TEXT_SHIFT = 12;

bool set_cursor_for_client(struct cursor cursor, uint64_t *number)
{
    uint64_t id = inner_cursor(cursor).position;
    bool is_near = id - FIRST_NEAR_ID < 2 * QUARTER;
    if (cursor.done || !(cursor.position & AMONG_IDS)) {
        *number = cursor.done ? 0 : cursor.position >> TEXT_SHIFT;
        return true;
    }
    *number = is_near ? QUARTER + (id - FIRST_NEAR_ID) / 2 : 2 * QUARTER + id / RUN_IDS;
    return is_near || id % RUN_IDS == 0;
}

struct cursor set_cursor_from_client(uint64_t number)
{
    if (number < QUARTER)
        return (struct cursor){number << TEXT_SHIFT};
    uint64_t id =
        number < 2 * QUARTER ? FIRST_NEAR_ID + (number - QUARTER) * 2 : (number - 2 * QUARTER) * RUN_IDS;
    return from_grid_cursor((struct cursor){id});
}
