#include "script/sandbox.h"

#include "script/modules.h"

enum {
    POLL_INSTRUCTIONS = 1000,
    /* The state's own stack holds these for good. */
    HANDLER_AT = 1,
    ENTRY_AT = 2,
};

/* What a sandbox may hold beyond its live objects. */
#define SLACK_BYTES (8 * MIB)
#define KEPT_BUFFER_BYTES (64 * KIB)

static const char OUT_OF_MEMORY[] =
    "ERR Script used more memory than script-memory-limit allows, or than is left";

static void on_instructions(lua_State *lua, lua_Debug *unused);

static void poll_every(lua_State *lua, int instructions)
{
    lua_sethook(lua, on_instructions, LUA_MASKCOUNT, instructions);
}

/* Lua 5.1 paces its collector by the number of allocations, and does not collect when one fails. So a full
 * collection is made whenever half of the room is gone. */
static void plan_collection(struct sandbox *sandbox)
{
    size_t held_bytes = sandbox->heap.held_bytes;
    sandbox->collect_at_bytes = held_bytes + (MAX(sandbox->limit_bytes, held_bytes) - held_bytes) / 2;
}

static HOT_PATH void *allocate(void *context, void *memory, size_t old_size, size_t size)
{
    struct sandbox *sandbox = context;
    size_t held_bytes = sandbox->heap.held_bytes;
    void *moved = heap_resize(&sandbox->heap, memory, old_size, size, sandbox->limit_bytes);
    if (UNLIKELY(size > 0 && !moved)) {
        sandbox->verdict = OUT_OF_MEMORY;
        poll_every(sandbox->lua, 1);
    } else if (UNLIKELY(sandbox->heap.held_bytes > MAX(held_bytes, sandbox->collect_at_bytes))) {
        poll_every(sandbox->lua, 1);
    }
    return moved;
}

/* Lua grows the stack of a coroutine that is not running where it could catch no error, and would end the
 * process. The error is raised in the main thread instead, past any coroutines between. */
static int on_panic(lua_State *lua)
{
    struct sandbox *sandbox = sandbox_of(lua);
    sandbox->is_broken = true;
    sandbox->verdict = OUT_OF_MEMORY;
    lua_pushnil(sandbox->lua);
    return lua_error(sandbox->lua);
}

void sandbox_poll(lua_State *lua)
{
    struct sandbox *sandbox = sandbox_of(lua);
    if (!sandbox->verdict && sandbox->watch)
        sandbox->watch(sandbox);
    if (!sandbox->verdict)
        return;
    /* Whoever catches the error meets it again at the next instruction. */
    poll_every(lua, 1);
    poll_every(sandbox->lua, 1);
    lua_pushstring(lua, sandbox->verdict);
    lua_error(lua);
}

static void on_instructions(lua_State *lua, lua_Debug *unused)
{
    (void)unused;
    struct sandbox *sandbox = sandbox_of(lua);
    sandbox_poll(lua);
    if (sandbox->heap.held_bytes > sandbox->collect_at_bytes) {
        lua_gc(lua, LUA_GCCOLLECT, 0);
        plan_collection(sandbox);
    }
    poll_every(lua, POLL_INSTRUCTIONS);
}

void sandbox_need(lua_State *lua, size_t bytes)
{
    struct sandbox *sandbox = sandbox_of(lua);
    if (LIKELY(bytes <= sandbox->limit_bytes && sandbox->heap.held_bytes <= sandbox->limit_bytes - bytes))
        return;
    sandbox->verdict = OUT_OF_MEMORY;
    sandbox_poll(lua);
}

int sandbox_refuse_change(lua_State *lua)
{
    return luaL_error(lua, "Attempt to modify a readonly table");
}

static int refuse_missing(lua_State *lua)
{
    return luaL_error(lua, "Script attempted to access nonexistent global variable '%s'",
                      lua_isstring(lua, 2) ? lua_tostring(lua, 2) : luaL_typename(lua, 2));
}

static void make_strict(lua_State *lua)
{
    lua_createtable(lua, 0, 1);
    lua_pushcfunction(lua, refuse_missing);
    lua_setfield(lua, -2, "__index");
    lua_setmetatable(lua, -2);
}

