#include "commands/tracking.h"

#include "base/varint.h"
#include "store/watch.h"
#include "types/name_map.h"

enum {
    /* Long keys and many readers count for more: the table holds this much for each key of its limit. */
    BYTES_A_KEY = 512,
    /* Readers that have left are looked for whenever a key's list has doubled, from this length on. */
    LEAST_PRUNED = 8,
    STEP_KEYS = 256,
};

/* Keys, of any database, each with the sorted handles of those who have read it since it last changed. */
struct readings {
    struct dict keys;
    size_t items, bytes;
};

struct tracking {
    VECTOR(struct client_tracker *) trackers; /* NULL where one has left */
    VECTOR(uint32_t) free_places;
    uint32_t serials;
    struct readings readings;

    struct dict prefixes;                 /* whose values point to them */
    VECTOR(struct prefix_length) lengths; /* that those have */
    struct chain changed_prefixes;

    VECTOR(struct dict) waste;
};

struct prefix_length {
    size_t length, prefixes;
};

/* Where a change comes from. */
struct cause {
    const struct client *author;  /* whose command made it, or NULL */
    const struct client *running; /* as for client_push */
};

static size_t tracker_count(const struct tracking *tracking)
{
    return tracking->trackers.count - tracking->free_places.count;
}

struct tracking_usage tracking_usage(const struct instance *instance)
{
    const struct tracking *tracking = instance->tracking;
    if (!tracking)
        return (struct tracking_usage){0};
    return (struct tracking_usage){tracker_count(tracking), tracking->readings.keys.count,
                                   tracking->readings.items, tracking->prefixes.count};
}

/* NULL if it has left. */
static struct client_tracker *tracker_of(const struct tracking *tracking, uint64_t handle)
{
    struct client_tracker *tracker = tracking->trackers.items[(uint32_t)handle];
    return tracker && tracker->handle == handle ? tracker : NULL;
}

/* Telling */

static void tell_of_break(struct instance *instance, struct client_tracker *tracker,
                          const struct client *running)
{
    struct reply push = {.resp3 = true};
    reply_push(&push, 2);
    reply_named_integer(&push, "tracking-redir-broken", (int64_t)tracker->redirect_id);
    if (tracker->client->connection.reply.resp3)
        client_push(instance, tracker->client, buffer_bytes(&push.buffer), running);
    tracker->told_of_break = true;
    buffer_free(&push.buffer);
}

/* `keys` is an array, as a reply; or NULL, for all. */
static void tell(struct instance *instance, struct client_tracker *tracker, const struct reply *keys,
                 const struct client *running)
{
    struct client *target = tracker->redirect_id ? tracker->redirect : tracker->client;
    if (!target || target->closing) {
        if (tracker->redirect_id)
            tell_of_break(instance, tracker, running);
        return;
    }
    struct reply push = {.resp3 = target->connection.reply.resp3};
    if (push.resp3)
        reply_raw(&push, BYTES(">2\r\n$10\r\ninvalidate\r\n"));
    else if (tracker->redirect_id && target->modes & MODE_SUBSCRIBED)
        reply_raw(&push, BYTES("*3\r\n$7\r\nmessage\r\n$20\r\n__redis__:invalidate\r\n"));
    else
        return;
    if (keys)
        reply_raw(&push, buffer_bytes(&keys->buffer));
    else
        reply_null(&push);
    client_push(instance, target, buffer_bytes(&push.buffer), running);
    buffer_free(&push.buffer);
}

static bool is_spared(const struct client_tracker *tracker, struct cause cause)
{
    return tracker->options & TRACKS_NOLOOP && tracker->client == cause.author;
}

/* Keys that have been read */

static size_t reader_count(const struct entry *entry)
{
    return entry->value_length / sizeof(uint64_t);
}

static uint64_t reader_at(const struct entry *entry, size_t index)
{
    return load_u64(entry_value_data(entry) + index * sizeof(uint64_t));
}

