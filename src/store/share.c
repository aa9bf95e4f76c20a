#include "store/share.h"

#include "base/number.h"
#include "store/store.h"

enum {
    MAX_RECORD_BYTES = 128 * 1024
};

void share_assign(struct share *share, const struct slot_set *owned)
{
    slot_set_unite(&share->strays, &share->owned);
    slot_set_subtract(&share->strays, owned);
    share->owned = *owned;
}

bool share_equal(const struct share *a, const struct share *b)
{
    return a->is_set == b->is_set && a->modulus == b->modulus && a->cluster_id == b->cluster_id &&
           a->term == b->term && a->version == b->version && strcmp(a->name, b->name) == 0 &&
           slot_set_equal(&a->owned, &b->owned) && slot_set_equal(&a->strays, &b->strays);
}

enum status store_set_share(struct store *store, const struct share *share)
{
    TRY(log_admit(store->log, MAX_RECORD_BYTES));
    store->share = *share;
    store->share.is_set = true;
    store->share.has_strays = slot_set_count(&share->strays) > 0;
    store->changes++;
    if (store->records)
        share_describe(store->records, &store->share);
    store_end_group(store);
    return STATUS_OK;
}

void share_describe(struct record_writer *records, const struct share *share)
{
    if (!share->is_set)
        return;
    char room[INTEGER_TEXT_SIZE];
    struct buffer owned = {0}, strays = {0};
    slot_set_write(&share->owned, &owned);
    slot_set_write(&share->strays, &strays);
    struct bytes items[] = {bytes_of(share->name), i64_to_bytes(room, (int64_t)share->cluster_id),
                            buffer_bytes(&owned), buffer_bytes(&strays)};
    struct record_head head = {RECORD_SHARE,
                               .numbers = {share->modulus, (int64_t)share->term, (int64_t)share->version}};
    record_write(records, &head, items, COUNT_OF(items));
    buffer_free(&owned);
    buffer_free(&strays);
}

bool share_replay(struct share *share, const struct record_head *head, const struct bytes items[])
{
    *share = (struct share){true, (unsigned)head->numbers[0], .term = (uint64_t)head->numbers[1],
                            .version = (uint64_t)head->numbers[2]};
    if ((uint64_t)head->numbers[0] > SLOT_COUNT || items[0].length >= SHARE_NAME_SIZE)
        return false;
    bytes_copy(share->name, items[0]);
    share->has_strays = items[3].length > 0;
    return digits_to_u64(items[1], &share->cluster_id) && slot_set_read(items[2], &share->owned) &&
           slot_set_read(items[3], &share->strays);
}
