#include "types/list_tree.h"

#include "base/memory.h"

enum {
    MAX_CHILDREN = 64,
    /* A level is added only after some 32 times as many insertions as the one before took. */
    MAX_LEVELS = 16,
    /* Neighbours are joined only if that leaves room, or the next insertion would part them again. */
    JOINED_MAX_MEMBERS = PACK_MAX_MEMBERS * 3 / 4,
    JOINED_MAX_BYTES = PACK_MAX_BYTES * 3 / 4,
};

/* A piece counts its owners in its word. */

static void release_piece(struct entry *piece)
{
    if (pack_word(piece) > 1)
        pack_set_word(piece, pack_word(piece) - 1);
    else
        entry_free(piece);
}

static ALWAYS_INLINE struct entry *own_piece(struct entry *piece)
{
    if (LIKELY(pack_word(piece) == 1))
        return piece;
    struct entry *copy = entry_create(entry_key(piece), TYPE_NONE, entry_value(piece), DEADLINE_NONE);
    pack_set_word(copy, 1);
    pack_set_word(piece, pack_word(piece) - 1);
    return copy;
}

static size_t node_size(size_t count)
{
    return sizeof(struct list_node) + count * sizeof(struct list_child);
}

static struct list_node *node_create(unsigned height, const struct list_child children[], size_t count)
{
    struct list_node *node = bulk_allocate(node_size(count));
    node->owners = 1;
    node->count = (uint16_t)count;
    node->height = (uint16_t)height;
    node->length = node->revision = 0;
    for (size_t i = 0; i < count; i++) {
        node->children[i] = children[i];
        node->length += children[i].length;
    }
    return node;
}

static struct list_node *node_resize(struct list_node *node, size_t count)
{
    node = bulk_resize(node, node_size(node->count), node_size(count));
    node->count = (uint16_t)count;
    return node;
}

static void release_node(struct list_node *node);

static void release_child(const struct list_node *node, size_t place)
{
    if (node->height > 0)
        release_node(node->children[place].item);
    else
        release_piece(node->children[place].item);
}

static void release_node(struct list_node *node)
{
    if (--node->owners > 0)
        return;
    for (size_t i = 0; i < node->count; i++)
        release_child(node, i);
    bulk_free(node, node_size(node->count));
}

static NEVER_INLINE struct list_node *unshare(struct list_node *node)
{
    struct list_node *copy = node_create(node->height, node->children, node->count);
    copy->revision = node->revision;
    node->owners--;
    for (size_t i = 0; i < node->count; i++) {
        void *item = node->children[i].item;
        if (node->height > 0)
            list_tree_share(item);
        else
            pack_set_word(item, pack_word(item) + 1);
    }
    return copy;
}

static ALWAYS_INLINE struct list_node *own_node(struct list_node *node)
{
    return LIKELY(node->owners == 1) ? node : unshare(node);
}

struct list_node *list_tree_create(void)
{
    return node_create(0, NULL, 0);
}

void list_tree_share(struct list_node *root)
{
    root->owners++;
}

void list_tree_set_revision(struct list_node **root, uint64_t revision)
{
    *root = own_node(*root);
    (*root)->revision = revision;
}

/* The child that holds a member, sought from the nearer end; the last, for the index after all of them. Turns
 * `index` into one within that child. */
static ALWAYS_INLINE size_t find_child(const struct list_node *node, uint64_t *index)
{
    ASSERT(node->count > 0);
    size_t place = 0;
    uint64_t start = 0;
    if (*index < node->length / 2) {
        while (start + node->children[place].length <= *index)
            start += node->children[place++].length;
    } else {
        place = node->count - 1U;
        for (start = node->length - node->children[place].length; start > *index;)
            start -= node->children[--place].length;
    }
    *index -= start;
    return place;
}

const struct entry *list_tree_find(const struct list_node *root, uint64_t *index)
{
    for (const struct list_node *node = root;;) {
        const void *item = node->children[find_child(node, index)].item;
        if (node->height == 0)
            return item;
        node = item;
    }
}

