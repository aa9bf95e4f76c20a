#include "table/index.h"

#include "base/cache.h"

enum {
    RACK_LEAVES = 120,
    GROUP_LEAVES = 15,
    RACK_GROUPS = RACK_LEAVES / GROUP_LEAVES,
    /* Neighbours merge once they fit this, which leaves room, so that they do not split again at once. */
    MERGE_ROWS = LEAF_ROWS * 7 / 8,
    LEAVES_AHEAD = 4,
};

/* As bulk memory aligns it. */
typedef index_entry fence_entry __attribute__((aligned(8)));

/* A search reads the guides, and then one group of fences: two waits for memory, where halving takes five. */
struct rack {
    size_t count;
    fence_entry guides[RACK_GROUPS]; /* the first fence of each group */
    fence_entry fences[RACK_LEAVES];
    struct leaf *leaves[RACK_LEAVES];
};

struct position {
    size_t rack, leaf;
};

uint64_t index_bytes(const struct index *index)
{
    return index->leaf_bytes + index->racks.count * bulk_footprint(sizeof(struct rack)) +
           index->racks.capacity * (sizeof(index_entry) + sizeof(struct rack *));
}

/* The last fence that is not above the entry. The first is not read. */
static ALWAYS_INLINE size_t search(const fence_entry fences[], size_t count, index_entry entry)
{
    size_t at = 0;
    for (; count > 1; count -= count / 2)
        at += count / 2 & (0 - (size_t)(fences[at + count / 2] <= entry));
    return at;
}

static ALWAYS_INLINE struct rack *rack_at(const struct index *index, struct position at)
{
    return index->racks.items[at.rack];
}

static ALWAYS_INLINE struct leaf **slot_at(const struct index *index, struct position at)
{
    return &rack_at(index, at)->leaves[at.leaf];
}

/* The way to an entry's leaf, in an index that is not empty. Each step starts to load what the next one
 * reads. */

static ALWAYS_INLINE void find_rack(const struct index *index, index_entry entry, struct position *at)
{
    at->rack = search(index->fences.items, index->fences.count, entry);
    cache_fetch_range(rack_at(index, *at), offsetof(struct rack, fences));
}

static ALWAYS_INLINE void find_group(const struct index *index, index_entry entry, struct position *at)
{
    const struct rack *rack = rack_at(index, *at);
    at->leaf = GROUP_LEAVES * search(rack->guides, (rack->count + GROUP_LEAVES - 1) / GROUP_LEAVES, entry);
    cache_fetch_range(rack->fences + at->leaf, GROUP_LEAVES * sizeof(fence_entry));
    cache_fetch_range(rack->leaves + at->leaf, GROUP_LEAVES * sizeof(struct leaf *));
}

static ALWAYS_INLINE const struct leaf *find_leaf(const struct index *index, index_entry entry,
                                                  struct position *at)
{
    const struct rack *rack = rack_at(index, *at);
    at->leaf += search(rack->fences + at->leaf, MIN(rack->count - at->leaf, GROUP_LEAVES), entry);
    return rack->leaves[at->leaf];
}

static ALWAYS_INLINE size_t typical_leaf_size(const struct index *index)
{
    return index->leaf_bytes / index->leaves;
}

static struct position locate(const struct index *index, index_entry entry)
{
    struct position at;
    find_rack(index, entry, &at);
    find_group(index, entry, &at);
    cache_fetch_range(find_leaf(index, entry, &at), typical_leaf_size(index));
    return at;
}

static void locate_all(const struct index *index, const index_entry entries[], size_t count,
                       struct position at[], const struct leaf *leaves[])
{
    for (size_t i = 0; i < count; i++)
        find_rack(index, entries[i], &at[i]);
    for (size_t i = 0; i < count; i++)
        find_group(index, entries[i], &at[i]);
    for (size_t i = 0; i < count; i++)
        leaves[i] = find_leaf(index, entries[i], &at[i]);
}