static void invalidate(struct instance *instance, struct bytes name, struct cause cause)
{
    struct readings *readings = &instance->tracking->readings;
    uint64_t hash = digest_keyed(name);
    dict_slot *slot = dict_find(&readings->keys, name, hash);
    if (!slot)
        return;
    struct entry *entry = dict_remove(&readings->keys, slot, hash);
    readings->items -= reader_count(entry);
    readings->bytes -= entry_size(entry);
    struct reply keys = {0};
    reply_array(&keys, 1);
    reply_bulk(&keys, name);
    for (size_t i = 0; i < reader_count(entry); i++) {
        struct client_tracker *tracker = tracker_of(instance->tracking, reader_at(entry, i));
        if (tracker && !is_spared(tracker, cause))
            tell(instance, tracker, &keys, cause.running);
    }
    buffer_free(&keys.buffer);
    entry_free(entry);
}

static void prune(const struct tracking *tracking, struct entry **entry)
{
    size_t kept = 0, count = reader_count(*entry);
    for (size_t i = 0; i < count; i++) {
        if (tracker_of(tracking, reader_at(*entry, i)))
            save_u64(entry_value_data(*entry) + kept++ * sizeof(uint64_t), reader_at(*entry, i));
    }
    entry_splice(entry, kept * sizeof(uint64_t), (count - kept) * sizeof(uint64_t), 0);
}

static void remember(struct tracking *tracking, struct bytes name, uint64_t handle)
{
    struct readings *readings = &tracking->readings;
    uint64_t hash = digest_keyed(name);
    dict_slot *slot = dict_find(&readings->keys, name, hash);
    if (!slot) {
        slot = dict_insert(&readings->keys, entry_create(name, TYPE_STRING, BYTES(""), DEADLINE_NONE), hash);
        readings->bytes += entry_size(dict_entry(slot));
    }
    struct entry *entry = dict_entry(slot);
    size_t count = reader_count(entry), at = 0;
    for (size_t end = count; at < end;) {
        size_t middle = (at + end) / 2;
        if (reader_at(entry, middle) < handle)
            at = middle + 1;
        else
            end = middle;
    }
    if (at < count && reader_at(entry, at) == handle)
        return;
    save_u64(entry_splice(&entry, at * sizeof handle, 0, sizeof handle), handle);
    if (count >= LEAST_PRUNED && (count & (count - 1)) == 0)
        prune(tracking, &entry);
    dict_replace(slot, entry);
    readings->items += reader_count(entry) - count;
    readings->bytes += (reader_count(entry) - count) * sizeof handle;
}

static void remember_range(struct call *call, struct key_range range)
{
    for (size_t i = 0; i < range.count; i++)
        remember(call->instance->tracking, call->args[range.first + i * range.step],
                 call->client->tracker->handle);
}

/* Has up to `most` keys forgotten, at random. Returns whether the table is still over its limit. */
static bool make_room(struct instance *instance, size_t most, const struct client *running)
{
    const struct readings *readings = &instance->tracking->readings;
    size_t limit = (size_t)instance->settings.tracking_table_max_keys;
    while (limit && (readings->keys.count > limit || readings->bytes / BYTES_A_KEY > limit)) {
        if (most-- == 0)
            return true;
        invalidate(instance, entry_key(dict_random(&readings->keys, &instance->store->random_state)),
                   (struct cause){NULL, running});
    }
    return false;
}

static void drop_readings(struct tracking *tracking)
{
    VECTOR_PUSH(&tracking->waste, tracking->readings.keys);
    tracking->readings = (struct readings){0};
}

/* Prefixes */

static void count_length(struct tracking *tracking, size_t length, int change)
{
    size_t at = 0;
    while (at < tracking->lengths.count && tracking->lengths.items[at].length != length)
        at++;
    if (at == tracking->lengths.count)
        VECTOR_PUSH(&tracking->lengths, (struct prefix_length){length});
    if ((tracking->lengths.items[at].prefixes += (size_t)change) == 0)
        VECTOR_REMOVE(&tracking->lengths, at);
}

void tracking_listen(struct instance *instance, struct client_tracker *tracker, struct bytes text)
{
    struct tracking *tracking = instance->tracking;
    struct prefix *prefix = name_map_get(&tracking->prefixes, text);
    if (!prefix) {
        prefix = memory_allocate_zeroed(sizeof *prefix);
        prefix->text = name_map_put(&tracking->prefixes, text, prefix);
        count_length(tracking, text.length, 1);
    }
    struct listener *listener = memory_allocate(sizeof *listener);
    *listener = (struct listener){tracker, prefix};
    chain_append(&prefix->listeners, &listener->in_prefix);
    VECTOR_PUSH(&tracker->listeners, listener);
}

