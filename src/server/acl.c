/* ACL: the commands that show, change and save users. */
#include "base/random.h"
#include "server/users.h"

#include <inttypes.h>

static enum status reply_and_free(struct reply *reply, struct buffer *text)
{
    reply_bulk(reply, buffer_bytes(text));
    buffer_free(text);
    return STATUS_OK;
}

static enum status acl_setuser(struct call *call)
{
    struct instance *instance = call->instance;
    if (config_saver_is_awaited(call))
        return config_saver_reply(call);
    if (call->args[2].length == 0 || !acl_is_word(call->args[2]))
        return reply_error(call->reply, "ERR Usernames can't contain spaces or null characters");
    struct acl_context context = users_context(instance, call->registry);
    const struct acl_user *old = access_find_user(&instance->access, call->args[2]);
    struct acl_user *user = old ? acl_user_copy(old) : acl_user_create(call->args[2], context.all_channels);
    struct failure failure;
    if (!acl_user_apply(user, call->args + 3, call->count - 3, context, &failure)) {
        acl_user_free(user);
        return reply_error(call->reply, "ERR %s", failure.message);
    }
    bool had_requirepass = instance->settings.requirepass[0];
    access_put_user(instance, user, call->client);
    if (had_requirepass && !instance->settings.requirepass[0] && !instance->settings.aclfile[0])
        config_saver_note(server_of(call), "requirepass");
    return config_saver_note_users(server_of(call)) ? config_saver_await(call, 0) : reply_ok(call->reply);
}

static enum status acl_deluser(struct call *call)
{
    if (config_saver_is_awaited(call))
        return config_saver_reply(call);
    for (size_t i = 2; i < call->count; i++) {
        if (bytes_equal(call->args[i], BYTES("default")))
            return reply_error(call->reply, "ERR The 'default' user cannot be removed");
    }
    int64_t removed = 0;
    for (size_t i = 2; i < call->count; i++) {
        struct acl_user *user = access_find_user(&call->instance->access, call->args[i]);
        if (user)
            access_remove_user(call->instance, user, call->client);
        removed += user != NULL;
    }
    return removed > 0 && config_saver_note_users(server_of(call)) ? config_saver_await(call, removed)
                                                                   : reply_integer(call->reply, removed);
}

static void reply_selector(struct reply *reply, const struct acl_selector *selector)
{
    static const struct {
        const char *name;
        void (*describe)(const struct acl_selector *selector, struct buffer *text);
    } parts[] = {{"commands", acl_describe_commands},
                 {"keys", acl_describe_keys},
                 {"channels", acl_describe_channels}};

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        struct buffer text = {0};
        parts[i].describe(selector, &text);
        reply_text(reply, parts[i].name);
        reply_and_free(reply, &text);
    }
}

static enum status acl_getuser(struct call *call)
{
    struct reply *reply = call->reply;
    const struct acl_user *user = access_find_user(&call->instance->access, call->args[2]);
    if (!user)
        return reply_null(reply);
    reply_map(reply, 6);
    reply_text(reply, "flags");
    reply_set(reply, 2 + (size_t)user->needs_no_password);
    reply_text(reply, user->is_on ? "on" : "off");
    if (user->needs_no_password)
        reply_text(reply, "nopass");
    reply_text(reply, user->skips_sanitizing ? "skip-sanitize-payload" : "sanitize-payload");
    reply_text(reply, "passwords");
    reply_array(reply, user->passwords.count);
    for (size_t i = 0; i < user->passwords.count; i++) {
        struct buffer text = {0};
        acl_describe_hash(&user->passwords.items[i], &text);
        reply_and_free(reply, &text);
    }
    reply_selector(reply, user->selectors.items);
    reply_text(reply, "selectors");
    reply_array(reply, user->selectors.count - 1);
    for (size_t i = 1; i < user->selectors.count; i++) {
        reply_map(reply, 3);
        reply_selector(reply, &user->selectors.items[i]);
    }
    return STATUS_OK;
}

static enum status acl_list(struct call *call)
{
    const acl_users *users = &call->instance->access.users;
    reply_array(call->reply, users->count);
    for (size_t i = 0; i < users->count; i++) {
        struct buffer text = {0};
        acl_user_describe(users->items[i], &text);
        reply_and_free(call->reply, &text);
    }
    return STATUS_OK;
}

static enum status acl_users_command(struct call *call)
{
    const acl_users *users = &call->instance->access.users;
    reply_array(call->reply, users->count);
    for (size_t i = 0; i < users->count; i++)
        reply_text(call->reply, users->items[i]->name);
    return STATUS_OK;
}

static enum status acl_whoami(struct call *call)
{
    return reply_text(call->reply, client_user_name(call->client));
}

