/* Logging in, and the checks of a request. The users are kept by access_users.c. */
#include "commands/access.h"

#include "commands/call.h"

const char *client_user_name(const struct client *client)
{
    return client->user->name;
}

bool client_may_operate(const struct instance *instance, const struct client *client)
{
    return !client_needs_password(instance, client) &&
           (instance->settings.admin_password[0] ? client->is_admin : acl_user_is_unrestricted(client->user));
}

static void become(struct client *client, struct acl_user *user, bool authenticated, bool is_admin)
{
    client->user = user;
    client->authenticated = authenticated;
    client->is_admin = is_admin;
    client->is_checked = !authenticated || !acl_user_is_unrestricted(user);
}

void access_log_out(struct instance *instance, struct client *client)
{
    become(client, instance->access.default_user, instance->access.is_open, false);
}

bool access_assume(struct instance *instance, struct client *client, struct bytes name, bool is_admin)
{
    struct acl_user *user = access_find_user(&instance->access, name);
    if (is_admin && user == instance->access.default_user)
        user = instance->access.root;
    if (user && user->is_on)
        become(client, user, true, is_admin);
    return user && user->is_on;
}

enum status access_log_in(struct call *call, struct bytes name, struct bytes password)
{
    struct instance *instance = call->instance;
    const char *admin_password = instance->settings.admin_password;
    bool is_named = name.data;
    if (!is_named && instance->access.default_user->needs_no_password && !admin_password[0])
        return reply_error(call->reply,
                           "ERR AUTH <password> called without any password configured for the default "
                           "user. Are you sure your configuration is correct?");
    name = is_named ? name : BYTES("default");
    struct acl_hash guess = acl_hash_of(password), admin = acl_hash_of(bytes_of(admin_password));
    const struct acl_user *user = access_find_user(&instance->access, name);
    bool is_admin = admin_password[0] && acl_hashes_equal(&guess, &admin);
    bool fits = user && ((is_admin && user == instance->access.default_user) ||
                         (user->needs_no_password ? is_named : acl_user_has_password(user, &guess)));
    if (fits && access_assume(instance, call->client, name, is_admin))
        return STATUS_OK;

    /* What names no user may be a password in the wrong place. */
    struct failure why;
    failure_set(&why, "a wrong password for %s%.64s", user ? "the user " : "an unknown user",
                user ? user->name : "");
    audit_refusal(call, why.message);
    audit_denial(call, DENIAL_AUTH, BYTES("AUTH"), name);
    return reply_error(call->reply, "WRONGPASS invalid username-password pair or user is disabled.");
}

static bool is_named(const struct call *call, const char *name)
{
    return strcmp(call->known->stats->name, name) == 0;
}

static bool changes_engine(const struct call *call)
{
    for (size_t i = 2; is_named(call, "config|set") && i < call->count; i += 2) {
        if (call_is(call, i, "engine"))
            return true;
    }
    return false;
}

static bool is_guarded(const struct call *call)
{
    enum guard guard = call->known->traits.guard;
    if (guard == GUARD_WITH_ANY_PASSWORD || changes_engine(call))
        return call->instance->access.has_password;
    return guard == GUARD_WITH_ADMIN_PASSWORD && call->instance->settings.admin_password[0];
}

static bool is_disabled_debug(const struct call *call)
{
    unsigned rule = call->instance->settings.enable_debug_command;
    return strncmp(call->known->stats->name, "debug", strlen("debug")) == 0 &&
           (rule == DEBUG_FOR_NONE ||
            (rule == DEBUG_FOR_LOCAL && !connection_is_local(&call->client->connection)));
}

static enum status refuse_by_guard(struct call *call)
{
    const char *name = call->known->stats->name;
    audit_refusal(call, "it needs admin-password");
    audit_denial(call, DENIAL_COMMAND, bytes_of(name), bytes_of(client_user_name(call->client)));
    return reply_error(call->reply, "NOPERM '%s%s' is guarded: %s", name,
                       changes_engine(call) ? " engine" : "",
                       call->instance->settings.admin_password[0]
                           ? "AUTH with the admin-password first"
                           : "since a password is set, it needs admin-password. Set that, and AUTH with it");
}

