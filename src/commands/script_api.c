#include "commands/script_api.h"

#include "base/score.h"
#include "commands/dispatch.h"
#include "commands/script_run.h"
#include "script/convert.h"

enum {
    BORROWED_KEYS = 4
};

enum {
    REPLICATE_NONE,
    REPLICATE_LOG,
    REPLICATE_REPLICAS,
    REPLICATE_ALL,
};

static int push_error(lua_State *lua, const char *message)
{
    lua_pushfstring(lua, "ERR %s", message);
    wrap_in_table(lua, "err");
    return 1;
}

int script_raise(lua_State *lua, const char *message)
{
    push_error(lua, message);
    return lua_error(lua);
}

static struct bytes number_text(char room[SCORE_TEXT_SIZE], lua_Number number)
{
    if (LIKELY(score_is_integer(number, 0x1p62)))
        return i64_to_bytes(room, (int64_t)number);
    return number != number ? BYTES("nan")
                            : (struct bytes){room, (size_t)(format_score(room, number) - room)};
}

/* Makes a call of the function's arguments. Returns what is wrong with them, or NULL. */
static const char *prepare(lua_State *lua, struct call *call)
{
    struct scripts *scripts = scripts_of(lua);
    size_t count = (size_t)lua_gettop(lua);
    if (UNLIKELY(count == 0))
        return "Please specify at least one argument for this redis lib call";
    struct buffer *scratch = &scripts->run->interpreter->sandbox.scratch;
    scratch->length = 0;
    char *room = buffer_reserve(scratch, count * SCORE_TEXT_SIZE);
    VECTOR_RESERVE(&scripts->arguments, count);
    struct bytes *arguments = scripts->arguments.items;
    size_t total_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        int index = (int)i + 1;
        arguments[i] = lua_type(lua, index) == LUA_TNUMBER
                           ? number_text(room + i * SCORE_TEXT_SIZE, lua_tonumber(lua, index))
                           : to_bytes(lua, index);
        if (UNLIKELY(!arguments[i].data))
            return "Lua redis lib command arguments must be strings or integers";
        if (UNLIKELY(arguments[i].length > (size_t)scripts->run->call->instance->settings.proto_max_bulk_len))
            return "A command's argument is longer than proto-max-bulk-len";
        total_bytes += arguments[i].length;
    }
    /* One string can be given thousands of times. */
    if (UNLIKELY(total_bytes > sandbox_of(lua)->limit_bytes))
        return "A command's arguments are longer than script-memory-limit allows, or than is left";
    call_prepare(call, scripts->run->call, scripts->run->call->client, arguments, count);
    call->in_script = true;
    call->reply = &scripts->reply;
    call->reply->buffer.length = 0;
    return NULL;
}

/* The keys that the script declared have been resolved and prefetched with their batch. */
static void borrow_key(struct call *call, const struct call *outer)
{
    if (call->known->command.keys.last != 1 || call->count < 2)
        return;
    for (size_t i = 0; i < MIN(outer->ready_range.count, BORROWED_KEYS); i++) {
        const struct key *key = &outer->ready_keys[i];
        if (key->database_index == call->client->database && bytes_equal(key->name, call->args[1])) {
            call->ready_keys = call->chunks[0];
            call->ready_keys[0] = *key;
            call->ready_range = (struct key_range){1, 1, 1};
            return;
        }
    }
}

/* Pushes the reply, and returns whether it is other than an error. */
static bool call_command(lua_State *lua)
{
    struct call call;
    const char *fault = prepare(lua, &call);
    if (UNLIKELY(fault))
        return !push_error(lua, fault);
    /* One call may take longer than a thousand instructions. */
    if (call.known && !(call.known->command.flags & COMMAND_FAST))
        sandbox_poll(lua);
    if (LIKELY(call.known))
        borrow_key(&call, scripts_of(lua)->run->call);
    dispatch_scripted(&call);
    convert_from_reply(lua, call.reply);

    struct bytes reply = buffer_bytes(&call.reply->buffer);
    if (LIKELY(reply.data[0] != '-'))
        return true;
    call.instance->scripts->run->counted_error = digest_plain(bytes_slice(reply, 1, reply.length - 2), 0);
    return false;
}

static int api_call(lua_State *lua)
{
    return call_command(lua) ? 1 : lua_error(lua);
}

static int api_pcall(lua_State *lua)
{
    call_command(lua);
    return 1;
}

static int api_acl_check_cmd(lua_State *lua)
{
    struct call call;
    const char *fault = prepare(lua, &call);
    if (fault || !call.known || !call.known->command.handler)
        return script_raise(lua, fault ? fault : "Invalid command passed to redis.acl_check_cmd()");
    if (!command_takes(&call.known->command, call.count))
        return script_raise(lua, "Wrong number of args for redis.acl_check_cmd()");
    struct acl_request request = {call.registry, call.known, call.args, call.count};
    lua_pushboolean(lua, acl_check(call.client->user, &request).objection == ACL_ALLOWED);
    return 1;
}

static int api_sha1hex(lua_State *lua)
{
    if (lua_gettop(lua) != 1)
        return script_raise(lua, "wrong number of arguments");
    char sha[SHA_TEXT_LENGTH + 1];
    script_sha(lua_isstring(lua, 1) ? to_bytes(lua, 1) : BYTES(""), sha);
    lua_pushstring(lua, sha);
    return 1;
}

