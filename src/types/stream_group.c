#include "types/stream_group.h"

#include "base/search.h"

enum {
    SHEAF_BYTES = 1280
};

/* Both kinds of rack hold rows of one size, each starting with its id, in order. No sheaf is empty. */

static ALWAYS_INLINE stream_id id_at(const struct sheaf *sheaf, size_t offset)
{
    return *(const stream_id *)(sheaf->data + offset);
}

/* Of the first row whose id is not below this one, or the sheaf's size. */
static ALWAYS_INLINE size_t offset_of(const struct sheaf *sheaf, size_t row_size, stream_id id)
{
    if (id_at(sheaf, sheaf->size - row_size) < id)
        return sheaf->size;
    return row_size * SEARCH_FIRST(i, sheaf->size / row_size - 1, id_at(sheaf, i * row_size) < id);
}

static ALWAYS_INLINE void *row_from(const struct rack *rack, size_t row_size, stream_id id)
{
    struct sheaf **slot = rack_near(rack, id);
    if (!slot)
        return NULL;
    size_t offset = offset_of(*slot, row_size, id);
    if (offset < (*slot)->size)
        return (*slot)->data + offset;
    slot = rack_after(rack, *slot);
    return slot ? (*slot)->data : NULL;
}

static NEVER_INLINE void halve(struct rack *rack, struct sheaf *full)
{
    stream_id base = full->base;
    rack_add(rack, id_at(full, SHEAF_BYTES / 2),
             (struct bytes){full->data + SHEAF_BYTES / 2, SHEAF_BYTES / 2});
    rack_splice(rack, rack_seek(rack, base), SHEAF_BYTES / 2, SHEAF_BYTES / 2, 0);
}

_Static_assert(SHEAF_BYTES / 2 % sizeof(struct pending) == 0 && SHEAF_BYTES / 2 % sizeof(stream_id) == 0, "");

/* The id is new. */
static ALWAYS_INLINE void insert_row(struct rack *rack, size_t row_size, const stream_id *row)
{
    struct bytes bytes = {(const char *)row, row_size};
    struct sheaf **slot = rack_seek(rack, *row);
    if (!slot) {
        rack_add(rack, 0, bytes);
        return;
    }
    if ((*slot)->size == SHEAF_BYTES && id_at(*slot, SHEAF_BYTES - row_size) < *row && *slot == rack->last) {
        rack_fit(rack, slot);
        rack_add(rack, *row, bytes);
        return;
    }
    if ((*slot)->size == SHEAF_BYTES) {
        halve(rack, *slot);
        slot = rack_seek(rack, *row);
    }
    bytes_copy(rack_splice(rack, slot, offset_of(*slot, row_size, *row), 0, row_size), bytes);
}

/* The id is there. */
static ALWAYS_INLINE void remove_row(struct rack *rack, size_t row_size, stream_id id)
{
    struct sheaf **slot = rack_seek(rack, id);
    if ((*slot)->size == row_size)
        rack_remove(rack, *slot);
    else
        rack_splice(rack, slot, offset_of(*slot, row_size, id), row_size, 0);
}

struct consumer *group_include_consumer(struct stream_group *group, struct bytes name)
{
    struct consumer *consumer = lineup_find(&group->consumers, name);
    if (!consumer) {
        consumer = lineup_add(&group->consumers, name, sizeof *consumer);
        consumer->active_ms = NEVER_ACTIVE;
    }
    return consumer;
}

/* Removes a consumer's rows from a sheaf of the group's. */
static void sift_out(struct rack *rack, struct sheaf **slot, const struct consumer *consumer)
{
    struct pending *rows = (struct pending *)(*slot)->data;
    size_t count = (*slot)->size / sizeof *rows, kept = 0;
    for (size_t i = 0; i < count; i++) {
        rows[kept] = rows[i];
        kept += rows[i].consumer_number != consumer->listed.number;
    }
    if (kept == 0)
        rack_remove(rack, *slot);
    else
        rack_splice(rack, slot, kept * sizeof *rows, (count - kept) * sizeof *rows, 0);
}

