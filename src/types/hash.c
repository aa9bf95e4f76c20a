/* Packed, the value is the encoding, a byte for the number of pairs, and each field and value as an item.
 * An item is a varint code and a body: up to 8, the code is the size of a zigzag integer, and past that it
 * gives the length of a text. */
#include "types/hash.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/varint.h"
#include "types/timed_hash.h"

enum {
    PACKED_HEADER_SIZE = 2,
    PACKED_MAX_PAIRS = HASH_STEP_PAIRS,
    PACKED_MAX_SIZE = 8000,
    FIRST_TEXT_CODE = sizeof(uint64_t) + 1,
    FEW_PAIRS = 8,
    FILTER_WORDS = 32,
};

struct entry *hash_create(struct bytes key)
{
    const char empty[PACKED_HEADER_SIZE] = {HASH_PACKED, 0};
    return entry_create(key, TYPE_HASH, (struct bytes){empty, sizeof empty}, DEADLINE_NONE);
}

static uint8_t *packed_count(const struct entry *hash)
{
    return (uint8_t *)entry_value_data(hash) + 1;
}

struct item {
    size_t code;
    struct bytes body;
};

/* An integer's body is put in `word`. */
static ALWAYS_INLINE struct item item_of(struct bytes text, uint64_t *word)
{
    int64_t integer;
    if (!bytes_to_i64(text, &integer))
        return (struct item){FIRST_TEXT_CODE + text.length, text};
    *word = zigzag(integer);
    size_t size = bits_to_bytes(bits_needed(*word));
    return (struct item){size, {(const char *)word, size}};
}

static ALWAYS_INLINE struct scalar scalar_of_item(struct item item)
{
    return item.code < FIRST_TEXT_CODE ? scalar_of_integer(unzigzag(bytes_to_word(item.body)))
                                       : scalar_of_bytes(item.body);
}

static ALWAYS_INLINE struct item read_item(const char **at)
{
    size_t code = varint_read(at), size = MIN(code, code - FIRST_TEXT_CODE);
    *at += size;
    return (struct item){code, {*at - size, size}};
}

static ALWAYS_INLINE struct hash_pair read_pair(const char **at)
{
    struct item field = read_item(at);
    return (struct hash_pair){scalar_of_item(field), scalar_of_item(read_item(at))};
}

static struct hash_pair pair_of(const struct entry *entry)
{
    return (struct hash_pair){scalar_of_bytes(entry_key(entry)), scalar_of_bytes(entry_value(entry))};
}

struct place {
    size_t number;
    struct bytes pair; /* the packed field and value; none, after the last pair, if the field is missing */
    struct item value;
};

static ALWAYS_INLINE struct place packed_find(const struct entry *hash, struct bytes field)
{
    struct item wanted = item_of(field, &(uint64_t){0});
    const char *at = entry_value_data(hash) + PACKED_HEADER_SIZE;
    size_t count = *packed_count(hash);
    for (size_t number = 0; number < count; number++) {
        const char *start = at;
        struct item name = read_item(&at), held = read_item(&at);
        if (name.code == wanted.code && memory_equal(name.body.data, wanted.body.data, wanted.body.length))
            return (struct place){number, {start, (size_t)(at - start)}, held};
    }
    return (struct place){count, {at, 0}};
}

size_t hash_packed_number(const struct entry *hash, struct bytes field)
{
    return packed_find(hash, field).number;
}

struct hash_pair hash_packed_pair(const struct entry *hash, size_t number)
{
    const char *at = entry_value_data(hash) + PACKED_HEADER_SIZE;
    for (; number > 0; number--)
        read_pair(&at);
    return read_pair(&at);
}

size_t hash_length(const struct entry *hash)
{
    const struct dict *dict = hash_dict(hash);
    return dict ? dict->count : *packed_count(hash);
}

bool hash_get(const struct entry *hash, struct bytes field, struct scalar *value)
{
    const struct dict *dict = hash_dict(hash);
    if (!dict) {
        struct place place = packed_find(hash, field);
        *value = scalar_of_item(place.value);
        return place.pair.length > 0;
    }
    const struct entry *entry = dict_get(dict, field);
    if (entry)
        *value = scalar_of_bytes(entry_value(entry));
    return entry != NULL;
}

static bool dict_set(struct entry *hash, struct bytes field, struct bytes value)
{
    struct dict *dict = entry_object(hash);
    uint64_t field_hash = digest_keyed(field);
    dict_slot *slot = dict_find(dict, field, field_hash);
    if (!slot) {
        dict_insert(dict, entry_create(field, TYPE_STRING, value, DEADLINE_NONE), field_hash);
        return true;
    }
    struct entry *entry = dict_entry(slot);
    entry_set_value(&entry, value);
    if (UNLIKELY(entry->has_deadline))
        timed_hash_note_move(hash, dict_entry(slot), entry);
    dict_replace(slot, entry);
    return false;
}

static void unpack(struct entry **hash)
{
    struct entry *large = hash_create(BYTES(""));
    entry_set_object(&large, HASH_DICT, memory_allocate_zeroed(sizeof(struct dict)));
    struct hash_pair pairs[HASH_STEP_PAIRS];
    size_t count = hash_next(*hash, &(struct cursor){0}, HASH_STEP_PAIRS, pairs);
    char rooms[2][INTEGER_TEXT_SIZE];
    for (size_t i = 0; i < count; i++) {
        struct bytes field = scalar_bytes(pairs[i].field, rooms[0]);
        dict_set(large, field, scalar_bytes(pairs[i].value, rooms[1]));
        if (hash_is_timed(*hash))
            hash_set_field_deadline(&large, field, hash_field_deadline_ms(*hash, field));
    }
    entry_set_value(hash, entry_value(large));
    entry_free(large);
}

