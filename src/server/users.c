#include "server/users.h"

#include "server/loop.h"

/* `words` start with the user's name. It takes the place of any user of that name. */
static bool declare(acl_users *users, const struct bytes words[], size_t count, struct acl_context context,
                    struct failure *failure)
{
    if (words[0].length == 0 || !acl_is_word(words[0]))
        return failure_set(failure, "Usernames can't contain spaces or null characters");
    struct acl_user *user = acl_user_create(words[0], context.all_channels);
    struct acl_user *old = acl_users_put(users, user);
    if (old)
        acl_user_free(old);
    user->is_as_declared = true;
    return acl_user_apply(user, words + 1, count - 1, context, failure);
}

static bool refuse_duplicate(struct bytes name, struct failure *failure)
{
    return failure_set(failure, "Duplicate user '%.*s' found", SHOWN(name));
}

static bool read_acl_line(acl_users *users, struct bytes line, struct acl_context context,
                          struct failure *failure)
{
    bytes_vector words = {0};
    acl_split(line, &words);
    size_t at;
    bool valid = true;
    if (words.count == 0 || words.items[0].data[0] == '#')
        valid = true;
    else if (memchr(line.data, '\0', line.length))
        valid = failure_set(failure, "there is a NUL byte; save the file as UTF-8");
    else if (words.count < 2 || !bytes_is(words.items[0], "user"))
        valid = failure_set(failure, "a line is the word user, a name, and rules");
    else if (acl_users_find(users, words.items[1], &at))
        valid = refuse_duplicate(words.items[1], failure);
    else
        valid = declare(users, words.items + 1, words.count - 1, context, failure);
    VECTOR_FREE(&words);
    return valid;
}

static void install(struct instance *instance, acl_users *users, struct client *running)
{
    access_replace_users(instance, users, running);
    struct acl_hash required = acl_hash_of(bytes_of(instance->settings.requirepass));
    if (instance->settings.requirepass[0] && !acl_user_has_password(instance->access.default_user, &required))
        notice(NOTICE_WARNING, "requirepass has no effect, since the rules of the user default give others");
}

bool users_load(struct instance *instance, const struct registry *registry, struct client *running,
                struct failure *failure)
{
    const char *path = instance->settings.aclfile;
    struct buffer buffer = {0};
    acl_users users = {0};
    int error = config_text_read(path, &buffer);
    bool valid = !error || failure_set_errno(failure, error, "the aclfile %s cannot be read", path);
    struct bytes text = buffer_bytes(&buffer);
    for (struct config_line line = {0}; valid && config_text_next_line(text, &line);) {
        struct failure cause;
        valid = read_acl_line(&users, bytes_slice(text, line.start, line.end),
                              users_context(instance, registry), &cause) ||
                failure_set(failure, "%s, line %u: %s", path, line.number, cause.message);
    }
    if (valid)
        install(instance, &users, running);
    acl_users_free(&users);
    buffer_free(&buffer);
    return valid;
}

static bool rename_command(struct instance *instance, struct registry *registry, const bytes_vector *words,
                           struct failure *failure)
{
    if (words->count != 3)
        return failure_set(failure, "rename-command takes a command and its new name, or \"\" for none");
    struct bytes from = words->items[1], to = words->items[2];
    if (!registry_find(registry, from))
        return is_command_of_redis(from) || failure_set(failure, "No such command in rename-command");
    if (memchr(to.data, '\0', to.length))
        return failure_set(failure, "a command's name must not hold a NUL byte");
    if (registry_find(registry, to) && registry_find(registry, to) != registry_find(registry, from))
        return failure_set(failure, "Target command name already exists");
    struct renaming renaming = {bytes_duplicate(from), bytes_duplicate(to)};
    VECTOR_PUSH(&instance->access.renamings, renaming);
    registry_rename(registry, renaming.from, renaming.to);
    return true;
}

/* A user may be declared again only from elsewhere: after an included file, or on the command line. */
static bool declare_by_directive(acl_users *users, const struct config_directive *first,
                                 const struct config_directive *directive, struct acl_context context,
                                 struct failure *failure)
{
    const bytes_vector *words = &directive->words.list;
    size_t at;
    if (words->count < 2)
        return failure_set(failure, "user takes a name, and rules");
    for (const struct config_directive *other = acl_users_find(users, words->items[1], &at) ? first
                                                                                            : directive;
         other < directive; other++) {
        if (other->file == directive->file && bytes_is(other->words.list.items[0], "user") &&
            bytes_equal(other->words.list.items[1], words->items[1]))
            return refuse_duplicate(words->items[1], failure);
    }
    return declare(users, words->items + 1, words->count - 1, context, failure);
}

bool users_open(struct server *server, const config_directives *directives, struct failure *failure)
{
    struct instance *instance = &server->instance;
    struct registry registry;
    loop_find_commands(server, &registry);
    acl_users users = {0};
    bool valid = true, has_file = instance->settings.aclfile[0];
    for (size_t i = 0; valid && i < directives->count; i++) {
        const struct config_directive *directive = &directives->items[i];
        struct failure cause;
        if (!bytes_is(directive->words.list.items[0], "user"))
            valid = rename_command(instance, &registry, &directive->words.list, &cause);
        else if (has_file)
            valid = failure_set(&cause, "users come either from `user` directives or from the aclfile");
        else
            valid = declare_by_directive(&users, directives->items, directive,
                                         users_context(instance, &registry), &cause);
        if (!valid)
            failure_set(failure, "%s: %s", directive->place, cause.message);
    }
    if (valid && !has_file)
        install(instance, &users, NULL);
    acl_users_free(&users);
    return valid && (!has_file || users_load(instance, &registry, NULL, failure));
}

void users_apply_requirepass(struct server *server)
{
    access_apply_requirepass(&server->instance);
    config_saver_note_users(server);
}
