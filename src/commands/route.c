#include "commands/route.h"

#include "base/varint.h"
#include "cluster/view.h"
#include "commands/script_gates.h"
#include "commands/transaction.h"

#include <inttypes.h>

enum {
    NO_SLOT = SLOT_COUNT
};

/* Of all keys of a command, or of a transaction. */
struct survey {
    unsigned slot;    /* of the first */
    unsigned foreign; /* the slot of one that is not this server's */
    bool crosses, is_fenced;
};

static ALWAYS_INLINE bool holds_slot(const struct call *call, unsigned slot)
{
    const struct share *share = &call->store->share;
    /* A shard that is started by itself, as from a backup, takes any key that it does not hide. */
    bool owns_the_rest = !call->instance->routes.clustered && share->modulus == BY_CHECKSUM;
    return owns_the_rest ? !slot_set_has(&share->strays, slot) : slot_set_has(&share->owned, slot);
}

bool route_holds(const struct call *call, struct bytes key)
{
    return !(call->instance->concerns & CONCERN_ROUTES) ||
           holds_slot(call, key_slot(key, call->store->share.modulus));
}

static ALWAYS_INLINE void survey_keys(const struct call *call, const struct known_command *known,
                                      const struct bytes arguments[], size_t count, struct survey *survey)
{
    const struct routes *routes = &call->instance->routes;
    const struct share *share = &call->store->share;
    struct named_keys keys = request_keys(known, arguments, count);
    for (const struct key_range *range = keys.ranges; range < keys.ranges + COUNT_OF(keys.ranges); range++) {
        for (size_t i = 0; i < range->count; i++) {
            struct bytes key = arguments[range->first + i * range->step];
            unsigned slot = key_slot(key, share->modulus);
            survey->slot = survey->slot == NO_SLOT ? slot : survey->slot;
            survey->crosses |= slot != survey->slot;
            if (!holds_slot(call, slot))
                survey->foreign = slot;
            survey->is_fenced |= UNLIKELY(routes->is_fenced) && key_filter_passes(&routes->fenced, key);
        }
    }
}

static NEVER_INLINE void survey_transaction(const struct call *call, struct survey *survey)
{
    const struct transaction *transaction = &call->client->transaction;
    const char *at = transaction->commands.data;
    bytes_vector arguments = {0};
    for (size_t i = 0; i < transaction->count; i++) {
        transaction_read_command(&at, &arguments);
        const struct known_command *known = registry_lookup(call->registry, arguments.items, arguments.count);
        if (known)
            survey_keys(call, known, arguments.items, arguments.count, survey);
    }
    VECTOR_FREE(&arguments);
}

/* Whether the view is from after the client asked. */
static bool has_fresh_view(struct call *call)
{
    struct routes *routes = &call->instance->routes;
    struct client *client = call->client;
    if (!client->awaited_round)
        client->awaited_round = routes->rounds_begun + 1;
    routes->wants_round |= routes->rounds_begun < client->awaited_round;
    return routes->rounds_ended >= client->awaited_round;
}

static enum status redirect(struct call *call, unsigned slot)
{
    const struct routes *routes = &call->instance->routes;
    if (slot_set_has(&routes->expected, slot) && call->may_wait && !has_fresh_view(call))
        return STATUS_NOT_YET;
    const struct shard *owner = routes->view ? view_owner(routes->view, slot) : NULL;
    if (routes->view && !owner)
        return reply_error(call->reply, "CLUSTERDOWN Hash slot not served");
    if (!owner || !owner->primary_lease)
        return STATUS_CLUSTER_DOWN;
    const struct endpoint *primary = &owner->charter.primary;
    const struct node *self = view_node(routes->view, routes->node_id);
    if (self && endpoint_equal(primary, &self->endpoint))
        return STATUS_CLUSTER_DOWN;
    return reply_error(call->reply, "MOVED %u %s:%" PRId64, slot, primary->host, primary->port);
}

static enum status refuse_foreign(struct call *call, unsigned slot)
{
    const struct share *share = &call->store->share;
    if (share->modulus == BY_CHECKSUM)
        return reply_error(call->reply, "WRONGSHARD slot %u is that of another shard of the cluster", slot);
    return reply_error(call->reply, "WRONGSHARD this key's id %% %u is %u, which this server does not hold",
                       share->modulus, slot);
}

static NEVER_INLINE enum status judge(struct call *call, const struct survey *survey)
{
    const struct routes *routes = &call->instance->routes;
    if (routes->clustered && survey->crosses)
        return reply_error(call->reply, "CROSSSLOT Keys in request don't hash to the same slot");
    if (survey->is_fenced && call->may_wait && !routes->is_overdue)
        return STATUS_NOT_YET;
    if (survey->is_fenced)
        return reply_error(call->reply, "TRYAGAIN this key is being handed over to another server");
    if (!routes->clustered)
        return survey->foreign == NO_SLOT ? STATUS_OK : refuse_foreign(call, survey->foreign);

    unsigned flags = call_flags(call) | transaction_flags_to_run(call);
    bool takes_stale = call->client->reads_stale || flags & COMMAND_PUBSUB ||
                       (routes->is_primary && call->instance->settings.cluster_allow_reads_when_down);
    if (survey->foreign == NO_SLOT && takes_stale && !(flags & (COMMAND_WRITE | COMMAND_PUBLISHES)))
        return STATUS_OK;
    return redirect(call, survey->slot);
}

enum status route_check(struct call *call)
{
    const struct routes *routes = &call->instance->routes;
    struct client *client = call->client;
    struct survey survey = {NO_SLOT, NO_SLOT};
    bool executes = UNLIKELY(client->transaction.open) && transaction_is_run_by(call);
    if (executes)
        survey_transaction(call, &survey);
    else
        survey_keys(call, call->known, call->args, call->count, &survey);

    bool is_plain = survey.foreign == NO_SLOT && !survey.is_fenced &&
                    (!routes->clustered || (routes->leads && !survey.crosses));
    enum status status = LIKELY(is_plain) || survey.slot == NO_SLOT ? STATUS_OK : judge(call, &survey);
    if (status == STATUS_NOT_YET)
        return status;
    client->awaited_round = 0;
    /* Clients know what to do with MOVED, and not with EXECABORT. */
    if (executes && status != STATUS_OK)
        transaction_end(call->store, &client->transaction);
    return status;
}
