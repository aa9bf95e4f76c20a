#include "commands/script_run.h"

#include "base/clock.h"
#include "commands/script_api.h"
#include "commands/script_gates.h"
#include "commands/trace.h"
#include "script/convert.h"

#include <inttypes.h>

enum {
    ATTEND_EVERY_US = 1000,
    KEPT_REPLY_BYTES = 64 * 1024,
};

const char *script_flag_name(unsigned index)
{
    static const char *const names[] = {
#define X(name, text) text,
        SCRIPT_FLAG_LIST(X)
#undef X
    };
    return names[index];
}

unsigned script_flag_named(struct bytes name)
{
    for (unsigned i = 0; i < SCRIPT_FLAG_COUNT; i++) {
        if (bytes_is(name, script_flag_name(i)))
            return 1U << i;
    }
    return 0;
}

bool interpreter_run(struct interpreter *interpreter, const struct settings *settings, lua_CFunction body,
                     void (*watch)(struct sandbox *))
{
    struct sandbox *sandbox = &interpreter->sandbox;
    if (UNLIKELY(!sandbox->lua))
        sandbox_open(sandbox, script_api_furnish);
    sandbox->watch = watch;
    /* A string or a reply is built outside the sandbox's heap first. */
    size_t room_bytes = sandbox->heap.held_bytes + MAX(memory_spare_bytes() / 3, (size_t)MIB);
    return sandbox_run(sandbox, body, MIN((size_t)settings->script_memory_limit, room_bytes));
}

void interpreter_close(struct interpreter *interpreter)
{
    sandbox_close(&interpreter->sandbox, &interpreter->scripts->waste);
    interpreter->generation++;
}

void interpreter_review(struct interpreter *interpreter, const struct settings *settings)
{
    if (UNLIKELY(sandbox_is_spent(&interpreter->sandbox, (size_t)settings->script_memory_limit)))
        interpreter_close(interpreter);
}

void interpreter_forget(struct interpreter *interpreter, uint64_t generation, int reference)
{
    if (generation == interpreter->generation)
        luaL_unref(interpreter->sandbox.lua, LUA_REGISTRYINDEX, reference);
}

struct scripts *scripts_create(void)
{
    struct scripts *scripts = memory_allocate_zeroed(sizeof *scripts);
    scripts->for_scripts = scripts->for_functions = (struct interpreter){.scripts = scripts, .generation = 1};
    return scripts;
}

void scripts_attach(struct scripts *scripts, script_attendant *attendant, void *context)
{
    scripts->attendant = attendant;
    scripts->attendant_context = context;
}

void scripts_detach(struct scripts *scripts)
{
    interpreter_close(&scripts->for_scripts);
    interpreter_close(&scripts->for_functions);
    scripts_attach(scripts, NULL, NULL);
}

void scripts_free_waste(struct scripts *scripts)
{
    heap_free_waste(&scripts->waste);
    script_cache_free_some(&scripts->cache);
}

void scripts_free(struct scripts *scripts)
{
    if (!scripts)
        return;
    script_cache_flush(&scripts->cache);
    function_index_free(scripts);
    while (scripts->waste.first || scripts->cache.flushed.count > 0)
        scripts_free_waste(scripts);
    VECTOR_FREE(&scripts->arguments);
    buffer_free(&scripts->reply.buffer);
    memory_free(scripts);
}

struct script_usage scripts_usage(const struct scripts *scripts)
{
    const struct script_cache *cache = &scripts->cache;
    const struct sandbox *sandbox = &scripts->for_scripts.sandbox;
    return (struct script_usage){sandbox->lua ? (size_t)lua_gc(sandbox->lua, LUA_GCCOUNT, 0) * KIB : 0,
                                 sandbox->heap.held_bytes + scripts->for_functions.sandbox.heap.held_bytes,
                                 cache->loaded_bytes + cache->passing_bytes, cache->by_sha.count,
                                 scripts->index.by_name.count};
}

void script_end(struct scripts *scripts, const char *error)
{
    scripts->run->interpreter->sandbox.verdict = error;
}

enum status script_kill(struct call *call, const struct interpreter *interpreter)
{
    struct scripts *scripts = call->instance->scripts;
    if (!scripts->run)
        return reply_error(call->reply, "NOTBUSY No scripts in execution right now.");
    if (scripts->run->has_written)
        return reply_error(call->reply,
                           "UNKILLABLE The script has written, so it cannot be killed. Wait for it to end, "
                           "or stop the server by SHUTDOWN NOSAVE, which drops its writes.");
    if (scripts->run->interpreter != interpreter)
        return script_reply_busy(call);
    script_end(scripts, "ERR Script killed by user with SCRIPT KILL...");
    return reply_ok(call->reply);
}

int64_t script_time_us(struct instance *instance)
{
    struct script_run *run = instance->scripts->run;
    if (!run->time_us)
        run->time_us = clock_unix_us();
    return run->time_us;
}