static bool has_one_string(lua_State *lua)
{
    return lua_gettop(lua) == 1 && lua_type(lua, 1) == LUA_TSTRING;
}

static int api_status_reply(lua_State *lua)
{
    if (!has_one_string(lua))
        return push_error(lua, "wrong number or type of arguments");
    wrap_in_table(lua, "ok");
    return 1;
}

/* A lone word is taken for a message rather than a code. */
static int api_error_reply(lua_State *lua)
{
    if (!has_one_string(lua))
        return push_error(lua, "wrong number or type of arguments");
    const char *text = lua_tostring(lua, 1);
    text += text[0] == '-';
    if (!strchr(text, ' '))
        return push_error(lua, text);
    lua_pushstring(lua, text);
    wrap_in_table(lua, "err");
    return 1;
}

static int api_log(lua_State *lua)
{
    int count = lua_gettop(lua);
    if (count < 2)
        return script_raise(lua, "redis.log() requires two arguments or more.");
    if (!lua_isnumber(lua, 1))
        return script_raise(lua, "First argument must be a number (log level).");
    int64_t level = number_to_i64(lua_tonumber(lua, 1));
    if (level < NOTICE_DEBUG || level > NOTICE_WARNING)
        return script_raise(lua, "Invalid debug level.");
    struct buffer line = {0};
    for (int i = 2; i <= count; i++) {
        if (lua_type(lua, i) == LUA_TNUMBER)
            buffer_printf(&line, " " LUA_NUMBER_FMT, lua_tonumber(lua, i));
        else if (lua_isstring(lua, i))
            buffer_printf(&line, " %.1024s", lua_tostring(lua, i));
    }
    notice((enum notice_level)level, "A script says:%s", buffer_bytes(&line).data);
    buffer_free(&line);
    return 0;
}

static int api_setresp(lua_State *lua)
{
    if (lua_gettop(lua) != 1)
        return script_raise(lua, "redis.setresp() requires one argument.");
    lua_Number version = lua_tonumber(lua, 1);
    if (version != 2 && version != 3)
        return script_raise(lua, "RESP version must be 2 or 3.");
    scripts_of(lua)->reply.resp3 = version == 3;
    return 0;
}

static int api_set_repl(lua_State *lua)
{
    if (lua_gettop(lua) != 1)
        return script_raise(lua, "redis.set_repl() requires one argument.");
    int64_t targets = number_to_i64(lua_tonumber(lua, 1));
    if (targets < REPLICATE_NONE || targets > REPLICATE_ALL)
        return script_raise(lua,
                            "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.");
    struct scripts *scripts = scripts_of(lua);
    if (targets != REPLICATE_ALL && !scripts->told_of_set_repl) {
        notice(NOTICE_NORMAL, "redis.set_repl has no effect: every write is logged and replicated");
        scripts->told_of_set_repl = true;
    }
    return 0;
}

/* It asks for effects to be replicated rather than the script, as they always are. */
static int api_replicate_commands(lua_State *lua)
{
    lua_pushboolean(lua, true);
    return 1;
}

/* What redis.breakpoint and redis.debug do outside a debugging session. */
static int api_not_debugging(lua_State *lua)
{
    lua_pushboolean(lua, false);
    return 1;
}

struct constant {
    const char *name;
    int value;
};

static void set_constants(lua_State *lua, const struct constant constants[])
{
    for (; constants->name; constants++) {
        lua_pushinteger(lua, constants->value);
        lua_setfield(lua, -2, constants->name);
    }
}

void script_api_push_basics(lua_State *lua)
{
    static const struct constant constants[] = {{"LOG_DEBUG", NOTICE_DEBUG},
                                                {"LOG_VERBOSE", NOTICE_VERBOSE},
                                                {"LOG_NOTICE", NOTICE_NORMAL},
                                                {"LOG_WARNING", NOTICE_WARNING},
                                                {"REDIS_VERSION_NUM", REDIS_VERSION_NUMBER},
                                                {0}};
    lua_newtable(lua);
    set_constants(lua, constants);
    lua_pushliteral(lua, REDIS_VERSION);
    lua_setfield(lua, -2, "REDIS_VERSION");
    lua_pushcfunction(lua, api_log);
    lua_setfield(lua, -2, "log");
}

int script_api_furnish(lua_State *lua)
{
    static const luaL_Reg functions[] = {{"call", api_call},
                                         {"pcall", api_pcall},
                                         {"acl_check_cmd", api_acl_check_cmd},
                                         {"sha1hex", api_sha1hex},
                                         {"status_reply", api_status_reply},
                                         {"error_reply", api_error_reply},
                                         {"setresp", api_setresp},
                                         {"set_repl", api_set_repl},
                                         {"replicate_commands", api_replicate_commands},
                                         {"breakpoint", api_not_debugging},
                                         {"debug", api_not_debugging},
                                         {0}};
    static const struct constant constants[] = {
        {"REPL_NONE", REPLICATE_NONE},      {"REPL_AOF", REPLICATE_LOG}, {"REPL_REPLICA", REPLICATE_REPLICAS},
        {"REPL_SLAVE", REPLICATE_REPLICAS}, {"REPL_ALL", REPLICATE_ALL}, {0}};
    script_api_push_basics(lua);
    luaL_register(lua, NULL, functions);
    set_constants(lua, constants);
    lua_setfield(lua, 1, "redis");
    return 0;
}
