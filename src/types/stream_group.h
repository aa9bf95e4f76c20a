/* A stream's consumer group: how far it has read, and which entries are pending with which consumer. Command
 * thread only.
 *
 * Invariant: a consumer's rack has exactly the ids of the group's pending entries that name it. */
#pragma once

#include "types/lineup.h"
#include "types/rack.h"

enum {
    ENTRIES_READ_UNKNOWN = -1,
    NEVER_ACTIVE = -1,
};

struct pending {
    stream_id id;
    int64_t delivered_ms, deliveries;
    uint64_t consumer_number;
};

struct consumer {
    struct listed listed;
    int64_t seen_ms, active_ms;
    uint64_t pending_count;
    struct rack pending; /* of ids */
};

struct stream_group {
    struct listed listed;
    stream_id last_id; /* that was delivered */
    int64_t entries_read;
    uint64_t pending_count;
    struct rack pending; /* of struct pending */
    struct lineup consumers;
};

static inline struct consumer *group_consumer_at(const struct stream_group *group, size_t rank)
{
    return (struct consumer *)group->consumers.by_name[rank];
}

static inline struct consumer *group_owner_of(const struct stream_group *group, const struct pending *pending)
{
    return (struct consumer *)group->consumers.by_number[pending->consumer_number];
}

/* Adds it if it is missing. */
struct consumer *group_include_consumer(struct stream_group *group, struct bytes name);

/* Its pending entries go with it. */
void group_remove_consumer(struct stream_group *group, struct consumer *consumer);

/* Pending entries last until the next change. These return NULL if there is none. */
const struct pending *group_find_pending(const struct stream_group *group, stream_id id);
const struct pending *group_last_pending(const struct stream_group *group);

/* The first from `id` on, and the one after another: of the consumer, or if that is NULL of any. */
const struct pending *group_pending_from(const struct stream_group *group, const struct consumer *consumer,
                                         stream_id id);

static inline const struct pending *group_pending_after(const struct stream_group *group,
                                                        const struct consumer *consumer, stream_id id)
{
    return id == STREAM_ID_MAX ? NULL : group_pending_from(group, consumer, id + 1);
}

/* Makes an entry pending with this consumer, whether or not it was with any. */
void group_assign(struct stream_group *group, struct consumer *consumer, stream_id id, int64_t delivered_ms,
                  int64_t deliveries);

/* Whether it was pending. */
bool group_acknowledge(struct stream_group *group, stream_id id);

/* `to` is new. */
void group_copy(struct stream_group *to, const struct stream_group *from);

size_t group_memory(const struct stream_group *group);

/* Frees part of what the group points to, and returns whether any is left. */
bool group_free_some(struct stream_group *group);