/* Pops a table, and has the empty one below it stand in front of it. */
static void stand_in(lua_State *lua)
{
    lua_createtable(lua, 0, 4);
    lua_insert(lua, -2);
    lua_setfield(lua, -2, "__index");
    lua_pushcfunction(lua, sandbox_refuse_change);
    lua_setfield(lua, -2, "__newindex");
    lua_getfield(lua, LUA_REGISTRYINDEX, "blank");
    lua_setfield(lua, -2, "__metatable");
    lua_setmetatable(lua, -2);
}

void sandbox_seal(lua_State *lua, bool strict)
{
    if (strict)
        make_strict(lua);
    lua_newtable(lua);
    lua_insert(lua, -2);
    stand_in(lua);
}

bool sandbox_unseal(lua_State *lua, int index)
{
    if (LIKELY(!lua_getmetatable(lua, index)))
        return false;
    lua_pushliteral(lua, "__newindex");
    lua_rawget(lua, -2);
    bool is_sealed = lua_tocfunction(lua, -1) == sandbox_refuse_change;
    if (is_sealed) {
        lua_getfield(lua, -2, "__index");
        lua_insert(lua, -3);
    }
    lua_pop(lua, 2);
    return is_sealed;
}

/* Exchanges the real table of globals with the table at `index`. */
static void swap_globals(lua_State *lua, int index)
{
    lua_getmetatable(lua, LUA_GLOBALSINDEX);
    lua_getfield(lua, -1, "__index");
    lua_pushvalue(lua, index);
    lua_setfield(lua, -3, "__index");
    lua_replace(lua, index);
    lua_pop(lua, 1);
}

void sandbox_call_with_globals(lua_State *lua)
{
    make_strict(lua);
    lua_insert(lua, -2);
    int globals_at = lua_gettop(lua) - 1;
    swap_globals(lua, globals_at);
    int outcome = lua_pcall(lua, 0, 0, 0);
    swap_globals(lua, globals_at);
    if (outcome != 0)
        lua_error(lua);
    lua_pop(lua, 1);
}

bool sandbox_compile(lua_State *lua, struct bytes source, const char *name)
{
    if (source.length > 0 && source.data[0] == LUA_SIGNATURE[0]) {
        lua_pushliteral(lua, "bytecode cannot be loaded");
        return false;
    }
    if (bytes_equal(bytes_head(source, 3), BYTES("\xef\xbb\xbf"))) {
        lua_pushliteral(lua, "the code starts with a byte order mark");
        return false;
    }
    /* Lua 5.1's parser does not keep the name from being collected, so the stack has to. */
    lua_pushstring(lua, name);
    bool compiled = luaL_loadbuffer(lua, source.data, source.length, name) == 0;
    lua_remove(lua, -2);
    return compiled;
}

static void note_place(lua_State *lua, struct buffer *place)
{
    lua_Debug frame;
    for (int level = 1; lua_getstack(lua, level, &frame); level++) {
        lua_getinfo(lua, "Sl", &frame);
        if (frame.currentline >= 0) {
            buffer_printf(place, "%.64s:%d", frame.source, frame.currentline);
            return;
        }
    }
}

/* An error is a table with the whole reply as `err`, or else a message. */
static int note_error(lua_State *lua)
{
    struct sandbox *sandbox = sandbox_of(lua);
    sandbox->error.length = sandbox->place.length = 0;
    note_place(lua, &sandbox->place);
    if (lua_istable(lua, 1)) {
        lua_pushliteral(lua, "err");
        lua_rawget(lua, 1);
        buffer_printf(&sandbox->error, "%s",
                      lua_isstring(lua, -1) ? lua_tostring(lua, -1) : "ERR unknown error");
    } else if (lua_isboolean(lua, 1)) {
        buffer_printf(&sandbox->error, "ERR %s", lua_toboolean(lua, 1) ? "true" : "false");
    } else {
        buffer_printf(&sandbox->error, "ERR %s",
                      lua_isstring(lua, 1) ? lua_tostring(lua, 1) : luaL_typename(lua, 1));
    }
    return 0;
}

static int enter(lua_State *lua)
{
    struct sandbox *sandbox = sandbox_of(lua);
    if (UNLIKELY(sandbox->settings_changed)) {
        standard_reset(lua);
        json_reset(lua);
        sandbox->settings_changed = false;
    }
    return sandbox->body(lua);
}

static NEVER_INLINE void explain_failure(struct sandbox *sandbox, int outcome)
{
    lua_settop(sandbox->lua, ENTRY_AT);
    if (outcome != LUA_ERRRUN)
        sandbox->place.length = 0;
    if (outcome == LUA_ERRRUN && !sandbox->verdict)
        return;
    sandbox->error.length = 0;
    buffer_printf(&sandbox->error, "%s",
                  sandbox->verdict        ? sandbox->verdict
                  : outcome == LUA_ERRMEM ? OUT_OF_MEMORY
                                          : "ERR stack overflow");
}

