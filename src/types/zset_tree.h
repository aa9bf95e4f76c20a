/* The order of a sorted set: a B+tree of pages that counts the members under each branch. It owns its nodes
 * and pages. Command thread only.
 *
 * Invariants:
 *  1. A branch has the exact count and lowest score of what is under it. It holds no member: where scores
 *     tie, a search looks at the first row under the branch.
 *  2. No page or node is empty, but for a page that is the whole tree.
 */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"
#include "types/zset_page.h"

enum {
    ZTREE_MAX_HEIGHT = 16
};

struct ztree_branch {
    uint64_t order; /* of the lowest score */
    uint64_t count;
    union {
        struct page *page; /* at level 0 */
        struct ztree_node *node;
    };
};

/* Nothing points back at a tree, so it can be moved. */
struct ztree {
    struct ztree_branch root;
    unsigned height; /* the root's level */
};

/* Where a member is, or would be. Any change to the tree ends its use. */
struct ztree_place {
    struct ztree_branch *branches[ZTREE_MAX_HEIGHT + 1]; /* by level */
    unsigned row;
    uint64_t rank;
};

static ALWAYS_INLINE struct page *ztree_page(const struct ztree_place *place)
{
    return place->branches[0]->page;
}

static ALWAYS_INLINE struct ztree ztree_of_page(struct page *page)
{
    return (struct ztree){{page->rows ? page_order(page, 0) : 0, page->rows, {page}}, 0};
}

/* Makes a tree of full pages from rows that come in order, whose text lasts until the end. */
struct ztree_builder {
    VECTOR(struct ztree_branch) pages;
    size_t size; /* roughly, of the page that `rows` will make */
    unsigned count;
    struct page_row rows[PAGE_ROWS];
};

void ztree_builder_start(struct ztree_builder *builder);
void ztree_builder_add(struct ztree_builder *builder, const struct page_row *row);
struct ztree ztree_builder_finish(struct ztree_builder *builder);

/* The place of the probe: its rank is the number of members before it. If the probe is at a member, this is
 * that member's place. */
void ztree_seek(const struct ztree *tree, const struct page_probe *probe, struct ztree_place *place);

/* The rank is below the count. */
void ztree_seek_rank(const struct ztree *tree, uint64_t rank, struct ztree_place *place);

/* As page_search, through every page. */
bool ztree_search(const struct ztree *tree, struct zset_member member, uint16_t tag,
                  struct ztree_place *place);

/* Two steps that start to load what a search by member reads, or else a read of the lowest members. */
void ztree_prefetch_root(const struct ztree *tree);
void ztree_prefetch_pages(const struct ztree *tree, bool by_member);

/* The member is new. */
void ztree_insert(struct ztree *tree, const struct page_row *added);

/* Removes `count` members from the place on, which are all in its page. */
void ztree_remove(struct ztree *tree, const struct ztree_place *place, unsigned count);

/* Gives the member at the place the score of `row`, which describes it. */
void ztree_rescore(struct ztree *tree, const struct ztree_place *place, const struct page_row *row);

/* The bytes of the nodes and pages; for a tall tree an estimate. */
size_t ztree_memory(const struct ztree *tree);

/* Lets the allocator move the next few pages and their nodes. A cursor's position is a rank. */
void ztree_compact(struct ztree *tree, struct cursor *cursor);

/* Frees some pages, and returns whether any are left. After the first call the tree is good for nothing else.
 */
bool ztree_free_some(struct ztree *tree);
