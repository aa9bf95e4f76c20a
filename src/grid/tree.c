#include "grid/tree.h"

#include "base/cache.h"
#include "base/memory.h"
#include "base/random.h"

#include <string.h>

enum {
    FANOUT = 64,
    PROBES_TOGETHER = 4,
    QUARTER = FANOUT / 4,
    /* A level of a tree that takes more than this is not expected to be in the processor's cache. */
    CACHED_BYTES = 1024 * 1024,
    /* A root grows by this much at a time, since in a small tree it is much of the memory. */
    ROOT_STEP = 2,
};

/* `capacity` fences, then as many children. Only a root has a capacity below FANOUT. A search never reads
 * the first fence, which may be stale; those not in use are UINT64_MAX, so it needs no bound either. */
struct tree_node {
    uint32_t count, capacity;
    uint64_t fences[];
};

static void **children(const struct tree_node *node)
{
    return (void **)&node->fences[node->capacity];
}

static size_t node_size(unsigned capacity)
{
    return sizeof(struct tree_node) + capacity * (sizeof(uint64_t) + sizeof(void *));
}

static struct tree_node *node_create(struct tree *tree, unsigned capacity)
{
    struct tree_node *node = bulk_allocate(node_size(capacity));
    *node = (struct tree_node){.capacity = capacity};
    memset(node->fences, 0xff, capacity * sizeof *node->fences);
    tree->bytes += bulk_footprint(node_size(capacity));
    return node;
}

static void node_free(struct tree *tree, struct tree_node *node)
{
    tree->bytes -= bulk_footprint(node_size(node->capacity));
    bulk_free(node, node_size(node->capacity));
}

/* Moves the entries of `from`, starting at `first`, to the end of `to`. */
static void node_transfer(struct tree_node *to, struct tree_node *from, unsigned first)
{
    unsigned count = from->count - first;
    memcpy(to->fences + to->count, from->fences + first, count * sizeof(uint64_t));
    memcpy(children(to) + to->count, children(from) + first, count * sizeof(void *));
    memset(from->fences + first, 0xff, count * sizeof(uint64_t));
    to->count += count;
    from->count = first;
}

static void node_insert(struct tree_node *node, unsigned index, uint64_t fence, void *child)
{
    unsigned after = node->count++ - index;
    memmove(node->fences + index + 1, node->fences + index, after * sizeof(uint64_t));
    memmove(children(node) + index + 1, children(node) + index, after * sizeof(void *));
    node->fences[index] = fence;
    children(node)[index] = child;
}

static void node_remove(struct tree_node *node, unsigned index)
{
    unsigned after = --node->count - index;
    memmove(node->fences + index, node->fences + index + 1, after * sizeof(uint64_t));
    memmove(children(node) + index, children(node) + index + 1, after * sizeof(void *));
    node->fences[node->count] = UINT64_MAX;
}

/* Halves the fences that are left. Which half it is cannot be predicted, so this must not be a branch. */
static ALWAYS_INLINE const uint64_t *search_step(const uint64_t *fence, size_t left, uint64_t id)
{
    return EITHER_WAY(fence[left / 2] <= id) ? fence + left / 2 : fence;
}

/* The last fence that is not above the id. */
static ALWAYS_INLINE const uint64_t *search_among(const uint64_t *fence, size_t capacity, uint64_t id)
{
    UNROLL for (size_t left = capacity; left > 1; left -= left / 2) fence = search_step(fence, left, id);
    return fence;
}

static ALWAYS_INLINE void **last_child(const struct tree_node *node)
{
    return &children(node)[node->count - 1];
}

/* New ids are mostly the highest, and a branch that is predicted is quicker than a search. */
static ALWAYS_INLINE bool is_in_last_child(const struct tree_node *node, uint64_t id)
{
    return node->fences[node->count - 1] <= id;
}

static ALWAYS_INLINE void **node_child(const struct tree_node *node, uint64_t id)
{
    if (UNLIKELY(id == UINT64_MAX))
        return last_child(node);
    if (node->capacity == FANOUT)
        return (void **)(search_among(node->fences, FANOUT, id) + FANOUT);
    return (void **)(search_among(node->fences, node->capacity, id) + node->capacity);
}

NEVER_INLINE struct block **tree_slot(const struct tree *tree, uint64_t id)
{
    if (!tree->root)
        return NULL;
    void *const *slot = (void *const *)&tree->root;
    unsigned level = tree->height;
    for (; level > 0 && is_in_last_child(*slot, id); level--)
        slot = last_child(*slot);
    for (; level > 0; level--)
        slot = node_child(*slot, id);
    return (struct block **)slot;
}

static ALWAYS_INLINE const uint64_t *next_fences(const struct tree_probe *probe)
{
    return (*(const struct tree_node **)probe->slot)->fences;
}

/* Leaves are level 1. A root is always small. */
static ALWAYS_INLINE bool is_uncached(const struct tree *tree, unsigned level)
{
    return level < tree->height && tree->bytes >> MIN(6 * (level - 1), 63) > CACHED_BYTES;
}

