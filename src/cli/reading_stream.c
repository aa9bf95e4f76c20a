#include "cli/reading_stream.h"

#include "base/digest.h"

void reading_ask_stream(struct pipeline *pipeline, struct bytes key, const struct reading *reading)
{
    char id_room[STREAM_ID_TEXT_SIZE], room[INTEGER_TEXT_SIZE];
    bool asks_groups = reading->state == READING_TO_COUNT;
    pipeline_command(pipeline, asks_groups ? BYTES("XINFO") : BYTES("XRANGE"),
                     asks_groups ? BYTES("STREAM") : key, 4);
    pipeline_argument(pipeline, asks_groups ? key : stream_id_text(id_room, reading->next_id));
    pipeline_argument(pipeline, asks_groups ? BYTES("FULL") : BYTES("+"));
    pipeline_argument(pipeline, BYTES("COUNT"));
    pipeline_argument(pipeline, i64_to_bytes(room, asks_groups ? 1 : (int64_t)reading->asked));
}

/* Goes on from what came before, since all of a stream has an order. */
static void add_reply(struct reading *reading, const redisReply *reply)
{
    uint64_t parts[] = {reading->digest,
                        reply->str ? digest_keyed(reply_bytes(reply)) : (uint64_t)reply->integer,
                        reply->elements};
    reading->digest = digest_keyed((struct bytes){(const char *)parts, sizeof parts});
    reading->bytes_read += reply->len;
    for (size_t i = 0; i < reply->elements; i++)
        add_reply(reading, reply->element[i]);
}

static bool take_entries(struct reading *reading, const redisReply *entries)
{
    stream_id id = 0;
    for (size_t i = 0; i < entries->elements; i++, reading->length++) {
        const redisReply *entry = entries->element[i];
        if (entry->elements != 2 || !entry->element[0]->str ||
            !stream_id_parse(reply_bytes(entry->element[0]), 0, &id))
            return false;
        add_reply(reading, entry);
    }
    reading->next_id = id + 1;
    if (entries->elements < reading->asked || id == STREAM_ID_MAX)
        reading->state = READING_TO_COUNT;
    return true;
}

/* An empty reply if the map lacks it. */
static const redisReply *value_of(const redisReply *map, const char *name)
{
    static const redisReply none = {0};
    for (size_t i = 0; i + 1 < map->elements; i += 2) {
        if (bytes_is(reply_bytes(map->element[i]), name))
            return map->element[i + 1];
    }
    return &none;
}

/* Redis does not always replicate a consumer that has been given nothing. */
static void add_group(struct reading *reading, const redisReply *group)
{
    add_reply(reading, value_of(group, "name"));
    add_reply(reading, value_of(group, "last-delivered-id"));
    const redisReply *consumers = value_of(group, "consumers");
    for (size_t i = 0; i < consumers->elements; i++) {
        const redisReply *count = value_of(consumers->element[i], "pel-count");
        if (count->integer > 0) {
            add_reply(reading, value_of(consumers->element[i], "name"));
            add_reply(reading, count);
        }
    }
}

bool reading_take_stream(struct reading *reading, const redisReply *reply)
{
    if (reply->type == REDIS_REPLY_ERROR && strstr(reply->str, "no such key")) {
        reading->state = READING_TORN;
        return true;
    }
    if (reply->type != REDIS_REPLY_ARRAY)
        return false;
    if (reading->state != READING_TO_COUNT)
        return take_entries(reading, reply);

    add_reply(reading, value_of(reply, "last-generated-id"));
    const redisReply *groups = value_of(reply, "groups");
    for (size_t i = 0; i < groups->elements; i++)
        add_group(reading, groups->element[i]);
    reading->state =
        (uint64_t)value_of(reply, "length")->integer == reading->length ? READING_WHOLE : READING_TORN;
    return true;
}
