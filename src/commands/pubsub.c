#include "commands/pubsub.h"

#include "base/glob.h"
#include "base/varint.h"
#include "commands/call.h"
#include "commands/families.h"
#include "repl/replicas.h"

/* A channel or a pattern, for as long as it has subscribers. */
struct topic {
    struct link in_all;
    struct chain subscriptions; /* the oldest first */
    struct bytes name;          /* in its entry of the index */
};

struct subscription {
    struct link in_topic, in_client;
    /* Its bytes are the subscription's name in the index. */
    struct pairing {
        struct topic *topic;
        struct client *client;
    } pairing;
};

static const struct {
    const char *subscribe, *unsubscribe, *message;
} WORDS[TOPIC_KINDS] = {
    [TOPIC_CHANNEL] = {"subscribe", "unsubscribe", "message"},
    [TOPIC_PATTERN] = {"psubscribe", "punsubscribe", "pmessage"},
    [TOPIC_SHARD] = {"ssubscribe", "sunsubscribe", "smessage"},
};

static const struct {
    const char *name;
    char letter;
} EVENTS[EVENT_COUNT] = {
#define X(name, text, letter) {text, letter},
    EVENT_LIST(X)
#undef X
};

/* An index is a dict from names to objects. */

static void *index_get(const struct dict *index, struct bytes name)
{
    const struct entry *entry = index->count ? dict_get(index, name) : NULL;
    return entry ? entry_object(entry) : NULL;
}

/* Returns the index's own copy of the name. */
static struct bytes index_add(struct dict *index, struct bytes name, void *object)
{
    struct entry *entry = entry_create(name, TYPE_STRING, BYTES(""), DEADLINE_NONE);
    entry_set_object(&entry, 0, object);
    dict_insert(index, entry, digest_keyed(name));
    return entry_key(entry);
}

static void index_remove(struct dict *index, struct bytes name)
{
    uint64_t hash = digest_keyed(name);
    entry_free(dict_remove(index, dict_find(index, name, hash), hash));
}

static struct bytes name_of(const struct pairing *pairing)
{
    return (struct bytes){(const char *)pairing, sizeof *pairing};
}

void pubsub_choose_events(struct instance *instance)
{
    unsigned classes = instance->settings.notify_keyspace_events;
    bool heard = !instance->loading && classes & (event_class('K') | event_class('E')) &&
                 instance->topics[TOPIC_CHANNEL].all.length + instance->topics[TOPIC_PATTERN].all.length > 0;
    if (!heard && !(instance->concerns & CONCERN_EVENTS))
        return;
    for (size_t i = 0; i < EVENT_COUNT; i++)
        instance->store->wanted_events[i] = heard && classes & event_class(EVENTS[i].letter);
    instance_set_concern(instance, CONCERN_EVENTS, heard);
}

static struct subscription *find_subscription(const struct instance *instance, struct client *client,
                                              enum topic_kind kind, struct bytes name)
{
    struct pairing pairing = {index_get(&instance->topics[kind].index, name), client};
    return index_get(&instance->subscriptions, name_of(&pairing));
}

static void add_subscription(struct instance *instance, struct client *client, enum topic_kind kind,
                             struct bytes name)
{
    struct topics *topics = &instance->topics[kind];
    struct topic *topic = index_get(&topics->index, name);
    if (!topic) {
        topic = memory_allocate_zeroed(sizeof *topic);
        topic->name = index_add(&topics->index, name, topic);
        chain_append(&topics->all, &topic->in_all);
        if (topics->all.length == 1)
            pubsub_choose_events(instance);
    }
    struct subscription *subscription = memory_allocate(sizeof *subscription);
    subscription->pairing = (struct pairing){topic, client};
    index_add(&instance->subscriptions, name_of(&subscription->pairing), subscription);
    chain_append(&topic->subscriptions, &subscription->in_topic);
    chain_append(&client->subscriptions[kind], &subscription->in_client);
    client->modes |= MODE_SUBSCRIBED;
}

/* What confirmations count: shard channels apart, and the other two kinds together. */
static size_t count_like(const struct client *client, enum topic_kind kind)
{
    const struct chain *own = client->subscriptions;
    return kind == TOPIC_SHARD ? own[kind].length : own[TOPIC_CHANNEL].length + own[TOPIC_PATTERN].length;
}

