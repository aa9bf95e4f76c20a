#include "types/zset.h"

#include "base/cache.h"
#include "base/memory.h"
#include "base/score.h"
#include "types/value.h"

enum {
    /* Up to here, going through two bytes of tag a member costs about what an index's cache misses do. */
    MAX_UNINDEXED = 2048,
    /* Longer text is not copied from the index into the pages. */
    MAX_COPIED_TEXT = 24,
};

/* The object of a ZSET_TREE, in bulk memory. */
struct zset {
    struct ztree tree;
    struct zindex *index; /* in bulk memory too, or NULL */
};

static struct entry *create_packed(struct bytes key, const struct page *page)
{
    struct entry *entry =
        entry_create(key, TYPE_ZSET, (struct bytes){&(char){ZSET_PACKED}, 1}, DEADLINE_NONE);
    memcpy(entry_splice(&entry, 1, 0, page->size), page, page->size);
    return entry;
}

struct entry *zset_create(struct bytes key)
{
    return create_packed(key, &(struct page){.size = sizeof(struct page)});
}

static bool is_large(const struct entry *entry)
{
    return entry_encoding(entry) == ZSET_TREE;
}

static struct page *packed_page(const struct entry *entry)
{
    return (struct page *)(entry_value_data(entry) + 1);
}

/* The same for a page that is about to be read. Of its entry, only the start was loaded ahead. */
static ALWAYS_INLINE const struct page *load_packed_page(const struct entry *entry)
{
    page_prefetch(packed_page(entry), MIN((size_t)entry->value_length, KIB));
    return packed_page(entry);
}

static struct page_owner packed_owner(struct entry **entry)
{
    return (struct page_owner){packed_page(*entry), entry};
}

static struct zindex *index_of(const struct entry *entry)
{
    return is_large(entry) ? ((struct zset *)entry_object(entry))->index : NULL;
}

size_t zset_length(const struct entry *zset)
{
    if (!zset)
        return 0;
    return is_large(zset) ? ((struct zset *)entry_object(zset))->tree.root.count : packed_page(zset)->rows;
}

static void read_tree(const struct ztree *tree, size_t first, size_t count, struct zset_item items[])
{
    for (size_t done = 0, step; done < count; done += step) {
        struct ztree_place place;
        ztree_seek_rank(tree, first + done, &place);
        step = MIN(count - done, place.branches[0]->count - place.row);
        page_read(ztree_page(&place), place.row, (unsigned)step, items + done);
    }
}

void zset_read(const struct entry *zset, size_t first, size_t count, struct zset_item items[])
{
    if (count == 0)
        return;
    if (is_large(zset))
        read_tree(&((struct zset *)entry_object(zset))->tree, first, count, items);
    else
        page_read(load_packed_page(zset), (unsigned)first, (unsigned)count, items);
}

static size_t count_before(const struct entry *entry, const struct page_probe *probe)
{
    if (!entry)
        return 0;
    if (!is_large(entry))
        return page_seek(load_packed_page(entry), probe);
    struct ztree_place place;
    ztree_seek(&((struct zset *)entry_object(entry))->tree, probe, &place);
    return place.rank;
}

size_t zset_count_below_score(const struct entry *zset, double score, bool or_equal)
{
    return count_before(zset, &(struct page_probe){score_order(score) + or_equal});
}

size_t zset_count_below_text(const struct entry *zset, struct bytes text, bool or_equal)
{
    struct zset_member member = zset_member_normal(zset_member_of_text(text));
    size_t rank = count_before(zset, &(struct page_probe){.member = &member, .ignores_scores = true});
    if (!or_equal || rank == zset_length(zset))
        return rank;
    struct zset_item next;
    zset_read(zset, rank, 1, &next);
    return rank + (zset_member_compare(next.member, member) == 0);
}

bool zset_find(const struct entry *zset, struct zset_member member, struct zset_lookup *lookup)
{
    lookup->member = member = zset_member_normal(member);
    const struct zindex *index = zset ? index_of(zset) : NULL;
    if (index)
        return lookup->found = zindex_find(index, member, &lookup->in_index, &lookup->score);

    struct ztree_place *place = &lookup->in_tree;
    const struct page *page = NULL;
    lookup->tag = page_tag(member);
    if (zset && is_large(zset)) {
        if (ztree_search(&((struct zset *)entry_object(zset))->tree, member, lookup->tag, place))
            page = ztree_page(place);
    } else if (zset) {
        if (page_search(load_packed_page(zset), member, lookup->tag, &place->row)) {
            page = packed_page(zset);
            place->rank = place->row;
        }
    }
    if (page)
        lookup->score = score_of_order(page_order(page, place->row));
    return lookup->found = page != NULL;
}