static enum status acl_cat(struct call *call)
{
    if (call->count > 3)
        return STATUS_BAD_SUBCOMMAND;
    uint32_t category = call->count == 3 ? category_bit(call->args[2]) : 0;
    if (call->count == 3 && !category)
        return reply_error(call->reply, "ERR Unknown category '%.*s'", SHOWN(call->args[2]));
    size_t start = reply_length(call->reply), count = 0;
    for (; !category && category_name(count); count++)
        reply_text(call->reply, category_name(count));
    for (size_t i = 0; i < call->registry->count; i++) {
        if (call->registry->commands[i].traits.categories & category) {
            reply_text(call->reply, call->registry->commands[i].stats->name);
            count++;
        }
    }
    return reply_heading_at(call->reply, start, reply_array, count);
}

static enum status acl_genpass(struct call *call)
{
    int64_t bits = 256;
    if (call->count > 3)
        return STATUS_BAD_SUBCOMMAND;
    if (call->count == 3)
        TRY(call_integer(call, 2, &bits));
    if (bits < 1 || bits > 4096)
        return reply_error(call->reply, "ERR ACL GENPASS argument must be the number of bits for the output "
                                        "password, a positive number up to 4096");
    struct buffer text = {0};
    size_t digits = (size_t)(bits + 3) / 4;
    while (text.length < digits)
        buffer_printf(&text, "%016" PRIx64, random_secret());
    text.length = digits;
    return reply_and_free(call->reply, &text);
}

static enum status acl_dryrun(struct call *call)
{
    struct acl_user *user = access_find_user(&call->instance->access, call->args[2]);
    struct acl_request request = {call->registry, NULL, call->args + 3, call->count - 3};
    const struct known_command *known = registry_lookup(call->registry, request.args, request.count);
    if (!user)
        return reply_error(call->reply, "ERR User '%.*s' not found", SHOWN(call->args[2]));
    if (!known || (known->subcommand_count > 0 && request.count > 1))
        return reply_error(call->reply, "ERR Command '%.*s' not found", SHOWN(call->args[3]));
    if (!command_takes(&known->command, request.count))
        return reply_error(call->reply, "ERR wrong number of arguments for '%s' command", known->stats->name);
    request.known = known;
    struct buffer text = {0};
    return access_explain(user, &request, &text) ? reply_and_free(call->reply, &text) : reply_ok(call->reply);
}

static enum status need_aclfile(struct call *call)
{
    if (call->instance->settings.aclfile[0])
        return STATUS_OK;
    return reply_error(call->reply, "ERR This Redis instance is not configured to use an ACL file. Without "
                                    "`aclfile`, users are saved in the config file, as settings are.");
}

static enum status acl_load(struct call *call)
{
    struct failure failure;
    TRY(need_aclfile(call));
    /* What is being saved is to be loaded. */
    if (call->may_wait && config_saver_is_busy(&server_of(call)->config))
        return STATUS_NOT_YET;
    if (!users_load(call->instance, call->registry, call->client, &failure))
        return reply_error(call->reply, "ERR %s. The users are as they were", failure.message);
    return reply_ok(call->reply);
}

static enum status acl_save(struct call *call)
{
    TRY(need_aclfile(call));
    return config_save_aclfile(call);
}

enum {
    FOR_ANYONE = COMMAND_NOSCRIPT | COMMAND_ANYTIME
};

static const struct command SUBCOMMANDS[] = {
    {"setuser", acl_setuser, -3, COMMAND_OPERATES, NO_KEYS, "username [rule ...]",
     "Makes or changes a user: by all the rules, or none."},
    {"getuser", acl_getuser, 3, COMMAND_OPERATES, NO_KEYS, "username", "Describes a user."},
    {"deluser", acl_deluser, -3, COMMAND_OPERATES, NO_KEYS, "username [username ...]",
     "Removes users, and closes their connections."},
    {"list", acl_list, 2, COMMAND_OPERATES, NO_KEYS, "", "Shows each user's rules."},
    {"users", acl_users_command, 2, COMMAND_OPERATES, NO_KEYS, "", "Lists the users' names."},
    {"whoami", acl_whoami, 2, FOR_ANYONE, NO_KEYS, "", "Tells this connection's user."},
    {"cat", acl_cat, -2, FOR_ANYONE, NO_KEYS, "[category]", "Lists the categories, or the commands in one."},
    {"genpass", acl_genpass, -2, FOR_ANYONE, NO_KEYS, "[bits]", "Draws a random password."},
    {"dryrun", acl_dryrun, -4, COMMAND_OPERATES, NO_KEYS, "username command [arg ...]",
     "Tells whether a user's rules allow a request, without running it."},
    {"log", audit_log_command, -2, COMMAND_OPERATES, NO_KEYS, "[count|RESET]",
     "Shows the latest refusals, or forgets them."},
    {"load", acl_load, 2, COMMAND_OPERATES, NO_KEYS, "", "Replaces the users by those of the aclfile."},
    {"save", acl_save, 2, COMMAND_OPERATES, NO_KEYS, "", "Writes the users to the aclfile."},
    {0},
};

static const struct command COMMANDS[] = {
    {"acl", NULL, -2, 0, NO_KEYS, "subcommand ...", "Manages users and their rights.", SUBCOMMANDS},
    {0},
};

const struct command_family acl_commands = {"server", NULL, COMMANDS};
