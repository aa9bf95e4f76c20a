#include "commands/script_run.h"
#include "types/name_map.h"

#include <ctype.h>

enum {
    /* For a library that has been accepted once. Far above what FUNCTION LOAD allows, as the machine may be
     * busier or slower. */
    RELOAD_TIMEOUT_MS = 10 * 1000
};

struct bytes function_key(struct function_index *index, struct bytes name)
{
    index->lower_name.length = 0;
    char *to = buffer_reserve(&index->lower_name, name.length);
    for (size_t i = 0; i < name.length; i++)
        to[i] = (char)tolower((unsigned char)name.data[i]);
    return (struct bytes){to, name.length};
}

struct function *function_find(struct function_index *index, struct bytes name)
{
    return name.length <= FUNCTION_NAME_MAX_LENGTH ? name_map_get(&index->by_name, function_key(index, name))
                                                   : NULL;
}

static void enter_names(struct function_index *index, const struct roster *roster)
{
    for (size_t i = 0; i < roster->functions.count; i++) {
        const struct function *function = &roster->functions.items[i];
        struct bytes key = function_key(index, bytes_of(function->name));
        if (!name_map_get(&index->by_name, key))
            name_map_put(&index->by_name, key, function);
        else
            notice(NOTICE_WARNING, "The function %s of the library %s cannot be called: another has its name",
                   function->name, roster->library_name);
    }
}

static void retire(struct scripts *scripts, struct roster *roster)
{
    struct function_index *index = &scripts->index;
    for (size_t i = 0; i < roster->functions.count; i++) {
        const struct function *function = &roster->functions.items[i];
        struct bytes key = function_key(index, bytes_of(function->name));
        if (name_map_get(&index->by_name, key) == function)
            name_map_remove(&index->by_name, key);
    }
    roster_free(scripts, roster);
}

/* A library that cannot be run, which only a file from elsewhere can bring, is kept without functions. */
static struct roster *roster_for(const struct call *call, const struct library *library)
{
    struct failure failure;
    struct roster *roster = roster_make(call, library->code, RELOAD_TIMEOUT_MS, &failure);
    interpreter_review(&call->instance->scripts->for_functions, &call->instance->settings);
    if (roster)
        return roster;
    notice(NOTICE_WARNING, "The library %s cannot be loaded: %s", library->name, failure.message);
    roster = memory_allocate_zeroed(sizeof *roster);
    roster->library_name = bytes_duplicate(bytes_of(library->name));
    return roster;
}

static size_t place_of(const struct libraries *libraries, const struct roster *roster)
{
    return (size_t)(library_find(libraries, bytes_of(roster->library_name)) - libraries->all.items);
}

static NEVER_INLINE void catch_up(const struct call *call, struct roster *made[], size_t made_count)
{
    struct scripts *scripts = call->instance->scripts;
    struct function_index *index = &scripts->index;
    const struct libraries *libraries = &call->store->libraries;
    size_t count = libraries->all.count;
    struct roster **rosters = memory_allocate_zeroed((count + 1) * sizeof(struct roster *));
    for (size_t i = 0; i < index->rosters.count; i++) {
        struct roster *roster = index->rosters.items[i];
        const struct library *library = library_find(libraries, bytes_of(roster->library_name));
        if (library && library->version == roster->library_version)
            rosters[place_of(libraries, roster)] = roster;
        else
            retire(scripts, roster);
    }
    for (size_t i = 0; i < made_count; i++)
        rosters[place_of(libraries, made[i])] = made[i];

    index->rosters.count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct library *library = &libraries->all.items[i];
        struct roster *roster = rosters[i] ? rosters[i] : roster_for(call, library);
        if (roster->library_version != library->version)
            enter_names(index, roster);
        roster->library_version = library->version;
        VECTOR_PUSH(&index->rosters, roster);
    }
    memory_free(rosters);
    index->version = libraries->version;
}

struct function_index *function_index_update(const struct call *call, struct roster *made[],
                                             size_t made_count)
{
    struct function_index *index = &call->instance->scripts->index;
    if (UNLIKELY(index->version != call->store->libraries.version))
        catch_up(call, made, made_count);
    return index;
}

bool function_revive(const struct call *call, const struct function *function, struct failure *failure)
{
    struct scripts *scripts = call->instance->scripts;
    size_t at = place_of(&call->store->libraries, function->roster);
    const struct library *library = &call->store->libraries.all.items[at];
    struct roster *roster = roster_make(call, library->code, RELOAD_TIMEOUT_MS, failure);
    if (!roster) {
        interpreter_review(&scripts->for_functions, &call->instance->settings);
        return false;
    }
    roster->library_version = library->version;
    retire(scripts, function->roster);
    enter_names(&scripts->index, roster);
    scripts->index.rosters.items[at] = roster;
    return true;
}

void function_index_free(struct scripts *scripts)
{
    struct function_index *index = &scripts->index;
    for (size_t i = 0; i < index->rosters.count; i++)
        roster_free(scripts, index->rosters.items[i]);
    VECTOR_FREE(&index->rosters);
    while (dict_free_some(&index->by_name))
        ;
    buffer_free(&index->lower_name);
}

unsigned function_flags_for(const struct call *call)
{
    const struct function *function = function_find(function_index_update(call, NULL, 0), call->args[1]);
    return function ? function->flags : SCRIPT_UNDECLARED;
}