/* The place in the tree of a member that was found, which an index does not know. */
static const struct ztree_place *place_of(const struct zset *zset, struct zset_lookup *lookup)
{
    if (zset->index)
        ztree_seek(&zset->tree, &(struct page_probe){score_order(lookup->score), &lookup->member},
                   &lookup->in_tree);
    return &lookup->in_tree;
}

size_t zset_rank(const struct entry *zset, struct zset_lookup *lookup)
{
    return (is_large(zset) ? place_of(entry_object(zset), lookup) : &lookup->in_tree)->rank;
}

static bool is_shared(struct zset_member member)
{
    return member.data && member.length > MAX_COPIED_TEXT;
}

static void put_in_tree(struct zset *zset, struct zset_lookup *lookup, double score)
{
    struct page_row row = {score_order(score), lookup->member};
    row.tag = zset->index ? page_tag(row.member) : lookup->tag;
    if (zset->index) {
        const struct entry *entry = zindex_put(zset->index, row.member, &lookup->in_index, score);
        row.shared = is_shared(row.member) ? entry : NULL;
    }
    if (lookup->found)
        ztree_rescore(&zset->tree, place_of(zset, lookup), &row);
    else
        ztree_insert(&zset->tree, &row);
}

static struct zset *create_object(struct ztree tree, struct zindex *index)
{
    struct zset *zset = bulk_allocate(sizeof *zset);
    *zset = (struct zset){tree, index};
    return zset;
}

struct builder {
    struct zindex *index; /* or NULL */
    struct ztree_builder tree;
};

static void builder_start(struct builder *builder, bool with_index)
{
    builder->index =
        with_index ? memset(bulk_allocate(sizeof(struct zindex)), 0, sizeof(struct zindex)) : NULL;
    ztree_builder_start(&builder->tree);
}

static ALWAYS_INLINE struct page_row row_of(struct zset_item item)
{
    struct zset_member member = zset_member_normal(item.member);
    return (struct page_row){score_order(item.score), member, .tag = page_tag(member)};
}

static void builder_add(void *context, struct zset_item item)
{
    struct builder *builder = context;
    struct page_row row = row_of(item);
    if (builder->index) {
        struct zindex_place place;
        zindex_find(builder->index, row.member, &place, &(double){0});
        const struct entry *entry = zindex_put(builder->index, row.member, &place, item.score);
        row.shared = is_shared(row.member) ? entry : NULL;
    }
    ztree_builder_add(&builder->tree, &row);
}

static struct zset *builder_finish(struct builder *builder)
{
    return create_object(ztree_builder_finish(&builder->tree), builder->index);
}

static struct zset *rebuild(const struct entry *entry, bool with_index)
{
    struct builder builder;
    builder_start(&builder, with_index);
    zset_visit(entry, 0, zset_length(entry), false, builder_add, &builder);
    return builder_finish(&builder);
}

static bool needs_index(struct zset_member member)
{
    return member.data && member.length > PAGE_MAX_TEXT;
}

static struct entry *build_packed(struct bytes key, const struct zset_item items[], unsigned count)
{
    struct page_row rows[PAGE_ROWS];
    for (unsigned i = 0; i < count; i++)
        rows[i] = row_of(items[i]);
    struct page *page = page_create(rows, count);
    struct entry *entry = create_packed(key, page);
    page_free(page);
    return entry;
}

struct entry *zset_build(struct bytes key, const struct zset_item items[], size_t count)
{
    bool with_index = count > MAX_UNINDEXED;
    for (size_t i = 0; i < count && !with_index; i++)
        with_index = needs_index(items[i].member);
    if (count <= PAGE_ROWS && !with_index)
        return count ? build_packed(key, items, (unsigned)count) : zset_create(key);

    struct builder builder;
    builder_start(&builder, with_index);
    for (size_t i = 0; i < count; i++)
        builder_add(&builder, items[i]);
    struct entry *entry = entry_create(key, TYPE_ZSET, BYTES(""), DEADLINE_NONE);
    entry_set_object(&entry, ZSET_TREE, builder_finish(&builder));
    return entry;
}

static bool free_some(struct entry *entry)
{
    struct zset *zset = entry_object(entry);
    if (zset->index) {
        if (grid_free_some(&zset->index->ids) || dict_free_some(&zset->index->texts))
            return true;
        bulk_free(zset->index, sizeof *zset->index);
        zset->index = NULL;
    }
    if (ztree_free_some(&zset->tree))
        return true;
    bulk_free(zset, sizeof *zset);
    return false;
}