void index_prefetch(const struct index *index, const index_entry entries[], size_t count)
{
    if (index->entries == 0)
        return;
    struct position positions[INDEX_QUEUE_CHANGES];
    const struct leaf *leaves[INDEX_QUEUE_CHANGES];
    locate_all(index, entries, count, positions, leaves);
    for (size_t i = 0; i < count; i++)
        cache_fetch_range(leaves[i], typical_leaf_size(index));
}

/* False at either end. */
static bool step(const struct index *index, struct position *at, bool backward)
{
    if (at->leaf != (backward ? 0 : rack_at(index, *at)->count - 1)) {
        at->leaf += backward ? (size_t)-1 : 1;
        return true;
    }
    if (at->rack == (backward ? 0 : index->racks.count - 1))
        return false;
    at->rack += backward ? (size_t)-1 : 1;
    at->leaf = backward ? rack_at(index, *at)->count - 1 : 0;
    return true;
}

static struct leaf *create_leaf(struct index *index, const index_entry entries[], unsigned rows)
{
    struct leaf *leaf = leaf_create(entries, rows);
    index->leaves++;
    index->leaf_bytes += bulk_footprint(leaf_size(leaf));
    return leaf;
}

static void free_leaf(struct index *index, struct leaf *leaf)
{
    index->leaves--;
    index->leaf_bytes -= bulk_footprint(leaf_size(leaf));
    leaf_free(leaf);
}

static struct rack *add_rack(struct index *index, size_t at, index_entry fence)
{
    struct rack *rack = bulk_allocate(sizeof *rack);
    rack->count = 0;
    size_t after = index->racks.count - at;
    VECTOR_PUSH(&index->fences, fence);
    VECTOR_PUSH(&index->racks, rack);
    memmove(index->fences.items + at + 1, index->fences.items + at, after * sizeof fence);
    memmove(index->racks.items + at + 1, index->racks.items + at, after * sizeof(struct rack *));
    index->fences.items[at] = fence;
    return index->racks.items[at] = rack;
}

static void remove_rack(struct index *index, size_t at)
{
    bulk_free(index->racks.items[at], sizeof(struct rack));
    VECTOR_REMOVE(&index->fences, at);
    VECTOR_REMOVE(&index->racks, at);
    if (index->racks.count == 0) {
        VECTOR_FREE(&index->fences);
        VECTOR_FREE(&index->racks);
    }
}

static void copy_guides(struct rack *rack)
{
    for (size_t leaf = 0; leaf < rack->count; leaf += GROUP_LEAVES)
        rack->guides[leaf / GROUP_LEAVES] = rack->fences[leaf];
}

/* Moves the leaves of `from`, starting at `first`, to the place `at` of `to`, which then ends with them. */
static void move_leaves(struct rack *to, size_t at, struct rack *from, size_t first)
{
    size_t count = from->count - first;
    memmove(to->fences + at, from->fences + first, count * sizeof(index_entry));
    memmove(to->leaves + at, from->leaves + first, count * sizeof(struct leaf *));
    from->count = first;
    to->count = at + count;
    copy_guides(to);
}

static void insert_leaf(struct index *index, struct position at, index_entry fence, struct leaf *leaf)
{
    struct rack *rack = rack_at(index, at);
    if (rack->count == RACK_LEAVES) {
        size_t kept = RACK_LEAVES / 2;
        struct rack *upper = add_rack(index, at.rack + 1, rack->fences[kept]);
        move_leaves(upper, 0, rack, kept);
        if (at.leaf > kept) {
            rack = upper;
            at.leaf -= kept;
        }
    }
    move_leaves(rack, at.leaf + 1, rack, at.leaf);
    rack->fences[at.leaf] = fence;
    rack->leaves[at.leaf] = leaf;
    copy_guides(rack);
}

static void remove_leaf(struct index *index, struct position at)
{
    struct rack *rack = rack_at(index, at), *before = at.rack > 0 ? index->racks.items[at.rack - 1] : NULL;
    free_leaf(index, rack->leaves[at.leaf]);
    move_leaves(rack, at.leaf, rack, at.leaf + 1);
    if (before && before->count + rack->count <= RACK_LEAVES * 3 / 4) {
        rack->fences[0] = index->fences.items[at.rack];
        move_leaves(before, before->count, rack, 0);
    }
    if (rack->count == 0)
        remove_rack(index, at.rack);
}

