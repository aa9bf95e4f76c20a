#include "types/zset_pile.h"

#include "base/digest.h"
#include "types/zset.h"

enum {
    CHUNK_SIZE = 4096,
    FIRST_ITEMS = 64,
    FIRST_SLOT_BITS = 7,
};

void pile_free(struct zset_pile *pile)
{
    VECTOR_FOR_EACH (chunk, &pile->chunks)
        memory_free(*chunk);
    VECTOR_FREE(&pile->chunks);
    VECTOR_FREE(&pile->items);
    memory_free(pile->slots);
}

static const char *keep_text(struct zset_pile *pile, struct bytes text)
{
    if (!pile->room || text.length > (size_t)(pile->room_end - pile->room)) {
        size_t size = MAX(text.length, CHUNK_SIZE);
        pile->room = memory_allocate(size);
        pile->room_end = pile->room + size;
        VECTOR_PUSH(&pile->chunks, pile->room);
    }
    pile->room = bytes_copy(pile->room, text);
    return pile->room - text.length;
}

static ALWAYS_INLINE void append_normal(struct zset_pile *pile, struct zset_item item)
{
    if (item.member.data)
        item.member.data = keep_text(pile, zset_member_text(item.member));
    VECTOR_RESERVE(&pile->items, pile->items.count ? 1 : FIRST_ITEMS);
    pile->items.items[pile->items.count++] = item;
}

void pile_append(void *pile, struct zset_item item)
{
    append_normal(pile, (struct zset_item){zset_member_normal(item.member), item.score});
}

/* In the top half of a word. */
static ALWAYS_INLINE uint64_t hash_of(struct zset_member member)
{
    struct bytes id = {(const char *)&member.id, sizeof member.id};
    return digest_keyed(member.data ? zset_member_text(member) : id) >> 32 << 32;
}

static ALWAYS_INLINE bool are_equal(struct zset_member a, struct zset_member b)
{
    return a.data && b.data ? bytes_equal(zset_member_text(a), zset_member_text(b))
                            : a.data == b.data && a.id == b.id;
}

static ALWAYS_INLINE struct zset_item *item_in(const struct zset_pile *pile, uint64_t slot)
{
    return &pile->items.items[(uint32_t)slot - 1];
}

/* The member's slot, or the empty one where it would go. NULL stands for a member that is surely new. */
static ALWAYS_INLINE uint64_t *seek(const struct zset_pile *pile, const struct zset_member *member,
                                    uint64_t hash)
{
    for (size_t at = hash >> (64 - pile->slot_bits);; at = (at + 1) & bits_below(pile->slot_bits)) {
        uint64_t *slot = &pile->slots[at];
        if (!*slot ||
            (member && (*slot ^ hash) >> 32 == 0 && are_equal(item_in(pile, *slot)->member, *member)))
            return slot;
    }
}

static NEVER_INLINE void grow(struct zset_pile *pile)
{
    uint64_t *old = pile->slots;
    size_t old_count = old ? (size_t)1 << pile->slot_bits : 0;
    pile->slot_bits = old ? pile->slot_bits + 2 : FIRST_SLOT_BITS;
    pile->slots = memory_allocate_zeroed(sizeof *old << pile->slot_bits);
    for (size_t i = 0; i < old_count; i++) {
        if (old[i])
            *seek(pile, NULL, old[i] >> 32 << 32) = old[i];
    }
    memory_free(old);
}

double *pile_put(struct zset_pile *pile, struct zset_item item)
{
    if (pile->items.count >= (size_t)1 << pile->slot_bits >> 1)
        grow(pile);
    item.member = zset_member_normal(item.member);
    uint64_t hash = hash_of(item.member), *slot = seek(pile, &item.member, hash);
    if (*slot)
        return &item_in(pile, *slot)->score;
    ASSERT(pile->items.count < UINT32_MAX);
    append_normal(pile, item);
    *slot = hash | pile->items.count;
    return NULL;
}

const double *pile_find(const struct zset_pile *pile, struct zset_member member)
{
    member = zset_member_normal(member);
    uint64_t slot = pile->slots ? *seek(pile, &member, hash_of(member)) : 0;
    return slot ? &item_in(pile, slot)->score : NULL;
}

static ALWAYS_INLINE bool precedes(const struct zset_item *a, const struct zset_item *b)
{
    return LIKELY(a->score != b->score) ? a->score < b->score : zset_member_compare(a->member, b->member) < 0;
}

static size_t end_of_run(const struct zset_item items[], size_t first, size_t count)
{
    size_t end = MIN(first + 1, count);
    while (end < count && precedes(&items[end - 1], &items[end]))
        end++;
    return end;
}

/* Merges each two runs. Returns how many that leaves. */
static size_t merge_runs(struct zset_item *to, const struct zset_item items[], size_t count)
{
    size_t runs = 0;
    for (size_t first = 0, end; first < count; first = end, runs++) {
        size_t middle = end_of_run(items, first, count), left = first, right = middle;
        end = end_of_run(items, middle, count);
        while (left < middle && right < end) {
            size_t takes_right = precedes(&items[right], &items[left]);
            *to++ = items[left + ((right - left) & (0 - takes_right))];
            right += takes_right;
            left += 1 - takes_right;
        }
        to = mempcpy(to, items + left, (middle - left) * sizeof *items);
        to = mempcpy(to, items + right, (end - right) * sizeof *items);
    }
    return runs;
}

static void reverse(struct zset_item items[], size_t count)
{
    for (size_t i = 0; i < count / 2; i++) {
        struct zset_item item = items[i];
        items[i] = items[count - 1 - i];
        items[count - 1 - i] = item;
    }
}

void pile_sort(struct zset_pile *pile)
{
    struct zset_item *items = pile->items.items;
    size_t count = pile->items.count;
    memory_free(pile->slots);
    pile->slots = NULL;
    for (size_t i = 0; i < count; i++)
        items[i].score += 0.0; /* not -0 */
    if (count > 1 && precedes(&items[1], &items[0]) && precedes(&items[count - 1], &items[count - 2]))
        reverse(items, count);
    if (end_of_run(items, 0, count) == count)
        return;

    struct zset_item *merged = memory_allocate(count * sizeof *merged);
    while (merge_runs(merged, items, count) > 1) {
        struct zset_item *spare = items;
        items = merged;
        merged = spare;
    }
    memory_free(items);
    pile->items.items = merged;
    pile->items.capacity = count;
}

struct entry *pile_into_zset(struct zset_pile *pile, struct bytes key)
{
    pile_sort(pile);
    struct entry *zset = zset_build(key, pile->items.items, pile->items.count);
    pile_free(pile);
    return zset;
}