static void stop_listening(struct tracking *tracking, struct listener *listener)
{
    struct prefix *prefix = listener->prefix;
    chain_remove(&prefix->listeners, &listener->in_prefix);
    memory_free(listener);
    if (prefix->listeners.first)
        return;
    count_length(tracking, prefix->text.length, -1);
    name_map_remove(&tracking->prefixes, prefix->text);
    chain_exclude(&tracking->changed_prefixes, &prefix->in_changed);
    buffer_free(&prefix->changes);
    memory_free(prefix);
}

/* One command often changes a key several times in a row, which is told once. */
static void note_change(struct prefix *prefix, struct bytes name, bool has_author)
{
    struct buffer *changes = &prefix->changes;
    if (changes->length > 0 && changes->data[prefix->last_change] == has_author &&
        bytes_equal(prefixed_read(&(const char *){changes->data + prefix->last_change + 1}), name))
        return;
    prefix->last_change = changes->length;
    buffer_append_byte(changes, has_author);
    buffer_commit(changes, prefixed_write(buffer_reserve(changes, prefixed_size(name)), name));
}

static void note_for_prefixes(struct tracking *tracking, struct bytes name, bool has_author)
{
    for (size_t i = 0; i < tracking->lengths.count; i++) {
        size_t length = tracking->lengths.items[i].length;
        struct prefix *prefix =
            length <= name.length ? name_map_get(&tracking->prefixes, bytes_head(name, length)) : NULL;
        if (prefix) {
            note_change(prefix, name, has_author);
            chain_include(&tracking->changed_prefixes, &prefix->in_changed);
        }
    }
}

/* Writes nothing if there are none. */
static void list_changes(const struct prefix *prefix, bool with_authored, struct reply *keys)
{
    size_t count = 0;
    for (const char *at = prefix->changes.data; at < prefix->changes.data + prefix->changes.length;) {
        bool has_author = *at++;
        struct bytes name = prefixed_read(&at);
        if (with_authored || !has_author) {
            reply_bulk(keys, name);
            count++;
        }
    }
    if (count > 0)
        reply_heading_at(keys, 0, reply_array, count);
}

static void broadcast(struct instance *instance, struct cause cause)
{
    for (struct link *link; (link = chain_pop(&instance->tracking->changed_prefixes));) {
        struct prefix *prefix = LINK_OWNER(link, struct prefix, in_changed);
        struct reply all = {0}, of_others = {0};
        list_changes(prefix, true, &all);
        for (link = prefix->listeners.first; link; link = link->next) {
            struct client_tracker *tracker = LINK_OWNER(link, struct listener, in_prefix)->tracker;
            if (is_spared(tracker, cause))
                list_changes(prefix, false, &of_others);
            const struct reply *keys = is_spared(tracker, cause) ? &of_others : &all;
            if (reply_length(keys) > 0)
                tell(instance, tracker, keys, cause.running);
        }
        buffer_free(&all.buffer);
        buffer_free(&of_others.buffer);
        buffer_free(&prefix->changes);
    }
}

/* Changes */

static void invalidate_all(struct instance *instance, const struct client *running)
{
    struct tracking *tracking = instance->tracking;
    drop_readings(tracking);
    for (size_t i = 0; i < tracking->trackers.count; i++) {
        if (tracking->trackers.items[i])
            tell(instance, tracking->trackers.items[i], NULL, running);
    }
}

static void take_changes(struct instance *instance, const struct client *running)
{
    struct change_notes *notes = &instance->store->notes;
    if (notes->all_changed)
        invalidate_all(instance, running);
    for (size_t at = 0; at < notes->keys.length && !instance->loading;) {
        struct change_note note = change_note_at(notes, &at);
        invalidate(instance, note.name, (struct cause){note.is_asked_for ? running : NULL, running});
        note_for_prefixes(instance->tracking, note.name, note.is_asked_for);
    }
    change_notes_clear(notes);
}

static bool caches(const struct client_tracker *tracker)
{
    if (tracker->options & (TRACKS_OPTIN | TRACKS_OPTOUT))
        return (tracker->caching_requests > 0) == ((tracker->options & TRACKS_OPTIN) != 0);
    return !(tracker->options & TRACKS_BCAST);
}