/* Takes at most MAX_UNINDEXED insertions. */
static NEVER_INLINE void add_index(struct entry **entry)
{
    struct zset *indexed = rebuild(*entry, true);
    while (is_large(*entry) && free_some(*entry))
        ;
    entry_set_object(entry, ZSET_TREE, indexed);
}

static void put_in_page(struct entry **entry, const struct zset_lookup *lookup, double score)
{
    struct page_owner owner = packed_owner(entry);
    struct page_row row = {score_order(score), lookup->member, .tag = lookup->tag};
    struct page_probe probe = {row.order, &row.member};
    if (lookup->found) {
        if (page_rescore(owner.page, lookup->in_tree.row, &probe))
            return;
        page_remove(&owner, lookup->in_tree.row, 1);
    }
    page_insert(&owner, page_seek(owner.page, &probe), &row);
}

void zset_put(struct entry **zset, struct zset_lookup *lookup, double score)
{
    ASSERT(*zset);
    if (score == 0)
        score = 0; /* not -0 */
    if (!lookup->found && !index_of(*zset)) {
        size_t length = zset_length(*zset);
        if (length == MAX_UNINDEXED || needs_index(lookup->member)) {
            add_index(zset);
            zset_find(*zset, lookup->member, lookup);
        } else if (length == PAGE_ROWS && !is_large(*zset)) {
            struct page *page = page_copy(packed_page(*zset), NULL, 0, PAGE_ROWS);
            entry_set_object(zset, ZSET_TREE, create_object(ztree_of_page(page), NULL));
        }
    }
    ASSERT(*zset);
    if (is_large(*zset))
        put_in_tree(entry_object(*zset), lookup, score);
    else
        put_in_page(zset, lookup, score);
}

void zset_remove(struct entry **zset, struct zset_lookup *lookup)
{
    if (!is_large(*zset)) {
        zset_remove_ranks(zset, lookup->in_tree.row, 1);
        return;
    }
    struct zset *object = entry_object(*zset);
    ztree_remove(&object->tree, place_of(object, lookup), 1);
    if (object->index)
        zindex_remove(object->index, lookup->member);
}

void zset_remove_ranks(struct entry **zset, size_t first, size_t count)
{
    if (!is_large(*zset)) {
        struct page_owner owner = packed_owner(zset);
        page_remove(&owner, (unsigned)first, (unsigned)count);
        return;
    }
    struct zset *object = entry_object(*zset);
    for (unsigned step; count > 0; count -= step) {
        struct ztree_place place;
        ztree_seek_rank(&object->tree, first, &place);
        step = (unsigned)MIN(count, place.branches[0]->count - place.row);
        if (object->index) {
            /* Removing rows from a page never looks at the entries that they share. */
            struct zset_item items[PAGE_ROWS];
            page_read(ztree_page(&place), place.row, step, items);
            for (unsigned i = 0; i < step; i++)
                zindex_remove(object->index, zset_member_normal(items[i].member));
        }
        ztree_remove(&object->tree, &place, step);
    }
}

void zset_walk(const struct entry *zset, struct cursor *cursor, size_t wanted, zset_visitor *visit,
               void *context)
{
    if (zset && index_of(zset)) {
        zindex_walk(index_of(zset), cursor, wanted, visit, context);
        return;
    }
    zset_visit(zset, 0, zset_length(zset), false, visit, context);
    cursor->done = true;
}

bool zset_is_searched_in_turn(const struct entry *zset)
{
    return is_large(zset) && !index_of(zset);
}

/* Visits the members whose tags are among `width` from `first` on. */
static void visit_tags(const struct ztree *tree, unsigned first, unsigned width, zset_visitor *visit,
                       void *context)
{
    ztree_prefetch_pages(tree, true);
    struct ztree_place place;
    for (uint64_t rank = 0; rank < tree->root.count; rank += place.branches[0]->count) {
        ztree_seek_rank(tree, rank, &place);
        const struct page *page = ztree_page(&place);
        for (unsigned row = 0, rows = page->rows; row < rows; row++) {
            struct zset_item item;
            if (LIKELY(page_tags(page)[row] - first >= width))
                continue;
            page_read(page, row, 1, &item);
            visit(context, item);
        }
    }
}

