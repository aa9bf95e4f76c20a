/* Invariants:
 *  1. A segment of depth d holds the hashes that share their top d bits, and has 2^(dict depth - d) routes.
 *  2. Its slots that are in use ascend by tag, and none has an empty slot between it and its home.
 *  3. Its last PROBE_SLOTS slots are empty, and an empty slot compares above any other, so a probe needs no
 * bound.
 *  4. Few slots share a tag, however unevenly entries are removed, so a step of a walk can end between tags.
 */
#include "types/dict.h"

#include "base/cache.h"
#include "base/memory.h"
#include "base/random.h"

enum {
    TAG_SHIFT = 46,
    TAG_BITS = 64 - TAG_SHIFT,
    MIN_HOMES = 4,
    MAX_HOMES = 960,
    MAX_ENTRIES = MAX_HOMES * 4 / 5,
    /* Two segments merge once they hold this few together. */
    MERGE_ENTRIES = MAX_ENTRIES / 3,
    /* And if no more than this many would share a tag, which is a bit shorter afterwards. */
    MERGE_SAME_TAGS = 4,
    OVERFLOW_SLOTS = 8,
    PROBE_SLOTS = 4,
};

static const dict_slot EMPTY = UINT64_MAX;

struct segment {
    uint32_t count;
    uint32_t length; /* of `slots`: the homes, then room for those that were pushed past the last */
    dict_slot slots[];
};

/* All that it takes to find a home slot, so that a lookup need not load the head of the segment. */
struct dict_route {
    uint64_t address : 48;
    uint64_t homes : 10;
    uint64_t depth : 6;
};

static struct segment *segment_of(struct dict_route route)
{
    return (struct segment *)(uintptr_t)route.address;
}

static size_t segment_size(size_t length)
{
    return sizeof(struct segment) + length * sizeof(dict_slot);
}

/* A position is a salted hash. */
static size_t route_index(const struct dict *dict, uint64_t position)
{
    return position >> 1 >> (63 - dict->depth);
}

static struct dict_route route_of(const struct dict *dict, uint64_t position)
{
    return dict->directory[route_index(dict, position)];
}

static uint64_t tag_of(uint64_t position, unsigned depth)
{
    return position << depth >> TAG_SHIFT;
}

static size_t home_of(uint64_t tag, size_t homes)
{
    return tag * homes >> TAG_BITS;
}

static dict_slot *home_slot(struct dict_route route, uint64_t tag)
{
    return &segment_of(route)->slots[home_of(tag, route.homes)];
}

/* The first slot from the tag's home on that is empty, or whose tag is not lower. */
static ALWAYS_INLINE dict_slot *seek(struct dict_route route, uint64_t tag)
{
    dict_slot *slot = home_slot(route, tag);
    /* Whatever lies past an empty slot has a higher tag. How far it is cannot be predicted, so count. */
    for (;; slot += PROBE_SLOTS) {
        size_t lower = 0;
        UNROLL for (size_t i = 0; i < PROBE_SLOTS; i++) lower += slot[i] < tag << TAG_SHIFT;
        if (LIKELY(lower < PROBE_SLOTS))
            return slot + lower;
    }
}

static bool has_tag(const dict_slot *slot, uint64_t tag)
{
    return *slot >> TAG_SHIFT == tag && *slot != EMPTY;
}

dict_slot *dict_find(const struct dict *dict, struct bytes key, uint64_t hash)
{
    if (dict->count == 0)
        return NULL;
    uint64_t position = hash * dict->salt;
    struct dict_route route = route_of(dict, position);
    uint64_t tag = tag_of(position, route.depth);
    for (dict_slot *slot = seek(route, tag); has_tag(slot, tag); slot++) {
        if (LIKELY(bytes_equal(entry_key(dict_entry(slot)), key)))
            return slot;
    }
    return NULL;
}

struct entry *dict_get(const struct dict *dict, struct bytes key)
{
    const dict_slot *slot = dict->count ? dict_find(dict, key, digest_keyed(key)) : NULL;
    return slot ? dict_entry(slot) : NULL;
}

