#include "store/restore.h"

#include "store/change.h"
#include "types/value.h"

void store_restore(struct store *store, struct key *key, struct entry *value, int64_t deadline_ms)
{
    if (deadline_ms != DEADLINE_NONE && deadline_ms <= store->now_ms && store_expires_keys(store)) {
        value_free(value);
        store_delete(store, key);
        return;
    }
    entry_set_deadline(&value, deadline_ms);
    change_replace(store, key, value, EVENT_RESTORE);
}
