/* The pairs of a packed hash are followed by a code for each, then by its earliest deadline, and then by a
 * byte for the size of a code. A code is 0 for no deadline, or one more than the distance from the earliest.
 *
 * Invariants:
 *  1. A packed hash is timed only while a field has a deadline.
 *  2. A large hash's order has exactly the entries that have a deadline, at their present addresses. */
#include "types/timed_hash.h"

#include "base/memory.h"
#include "types/zset.h"

enum {
    EARLIEST_SIZE = 6,
    FOOTER_SIZE = EARLIEST_SIZE + 1,
};

_Static_assert(FIELD_DEADLINE_MAX >> 8 * EARLIEST_SIZE == 0, "");

/* The object of a HASH_TIMED_DICT, in general memory. It starts as that of a HASH_DICT does. */
struct timed_dict {
    struct dict fields;
    struct entry *order;
};

static struct timed_dict *timed_dict_of(const struct entry *hash)
{
    return entry_object(hash);
}

static const struct entry *order_of(const struct entry *hash)
{
    return timed_dict_of(hash)->order;
}

/* Without the bits that alignment leaves zero, since ids that lie close take less room. */
static struct zset_member member_of(const struct entry *field)
{
    return zset_member_of_id((uintptr_t)field / _Alignof(struct entry));
}

static const struct entry *first_in_order(const struct entry *order)
{
    struct zset_item first;
    zset_read(order, 0, 1, &first);
    return (const struct entry *)(uintptr_t)(zset_member_normal(first.member).id * _Alignof(struct entry));
}

static void order_put(struct timed_dict *timed, const struct entry *field)
{
    struct zset_lookup lookup;
    zset_find(timed->order, member_of(field), &lookup);
    zset_put(&timed->order, &lookup, (double)entry_deadline_ms(field));
}

static void order_remove(struct timed_dict *timed, const struct entry *field)
{
    struct zset_lookup lookup;
    bool found = zset_find(timed->order, member_of(field), &lookup);
    ASSERT(found);
    zset_remove(&timed->order, &lookup);
}

void timed_hash_note_move(struct entry *hash, const struct entry *old, const struct entry *field)
{
    if (field == old)
        return;
    order_remove(timed_dict_of(hash), old);
    order_put(timed_dict_of(hash), field);
}

/* The deadlines of a HASH_TIMED_PACKED. */
struct codes {
    const char *data;
    size_t count, size;
    int64_t earliest_ms;
};

static struct codes codes_of(const struct entry *hash)
{
    const char *footer = entry_value_data(hash) + hash->value_length - FOOTER_SIZE;
    size_t count = hash_length(hash), size = (uint8_t)footer[EARLIEST_SIZE];
    return (struct codes){footer - count * size, count, size,
                          (int64_t)bytes_to_word((struct bytes){footer, EARLIEST_SIZE})};
}

static ALWAYS_INLINE int64_t deadline_at(struct codes codes, size_t number)
{
    uint64_t code = bytes_to_word((struct bytes){codes.data + number * codes.size, codes.size});
    return code ? codes.earliest_ms + (int64_t)code - 1 : DEADLINE_NONE;
}

size_t timed_hash_packed_size(const struct entry *hash)
{
    struct codes codes = codes_of(hash);
    return codes.count * codes.size + FOOTER_SIZE;
}

void timed_hash_add_code(struct entry **hash)
{
    size_t size = codes_of(*hash).size;
    memset(entry_splice(hash, (*hash)->value_length - FOOTER_SIZE, 0, size), 0, size);
}

void timed_hash_remove_code(struct entry **hash, size_t number)
{
    struct codes codes = codes_of(*hash);
    entry_splice(hash, (size_t)(codes.data - entry_value_data(*hash)) + number * codes.size, codes.size, 0);
}