static void remove_subscription(struct instance *instance, enum topic_kind kind,
                                struct subscription *subscription)
{
    struct topics *topics = &instance->topics[kind];
    struct topic *topic = subscription->pairing.topic;
    struct client *client = subscription->pairing.client;
    index_remove(&instance->subscriptions, name_of(&subscription->pairing));
    chain_remove(&topic->subscriptions, &subscription->in_topic);
    chain_remove(&client->subscriptions[kind], &subscription->in_client);
    memory_free(subscription);
    if (count_like(client, TOPIC_CHANNEL) + count_like(client, TOPIC_SHARD) == 0)
        client->modes &= ~(unsigned)MODE_SUBSCRIBED;
    if (topic->subscriptions.first)
        return;
    index_remove(&topics->index, topic->name);
    chain_remove(&topics->all, &topic->in_all);
    memory_free(topic);
    if (topics->all.length == 0)
        pubsub_choose_events(instance);
}

static struct subscription *oldest_subscription(const struct client *client, enum topic_kind kind)
{
    return LINK_OWNER(client->subscriptions[kind].first, struct subscription, in_client);
}

bool pubsub_all_topics(const struct client *client,
                       bool (*passes)(const void *context, struct bytes name, bool is_pattern),
                       const void *context)
{
    for (enum topic_kind kind = 0; kind < TOPIC_KINDS; kind++) {
        for (struct link *link = client->subscriptions[kind].first; link; link = link->next) {
            const struct topic *topic = LINK_OWNER(link, struct subscription, in_client)->pairing.topic;
            if (!passes(context, topic->name, kind == TOPIC_PATTERN))
                return false;
        }
    }
    return true;
}

void pubsub_forget(struct instance *instance, struct client *client)
{
    for (enum topic_kind kind = 0; kind < TOPIC_KINDS; kind++) {
        while (client->subscriptions[kind].first)
            remove_subscription(instance, kind, oldest_subscription(client, kind));
    }
}

struct message {
    struct bytes channel, text;
    struct client *running;
};

/* Returns to how many. */
static size_t deliver(struct instance *instance, enum topic_kind kind, const struct topic *topic,
                      const struct message *message)
{
    struct reply push = {0};
    reply_array(&push, kind == TOPIC_PATTERN ? 4 : 3);
    reply_text(&push, WORDS[kind].message);
    if (kind == TOPIC_PATTERN)
        reply_bulk(&push, topic->name);
    reply_bulk(&push, message->channel);
    reply_bulk(&push, message->text);
    for (struct link *link = topic->subscriptions.first; link; link = link->next) {
        struct client *client = LINK_OWNER(link, struct subscription, in_topic)->pairing.client;
        /* The two protocols differ only in the mark. */
        push.buffer.data[0] = client->connection.reply.resp3 ? '>' : '*';
        client_push(instance, client, buffer_bytes(&push.buffer), message->running);
    }
    buffer_free(&push.buffer);
    return topic->subscriptions.length;
}

static size_t broadcast(struct instance *instance, enum topic_kind kind, const struct message *message)
{
    const struct topic *topic = index_get(&instance->topics[kind].index, message->channel);
    size_t count = topic ? deliver(instance, kind, topic, message) : 0;
    if (kind == TOPIC_SHARD)
        return count;
    for (struct link *link = instance->topics[TOPIC_PATTERN].all.first; link; link = link->next) {
        topic = LINK_OWNER(link, struct topic, in_all);
        if (glob_matches(topic->name, message->channel, false))
            count += deliver(instance, TOPIC_PATTERN, topic, message);
    }
    return count;
}

void pubsub_notify(struct instance *instance, struct client *running)
{
    unsigned classes = instance->settings.notify_keyspace_events;
    struct buffer channel = {0};
    for (struct event_notice event; store_take_event(instance->store, &event);) {
        struct bytes name = bytes_of(EVENTS[event.event].name);
        for (const char *form = "KE"; *form; form++) {
            if (!(classes & event_class(*form)))
                continue;
            bool by_key = *form == 'K';
            channel.length = 0;
            buffer_printf(&channel, "__key%s@%u__:", by_key ? "space" : "event", event.database);
            buffer_append(&channel, by_key ? event.key : name);
            broadcast(instance, TOPIC_CHANNEL,
                      &(struct message){buffer_bytes(&channel), by_key ? name : event.key, running});
        }
    }
    buffer_free(&channel);
}

/* A name with NULL data is none. */
static void reply_confirmation(struct reply *reply, const char *word, struct bytes name, size_t count)
{
    reply_push(reply, 3);
    reply_text(reply, word);
    if (name.data)
        reply_bulk(reply, name);
    else
        reply_null(reply);
    reply_integer(reply, (int64_t)count);
}

/* Being a push, this is sent whatever CLIENT REPLY says. */
static void confirm(struct call *call, const char *word, struct bytes name, size_t count)
{
    struct reply *reply = client_is_muted(call->client) ? &call->client->own_pushes : call->reply;
    reply->resp3 = call->reply->resp3;
    reply_confirmation(reply, word, name, count);
}

