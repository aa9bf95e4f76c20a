#include "commands/transit.h"

#include "commands/families.h"
#include "commands/transaction.h"

enum {
    USES_KEYS = COMMAND_WRITE | COMMAND_READONLY | COMMAND_SCRIPT
};

bool transit_add(struct instance *instance, struct bytes name)
{
    instance_set_concern(instance, CONCERN_TRANSIT, true);
    return dict_add_key(&instance->transit, name);
}

void transit_end(struct instance *instance)
{
    while (dict_free_some(&instance->transit))
        ;
    instance_set_concern(instance, CONCERN_TRANSIT, false);
    instance_wake_all(instance, WAIT_PAUSE);
}

static bool names_any(const struct call *call, struct key_range range)
{
    for (size_t i = 0; i < range.count; i++) {
        if (dict_get(&call->instance->transit, call->args[range.first + i * range.step]))
            return true;
    }
    return false;
}

/* Names are compared whatever the database, since some commands reach into another. */
bool transit_holds(const struct call *call)
{
    const struct command *command = &call->known->command;
    if (transaction_flags_to_run(call) & USES_KEYS)
        return true;
    if (!(command->flags & USES_KEYS))
        return false;
    struct key_range fixed = key_spec_range(command->keys, call->count),
                     counted = command_counted_keys(command, call->args, call->count);
    bool names_all = fixed.count + counted.count > 0 && !(command->flags & COMMAND_SCRIPT) &&
                     call->known->family != &sort_commands && command->keys.keyword != KEYWORD_KEYS;
    return !names_all || names_any(call, fixed) || names_any(call, counted);
}