static NEVER_INLINE void split(struct index *index, struct position at, unsigned row, index_entry entry)
{
    index_entry entries[LEAF_ROWS + 1];
    struct leaf **slot = slot_at(index, at);
    leaf_read(*slot, 0, LEAF_ROWS, entries);
    memmove(entries + row + 1, entries + row, (LEAF_ROWS - row) * sizeof *entries);
    entries[row] = entry;

    /* New ids are the highest, so a long run grows at its end, and what comes before that is left full. */
    bool ends_run = row == LEAF_ROWS || entries[row + 1] >> 64 != entry >> 64;
    bool grows = ends_run && row > LEAF_ROWS / 2 && (row == LEAF_ROWS || entries[0] >> 64 == entry >> 64);
    unsigned kept = grows ? row : LEAF_ROWS / 2;
    free_leaf(index, *slot);
    *slot = create_leaf(index, entries, kept);
    at.leaf++;
    insert_leaf(index, at, entries[kept], create_leaf(index, entries + kept, LEAF_ROWS + 1 - kept));
}

/* Merges a leaf with the next in its rack, if there is one and the two are sparse. */
static bool merge(struct index *index, struct position at)
{
    struct leaf **pair = slot_at(index, at);
    if (at.leaf + 1 == rack_at(index, at)->count || pair[0]->rows + pair[1]->rows > MERGE_ROWS)
        return false;
    index_entry entries[LEAF_ROWS];
    unsigned rows = pair[0]->rows;
    leaf_read(pair[0], 0, rows, entries);
    leaf_read(pair[1], 0, pair[1]->rows, entries + rows);
    free_leaf(index, pair[0]);
    pair[0] = create_leaf(index, entries, rows + pair[1]->rows);
    remove_leaf(index, (struct position){at.rack, at.leaf + 1});
    return true;
}

static void add_at(struct index *index, struct position at, index_entry entry)
{
    struct leaf **slot = slot_at(index, at);
    unsigned row;
    if (leaf_find(*slot, entry, &row))
        return;
    index->entries++;
    if ((*slot)->rows == LEAF_ROWS) {
        split(index, at, row, entry);
        return;
    }
    size_t size = leaf_size(*slot);
    leaf_insert(slot, row, entry);
    index->leaf_bytes += bulk_footprint(leaf_size(*slot)) - bulk_footprint(size);
}

static void remove_at(struct index *index, struct position at, index_entry entry)
{
    struct leaf **slot = slot_at(index, at);
    unsigned row;
    if (!leaf_find(*slot, entry, &row))
        return;
    index->entries--;
    if ((*slot)->rows == 1) {
        remove_leaf(index, at);
        return;
    }
    size_t size = leaf_size(*slot);
    leaf_remove(slot, row);
    index->leaf_bytes += bulk_footprint(leaf_size(*slot)) - bulk_footprint(size);
    /* Looking at the neighbours costs cache misses, so not every time. */
    if ((*slot)->rows <= MERGE_ROWS / 2 && (*slot)->rows % 8 == 0 && !merge(index, at) && at.leaf > 0)
        merge(index, (struct position){at.rack, at.leaf - 1});
}

static NEVER_INLINE void change_alone(struct index *index, index_entry entry, bool present)
{
    if (index->entries > 0) {
        (present ? add_at : remove_at)(index, locate(index, entry), entry);
    } else if (present) {
        add_rack(index, 0, entry);
        insert_leaf(index, (struct position){0}, entry, create_leaf(index, &entry, 1));
        index->entries = 1;
    }
}

