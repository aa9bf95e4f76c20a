#include "commands/touch.h"

#include "store/use.h"

static void touch_range(struct call *call, struct key_range range)
{
    for (size_t i = 0; i < range.count; i++)
        use_touch(call->store, call_key(call, range.first + i * range.step));
}

NEVER_INLINE void touch_keys_of(struct call *call)
{
    const struct command *command = &call->known->command;
    if (command->flags & COMMAND_PEEKS || call->client->no_touch || (call->may_wait && call->client->resumed))
        return;
    touch_range(call, key_spec_range(command->keys, call->count));
    touch_range(call, command_counted_keys(command, call->args, call->count));
}

/* It touches in spite of CLIENT NO-TOUCH. */
enum status touch_command(struct call *call)
{
    int64_t found = 0;
    for (size_t i = 1; i < call->count; i++) {
        struct key *key = call_key(call, i);
        if (store_read(call->store, key) != TYPE_NONE) {
            use_touch(call->store, key);
            found++;
        }
    }
    return reply_integer(call->reply, found);
}

static enum status reply_use(struct call *call, enum eviction_order order)
{
    struct key *key = call_key(call, 2);
    if (store_read(call->store, key) == TYPE_NONE)
        return reply_null(call->reply);
    enum eviction_order chosen = policy_order(call->instance->settings.maxmemory_policy);
    if (chosen == order) {
        struct use use = use_of(key);
        return reply_integer(call->reply, order == EVICT_LFU ? use.frequency : use.idle_ms / 1000);
    }
    if (order == EVICT_LFU)
        return reply_error(call->reply,
                           "ERR An LFU maxmemory policy is not selected, access frequency not tracked.");
    return reply_error(call->reply, "ERR An %s, idle time not tracked.",
                       chosen == EVICT_LFU ? "LFU maxmemory policy is selected"
                                           : "LRU maxmemory policy is not selected");
}

enum status object_idletime(struct call *call)
{
    return reply_use(call, EVICT_LRU);
}

enum status object_freq(struct call *call)
{
    return reply_use(call, EVICT_LFU);
}