/* Puts a pair in place of the bytes of `old`, which are none for a new field. False if it does not fit. */
static bool packed_put(struct entry **hash, struct bytes old, struct bytes field, struct bytes value)
{
    struct item name = item_of(field, &(uint64_t){0}), held = item_of(value, &(uint64_t){0});
    size_t size = varint_size(name.code) + name.body.length + varint_size(held.code) + held.body.length;
    bool is_timed = hash_is_timed(*hash);
    size_t deadlines_size = is_timed ? timed_hash_packed_size(*hash) : 0;
    if (*packed_count(*hash) + (old.length == 0) > PACKED_MAX_PAIRS ||
        (*hash)->value_length - deadlines_size - old.length + size > PACKED_MAX_SIZE)
        return false;
    char *to = entry_splice(hash, (size_t)(old.data - entry_value_data(*hash)), old.length, size);
    to = bytes_copy(varint_write(to, name.code), name.body);
    bytes_copy(varint_write(to, held.code), held.body);
    *packed_count(*hash) += old.length == 0;
    if (UNLIKELY(is_timed) && old.length == 0)
        timed_hash_add_code(hash);
    return true;
}

bool hash_set(struct entry **hash, struct bytes field, struct bytes value)
{
    if (!hash_dict(*hash)) {
        struct bytes old = packed_find(*hash, field).pair;
        if (packed_put(hash, old, field, value))
            return old.length == 0;
        unpack(hash);
    }
    return dict_set(*hash, field, value);
}

/* Marks a field in a filter. Returns whether it, or one like it, was marked before. */
static bool mark(uint64_t filter[FILTER_WORDS], struct item field)
{
    uint64_t digest = digest_plain(field.body, 0), bit = (uint64_t)1 << digest % 64;
    uint64_t *word = &filter[digest / 64 % FILTER_WORDS], before = *word;
    *word |= bit;
    return before & bit;
}

/* Spares most of the new fields their search. */
static NEVER_INLINE size_t set_many_in_packed(struct entry **hash, const struct bytes pairs[], size_t count)
{
    uint64_t filter[FILTER_WORDS] = {0};
    const char *at = entry_value_data(*hash) + PACKED_HEADER_SIZE;
    for (unsigned left = *packed_count(*hash); left > 0; left--) {
        mark(filter, read_item(&at));
        read_item(&at);
    }
    size_t added = 0;
    for (size_t i = 0; i < count; i += 2) {
        struct bytes end = {entry_value_data(*hash) + (*hash)->value_length, 0};
        added += (entry_encoding(*hash) == HASH_PACKED && !mark(filter, item_of(pairs[i], &(uint64_t){0})) &&
                  packed_put(hash, end, pairs[i], pairs[i + 1])) ||
                 hash_set(hash, pairs[i], pairs[i + 1]);
    }
    return added;
}

size_t hash_set_pairs(struct entry **hash, const struct bytes pairs[], size_t count)
{
    if (count / 2 > FEW_PAIRS && entry_encoding(*hash) == HASH_PACKED) {
        if (count / 2 <= PACKED_MAX_PAIRS)
            return set_many_in_packed(hash, pairs, count);
        unpack(hash);
    }
    size_t added = 0;
    for (size_t i = 0; i < count; i += 2)
        added += hash_set(hash, pairs[i], pairs[i + 1]);
    return added;
}

bool hash_delete(struct entry **hash, struct bytes field)
{
    if (UNLIKELY(hash_is_timed(*hash)))
        hash_set_field_deadline(hash, field, DEADLINE_NONE);
    struct dict *dict = hash_dict(*hash);
    if (dict) {
        uint64_t field_hash = digest_keyed(field);
        dict_slot *slot = dict_find(dict, field, field_hash);
        if (slot)
            entry_free(dict_remove(dict, slot, field_hash));
        return slot != NULL;
    }
    struct place place = packed_find(*hash, field);
    if (place.pair.length == 0)
        return false;
    entry_splice(hash, (size_t)(place.pair.data - entry_value_data(*hash)), place.pair.length, 0);
    if (UNLIKELY(hash_is_timed(*hash)))
        timed_hash_remove_code(hash, place.number);
    --*packed_count(*hash);
    return true;
}

size_t hash_next(const struct entry *hash, struct cursor *cursor, size_t wanted,
                 struct hash_pair pairs[HASH_STEP_PAIRS])
{
    const struct dict *dict = hash_dict(hash);
    if (dict) {
        struct entry *entries[DICT_STEP_SLOTS];
        size_t count = dict_next_entries(dict, cursor, wanted, entries);
        for (size_t i = 0; i < count; i++)
            pairs[i] = pair_of(entries[i]);
        return count;
    }
    size_t count = cursor->done ? 0 : *packed_count(hash);
    const char *at = entry_value_data(hash) + PACKED_HEADER_SIZE;
    for (size_t i = 0; i < count; i++)
        pairs[i] = read_pair(&at);
    cursor->done = true;
    return count;
}

struct hash_pair hash_random(const struct entry *hash, uint64_t *random_state)
{
    const struct dict *dict = hash_dict(hash);
    return dict ? pair_of(dict_random(dict, random_state))
                : hash_packed_pair(hash, random_below(random_state, *packed_count(hash)));
}

static bool is_large(const struct entry *hash)
{
    return entry_encoding(hash) == HASH_DICT;
}

static const char *encoding_name(const struct entry *hash)
{
    return is_large(hash) ? "hashtable" : "listpack";
}

static bool approach(struct approach *approach)
{
    return approach_dict(approach, entry_object(approach->entry));
}

const struct value_methods hash_methods = {encoding_name,   is_large,           dict_value_memory,
                                           dict_value_copy, dict_value_compact, dict_value_free_some,
                                           approach};
