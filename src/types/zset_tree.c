#include "types/zset_tree.h"

#include "base/cache.h"
#include "base/memory.h"

enum {
    FANOUT = 32,
    /* An insertion moves most of its page, so one of text splits before it has all its rows. */
    SPLIT_SIZE = 2048,
};

struct ztree_node {
    size_t width;
    struct ztree_branch branches[];
};

static size_t node_size(size_t width)
{
    return sizeof(struct ztree_node) + width * sizeof(struct ztree_branch);
}

static struct ztree_branch branch_to_node(struct ztree_node *node)
{
    struct ztree_branch branch = {node->branches[0].order, 0, {.node = node}};
    for (size_t i = 0; i < node->width; i++)
        branch.count += node->branches[i].count;
    return branch;
}

static struct ztree_node *node_create(const struct ztree_branch branches[], size_t width)
{
    struct ztree_node *node = bulk_allocate(node_size(width));
    node->width = width;
    memcpy(node->branches, branches, width * sizeof *branches);
    return node;
}

static void node_free(struct ztree_node *node)
{
    bulk_free(node, node_size(node->width));
}

/* Replaces `removed` branches of the parent's node, from `index` on, by `count` others. */
static void node_splice(struct ztree_branch *parent, size_t index, size_t removed,
                        const struct ztree_branch added[], size_t count)
{
    struct ztree_node *old = parent->node;
    struct ztree_branch branches[FANOUT];
    size_t after = old->width - index - removed;
    memcpy(branches, old->branches, index * sizeof *branches);
    for (size_t i = 0; i < count; i++)
        branches[index + i] = added[i];
    memcpy(branches + index + count, old->branches + index + removed, after * sizeof *branches);
    parent->node = node_create(branches, index + count + after);
    node_free(old);
}

void ztree_builder_start(struct ztree_builder *builder)
{
    memset(builder, 0, offsetof(struct ztree_builder, rows));
}

static void finish_page(struct ztree_builder *builder)
{
    VECTOR_PUSH(&builder->pages, ztree_of_page(page_create(builder->rows, builder->count)).root);
    builder->size = builder->count = 0;
}

void ztree_builder_add(struct ztree_builder *builder, const struct page_row *row)
{
    /* With its tag, its end and its score. */
    size_t size = 12 + (row->shared ? sizeof(uintptr_t) : row->member.data ? row->member.length : 0);
    if (builder->count == PAGE_ROWS || builder->size + size > SPLIT_SIZE)
        finish_page(builder);
    builder->rows[builder->count++] = *row;
    builder->size += size;
}

struct ztree ztree_builder_finish(struct ztree_builder *builder)
{
    finish_page(builder);
    struct ztree_branch *branches = builder->pages.items;
    struct ztree tree = {0};
    for (size_t count = builder->pages.count, nodes; count > 1; count = nodes, tree.height++) {
        nodes = (count + FANOUT - 1) / FANOUT;
        for (size_t i = 0; i < nodes; i++) {
            size_t first = count * i / nodes;
            branches[i] = branch_to_node(node_create(branches + first, count * (i + 1) / nodes - first));
        }
    }
    tree.root = branches[0];
    VECTOR_FREE(&builder->pages);
    return tree;
}

static const struct page *first_page(const struct ztree_branch *branch, unsigned level)
{
    for (; level > 0; level--)
        branch = branch->node->branches;
    return branch->page;
}