void dict_prefetch_route(const struct dict *dict, uint64_t hash)
{
    if (dict->count > 0)
        cache_fetch(&dict->directory[route_index(dict, hash * dict->salt)]);
}

void dict_prefetch_slot(const struct dict *dict, uint64_t hash)
{
    if (dict->count == 0)
        return;
    struct dict_route route = route_of(dict, hash * dict->salt);
    const dict_slot *home = home_slot(route, tag_of(hash * dict->salt, route.depth));
    cache_fetch(home);
    cache_fetch(home + 4);
}

static void prefetch_entry(const dict_slot *slot)
{
    cache_fetch(dict_entry(slot));
    cache_fetch((const char *)dict_entry(slot) + 64);
}

const struct entry *dict_prefetch_entry(const struct dict *dict, uint64_t hash)
{
    if (dict->count == 0)
        return NULL;
    struct dict_route route = route_of(dict, hash * dict->salt);
    uint64_t tag = tag_of(hash * dict->salt, route.depth);
    const dict_slot *slot = seek(route, tag);
    if (has_tag(slot, tag)) {
        prefetch_entry(slot);
        return dict_entry(slot);
    }
    /* For an insertion. */
    cache_fetch(segment_of(route));
    cache_fetch(slot + 8);
    return NULL;
}

static void set_routes(struct dict *dict, uint64_t position, struct dict_route route)
{
    size_t span = (size_t)1 << (dict->depth - route.depth), first = route_index(dict, position) & ~(span - 1);
    for (size_t i = 0; i < span; i++)
        dict->directory[first + i] = route;
}

/* Makes the segment of `position` from slots in order. `expected` entries will leave it two thirds full. */
static void build_segment_for(struct dict *dict, uint64_t position, unsigned depth, const dict_slot slots[],
                              size_t count, size_t expected)
{
    size_t homes = MIN(MAX(expected + expected / 2 + 2, MIN_HOMES), MAX_HOMES), end = 0;
    for (size_t i = 0; i < count; i++)
        end = MAX(end, home_of(slots[i] >> TAG_SHIFT, homes)) + 1;
    size_t size = segment_size(MAX(homes, end + 1) + MIN(homes / 4, OVERFLOW_SLOTS) + PROBE_SLOTS);

    struct segment *segment = bulk_allocate(size);
    *segment = (struct segment){(uint32_t)count, (uint32_t)((size - sizeof *segment) / sizeof(dict_slot))};
    memset(segment->slots, 0xff, segment->length * sizeof(dict_slot));
    for (size_t i = 0, at = 0; i < count; i++, at++) {
        at = MAX(at, home_of(slots[i] >> TAG_SHIFT, homes));
        segment->slots[at] = slots[i];
    }
    dict->table_bytes += bulk_footprint(size);
    set_routes(dict, position, (struct dict_route){(uintptr_t)segment, homes, depth});
}

static void build_segment(struct dict *dict, uint64_t position, unsigned depth, const dict_slot slots[],
                          size_t count)
{
    build_segment_for(dict, position, depth, slots, count, count);
}

static void free_segment(struct dict *dict, struct segment *segment)
{
    dict->table_bytes -= bulk_footprint(segment_size(segment->length));
    bulk_free(segment, segment_size(segment->length));
}

/* Copies out the slots that are in use. `slots` has room for one more than that. */
static size_t gather_slots(const struct segment *segment, dict_slot slots[])
{
    size_t count = 0;
    for (size_t i = 0; i < segment->length; i++) {
        slots[count] = segment->slots[i];
        count += segment->slots[i] != EMPTY;
    }
    return count;
}

static dict_slot with_tag(dict_slot slot, uint64_t tag)
{
    return tag << TAG_SHIFT | (slot & bits_below(TAG_SHIFT));
}

static void resize_directory(struct dict *dict, unsigned depth)
{
    size_t length = (size_t)1 << depth;
    struct dict_route *routes = memory_allocate(length * sizeof *routes);
    for (size_t i = 0; i < length; i++)
        routes[i] = dict->directory[i << dict->depth >> depth];
    memory_free(dict->directory);
    dict->table_bytes += (sizeof *routes << depth) - (sizeof *routes << dict->depth);
    dict->directory = routes;
    dict->depth = depth;
}