/* A search would miss the cache four times, one after another. This brings in the same lines in two rounds,
 * in each of which the misses of all the probes overlap. */
static ALWAYS_INLINE void fetch_nodes(const struct tree_probe probes[], size_t count, unsigned level)
{
    for (const struct tree_probe *probe = probes; probe < probes + count; probe++) {
        if (!is_uncached(probe->tree, level))
            continue;
        UNROLL for (size_t at = QUARTER; at < FANOUT; at += QUARTER) cache_fetch(next_fences(probe) + at);
    }
    for (const struct tree_probe *probe = probes; probe < probes + count; probe++) {
        if (!is_uncached(probe->tree, level))
            continue;
        const uint64_t *fences = next_fences(probe);
        size_t quarter = 0;
        UNROLL for (size_t at = QUARTER; at < FANOUT; at += QUARTER) quarter += fences[at] <= probe->id;
        cache_fetch(fences + quarter * QUARTER);
        cache_fetch(fences + quarter * QUARTER + QUARTER / 2);
    }
}

/* A search is a chain of loads, each waiting for the last. Several in step keep the processor busy. */
static ALWAYS_INLINE void search_together(struct tree_probe probes[PROBES_TOGETHER], size_t capacity)
{
    const uint64_t *fences[PROBES_TOGETHER];
    UNROLL for (size_t i = 0; i < PROBES_TOGETHER; i++) fences[i] = next_fences(&probes[i]);
    UNROLL for (size_t left = capacity; left > 1; left -= left / 2)
    {
        UNROLL for (size_t i = 0; i < PROBES_TOGETHER; i++) fences[i] =
            search_step(fences[i], left, probes[i].id);
    }
    UNROLL for (size_t i = 0; i < PROBES_TOGETHER; i++)
    {
        probes[i].slot = (struct block **)(fences[i] + capacity);
        cache_fetch(probes[i].slot);
    }
}

/* All are in one tree, none is for the highest id, and their number is a multiple of PROBES_TOGETHER. */
static void probe_together(struct tree_probe probes[], size_t count)
{
    const struct tree *tree = probes->tree;
    for (size_t i = 0; i < count; i += PROBES_TOGETHER)
        search_together(probes + i, tree->root->capacity);
    for (unsigned level = tree->height - 1; level > 0; level--) {
        if (is_uncached(tree, level))
            fetch_nodes(probes, count, level);
        for (size_t i = 0; i < count; i += PROBES_TOGETHER)
            search_together(probes + i, FANOUT);
    }
}

void tree_probe(struct tree_probe probes[], size_t count)
{
    size_t together = 0;
    unsigned height = 0;
    for (size_t i = 0; i < count; i++) {
        probes[i].slot = (struct block **)&probes[i].tree->root;
        together += together == i && probes[i].tree == probes->tree && probes[i].id != UINT64_MAX;
    }
    together -= together % PROBES_TOGETHER;
    if (together > 0)
        probe_together(probes, together);

    for (size_t i = together; i < count; i++)
        height = MAX(height, probes[i].tree->height);
    for (unsigned level = height; level > 0; level--) {
        fetch_nodes(probes + together, count - together, level);
        for (struct tree_probe *probe = probes + together; probe < probes + count; probe++) {
            if (probe->tree->height >= level)
                cache_fetch(probe->slot = (struct block **)node_child(*(void **)probe->slot, probe->id));
        }
    }
}

const struct block *tree_approach(const struct tree *tree, uint64_t id, struct tree_approach *approach)
{
    const void *next = approach->node ? *node_child(approach->node, id) : tree->root;
    approach->level = approach->node ? approach->level - 1 : tree->height;
    if (approach->level == 0)
        return next;
    approach->node = next;
    cache_fetch_range(next, MIN(tree->bytes, node_size(FANOUT)));
    return NULL;
}

static struct block **slot_of(const struct tree_path *path)
{
    return (struct block **)&children(path->nodes[0])[path->indexes[0]];
}

struct block **tree_descend(const struct tree *tree, uint64_t id, struct tree_path *path)
{
    struct tree_node *node = tree->root;
    bool is_last = true;
    for (unsigned level = tree->height - 1;; level--) {
        is_last = is_last && is_in_last_child(node, id);
        path->nodes[level] = node;
        path->indexes[level] = is_last ? node->count - 1 : (unsigned)(node_child(node, id) - children(node));
        if (level == 0)
            return slot_of(path);
        node = children(node)[path->indexes[level]];
    }
}

struct block **tree_step(const struct tree *tree, struct tree_path *path, bool forward)
{
    unsigned level = 0;
    while (path->indexes[level] == (forward ? path->nodes[level]->count - 1 : 0)) {
        if (++level == tree->height)
            return NULL;
    }
    path->indexes[level] += forward ? 1 : -1;
    for (; level > 0; level--) {
        struct tree_node *child = children(path->nodes[level])[path->indexes[level]];
        path->nodes[level - 1] = child;
        path->indexes[level - 1] = forward ? 0 : child->count - 1;
    }
    return slot_of(path);
}

