/* EVAL and its kin, and SCRIPT. */
#include "base/words.h"
#include "commands/families.h"
#include "commands/script_run.h"

static bool has_shebang(struct bytes source)
{
    return bytes_equal(bytes_head(source, 2), BYTES("#!"));
}

static bool parse_flags(struct bytes list, unsigned *flags, struct failure *failure)
{
    for (size_t at = 0; list.length > 0 && at <= list.length;) {
        const char *comma = memchr(list.data + at, ',', list.length - at);
        struct bytes name = bytes_slice(list, at, comma ? (size_t)(comma - list.data) : list.length);
        if (!script_flag_named(name))
            return failure_set(failure, "Unexpected flag in script shebang: %.*s", SHOWN(name));
        *flags |= script_flag_named(name);
        at += name.length + 1;
    }
    return true;
}

static bool parse_options(const bytes_vector *words, unsigned *flags, struct failure *failure)
{
    if (!bytes_equal(words->items[0], BYTES("#!lua")))
        return failure_set(failure, "Unexpected engine in script shebang: %.*s", SHOWN(words->items[0]));
    for (size_t i = 1; i < words->count; i++) {
        struct bytes word = words->items[i];
        if (!bytes_equal(bytes_head(word, 6), BYTES("flags=")))
            return failure_set(failure, "Unknown lua shebang option: %.*s", SHOWN(word));
        if (!parse_flags(bytes_slice(word, 6, word.length), flags, failure))
            return false;
    }
    return true;
}

static bool parse_shebang(struct bytes source, unsigned *flags, struct failure *failure)
{
    *flags = has_shebang(source) ? 0 : SCRIPT_UNDECLARED;
    if (*flags)
        return true;
    struct bytes line = bytes_head(source, source.length - without_first_line(source).length);
    if (line.length == source.length)
        return failure_set(failure, "Invalid script shebang");
    char *room = memory_allocate(line.length);
    bytes_vector words = {0};
    bool is_valid = words_split(line, room, &words)
                        ? parse_options(&words, flags, failure)
                        : failure_set(failure, "Invalid engine in script shebang");
    VECTOR_FREE(&words);
    memory_free(room);
    return is_valid;
}

/* Of the cache's latest script. */
static int compile_latest(lua_State *lua)
{
    struct scripts *scripts = scripts_of(lua);
    struct script *script = scripts->cache.latest;
    if (!sandbox_compile(lua,
                         has_shebang(script->source) ? without_first_line(script->source) : script->source,
                         "@user_script")) {
        lua_pushfstring(lua, "Error compiling script (new function): %s", lua_tostring(lua, -1));
        return lua_error(lua);
    }
    script->reference = luaL_ref(lua, LUA_REGISTRYINDEX);
    script->generation = scripts->for_scripts.generation;
    return 0;
}

static NEVER_INLINE enum status compile(struct call *call, struct script *script)
{
    struct scripts *scripts = call->instance->scripts;
    scripts->cache.latest = script;
    if (interpreter_run(&scripts->for_scripts, &call->instance->settings, compile_latest, NULL))
        return STATUS_OK;
    reply_error(call->reply, "%s", scripts->for_scripts.sandbox.error.data);
    interpreter_review(&scripts->for_scripts, &call->instance->settings);
    return STATUS_REPLIED;
}

static void remove_script(struct scripts *scripts, struct script *script)
{
    interpreter_forget(&scripts->for_scripts, script->generation, script->reference);
    script_cache_remove(&scripts->cache, script);
}

/* NULL once it has replied with an error. */
static NEVER_INLINE struct script *add(struct call *call, struct bytes source)
{
    struct scripts *scripts = call->instance->scripts;
    struct failure failure = {"Another script has the same SHA-1"};
    unsigned flags;
    struct script *script =
        parse_shebang(source, &flags, &failure) ? script_cache_add(&scripts->cache, source, flags) : NULL;
    if (!script) {
        reply_error(call->reply, "ERR %s", failure.message);
        return NULL;
    }
    if (compile(call, script) != STATUS_OK) {
        remove_script(scripts, script);
        return NULL;
    }
    for (struct script *surplus; (surplus = script_cache_surplus(&scripts->cache));)
        remove_script(scripts, surplus);
    return script;
}

static enum status run_script(struct call *call, struct script *script, size_t key_count)
{
    struct interpreter *interpreter = &call->instance->scripts->for_scripts;
    if (UNLIKELY(script->generation != interpreter->generation))
        TRY(compile(call, script));
    return script_execute(
        &(struct script_run){call, interpreter, script->reference, script->sha, script->flags, key_count});
}

static enum status eval(struct call *call)
{
    size_t key_count;
    TRY(script_count_keys(call, status_message(STATUS_NOT_INTEGER), &key_count));
    struct script *script = script_cache_find_source(&call->instance->scripts->cache, call->args[1]);
    if (!script)
        script = add(call, call->args[1]);
    return script ? run_script(call, script, key_count) : STATUS_REPLIED;
}