/* Returns the node's second half if it had to be split, else NULL. */
static struct list_node *add_below(struct list_node **holder, uint64_t index, struct entry *piece)
{
    struct list_node *node = *holder = own_node(*holder);
    size_t place = node->count > 0 ? find_child(node, &index) : 0;
    struct list_child added = {piece, pack_count(piece)};
    node->length += added.length;
    if (node->height > 0) {
        struct list_node *child = node->children[place].item, *half = add_below(&child, index, piece);
        node->children[place++] = (struct list_child){child, child->length};
        if (!half)
            return NULL;
        added = (struct list_child){half, half->length};
    } else {
        place += index > 0;
    }

    node = *holder = node_resize(node, node->count + 1U);
    memmove(&node->children[place + 1], &node->children[place], (node->count - place - 1) * sizeof added);
    node->children[place] = added;
    if (node->count <= MAX_CHILDREN)
        return NULL;
    size_t kept = node->count / 2U;
    struct list_node *half = node_create(node->height, node->children + kept, node->count - kept);
    node->length -= half->length;
    *holder = node_resize(node, kept);
    return half;
}

void list_tree_add_piece(struct list_node **root, uint64_t index, struct entry *piece)
{
    pack_set_word(piece, 1);
    struct list_node *second = add_below(root, index, piece), *first = *root;
    if (!second)
        return;
    ASSERT(first->height + 1 < MAX_LEVELS);
    *root = node_create(first->height + 1U,
                        (struct list_child[]){{first, first->length}, {second, second->length}}, 2);
    (*root)->revision = first->revision;
}

/* Takes some of a node's members, but not all unless it is the root. */
static struct list_node *remove_below(struct list_node *node, uint64_t first, uint64_t count)
{
    node = own_node(node);
    size_t place = find_child(node, &first), kept = place;
    node->length -= count;
    for (; count > 0; place++, first = 0) {
        struct list_child child = node->children[place];
        uint64_t taken = MIN(count, child.length - first);
        count -= taken;
        if (taken == child.length) {
            release_child(node, place);
        } else if (node->height > 0) {
            node->children[kept++] =
                (struct list_child){remove_below(child.item, first, taken), child.length - taken};
        } else {
            struct entry *piece = own_piece(child.item);
            pack_remove(&piece, first, taken);
            node->children[kept++] = (struct list_child){piece, child.length - taken};
        }
    }
    if (kept == place)
        return node;
    memmove(&node->children[kept], &node->children[place], (node->count - place) * sizeof *node->children);
    return node_resize(node, node->count - (place - kept));
}

static void cut(struct list_node **root, uint64_t first, uint64_t count)
{
    struct list_node *node = remove_below(*root, first, count);
    while (node->height > 0 && node->count == 1) {
        struct list_node *child = node->children[0].item;
        list_tree_set_revision(&child, node->revision);
        bulk_free(node, node_size(1));
        node = child;
    }
    if (node->count == 0)
        node->height = 0;
    *root = node;
}

/* Makes one piece of the two that meet at `index`, if they are small. */
static void join_at(struct list_node **root, uint64_t index)
{
    if (index == 0 || index == (*root)->length)
        return;
    const struct entry *left = list_tree_find(*root, &(uint64_t){index - 1});
    const struct entry *right = list_tree_find(*root, &(uint64_t){index});
    size_t count = pack_count(left) + pack_count(right);
    if (count > JOINED_MAX_MEMBERS || entry_size(left) + entry_size(right) > JOINED_MAX_BYTES)
        return;

    struct scalar members[JOINED_MAX_MEMBERS];
    pack_read(left, 0, pack_count(left), members);
    pack_read(right, 0, pack_count(right), members + pack_count(left));
    struct entry *joined = pack_create(members, count);
    if (joined) {
        uint64_t start = index - pack_count(left);
        cut(root, start, count);
        list_tree_add_piece(root, start, joined);
    }
}

