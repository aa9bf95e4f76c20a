/* The tree never merges nodes, since they shrink with their contents, and go once they are empty. */
#include "types/rack.h"

#include "base/memory.h"

enum {
    MAX_CHILDREN = 64,
    MAX_SPARE_BYTES = 512,
    FREED_AT_ONCE = 64,
};

struct child {
    stream_id base; /* the lowest under it */
    union {
        struct sheaf *sheaf;
        struct rack_node *node;
    };
};

struct rack_node {
    uint32_t count;
    uint32_t height; /* 0 if the children are sheaves */
    struct child children[];
};

static size_t node_size(size_t count)
{
    return sizeof(struct rack_node) + count * sizeof(struct child);
}

static struct child node_create(unsigned height, const struct child children[], size_t count)
{
    struct rack_node *node = bulk_allocate(node_size(count));
    *node = (struct rack_node){(uint32_t)count, height};
    memcpy(node->children, children, count * sizeof *children);
    return (struct child){children[0].base, .node = node};
}

static struct rack_node *node_resize(struct rack_node *node, size_t count)
{
    node = bulk_resize(node, node_size(node->count), node_size(count));
    node->count = (uint32_t)count;
    return node;
}

/* The last child whose base is not above `id`, or else the first. */
static ALWAYS_INLINE size_t find_child(const struct rack_node *node, stream_id id)
{
    size_t place = 0;
    if (id <= node->children[0].base)
        return 0;
    for (size_t span = node->count; span > 1; span -= span / 2)
        place += node->children[place + span / 2].base <= id ? span / 2 : 0;
    return place;
}

/* The same among the sheaves of the tree. Lowers `next` to the base of the one that follows. */
static ALWAYS_INLINE struct child *find_sheaf(struct rack_node *node, stream_id id, stream_id *next)
{
    for (;;) {
        size_t place = find_child(node, id);
        if (place + 1 < node->count)
            *next = node->children[place + 1].base;
        if (node->height == 0)
            return &node->children[place];
        node = node->children[place].node;
    }
}

struct sheaf **rack_seek(const struct rack *rack, stream_id id)
{
    if (rack->last && rack->last->base <= id)
        return (struct sheaf **)&rack->last;
    if (!rack->root || id < rack->root->children[0].base)
        return NULL;
    return &find_sheaf(rack->root, id, &(stream_id){0})->sheaf;
}

struct sheaf **rack_from(const struct rack *rack, stream_id id)
{
    if (!rack->last || rack->last->base < id)
        return NULL;
    stream_id next = rack->last->base;
    struct child *found = rack->root ? find_sheaf(rack->root, id, &next) : NULL;
    return found && found->base >= id ? &found->sheaf : rack_seek(rack, next);
}

/* Returns whether the node had to be split, in which case `added` has become its second part. */
static bool add_below(struct child *holder, struct child *added)
{
    struct rack_node *node = holder->node;
    size_t place = find_child(node, added->base);
    holder->base = MIN(holder->base, added->base);
    if (node->height > 0 && !add_below(&node->children[place], added))
        return false;

    place += node->children[place].base < added->base;
    node = holder->node = node_resize(node, node->count + 1U);
    memmove(&node->children[place + 1], &node->children[place], (node->count - place - 1) * sizeof *added);
    node->children[place] = *added;
    if (node->count <= MAX_CHILDREN)
        return false;
    /* What grows at its end is left full. */
    size_t kept = place == MAX_CHILDREN ? MAX_CHILDREN : MAX_CHILDREN / 2;
    *added = node_create(node->height, node->children + kept, node->count - kept);
    holder->node = node_resize(node, kept);
    return true;
}

static void add_to_tree(struct rack *rack, struct sheaf *sheaf)
{
    struct child added = {sheaf->base, .sheaf = sheaf};
    if (!rack->root) {
        rack->root = node_create(0, &added, 1).node;
        return;
    }
    struct child root = {rack->root->children[0].base, .node = rack->root};
    if (add_below(&root, &added))
        root = node_create(root.node->height + 1, (struct child[]){root, added}, 2);
    rack->root = root.node;
}

static size_t sheaf_footprint(const struct sheaf *sheaf)
{
    return bulk_footprint(sizeof *sheaf + sheaf->capacity) + sizeof(struct child);
}

void rack_add(struct rack *rack, stream_id base, struct bytes data)
{
    struct sheaf *sheaf = bulk_allocate(sizeof *sheaf + data.length);
    *sheaf = (struct sheaf){base, (uint32_t)data.length, (uint32_t)data.length};
    bytes_copy(sheaf->data, data);
    rack->count++;
    rack->bytes += sheaf_footprint(sheaf);

    bool is_last = !rack->last || rack->last->base < base;
    if (rack->last)
        add_to_tree(rack, is_last ? rack->last : sheaf);
    if (is_last)
        rack->last = sheaf;
}