static enum status evalsha(struct call *call)
{
    size_t key_count = 0;
    if (call->args[1].length == SHA_TEXT_LENGTH)
        TRY(script_count_keys(call, status_message(STATUS_NOT_INTEGER), &key_count));
    struct script *script = script_cache_find_sha(&call->instance->scripts->cache, call->args[1]);
    if (!script)
        return reply_error(call->reply, "NOSCRIPT No matching script. Please use EVAL.");
    return run_script(call, script, key_count);
}

unsigned script_flags_for(const struct call *call)
{
    unsigned flags;
    if (call->known->command.handler == eval)
        return parse_shebang(call->args[1], &flags, &(struct failure){0}) ? flags : SCRIPT_UNDECLARED;
    const struct script *script = script_cache_find_sha(&call->instance->scripts->cache, call->args[1]);
    return script ? script->flags : SCRIPT_UNDECLARED;
}

static enum status script_load(struct call *call)
{
    struct scripts *scripts = call->instance->scripts;
    const struct settings *settings = &call->instance->settings;
    struct script *script = script_cache_find_source(&scripts->cache, call->args[2]);
    bool is_new = !script || chain_holds(&scripts->cache.passing, &script->in_passing);
    if (is_new && scripts->cache.loaded_bytes + call->args[2].length > (size_t)settings->script_memory_limit)
        return reply_error(call->reply, "ERR The loaded scripts would take more than script-memory-limit. "
                                        "SCRIPT FLUSH forgets them.");
    if (!script && !(script = add(call, call->args[2])))
        return STATUS_REPLIED;
    script_cache_keep(&scripts->cache, script);
    interpreter_review(&scripts->for_scripts, settings);
    return reply_text(call->reply, script->sha);
}

static enum status script_exists(struct call *call)
{
    reply_array(call->reply, call->count - 2);
    for (size_t i = 2; i < call->count; i++)
        reply_integer(call->reply,
                      script_cache_find_sha(&call->instance->scripts->cache, call->args[i]) != NULL);
    return STATUS_OK;
}

static enum status script_flush(struct call *call)
{
    if (call->count > 3 || (call->count == 3 && !is_flush_mode(call, 2)))
        return reply_error(call->reply, "ERR SCRIPT FLUSH only support SYNC|ASYNC option");
    struct scripts *scripts = call->instance->scripts;
    script_cache_flush(&scripts->cache);
    interpreter_close(&scripts->for_scripts);
    scripts_free_waste(scripts);
    return reply_ok(call->reply);
}

static enum status script_kill_command(struct call *call)
{
    return script_kill(call, &call->instance->scripts->for_scripts);
}

static enum status script_debug(struct call *call)
{
    if (call_is(call, 2, "no"))
        return reply_ok(call->reply);
    if (call_is(call, 2, "yes") || call_is(call, 2, "sync"))
        return reply_error(call->reply, "ERR Suanpan has no Lua debugger");
    return reply_error(call->reply, "ERR Use SCRIPT DEBUG YES/SYNC/NO");
}

static const struct command SUBCOMMANDS[] = {
    {"load", script_load, 3, COMMAND_NOSCRIPT | COMMAND_STALE, NO_KEYS, "script",
     "Keeps a script for EVALSHA, and tells its SHA-1."},
    {"exists", script_exists, -3, COMMAND_NOSCRIPT, NO_KEYS, "sha1 [sha1 ...]",
     "Tells which scripts are kept."},
    {"flush", script_flush, -2, COMMAND_NOSCRIPT, NO_KEYS, "[ASYNC|SYNC]", "Forgets all scripts."},
    {"kill", script_kill_command, 2, COMMAND_NOSCRIPT | COMMAND_ALLOW_BUSY, NO_KEYS, "",
     "Ends the running script, unless it has written."},
    {"debug", script_debug, 3, COMMAND_NOSCRIPT, NO_KEYS, "NO", "Leaves debugging off, as it always is."},
    {0},
};

static const struct command COMMANDS[] = {
    {"eval", eval, -3, RUNS_SCRIPT, SCRIPT_KEYS, "script numkeys [key ...] [arg ...]", "Runs a Lua script."},
    {"eval_ro", eval, -3, RUNS_SCRIPT | COMMAND_SCRIPT_READS, SCRIPT_KEYS,
     "script numkeys [key ...] [arg ...]", "Runs a Lua script that may not write."},
    {"evalsha", evalsha, -3, RUNS_SCRIPT, SCRIPT_KEYS, "sha1 numkeys [key ...] [arg ...]",
     "Runs a script that was sent before."},
    {"evalsha_ro", evalsha, -3, RUNS_SCRIPT | COMMAND_SCRIPT_READS, SCRIPT_KEYS,
     "sha1 numkeys [key ...] [arg ...]", "Runs a script that was sent before, which may not write."},
    {"script", NULL, -2, 0, NO_KEYS, "subcommand ...", "Manages scripts.", SUBCOMMANDS},
    {0},
};

const struct command_family eval_commands = {"scripting", "scripting", COMMANDS};
