/* How each type of collection is written as records, and read back. Private to the store. */
#pragma once

#include "store/store.h"

struct collection_methods {
    /* Writes the next members, as emit_value says. `head` has the key; the kind and numbers are this one's to
     * set. */
    void (*emit)(struct record_writer *records, struct record_head *head, const struct entry *entry,
                 struct cursor *cursor);

    /* Replays one of the type's records. False if it is not valid. */
    bool (*apply)(struct store *store, struct key *key, const struct record_head *head,
                  const struct bytes items[], size_t count);
};

extern const struct collection_methods hash_records, list_records, set_records, zset_records, stream_records;
