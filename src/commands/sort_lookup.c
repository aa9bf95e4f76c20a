#include "commands/sort_lookup.h"

#include "commands/cold_gate.h"
#include "store/cold.h"
#include "store/hash.h"
#include "store/string.h"

struct lookup lookup_parse(struct bytes pattern)
{
    const char *star = memchr(pattern.data, '*', pattern.length);
    if (!star)
        return (struct lookup){bytes_equal(pattern, BYTES("#")) ? LOOKUP_ELEMENT : LOOKUP_NOTHING};

    struct bytes prefix = bytes_head(pattern, (size_t)(star - pattern.data));
    struct bytes rest = bytes_slice(pattern, prefix.length + 1, pattern.length);
    const char *arrow = memmem(rest.data, rest.length, "->", 2);
    if (!arrow || arrow + 2 == rest.data + rest.length)
        return (struct lookup){LOOKUP_STRING, prefix, rest};
    struct bytes suffix = bytes_head(rest, (size_t)(arrow - rest.data));
    return (struct lookup){LOOKUP_FIELD, prefix, suffix, bytes_slice(rest, suffix.length + 2, rest.length)};
}

enum {
    BATCH_VALUES = 64,
    /* A batch ends early once its names are this long. */
    BATCH_NAME_BYTES = 64 * 1024,
};

_Static_assert((int)BATCH_VALUES <= STORE_PREFETCH_KEYS, "");

/* Values whose keys are brought in from memory together. */
struct batch {
    size_t count, key_count;
    struct wanted_value {
        const struct lookup *lookup;
        struct ranked *item;
    } values[BATCH_VALUES];
    struct key keys[BATCH_VALUES]; /* of those values that have one */
    size_t name_ends[BATCH_VALUES];
    struct buffer names;
    bool waits; /* for cold rows, so the later batches only have theirs read too */
};

static void add_value(struct batch *batch, const struct ranking *ranking, struct wanted_value value)
{
    batch->values[batch->count++] = value;
    if (value.lookup->kind != LOOKUP_STRING && value.lookup->kind != LOOKUP_FIELD)
        return;
    struct bytes prefix = value.lookup->prefix, suffix = value.lookup->suffix;
    struct bytes element = ranking_element(ranking, value.item);
    char *to = buffer_reserve(&batch->names, prefix.length + element.length + suffix.length);
    buffer_commit(&batch->names, bytes_copy(bytes_copy(bytes_copy(to, prefix), element), suffix));
    batch->name_ends[batch->key_count++] = batch->names.length;
}

/* Only once the batch is whole, since until then its names may move. */
static void resolve_keys(struct call *call, struct batch *batch)
{
    for (size_t i = 0, start = 0; i < batch->key_count; start = batch->name_ends[i++])
        store_resolve(call->store, call->client->database,
                      bytes_slice(buffer_bytes(&batch->names), start, batch->name_ends[i]), &batch->keys[i]);
    store_prefetch(batch->keys, batch->key_count);
}

/* Uses up `*key` if the value has one. */
static bool fetch(struct store *store, const struct ranking *ranking, struct wanted_value wanted,
                  struct key **key, struct scalar *value)
{
    switch (wanted.lookup->kind) {
    case LOOKUP_ELEMENT:
        *value = scalar_of_bytes(ranking_element(ranking, wanted.item));
        return true;
    case LOOKUP_STRING:
        return store_get(store, (*key)++, value) == STATUS_OK;
    case LOOKUP_FIELD: {
        struct key *hash = (*key)++;
        return store_read_hash(store, hash) == STATUS_OK && store_hash_get(hash, wanted.lookup->field, value);
    }
    default:
        return false;
    }
}

static enum status visit_batch(struct call *call, struct batch *batch, const struct ranking *ranking,
                               lookup_visitor *visit, void *context)
{
    resolve_keys(call, batch);
    enum status status =
        store_reach(call->store, batch->keys, batch->key_count, call_may_await_cold(call, COLD_FEW_ROUNDS));
    batch->waits |= status == STATUS_NOT_YET;
    if (batch->waits)
        return STATUS_OK;
    TRY(status);
    struct key *key = batch->keys;
    for (size_t i = 0; i < batch->count; i++) {
        struct scalar value;
        bool found = fetch(call->store, ranking, batch->values[i], &key, &value);
        TRY(visit(context, batch->values[i].item, found ? &value : NULL));
    }
    return STATUS_OK;
}

enum status lookup_each(struct call *call, struct lookup_run run, lookup_visitor *visit, void *context)
{
    struct batch batch;
    batch.names = (struct buffer){0};
    batch.waits = false;
    enum status status = STATUS_OK;
    for (size_t item = run.start, lookup = 0; item < run.end && status == STATUS_OK;) {
        batch.count = batch.key_count = batch.names.length = 0;
        while (item < run.end && batch.count < BATCH_VALUES && batch.names.length < BATCH_NAME_BYTES) {
            add_value(&batch, run.ranking,
                      (struct wanted_value){&run.lookups[lookup], &run.ranking->items.items[item]});
            if (++lookup == run.lookup_count) {
                lookup = 0;
                item++;
            }
        }
        status = visit_batch(call, &batch, run.ranking, visit, context);
    }
    buffer_free(&batch.names);
    return batch.waits ? STATUS_NOT_YET : status;
}
