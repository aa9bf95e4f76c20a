/* FCALL and FUNCTION. */
#include "base/clock.h"
#include "base/glob.h"
#include "commands/families.h"
#include "commands/script_gates.h"
#include "commands/script_run.h"
#include "rdb/payload.h"
#include "rdb/writer.h"

enum {
    LOAD_TIMEOUT_MS = 500
};

/* What becomes of the libraries that there are, when others come. */
enum merging {
    MERGING_APPEND,
    MERGING_REPLACE,
    MERGING_FLUSH,
};

typedef VECTOR(struct roster *) roster_vector;

static struct function_index *current_index(const struct call *call)
{
    store_observe_all(call->store);
    return function_index_update(call, NULL, 0);
}

static enum status fcall(struct call *call)
{
    struct interpreter *interpreter = &call->instance->scripts->for_functions;
    struct function_index *index = function_index_update(call, NULL, 0);
    const struct function *function = function_find(index, call->args[1]);
    if (function && UNLIKELY(function->roster->generation != interpreter->generation)) {
        struct failure failure;
        if (!function_revive(call, function, &failure))
            return reply_error(call->reply, "ERR %s", failure.message);
        function = function_find(index, call->args[1]);
    }
    /* Its library may have come, or gone, by a change that is not yet settled. */
    if (call->store->all_changed_at > call->store->log->settled)
        store_observe_all(call->store);
    if (!function)
        return reply_error(call->reply, "ERR Function not found");
    size_t key_count;
    TRY(script_count_keys(call, "ERR Bad number of keys provided", &key_count));
    return script_execute(&(struct script_run){call, interpreter, function->reference, function->name,
                                               function->flags, key_count});
}

static void delete_all(struct store *store)
{
    const struct libraries *libraries = &store->libraries;
    while (libraries->all.count > 0)
        library_delete(store, bytes_of(libraries->all.items[libraries->all.count - 1].name));
}

static bool check_names(const struct call *call, const roster_vector *made, enum merging merging,
                        struct dict seen[2], struct failure *failure)
{
    struct function_index *index = current_index(call);
    struct dict *libraries = &seen[0], *functions = &seen[1];
    for (size_t i = 0; i < made->count; i++) {
        struct bytes name = bytes_of(made->items[i]->library_name);
        if (!dict_add_key(libraries, name) ||
            (merging == MERGING_APPEND && library_find(&call->store->libraries, name)))
            return failure_set(failure, "Library %s already exists", name.data);
    }
    for (size_t i = 0; i < made->count; i++) {
        for (size_t j = 0; j < made->items[i]->functions.count; j++) {
            struct bytes name = bytes_of(made->items[i]->functions.items[j].name);
            const struct function *old = merging == MERGING_FLUSH ? NULL : function_find(index, name);
            if ((old && !dict_get(libraries, bytes_of(old->roster->library_name))) ||
                !dict_add_key(functions, function_key(index, name)))
                return failure_set(failure, "Function %s already exists", name.data);
        }
    }
    return true;
}

static bool make_all(const struct call *call, const bytes_vector *codes, enum merging merging,
                     roster_vector *made, struct failure *failure)
{
    for (size_t i = 0; i < codes->count; i++) {
        struct roster *roster = roster_make(call, codes->items[i], LOAD_TIMEOUT_MS, failure);
        if (!roster)
            return false;
        VECTOR_PUSH(made, roster);
    }
    struct dict seen[2] = {0};
    bool fit = check_names(call, made, merging, seen, failure);
    while (dict_free_some(&seen[0]) || dict_free_some(&seen[1]))
        ;
    return fit;
}

/* All of them, or none. */
static enum status install(struct call *call, const bytes_vector *codes, enum merging merging)
{
    struct scripts *scripts = call->instance->scripts;
    roster_vector made = {0};
    struct failure failure;
    bool accepted = make_all(call, codes, merging, &made, &failure);
    if (accepted && merging == MERGING_FLUSH)
        delete_all(call->store);
    for (size_t i = 0; i < made.count; i++) {
        if (accepted)
            library_put(call->store, codes->items[i]);
        else
            roster_free(scripts, made.items[i]);
    }
    if (accepted)
        function_index_update(call, made.items, made.count);
    VECTOR_FREE(&made);
    interpreter_review(&scripts->for_functions, &call->instance->settings);
    return accepted ? STATUS_OK : reply_error(call->reply, "ERR %s", failure.message);
}