void zset_scan(const struct entry *zset, struct cursor *cursor, size_t wanted, zset_visitor *visit,
               void *context)
{
    /* A tree with no index goes by its tags, at positions past any index's. If it gains one, it starts over.
     */
    const uint64_t TAGS = UINT16_MAX + 1, FIRST_TAG = ((uint64_t)1 << 53) - TAGS;
    bool is_at_tag = cursor->position - FIRST_TAG < TAGS;
    if (!zset || !zset_is_searched_in_turn(zset)) {
        cursor->position = is_at_tag ? 0 : cursor->position;
        zset_walk(zset, cursor, wanted, visit, context);
        return;
    }
    uint64_t first = is_at_tag ? cursor->position - FIRST_TAG : 0, length = zset_length(zset);
    uint64_t width = wanted < length ? wanted * TAGS / length : TAGS;
    visit_tags(&((struct zset *)entry_object(zset))->tree, (unsigned)first, (unsigned)width, visit, context);
    *cursor = (struct cursor){FIRST_TAG + first + width, first + width >= TAGS};
}

static const char *encoding_name(const struct entry *entry)
{
    return is_large(entry) ? "skiplist" : "listpack";
}

static size_t memory(const struct entry *entry)
{
    const struct zset *zset = entry_object(entry);
    const struct zindex *index = zset->index;
    return sizeof *zset + ztree_memory(&zset->tree) +
           (index ? sizeof *index + grid_bytes(&index->ids) + dict_memory(&index->texts) : 0);
}

static void *copy(const struct entry *entry)
{
    return rebuild(entry, index_of(entry) != NULL);
}

/* The rows that share an entry are found before any entry moves, since the search reads them. */
static void compact_texts(struct zset *zset, struct cursor *cursor)
{
    struct cursor ahead = *cursor;
    dict_slot *slots[DICT_STEP_SLOTS];
    void *addresses[DICT_STEP_SLOTS] = {0};
    size_t count = dict_next(&zset->index->texts, &ahead, DICT_STEP_WANTED, slots);
    for (size_t i = 0; i < count; i++) {
        const struct entry *entry = dict_entry(slots[i]);
        struct zset_member member = zset_member_of_text(entry_key(entry));
        if (is_shared(member)) {
            struct ztree_place place;
            ztree_seek(&zset->tree, &(struct page_probe){score_order(zindex_score_of(entry)), &member},
                       &place);
            addresses[i] = page_shared_address(ztree_page(&place), place.row);
        }
    }
    size_t moved = dict_compact(&zset->index->texts, cursor, slots);
    ASSERT(moved == count);
    for (size_t i = 0; i < count; i++) {
        if (addresses[i])
            save_u64(addresses[i], (uintptr_t)dict_entry(slots[i]));
    }
}

/* A position is a rank in the tree; from TEXTS on, a quarter of one in the dict; and from IDS on, an id. */
static void compact(struct entry *entry, struct cursor *cursor)
{
    const uint64_t TEXTS = (uint64_t)1 << 62, IDS = (uint64_t)1 << 63;
    struct zset *zset = bulk_compact(entry_object(entry), sizeof *zset);
    entry_set_object(&entry, ZSET_TREE, zset);
    if (cursor->position < TEXTS) {
        struct cursor part = *cursor;
        ztree_compact(&zset->tree, &part);
        cursor->position = part.done ? TEXTS : part.position;
    } else if (!zset->index) {
        cursor->done = true;
    } else if (cursor->position < IDS) {
        struct cursor part = {cursor->position << 2};
        zset->index = bulk_compact(zset->index, sizeof *zset->index);
        compact_texts(zset, &part);
        cursor->position = part.done ? IDS : TEXTS | part.position >> 2;
    } else {
        struct cursor part = {cursor->position - IDS};
        grid_compact(&zset->index->ids, &part);
        *cursor = (struct cursor){IDS | part.position, part.done};
    }
}

static bool approach(struct approach *approach)
{
    const struct zset *zset = entry_object(approach->entry);
    bool in_index = zset->index && approach->member.data;
    if (approach->step == 2) {
        cache_fetch(zset->index);
        ztree_prefetch_root(&zset->tree);
        return true;
    }
    if (!in_index) {
        ztree_prefetch_pages(&zset->tree, approach->member.data != NULL);
        return false;
    }
    if (approach->step == 3) {
        struct zset_member member = zset_member_normal(zset_member_of_text(approach->member));
        approach->is_id = !member.data;
        approach->code = member.id;
    }
    return approach_member(approach, &zset->index->ids, &zset->index->texts);
}

const struct value_methods zset_methods = {encoding_name, is_large,  memory,  copy,
                                           compact,       free_some, approach};
