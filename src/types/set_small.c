#include "types/set_small.h"

#include "base/bits.h"
#include "base/cache.h"

/* Integers: the header, then each id's distance from `base`, in `width` bits. */
struct __attribute__((packed)) small_ids {
    uint8_t encoding, count, width;
    uint64_t base; /* not above any id */
    uint8_t distances[];
};

/* Texts: the header, a label for each member, then all their bytes. A search reads little but the labels. */
struct __attribute__((packed)) small_texts {
    uint8_t encoding, count;
    uint16_t labels[]; /* the length in the low byte, and a byte of the hash */
};

enum {
    LABEL_SIZE = sizeof(uint16_t),
    TEXT_MAX_LENGTH = UINT8_MAX,
    TEXTS_MAX_SIZE = 8000,
};

static ALWAYS_INLINE struct small_ids *ids_of(const struct entry *set)
{
    return (struct small_ids *)entry_value_data(set);
}

static ALWAYS_INLINE uint64_t distance_at(const struct small_ids *small, size_t index)
{
    return bits_read(small->distances, index * small->width, small->width);
}

/* Makes the value as long as `count` distances need, and keeps its start. */
static struct small_ids *resize_ids(struct entry **set, size_t count, unsigned width)
{
    size_t size = sizeof(struct small_ids) + bits_to_bytes(count * width), old_size = (*set)->value_length;
    size_t kept = MIN(size, old_size);
    entry_splice(set, kept, old_size - kept, size - kept);
    return ids_of(*set);
}

void small_ids_pack(struct entry **set, const uint64_t ids[], unsigned count)
{
    uint64_t base = count ? ids[0] : 0;
    unsigned width = count ? bits_needed(ids[count - 1] - base) : 0;
    uint8_t distances[(SET_STEP_MEMBERS + 1) * sizeof *ids];
    struct bit_writer writer = {distances};
    for (unsigned i = 0; i < count; i++)
        bit_writer_add(&writer, ids[i] - base, width);

    struct small_ids *small = resize_ids(set, count, width);
    *small = (struct small_ids){SET_INTEGERS, (uint8_t)count, (uint8_t)width, base};
    memcpy(small->distances, distances, (size_t)(bit_writer_finish(&writer) - distances));
}

uint64_t small_ids_at(const struct entry *set, unsigned index)
{
    return ids_of(set)->base + distance_at(ids_of(set), index);
}

void small_ids_unpack(const struct entry *set, uint64_t ids[SET_STEP_MEMBERS])
{
    const struct small_ids *small = ids_of(set), header = *small;
    for (size_t i = 0; i < header.count; i++)
        ids[i] = header.base + bits_read(small->distances, i * header.width, header.width);
}

/* Either way, `index` is the number of smaller ids. */
static ALWAYS_INLINE bool find_id(const struct small_ids *small, uint64_t id, size_t *index)
{
    *index = 0;
    if (small->count == 0 || id < small->base)
        return false;
    uint64_t distance = id - small->base;
    size_t at = 0;
    for (size_t left = small->count; left > 1; left -= left / 2)
        at += left / 2 & (0 - (size_t)(distance_at(small, at + left / 2) <= distance));
    uint64_t nearest = distance_at(small, at);
    *index = at + (nearest < distance);
    return nearest == distance;
}

bool small_ids_has(const struct entry *set, uint64_t id)
{
    return find_id(ids_of(set), id, &(size_t){0});
}

void small_ids_probe(const struct entry *set, const uint64_t ids[], size_t count, bool found[])
{
    if (count < small_set_length(set) / 4) {
        for (size_t i = 0; i < count; i++)
            found[i] = small_ids_has(set, ids[i]);
        return;
    }
    uint64_t held[SET_STEP_MEMBERS];
    small_ids_unpack(set, held);
    memset(found, 0, count * sizeof *found);
    set_match_ids(ids, count, held, small_set_length(set), found);
}

/* For an id that the base and the width do not reach. */
static NEVER_INLINE void add_by_repacking(struct entry **set, size_t index, uint64_t id)
{
    uint64_t ids[SET_STEP_MEMBERS];
    unsigned count = small_set_length(*set);
    small_ids_unpack(*set, ids);
    memmove(ids + index + 1, ids + index, (count - index) * sizeof *ids);
    ids[index] = id;
    small_ids_pack(set, ids, count + 1);
}

enum small_outcome small_ids_add(struct entry **set, uint64_t id)
{
    struct small_ids *small = ids_of(*set);
    size_t index, count = small->count;
    if (find_id(small, id, &index))
        return SMALL_WAS_THERE;
    if (count == SET_STEP_MEMBERS)
        return SMALL_HAS_NO_ROOM;

