#include "server/config_saver.h"

#include "base/words.h"
#include "server/clients.h"
#include "server/info.h"

#include <errno.h>

/* A client's wait_token is this, the count that it is to be told, and the number of its request. */
#define AWAITS_SAVE ((uint64_t)1 << 63)
enum {
    REQUEST_BITS = 40
};

static void add_name(struct buffer *names, const char *name)
{
    if (!words_hold(buffer_bytes(names).data, name))
        buffer_printf(names, " %s ", name);
}

static void add_all_names(struct buffer *names, const struct settings *settings)
{
    for (size_t i = 0; setting_at(i); i++)
        add_name(names, setting_at(i)->name);
    if (!settings->aclfile[0])
        add_name(names, "user");
}

static void forget_declarations(saved_users *users)
{
    for (size_t i = 0; i < users->count; i++)
        users->items[i].is_as_declared = false;
}

static void save_file(struct config_job *job, const char *path, bool is_aclfile, struct failure *failure)
{
    struct buffer text = {0}, old = {0};
    int error = config_text_read(path, &text);
    bool is_secret = is_aclfile;
    buffer_append(&old, buffer_bytes(&text));
    /* A new file with only the last changes would start another server altogether. */
    if (error == ENOENT && !is_aclfile)
        add_all_names(&job->names, &job->settings);
    if (error == ENOENT || is_aclfile)
        forget_declarations(&job->users);

    if (is_aclfile)
        config_edit_aclfile(&text, &job->users);
    else
        is_secret = config_edit(job->source, &text, &job->settings, &job->users, job->names.data);
    if (error && error != ENOENT)
        failure_set_errno(failure, error, "%s cannot be read", path);
    else if (error || !bytes_equal(buffer_bytes(&old), buffer_bytes(&text)))
        config_text_write(path, buffer_bytes(&text), is_secret, failure);
    buffer_free(&text);
    buffer_free(&old);
}

void config_job_run(struct config_job *job)
{
    if (job->names.length > 0)
        save_file(job, job->source->path, false, &job->failure);
    if (job->saves_aclfile)
        save_file(job, job->settings.aclfile, true, &job->acl_failure);
}

static saved_users describe_users(const struct access *access)
{
    saved_users users = {0};
    for (size_t i = 0; i < access->users.count; i++) {
        const struct acl_user *user = access->users.items[i];
        bool is_implied = user == access->default_user && !access->default_has_rules;
        struct buffer line = {0};
        if (!is_implied)
            acl_user_describe(user, &line);
        VECTOR_PUSH(&users, (struct saved_user){bytes_duplicate(bytes_of(user->name)), line.data,
                                                user->is_as_declared || is_implied});
    }
    return users;
}

static void start(struct server *server)
{
    struct config_saver *saver = &server->config;
    struct config_job *job = &saver->job;
    *job = (struct config_job){&saver->source, .saves_aclfile = saver->aclfile_is_due};
    if (job->saves_aclfile || !server->instance.settings.aclfile[0])
        job->users = describe_users(&server->instance.access);
    if (saver->config_is_due) {
        job->names = saver->unsaved;
        saver->unsaved = (struct buffer){0};
    }
    settings_copy(&job->settings, &server->instance.settings);
    saver->config_is_due = saver->aclfile_is_due = false;
    saver->started = saver->asked;
    worker_start(WORKER_CONFIG, job);
}

static void collect(struct server *server)
{
    struct config_saver *saver = &server->config;
    struct config_job *job = &saver->job;
    saver->finished = saver->started;
    if (job->names.length > 0)
        saver->failure = job->failure;
    if (job->saves_aclfile)
        saver->acl_failure = job->acl_failure;
    if (job->acl_failure.message[0])
        notice(NOTICE_WARNING, "The users are not saved: %s", job->acl_failure.message);
    if (job->failure.message[0]) {
        notice(NOTICE_WARNING, "The settings are not saved: %s", job->failure.message);
        /* They go with the next request. */
        for (char *rest = job->names.data, *name; (name = strtok_r(NULL, " ", &rest));)
            add_name(&saver->unsaved, name);
    }
    for (size_t i = 0; i < job->users.count; i++) {
        memory_free(job->users.items[i].name);
        memory_free(job->users.items[i].line);
    }
    VECTOR_FREE(&job->users);
    buffer_free(&job->names);
    settings_free(&job->settings);
    clients_retry(&server->instance);
}

