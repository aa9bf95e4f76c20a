#include "store/emit.h"

#include "store/collection.h"
#include "types/list.h"
#include "types/value.h"

enum {
    STRING_PART_SIZE = 128 * 1024
};

bool emit_takes_parts(const struct entry *entry)
{
    return entry->value_length > STRING_PART_SIZE || value_is_large(entry);
}

static void emit_string(struct record_writer *records, struct record_head *head, const struct entry *entry,
                        struct cursor *cursor)
{
    struct bytes value = entry_value(entry);
    size_t start = MIN(cursor->position, value.length);
    struct bytes part = bytes_head(bytes_slice(value, start, value.length), STRING_PART_SIZE);
    head->kind = cursor->position == 0 ? RECORD_STRING : RECORD_STRING_RANGE;
    head->numbers[0] = cursor->position == 0 ? entry_deadline_ms(entry) : (int64_t)start;
    record_write(records, head, &part, 1);
    *cursor = (struct cursor){start + part.length, start + part.length == value.length};
}

void emit_value(struct record_writer *records, unsigned database, const struct entry *entry,
                struct cursor *cursor)
{
    static const struct collection_methods *const methods[] = {[TYPE_HASH] = &hash_records,
                                                               [TYPE_LIST] = &list_records,
                                                               [TYPE_SET] = &set_records,
                                                               [TYPE_ZSET] = &zset_records,
                                                               [TYPE_STREAM] = &stream_records};

    struct record_head head = {RECORD_DELETE, database, entry_key(entry)};
    if (entry_type(entry) == TYPE_STRING) {
        emit_string(records, &head, entry, cursor);
        return;
    }

    bool first = cursor->position == 0;
    if (first)
        record_write(records, &head, NULL, 0);
    methods[entry_type(entry)]->emit(records, &head, entry, cursor);
    if (first && entry->has_deadline)
        record_write(records,
                     &(struct record_head){RECORD_DEADLINE, database, head.key, {entry_deadline_ms(entry)}},
                     NULL, 0);
}

bool emit_from_shared_list(struct record_writer *records, unsigned database, struct entry **list, bool first)
{
    struct cursor cursor = {0};
    if (first)
        emit_value(records, database, *list, &cursor);
    else
        list_records.emit(records, &(struct record_head){.database = database, .key = entry_key(*list)},
                          *list, &cursor);
    list_remove(list, 0, cursor.position);
    return !cursor.done;
}