void index_settle(struct index *index)
{
    size_t count = index->queued, done = 0;
    const index_entry *queue = index->queue;
    index->queued = 0;
    for (; done < count && index->entries == 0; done++)
        change_alone(index, queue[done], index->queued_additions >> done & 1);
    if (done == count)
        return;

    struct position positions[INDEX_QUEUE_CHANGES];
    const struct leaf *leaves[INDEX_QUEUE_CHANGES];
    size_t fetch_size = typical_leaf_size(index);
    locate_all(index, queue + done, count - done, positions + done, leaves + done);

    /* Once a leaf has come or gone the positions are stale, but what they have loaded is still of use. */
    bool stale = false;
    for (size_t fetched = done; done < count; done++) {
        for (; fetched < MIN(done + LEAVES_AHEAD, count); fetched++)
            cache_fetch_range(leaves[fetched], fetch_size);
        uint64_t leaves_before = index->leaves;
        bool present = index->queued_additions >> done & 1;
        if (stale)
            change_alone(index, queue[done], present);
        else
            (present ? add_at : remove_at)(index, positions[done], queue[done]);
        stale |= index->leaves != leaves_before;
    }
}

void index_change(struct index *index, index_entry entry, bool present)
{
    index->queued_additions =
        (index->queued_additions & bits_below((unsigned)index->queued)) | (uint64_t)present << index->queued;
    index->queue[index->queued++] = entry;
    if (index->queued == INDEX_QUEUE_CHANGES)
        index_settle(index);
}

/* The rows of a leaf that are in the range. Returns their number. */
static unsigned rows_within(const struct leaf *leaf, struct index_range range, unsigned *first, unsigned *end)
{
    leaf_find(leaf, range.first, first);
    bool has_last = leaf_find(leaf, range.last, end);
    *end += has_last;
    return *end - *first;
}

size_t index_read(const struct index *index, struct index_range range, bool backward, index_entry entries[],
                  size_t wanted)
{
    if (index->entries == 0 || range.first > range.last)
        return 0;
    size_t count = 0;
    for (struct position at = locate(index, backward ? range.last : range.first); count < wanted;) {
        const struct leaf *leaf = *slot_at(index, at);
        bool more = step(index, &at, backward);
        cache_fetch_range(*slot_at(index, at), typical_leaf_size(index));

        unsigned first, end, rows = rows_within(leaf, range, &first, &end);
        rows = (unsigned)MIN(rows, wanted - count);
        index_entry *read = entries + count;
        if (rows > 0)
            leaf_read(leaf, backward ? end - rows : first, rows, read);
        for (unsigned i = 0; backward && i < rows / 2; i++) {
            index_entry swapped = read[i];
            read[i] = read[rows - 1 - i];
            read[rows - 1 - i] = swapped;
        }
        count += rows;
        if (!more || (backward ? first > 0 : end < leaf->rows))
            break;
    }
    return count;
}

uint64_t index_estimate(const struct index *index, struct index_range range)
{
    if (index->entries == 0 || range.first > range.last)
        return 0;
    struct position from = locate(index, range.first), to = locate(index, range.last);
    unsigned first, end;
    uint64_t rows = rows_within(*slot_at(index, from), range, &first, &end);
    if (from.rack == to.rack && from.leaf == to.leaf)
        return rows;
    uint64_t between = to.leaf - from.leaf - 1;
    if (from.rack < to.rack)
        between +=
            rack_at(index, from)->count + (to.rack - from.rack - 1) * index->leaves / index->racks.count;
    return rows + between * index->entries / index->leaves +
           rows_within(*slot_at(index, to), range, &first, &end);
}

void index_compact(struct index *index, struct cursor *cursor)
{
    cursor->done |= cursor->position >= index->racks.count;
    if (cursor->done)
        return;
    struct rack **owner = &index->racks.items[cursor->position++],
                *rack = *owner = bulk_compact(*owner, sizeof *rack);
    for (size_t i = 0; i < rack->count; i++)
        rack->leaves[i] = bulk_compact(rack->leaves[i], leaf_size(rack->leaves[i]));
}

bool index_free_some(struct index *index)
{
    if (index->racks.count == 0)
        return false;
    struct rack *rack = index->racks.items[index->racks.count - 1];
    for (size_t i = 0; i < rack->count; i++) {
        index->entries -= rack->leaves[i]->rows;
        free_leaf(index, rack->leaves[i]);
    }
    remove_rack(index, index->racks.count - 1);
    return index->racks.count > 0;
}
