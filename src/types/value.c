#include "types/value.h"

#include "base/memory.h"
#include "base/number.h"
#include "types/hash.h"

static const char *const TYPE_NAMES[] = {
    [TYPE_NONE] = "none", [TYPE_STRING] = "string", [TYPE_HASH] = "hash",
    [TYPE_LIST] = "list", [TYPE_SET] = "set",       [TYPE_ZSET] = "zset",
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

/* Redis's name for the nearest of its own encodings, since tools know no others. */
const char *value_encoding_name(const struct entry *entry)
{
    if (entry_type(entry) == TYPE_HASH)
        return hash_dict(entry) ? "hashtable" : "listpack";
    if (bytes_to_i64(entry_value(entry), &(int64_t){0}))
        return "int";
    return entry->value_length <= 44 ? "embstr" : "raw";
}

/* Large values that are nothing but a dict of plain entries share all their handling. */
static struct dict *plain_dict(const struct entry *entry)
{
    return entry_type(entry) == TYPE_HASH ? hash_dict(entry) : NULL;
}

bool value_is_large(const struct entry *entry)
{
    return plain_dict(entry) != NULL;
}

size_t value_memory(const struct entry *entry)
{
    const struct dict *dict = plain_dict(entry);
    return bulk_footprint(entry_size(entry)) + (dict ? sizeof *dict + dict_memory(dict) : 0);
}

static struct dict *copy_dict(const struct dict *dict)
{
    struct dict *copy = memory_allocate_zeroed(sizeof *copy);
    struct entry *entries[DICT_STEP_SLOTS];
    for (struct cursor cursor = {0}; !cursor.done;) {
        size_t count = dict_next_entries(dict, &cursor, DICT_STEP_WANTED, entries);
        for (size_t i = 0; i < count; i++) {
            struct bytes key = entry_key(entries[i]);
            dict_insert(copy, entry_create(key, TYPE_STRING, entry_value(entries[i]), DEADLINE_NONE),
                        digest_keyed(key));
        }
    }
    return copy;
}

struct entry *value_copy(const struct entry *entry, struct bytes key)
{
    struct entry *copy = entry_create(key, entry_type(entry), entry_value(entry), entry_deadline_ms(entry));
    if (plain_dict(entry))
        entry_set_object(&copy, entry_encoding(entry), copy_dict(plain_dict(entry)));
    return copy;
}

void value_compact(struct entry *entry, struct cursor *cursor)
{
    dict_slot *slots[DICT_STEP_SLOTS];
    dict_compact(plain_dict(entry), cursor, slots);
}

bool value_free_some(struct entry *entry)
{
    struct dict *dict = plain_dict(entry);
    if (dict && dict_free_some(dict))
        return true;
    memory_free(dict);
    entry_free(entry);
    return false;
}
