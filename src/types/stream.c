#include "types/stream.h"

#include "base/cache.h"
#include "base/memory.h"
#include "types/value.h"

/* The high half of a walk's position is one more than a group's number, and the low half the same of a
 * consumer's. Before the groups, it is 0 only until the first step. */
enum {
    AT_ENTRIES = 1,
    GROUP_SHIFT = 32,
};

static struct stream *allocate(void)
{
    return memset(bulk_allocate(sizeof(struct stream)), 0, sizeof(struct stream));
}

struct entry *stream_create(struct bytes key)
{
    struct entry *entry = entry_create(key, TYPE_STREAM, BYTES(""), DEADLINE_NONE);
    entry_set_object(&entry, 0, allocate());
    return entry;
}

struct stream_group *stream_include_group(struct stream *stream, struct bytes name)
{
    struct stream_group *group = lineup_find(&stream->groups, name);
    return group ? group : lineup_add(&stream->groups, name, sizeof *group);
}

struct entry *stream_remove_group(struct stream *stream, struct stream_group *group)
{
    struct entry *remains = stream_create(BYTES(""));
    struct stream_group *heir = stream_include_group(stream_of(remains), BYTES(""));
    heir->pending = group->pending;
    heir->consumers = group->consumers;
    lineup_remove(&stream->groups, &group->listed);
    return remains;
}

/* Whether an entry may have been deleted after the first, and not before this id. */
static bool may_have_gap(const struct stream *stream, stream_id from)
{
    return stream->max_deleted_id >= MAX(from, 1) && stream->entries.length > 0 &&
           stream->max_deleted_id >= entries_first_id(&stream->entries);
}

int64_t stream_entries_through(const struct stream *stream, stream_id id)
{
    uint64_t length = stream->entries.length;
    if (stream->entries_added == 0 || id == stream->last_id || (length == 0 && id < stream->last_id))
        return (int64_t)stream->entries_added;
    stream_id first_id = entries_first_id(&stream->entries);
    if (id > first_id || may_have_gap(stream, 0))
        return ENTRIES_READ_UNKNOWN;
    return (int64_t)(stream->entries_added - length + (id == first_id));
}

int64_t stream_trusted_count(const struct stream *stream, int64_t known, stream_id from)
{
    return may_have_gap(stream, from) ? ENTRIES_READ_UNKNOWN : known;
}

static void jump(struct cursor *cursor, uint64_t position)
{
    if (position != cursor->position)
        *cursor = (struct cursor){position};
}

bool stream_walk_part(struct stream *stream, struct cursor *cursor, struct stream_part *part)
{
    *part = (struct stream_part){&stream->entries.rack};
    while (cursor->position > AT_ENTRIES) {
        uint64_t group_place = cursor->position >> GROUP_SHIFT, consumer_place = (uint32_t)cursor->position;
        part->group = lineup_from(&stream->groups, MAX(group_place, 1) - 1);
        if (!part->group) {
            cursor->done = true;
            return false;
        }
        uint64_t start = (part->group->listed.number + (uint64_t)1) << GROUP_SHIFT;
        if (cursor->position <= start) {
            jump(cursor, start);
            part->rack = &part->group->pending;
            break;
        }
        part->consumer = lineup_from(&part->group->consumers, consumer_place - 1);
        if (part->consumer) {
            jump(cursor, start + part->consumer->listed.number + 1);
            part->rack = &part->consumer->pending;
            break;
        }
        jump(cursor, (group_place + 1) << GROUP_SHIFT);
    }
    part->from = stream_id_of(cursor->within[0], cursor->within[1]);
    return true;
}

void stream_walk_on(struct cursor *cursor, stream_id from)
{
    *cursor = (struct cursor){MAX(cursor->position, AT_ENTRIES) + (from == 0),
                              .within = {stream_id_ms(from), stream_id_sequence(from)}};
}

static const char *encoding_name(const struct entry *entry)
{
    (void)entry;
    return "stream";
}

static bool is_large(const struct entry *entry)
{
    (void)entry;
    return true;
}

static size_t memory(const struct entry *entry)
{
    const struct stream *stream = stream_of(entry);
    size_t bytes = bulk_footprint(sizeof *stream) + stream->entries.rack.bytes;
    for (size_t i = 0; i < stream->groups.count; i++)
        bytes += group_memory(stream_group_at(stream, i));
    return bytes;
}

static void *copy(const struct entry *entry)
{
    const struct stream *original = stream_of(entry);
    struct stream *stream = allocate();
    *stream = *original;
    stream->entries.rack = rack_copy(&original->entries.rack);
    stream->groups = (struct lineup){0};
    for (size_t i = 0; i < original->groups.count; i++) {
        const struct stream_group *group = stream_group_at(original, i);
        group_copy(stream_include_group(stream, group->listed.name), group);
    }
    return stream;
}

static void compact(struct entry *entry, struct cursor *cursor)
{
    if (cursor->position == 0)
        entry_set_object(&entry, 0, bulk_compact(stream_of(entry), sizeof(struct stream)));
    struct stream_part part;
    if (stream_walk_part(stream_of(entry), cursor, &part))
        stream_walk_on(cursor, rack_compact(part.rack, &part.from) ? part.from : 0);
}

static bool free_some(struct entry *entry)
{
    struct stream *stream = stream_of(entry);
    if (rack_free_some(&stream->entries.rack))
        return true;
    if (stream->groups.count > 0) {
        struct stream_group *last = stream_group_at(stream, stream->groups.count - 1);
        if (!group_free_some(last))
            lineup_remove(&stream->groups, &last->listed);
    }
    if (stream->groups.count > 0)
        return true;
    bulk_free(stream, sizeof *stream);
    return false;
}

/* Streams are mostly used at their newest end. */
static bool approach(struct approach *approach)
{
    const struct stream *stream = stream_of(approach->entry);
    if (approach->step > 2) {
        entries_prefetch_end(&stream->entries);
        return false;
    }
    cache_fetch_range(stream->entries.rack.last, CACHE_LINE_SIZE);
    return true;
}

const struct value_methods stream_methods = {encoding_name, is_large,  memory,  copy,
                                             compact,       free_some, approach};