/* The halves need one more bit of each hash than the tags hold, so this reads every key. */
static void split(struct dict *dict, uint64_t position, unsigned depth, dict_slot slots[], size_t count)
{
    enum {
        PREFETCH_DISTANCE = 12
    };

    if (depth == dict->depth)
        resize_directory(dict, depth + 1);
    size_t lower = 0;
    for (size_t i = 0; i < count; i++)
        lower += slots[i] >> 63 == 0;
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count)
            cache_fetch(dict_entry(&slots[i + PREFETCH_DISTANCE]));
        uint64_t hash = digest_keyed(entry_key(dict_entry(&slots[i])));
        dict_slot slot = with_tag(slots[i], tag_of(hash * dict->salt, depth + 1));
        /* Those that had equal tags may now be out of order. */
        size_t at = i;
        for (; at > (i < lower ? 0 : lower) && slots[at - 1] > slot; at--)
            slots[at] = slots[at - 1];
        slots[at] = slot;
    }
    uint64_t half = (uint64_t)1 << (63 - depth);
    build_segment(dict, position & ~half, depth + 1, slots, lower);
    build_segment(dict, position | half, depth + 1, slots + lower, count - lower);
}

/* Gives a segment the size that suits its count. */
static NEVER_INLINE void rebuild(struct dict *dict, uint64_t position)
{
    struct dict_route route = route_of(dict, position);
    dict_slot slots[MAX_ENTRIES + 1];
    size_t count = gather_slots(segment_of(route), slots);
    free_segment(dict, segment_of(route));
    if (count == MAX_ENTRIES)
        split(dict, position, route.depth, slots, count);
    else
        build_segment(dict, position, route.depth, slots, count);
}

static void start(struct dict *dict, uint64_t hash, size_t expected)
{
    uint64_t seed = hash ^ (uintptr_t)dict;
    unsigned depth = bits_needed(expected / (MAX_HOMES * 2 / 3));
    size_t size = sizeof *dict->directory << depth;
    *dict = (struct dict){.directory = memory_allocate(size),
                          .salt = random_next(&seed) | 1,
                          .table_bytes = size,
                          .depth = depth};
    for (uint64_t i = 0; i >> depth == 0; i++)
        build_segment_for(dict, i << 1 << (63 - depth), depth, NULL, 0, expected >> depth);
}

dict_slot *dict_insert(struct dict *dict, struct entry *entry, uint64_t hash)
{
    ASSERT((uintptr_t)entry >> 48 == 0);
    if (!dict->directory)
        start(dict, hash, 0);
    for (uint64_t position = hash * dict->salt;; rebuild(dict, position)) {
        struct dict_route route = route_of(dict, position);
        struct segment *segment = segment_of(route);
        uint64_t tag = tag_of(position, route.depth);
        dict_slot *slot = seek(route, tag), *gap = slot;
        while (*gap != EMPTY)
            gap++;
        if (segment->count >= route.homes * 4 / 5 || gap == &segment->slots[segment->length - PROBE_SLOTS])
            continue;

        memmove(slot + 1, slot, (size_t)(gap - slot) * sizeof *slot);
        *slot = tag << TAG_SHIFT;
        dict_replace(slot, entry);
        segment->count++;
        dict->count++;
        return slot;
    }
}

bool dict_add_key(struct dict *dict, struct bytes key)
{
    uint64_t hash = digest_keyed(key);
    bool is_new = !dict_find(dict, key, hash);
    if (is_new)
        dict_insert(dict, entry_create(key, TYPE_NONE, BYTES(""), DEADLINE_NONE), hash);
    return is_new;
}

struct dict dict_copy(const struct dict *dict)
{
    struct dict copy = {0};
    if (dict->count > 0)
        start(&copy, dict->salt, dict->count);
    struct entry *entries[DICT_STEP_SLOTS];
    for (struct cursor cursor = {0}; !cursor.done;) {
        uint64_t hashes[DICT_STEP_SLOTS];
        size_t count = dict_next_entries(dict, &cursor, DICT_STEP_WANTED, entries);
        for (size_t i = 0; i < count; i++)
            dict_prefetch_slot(&copy, hashes[i] = digest_keyed(entry_key(entries[i])));
        for (size_t i = 0; i < count; i++) {
            size_t size = entry_size(entries[i]);
            dict_insert(&copy, memcpy(bulk_allocate(size), entries[i], size), hashes[i]);
        }
    }
    return copy;
}

