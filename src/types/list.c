/* Packed, the pack's word holds the encoding and, above it, the revision. */
#include "types/list.h"

#include "base/bits.h"
#include "base/cache.h"
#include "base/memory.h"
#include "types/list_tree.h"
#include "types/value.h"

enum list_encoding {
    LIST_PACKED,
    LIST_TREE,
};

enum {
    SEARCH_STEP_MEMBERS = 64,
    MEMORY_SAMPLES = 32,
};

static ALWAYS_INLINE bool is_large(const struct entry *list)
{
    return entry_encoding(list) == LIST_TREE;
}

static ALWAYS_INLINE struct list_node *root_of(const struct entry *list)
{
    return entry_object(list);
}

/* For a list that is a tree already, whose entry therefore stays where it is. */
static ALWAYS_INLINE void set_root(struct entry *list, struct list_node *root)
{
    if (root != root_of(list))
        entry_set_object(&list, LIST_TREE, root);
}

struct entry *list_create(struct bytes key)
{
    return pack_create_empty(key, TYPE_LIST);
}

uint64_t list_length(const struct entry *list)
{
    return is_large(list) ? root_of(list)->length : pack_count(list);
}

uint64_t list_revision(const struct entry *list)
{
    return is_large(list) ? root_of(list)->revision : pack_word(list) >> 8;
}

void list_set_revision(struct entry **list, uint64_t revision)
{
    if (!is_large(*list)) {
        pack_set_word(*list, revision << 8 | LIST_PACKED);
        return;
    }
    struct list_node *root = root_of(*list);
    list_tree_set_revision(&root, revision % LIST_REVISIONS);
    set_root(*list, root);
}

const struct entry *list_pack_at(const struct entry *list, uint64_t *index)
{
    return is_large(list) ? list_tree_find(root_of(list), index) : list;
}

void list_read(const struct entry *list, uint64_t first, size_t count, struct scalar members[])
{
    for (size_t done = 0; done < count;) {
        uint64_t offset = first + done;
        const struct entry *pack = list_pack_at(list, &offset);
        size_t taken = MIN(count - done, pack_count(pack) - offset);
        pack_read(pack, offset, taken, members + done);
        done += taken;
    }
}

static struct entry *copy_as_piece(const struct entry *pack)
{
    return entry_create(pack_is_lone(pack) ? entry_key(pack) : BYTES(""), TYPE_NONE, entry_value(pack),
                        DEADLINE_NONE);
}

static NEVER_INLINE void make_tree(struct entry **list)
{
    struct list_node *root = list_tree_create();
    list_tree_set_revision(&root, list_revision(*list));
    if (pack_count(*list) > 0)
        list_tree_add_piece(&root, 0, copy_as_piece(*list));
    entry_set_object(list, LIST_TREE, root);
}

/* Gives the list the members of a pack that is not lone, in place of its own. */
static void make_packed(struct entry **list, const struct entry *pack)
{
    struct list_node *root = is_large(*list) ? root_of(*list) : NULL;
    uint64_t revision = list_revision(*list);
    entry_set_value(list, entry_value(pack));
    pack_set_word(*list, revision << 8 | LIST_PACKED);
    while (root && list_tree_free_some(&root))
        ;
}

void list_insert(struct entry **list, uint64_t index, struct bytes member)
{
    struct scalar parsed = scalar_parse(member);
    if (!is_large(*list)) {
        if (pack_insert(list, index, parsed))
            return;
        make_tree(list);
    }
    struct list_node *root = root_of(*list);
    list_tree_insert(&root, index, parsed);
    set_root(*list, root);
}

void list_push(struct entry **list, enum list_end end, struct bytes member)
{
    list_insert(list, end == LIST_LEFT ? 0 : list_length(*list), member);
}

void list_append_piece(struct entry **list, struct entry *piece)
{
    if (list_length(*list) == 0 && !pack_is_lone(piece)) {
        make_packed(list, piece);
        entry_free(piece);
        return;
    }
    if (!is_large(*list))
        make_tree(list);
    struct list_node *root = root_of(*list);
    list_tree_add_piece(&root, root->length, piece);
    set_root(*list, root);
}

/* Only at half of what a pack holds, so that a list near that limit does not go back and forth. */
static void pack_if_small(struct entry **list)
{
    size_t length = list_length(*list);
    if (length > PACK_MAX_MEMBERS / 2)
        return;
    const struct list_node *root = root_of(*list);
    size_t size = 0;
    for (size_t i = 0; root->height == 0 && i < root->count; i++)
        size += entry_size(root->children[i].item);
    if (root->height > 0 || size > PACK_MAX_BYTES / 2)
        return;

    struct scalar members[PACK_MAX_MEMBERS / 2];
    list_read(*list, 0, length, members);
    struct entry *pack = length > 0 ? pack_create(members, length) : list_create(BYTES(""));
    if (pack) {
        make_packed(list, pack);
        entry_free(pack);
    }
}