size_t tree_cross_leaf(struct tree_path *path)
{
    size_t count = path->nodes[0]->count - path->indexes[0];
    path->indexes[0] = path->nodes[0]->count - 1;
    return count;
}

/* NULL for the first block, which has none. */
static uint64_t *fence_of(const struct tree *tree, const struct tree_path *path)
{
    for (unsigned level = 0; level < tree->height; level++) {
        ASSERT(path->nodes[level]);
        if (path->indexes[level] > 0)
            return &path->nodes[level]->fences[path->indexes[level]];
    }
    return NULL;
}

uint64_t tree_fence(const struct tree *tree, const struct tree_path *path)
{
    const uint64_t *fence = fence_of(tree, path);
    return fence ? *fence : 0;
}

void tree_set_fence(struct tree *tree, const struct tree_path *path, uint64_t fence)
{
    uint64_t *place = fence_of(tree, path);
    ASSERT(place);
    *place = fence;
    tree->version++;
}

static void add_level(struct tree *tree, void *only_child)
{
    ASSERT(tree->height < TREE_MAX_HEIGHT);
    tree->root = node_create(tree, ROOT_STEP);
    tree->height++;
    node_insert(tree->root, 0, 0, only_child);
}

void tree_insert(struct tree *tree, uint64_t fence, struct block *block)
{
    tree->version++;
    if (!tree->root) {
        add_level(tree, block);
        return;
    }

    struct tree_path path;
    tree_descend(tree, fence, &path);
    void *child = block;
    for (unsigned level = 0;; level++) {
        struct tree_node *node = path.nodes[level];
        unsigned index = path.indexes[level] + 1;
        if (node->count == node->capacity && node->capacity < FANOUT) {
            tree->root = node_create(tree, node->capacity + ROOT_STEP);
            node_transfer(tree->root, node, 0);
            node_free(tree, node);
            node = tree->root;
        }
        if (node->count < node->capacity) {
            node_insert(node, index, fence, child);
            return;
        }

        /* Ids mostly ascend, so a node that overflows at its end is left full. */
        unsigned kept = index == FANOUT ? FANOUT : FANOUT / 2;
        struct tree_node *sibling = node_create(tree, FANOUT);
        node_transfer(sibling, node, kept);
        if (index < kept)
            node_insert(node, index, fence, child);
        else
            node_insert(sibling, index - kept, fence, child);
        fence = sibling->fences[0];
        child = sibling;
        if (level + 1 == tree->height) {
            add_level(tree, node);
            path.nodes[level + 1] = tree->root;
            path.indexes[level + 1] = 0;
        }
    }
}

/* Moves the entries of a parent's child into the one before, if the two are sparse. */
static bool merge_into_previous(struct tree_node *parent, unsigned index)
{
    if (index == 0 || index >= parent->count)
        return false;
    struct tree_node *left = children(parent)[index - 1], *right = children(parent)[index];
    if (left->count + right->count > FANOUT * 3 / 4)
        return false;
    right->fences[0] = parent->fences[index];
    node_transfer(left, right, 0);
    return true;
}

void tree_remove(struct tree *tree, struct tree_path *path)
{
    tree->version++;
    /* Left alone, the ids of a node's first block would pass to the next. */
    struct tree_path next = *path;
    uint64_t *fence = fence_of(tree, path);
    if (fence && tree_step(tree, &next, true))
        *fence = tree_fence(tree, &next);

    unsigned index = path->indexes[0];
    for (unsigned level = 0;; level++) {
        node_remove(path->nodes[level], index);
        if (level + 1 == tree->height)
            break;
        struct tree_node *parent = path->nodes[level + 1];
        index = path->indexes[level + 1];
        if (path->nodes[level]->count > 0 && !merge_into_previous(parent, index) &&
            !merge_into_previous(parent, ++index))
            break;
        node_free(tree, children(parent)[index]);
    }

    while (tree->root && tree->root->count <= (tree->height > 1)) {
        struct tree_node *root = tree->root;
        tree->root = root->count ? children(root)[0] : NULL;
        tree->height = root->count ? tree->height - 1 : 0;
        node_free(tree, root);
    }
}

struct block **tree_random(const struct tree *tree, uint64_t *random_state)
{
    /* Drawing among the places that a node could have, and starting over at an unused one, is fair. */
    for (unsigned attempt = 0;; attempt++) {
        void **slot = &children(tree->root)[random_below(random_state, tree->root->count)];
        for (unsigned level = tree->height - 1; level > 0 && slot; level--) {
            const struct tree_node *node = *slot;
            uint64_t index = random_below(random_state, attempt < 64 ? FANOUT : node->count);
            slot = index < node->count ? &children(node)[index] : NULL;
        }
        if (slot)
            return (struct block **)slot;
    }
}

void tree_compact(struct tree *tree, struct tree_path *path)
{
    void **owner = (void **)&tree->root;
    for (unsigned level = tree->height; level-- > 0;) {
        struct tree_node *node = path->nodes[level];
        *owner = path->nodes[level] = bulk_compact(node, node_size(node->capacity));
        owner = &children(path->nodes[level])[path->indexes[level]];
    }
    tree->version++;
}
