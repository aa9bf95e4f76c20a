#include "types/set.h"

#include "base/memory.h"
#include "base/random.h"
#include "types/set_large.h"
#include "types/set_small.h"
#include "types/value.h"

struct entry *set_create(struct bytes key)
{
    struct entry *set = entry_create(key, TYPE_SET, BYTES(""), DEADLINE_NONE);
    small_ids_pack(&set, NULL, 0);
    return set;
}

size_t set_length(const struct entry *set)
{
    return entry_encoding(set) == SET_LARGE ? large_set_length(set_large(set)) : small_set_length(set);
}

void set_probe(const struct entry *set, const struct bytes members[], size_t count, bool found[])
{
    if (entry_encoding(set) == SET_LARGE) {
        large_set_probe(set_large(set), members, count, found);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t id;
        found[i] = entry_encoding(set) == SET_TEXTS ? small_texts_has(set, members[i])
                                                    : set_parse_id(members[i], &id) && small_ids_has(set, id);
    }
}

void set_probe_batch(const struct entry *set, const struct set_batch *batch, bool found[])
{
    if (!batch->has_ids) {
        set_probe(set, batch->texts, batch->count, found);
    } else if (entry_encoding(set) == SET_LARGE) {
        large_set_probe_ids(set_large(set), batch->ids, batch->count, found);
    } else if (entry_encoding(set) == SET_INTEGERS) {
        small_ids_probe(set, batch->ids, batch->count, found);
    } else {
        char room[INTEGER_TEXT_SIZE];
        for (size_t i = 0; i < batch->count; i++)
            found[i] = small_texts_has(set, set_format_id(room, batch->ids[i]));
    }
}

static void add_batch_to_large(struct large_set *large, const struct set_batch *batch)
{
    if (batch->has_ids)
        large_set_add_ids(large, batch->ids, batch->count);
    else
        large_set_add(large, batch->texts, batch->count);
}

static NEVER_INLINE void make_large(struct entry **set)
{
    struct set_batch batch;
    set_next(*set, &(struct cursor){0}, SET_STEP_MEMBERS, &batch);
    struct large_set *large = large_set_create();
    add_batch_to_large(large, &batch);
    entry_set_object(set, SET_LARGE, large);
}

/* Every small set of integers fits as text. */
static NEVER_INLINE void spell_out(struct entry **set)
{
    struct set_batch batch;
    set_next(*set, &(struct cursor){0}, SET_STEP_MEMBERS, &batch);
    small_texts_clear(set);
    char room[INTEGER_TEXT_SIZE];
    for (size_t i = 0; i < batch.count; i++)
        small_texts_add(set, set_format_id(room, batch.ids[i]));
}

static enum small_outcome add_to_small(struct entry **set, struct bytes member)
{
    if (entry_encoding(*set) == SET_INTEGERS) {
        uint64_t id;
        if (set_parse_id(member, &id))
            return small_ids_add(set, id);
        spell_out(set);
    }
    return small_texts_add(set, member);
}

size_t set_add(struct entry **set, const struct bytes members[], size_t count)
{
    size_t added = 0, at = 0;
    while (at < count && entry_encoding(*set) != SET_LARGE) {
        enum small_outcome outcome = add_to_small(set, members[at]);
        if (outcome == SMALL_HAS_NO_ROOM)
            make_large(set);
        else
            at++;
        added += outcome == SMALL_ADDED;
    }
    for (; at < count; at += SET_STEP_MEMBERS)
        added += large_set_add(entry_object(*set), members + at, MIN(count - at, SET_STEP_MEMBERS));
    /* A set that comes in one piece may never grow again. This costs little beside the adding. */
    if (added > SET_STEP_MEMBERS && added > set_length(*set) / 2)
        large_set_tighten(entry_object(*set));
    return added;
}