static bool merge(struct dict *dict, uint64_t position, unsigned depth)
{
    if (depth == 0)
        return false;
    uint64_t half = (uint64_t)1 << (64 - depth);
    struct dict_route low = route_of(dict, position & ~half), high = route_of(dict, position | half);
    if (low.depth != high.depth || segment_of(low)->count + segment_of(high)->count > MERGE_ENTRIES)
        return false;

    dict_slot slots[MERGE_ENTRIES + 1];
    size_t lower = gather_slots(segment_of(low), slots);
    size_t count = lower + gather_slots(segment_of(high), slots + lower);
    for (size_t i = 0; i < count; i++) {
        slots[i] = with_tag(slots[i], ((uint64_t)(i >= lower) << TAG_BITS | slots[i] >> TAG_SHIFT) >> 1);
        if (i >= MERGE_SAME_TAGS && slots[i] >> TAG_SHIFT == slots[i - MERGE_SAME_TAGS] >> TAG_SHIFT)
            return false;
    }
    free_segment(dict, segment_of(low));
    free_segment(dict, segment_of(high));
    build_segment(dict, position, depth - 1, slots, count);
    return true;
}

static void finish(struct dict *dict)
{
    memory_free(dict->directory);
    *dict = (struct dict){0};
}

/* Halves the directory if it is far longer than the entries need, and no segment needs its last bit. */
static void shrink_directory(struct dict *dict)
{
    if (dict->depth == 0 || dict->count >> dict->depth > MERGE_ENTRIES / 8)
        return;
    for (size_t i = 0; i < (size_t)1 << dict->depth; i += 2) {
        if (dict->directory[i].depth == dict->depth)
            return;
    }
    resize_directory(dict, dict->depth - 1);
}

static NEVER_INLINE void shrink(struct dict *dict, uint64_t position)
{
    if (!merge(dict, position, route_of(dict, position).depth)) {
        rebuild(dict, position);
        return;
    }
    while (merge(dict, position, route_of(dict, position).depth))
        ;
    shrink_directory(dict);
}

struct entry *dict_remove(struct dict *dict, dict_slot *slot, uint64_t hash)
{
    uint64_t position = hash * dict->salt;
    struct dict_route route = route_of(dict, position);
    struct segment *segment = segment_of(route);
    struct entry *entry = dict_entry(slot);
    for (; slot[1] != EMPTY && home_slot(route, slot[1] >> TAG_SHIFT) <= slot; slot++)
        slot[0] = slot[1];
    *slot = EMPTY;
    dict->count--;

    if (--segment->count < route.homes / 3)
        shrink(dict, position);
    if (dict->count == 0) {
        free_segment(dict, segment_of(dict->directory[0]));
        finish(dict);
    }
    return entry;
}

struct entry *dict_random(const struct dict *dict, uint64_t *random_state)
{
    /* Drawing among more slots than a segment is likely to have, and starting over at a miss, is fair. */
    for (;;) {
        struct dict_route route = route_of(dict, random_next(random_state));
        const struct segment *segment = segment_of(route);
        uint64_t bound = dict->depth ? MAX(3 * dict->count >> route.depth, segment->length) : segment->length;
        uint64_t index = random_below(random_state, bound);
        if (index < segment->length && segment->slots[index] != EMPTY)
            return dict_entry(&segment->slots[index]);
    }
}

/* After a merge, a cursor may lie within one tag's range, whose entries only their hashes can place. */
static bool is_behind(const struct dict *dict, const dict_slot *slot, uint64_t position)
{
    return digest_keyed(entry_key(dict_entry(slot))) * dict->salt < position;
}