void list_remove(struct entry **list, uint64_t first, uint64_t count)
{
    if (count == 0)
        return;
    if (!is_large(*list)) {
        pack_remove(list, first, count);
        return;
    }
    struct list_node *root = root_of(*list);
    list_tree_remove(&root, first, count);
    set_root(*list, root);
    pack_if_small(list);
}

struct entry *list_share(const struct entry *list)
{
    if (is_large(list))
        list_tree_share(root_of(list));
    return entry_create(entry_key(list), TYPE_LIST, entry_value(list), entry_deadline_ms(list));
}

/* The index that the first of `count` members has now, given how far from the search's end they were. */
static uint64_t search_index(const struct entry *list, const struct list_search *search, uint64_t distance,
                             size_t count)
{
    distance -= search->removed;
    return search->from == LIST_LEFT ? distance : list_length(list) - distance - count;
}

static void search_more(const struct entry *list, struct list_search *search, size_t count)
{
    struct scalar members[SEARCH_STEP_MEMBERS];
    int64_t integer;
    bool is_integer = bytes_to_i64(search->text, &integer);
    list_read(list, search_index(list, search, search->examined, count), count, members);
    for (size_t i = 0; i < count; i++) {
        struct scalar member = members[search->from == LIST_LEFT ? i : count - 1 - i];
        bool equal = member.data ? bytes_equal((struct bytes){member.data, member.length}, search->text)
                                 : is_integer && member.integer == integer;
        search->matches |= (uint64_t)equal << i;
    }
    search->matches_start = search->examined;
    search->examined += count;
}

bool list_search_next(const struct entry *list, struct list_search *search, uint64_t *index)
{
    uint64_t end = MIN(search->limit, list_length(list) + search->removed);
    while (!search->matches && search->examined < end)
        search_more(list, search, MIN(end - search->examined, SEARCH_STEP_MEMBERS));
    if (!search->matches)
        return false;
    *index = search_index(list, search, search->matches_start + bits_lowest(search->matches), 1);
    search->matches &= search->matches - 1;
    return true;
}

bool list_search_remove(struct entry **list, struct list_search *search)
{
    uint64_t index;
    if (!list_search_next(*list, search, &index))
        return false;
    list_remove(list, index, 1);
    search->removed++;
    return true;
}

static const char *encoding_name(const struct entry *list)
{
    return is_large(list) ? "quicklist" : "listpack";
}

/* From what members at even intervals cost. */
static size_t memory(const struct entry *list)
{
    uint64_t length = list_length(list), samples = MIN(length, MEMORY_SAMPLES);
    double member_bytes = 0;
    for (uint64_t i = 0; i < samples; i++) {
        const struct entry *piece = list_pack_at(list, &(uint64_t){i * length / samples});
        size_t size = bulk_footprint(entry_size(piece)) + sizeof(struct list_child);
        member_bytes += (double)size / (double)(pack_count(piece) * samples);
    }
    return sizeof(struct list_node) + (size_t)(member_bytes * (double)length);
}

/* Not shared, since compaction could then move neither list for as long as both last. */
static void *copy(const struct entry *list)
{
    struct list_node *root = list_tree_create();
    while (root->length < list_length(list))
        list_tree_add_piece(&root, root->length,
                            copy_as_piece(list_pack_at(list, &(uint64_t){root->length})));
    return root;
}

static void compact(struct entry *list, struct cursor *cursor)
{
    struct list_node *root = root_of(list);
    list_tree_compact(&root, cursor);
    set_root(list, root);
}

static bool free_some(struct entry *list)
{
    struct list_node *root = root_of(list);
    if (!list_tree_free_some(&root))
        return false;
    set_root(list, root);
    return true;
}

/* Lists are mostly used at their ends. */
static bool approach(struct approach *approach)
{
    const struct list_node *root = root_of(approach->entry);
    if (root->count > 0) {
        cache_fetch_range(root->children[0].item, 4 * (size_t)CACHE_LINE_SIZE);
        cache_fetch(&root->children[root->count - 1]);
    }
    return false;
}

const struct value_methods list_methods = {encoding_name, is_large,  memory,  copy,
                                           compact,       free_some, approach};
