#include "commands/script_gates.h"

#include "commands/dispatch.h"
#include "commands/families.h"
#include "commands/script_run.h"
#include "store/eviction.h"

enum {
    /* What a script is expected to log beyond its arguments. */
    USUAL_RECORD_BYTES = 256
};

unsigned script_command_flags(const struct call *call)
{
    if (call->known->command.flags & COMMAND_SCRIPT_READS)
        return 0;
    unsigned flags =
        call->known->family == &function_commands ? function_flags_for(call) : script_flags_for(call);
    if (flags & (SCRIPT_UNDECLARED | SCRIPT_NO_WRITES))
        return flags & SCRIPT_UNDECLARED ? COMMAND_PUBLISHES : 0;
    return flags & SCRIPT_ALLOW_OOM ? COMMAND_WRITE : COMMAND_GROWS;
}

enum status script_admit(struct call *call, size_t size)
{
    struct scripts *scripts = call->instance->scripts;
    struct store *store = call->store;
    scripts->write_refusal = STATUS_NOT_YET;
    scripts->growth_refusal = STATUS_OK;
    if (UNLIKELY(store->paused))
        return STATUS_OK;
    if (UNLIKELY(capacity_is_exceeded(&store->capacity)) && call->instance->write_gate == STATUS_OK)
        scripts->growth_refusal = eviction_make_room(store);
    if (UNLIKELY(scripts->growth_refusal == STATUS_NOT_YET))
        return STATUS_NOT_YET;
    scripts->write_refusal = store->writing ? STATUS_OK : dispatch_admit(call, size + USUAL_RECORD_BYTES);
    return scripts->write_refusal == STATUS_NOT_YET ? STATUS_NOT_YET : STATUS_OK;
}

static enum status check_writing(const struct call *call)
{
    if (LIKELY(call->store->writing))
        return STATUS_OK;
    enum status refusal = call->instance->scripts->write_refusal;
    return refusal == STATUS_OK ? STATUS_NOT_YET : refusal;
}

enum status script_check_start(struct call *call, unsigned *flags)
{
    if (UNLIKELY(call->instance->concerns & CONCERN_STALE) && !(*flags & SCRIPT_ALLOW_STALE))
        return STATUS_PRIMARY_DOWN;
    if (UNLIKELY(*flags & SCRIPT_NO_CLUSTER) && call->instance->routes.clustered)
        return reply_error(call->reply, "ERR Can not run script on cluster, 'no-cluster' flag is set.");
    bool is_writer = !(*flags & (SCRIPT_UNDECLARED | SCRIPT_NO_WRITES));
    if (call->known->command.flags & COMMAND_SCRIPT_READS) {
        if (is_writer)
            return reply_error(call->reply,
                               "ERR Can not execute a script with write flag using *_ro command.");
        *flags |= SCRIPT_NO_WRITES;
    }
    if (*flags & SCRIPT_NO_WRITES)
        return STATUS_OK;

    if (call->may_wait) {
        size_t size = 0;
        for (size_t i = 3; i < call->count; i++)
            size += call->args[i].length;
        TRY(script_admit(call, size));
    }
    if (!is_writer)
        return STATUS_OK;
    TRY(check_writing(call));
    return *flags & SCRIPT_ALLOW_OOM ? STATUS_OK : call->instance->scripts->growth_refusal;
}

enum status script_check_command(struct call *call)
{
    const struct known_command *known = call->known;
    if (UNLIKELY(!known || (known->subcommand_count > 0 && call->count > 1)))
        return reply_error(call->reply, "ERR Unknown Redis command called from script");
    if (UNLIKELY(!command_takes(&known->command, call->count)))
        return reply_error(call->reply, "ERR Wrong number of args calling Redis command from script");
    if (UNLIKELY(known->command.flags & COMMAND_NOSCRIPT))
        return reply_error(call->reply, "ERR This Redis command is not allowed from script");
    return STATUS_OK;
}

/* A script that has written is not refused for lack of memory, since it would be left half done. What it
 * adds, to the data or to the log's queue, is bounded all the same. */
