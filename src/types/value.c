#include "types/value.h"

#include "base/cache.h"
#include "base/memory.h"
#include "base/number.h"
#include "types/hll.h"
#include "types/timed_hash.h"

static const char *const TYPE_NAMES[] = {
    [TYPE_NONE] = "none", [TYPE_STRING] = "string", [TYPE_HASH] = "hash",     [TYPE_LIST] = "list",
    [TYPE_SET] = "set",   [TYPE_ZSET] = "zset",     [TYPE_STREAM] = "stream",
};

const char *value_type_name(enum value_type type)
{
    return TYPE_NAMES[type];
}

enum value_type value_type_named(struct bytes name)
{
    enum value_type type = COUNT_OF(TYPE_NAMES) - 1;
    while (type != TYPE_NONE && !bytes_is(name, TYPE_NAMES[type]))
        type--;
    return type;
}

static const struct value_methods *methods_of(const struct entry *entry)
{
    static const struct value_methods *const methods[] = {[TYPE_HASH] = &hash_methods,
                                                          [TYPE_LIST] = &list_methods,
                                                          [TYPE_SET] = &set_methods,
                                                          [TYPE_ZSET] = &zset_methods,
                                                          [TYPE_STREAM] = &stream_methods};
    return hash_is_timed(entry) ? &timed_hash_methods : methods[entry_type(entry)];
}

/* Redis's name for the nearest of its own encodings, since tools know no others. */
const char *value_encoding_name(const struct entry *entry)
{
    return entry_type(entry) == TYPE_STRING ? value_string_encoding_name(entry_value(entry))
                                            : methods_of(entry)->encoding_name(entry);
}

const char *value_string_encoding_name(struct bytes value)
{
    return bytes_to_i64(value, &(int64_t){0}) ? "int" : value.length <= 44 ? "embstr" : "raw";
}

bool value_is_large(const struct entry *entry)
{
    return entry_type(entry) != TYPE_STRING && methods_of(entry)->is_large(entry);
}

size_t value_memory(const struct entry *entry)
{
    return bulk_footprint(entry_size(entry)) + (value_is_large(entry) ? methods_of(entry)->memory(entry) : 0);
}

struct entry *value_copy(const struct entry *entry, struct bytes key)
{
    struct entry *copy = entry_create(key, entry_type(entry), entry_value(entry), entry_deadline_ms(entry));
    if (value_is_large(entry))
        entry_set_object(&copy, entry_encoding(entry), methods_of(entry)->copy(entry));
    return copy;
}

void value_compact(struct entry *entry, struct cursor *cursor)
{
    methods_of(entry)->compact(entry, cursor);
}

void value_compact_whole(struct entry **entry, struct cursor *cursor)
{
    *entry = entry_compact(*entry);
    if (value_is_large(*entry))
        value_compact(*entry, cursor);
    else
        cursor->done = true;
}

bool value_free_some(struct entry *entry)
{
    if (value_is_large(entry) && methods_of(entry)->free_some(entry))
        return true;
    entry_free(entry);
    return false;
}

void value_free(struct entry *entry)
{
    while (value_free_some(entry))
        ;
}

bool value_approach(struct approach *approach)
{
    const struct entry *entry = approach->entry;
    if (approach->step++ > 0)
        return methods_of(entry)->approach(approach);
    if (value_is_large(entry)) {
        cache_fetch_range(entry_object(entry), CACHE_LINE_SIZE);
        return true;
    }
    /* Of a dense sketch, only the header and one register are read. */
    if (entry->value_length == HLL_DENSE_SIZE && entry_type(entry) == TYPE_STRING) {
        cache_fetch(entry_value_data(entry) + HLL_HEADER_SIZE);
        if (approach->member.data)
            cache_fetch(entry_value_data(entry) + hll_dense_offset(hll_vote_of(approach->member).index));
        return false;
    }
    /* The processor follows a longer one by itself. */
    cache_fetch_range(entry, MIN(entry_size(entry), KIB));
    return false;
}

bool approach_dict(struct approach *approach, const struct dict *dict)
{
    if (!approach->member.data)
        return false;
    switch (approach->dict_step++) {
    case 0:
        approach->code = digest_keyed(approach->member);
        dict_prefetch_route(dict, approach->code);
        return true;
    case 1:
        dict_prefetch_slot(dict, approach->code);
        return true;
    default:
        dict_prefetch_entry(dict, approach->code);
        return false;
    }
}

bool approach_member(struct approach *approach, const struct grid *ids, const struct dict *texts)
{
    if (!approach->is_id)
        return approach_dict(approach, texts);
    const struct block *block = tree_approach(&ids->tree, approach->code, &approach->in_tree);
    if (block)
        block_prefetch(block);
    return ids->rows > 0 && !block;
}

size_t dict_value_memory(const struct entry *entry)
{
    return sizeof(struct dict) + dict_memory(entry_object(entry));
}

void *dict_value_copy(const struct entry *entry)
{
    struct dict *copy = memory_allocate(sizeof *copy);
    *copy = dict_copy(entry_object(entry));
    return copy;
}

void dict_value_compact(struct entry *entry, struct cursor *cursor)
{
    dict_slot *slots[DICT_STEP_SLOTS];
    dict_compact(entry_object(entry), cursor, slots);
}

bool dict_value_free_some(struct entry *entry)
{
    if (dict_free_some(entry_object(entry)))
        return true;
    memory_free(entry_object(entry));
    return false;
}
