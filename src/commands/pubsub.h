/* Who listens to what, and the delivery of messages and keyspace notifications. Command thread only. */
#pragma once

#include "commands/instance.h"

/* Sends the store's queued events to their subscribers. `running` is as for client_push. */
void pubsub_notify(struct instance *instance, struct client *running);

/* Has the store queue just the events that could reach someone. Call when the setting may have changed. */
void pubsub_choose_events(struct instance *instance);

/* Delivers a message that was published on another server, and perhaps passes it on to this one's replicas.
 * False if it is malformed. */
MUST_USE bool pubsub_relay(struct instance *instance, struct bytes payload, bool passes_on);

/* Unsubscribes all from the shard channels whose slots the store's share does not own. */
void pubsub_drop_foreign_channels(struct instance *instance);

/* Whether all that a client listens to passes a test. */
bool pubsub_all_topics(const struct client *client,
                       bool (*passes)(const void *context, struct bytes name, bool is_pattern),
                       const void *context);

/* Ends all of a client's subscriptions, without telling it. */
void pubsub_forget(struct instance *instance, struct client *client);