static size_t next_in_segment(const struct dict *dict, struct cursor *cursor, size_t wanted,
                              dict_slot *slots[])
{
    struct dict_route route = route_of(dict, cursor->position);
    struct segment *segment = segment_of(route);
    uint64_t first_tag = tag_of(cursor->position, route.depth), within = UINT64_MAX >> route.depth;
    bool inside_tag = cursor->position << route.depth << TAG_BITS != 0;
    size_t count = 0;
    for (dict_slot *slot = seek(route, first_tag); slot < segment->slots + segment->length; slot++) {
        uint64_t tag = *slot >> TAG_SHIFT;
        if (*slot == EMPTY || (inside_tag && tag == first_tag && is_behind(dict, slot, cursor->position)))
            continue;
        if (count >= wanted && tag != *slots[count - 1] >> TAG_SHIFT) {
            cursor->position = (cursor->position & ~within) | tag << TAG_SHIFT >> route.depth;
            return count;
        }
        ASSERT(count < DICT_STEP_SLOTS);
        slots[count++] = slot;
    }
    cursor->position = (cursor->position | within) + 1;
    cursor->done = cursor->position == 0;
    return count;
}

size_t dict_next(const struct dict *dict, struct cursor *cursor, size_t wanted,
                 dict_slot *slots[DICT_STEP_SLOTS])
{
    size_t count = 0;
    cursor->done |= dict->count == 0;
    while (count == 0 && !cursor->done)
        count = next_in_segment(dict, cursor, MIN(MAX(wanted, 1), DICT_STEP_WANTED), slots);
    return count;
}

HOT_PATH size_t dict_next_entries(const struct dict *dict, struct cursor *cursor, size_t wanted,
                                  struct entry *entries[DICT_STEP_SLOTS])
{
    dict_slot *slots[DICT_STEP_SLOTS];
    size_t count = dict_next(dict, cursor, wanted, slots);
    for (size_t i = 0; i < count; i++) {
        entries[i] = dict_entry(slots[i]);
        prefetch_entry(slots[i]);
    }
    return count;
}

size_t dict_compact(struct dict *dict, struct cursor *cursor, dict_slot *slots[DICT_STEP_SLOTS])
{
    if (dict->count > 0) {
        struct dict_route route = route_of(dict, cursor->position);
        route.address = (uintptr_t)bulk_compact(segment_of(route), segment_size(segment_of(route)->length));
        set_routes(dict, cursor->position, route);
    }
    size_t count = dict_next(dict, cursor, DICT_STEP_WANTED, slots);
    for (size_t i = 0; i < count; i++)
        cache_fetch(dict_entry(slots[i]));
    for (size_t i = 0; i < count; i++)
        dict_replace(slots[i], entry_compact(dict_entry(slots[i])));
    return count;
}

size_t dict_take_some(struct dict *dict, struct entry *entries[DICT_STEP_SLOTS])
{
    size_t count = 0;
    while (count == 0 && dict->directory) {
        struct dict_route *route = &dict->directory[dict->routes_taken];
        struct segment *segment = segment_of(*route);
        for (dict_slot *slot = segment->slots; segment->count > 0 && count < DICT_STEP_SLOTS; slot++) {
            if (*slot == EMPTY)
                continue;
            cache_fetch(entries[count++] = dict_entry(slot));
            *slot = EMPTY;
            segment->count--;
            dict->count--;
        }
        if (segment->count > 0)
            break;
        free_segment(dict, segment);
        dict->routes_taken += 1U << (dict->depth - route->depth);
        if (dict->routes_taken >> dict->depth)
            finish(dict);
    }
    return count;
}

bool dict_free_some(struct dict *dict)
{
    struct entry *entries[DICT_STEP_SLOTS];
    size_t count = dict_take_some(dict, entries);
    for (size_t i = 0; i < count; i++)
        entry_free(entries[i]);
    return dict->directory != NULL;
}

size_t dict_memory(const struct dict *dict)
{
    struct entry *entries[DICT_STEP_SLOTS];
    size_t count = dict_next_entries(dict, &(struct cursor){0}, DICT_STEP_WANTED, entries), sampled = 0;
    for (size_t i = 0; i < count; i++)
        sampled += bulk_footprint(entry_size(entries[i]));
    return dict->table_bytes + (count ? sampled * dict->count / count : 0);
}