/* Replaces all the deadlines of a packed hash, which is timed afterwards if there is any. */
static void write_codes(struct entry **hash, const int64_t deadlines_ms[], size_t count)
{
    int64_t earliest_ms = FIELD_DEADLINE_MAX, latest_ms = DEADLINE_NONE;
    for (size_t i = 0; i < count; i++) {
        if (deadlines_ms[i] != DEADLINE_NONE)
            earliest_ms = MIN(earliest_ms, deadlines_ms[i]);
        latest_ms = MAX(latest_ms, deadlines_ms[i]);
    }
    size_t old = hash_is_timed(*hash) ? timed_hash_packed_size(*hash) : 0,
           start = (*hash)->value_length - old;
    entry_value_data(*hash)[0] = latest_ms == DEADLINE_NONE ? HASH_PACKED : HASH_TIMED_PACKED;
    if (latest_ms == DEADLINE_NONE) {
        entry_splice(hash, start, old, 0);
        return;
    }
    size_t size = bits_to_bytes(bits_needed((uint64_t)(latest_ms - earliest_ms + 1)));
    char *to = entry_splice(hash, start, old, count * size + FOOTER_SIZE);
    /* What a word writes past its code, the following codes and the footer cover. */
    for (size_t i = 0; i < count; i++, to += size)
        save_u64(to, deadlines_ms[i] == DEADLINE_NONE ? 0 : (uint64_t)(deadlines_ms[i] - earliest_ms + 1));
    memcpy(to, &earliest_ms, EARLIEST_SIZE);
    to[EARLIEST_SIZE] = (char)size;
}

int64_t hash_field_deadline_ms(const struct entry *hash, struct bytes field)
{
    if (!hash_is_timed(hash))
        return DEADLINE_NONE;
    if (hash_dict(hash)) {
        const struct entry *entry = dict_get(hash_dict(hash), field);
        return entry ? entry_deadline_ms(entry) : DEADLINE_NONE;
    }
    size_t number = hash_packed_number(hash, field);
    return number < hash_length(hash) ? deadline_at(codes_of(hash), number) : DEADLINE_NONE;
}

int64_t hash_earliest_deadline_ms(const struct entry *hash)
{
    if (!hash_is_timed(hash))
        return DEADLINE_NONE;
    if (!hash_dict(hash))
        return codes_of(hash).earliest_ms;
    struct zset_item first = {.score = DEADLINE_NONE};
    if (zset_length(order_of(hash)) > 0)
        zset_read(order_of(hash), 0, 1, &first);
    return (int64_t)first.score;
}

struct scalar hash_earliest_field(const struct entry *hash)
{
    if (hash_dict(hash))
        return scalar_of_bytes(entry_key(first_in_order(order_of(hash))));
    struct codes codes = codes_of(hash);
    size_t number = 0;
    while (deadline_at(codes, number) != codes.earliest_ms)
        number++;
    return hash_packed_pair(hash, number).field;
}

size_t hash_count_due(const struct entry *hash, int64_t time_ms)
{
    if (!hash_is_timed(hash))
        return 0;
    if (hash_dict(hash))
        return zset_count_below_score(order_of(hash), (double)time_ms, false);
    struct codes codes = codes_of(hash);
    size_t due = 0;
    for (size_t i = 0; codes.earliest_ms < time_ms && i < codes.count; i++) {
        int64_t deadline_ms = deadline_at(codes, i);
        due += deadline_ms != DEADLINE_NONE && deadline_ms < time_ms;
    }
    return due;
}

static void set_in_packed(struct entry **hash, struct bytes field, int64_t deadline_ms)
{
    size_t number = hash_packed_number(*hash, field), count = hash_length(*hash);
    if (number == count)
        return;
    struct codes codes = hash_is_timed(*hash) ? codes_of(*hash) : (struct codes){0};
    int64_t deadlines_ms[HASH_STEP_PAIRS];
    for (size_t i = 0; i < count; i++)
        deadlines_ms[i] = i == number ? deadline_ms : i < codes.count ? deadline_at(codes, i) : DEADLINE_NONE;
    write_codes(hash, deadlines_ms, count);
}