void list_tree_remove(struct list_node **root, uint64_t first, uint64_t count)
{
    cut(root, first, count);
    /* Each end may have a thin piece, but the middle must not fill with them. */
    if (first == 0 || first == (*root)->length)
        return;
    uint64_t offset = first;
    size_t piece_count = pack_count(list_tree_find(*root, &offset));
    join_at(root, first - offset + piece_count);
    join_at(root, first - offset);
}

/* Puts a member into the piece that holds the one at `index`, before or after that, if there is room. */
static ALWAYS_INLINE bool insert_beside(struct list_node **root, uint64_t index, bool after,
                                        struct scalar member)
{
    struct {
        struct list_node *node;
        struct list_child *child;
    } path[MAX_LEVELS];
    size_t levels = 0;
    struct list_child *child;
    for (struct list_node *node = *root = own_node(*root);; node = child->item = own_node(child->item)) {
        child = &node->children[find_child(node, &index)];
        path[levels].node = node;
        path[levels++].child = child;
        if (node->height == 0)
            break;
    }
    if (child->length == PACK_MAX_MEMBERS || pack_is_lone(child->item))
        return false;

    struct entry *piece = own_piece(child->item);
    bool inserted = pack_insert(&piece, index + after, member);
    child->item = piece;
    for (size_t i = 0; inserted && i < levels; i++) {
        path[i].node->length++;
        path[i].child->length++;
    }
    return inserted;
}

/* Halves the piece that `index` is inside. False if it is between pieces. */
static bool split_around(struct list_node **root, uint64_t index)
{
    uint64_t offset = index;
    const struct entry *piece = list_tree_find(*root, &offset);
    if (offset == 0)
        return false;
    size_t kept = pack_count(piece) / 2, moved = pack_count(piece) - kept;
    struct scalar members[PACK_MAX_MEMBERS];
    pack_read(piece, kept, moved, members);
    struct entry *half = pack_create(members, moved);
    cut(root, index - offset + kept, moved);
    list_tree_add_piece(root, index - offset + kept, half);
    return true;
}

void list_tree_insert(struct list_node **root, uint64_t index, struct scalar member)
{
    bool has_next = index < (*root)->length;
    do {
        if ((has_next && insert_beside(root, index, false, member)) ||
            (index > 0 && insert_beside(root, index - 1, true, member)))
            return;
    } while (has_next && split_around(root, index));
    list_tree_add_piece(root, index, pack_create(&member, 1));
}

/* Moves the cursor past what was done: a node of pieces, or any node that is shared. */
static struct list_node *compact_below(struct list_node *node, uint64_t index, struct cursor *cursor)
{
    if (node->owners > 1 || node->height == 0)
        cursor->position += node->length - index;
    if (node->owners > 1)
        return node;
    if (node->height > 0) {
        struct list_child *child = &node->children[find_child(node, &index)];
        child->item = compact_below(child->item, index, cursor);
    }
    for (size_t i = 0; node->height == 0 && i < node->count; i++) {
        if (pack_word(node->children[i].item) == 1)
            node->children[i].item = entry_compact(node->children[i].item);
    }
    return bulk_compact(node, node_size(node->count));
}

void list_tree_compact(struct list_node **root, struct cursor *cursor)
{
    if (cursor->position < (*root)->length)
        *root = compact_below(*root, cursor->position, cursor);
    cursor->done = cursor->position >= (*root)->length;
}

bool list_tree_free_some(struct list_node **root)
{
    struct list_node *node = *root;
    if (node->owners > 1 || node->height == 0 || node->count == 0) {
        release_node(node);
        return false;
    }
    struct list_node *last = node->children[node->count - 1].item;
    if (list_tree_free_some(&last))
        node->children[node->count - 1].item = last;
    else
        *root = node_resize(node, node->count - 1U);
    return true;
}
