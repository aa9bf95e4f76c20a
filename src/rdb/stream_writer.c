/* Each sheaf becomes a node: a listpack whose first entry gives the others their field names and a base id.
 */
#include "rdb/stream_writer.h"

#include "rdb/format.h"

enum {
    LISTPACK_HEADER_SIZE = 6,
    LISTPACK_UNCOUNTED = UINT16_MAX,
    /* An encoding with a 64-bit number, and the size that follows an item. */
    MAX_ITEM_OVERHEAD = 9 + 5,
};

struct listpack {
    struct buffer bytes;
    size_t items;
};

/* Writes the size after the item, highest seven bits first, in as many bytes as Redis takes for it. */
static void end_item(struct listpack *listpack, char *end)
{
    size_t size = (size_t)(end - listpack->bytes.data) - listpack->bytes.length;
    size_t width = size < 128 ? 1 : varint_size(size + 1);
    for (size_t i = 0; i < width; i++)
        *end++ = (char)((size >> 7 * (width - 1 - i) & 0x7f) | (i > 0 ? 0x80 : 0));
    buffer_commit(&listpack->bytes, end);
    listpack->items++;
}

static void add_integer(struct listpack *listpack, int64_t integer)
{
    char *to = buffer_reserve(&listpack->bytes, MAX_ITEM_OVERHEAD);
    size_t width = integer == (int16_t)integer ? 2 : integer == (int32_t)integer ? 4 : 8;
    bool is_tiny = integer >= 0 && integer < 0x80;
    *to = (char)(is_tiny ? integer : width == 2 ? 0xf1 : width == 4 ? 0xf3 : 0xf4);
    save_u64(to + 1, (uint64_t)integer);
    end_item(listpack, to + 1 + (is_tiny ? 0 : width));
}

static void add_text(struct listpack *listpack, struct bytes text)
{
    char *to = buffer_reserve(&listpack->bytes, MAX_ITEM_OVERHEAD + text.length);
    if (text.length < 64) {
        *to++ = (char)(0x80 | text.length);
    } else if (text.length < 4096) {
        *to++ = (char)(0xe0 | text.length >> 8);
        *to++ = (char)text.length;
    } else {
        *to++ = (char)0xf0;
        save_u32(to, (uint32_t)text.length);
        to += sizeof(uint32_t);
    }
    end_item(listpack, bytes_copy(to, text));
}

static void add_entry(struct listpack *listpack, const struct stream_entry *first, struct stream_entry entry)
{
    bool same_names = entry.names == first->names;
    size_t items_before = listpack->items;
    add_integer(listpack, same_names ? RDB_ENTRY_SAME_NAMES : 0);
    add_integer(listpack, (int64_t)(stream_id_ms(entry.id) - stream_id_ms(first->id)));
    add_integer(listpack, (int64_t)(stream_id_sequence(entry.id) - stream_id_sequence(first->id)));
    if (!same_names)
        add_integer(listpack, (int64_t)entry.fields);
    for (size_t i = 0; i < entry.fields; i++) {
        if (!same_names)
            add_text(listpack, stream_entry_take_name(&entry));
        struct scalar value = stream_entry_take_value(&entry);
        if (value.data)
            add_text(listpack, (struct bytes){value.data, value.length});
        else
            add_integer(listpack, value.integer);
    }
    add_integer(listpack, (int64_t)(listpack->items - items_before));
}

static void put_raw_id(struct writer *writer, stream_id id)
{
    rdb_put_u64(writer, __builtin_bswap64(stream_id_ms(id)));
    rdb_put_u64(writer, __builtin_bswap64(stream_id_sequence(id)));
}

static void put_id(struct writer *writer, stream_id id)
{
    rdb_put_length(writer, stream_id_ms(id));
    rdb_put_length(writer, stream_id_sequence(id));
}

