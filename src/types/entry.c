#include "types/entry.h"

#include "base/memory.h"

struct entry *entry_create(struct bytes key, enum value_type type, struct bytes value, int64_t deadline_ms)
{
    ASSERT(key.length <= ENTRY_MAX_LENGTH && value.length <= ENTRY_MAX_LENGTH);
    struct entry header = {.key_length = (uint32_t)key.length,
                           .value_length = (uint32_t)value.length,
                           .has_deadline = deadline_ms != DEADLINE_NONE,
                           .type = type};
    struct entry *entry = bulk_allocate(entry_size(&header));
    *entry = header;
    char *end = bytes_copy(bytes_copy(entry->data, key), value);
    if (header.has_deadline)
        save_u64(end, (uint64_t)deadline_ms);
    return entry;
}

void entry_free(struct entry *entry)
{
    bulk_free(entry, entry_size(entry));
}

struct entry *entry_compact(struct entry *entry)
{
    return bulk_compact(entry, entry_size(entry));
}

char *entry_splice(struct entry **entry, size_t offset, size_t removed, size_t added)
{
    if (added == removed)
        return entry_value_data(*entry) + offset;

    size_t size = entry_size(*entry), start = sizeof **entry + (*entry)->key_length + offset;
    size_t length = (*entry)->value_length - removed + added;
    ASSERT(length <= ENTRY_MAX_LENGTH);
    if (added > removed)
        *entry = bulk_resize(*entry, size, size - removed + added);
    memmove((char *)*entry + start + added, (char *)*entry + start + removed, size - start - removed);
    if (added < removed)
        *entry = bulk_resize(*entry, size, size - removed + added);
    (*entry)->value_length = (uint32_t)length;
    return (char *)*entry + start;
}

void entry_set_value(struct entry **entry, struct bytes value)
{
    bytes_copy(entry_splice(entry, 0, (*entry)->value_length, value.length), value);
}

void entry_set_deadline(struct entry **entry, int64_t deadline_ms)
{
    bool wanted = deadline_ms != DEADLINE_NONE;
    if (wanted != (*entry)->has_deadline) {
        size_t size = entry_size(*entry);
        *entry = bulk_resize(*entry, size, wanted ? size + 8 : size - 8);
        (*entry)->has_deadline = wanted;
    }
    if (wanted)
        save_u64(entry_value_data(*entry) + (*entry)->value_length, (uint64_t)deadline_ms);
}

void entry_set_object(struct entry **entry, unsigned encoding, void *object)
{
    char *value = entry_splice(entry, 0, (*entry)->value_length, 1 + sizeof object);
    value[0] = (char)encoding;
    save_u64(value + 1, (uintptr_t)object);
}