void config_saver_advance(struct server *server)
{
    struct config_saver *saver = &server->config;
    if (!config_saver_is_busy(saver))
        return;
    if (worker_collect(WORKER_CONFIG))
        collect(server);
    if (saver->started != saver->asked && !worker_is_busy(WORKER_CONFIG))
        start(server);
}

void config_saver_close(struct server *server)
{
    struct config_saver *saver = &server->config;
    while (config_saver_is_busy(saver)) {
        worker_await(WORKER_CONFIG);
        config_saver_advance(server);
    }
    buffer_free(&saver->unsaved);
    config_source_free(&saver->source);
}

void config_saver_note(struct server *server, const char *name)
{
    if (!server->config.source.path || !server->instance.settings.config_autosave)
        return;
    add_name(&server->config.unsaved, name);
    server->config.config_is_due = true;
    server->config.asked++;
}

bool config_saver_note_users(struct server *server)
{
    uint64_t asked = server->config.asked;
    if (!server->instance.settings.aclfile[0])
        config_saver_note(server, "user");
    return server->config.asked != asked;
}

static enum status reply_done(struct call *call, int64_t count)
{
    return count ? reply_integer(call->reply, count) : reply_ok(call->reply);
}

/* Where it cannot wait, a failure shows only in the log and in INFO. */
enum status config_saver_await(struct call *call, int64_t count)
{
    if (!call->may_wait || call->client->closing)
        return reply_done(call, count);
    call->client->wait_token = AWAITS_SAVE | (uint64_t)count << REQUEST_BITS | server_of(call)->config.asked;
    return STATUS_NOT_YET;
}

enum status config_saver_after_set(struct call *call)
{
    struct config_saver *saver = &server_of(call)->config;
    uint64_t asked = saver->asked;
    for (size_t i = 2; i < call->count; i += 2)
        config_saver_note(server_of(call), setting_find(call->args[i])->name);
    return saver->asked == asked ? reply_ok(call->reply) : config_saver_await(call, 0);
}

bool config_saver_is_awaited(const struct call *call)
{
    return call->may_wait && call->client->resumed && call->client->wait_token & AWAITS_SAVE;
}

enum status config_saver_reply(struct call *call)
{
    const struct config_saver *saver = &server_of(call)->config;
    uint64_t token = call->client->wait_token & ~AWAITS_SAVE;
    if (saver->finished < token % ((uint64_t)1 << REQUEST_BITS))
        return STATUS_NOT_YET;
    call->client->wait_token = 0;
    bool is_acl_save = call_is(call, 1, "save");
    const char *fault = is_acl_save ? saver->acl_failure.message : saver->failure.message;
    if (!fault[0])
        return reply_done(call, (int64_t)(token >> REQUEST_BITS));
    return reply_error(call->reply, "ERR %s: %s",
                       is_acl_save                   ? "There was an error trying to save the ACLs"
                       : call_is(call, 1, "rewrite") ? "Rewriting config file"
                                                     : "The change is in effect, but is not saved",
                       fault);
}

enum status config_rewrite(struct call *call)
{
    struct config_saver *saver = &server_of(call)->config;
    if (config_saver_is_awaited(call))
        return config_saver_reply(call);
    if (!saver->source.path)
        return reply_error(call->reply, "ERR The server is running without a config file");
    add_all_names(&saver->unsaved, &call->instance->settings);
    saver->config_is_due = true;
    saver->asked++;
    return config_saver_await(call, 0);
}

enum status config_save_aclfile(struct call *call)
{
    struct config_saver *saver = &server_of(call)->config;
    if (config_saver_is_awaited(call))
        return config_saver_reply(call);
    /* The file then says all there is to say, as in Redis. */
    call->instance->access.default_has_rules = true;
    saver->aclfile_is_due = true;
    saver->asked++;
    return config_saver_await(call, 0);
}

void config_saver_add_info(const struct config_saver *saver, struct buffer *text)
{
    add_text(text, "config_file", saver->source.path ? saver->source.path : "");
    add_number(text, "config_save_in_progress", config_saver_is_busy(saver));
    add_text(text, "config_last_save_status", saver->failure.message[0] ? "err" : "ok");
    add_text(text, "config_last_save_error", saver->failure.message);
}
