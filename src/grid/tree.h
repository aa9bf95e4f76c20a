/* A B+tree that finds the block for an id. It owns its nodes, but not the blocks. Command thread only.
 *
 * Invariants:
 *  1. Every id belongs to exactly one block: the last whose fence is not above it, or else the first.
 *  2. A slot, the place in a leaf that points to a block, stays valid while `version` is unchanged.
 */
#pragma once

#include "base/macros.h"

enum {
    TREE_MAX_HEIGHT = 12
};

struct block;
struct tree_node;

/* A zeroed tree is empty. */
struct tree {
    struct tree_node *root;
    uint32_t height;
    uint32_t version;
    uint64_t bytes; /* of the nodes */
};

/* The way from the root to a slot. Any change to the tree but tree_set_fence ends its use. */
struct tree_path {
    struct tree_node *nodes[TREE_MAX_HEIGHT]; /* the leaf first */
    unsigned indexes[TREE_MAX_HEIGHT];
};

/* The slot of the block that `id` belongs to, or NULL if the tree is empty. */
struct block **tree_slot(const struct tree *tree, uint64_t id);

struct tree_probe {
    const struct tree *tree; /* not empty */
    uint64_t id;
    struct block **slot;
};

/* tree_slot for many ids at once, a level at a time, so that their cache misses overlap. */
void tree_probe(struct tree_probe probes[], size_t count);

/* Zeroed, it is at the start. */
struct tree_approach {
    const struct tree_node *node;
    unsigned level;
};

/* Goes one node towards the block of an id, and starts to load the next. Returns the block once it is known.
 */
const struct block *tree_approach(const struct tree *tree, uint64_t id, struct tree_approach *approach);

/* As tree_slot, for a tree that is not empty, noting the way. */
struct block **tree_descend(const struct tree *tree, uint64_t id, struct tree_path *path);

/* Moves to the next block, or the previous. Returns NULL, and leaves the path as it was, if there is none. */
struct block **tree_step(const struct tree *tree, struct tree_path *path, bool forward);

/* Moves to the last block of its leaf. Returns how many slots that spans, with both ends; they are adjacent.
 */
size_t tree_cross_leaf(struct tree_path *path);

/* The lowest id that belongs to the path's block. */
uint64_t tree_fence(const struct tree *tree, const struct tree_path *path);

/* Moves the boundary between the path's block and the previous one, which must exist. */
void tree_set_fence(struct tree *tree, const struct tree_path *path, uint64_t fence);

/* Gives `block` the ids from `fence` on that belonged to the block before it. */
void tree_insert(struct tree *tree, uint64_t fence, struct block *block);

/* Takes out the path's block. Its ids pass to the previous block, or to the next if it was the first. */
void tree_remove(struct tree *tree, struct tree_path *path);

/* A slot picked at random, each about as likely as any other. The tree is not empty. */
struct block **tree_random(const struct tree *tree, uint64_t *random_state);

/* Lets the allocator move the nodes on the path. */
void tree_compact(struct tree *tree, struct tree_path *path);
