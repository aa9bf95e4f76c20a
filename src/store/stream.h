/* The store's streams. Command thread only.
 *
 * They are read with the functions of types/stream.h. The functions that change one take a key that was just
 * found, and that has a stream unless they say otherwise. As in Redis, a stream stays when it is empty, and
 * WATCH sees changes to its entries only. */
#pragma once

#include "store/store.h"
#include "types/stream.h"

/* Finds a stream, which is NULL if the key is missing. STATUS_OK or STATUS_WRONG_TYPE. The first counts a hit
 * or a miss; the second is for a command that writes. */
MUST_USE enum status store_read_stream(struct store *store, struct key *key, const struct stream **stream);
MUST_USE enum status store_find_stream(struct store *store, struct key *key, const struct stream **stream);

/* The key may be missing. `id` is above the stream's last, and entries_can_hold the fields and values. */
void store_stream_add(struct store *store, struct key *key, stream_id id, const struct bytes pairs[],
                      size_t count);

/* These two return how many entries went. Ids are given as text, which is valid. */
uint64_t store_stream_trim(struct store *store, struct key *key, const struct trim_rule *rule);
uint64_t store_stream_delete(struct store *store, struct key *key, const struct bytes ids[], size_t count);

void store_stream_set_ids(struct store *store, struct key *key, stream_id last_id, uint64_t entries_added,
                          stream_id max_deleted_id);

/* Creates the key and the group if they are missing. */
void store_stream_set_group(struct store *store, struct key *key, struct bytes name, stream_id last_id,
                            int64_t entries_read, enum event event);

/* A group of a key's stream, and perhaps one of its consumers. They stay where they are until removed. */
struct membership {
    struct store *store;
    struct key *key;
    struct stream_group *group;
    struct consumer *consumer;
};

void store_remove_group(const struct membership *member);
void store_remove_consumer(const struct membership *member);

/* Sets `consumer`, which is created if it is missing, and notes that it was seen. */
void store_greet_consumer(struct membership *member, struct bytes name);

/* Notes that the consumer has just been given entries. */
void store_note_active(const struct membership *member);

/* Moves the group past its next `count` entries, which exist, and if `pending` leaves them with the consumer.
 */
void store_deliver(const struct membership *member, uint64_t count, bool pending);

void store_assign_pending(const struct membership *member, stream_id id, int64_t delivered_ms,
                          int64_t deliveries);

/* Returns how many of them were pending. */
uint64_t store_acknowledge(const struct membership *member, const struct bytes ids[], size_t count);