/* The name of a key or channel is users' data, and is kept out of replies and the log. */
static void explain(const struct acl_user *user, const struct acl_request *request,
                    struct acl_verdict verdict, bool in_full, struct buffer *text)
{
    const char *what = verdict.objection == ACL_NO_KEY ? "key" : "channel";
    if (verdict.objection == ACL_NO_COMMAND)
        buffer_printf(text, "User %s has no permissions to run the '%s' command", user->name,
                      request->known->stats->name);
    else if (verdict.objection == ACL_NO_UNNAMED_KEYS)
        buffer_printf(text, "User %s has no permissions to read all keys, which this '%s' needs", user->name,
                      request->known->stats->name);
    else if (in_full)
        buffer_printf(text, "User %s has no permissions to access the '%.*s' %s", user->name,
                      SHOWN(request->args[verdict.at]), what);
    else
        buffer_printf(text, "No permissions to access a %s", what);
}

bool access_explain(struct acl_user *user, const struct acl_request *request, struct buffer *text)
{
    struct acl_verdict verdict = acl_check(user, request);
    if (verdict.objection != ACL_ALLOWED)
        explain(user, request, verdict, true, text);
    return verdict.objection != ACL_ALLOWED;
}

static NEVER_INLINE enum status refuse_by_rules(struct call *call, const struct acl_request *request,
                                                struct acl_verdict verdict)
{
    static const enum denial denials[] = {[ACL_NO_COMMAND] = DENIAL_COMMAND,
                                          [ACL_NO_KEY] = DENIAL_KEY,
                                          [ACL_NO_CHANNEL] = DENIAL_CHANNEL,
                                          [ACL_NO_UNNAMED_KEYS] = DENIAL_KEY};

    const struct acl_user *user = call->client->user;
    bool is_sort_option = verdict.objection == ACL_NO_UNNAMED_KEYS && verdict.at > 0;
    struct buffer text = {0};
    explain(user, request, verdict, false, &text);
    audit_refusal(call, text.data);
    audit_denial(call, denials[verdict.objection],
                 verdict.at ? call->args[verdict.at + is_sort_option] : bytes_of(call->known->stats->name),
                 bytes_of(user->name));
    if (is_sort_option)
        reply_error(call->reply, "ERR %s option of SORT denied due to insufficient ACL permissions.",
                    call_is(call, verdict.at, "by") ? "BY" : "GET");
    else
        reply_error(call->reply, "%s %s", call->in_script ? "ERR ACL failure in script:" : "NOPERM",
                    text.data);
    buffer_free(&text);
    return STATUS_REPLIED;
}

enum status access_vet(struct call *call)
{
    struct client *client = call->client;
    const struct known_command *known = call->known;
    if (client_needs_password(call->instance, client) && !(known->command.flags & COMMAND_NO_AUTH)) {
        if (known->traits.is_watched)
            audit_refusal(call, "it has not logged in");
        return reply_error(call->reply, "NOAUTH Authentication required.");
    }
    if (client->is_checked) {
        struct acl_request request = {call->registry, known, call->args, call->count};
        struct acl_verdict verdict = acl_check(client->user, &request);
        if (verdict.objection != ACL_ALLOWED)
            return refuse_by_rules(call, &request, verdict);
    }
    if (known->traits.guard == GUARD_WITH_ANY_PASSWORD && is_disabled_debug(call)) {
        audit_refusal(call, "enable-debug-command forbids it");
        return reply_error(call->reply,
                           "ERR DEBUG command not allowed: see the setting enable-debug-command");
    }
    /* A replica that was there before the guard keeps its stream. */
    bool is_exempt = client->is_admin || (client->modes & MODE_REPLICA && is_named(call, "replconf"));
    return known->traits.is_watched && !is_exempt && is_guarded(call) ? refuse_by_guard(call) : STATUS_OK;
}

/* Not what replicas say all the time, nor what applications may still use freely. */
static bool is_worth_logging(const struct call *call)
{
    return !is_named(call, "replconf") && (!is_named(call, "keys") || is_guarded(call));
}

enum status access_admit(struct call *call)
{
    struct client *client = call->client;
    if (!call->known->traits.is_watched) {
        if (call->may_wait)
            client->last_command = call->known->stats;
        return access_vet(call);
    }
    bool was_admitted = client->was_admitted && call->may_wait;
    client->was_admitted = false;
    /* It may have changed the very rights that it needed. */
    if (was_admitted && client->resumed)
        return STATUS_OK;
    if (call->may_wait)
        client->last_command = call->known->stats;
    TRY(access_vet(call));
    if (!was_admitted && !client->transaction.open && is_worth_logging(call))
        audit_action(call);
    return STATUS_OK;
}