/* The last branch that starts at or before the probe, or else the first. `level` is the branches'. */
static size_t node_seek(const struct ztree_node *node, unsigned level, const struct page_probe *probe)
{
    size_t low = 0, high = node->width - 1;
    if (!probe->ignores_scores) {
        high = 0;
        for (size_t i = 1; i < node->width; i++) {
            low += node->branches[i].order < probe->order;
            high += node->branches[i].order <= probe->order;
        }
    }
    while (probe->member && low < high) {
        size_t middle = (low + high + 1) / 2;
        if (page_compare(first_page(&node->branches[middle], level), 0, probe) <= 0)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

void ztree_seek(const struct ztree *tree, const struct page_probe *probe, struct ztree_place *place)
{
    struct ztree_branch *branch = (struct ztree_branch *)&tree->root;
    uint64_t rank = 0;
    for (unsigned level = tree->height; level > 0; level--) {
        place->branches[level] = branch;
        size_t index = node_seek(branch->node, level - 1, probe);
        for (branch = branch->node->branches; index > 0; index--)
            rank += branch++->count;
    }
    /* About as far as the codes reach, so that the search does not wait for one line after another. */
    page_prefetch(branch->page, sizeof(struct page) + 8 * branch->count);
    place->branches[0] = branch;
    place->row = page_seek(branch->page, probe);
    place->rank = rank + place->row;
}

static struct ztree_branch *branch_at(struct ztree_node *node, uint64_t *rank)
{
    struct ztree_branch *branch = node->branches;
    while (*rank >= branch->count)
        *rank -= branch++->count;
    return branch;
}

void ztree_seek_rank(const struct ztree *tree, uint64_t rank, struct ztree_place *place)
{
    place->rank = rank;
    place->branches[tree->height] = (struct ztree_branch *)&tree->root;
    for (unsigned level = tree->height; level > 0; level--)
        place->branches[level - 1] = branch_at(place->branches[level]->node, &rank);
    place->row = (unsigned)rank;
}

static void prefetch_tags(const struct ztree_node *node, size_t index)
{
    if (index < node->width)
        page_prefetch(node->branches[index].page,
                      sizeof(struct page) + sizeof(uint16_t) * node->branches[index].count);
}

void ztree_prefetch_root(const struct ztree *tree)
{
    size_t width = MIN(tree->root.count / (PAGE_ROWS / 2) + 1, FANOUT);
    cache_fetch_range(tree->root.node, node_size(width));
}

void ztree_prefetch_pages(const struct ztree *tree, bool by_member)
{
    if (tree->height != 1)
        return;
    const struct ztree_branch *branches = tree->root.node->branches;
    for (size_t i = 0; i < (by_member ? tree->root.node->width : 1); i++)
        cache_fetch_range(branches[i].page,
                          sizeof(struct page) + sizeof(uint16_t) * branches[i].count + (by_member ? 0 : 128));
}

/* Adds the members that it passes to the place's rank. */
static bool search_under(struct ztree_branch *branch, unsigned level, struct zset_member member, uint16_t tag,
                         struct ztree_place *place)
{
    enum {
        PAGES_AHEAD = 8
    };

    place->branches[level] = branch;
    if (level == 0) {
        bool found = page_search(branch->page, member, tag, &place->row);
        place->rank += found ? place->row : branch->count;
        return found;
    }
    struct ztree_node *node = branch->node;
    for (size_t i = 0; level == 1 && i < PAGES_AHEAD; i++)
        prefetch_tags(node, i);
    for (size_t i = 0; i < node->width; i++) {
        if (level == 1)
            prefetch_tags(node, i + PAGES_AHEAD);
        if (search_under(&node->branches[i], level - 1, member, tag, place))
            return true;
    }
    return false;
}

bool ztree_search(const struct ztree *tree, struct zset_member member, uint16_t tag,
                  struct ztree_place *place)
{
    place->rank = 0;
    return search_under((struct ztree_branch *)&tree->root, tree->height, member, tag, place);
}

static bool is_full(const struct ztree_branch *branch, unsigned level)
{
    if (level > 0)
        return branch->node->width == FANOUT;
    return branch->count == PAGE_ROWS || branch->page->size >= SPLIT_SIZE;
}

static void discard(const struct ztree_branch *branch, unsigned level)
{
    if (level > 0)
        node_free(branch->node);
    else
        page_free(branch->page);
}

/* Halves a child, at `level`, of a parent that is not full. */
static void split(struct ztree_branch *parent, const struct ztree_branch *child, unsigned level)
{
    struct ztree_branch halves[2];
    size_t total = level > 0 ? child->node->width : child->count;
    for (size_t i = 0; i < 2; i++) {
        size_t first = i * (total / 2), count = (total + i) / 2;
        halves[i] = level > 0 ? branch_to_node(node_create(child->node->branches + first, count))
                              : ztree_of_page(page_copy(child->page, NULL, first, count)).root;
    }
    discard(child, level);
    node_splice(parent, (size_t)(child - parent->node->branches), 1, halves, 2);
}

/* One step towards room in the place's page: splits it, or else the full node that is in the way. */
static NEVER_INLINE void make_room(struct ztree *tree, const struct ztree_place *place)
{
    unsigned level = 0;
    while (level < tree->height && is_full(place->branches[level + 1], level + 1))
        level++;
    if (level < tree->height) {
        split(place->branches[level + 1], place->branches[level], level);
        return;
    }
    ASSERT(tree->height < ZTREE_MAX_HEIGHT);
    tree->root.node = node_create(&tree->root, 1);
    tree->height++;
}

/* Brings the branches to the place's page, which now is `page`, up to date. */
static void update_path(const struct ztree *tree, const struct ztree_place *place, struct page *page)
{
    uint64_t change = page->rows - place->branches[0]->count;
    *place->branches[0] = ztree_of_page(page).root;
    for (unsigned level = 1; level <= tree->height; level++) {
        place->branches[level]->count += change;
        place->branches[level]->order = place->branches[level]->node->branches[0].order;
    }
}

void ztree_insert(struct ztree *tree, const struct page_row *added)
{
    struct page_probe probe = {added->order, &added->member};
    struct ztree_place place;
    for (ztree_seek(tree, &probe, &place); is_full(place.branches[0], 0); ztree_seek(tree, &probe, &place))
        make_room(tree, &place);
    struct page_owner owner = {ztree_page(&place)};
    page_insert(&owner, place.row, added);
    update_path(tree, &place, owner.page);
}

/* How full a child is, in 128ths. */
static size_t fullness(const struct ztree_branch *branch, unsigned level)
{
    if (level > 0)
        return branch->node->width * PAGE_ROWS / FANOUT;
    return MAX(branch->count, (size_t)branch->page->size * PAGE_ROWS / SPLIT_SIZE);
}

/* Joins two children, from `index` on, if that leaves room, so that they do not split again at once. */
static bool merge(struct ztree_branch *parent, size_t index, unsigned level)
{
    struct ztree_branch *pair = &parent->node->branches[index], joined = pair[0];
    if (fullness(&pair[0], level) + fullness(&pair[1], level) > PAGE_ROWS * 3 / 4)
        return false;
    joined.count += pair[1].count;
    if (level > 0) {
        node_splice(&joined, joined.node->width, 0, pair[1].node->branches, pair[1].node->width);
    } else {
        joined.page = page_copy(pair[0].page, pair[1].page, 0, (unsigned)joined.count);
        discard(&pair[0], level);
    }
    discard(&pair[1], level);
    node_splice(parent, index, 2, &joined, 1);
    return true;
}

/* Drops a child that has become empty, or merges one that is sparse. */
static void tidy(struct ztree_branch *parent, const struct ztree_branch *child, unsigned level)
{
    size_t index = (size_t)(child - parent->node->branches);
    if (child->count == 0) {
        discard(child, level);
        node_splice(parent, index, 1, NULL, 0);
    } else if (fullness(child, level) <= PAGE_ROWS / 4) {
        if (!(index > 0 && merge(parent, index - 1, level)) && index + 1 < parent->node->width)
            merge(parent, index, level);
    }
    if (parent->count > 0)
        parent->order = parent->node->branches[0].order;
}

void ztree_remove(struct ztree *tree, const struct ztree_place *place, unsigned count)
{
    struct page_owner owner = {ztree_page(place)};
    page_remove(&owner, place->row, count);
    update_path(tree, place, owner.page);
    for (unsigned level = 0; level < tree->height; level++)
        tidy(place->branches[level + 1], place->branches[level], level);
    for (; tree->height > 0 && tree->root.node->width == 1; tree->height--) {
        struct ztree_node *root = tree->root.node;
        tree->root = root->branches[0];
        node_free(root);
    }
}

void ztree_rescore(struct ztree *tree, const struct ztree_place *place, const struct page_row *row)
{
    struct page *page = ztree_page(place);
    bool stays_in_page = (place->rank == place->row || row->order > page_order(page, 0)) &&
                         (place->rank - place->row + page->rows == tree->root.count ||
                          row->order < page_order(page, page->rows - 1U));
    if (stays_in_page && page_rescore(page, place->row, &(struct page_probe){row->order, &row->member})) {
        update_path(tree, place, page);
        return;
    }
    ztree_remove(tree, place, 1);
    ztree_insert(tree, row);
}

static size_t memory_under(const struct ztree_branch *branch, unsigned level)
{
    if (level == 0)
        return bulk_footprint(branch->page->size);
    const struct ztree_node *node = branch->node;
    size_t bytes = bulk_footprint(node_size(node->width));
    if (level > 1) {
        const struct ztree_branch *sample = &node->branches[node->width / 2];
        return bytes + memory_under(sample, level - 1) * branch->count / sample->count;
    }
    for (size_t i = 0; i < node->width; i++)
        bytes += memory_under(&node->branches[i], 0);
    return bytes;
}

size_t ztree_memory(const struct ztree *tree)
{
    return memory_under(&tree->root, tree->height);
}

void ztree_compact(struct ztree *tree, struct cursor *cursor)
{
    cursor->done = cursor->position >= tree->root.count;
    if (cursor->done)
        return;
    struct ztree_branch *branch = &tree->root, *pages = branch;
    size_t width = 1;
    uint64_t rank = cursor->position;
    for (unsigned level = tree->height; level > 0; level--) {
        branch->node = bulk_compact(branch->node, node_size(branch->node->width));
        pages = branch->node->branches;
        width = branch->node->width;
        if (level > 1)
            branch = branch_at(branch->node, &rank);
    }
    for (size_t i = 0; i < width; i++)
        pages[i].page = bulk_compact(pages[i].page, pages[i].page->size);
    cursor->position += branch->count - rank;
}

/* Frees the last node of pages under a branch. Returns whether the branch is still there. */
static bool free_last(struct ztree_branch *branch, unsigned level)
{
    if (level == 1) {
        for (size_t i = 0; i < branch->node->width; i++)
            page_free(branch->node->branches[i].page);
    } else if (level > 1) {
        size_t last = branch->node->width - 1;
        if (free_last(&branch->node->branches[last], level - 1))
            return true;
        node_splice(branch, last, 1, NULL, 0);
        if (last > 0)
            return true;
    }
    discard(branch, level);
    return false;
}

bool ztree_free_some(struct ztree *tree)
{
    return free_last(&tree->root, tree->height);
}