void set_add_batch(struct entry **set, const struct set_batch *batch)
{
    if (entry_encoding(*set) == SET_LARGE) {
        add_batch_to_large(set_large(*set), batch);
    } else if (!batch->has_ids) {
        set_add(set, batch->texts, batch->count);
    } else if (set_length(*set) == 0) {
        small_ids_pack(set, batch->ids, (unsigned)batch->count);
    } else {
        for (size_t i = 0; i < batch->count; i++) {
            char room[INTEGER_TEXT_SIZE];
            if (entry_encoding(*set) != SET_INTEGERS ||
                small_ids_add(set, batch->ids[i]) == SMALL_HAS_NO_ROOM)
                set_add(set, (struct bytes[]){set_format_id(room, batch->ids[i])}, 1);
        }
    }
}

bool set_add_block(struct entry **set, struct block *block)
{
    struct set_batch batch;
    batch.count = block->rows;
    batch.has_ids = true;
    block_ids(block, batch.ids);
    bool is_valid = block->columns == 0 && batch.ids[0] >= block->base_id;
    for (size_t i = 1; i < batch.count; i++)
        is_valid &= batch.ids[i - 1] < batch.ids[i];

    if (is_valid && entry_encoding(*set) == SET_LARGE && grid_append(&set_large(*set)->ids, block))
        return true;
    block_free(block);
    if (is_valid)
        set_add_batch(set, &batch);
    return is_valid;
}

size_t set_remove(struct entry **set, const struct bytes members[], size_t count)
{
    size_t removed = 0;
    if (entry_encoding(*set) == SET_LARGE) {
        for (size_t at = 0; at < count; at += SET_STEP_MEMBERS)
            removed += large_set_remove(set_large(*set), members + at, MIN(count - at, SET_STEP_MEMBERS));
        return removed;
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t id;
        removed += entry_encoding(*set) == SET_TEXTS
                       ? small_texts_remove(set, members[i])
                       : set_parse_id(members[i], &id) && small_ids_remove(set, id);
    }
    return removed;
}

void set_next(const struct entry *set, struct cursor *cursor, size_t wanted, struct set_batch *batch)
{
    if (entry_encoding(set) == SET_LARGE) {
        large_set_next(set_large(set), cursor, wanted, batch);
        return;
    }
    batch->count = cursor->done ? 0 : small_set_length(set);
    batch->has_ids = entry_encoding(set) == SET_INTEGERS;
    if (batch->has_ids)
        small_ids_unpack(set, batch->ids);
    else
        small_texts_unpack(set, batch->texts);
    cursor->done = true;
}

struct bytes set_random(const struct entry *set, uint64_t *random_state, char room[INTEGER_TEXT_SIZE])
{
    if (entry_encoding(set) == SET_LARGE)
        return large_set_random(set_large(set), random_state, room);
    unsigned index = (unsigned)random_below(random_state, small_set_length(set));
    return entry_encoding(set) == SET_TEXTS ? small_texts_at(set, index)
                                            : set_format_id(room, small_ids_at(set, index));
}

static bool is_large(const struct entry *set)
{
    return entry_encoding(set) == SET_LARGE;
}

static const char *encoding_name(const struct entry *set)
{
    if (is_large(set))
        return set_large(set)->texts.count > 0 ? "hashtable" : "intset";
    return entry_encoding(set) == SET_TEXTS ? "listpack" : "intset";
}

static size_t memory(const struct entry *set)
{
    const struct large_set *large = entry_object(set);
    return bulk_footprint(sizeof *large) + grid_bytes(&large->ids) + dict_memory(&large->texts);
}

static void *copy(const struct entry *set)
{
    return large_set_copy(entry_object(set));
}

static void compact(struct entry *set, struct cursor *cursor)
{
    /* The value keeps its size, so the entry stays where it is. */
    entry_set_object(&set, SET_LARGE, large_set_compact(entry_object(set), cursor));
}

static bool free_some(struct entry *set)
{
    return large_set_free_some(entry_object(set));
}

static bool approach(struct approach *approach)
{
    const struct large_set *large = entry_object(approach->entry);
    if (approach->step == 2)
        approach->is_id = set_parse_id(approach->member, &approach->code);
    return approach_member(approach, &large->ids, &large->texts);
}

const struct value_methods set_methods = {encoding_name, is_large,  memory,  copy,
                                          compact,       free_some, approach};
