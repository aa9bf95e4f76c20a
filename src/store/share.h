/* The part of a larger data set that this one is. It is logged, so that it stays with the data: on replicas,
 * in backups, and across a restart with other settings. Command thread only.
 *
 * A stray is a key that is here but is another server's: one that is still arriving, or that has been handed
 * over and not yet purged. Strays are hidden from walks, and neither expire nor are evicted, since more
 * records for them may come. */
#pragma once

#include "base/slots.h"
#include "log/record.h"

struct store;

enum {
    SHARE_NAME_SIZE = 128
};

/* Zeroed, the data is whole in itself. */
struct share {
    bool is_set;
    unsigned modulus;
    struct slot_set owned, strays; /* no slot is in both */
    bool has_strays;

    /* In a cluster. With a modulus there is only `version`, which is the token of the latest split. */
    char name[SHARE_NAME_SIZE]; /* of the cluster and the shard, with a slash between */
    uint64_t cluster_id;
    uint64_t term;    /* of the primary that last wrote this log */
    uint64_t version; /* of the map */
};

static inline bool share_hides(const struct share *share, struct bytes key)
{
    return UNLIKELY(share->has_strays) && slot_set_has(&share->strays, key_slot(key, share->modulus));
}

/* Has the share own these slots. Those that it loses become strays. */
void share_assign(struct share *share, const struct slot_set *owned);

bool share_equal(const struct share *a, const struct share *b);

/* Between groups. It fails only as log_admit does. */
MUST_USE enum status store_set_share(struct store *store, const struct share *share);

/* The rest is private to the store. */

void share_describe(struct record_writer *records, const struct share *share);
MUST_USE bool share_replay(struct share *share, const struct record_head *head, const struct bytes items[]);
