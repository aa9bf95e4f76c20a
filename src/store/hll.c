/* A change to a dense sketch overwrites a byte or two, which may be replayed twice. One to a sparse sketch
 * moves all that follows, which may not. These rules make up for that:
 *  1. A splice names the digest of the string that it found, and replay skips it unless that matches. A
 * snapshot copies such a string at one moment, so replay skips what the copy holds, and then goes on exactly.
 *  2. Any other change that leaves an elastic sketch logs it whole, so nothing is ever written at an offset
 *     that a later splice has moved. */
#include "store/hll.h"

#include "store/change.h"
#include "store/string.h"

enum status store_sketch(const struct key *key, struct bytes *sketch)
{
    TRY(store_expect(key->type, TYPE_STRING));
    *sketch = key->slot ? entry_value(key_entry(key)) : BYTES("");
    return hll_is_sketch(*sketch) ? STATUS_OK : STATUS_NOT_SKETCH;
}

static void splice(struct key *key, size_t offset, size_t removed, struct bytes added)
{
    struct entry *entry = key_entry(key);
    bytes_copy(entry_splice(&entry, offset, removed, added.length), added);
    change_moved(key, entry);
}

static int64_t digest_of(struct bytes sketch)
{
    return (int64_t)digest_plain(sketch, 0);
}

/* Returns the sketch as it now is. */
static NEVER_INLINE struct bytes make_edit(struct store *store, struct key *key, const struct hll_edit *edit)
{
    struct bytes sketch = entry_value(key_entry(key)), added = {edit->bytes, edit->added};
    int64_t offset = (int64_t)edit->offset;
    if (hll_is_dense(sketch))
        change_log(store, RECORD_OF(key, STRING_RANGE, offset), &added, 1);
    else
        change_log(store, RECORD_OF(key, STRING_SPLICE, digest_of(sketch), offset, (int64_t)edit->removed),
                   &added, 1);
    splice(key, edit->offset, edit->removed, added);
    return entry_value(key_entry(key));
}

bool store_apply_splice(struct store *store, struct key *key, const struct record_head *head,
                        struct bytes added)
{
    uint64_t offset = (uint64_t)head->numbers[1], removed = (uint64_t)head->numbers[2];
    struct bytes sketch;
    store_find(store, key);
    if (store_sketch(key, &sketch) != STATUS_OK || !hll_is_elastic(sketch) ||
        digest_of(sketch) != head->numbers[0])
        return true;
    if (offset > sketch.length || removed > sketch.length - offset || added.length > HLL_MAX_SIZE)
        return false;
    splice(key, offset, removed, added);
    change_announce(store, key, EVENT_PFADD);
    return true;
}

static struct bytes set_whole(struct store *store, struct key *key, struct bytes sketch, enum event event)
{
    store_set(store, key, sketch, DEADLINE_KEEP, event);
    store_find(store, key);
    return entry_value(key_entry(key));
}

static NEVER_INLINE enum hll_plan make_dense(struct store *store, struct key *key, struct hll_vote vote,
                                             struct bytes *sketch)
{
    uint8_t registers[HLL_REGISTERS] = {0};
    char room[HLL_MAX_SIZE];
    if (!hll_merge(registers, *sketch))
        return HLL_DAMAGED;
    registers[vote.index] = (uint8_t)vote.rank;
    *sketch = set_whole(store, key, hll_encode(room, *sketch, registers, 0), EVENT_NONE);
    return HLL_OUTGROWN;
}

enum status store_hll_add(struct store *store, struct key *key, const struct bytes elements[], size_t count,
                          bool *changed)
{
    struct bytes sketch;
    *changed = store_find(store, key) == TYPE_NONE;
    if (*changed)
        sketch = set_whole(store, key, hll_empty(), EVENT_NONE);
    else
        TRY(store_sketch(key, &sketch));

    enum hll_plan plan = HLL_UNCHANGED;
    for (size_t i = 0; i < count && plan != HLL_DAMAGED; i++) {
        struct hll_vote vote = hll_vote_of(elements[i]);
        struct hll_edit edit;
        plan = hll_plan_raise(sketch, vote, (size_t)store->settings->hll_sparse_max_bytes, &edit);
        if (plan == HLL_EDIT)
            sketch = make_edit(store, key, &edit);
        else if (plan == HLL_OUTGROWN)
            plan = make_dense(store, key, vote, &sketch);
        *changed |= plan == HLL_EDIT || plan == HLL_OUTGROWN;
    }
    if (*changed && hll_cached_count(sketch, &(uint64_t){0})) {
        struct hll_edit edit = hll_plan_staleness(sketch);
        make_edit(store, key, &edit);
    }
    if (*changed)
        change_announce(store, key, EVENT_PFADD);
    return plan == HLL_DAMAGED ? STATUS_DAMAGED_SKETCH : STATUS_OK;
}

static NEVER_INLINE enum status count_anew(struct store *store, struct key *key, bool may_write,
                                           uint64_t *count)
{
    if (!hll_count(entry_value(key_entry(key)), count))
        return STATUS_DAMAGED_SKETCH;
    if (may_write && change_is_possible(store, key)) {
        struct hll_edit edit = hll_plan_cache(*count);
        make_edit(store, key, &edit);
        change_announce(store, key, EVENT_NONE);
    }
    return STATUS_OK;
}

enum status store_hll_count(struct store *store, struct key *key, bool may_write, uint64_t *count)
{
    struct bytes sketch;
    *count = 0;
    if (store_read(store, key) == TYPE_NONE)
        return STATUS_OK;
    TRY(store_sketch(key, &sketch));
    return hll_cached_count(sketch, count) ? STATUS_OK : count_anew(store, key, may_write, count);
}

void store_hll_set(struct store *store, struct key *key, const uint8_t registers[HLL_REGISTERS], bool dense)
{
    char room[HLL_MAX_SIZE];
    struct bytes old = store_find(store, key) == TYPE_NONE ? hll_empty() : entry_value(key_entry(key));
    size_t max_sparse_size = dense ? 0 : MAX((size_t)store->settings->hll_sparse_max_bytes, old.length);
    set_whole(store, key, hll_encode(room, old, registers, max_sparse_size), EVENT_PFADD);
}