/* With an empty order. */
static struct timed_dict *allocate(struct dict fields)
{
    struct timed_dict *timed = memory_allocate(sizeof *timed);
    *timed = (struct timed_dict){fields, zset_create(BYTES(""))};
    return timed;
}

static void set_in_dict(struct entry **hash, struct bytes field, int64_t deadline_ms)
{
    if (!hash_is_timed(*hash)) {
        struct dict *fields = hash_dict(*hash);
        entry_set_object(hash, HASH_TIMED_DICT, allocate(*fields));
        memory_free(fields);
    }
    struct timed_dict *timed = timed_dict_of(*hash);
    dict_slot *slot = dict_find(&timed->fields, field, digest_keyed(field));
    if (!slot)
        return;
    struct entry *entry = dict_entry(slot);
    if (entry->has_deadline && deadline_ms == DEADLINE_NONE)
        order_remove(timed, entry);
    /* This moves only an entry that gains or loses its deadline. */
    entry_set_deadline(&entry, deadline_ms);
    dict_replace(slot, entry);
    if (entry->has_deadline)
        order_put(timed, entry);
}

void hash_set_field_deadline(struct entry **hash, struct bytes field, int64_t deadline_ms)
{
    if (!hash_is_timed(*hash) && deadline_ms == DEADLINE_NONE)
        return;
    if (hash_dict(*hash))
        set_in_dict(hash, field, deadline_ms);
    else
        set_in_packed(hash, field, deadline_ms);
}

static bool is_large(const struct entry *hash)
{
    return entry_encoding(hash) == HASH_TIMED_DICT;
}

static const char *encoding_name(const struct entry *hash)
{
    return is_large(hash) ? "hashtable" : "listpackex";
}

static size_t memory(const struct entry *hash)
{
    return sizeof(struct timed_dict) + dict_memory(hash_dict(hash)) + value_memory(order_of(hash));
}

static void *copy(const struct entry *hash)
{
    struct timed_dict *timed = allocate(dict_copy(hash_dict(hash)));
    struct entry *fields[DICT_STEP_SLOTS];
    for (struct cursor cursor = {0}; !cursor.done;) {
        size_t count = dict_next_entries(&timed->fields, &cursor, DICT_STEP_WANTED, fields);
        for (size_t i = 0; i < count; i++) {
            if (fields[i]->has_deadline)
                order_put(timed, fields[i]);
        }
    }
    return timed;
}

static void compact_fields(struct entry *hash, struct cursor *cursor)
{
    struct entry *old[DICT_STEP_SLOTS];
    dict_slot *slots[DICT_STEP_SLOTS];
    struct cursor ahead = *cursor;
    size_t count = dict_next_entries(hash_dict(hash), &ahead, DICT_STEP_WANTED, old);
    size_t compacted = dict_compact(hash_dict(hash), cursor, slots);
    ASSERT(compacted == count);
    /* In the order of the moves, since an entry may have gone where an earlier one was. */
    for (size_t i = 0; i < count; i++) {
        if (dict_has_deadline(slots[i]))
            timed_hash_note_move(hash, old[i], dict_entry(slots[i]));
    }
}

/* The cursor's first inner number says whether the fields are done. */
static void compact(struct entry *hash, struct cursor *cursor)
{
    bool in_order = cursor->within[0];
    if (in_order)
        value_compact_whole(&timed_dict_of(hash)->order, cursor);
    else
        compact_fields(hash, cursor);
    *cursor = !in_order && cursor->done ? (struct cursor){.within = {true}}
                                        : (struct cursor){cursor->position, cursor->done, {in_order}};
}

static bool free_some(struct entry *hash)
{
    struct timed_dict *timed = timed_dict_of(hash);
    if (timed->order && value_free_some(timed->order))
        return true;
    timed->order = NULL;
    return dict_value_free_some(hash);
}

static bool approach(struct approach *approach)
{
    return approach_dict(approach, hash_dict(approach->entry));
}

const struct value_methods timed_hash_methods = {encoding_name, is_large,  memory,  copy,
                                                 compact,       free_some, approach};