static enum status check_growth(struct call *call, const struct script_run *run)
{
    int64_t limit_bytes = call->instance->settings.script_memory_limit;
    if (UNLIKELY(log_end(call->store->log) - run->log_start > (uint64_t)limit_bytes))
        return reply_error(call->reply, "ERR Script wrote more than script-memory-limit allows");
    int64_t taken_bytes = capacity_held_bytes() - run->held_at_start;
    if (UNLIKELY(taken_bytes > 0 && !memory_can_take((size_t)taken_bytes)))
        return STATUS_NO_ROOM;
    if (!(call->known->command.flags & COMMAND_DENYOOM) || run->flags & SCRIPT_ALLOW_OOM)
        return STATUS_OK;
    if (!run->has_written)
        return call->instance->scripts->growth_refusal;
    return capacity_room_bytes(&call->store->capacity) < -limit_bytes ? STATUS_OUT_OF_MEMORY : STATUS_OK;
}

/* NULL data if it names none. */
static struct bytes first_key(const struct call *call)
{
    struct named_keys keys = request_keys(call->known, call->args, call->count);
    struct key_range range = keys.ranges[keys.ranges[0].count == 0];
    return range.count > 0 ? call->args[range.first] : (struct bytes){0};
}

static enum status check_slot(struct call *call, struct script_run *run)
{
    struct bytes key = first_key(call);
    if (!key.data || run->flags & (SCRIPT_UNDECLARED | SCRIPT_ALLOW_CROSS_SLOT))
        return STATUS_OK;
    if (!run->has_slot)
        run->slot = key_slot(run->key_count > 0 ? run->call->args[3] : key, BY_CHECKSUM);
    run->has_slot = true;
    return key_slot(key, BY_CHECKSUM) == run->slot
               ? STATUS_OK
               : reply_error(call->reply,
                             "ERR Script attempted to access keys that do not hash to the same slot");
}

/* Clients answer MOVED and its kin by sending the script again, which would repeat what it has done so far.
 */
static NEVER_INLINE enum status check_route(struct call *call, struct script_run *run)
{
    enum status status = route_check(call);
    if (status == STATUS_OK)
        return call->instance->routes.clustered ? check_slot(call, run) : STATUS_OK;
    struct bytes refusal = status == STATUS_REPLIED ? buffer_bytes(&call->reply->buffer) : BYTES("");
    if (bytes_equal(bytes_head(refusal, 11), BYTES("-WRONGSHARD")))
        return status;
    char *reason = bytes_duplicate(refusal.length ? bytes_slice(refusal, 1, refusal.length)
                                                  : bytes_of(status_message(status)));
    call->reply->buffer.length = 0;
    reply_error(call->reply, "ERR Script attempted to access a non local key in a cluster node: %s", reason);
    memory_free(reason);
    return STATUS_REPLIED;
}

enum status script_check_state(struct call *call)
{
    struct script_run *run = call->instance->scripts->run;
    unsigned flags = call->known->command.flags;
    if (UNLIKELY(call->instance->concerns & CONCERN_STALE) && !(flags & COMMAND_STALE))
        return reply_error(call->reply, "ERR Can not execute the command on a stale replica");
    if (run->flags & SCRIPT_NO_WRITES && flags & (COMMAND_WRITE | COMMAND_PUBLISHES))
        return reply_error(call->reply, "ERR Write commands are not allowed from read-only scripts.");
    if (UNLIKELY(call->instance->concerns & CONCERN_ROUTES))
        TRY(check_route(call, run));
    if (flags & COMMAND_WRITE) {
        TRY(check_writing(call));
        TRY(check_growth(call, run));
        run->has_written = true;
    }
    return STATUS_OK;
}

enum status script_reply_busy(struct call *call)
{
    const struct scripts *scripts = call->instance->scripts;
    return reply_error(call->reply,
                       "BUSY Redis is busy running a script. You can only call %s KILL or SHUTDOWN NOSAVE.",
                       scripts->run->interpreter == &scripts->for_functions ? "FUNCTION" : "SCRIPT");
}
