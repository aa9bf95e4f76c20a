#include "streams.h"

#include "base/digest.h"
#include "base/random.h"
#include "store/stream.h"

static struct bytes roll_name(uint64_t *dice, uint64_t choices)
{
    return (struct bytes){&"abcde"[random_below(dice, choices)], 1};
}

/* Mostly that of an entry. */
static stream_id roll_id(uint64_t *dice, const struct stream *stream)
{
    uint64_t first = stream_id_ms(entries_first_id(&stream->entries)), last = stream_id_ms(stream->last_id);
    return stream_id_of(first + random_below(dice, last - first + 1), random_below(dice, 2));
}

static void add(struct store *store, struct key *key, uint64_t *dice, stream_id last_id, size_t count)
{
    while (count-- > 0) {
        char room[INTEGER_TEXT_SIZE];
        last_id = random_below(dice, 2) ? last_id + 1 : stream_id_of(stream_id_ms(last_id) + 1, 0);
        struct bytes pairs[] = {BYTES("id"),
                                i64_to_bytes(room, (int64_t)random_next(dice) >> random_below(dice, 64)),
                                roll_name(dice, 2), BYTES("a text of some length, so that sheaves fill")};
        store_stream_add(store, key, last_id, pairs, random_below(dice, 8) ? 4 : 2);
    }
}

static void change_entries(struct store *store, struct key *key, uint64_t *dice, const struct stream *stream,
                           size_t count)
{
    char room[STREAM_ID_TEXT_SIZE];
    uint64_t length = stream->entries.length, choice = random_below(dice, 10);
    if (choice < 4)
        store_stream_delete(store, key, (struct bytes[]){stream_id_text(room, roll_id(dice, stream))}, 1);
    else if (choice < 7)
        store_stream_trim(store, key, &(struct trim_rule){length - MIN(length, count), 0, choice == 4});
    else if (choice < 8)
        store_stream_trim(store, key, &(struct trim_rule){UINT64_MAX, roll_id(dice, stream)});
    else /* Once the stream is empty, this lets ids be used again. */
        store_stream_set_ids(store, key, entries_last_id(&stream->entries), length + choice, 0);
}

static void deliver(const struct membership *member, const struct stream *stream, size_t most, bool pending)
{
    size_t count = 0;
    struct entry_reader reader;
    entry_reader_start(&reader, &stream->entries, member->group->last_id + 1, STREAM_ID_MAX, false);
    while (count < most && entry_reader_next(&reader, &(struct stream_entry){0}))
        count++;
    if (count > 0)
        store_deliver(member, count, pending);
}

static void change_group(struct store *store, struct key *key, uint64_t *dice, const struct stream *stream,
                         size_t count)
{
    struct bytes name = roll_name(dice, 3);
    struct membership member = {store, key, lineup_find(&stream->groups, name)};
    uint64_t choice = random_below(dice, 20);
    if (!member.group || choice == 0) {
        store_stream_set_group(store, key, name, choice % 2 ? 0 : roll_id(dice, stream), (int64_t)choice - 1,
                               EVENT_NONE);
        return;
    }
    store_greet_consumer(&member, roll_name(dice, 5));
    const struct pending *pending = group_pending_from(member.group, NULL, roll_id(dice, stream));
    char room[STREAM_ID_TEXT_SIZE];
    if (choice == 1)
        store_remove_group(&member);
    else if (choice < 4)
        store_remove_consumer(&member);
    else if (choice < 8 && pending)
        store_acknowledge(&member, (struct bytes[]){stream_id_text(room, pending->id)}, 1);
    else if (choice < 12)
        store_assign_pending(&member, roll_id(dice, stream), store->now_ms - (int64_t)choice, (int64_t)count);
    else
        deliver(&member, stream, 2 * count, choice > 12);
}

void stream_change_at_random(struct store *store, struct key *key, uint64_t *dice, size_t count)
{
    const struct stream *stream;
    if (store_find_stream(store, key, &stream) != STATUS_OK)
        return;
    uint64_t choice = random_below(dice, 8);
    if (!stream || choice < 2)
        add(store, key, dice, stream ? stream->last_id : 0, count);
    else if (choice < 4)
        change_entries(store, key, dice, stream, count);
    else
        change_group(store, key, dice, stream, count);
}

#define MIX(digest, value) digest_plain((struct bytes){(const char *)&(value), sizeof(value)}, digest)

static uint64_t digest_entries(const struct stream_entries *entries)
{
    uint64_t digest = 0, length = 0;
    struct entry_reader reader;
    entry_reader_start(&reader, entries, 0, STREAM_ID_MAX, false);
    for (struct stream_entry entry; entry_reader_next(&reader, &entry); length++) {
        digest = MIX(digest, entry.id);
        for (size_t i = 0; i < entry.fields; i++) {
            char room[INTEGER_TEXT_SIZE];
            digest = digest_plain(stream_entry_take_name(&entry), digest);
            digest = digest_plain(scalar_bytes(stream_entry_take_value(&entry), room), digest);
        }
    }
    ASSERT(length == entries->length);
    return digest;
}

/* When a consumer was last seen is logged only roughly, and so is left out. */
static uint64_t digest_group(const struct stream_group *group, uint64_t digest)
{
    digest = MIX(MIX(digest_plain(group->listed.name, digest), group->last_id), group->entries_read);
    uint64_t pending_count = 0;
    for (size_t i = 0; i < group->consumers.count; i++) {
        const struct consumer *consumer = group_consumer_at(group, i);
        digest = MIX(digest_plain(consumer->listed.name, digest), consumer->active_ms);
        uint64_t count = 0;
        for (const struct pending *pending = group_pending_from(group, consumer, 0); pending;
             pending = group_pending_after(group, consumer, pending->id), count++) {
            ASSERT(group_owner_of(group, pending) == consumer);
            digest = MIX(MIX(MIX(digest, pending->id), pending->delivered_ms), pending->deliveries);
        }
        ASSERT(count == consumer->pending_count);
        pending_count += count;
    }
    ASSERT(pending_count == group->pending_count);
    return digest;
}

uint64_t stream_digest(const struct key *key)
{
    const struct stream *stream = stream_of(dict_entry(key->slot));
    uint64_t digest = MIX(MIX(digest_entries(&stream->entries), stream->last_id), stream->max_deleted_id);
    digest = MIX(digest, stream->entries_added);
    for (size_t i = 0; i < stream->groups.count; i++)
        digest = digest_group(stream_group_at(stream, i), digest);
    return digest;
}
