/* The commands of HyperLogLog. */
#include "store/hll.h"
#include "commands/call.h"
#include "commands/families.h"

static HOT_PATH enum status pfadd(struct call *call)
{
    bool changed;
    TRY(store_hll_add(call->store, call_key(call, 1), call->args + 2, call->count - 2, &changed));
    return reply_integer(call->reply, changed);
}

/* Of all the keys that the command names. */
static enum status merge_all(struct call *call, uint8_t registers[HLL_REGISTERS], bool *any_is_dense)
{
    memset(registers, 0, HLL_REGISTERS);
    for (size_t i = 1; i < call->count; i++) {
        struct key *key = call_key(call, i);
        struct bytes sketch;
        if (store_read(call->store, key) == TYPE_NONE)
            continue;
        TRY(store_sketch(key, &sketch));
        if (!hll_merge(registers, sketch))
            return STATUS_DAMAGED_SKETCH;
        *any_is_dense |= hll_is_dense(sketch);
    }
    return STATUS_OK;
}

static NEVER_INLINE enum status count_union(struct call *call, uint64_t *count)
{
    uint8_t registers[HLL_REGISTERS];
    TRY(merge_all(call, registers, &(bool){false}));
    return hll_count_registers(registers, count) ? STATUS_OK : STATUS_DAMAGED_SKETCH;
}

static HOT_PATH enum status pfcount(struct call *call)
{
    uint64_t count;
    bool may_write = !call->in_script && (call->instance->write_gate == STATUS_OK || call->store->writing);
    TRY(call->count > 2 ? count_union(call, &count)
                        : store_hll_count(call->store, call_key(call, 1), may_write, &count));
    return reply_integer(call->reply, (int64_t)count);
}

static enum status pfmerge(struct call *call)
{
    uint8_t registers[HLL_REGISTERS];
    bool dense = false;
    TRY(merge_all(call, registers, &dense));
    store_hll_set(call->store, call_key(call, 1), registers, dense);
    return reply_ok(call->reply);
}

static const struct command COMMANDS[] = {
    {"pfadd", pfadd, -2, COMMAND_GROWS_FAST, KEY_AND_MEMBER(2), "key [element ...]",
     "Counts elements in a HyperLogLog."},
    {"pfcount", pfcount, -2, COMMAND_LISTS, ALL_KEYS, "key [key ...]",
     "Estimates how many different elements the sketches have seen."},
    {"pfmerge", pfmerge, -2, COMMAND_GROWS, ALL_KEYS, "destkey [sourcekey ...]",
     "Counts in one HyperLogLog all that others have seen."},
    {0},
};

const struct command_family hll_commands = {"hyperloglog", "hyperloglog", COMMANDS};