static enum status subscribe_to(struct call *call, enum topic_kind kind)
{
    for (size_t i = 1; i < call->count; i++) {
        if (!find_subscription(call->instance, call->client, kind, call->args[i]))
            add_subscription(call->instance, call->client, kind, call->args[i]);
        confirm(call, WORDS[kind].subscribe, call->args[i], count_like(call->client, kind));
    }
    return STATUS_OK;
}

static enum status unsubscribe_from(struct call *call, enum topic_kind kind)
{
    struct client *client = call->client;
    struct subscription *subscription;
    if (call->count == 1 && !oldest_subscription(client, kind))
        confirm(call, WORDS[kind].unsubscribe, (struct bytes){0}, count_like(client, kind));
    while (call->count == 1 && (subscription = oldest_subscription(client, kind))) {
        confirm(call, WORDS[kind].unsubscribe, subscription->pairing.topic->name,
                count_like(client, kind) - 1);
        remove_subscription(call->instance, kind, subscription);
    }
    for (size_t i = 1; i < call->count; i++) {
        subscription = find_subscription(call->instance, client, kind, call->args[i]);
        if (subscription)
            remove_subscription(call->instance, kind, subscription);
        confirm(call, WORDS[kind].unsubscribe, call->args[i], count_like(client, kind));
    }
    return STATUS_OK;
}

/* In a cluster, all but a shard's messages go straight to every node. */
static void pass_on(struct instance *instance, enum topic_kind kind, const struct message *message)
{
    struct buffer payload = {0};
    buffer_append_byte(&payload, (char)(kind == TOPIC_SHARD));
    buffer_commit(&payload, prefixed_write(buffer_reserve(&payload, prefixed_size(message->channel)),
                                           message->channel));
    if (instance->routes.clustered && kind != TOPIC_SHARD) {
        buffer_append(&payload, message->text);
        reply_command(&instance->routes.outbox,
                      (struct bytes[]){BYTES("REPLCONF"), BYTES("MESSAGE"), buffer_bytes(&payload)}, 3);
    } else if (instance->write_gate != STATUS_READ_ONLY) {
        replicas_publish(instance->replicas, buffer_bytes(&payload), message->text);
    }
    buffer_free(&payload);
}

static enum status publish_to(struct call *call, enum topic_kind kind)
{
    struct message message = {call->args[1], call->args[2], call->client};
    if (call->instance->replicas->all.first || call->instance->routes.clustered)
        pass_on(call->instance, kind, &message);
    return reply_integer(call->reply, (int64_t)broadcast(call->instance, kind, &message));
}

bool pubsub_relay(struct instance *instance, struct bytes payload, bool passes_on)
{
    struct message message = {.text = bytes_slice(payload, MIN(payload.length, 1), payload.length)};
    if (!prefixed_take(&message.text, &message.channel))
        return false;
    broadcast(instance, payload.data[0] ? TOPIC_SHARD : TOPIC_CHANNEL, &message);
    if (passes_on && instance->replicas->all.first)
        replicas_publish(instance->replicas, payload, BYTES(""));
    return true;
}

void pubsub_drop_foreign_channels(struct instance *instance)
{
    const struct share *share = &instance->store->share;
    FOR_EACH_CLIENT (client, instance) {
        for (struct link *link = client->subscriptions[TOPIC_SHARD].first, *next; link; link = next) {
            struct subscription *subscription = LINK_OWNER(link, struct subscription, in_client);
            struct bytes name = subscription->pairing.topic->name;
            next = link->next;
            if (slot_set_has(&share->owned, key_slot(name, share->modulus)))
                continue;
            struct reply *reply = &client->connection.reply;
            reply_confirmation(reply, WORDS[TOPIC_SHARD].unsubscribe, name,
                               count_like(client, TOPIC_SHARD) - 1);
            client_has_output(instance, client, false);
            remove_subscription(instance, TOPIC_SHARD, subscription);
        }
    }
}

static enum status list_topics(struct call *call, enum topic_kind kind)
{
    if (call->count > 3)
        return STATUS_BAD_SUBCOMMAND;
    size_t start = reply_length(call->reply), count = 0;
    for (struct link *link = call->instance->topics[kind].all.first; link; link = link->next) {
        struct bytes name = LINK_OWNER(link, struct topic, in_all)->name;
        if (call->count == 2 || glob_matches(call->args[2], name, false)) {
            reply_bulk(call->reply, name);
            count++;
        }
    }
    return reply_heading_at(call->reply, start, reply_array, count);
}