/* Of the reader's next `count` entries. */
static void put_node(struct writer *writer, struct listpack *listpack, struct entry_reader *reader,
                     size_t count)
{
    struct stream_entry first, entry;
    entry_reader_next(reader, &first);
    listpack->bytes.length = listpack->items = 0;
    buffer_commit(&listpack->bytes,
                  buffer_reserve(&listpack->bytes, LISTPACK_HEADER_SIZE) + LISTPACK_HEADER_SIZE);
    add_integer(listpack, (int64_t)count);
    add_integer(listpack, 0);
    add_integer(listpack, (int64_t)first.fields);
    for (entry = first; entry.fields > 0; entry.fields--)
        add_text(listpack, stream_entry_take_name(&entry));
    add_integer(listpack, 0);

    add_entry(listpack, &first, first);
    while (--count > 0 && entry_reader_next(reader, &entry))
        add_entry(listpack, &first, entry);
    buffer_append_byte(&listpack->bytes, (char)0xff);
    save_u32(listpack->bytes.data, (uint32_t)listpack->bytes.length);
    save_u16(listpack->bytes.data + 4, (uint16_t)MIN(listpack->items, LISTPACK_UNCOUNTED));

    rdb_put_length(writer, sizeof first.id);
    put_raw_id(writer, first.id);
    rdb_put_text(writer, buffer_bytes(&listpack->bytes));
}

static void put_entries(struct writer *writer, const struct stream_entries *entries)
{
    struct listpack listpack = {0};
    struct entry_reader reader;
    entry_reader_start(&reader, entries, 0, STREAM_ID_MAX, false);
    rdb_put_length(writer, entries->rack.count);
    for (struct sheaf **slot = rack_from(&entries->rack, 0); slot; slot = rack_after(&entries->rack, *slot))
        put_node(writer, &listpack, &reader, sheaf_entry_count(*slot));
    buffer_free(&listpack.bytes);
}

/* A consumer's has only the ids. */
static void put_pending(struct writer *writer, const struct stream_group *group,
                        const struct consumer *consumer)
{
    rdb_put_length(writer, consumer ? consumer->pending_count : group->pending_count);
    for (const struct pending *pending = group_pending_from(group, consumer, 0); pending;
         pending = group_pending_after(group, consumer, pending->id)) {
        put_raw_id(writer, pending->id);
        if (!consumer) {
            rdb_put_u64(writer, (uint64_t)pending->delivered_ms);
            rdb_put_length(writer, (uint64_t)pending->deliveries);
        }
    }
}

static void put_group(struct writer *writer, const struct stream_group *group, bool with_active_times)
{
    rdb_put_text(writer, group->listed.name);
    put_id(writer, group->last_id);
    rdb_put_length(writer, (uint64_t)group->entries_read);
    put_pending(writer, group, NULL);
    rdb_put_length(writer, group->consumers.count);
    for (size_t i = 0; i < group->consumers.count; i++) {
        const struct consumer *consumer = group_consumer_at(group, i);
        rdb_put_text(writer, consumer->listed.name);
        rdb_put_u64(writer, (uint64_t)consumer->seen_ms);
        if (with_active_times)
            rdb_put_u64(writer, (uint64_t)consumer->active_ms);
        put_pending(writer, group, consumer);
    }
}

bool rdb_stream_has_active_times(const struct stream *stream)
{
    for (size_t i = 0; i < stream->groups.count; i++) {
        const struct stream_group *group = stream_group_at(stream, i);
        for (size_t j = 0; j < group->consumers.count; j++) {
            if (group_consumer_at(group, j)->active_ms != group_consumer_at(group, j)->seen_ms)
                return true;
        }
    }
    return false;
}

void rdb_put_stream(struct writer *writer, const struct stream *stream, bool with_active_times)
{
    put_entries(writer, &stream->entries);
    rdb_put_length(writer, stream->entries.length);
    put_id(writer, stream->last_id);
    put_id(writer, entries_first_id(&stream->entries));
    put_id(writer, stream->max_deleted_id);
    rdb_put_length(writer, stream->entries_added);
    rdb_put_length(writer, stream->groups.count);
    for (size_t i = 0; i < stream->groups.count; i++)
        put_group(writer, stream_group_at(stream, i), with_active_times);
}