    unsigned width = small->width;
    if (id < small->base || id - small->base > bits_mask(width)) {
        add_by_repacking(set, index, id);
        return SMALL_ADDED;
    }
    small = resize_ids(set, count + 1, width);
    bits_move(small->distances, (index + 1) * width, index * width, (count - index) * width);
    bits_write(small->distances, index * width, width, id - small->base);
    small->count++;
    return SMALL_ADDED;
}

bool small_ids_remove(struct entry **set, uint64_t id)
{
    struct small_ids *small = ids_of(*set);
    size_t index, width = small->width;
    if (!find_id(small, id, &index))
        return false;
    small->count--;
    bits_move(small->distances, index * width, (index + 1) * width, (small->count - index) * width);
    resize_ids(set, small->count, small->width);
    return true;
}

static ALWAYS_INLINE struct small_texts *texts_of(const struct entry *set)
{
    return (struct small_texts *)entry_value_data(set);
}

/* Where a label lies in the value. The bytes of the members start where one more would. */
static ALWAYS_INLINE size_t label_offset(size_t index)
{
    return sizeof(struct small_texts) + index * LABEL_SIZE;
}

/* The hash reads only the ends and the middle. Members that it confuses merely have to be compared. */
static ALWAYS_INLINE uint16_t label_of(struct bytes member)
{
    const uint64_t odd = 0x9e3779b97f4a7c15U;
    uint64_t hash = 0;
    if (member.length >= sizeof hash) {
        size_t last = member.length - sizeof hash;
        hash = (load_u64(member.data) * odd + load_u64(member.data + last / 2)) * odd +
               load_u64(member.data + last);
    } else {
        bytes_copy((char *)&hash, member);
    }
    return (uint16_t)(hash * odd >> 56 << 8 | (uint8_t)member.length);
}

void small_texts_clear(struct entry **set)
{
    entry_set_value(set, (struct bytes){(const char[]){SET_TEXTS, 0}, sizeof(struct small_texts)});
}

void small_texts_unpack(const struct entry *set, struct bytes members[SET_STEP_MEMBERS])
{
    const struct small_texts *small = texts_of(set);
    const char *at = entry_value_data(set) + label_offset(small->count);
    for (size_t i = 0, count = small->count; i < count; at += members[i++].length) {
        members[i] = (struct bytes){at, (uint8_t)small->labels[i]};
        cache_fetch(at);
    }
}

struct bytes small_texts_at(const struct entry *set, unsigned index)
{
    const struct small_texts *small = texts_of(set);
    size_t offset = label_offset(small->count);
    for (size_t i = 0; i < index; i++)
        offset += (uint8_t)small->labels[i];
    return (struct bytes){entry_value_data(set) + offset, (uint8_t)small->labels[index]};
}

/* The member's index, or else the number of members. */
static ALWAYS_INLINE unsigned find_text(const struct entry *set, struct bytes member, uint16_t label)
{
    const struct small_texts *small = texts_of(set);
    const char *labels = entry_value_data(set) + label_offset(0),
               *end = labels + (size_t)small->count * LABEL_SIZE;
    for (const char *at = labels; (at = memchr(at, label >> 8, (size_t)(end - at))); at++) {
        unsigned index = (unsigned)(at - labels) / LABEL_SIZE;
        if (small->labels[index] == label && bytes_equal(small_texts_at(set, index), member))
            return index;
    }
    return small->count;
}

bool small_texts_has(const struct entry *set, struct bytes member)
{
    return find_text(set, member, label_of(member)) < small_set_length(set);
}

enum small_outcome small_texts_add(struct entry **set, struct bytes member)
{
    size_t count = small_set_length(*set), size = (*set)->value_length;
    uint16_t label = label_of(member);
    if (find_text(*set, member, label) < count)
        return SMALL_WAS_THERE;
    if (count == SET_STEP_MEMBERS || member.length > TEXT_MAX_LENGTH ||
        size + LABEL_SIZE + member.length > TEXTS_MAX_SIZE)
        return SMALL_HAS_NO_ROOM;

    bytes_copy(entry_splice(set, size, 0, LABEL_SIZE + member.length) + LABEL_SIZE, member);
    char *texts = entry_value_data(*set) + label_offset(count);
    memmove(texts + LABEL_SIZE, texts, size - label_offset(count));
    save_u16(texts, label);
    texts_of(*set)->count++;
    return SMALL_ADDED;
}

bool small_texts_remove(struct entry **set, struct bytes member)
{
    unsigned index = find_text(*set, member, label_of(member));
    if (index == small_set_length(*set))
        return false;
    entry_splice(set, (size_t)(small_texts_at(*set, index).data - entry_value_data(*set)), member.length, 0);
    entry_splice(set, label_offset(index), LABEL_SIZE, 0);
    texts_of(*set)->count--;
    return true;
}
