/* Who listens to what, and the delivery of messages and keyspace notifications. Command thread only. */
#pragma once

#include "commands/instance.h"

/* Sends the store's queued events to their subscribers. `running` is as for client_push. */
void pubsub_notify(struct instance *instance, struct client *running);

/* Has the store queue just the events that could reach someone. Call when the setting may have changed. */
void pubsub_choose_events(struct instance *instance);

/* Delivers a message that was published on the primary, and passes it on. False if it is malformed. */
MUST_USE bool pubsub_relay(struct instance *instance, struct bytes payload);

/* Whether all that a client listens to passes a test. */
bool pubsub_all_topics(const struct client *client,
                       bool (*passes)(const void *context, struct bytes name, bool is_pattern),
                       const void *context);

/* Ends all of a client's subscriptions, without telling it. */
void pubsub_forget(struct instance *instance, struct client *client);
