#include "server/config_saver.h"

#include "server/clients.h"
#include "server/config_edit.h"
#include "server/info.h"

#include <errno.h>

/* In a client's wait_token, beside the number of its request. */
#define AWAITS_SAVE ((uint64_t)1 << 63)

static void add_name(struct buffer *names, const char *name)
{
    if (!config_names_hold(buffer_bytes(names).data, name))
        buffer_printf(names, " %s ", name);
}

static void add_all_names(struct buffer *names)
{
    for (size_t i = 0; setting_at(i); i++)
        add_name(names, setting_at(i)->name);
}

void config_job_run(struct config_job *job)
{
    const char *path = job->source->path;
    struct buffer text = {0}, old = {0};
    int error = config_text_read(path, &text);
    /* A new file with only the last changes would start another server altogether. */
    if (error == ENOENT)
        add_all_names(&job->names);
    if (error && error != ENOENT) {
        failure_set_errno(&job->failure, error, "%s cannot be read", path);
    } else {
        buffer_append(&old, buffer_bytes(&text));
        bool is_secret = config_edit(job->source, &text, &job->settings, job->names.data);
        if (bytes_equal(buffer_bytes(&old), buffer_bytes(&text)) ||
            config_text_write(path, buffer_bytes(&text), is_secret, &job->failure))
            buffer_free(&job->names);
    }
    buffer_free(&text);
    buffer_free(&old);
}

static void collect(struct server *server)
{
    struct config_saver *saver = &server->config;
    struct config_job *job = &saver->job;
    saver->finished = saver->started;
    saver->failure = job->failure;
    if (job->failure.message[0])
        notice(NOTICE_WARNING, "The settings are not saved: %s", job->failure.message);
    /* What failed goes with the next request. */
    for (size_t i = 0; job->names.length > 0 && setting_at(i); i++) {
        if (config_names_hold(job->names.data, setting_at(i)->name))
            add_name(&saver->unsaved, setting_at(i)->name);
    }
    buffer_free(&job->names);
    settings_free(&job->settings);
    clients_retry(&server->instance);
}

void config_saver_advance(struct server *server)
{
    struct config_saver *saver = &server->config;
    if (saver->finished == saver->asked)
        return;
    if (worker_collect(WORKER_CONFIG))
        collect(server);
    if (saver->started == saver->asked || worker_is_busy(WORKER_CONFIG))
        return;
    saver->started = saver->asked;
    saver->job = (struct config_job){&saver->source, .names = saver->unsaved};
    saver->unsaved = (struct buffer){0};
    settings_copy(&saver->job.settings, &server->instance.settings);
    worker_start(WORKER_CONFIG, &saver->job);
}

void config_saver_close(struct server *server)
{
    struct config_saver *saver = &server->config;
    while (saver->finished != saver->asked) {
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
    server->config.asked++;
}

/* Inside a transaction it cannot wait, and a failure shows only in the log and in INFO. */
static enum status await_save(struct call *call)
{
    if (!call->may_wait)
        return reply_ok(call->reply);
    call->client->wait_token = AWAITS_SAVE | server_of(call)->config.asked;
    return STATUS_NOT_YET;
}

enum status config_saver_after_set(struct call *call)
{
    struct config_saver *saver = &server_of(call)->config;
    uint64_t asked = saver->asked;
    for (size_t i = 2; i < call->count; i += 2)
        config_saver_note(server_of(call), setting_find(call->args[i])->name);
    return saver->asked == asked ? reply_ok(call->reply) : await_save(call);
}

bool config_saver_is_awaited(const struct call *call)
{
    return call->may_wait && call->client->resumed && call->client->wait_token & AWAITS_SAVE;
}

enum status config_saver_reply(struct call *call)
{
    const struct config_saver *saver = &server_of(call)->config;
    if (saver->finished < (call->client->wait_token & ~AWAITS_SAVE))
        return STATUS_NOT_YET;
    call->client->wait_token = 0;
    if (!saver->failure.message[0])
        return reply_ok(call->reply);
    return reply_error(call->reply, "ERR %s: %s",
                       call_is(call, 1, "rewrite") ? "Rewriting config file"
                                                   : "The change is in effect, but is not saved",
                       saver->failure.message);
}

enum status config_rewrite(struct call *call)
{
    struct config_saver *saver = &server_of(call)->config;
    if (config_saver_is_awaited(call))
        return config_saver_reply(call);
    if (!saver->source.path)
        return reply_error(call->reply, "ERR The server is running without a config file");
    add_all_names(&saver->unsaved);
    saver->asked++;
    return await_save(call);
}

void config_saver_add_info(const struct config_saver *saver, struct buffer *text)
{
    add_text(text, "config_file", saver->source.path ? saver->source.path : "");
    add_number(text, "config_save_in_progress", saver->finished != saver->asked);
    add_text(text, "config_last_save_status", saver->failure.message[0] ? "err" : "ok");
    add_text(text, "config_last_save_error", saver->failure.message);
}