bool sandbox_run(struct sandbox *sandbox, lua_CFunction body, size_t limit_bytes)
{
    sandbox->limit_bytes = limit_bytes;
    sandbox->body = body;
    sandbox->verdict = NULL;
    sandbox->seeded = false;
    plan_collection(sandbox);
    lua_pushvalue(sandbox->lua, ENTRY_AT);
    int outcome = lua_pcall(sandbox->lua, 0, 0, HANDLER_AT);
    sandbox->limit_bytes = SIZE_MAX;
    if (UNLIKELY(outcome != 0))
        explain_failure(sandbox, outcome);
    if (UNLIKELY(sandbox->scratch.capacity > KEPT_BUFFER_BYTES))
        buffer_free(&sandbox->scratch);
    return outcome == 0;
}

bool sandbox_is_spent(struct sandbox *sandbox, size_t limit_bytes)
{
    const struct heap *heap = &sandbox->heap;
    if (UNLIKELY(sandbox->is_broken || heap->held_bytes > limit_bytes / 2))
        return true;
    if (LIKELY(heap->held_bytes <= sandbox->settled_bytes + SLACK_BYTES))
        return false;
    lua_gc(sandbox->lua, LUA_GCCOLLECT, 0);
    size_t live_bytes = (size_t)lua_gc(sandbox->lua, LUA_GCCOUNT, 0) * KIB;
    sandbox->settled_bytes = 2 * live_bytes;
    return heap->held_bytes > sandbox->settled_bytes + SLACK_BYTES;
}

/* Of the table on top. */
static void seal_members(lua_State *lua)
{
    for (lua_pushnil(lua); lua_next(lua, -2);) {
        if (!lua_istable(lua, -1)) {
            lua_pop(lua, 1);
            continue;
        }
        sandbox_seal(lua, false);
        lua_pushvalue(lua, -2);
        lua_insert(lua, -2);
        lua_rawset(lua, -4);
    }
}

/* What getmetatable gives for all that is sealed, itself included, and for strings. */
static void make_blank(lua_State *lua)
{
    lua_newtable(lua);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, LUA_REGISTRYINDEX, "blank");
    lua_newtable(lua);
    stand_in(lua);
    lua_pushliteral(lua, "");
    lua_getmetatable(lua, -1);
    lua_pushvalue(lua, -3);
    lua_setfield(lua, -2, "__metatable");
    lua_pop(lua, 3);
}

static void open_globals(lua_State *lua, lua_CFunction furnish)
{
    standard_open(lua);
    json_open(lua);
    lua_setglobal(lua, "cjson");
    msgpack_open(lua);
    lua_setglobal(lua, "cmsgpack");
    struct_open(lua);
    lua_setglobal(lua, "struct");
    lua_pushnil(lua);
    lua_setglobal(lua, "_G");
    make_blank(lua);

    lua_pushcfunction(lua, furnish);
    lua_pushvalue(lua, LUA_GLOBALSINDEX);
    lua_call(lua, 1, 0);

    lua_pushvalue(lua, LUA_GLOBALSINDEX);
    seal_members(lua);
    sandbox_seal(lua, true);
    lua_pushvalue(lua, -1);
    lua_setglobal(lua, "_G");
    lua_replace(lua, LUA_GLOBALSINDEX);
}

void sandbox_open(struct sandbox *sandbox, lua_CFunction furnish)
{
    *sandbox = (struct sandbox){.limit_bytes = SIZE_MAX, .collect_at_bytes = SIZE_MAX};
    lua_State *lua = sandbox->lua = lua_newstate(allocate, sandbox);
    lua_atpanic(lua, on_panic);
    open_globals(lua, furnish);
    lua_pushcfunction(lua, note_error);
    lua_pushcfunction(lua, enter);
    ASSERT(lua_gettop(lua) == ENTRY_AT);
    poll_every(lua, POLL_INSTRUCTIONS);
}

void sandbox_close(struct sandbox *sandbox, struct chain *waste)
{
    heap_give_up(&sandbox->heap, waste);
    buffer_free(&sandbox->scratch);
    buffer_free(&sandbox->error);
    buffer_free(&sandbox->place);
    *sandbox = (struct sandbox){0};
}