/* Takes out what find_sheaf would find. Leaves NULL in place of a node that has become empty. */
static struct sheaf *take_below(struct child *holder, stream_id id)
{
    struct rack_node *node = holder->node;
    size_t place = find_child(node, id);
    struct child *child = &node->children[place];
    struct sheaf *taken = node->height > 0 ? take_below(child, id) : child->sheaf;
    bool child_is_gone = node->height == 0 || !child->node;
    if (child_is_gone && node->count == 1) {
        bulk_free(node, node_size(1));
        holder->node = NULL;
        return taken;
    }
    if (child_is_gone) {
        memmove(child, child + 1, (node->count - place - 1) * sizeof *child);
        node = node_resize(node, node->count - 1U);
    }
    *holder = (struct child){node->children[0].base, .node = node};
    return taken;
}

static struct sheaf *take_from_tree(struct rack *rack, stream_id id)
{
    struct child root = {.node = rack->root};
    struct sheaf *taken = take_below(&root, id);
    while (root.node && root.node->height > 0 && root.node->count == 1) {
        struct rack_node *lone = root.node;
        root = lone->children[0];
        bulk_free(lone, node_size(1));
    }
    rack->root = root.node;
    return taken;
}

void rack_remove(struct rack *rack, struct sheaf *sheaf)
{
    struct sheaf *taken = rack->root ? take_from_tree(rack, sheaf->base) : NULL;
    if (sheaf == rack->last)
        rack->last = taken;
    rack->count--;
    rack->bytes -= sheaf_footprint(sheaf);
    bulk_free(sheaf, sizeof *sheaf + sheaf->capacity);
}

static NEVER_INLINE void set_capacity(struct rack *rack, struct sheaf **slot, size_t capacity)
{
    rack->bytes -= sheaf_footprint(*slot);
    *slot = bulk_resize(*slot, sizeof **slot + (*slot)->capacity, sizeof **slot + capacity);
    (*slot)->capacity = (uint32_t)capacity;
    rack->bytes += sheaf_footprint(*slot);
}

char *rack_splice(struct rack *rack, struct sheaf **slot, size_t offset, size_t removed, size_t added)
{
    size_t old_size = (*slot)->size, size = old_size - removed + added, rest = old_size - offset - removed;
    if (UNLIKELY(size > (*slot)->capacity))
        set_capacity(rack, slot, size + MIN(old_size / 2, MAX_SPARE_BYTES));
    if (rest > 0)
        memmove((*slot)->data + offset + added, (*slot)->data + offset + removed, rest);
    (*slot)->size = (uint32_t)size;
    if (UNLIKELY(size < (*slot)->capacity / 2))
        set_capacity(rack, slot, size);
    return (*slot)->data + offset;
}

void rack_fit(struct rack *rack, struct sheaf **slot)
{
    set_capacity(rack, slot, (*slot)->size);
}

struct rack rack_copy(const struct rack *rack)
{
    struct rack copy = {0};
    for (struct sheaf **slot = rack_from(rack, 0); slot; slot = rack_after(rack, *slot))
        rack_add(&copy, (*slot)->base, (struct bytes){(*slot)->data, (*slot)->size});
    return copy;
}

static void compact_sheaf(struct sheaf **slot)
{
    *slot = bulk_compact(*slot, sizeof **slot + (*slot)->capacity);
}

/* One node of sheaves, and the path to it. Lowers `next` to the base that follows them. */
static struct rack_node *compact_below(struct rack_node *node, stream_id id, stream_id *next)
{
    if (node->height > 0) {
        size_t place = find_child(node, id);
        if (place + 1 < node->count)
            *next = node->children[place + 1].base;
        node->children[place].node = compact_below(node->children[place].node, id, next);
    }
    for (size_t i = 0; node->height == 0 && i < node->count; i++)
        compact_sheaf(&node->children[i].sheaf);
    return bulk_compact(node, node_size(node->count));
}

bool rack_compact(struct rack *rack, stream_id *from)
{
    stream_id next = 0;
    if (rack->root)
        rack->root = compact_below(rack->root, *from, &next);
    if (next == 0 && rack->last)
        compact_sheaf(&rack->last);
    *from = next;
    return next != 0;
}

bool rack_free_some(struct rack *rack)
{
    for (size_t i = 0; i < FREED_AT_ONCE && rack->last; i++)
        rack_remove(rack, rack->last);
    return rack->last != NULL;
}