void group_remove_consumer(struct stream_group *group, struct consumer *consumer)
{
    for (const stream_id *id = row_from(&consumer->pending, sizeof *id, 0); id;) {
        struct sheaf **slot = rack_seek(&group->pending, *id);
        stream_id last = id_at(*slot, (*slot)->size - sizeof(struct pending));
        sift_out(&group->pending, slot, consumer);
        id = last < STREAM_ID_MAX ? row_from(&consumer->pending, sizeof *id, last + 1) : NULL;
    }
    group->pending_count -= consumer->pending_count;
    while (rack_free_some(&consumer->pending))
        ;
    lineup_remove(&group->consumers, &consumer->listed);
}

static struct pending *find_pending(const struct stream_group *group, stream_id id)
{
    struct pending *pending = row_from(&group->pending, sizeof *pending, id);
    return pending && pending->id == id ? pending : NULL;
}

const struct pending *group_find_pending(const struct stream_group *group, stream_id id)
{
    return find_pending(group, id);
}

const struct pending *group_last_pending(const struct stream_group *group)
{
    const struct sheaf *last = group->pending.last;
    return last ? (const struct pending *)(last->data + last->size) - 1 : NULL;
}

const struct pending *group_pending_from(const struct stream_group *group, const struct consumer *consumer,
                                         stream_id id)
{
    const stream_id *first = consumer ? row_from(&consumer->pending, sizeof id, id) : &id;
    return first ? row_from(&group->pending, sizeof(struct pending), *first) : NULL;
}

static void disown(struct stream_group *group, const struct pending *pending)
{
    struct consumer *owner = group_owner_of(group, pending);
    remove_row(&owner->pending, sizeof(stream_id), pending->id);
    owner->pending_count--;
}

void group_assign(struct stream_group *group, struct consumer *consumer, stream_id id, int64_t delivered_ms,
                  int64_t deliveries)
{
    struct pending *old = find_pending(group, id),
                   new = {id, delivered_ms, deliveries, consumer->listed.number};
    if (old) {
        disown(group, old);
        *old = new;
    } else {
        insert_row(&group->pending, sizeof new, &new.id);
        group->pending_count++;
    }
    insert_row(&consumer->pending, sizeof id, &id);
    consumer->pending_count++;
}

bool group_acknowledge(struct stream_group *group, stream_id id)
{
    const struct pending *pending = find_pending(group, id);
    if (!pending)
        return false;
    disown(group, pending);
    remove_row(&group->pending, sizeof *pending, id);
    group->pending_count--;
    return true;
}

void group_copy(struct stream_group *to, const struct stream_group *from)
{
    to->last_id = from->last_id;
    to->entries_read = from->entries_read;
    for (size_t i = 0; i < from->consumers.count; i++) {
        const struct consumer *original = group_consumer_at(from, i);
        struct consumer *copy = group_include_consumer(to, original->listed.name);
        copy->seen_ms = original->seen_ms;
        copy->active_ms = original->active_ms;
    }
    for (const struct pending *pending = group_pending_from(from, NULL, 0); pending;
         pending = group_pending_after(from, NULL, pending->id))
        group_assign(to, group_include_consumer(to, group_owner_of(from, pending)->listed.name), pending->id,
                     pending->delivered_ms, pending->deliveries);
}

size_t group_memory(const struct stream_group *group)
{
    const size_t typical_name_bytes = 32;
    return sizeof *group + group->listed.name.length + group->pending.bytes +
           group->pending_count * sizeof(stream_id) +
           group->consumers.count * (sizeof(struct consumer) + typical_name_bytes);
}

bool group_free_some(struct stream_group *group)
{
    if (rack_free_some(&group->pending))
        return true;
    if (group->consumers.count == 0)
        return false;
    struct consumer *last = group_consumer_at(group, group->consumers.count - 1);
    if (!rack_free_some(&last->pending))
        lineup_remove(&group->consumers, &last->listed);
    return true;
}
