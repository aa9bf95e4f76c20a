/* Running a library, to see what it registers. */
#include "base/clock.h"
#include "commands/script_api.h"
#include "commands/script_run.h"

struct registration {
    struct bytes code;
    struct roster *roster;
    struct dict names;
    int64_t deadline_ms;
    size_t copied_bytes;
    bool compiled;
};

/* Where redis.register_function keeps what it was given. */
enum {
    NAME_AT = 1,
    CALLBACK_AT,
    FLAGS_AT,
    DESCRIPTION_AT,
};

static void spread_named_arguments(lua_State *lua)
{
    static const struct {
        const char *name;
        int type;
        const char *refusal;
    } arguments[] = {
        [NAME_AT] = {"function_name", LUA_TSTRING,
                     "function_name argument given to redis.register_function must be a string"},
        [CALLBACK_AT] = {"callback", LUA_TFUNCTION,
                         "callback argument given to redis.register_function must be a function"},
        [FLAGS_AT] =
            {"flags", LUA_TTABLE,
             "flags argument to redis.register_function must be a table representing function flags"},
        [DESCRIPTION_AT] = {"description", LUA_TSTRING,
                            "description argument given to redis.register_function must be a string"}};

    if (!lua_istable(lua, 1))
        script_raise(lua, "calling redis.register_function with a single argument is only applicable to Lua "
                          "table (representing named arguments).");
    /* The table goes above the places of the arguments, which are nil until it gives them. */
    lua_settop(lua, DESCRIPTION_AT);
    lua_pushvalue(lua, 1);
    lua_pushnil(lua);
    lua_replace(lua, 1);
    for (lua_pushnil(lua); lua_next(lua, -2);) {
        struct bytes name = lua_type(lua, -2) == LUA_TSTRING ? to_bytes(lua, -2) : BYTES("");
        int at = NAME_AT;
        while (at <= DESCRIPTION_AT && !bytes_is(name, arguments[at].name))
            at++;
        if (at > DESCRIPTION_AT)
            script_raise(lua, "unknown argument given to redis.register_function");
        else if (lua_type(lua, -1) != arguments[at].type)
            script_raise(lua, arguments[at].refusal);
        lua_replace(lua, at);
    }
    if (lua_isnil(lua, NAME_AT))
        script_raise(lua, "redis.register_function must get a function name argument");
    if (lua_isnil(lua, CALLBACK_AT))
        script_raise(lua, "redis.register_function must get a callback argument");
}

static void take_arguments(lua_State *lua)
{
    if (lua_gettop(lua) == 1)
        spread_named_arguments(lua);
    else if (lua_gettop(lua) != 2)
        script_raise(lua, "wrong number of arguments to redis.register_function");
    else if (!lua_isstring(lua, NAME_AT))
        script_raise(lua, "first argument to redis.register_function must be a string");
    else if (!lua_isfunction(lua, CALLBACK_AT))
        script_raise(lua, "second argument to redis.register_function must be a function");
    lua_settop(lua, DESCRIPTION_AT);
}

static unsigned take_flags(lua_State *lua)
{
    unsigned flags = 0;
    for (int i = 1; lua_istable(lua, FLAGS_AT) && i <= (int)lua_objlen(lua, FLAGS_AT); i++) {
        lua_rawgeti(lua, FLAGS_AT, i);
        unsigned flag = lua_isstring(lua, -1) ? script_flag_named(to_bytes(lua, -1)) : 0;
        if (!flag)
            script_raise(lua, "unknown flag given");
        flags |= flag;
        lua_pop(lua, 1);
    }
    return flags;
}

static int register_function(lua_State *lua)
{
    struct function_index *index = &scripts_of(lua)->index;
    struct registration *registration = index->registration;
    if (!registration)
        return script_raise(lua, "redis.register_function can only be called on FUNCTION LOAD command");
    take_arguments(lua);
    struct function function = {registration->roster, .flags = take_flags(lua)};
    struct bytes name = to_bytes(lua, NAME_AT), description = to_bytes(lua, DESCRIPTION_AT);
    if (!library_name_is_valid(name))
        return script_raise(lua,
                            "Library names can only contain letters, numbers, or underscores(_) and must be "
                            "at least one character long");
    if (name.length > FUNCTION_NAME_MAX_LENGTH)
        return script_raise(lua, "A function's name has at most 1024 characters");
    if (!dict_add_key(&registration->names, function_key(index, name)))
        return script_raise(lua, "Function already exists in the library");
    /* The copies lie outside the sandbox, but count against its limit. */
    sandbox_need(lua, registration->copied_bytes += sizeof function + 3 * name.length + description.length);

    lua_pushvalue(lua, CALLBACK_AT);
    function.reference = luaL_ref(lua, LUA_REGISTRYINDEX);
    function.name = bytes_duplicate(name);
    if (description.data)
        function.description = (struct bytes){bytes_duplicate(description), description.length};
    VECTOR_PUSH(&registration->roster->functions, function);
    return 0;
}

/* While a library is run, its only global is a `redis` that cannot reach the data. */
static int run_library(lua_State *lua)
{
    struct registration *registration = scripts_of(lua)->index.registration;
    if (!sandbox_compile(lua, without_first_line(registration->code), "@user_function"))
        return lua_error(lua);
    registration->compiled = true;

    lua_createtable(lua, 0, 1);
    script_api_push_basics(lua);
    lua_pushcfunction(lua, register_function);
    lua_setfield(lua, -2, "register_function");
    sandbox_seal(lua, true);
    lua_setfield(lua, -2, "redis");
    sandbox_call_with_globals(lua);
    return 0;
}

static void watch_deadline(struct sandbox *sandbox)
{
    if (clock_steady_ms() > scripts_of(sandbox->lua)->index.registration->deadline_ms)
        sandbox->verdict = "ERR FUNCTION LOAD timeout";
}

struct roster *roster_make(const struct call *call, struct bytes code, int64_t timeout_ms,
                           struct failure *failure)
{
    struct scripts *scripts = call->instance->scripts;
    struct interpreter *interpreter = &scripts->for_functions;
    char *name = library_name(code, failure);
    if (!name)
        return NULL;
    struct roster *roster = memory_allocate(sizeof *roster);
    *roster = (struct roster){name, .generation = interpreter->generation};

    struct registration registration = {code, roster, .deadline_ms = clock_steady_ms() + timeout_ms};
    scripts->index.registration = &registration;
    bool ran = interpreter_run(interpreter, &call->instance->settings, run_library, watch_deadline);
    scripts->index.registration = NULL;
    while (dict_free_some(&registration.names))
        ;
    if (ran && roster->functions.count > 0)
        return roster;

    const char *error = interpreter->sandbox.error.data;
    if (ran)
        failure_set(failure, "No functions registered");
    else if (registration.compiled)
        failure_set(failure, "Error registering functions: %s", error);
    else
        failure_set(failure, "Error compiling function: %s", error + strlen("ERR "));
    roster_free(scripts, roster);
    return NULL;
}

void roster_free(struct scripts *scripts, struct roster *roster)
{
    for (size_t i = 0; i < roster->functions.count; i++) {
        const struct function *function = &roster->functions.items[i];
        interpreter_forget(&scripts->for_functions, roster->generation, function->reference);
        memory_free(function->name);
        memory_free((char *)function->description.data);
    }
    VECTOR_FREE(&roster->functions);
    memory_free(roster->library_name);
    memory_free(roster);
}