static enum status function_load(struct call *call)
{
    for (size_t i = 2; i < call->count - 1; i++) {
        if (!call_is(call, i, "replace"))
            return reply_error(call->reply, "ERR Unknown option given: %.*s", SHOWN(call->args[i]));
    }
    struct bytes code = call->args[call->count - 1];
    struct failure failure;
    char *name = library_name(code, &failure);
    if (!name)
        return reply_error(call->reply, "ERR %s", failure.message);
    enum status status = call->count == 3 && library_find(&call->store->libraries, bytes_of(name))
                             ? reply_error(call->reply, "ERR Library '%s' already exists", name)
                             : install(call, &(bytes_vector){&code, 1}, MERGING_REPLACE);
    if (status == STATUS_OK)
        reply_text(call->reply, name);
    memory_free(name);
    return status;
}

static enum status function_dump(struct call *call)
{
    struct buffer payload = {0};
    store_observe_all(call->store);
    rdb_write_libraries(&payload, &call->store->libraries);
    reply_bulk(call->reply, buffer_bytes(&payload));
    buffer_free(&payload);
    return STATUS_OK;
}

static enum status function_restore(struct call *call)
{
    static const char *const names[] = {
        [MERGING_APPEND] = "append", [MERGING_REPLACE] = "replace", [MERGING_FLUSH] = "flush"};
    if (call->count > 4)
        return STATUS_BAD_SUBCOMMAND;
    enum merging merging = MERGING_APPEND;
    while (call->count == 4 && !call_is(call, 3, names[merging])) {
        if (++merging == COUNT_OF(names))
            return reply_error(
                call->reply,
                "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.");
    }
    if (!rdb_payload_is_intact(call->args[2]))
        return reply_error(call->reply, "ERR DUMP payload version or checksum are wrong");

    bytes_vector codes = {0};
    struct failure failure;
    enum status status = rdb_payload_libraries(call->args[2], &codes, &failure)
                             ? install(call, &codes, merging)
                             : reply_error(call->reply, "ERR Bad data format: %s", failure.message);
    for (size_t i = 0; i < codes.count; i++)
        memory_free((char *)codes.items[i].data);
    VECTOR_FREE(&codes);
    return status == STATUS_OK ? reply_ok(call->reply) : status;
}

static enum status function_delete(struct call *call)
{
    if (!library_delete(call->store, call->args[2]))
        return reply_error(call->reply, "ERR Library not found");
    current_index(call);
    return reply_ok(call->reply);
}

static enum status function_flush(struct call *call)
{
    if (call->count > 3)
        return STATUS_BAD_SUBCOMMAND;
    if (call->count == 3 && !is_flush_mode(call, 2))
        return reply_error(call->reply, "ERR FUNCTION FLUSH only supports SYNC|ASYNC option");
    delete_all(call->store);
    interpreter_close(&call->instance->scripts->for_functions);
    current_index(call);
    return reply_ok(call->reply);
}

static void reply_function(struct reply *reply, const struct function *function)
{
    reply_map(reply, 3);
    reply_named_text(reply, "name", function->name);
    reply_text(reply, "description");
    if (function->description.data)
        reply_bulk(reply, function->description);
    else
        reply_null(reply);
    reply_text(reply, "flags");
    reply_set(reply, bits_count(function->flags));
    for (unsigned i = 0; i < SCRIPT_FLAG_COUNT; i++) {
        if (function->flags >> i & 1)
            reply_simple(reply, "%s", script_flag_name(i));
    }
}

static void reply_library(struct reply *reply, const struct library *library, const struct roster *roster,
                          bool with_code)
{
    reply_map(reply, 3 + (size_t)with_code);
    reply_named_text(reply, "library_name", library->name);
    reply_named_text(reply, "engine", "LUA");
    reply_text(reply, "functions");
    reply_array(reply, roster->functions.count);
    for (size_t i = 0; i < roster->functions.count; i++)
        reply_function(reply, &roster->functions.items[i]);
    if (with_code) {
        reply_text(reply, "library_code");
        reply_bulk(reply, library->code);
    }
}

