/* A hash table of entries, at about 11 bytes each, that never pauses to grow. Command thread only.
 *
 * The top bits of a hash pick a segment of at most 1,000 slots, through a directory (extendible hashing), so
 * growing copies or splits one segment at a time. A slot is one word: the next bits of the hash, then the
 * entry's address. Slots are kept in order, each at or after the place that its hash gives it, so a walk goes
 * in the order of hashes, and a cursor is just a hash.
 *
 * Hashes are those of digest_keyed. The dict owns its entries, but not what their values point to. */
#pragma once

#include "base/cursor.h"
#include "base/digest.h"
#include "types/entry.h"

struct dict_route;

/* A zeroed dict is empty. Nothing points back at it, so it can be moved. */
struct dict {
    struct dict_route *directory;
    uint64_t count;
    /* Gives each dict its own order: filling one from a walk of another would otherwise crowd one spot. */
    uint64_t salt;
    uint64_t table_bytes; /* the directory and the segments */
    unsigned depth;
    unsigned routes_taken; /* by dict_take_some */
};

/* Valid until an entry is added or removed. */
typedef uint64_t dict_slot;

static ALWAYS_INLINE struct entry *dict_entry(const dict_slot *slot)
{
    return (struct entry *)(uintptr_t)((*slot << 2) & 0x0000fffffffffff8U);
}

/* Whether the entry has a deadline, known without loading it. */
static ALWAYS_INLINE bool dict_has_deadline(const dict_slot *slot)
{
    return *slot & 1;
}

/* Puts another entry with the same key in the slot; also to be called after moving or changing one. */
static ALWAYS_INLINE void dict_replace(dict_slot *slot, const struct entry *entry)
{
    *slot = (*slot >> 46 << 46) | (uintptr_t)entry >> 2 | entry->has_deadline;
}

/* NULL if there is no such key. */
dict_slot *dict_find(const struct dict *dict, struct bytes key, uint64_t hash);

/* The same for callers that have no hash at hand. */
struct entry *dict_get(const struct dict *dict, struct bytes key);

/* Three steps that bring in what dict_find will read. Leave some time after each; a dict that is much used
 * can do without the first. The last returns the entry that is likely to be the key's, or NULL if the key is
 * surely missing. */
void dict_prefetch_route(const struct dict *dict, uint64_t hash);
void dict_prefetch_slot(const struct dict *dict, uint64_t hash);
const struct entry *dict_prefetch_entry(const struct dict *dict, uint64_t hash);

/* The key must be new. */
dict_slot *dict_insert(struct dict *dict, struct entry *entry, uint64_t hash);

/* For a dict that is a set: adds an entry with no value, unless the key is there. Returns whether it did. */
bool dict_add_key(struct dict *dict, struct bytes key);

/* With copies of the entries, whose values point to nothing. */
struct dict dict_copy(const struct dict *dict);

/* The entry becomes the caller's. */
struct entry *dict_remove(struct dict *dict, dict_slot *slot, uint64_t hash);

/* An entry picked at random, each as likely as any other. The dict is not empty. */
struct entry *dict_random(const struct dict *dict, uint64_t *random_state);

enum {
    /* Room for the result of dict_next. */
    DICT_STEP_SLOTS = 80,
    DICT_STEP_WANTED = 64,
};

/* The next slots in the order of the walk: about `wanted` of them, which is at most DICT_STEP_WANTED, and
 * none only at the end. */
size_t dict_next(const struct dict *dict, struct cursor *cursor, size_t wanted,
                 dict_slot *slots[DICT_STEP_SLOTS]);

/* A cursor as a number that every client can hold: the low bits of a position are always zero. */
static inline uint64_t dict_cursor_for_client(struct cursor cursor)
{
    return cursor.done ? 0 : cursor.position >> 11;
}

static inline struct cursor dict_cursor_from_client(uint64_t number)
{
    return (struct cursor){number << 11};
}

/* As dict_next, for callers that will read every entry, which this starts to load. */
size_t dict_next_entries(const struct dict *dict, struct cursor *cursor, size_t wanted,
                         struct entry *entries[DICT_STEP_SLOTS]);

/* Lets the allocator move the next few entries and their segment, and returns their slots as dict_next does.
 */
size_t dict_compact(struct dict *dict, struct cursor *cursor, dict_slot *slots[DICT_STEP_SLOTS]);

/* Takes a dict apart: hands over some entries, and none once it is empty. After the first call the dict is
 * good for nothing else until then. */
size_t dict_take_some(struct dict *dict, struct entry *entries[DICT_STEP_SLOTS]);

/* The same, for entries whose values point to nothing: frees some, and returns whether any are left. */
bool dict_free_some(struct dict *dict);

/* An estimate of the bytes of a dict and its entries, from a sample. */
size_t dict_memory(const struct dict *dict);
