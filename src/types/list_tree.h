/* The pieces of a large list, in a tree that finds them by counting members. Command thread only.
 *
 * Invariants:
 *  1. No piece is empty, and no node but the root. All pieces are equally far down.
 *  2. Nodes and pieces count their owners. One with several is neither changed nor moved: a change copies the
 *     path to it first. So sharing a root keeps the whole list as it is, at the cost of what changes later.
 *
 * Functions that take a `struct list_node **` may move the root. */
#pragma once

#include "base/cursor.h"
#include "types/list_pack.h"

struct list_node {
    uint32_t owners;
    uint16_t count;
    uint16_t height;   /* 0 if the children are pieces */
    uint64_t length;   /* in members */
    uint64_t revision; /* kept by the root, for its list */
    struct list_child {
        void *item;
        uint64_t length;
    } children[];
};

/* Empty. */
struct list_node *list_tree_create(void);

/* Adds an owner. */
void list_tree_share(struct list_node *root);

void list_tree_set_revision(struct list_node **root, uint64_t revision);

/* The piece that holds a member. Turns `index` into the member's place in it. */
const struct entry *list_tree_find(const struct list_node *root, uint64_t *index);

/* Puts a member before the one at `index`, or after the last. */
void list_tree_insert(struct list_node **root, uint64_t index, struct scalar member);

/* The same for a new piece, which becomes the tree's. `index` must not be inside another. */
void list_tree_add_piece(struct list_node **root, uint64_t index, struct entry *piece);

/* Frees at once whatever that leaves without an owner. */
void list_tree_remove(struct list_node **root, uint64_t first, uint64_t count);

/* Lets the allocator move the next few pieces, and the nodes above them. */
void list_tree_compact(struct list_node **root, struct cursor *cursor);

/* Gives up a few pieces, and at last the root. Returns whether any are left. After the first call the tree is
 * good for nothing else. */
bool list_tree_free_some(struct list_node **root);