static enum status function_list(struct call *call)
{
    bool with_code = false;
    struct bytes pattern = {0};
    for (size_t i = 2; i < call->count; i++) {
        if (!with_code && call_is(call, i, "withcode"))
            with_code = true;
        else if (pattern.data || !call_is(call, i, "libraryname"))
            return reply_error(call->reply, "ERR Unknown argument %.*s", SHOWN(call->args[i]));
        else if (++i == call->count)
            return reply_error(call->reply, "ERR library name argument was not given");
        else
            pattern = call->args[i];
    }
    const struct function_index *index = current_index(call);
    size_t start = reply_length(call->reply), count = 0;
    for (size_t i = 0; i < index->rosters.count; i++) {
        const struct library *library = &call->store->libraries.all.items[i];
        if (!pattern.data || glob_matches(pattern, bytes_of(library->name), true)) {
            reply_library(call->reply, library, index->rosters.items[i], with_code);
            count++;
        }
    }
    return reply_heading_at(call->reply, start, reply_array, count);
}

static void reply_run(struct reply *reply, const struct script_run *run)
{
    reply_map(reply, 3);
    reply_named_text(reply, "name", run->name);
    reply_text(reply, "command");
    reply_array(reply, run->call->count);
    for (size_t i = 0; i < run->call->count; i++)
        reply_bulk(reply, run->call->args[i]);
    reply_named_integer(reply, "duration_ms", (clock_steady_us() - run->started_us) / 1000);
}

/* Its reply does not wait for the log, which stands still while a script runs. */
static enum status function_stats(struct call *call)
{
    const struct scripts *scripts = call->instance->scripts;
    if (scripts->run && scripts->run->interpreter != &scripts->for_functions)
        return script_reply_busy(call);
    const struct function_index *index = function_index_update(call, NULL, 0);
    reply_map(call->reply, 2);
    reply_text(call->reply, "running_script");
    if (scripts->run)
        reply_run(call->reply, scripts->run);
    else
        reply_null(call->reply);
    reply_text(call->reply, "engines");
    reply_map(call->reply, 1);
    reply_text(call->reply, "LUA");
    reply_map(call->reply, 2);
    reply_named_integer(call->reply, "libraries_count", (int64_t)index->rosters.count);
    return reply_named_integer(call->reply, "functions_count", (int64_t)index->by_name.count);
}

static enum status function_kill(struct call *call)
{
    return script_kill(call, &call->instance->scripts->for_functions);
}

static const struct command SUBCOMMANDS[] = {
    {"load", function_load, -3, COMMAND_GROWS | COMMAND_NOSCRIPT, NO_KEYS, "[REPLACE] code",
     "Adds a library of functions."},
    {"delete", function_delete, 3, COMMAND_WRITE | COMMAND_NOSCRIPT, NO_KEYS, "library",
     "Deletes a library."},
    {"flush", function_flush, -2, COMMAND_WRITE | COMMAND_NOSCRIPT, NO_KEYS, "[ASYNC|SYNC]",
     "Deletes all libraries."},
    {"list", function_list, -2, COMMAND_NOSCRIPT, NO_KEYS, "[LIBRARYNAME pattern] [WITHCODE]",
     "Describes the libraries and their functions."},
    {"dump", function_dump, 2, COMMAND_NOSCRIPT, NO_KEYS, "",
     "Gives all libraries in the form that FUNCTION RESTORE takes."},
    {"restore", function_restore, -3, COMMAND_GROWS | COMMAND_NOSCRIPT, NO_KEYS,
     "payload [FLUSH|APPEND|REPLACE]", "Adds the libraries that FUNCTION DUMP gave, here or in Redis."},
    {"stats", function_stats, 2, COMMAND_NOSCRIPT | COMMAND_ALLOW_BUSY, NO_KEYS, "",
     "Tells which function is running, and how many there are."},
    {"kill", function_kill, 2, COMMAND_NOSCRIPT | COMMAND_ALLOW_BUSY, NO_KEYS, "",
     "Ends the running function, unless it has written."},
    {0},
};

static const struct command COMMANDS[] = {
    {"fcall", fcall, -3, RUNS_SCRIPT, SCRIPT_KEYS, "function numkeys [key ...] [arg ...]",
     "Calls a function."},
    {"fcall_ro", fcall, -3, RUNS_SCRIPT | COMMAND_SCRIPT_READS, SCRIPT_KEYS,
     "function numkeys [key ...] [arg ...]", "Calls a function that has the flag no-writes."},
    {"function", NULL, -2, 0, NO_KEYS, "subcommand ...", "Manages functions.", SUBCOMMANDS},
    {0},
};

const struct command_family function_commands = {"scripting", "scripting", COMMANDS};