enum status script_count_keys(struct call *call, const char *not_integer, size_t *count)
{
    int64_t keys = 0;
    bool is_integer = bytes_to_i64(call->args[2], &keys);
    *count = (size_t)keys;
    if (!is_integer)
        return reply_error(call->reply, "%s", not_integer);
    if (keys < 0)
        return reply_error(call->reply, "ERR Number of keys can't be negative");
    if (*count > call->count - 3)
        return reply_error(call->reply, "ERR Number of keys can't be greater than number of args");
    return STATUS_OK;
}

static void watch_clock(struct sandbox *sandbox)
{
    struct scripts *scripts = scripts_of(sandbox->lua);
    struct script_run *run = scripts->run;
    int64_t now_us = clock_steady_us(), threshold_ms = run->call->instance->settings.busy_reply_threshold;
    if (!run->started_us)
        run->started_us = now_us;
    if (threshold_ms == 0 || (now_us - run->started_us) / 1000 < threshold_ms ||
        now_us - run->attended_us < ATTEND_EVERY_US)
        return;
    if (!run->is_busy)
        notice(NOTICE_WARNING, "The script %s has run for %" PRId64 " ms, so other clients are told BUSY",
               run->name, threshold_ms);
    run->is_busy = true;
    scripts->attendant(scripts->attendant_context);
    run->attended_us = clock_steady_us();
}

static void push_array(lua_State *lua, const struct bytes items[], size_t count)
{
    lua_createtable(lua, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        push_bytes(lua, items[i]);
        lua_rawseti(lua, -2, (int)i + 1);
    }
}

/* A function gets its keys and arguments as parameters, and a script as globals. */
static int call_script(lua_State *lua)
{
    struct scripts *scripts = scripts_of(lua);
    const struct script_run *run = scripts->run;
    const struct call *call = run->call;
    bool is_function = run->interpreter == &scripts->for_functions;
    lua_rawgeti(lua, LUA_REGISTRYINDEX, run->reference);
    if (!is_function)
        lua_pushliteral(lua, "KEYS");
    push_array(lua, call->args + 3, run->key_count);
    if (!is_function) {
        lua_rawset(lua, LUA_GLOBALSINDEX);
        lua_pushliteral(lua, "ARGV");
    }
    push_array(lua, call->args + 3 + run->key_count, call->count - 3 - run->key_count);
    if (!is_function)
        lua_rawset(lua, LUA_GLOBALSINDEX);
    lua_call(lua, is_function ? 2 : 0, 1);
    convert_to_reply(lua, call->reply, scripts->reply.resp3);
    return 0;
}

/* An error that a command gave to the script has been counted once already. */
static enum status count_error(const struct script_run *run, struct bytes error)
{
    if (digest_plain(error, 0) != run->counted_error)
        return STATUS_REPLIED;
    run->call->known->stats->failed++;
    return STATUS_OK;
}

static enum status reply_failure(const struct script_run *run, size_t start)
{
    const struct sandbox *sandbox = &run->interpreter->sandbox;
    struct reply *reply = run->call->reply;
    struct bytes error = buffer_bytes(&sandbox->error);
    reply->buffer.length = start;
    if (sandbox->place.length > 0)
        reply_error(reply, "%s script: %s, on %s.", error.data, run->name, sandbox->place.data);
    else
        reply_error(reply, "%s", error.data);
    return count_error(run, error);
}

enum status script_execute(struct script_run *run)
{
    struct call *call = run->call;
    struct instance *instance = call->instance;
    struct scripts *scripts = instance->scripts;
    TRY(script_check_start(call, &run->flags));
    if (UNLIKELY(instance->monitors.first))
        monitors_show(instance, trace_of(call));

    size_t start = reply_length(call->reply);
    unsigned database = call->client->database;
    run->held_at_start = capacity_held_bytes();
    run->log_start = log_end(call->store->log);
    scripts->reply.resp3 = false;
    scripts->run = run;
    bool returned = interpreter_run(run->interpreter, &instance->settings, call_script, watch_clock);
    scripts->run = NULL;
    call->client->database = database;

    enum status status = STATUS_OK;
    if (UNLIKELY(!returned))
        status = reply_failure(run, start);
    else if (UNLIKELY(!call->reply->overflowed && call->reply->buffer.data[start] == '-'))
        status = count_error(
            run, bytes_slice(buffer_bytes(&call->reply->buffer), start + 1, reply_length(call->reply) - 2));
    if (UNLIKELY(run->is_busy))
        notice(NOTICE_NORMAL, "The script %s has ended", run->name);
    if (UNLIKELY(scripts->reply.buffer.capacity > KEPT_REPLY_BYTES))
        buffer_free(&scripts->reply.buffer);
    interpreter_review(run->interpreter, &instance->settings);
    return status;
}