NEVER_INLINE void tracking_follow(struct call *call)
{
    const struct command *command = &call->known->command;
    struct client *client = call->client;
    /* The changes so far are the running script's, whose client cannot be sent anything now. */
    if (call->instance->concerns & CONCERN_BUSY)
        return;
    take_changes(call->instance, client);
    if (client->tracker && command->flags & COMMAND_READONLY && caches(client->tracker)) {
        remember_range(call, key_spec_range(command->keys, call->count));
        remember_range(call, command_counted_keys(command, call->args, call->count));
        make_room(call->instance, call->count, client);
    }
    /* The changes of a transaction or a script go in one message. */
    if (call->may_wait)
        broadcast(call->instance, (struct cause){client, client});
}

void tracking_end_request(struct client *client)
{
    struct client_tracker *tracker = client->tracker;
    if (tracker->caching_requests > 0 && !client->transaction.open)
        tracker->caching_requests--;
}

/* Tells of changes that no command made. Between commands only. */
static void tracking_notify(struct instance *instance)
{
    if (!(instance->concerns & CONCERN_TRACKING))
        return;
    take_changes(instance, NULL);
    broadcast(instance, (struct cause){0});
}

/* Trackers */

struct client_tracker *tracking_start(struct instance *instance, struct client *client)
{
    if (client->tracker)
        return client->tracker;
    if (!instance->tracking)
        instance->tracking = memory_allocate_zeroed(sizeof *instance->tracking);
    struct tracking *tracking = instance->tracking;
    if (tracking->free_places.count == 0) {
        VECTOR_PUSH(&tracking->free_places, (uint32_t)tracking->trackers.count);
        VECTOR_PUSH(&tracking->trackers, NULL);
    }
    uint32_t place = tracking->free_places.items[--tracking->free_places.count];
    client->tracker = tracking->trackers.items[place] = memory_allocate(sizeof *client->tracker);
    *client->tracker = (struct client_tracker){client, (uint64_t)++tracking->serials << 32 | place};
    watch_note_changes(instance->store, true);
    instance_set_concern(instance, CONCERN_TRACKING, true);
    return client->tracker;
}

void tracking_stop(struct instance *instance, struct client *client)
{
    struct tracking *tracking = instance->tracking;
    struct client_tracker *tracker = client->tracker;
    if (!tracker)
        return;
    for (size_t i = 0; i < tracker->listeners.count; i++)
        stop_listening(tracking, tracker->listeners.items[i]);
    tracking->trackers.items[(uint32_t)tracker->handle] = NULL;
    VECTOR_PUSH(&tracking->free_places, (uint32_t)tracker->handle);
    VECTOR_FREE(&tracker->listeners);
    memory_free(tracker);
    client->tracker = NULL;
    if (tracker_count(tracking) > 0)
        return;
    drop_readings(tracking);
    watch_note_changes(instance->store, false);
    instance_set_concern(instance, CONCERN_TRACKING, false);
}

void tracking_break_redirects(struct instance *instance, const struct client *client)
{
    const struct tracking *tracking = instance->tracking;
    for (size_t i = 0; client->is_redirected_to && tracking && i < tracking->trackers.count; i++) {
        struct client_tracker *tracker = tracking->trackers.items[i];
        if (tracker && tracker->redirect == client)
            tracker->redirect = NULL;
    }
}

bool tracking_advance(struct instance *instance)
{
    struct tracking *tracking = instance->tracking;
    if (!tracking)
        return false;
    tracking_notify(instance);
    for (unsigned i = 0; i < STEP_KEYS / DICT_STEP_WANTED && tracking->waste.count > 0; i++)
        tracking->waste.count -= !dict_free_some(&tracking->waste.items[tracking->waste.count - 1]);
    if (tracking->waste.count > 0 || tracker_count(tracking) > 0)
        return make_room(instance, STEP_KEYS, NULL) || tracking->waste.count > 0;

    while (dict_free_some(&tracking->prefixes))
        ;
    VECTOR_FREE(&tracking->trackers);
    VECTOR_FREE(&tracking->free_places);
    VECTOR_FREE(&tracking->lengths);
    VECTOR_FREE(&tracking->waste);
    memory_free(tracking);
    instance->tracking = NULL;
    return false;
}