static enum status count_subscribers(struct call *call, enum topic_kind kind)
{
    reply_array(call->reply, 2 * (call->count - 2));
    for (size_t i = 2; i < call->count; i++) {
        const struct topic *topic = index_get(&call->instance->topics[kind].index, call->args[i]);
        reply_bulk(call->reply, call->args[i]);
        reply_integer(call->reply, topic ? (int64_t)topic->subscriptions.length : 0);
    }
    return STATUS_OK;
}

#define HANDLER(name, action, kind)            \
    static enum status name(struct call *call) \
    {                                          \
        return action(call, kind);             \
    }

HANDLER(subscribe, subscribe_to, TOPIC_CHANNEL)
HANDLER(psubscribe, subscribe_to, TOPIC_PATTERN)
HANDLER(unsubscribe, unsubscribe_from, TOPIC_CHANNEL)
HANDLER(punsubscribe, unsubscribe_from, TOPIC_PATTERN)
HANDLER(sunsubscribe, unsubscribe_from, TOPIC_SHARD)
HANDLER(publish, publish_to, TOPIC_CHANNEL)
HANDLER(spublish, publish_to, TOPIC_SHARD)
HANDLER(pubsub_channels, list_topics, TOPIC_CHANNEL)
HANDLER(pubsub_shardchannels, list_topics, TOPIC_SHARD)
HANDLER(pubsub_numsub, count_subscribers, TOPIC_CHANNEL)
HANDLER(pubsub_shardnumsub, count_subscribers, TOPIC_SHARD)

static enum status ssubscribe(struct call *call)
{
    if (!call->may_wait)
        return reply_error(call->reply, "ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client");
    return subscribe_to(call, TOPIC_SHARD);
}

static enum status pubsub_numpat(struct call *call)
{
    return reply_integer(call->reply, (int64_t)call->instance->topics[TOPIC_PATTERN].all.length);
}

enum {
    INQUIRES = COMMAND_PUBSUB | COMMAND_ANYTIME,
    SUBSCRIBES = INQUIRES | COMMAND_NOSCRIPT | COMMAND_WHILE_SUBSCRIBED,
    PUBLISHES = INQUIRES | COMMAND_FAST | COMMAND_PUBLISHES,
};

static const struct command SUBCOMMANDS[] = {
    {"channels", pubsub_channels, -2, INQUIRES, NO_KEYS, "[pattern]",
     "Lists the channels that have subscribers."},
    {"numsub", pubsub_numsub, -2, INQUIRES, NO_KEYS, "[channel ...]", "Counts the subscribers of channels."},
    {"numpat", pubsub_numpat, 2, INQUIRES, NO_KEYS, "", "Counts the patterns that have subscribers."},
    {"shardchannels", pubsub_shardchannels, -2, INQUIRES, NO_KEYS, "[pattern]",
     "Lists the shard channels that have subscribers."},
    {"shardnumsub", pubsub_shardnumsub, -2, INQUIRES, NO_KEYS, "[channel ...]",
     "Counts the subscribers of shard channels."},
    {0},
};

static const struct command COMMANDS[] = {
    {"subscribe", subscribe, -2, SUBSCRIBES, NO_KEYS, "channel [channel ...]", "Listens to channels."},
    {"psubscribe", psubscribe, -2, SUBSCRIBES, NO_KEYS, "pattern [pattern ...]",
     "Listens to all channels that match."},
    {"ssubscribe", ssubscribe, -2, SUBSCRIBES, ALL_KEYS, "channel [channel ...]",
     "Listens to shard channels."},
    {"unsubscribe", unsubscribe, -1, SUBSCRIBES, NO_KEYS, "[channel ...]",
     "Stops listening to these channels, or all."},
    {"punsubscribe", punsubscribe, -1, SUBSCRIBES, NO_KEYS, "[pattern ...]",
     "Stops listening to these patterns, or all."},
    {"sunsubscribe", sunsubscribe, -1, SUBSCRIBES, ALL_KEYS, "[channel ...]",
     "Stops listening to these shard channels, or all."},
    {"publish", publish, 3, PUBLISHES, NO_KEYS, "channel message",
     "Sends a message to a channel's subscribers."},
    {"spublish", spublish, 3, PUBLISHES, ONE_KEY, "channel message",
     "Sends a message to a shard channel's subscribers."},
    {"pubsub", NULL, -2, 0, NO_KEYS, "subcommand ...", "Tells who listens to what.", SUBCOMMANDS},
    {0},
};

const struct command_family pubsub_commands = {"pubsub", "pubsub", COMMANDS};
