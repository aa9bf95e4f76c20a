/* The set of users, and what a change of it means for the clients. */
#include "base/search.h"
#include "commands/access.h"
#include "commands/instance.h"
#include "commands/pubsub.h"

bool acl_users_find(const acl_users *users, struct bytes name, size_t *at)
{
    *at = SEARCH_FIRST(i, users->count, bytes_compare(bytes_of(users->items[i]->name), name) < 0);
    return *at < users->count && bytes_equal(bytes_of(users->items[*at]->name), name);
}

struct acl_user *acl_users_put(acl_users *users, struct acl_user *user)
{
    size_t at;
    if (acl_users_find(users, bytes_of(user->name), &at)) {
        struct acl_user *old = users->items[at];
        users->items[at] = user;
        return old;
    }
    VECTOR_INSERT(users, at, user);
    return NULL;
}

void acl_users_free(acl_users *users)
{
    for (size_t i = 0; i < users->count; i++)
        acl_user_free(users->items[i]);
    VECTOR_FREE(users);
}

struct acl_user *access_find_user(const struct access *access, struct bytes name)
{
    size_t at;
    return acl_users_find(&access->users, name, &at) ? access->users.items[at] : NULL;
}

static struct acl_user *create_default(const char *password)
{
    struct acl_user *user = acl_user_create(BYTES("default"), true);
    user->is_on = user->selectors.items->all_commands = user->selectors.items->all_keys = true;
    acl_user_set_password(user, bytes_of(password));
    return user;
}

void access_apply_settings(struct instance *instance)
{
    struct access *access = &instance->access;
    access->is_open = access->default_user->is_on && access->default_user->needs_no_password;
    access->has_password = instance->settings.admin_password[0];
    for (size_t i = 0; i < access->users.count && !access->has_password; i++)
        access->has_password = access->users.items[i]->passwords.count > 0;
    audit_trim(&access->audit, (size_t)instance->settings.acllog_max_len);
}

void access_apply_requirepass(struct instance *instance)
{
    acl_user_set_password(instance->access.default_user, bytes_of(instance->settings.requirepass));
    instance->access.default_user->is_as_declared = false;
    access_apply_settings(instance);
}

static bool may_listen(const void *user, struct bytes name, bool is_pattern)
{
    return acl_allows_channel(user, name, is_pattern);
}

/* Gives each client the user that now has its user's name. The old users must still exist. */
static void settle(struct instance *instance, struct client *running)
{
    struct access *access = &instance->access;
    access->default_user = access_find_user(access, BYTES("default"));
    if (access->default_user->needs_no_password)
        instance->settings.requirepass[0] = '\0';
    access_apply_settings(instance);

    FOR_EACH_CLIENT (client, instance) {
        struct acl_user *user = client->user == access->root
                                    ? client->user
                                    : access_find_user(access, bytes_of(client->user->name));
        if (user == client->user)
            continue;
        if (!user || !pubsub_all_topics(client, may_listen, user))
            (client == running ? client_close_soon : client_kill)(instance, client);
        client->user = user ? user : access->nobody;
        client->is_checked = !client->authenticated || !acl_user_is_unrestricted(client->user);
    }
}

void access_put_user(struct instance *instance, struct acl_user *user, struct client *running)
{
    struct access *access = &instance->access;
    struct acl_user *old = acl_users_put(&access->users, user);
    if (!old) {
        access->has_password |= user->passwords.count > 0;
        return;
    }
    access->default_has_rules |= old == access->default_user;
    settle(instance, running);
    acl_user_free(old);
}

void access_remove_user(struct instance *instance, struct acl_user *user, struct client *running)
{
    size_t at;
    ASSERT(acl_users_find(&instance->access.users, bytes_of(user->name), &at));
    VECTOR_REMOVE(&instance->access.users, at);
    settle(instance, running);
    acl_user_free(user);
}

void access_replace_users(struct instance *instance, acl_users *users, struct client *running)
{
    struct access *access = &instance->access;
    const char *requirepass = instance->settings.requirepass;
    size_t at;
    access->default_has_rules = acl_users_find(users, BYTES("default"), &at);
    if (!access->default_has_rules)
        acl_users_put(users, create_default(requirepass));
    /* Redis saves `nopass` by itself, and then stays open when someone adds `requirepass` to the file. */
    else if (users->items[at]->needs_no_password)
        acl_user_set_password(users->items[at], bytes_of(requirepass));
    acl_users old = access->users;
    access->users = *users;
    *users = (acl_users){0};
    settle(instance, running);
    acl_users_free(&old);
}

void access_init(struct instance *instance)
{
    instance->access.root = create_default("");
    instance->access.nobody = acl_user_create(BYTES("(deleted)"), false);
    access_replace_users(instance, &(acl_users){0}, NULL);
}

void access_forget_verdicts(struct access *access)
{
    for (size_t i = 0; i < access->users.count; i++) {
        struct acl_user *user = access->users.items[i];
        for (size_t j = 0; j < user->selectors.count; j++)
            memset(user->selectors.items[j].verdicts, 0, sizeof user->selectors.items[j].verdicts);
    }
}

void access_free(struct access *access)
{
    audit_free(&access->audit);
    acl_users_free(&access->users);
    acl_user_free(access->root);
    acl_user_free(access->nobody);
    for (size_t i = 0; i < access->renamings.count; i++) {
        memory_free(access->renamings.items[i].from);
        memory_free(access->renamings.items[i].to);
    }
    VECTOR_FREE(&access->renamings);
}
