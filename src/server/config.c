/* CONFIG: reading and changing settings while the server runs. */
#include "base/glob.h"
#include "server/users.h"

#include <inttypes.h>

static bool is_asked_for(const struct call *call, const char *name)
{
    bool asked = false;
    for (size_t i = 2; name && i < call->count; i++)
        asked |= glob_matches(call->args[i], bytes_of(name), true);
    return asked;
}

static enum status config_get(struct call *call)
{
    size_t start = reply_length(call->reply), count = 0;
    struct buffer value = {0};
    const struct setting *setting;
    for (size_t i = 0; (setting = setting_at(i / 2)); i++) {
        const char *name = i % 2 ? setting->alias : setting->name;
        if (!is_asked_for(call, name))
            continue;
        value.length = 0;
        setting_show(setting, &call->instance->settings, &value);
        if (setting->flags & SETTING_FOREIGN && value.length == 0)
            continue;
        bool hides = setting->flags & SETTING_SECRET && value.length > 0;
        reply_text(call->reply, name);
        reply_bulk(call->reply, hides ? BYTES(REDACTED) : buffer_bytes(&value));
        count++;
    }
    buffer_free(&value);
    return reply_heading_at(call->reply, start, reply_map, count);
}

static enum status refuse(struct call *call, size_t index, const char *reason)
{
    return reply_error(call->reply, "ERR CONFIG SET failed (possibly related to argument '%.*s') - %s",
                       SHOWN(call->args[index]), reason);
}

static enum status check_names(struct call *call)
{
    for (size_t i = 2; i < call->count; i += 2) {
        const struct setting *setting = setting_find(call->args[i]);
        if (!setting)
            return reply_error(call->reply,
                               "ERR Unknown option or number of arguments for CONFIG SET - '%.*s'",
                               SHOWN(call->args[i]));
        if (setting->flags & SETTING_AT_START)
            return refuse(call, i, "can't set immutable config");
        for (size_t j = 2; j < i; j += 2) {
            if (setting_find(call->args[j]) == setting)
                return refuse(call, i, "duplicate parameter");
        }
    }
    return STATUS_OK;
}

/* Whether the new value, which is valid in itself, can be honoured. */
static bool can_honour(struct call *call, size_t index, struct failure *failure)
{
    const struct settings *settings = &call->instance->settings;
    if (!server_check_settings(settings, failure))
        return false;
    if (call_is(call, index, "shard-modulo"))
        return modulo_check_setting(server_of(call), true, failure);
    if (call_is(call, index, "snapshot-deadline"))
        return keeper_check_deadline(&server_of(call)->keeper, failure);
    int64_t allowed =
        call_is(call, index, "maxclients") ? server_make_room_for_clients(settings->maxclients) : INT64_MAX;
    return allowed >= settings->maxclients ||
           failure_set(failure, "the limit on open files allows only %" PRId64 " clients", allowed);
}

static enum status set_all(struct call *call)
{
    struct failure failure;
    for (size_t i = 2; i < call->count; i += 2) {
        if (!setting_set(setting_find(call->args[i]), &call->instance->settings, call->args[i + 1], &failure))
            return refuse(call, i, failure.message);
    }
    for (size_t i = 2; i < call->count; i += 2) {
        if (!can_honour(call, i, &failure))
            return refuse(call, i, failure.message);
    }
    /* Last, since it cannot be undone. Any of its settings has the files read anew. */
    for (size_t i = 2; i < call->count; i += 2) {
        if (bytes_is(bytes_head(call->args[i], 4), "tls-"))
            return tls_port_configure(&server_of(call)->tls, &call->instance->settings, &failure)
                       ? STATUS_OK
                       : refuse(call, i, failure.message);
    }
    return STATUS_OK;
}

static void notice_those_without_effect(const struct call *call)
{
    struct buffer names = {0};
    for (size_t i = 2; i < call->count; i += 2) {
        if (setting_find(call->args[i])->flags & SETTING_NO_EFFECT)
            buffer_printf(&names, " %.*s", BYTES_ARGS(call->args[i]));
    }
    if (names.length > 0)
        settings_notice_no_effect(buffer_bytes(&names));
    buffer_free(&names);
}

static bool sets(const struct call *call, const char *name)
{
    bool found = false;
    for (size_t i = 2; i < call->count; i += 2)
        found |= call_is(call, i, name);
    return found;
}

static enum status config_set(struct call *call)
{
    if (config_saver_is_awaited(call))
        return config_saver_reply(call);
    if (call->count % 2 != 0)
        return STATUS_SYNTAX;
    if (upgrade_is_asked(call))
        return upgrade_command(call);
    TRY(check_names(call));

    struct settings *settings = &call->instance->settings;
    struct settings before;
    settings_copy(&before, settings);
    enum status status = set_all(call);
    if (status != STATUS_OK) {
        settings_free(settings);
        *settings = before;
        return status;
    }
    settings_free(&before);
    if (sets(call, "requirepass"))
        users_apply_requirepass(server_of(call));
    notice_set_level(settings->loglevel);
    notice_those_without_effect(call);
    instance_apply_settings(call->instance);
    replication_apply_settings(server_of(call));
    server_of(call)->modulo.overrides |= sets(call, "shard-modulo");
    return config_saver_after_set(call);
}

static enum status config_resetstat(struct call *call)
{
    instance_reset_counts(call->instance);
    server_of(call)->replicas.counts = (struct replicas_counts){0};
    server_of(call)->follower.input_bytes = server_of(call)->follower.rewinds = 0;
    memset(server_of(call)->samples, 0, sizeof server_of(call)->samples);
    server_of(call)->peak_bytes = 0;
    return reply_ok(call->reply);
}

static const struct command SUBCOMMANDS[] = {
    {"get", config_get, -3, COMMAND_OPERATES, NO_KEYS, "pattern [pattern ...]",
     "Shows the settings that match."},
    {"set", config_set, -4, COMMAND_OPERATES, NO_KEYS, "name value [name value ...]",
     "Changes settings: all of them, or none."},
    {"rewrite", config_rewrite, 2, COMMAND_OPERATES, NO_KEYS, "",
     "Makes the config file give the present settings."},
    {"resetstat", config_resetstat, 2, COMMAND_OPERATES, NO_KEYS, "", "Sets INFO's counts back to zero."},
    {0},
};

static const struct command COMMANDS[] = {
    {"config", NULL, -2, 0, NO_KEYS, "subcommand ...", "Manages settings.", SUBCOMMANDS},
    {0},
};

const struct command_family config_commands = {"server", NULL, COMMANDS};
