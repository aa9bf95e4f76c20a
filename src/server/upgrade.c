#include "server/upgrade.h"

#include "base/clock.h"
#include "base/disk.h"
#include "server/clients.h"
#include "server/info.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* In the data folder: the build that was installed at the last upgrade, a space, and the file upgraded to. It
 * lapses when another build is installed, which is the later wish. */
#define CHOICE_FILE "engine"
#define NEW_CHOICE_FILE "engine.new"

static bool is_same_file(const char *path, const char *other)
{
    struct stat first, second;
    return stat(path, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Replaces the name by the real path, if that is in the folder. */
static bool resolve(const char *engine_dir, char file[PATH_MAX], struct failure *failure)
{
    char folder[PATH_MAX], path[2 * PATH_MAX], real[PATH_MAX];
    if (!realpath(engine_dir, folder))
        return failure_set_errno(failure, errno, "engine-dir %s cannot be opened", engine_dir);
    if (is_same_file(folder, "."))
        return failure_set(
            failure, "engine-dir is the data folder, but has to be one that the server never writes to");
    snprintf(path, sizeof path, "%s/%s", file[0] == '/' ? "" : folder, file);
    /* One answer for both, so that it tells nothing of other folders. */
    size_t length = strlen(folder);
    if (!realpath(path, real) || strncmp(real, folder, length) != 0 || strrchr(real, '/') != real + length)
        return failure_set(failure, "there is no such file in engine-dir, which is %s", folder);
    memcpy(file, real, strlen(real) + 1);
    return true;
}

static int write_choice(const struct upgrade_job *job)
{
    char text[PATH_MAX + 32];
    snprintf(text, sizeof text, "%s %s\n", engine_installed_build().text, job->is_installed ? "" : job->file);
    int fd, error = disk_open(job->data_folder, NEW_CHOICE_FILE, DISK_CREATE, &fd);
    if (error)
        return error;
    error = disk_write(fd, 0, bytes_of(text));
    error = error ? error : disk_sync(fd);
    disk_close(fd);
    error = error ? error : disk_rename(job->data_folder, NEW_CHOICE_FILE, CHOICE_FILE);
    return error ? error : disk_sync_folder(job->data_folder);
}

static bool read_choice(int folder, char file[PATH_MAX])
{
    char text[PATH_MAX + 32] = "";
    int fd;
    if (disk_open(folder, CHOICE_FILE, DISK_READ, &fd) != 0)
        return false;
    size_t length = 0, build_length = sizeof(struct engine_build);
    int error = disk_read(fd, 0, text, sizeof text - 1, &length);
    disk_close(fd);
    if (error || length <= build_length || memcmp(text, engine_installed_build().text, build_length - 1) != 0)
        return false;
    snprintf(file, PATH_MAX, "%.*s", (int)strcspn(text + build_length, "\r\n"), text + build_length);
    return file[0];
}

void upgrade_job_run(struct upgrade_job *job)
{
    bool is_installed = !job->file[0];
    if (is_installed)
        snprintf(job->file, PATH_MAX, "%s", engine_installed_path());
    if (!(is_installed || resolve(job->engine_dir, job->file, &job->failure)) ||
        !engine_stage(job->file, ENGINE_TRIED, &job->failure))
        return;
    job->is_installed = is_same_file(job->file, engine_installed_path());
    int error = write_choice(job);
    if (error)
        notice(NOTICE_WARNING, "The data folder cannot note the new engine for a restart: %s",
               strerror(error));
}

static void set_text(char **setting, struct bytes value)
{
    memory_free(*setting);
    *setting = bytes_duplicate(value);
}

bool upgrade_open(struct server *server, struct failure *failure)
{
    struct upgrade *upgrade = &server->upgrade;
    struct settings *settings = &server->instance.settings;
    const char *installed = engine_installed_path();
    snprintf(upgrade->running_file, PATH_MAX, "%s", installed);
    if (settings->engine_dir[0])
        snprintf(upgrade->engine_dir, PATH_MAX, "%s", settings->engine_dir);
    else
        snprintf(upgrade->engine_dir, PATH_MAX, "%.*s", (int)(strrchr(installed, '/') - installed),
                 installed);
    if (settings->engine_swap_every && !settings->engine_swap_with[0])
        return failure_set(failure, "engine-swap-every needs engine-swap-with");

    char *file = upgrade->job.file;
    snprintf(file, PATH_MAX, "%s", settings->engine);
    if (!file[0] && !read_choice(server->keeper.folder, file))
        return true;
    struct failure cause;
    if (resolve(upgrade->engine_dir, file, &cause) && engine_stage(file, ENGINE_CHECKED, &cause))
        upgrade->phase = UPGRADE_STAGED_AT_START;
    else if (settings->engine[0])
        return failure_set(failure, "the engine %s is refused: %s", file, cause.message);
    else
        notice(NOTICE_WARNING, "The installed engine runs in place of %s, of the last upgrade: %s", file,
               cause.message);
    return true;
}

void upgrade_close(void)
{
    worker_await(WORKER_UPGRADE);
}

bool upgrade_is_asked(const struct call *call)
{
    bool asked = false;
    for (size_t i = 2; i < call->count; i += 2)
        asked |= call_is(call, i, "engine");
    return asked;
}

static enum status refuse(struct call *call, const char *reason)
{
    return reply_error(call->reply, "ERR CONFIG SET failed (possibly related to argument 'engine') - %s",
                       reason);
}

static enum status start_attempt(struct call *call)
{
    struct server *server = server_of(call);
    struct upgrade *upgrade = &server->upgrade;
    struct bytes file = call->args[3];
    if (call->count != 4 || !call->may_wait)
        return refuse(call, "it has to be set alone, and outside a transaction");
    if (upgrade->phase != UPGRADE_NONE)
        return refuse(call, "another upgrade is under way");
    if (file.length >= PATH_MAX || memchr(file.data, '\0', file.length))
        return refuse(call, "that is not the name of a file");

    upgrade->job = (struct upgrade_job){upgrade->engine_dir, "", server->keeper.folder};
    memcpy(upgrade->job.file, file.data, file.length);
    upgrade->phase = UPGRADE_TRYING;
    worker_start(WORKER_UPGRADE, &upgrade->job);
    call->client->wait_token = upgrade->finished;
    return STATUS_NOT_YET;
}

enum status upgrade_command(struct call *call)
{
    const struct upgrade *upgrade = &server_of(call)->upgrade;
    if (!call->may_wait || !call->client->resumed)
        return start_attempt(call);
    if (call->client->wait_token == upgrade->finished)
        return STATUS_NOT_YET;
    return upgrade->failure.message[0] ? refuse(call, upgrade->failure.message)
                                       : config_saver_after_set(call);
}

static void end_attempt(struct server *server)
{
    struct upgrade *upgrade = &server->upgrade;
    upgrade->failure = upgrade->job.failure;
    upgrade->finished++;
    clients_retry(&server->instance);
}

/* Only while no worker runs, so that the old engine is unmapped at once, and a pointer into it is found out.
 */
static void stage_for_test(struct server *server)
{
    struct upgrade *upgrade = &server->upgrade;
    const struct settings *settings = &server->instance.settings;
    if (server->instance.counts.commands - upgrade->commands_at_swap <
            (uint64_t)settings->engine_swap_every ||
        worker_any_running())
        return;
    struct failure failure;
    upgrade->commands_at_swap = server->instance.counts.commands;
    if (engine_stage(upgrade->swaps % 2 ? engine_installed_path() : settings->engine_swap_with,
                     ENGINE_AS_IT_IS, &failure))
        upgrade->phase = UPGRADE_STAGED_FOR_TEST;
    else
        notice(NOTICE_WARNING, "The engine is not swapped: %s", failure.message);
}

bool upgrade_advance(struct server *server)
{
    struct upgrade *upgrade = &server->upgrade;
    if (upgrade->phase == UPGRADE_NONE && server->instance.settings.engine_swap_every)
        stage_for_test(server);
    if (upgrade->phase == UPGRADE_TRYING && worker_collect(WORKER_UPGRADE)) {
        const struct failure *failure = &upgrade->job.failure;
        upgrade->phase = failure->message[0] ? UPGRADE_NONE : UPGRADE_STAGED;
        if (failure->message[0]) {
            notice(NOTICE_WARNING, "The engine %s is refused: %s", upgrade->job.file, failure->message);
            end_attempt(server);
        }
    }
    if (upgrade->phase < UPGRADE_STAGED)
        return false;
    upgrade->left_ns = clock_steady_ns();
    return true;
}

void upgrade_arrive(struct server *server)
{
    struct upgrade *upgrade = &server->upgrade;
    if (!upgrade->left_ns)
        return;
    if (upgrade->phase != UPGRADE_STAGED_FOR_TEST) {
        memcpy(upgrade->running_file, upgrade->job.file, PATH_MAX);
        set_text(&server->instance.settings.engine,
                 upgrade->job.is_installed ? BYTES("") : bytes_of(upgrade->running_file));
        notice(NOTICE_NORMAL, "The engine is now Suanpan " SUANPAN_VERSION ", build %s, from %s",
               engine_running_build().text, upgrade->running_file);
    }
    if (upgrade->phase == UPGRADE_STAGED) {
        /* Its client may have gone. */
        config_saver_note(server, "engine");
        end_attempt(server);
    }
    upgrade->swaps += upgrade->phase != UPGRADE_STAGED_AT_START;
    upgrade->phase = UPGRADE_NONE;
    upgrade->last_pause_us = (clock_steady_ns() - upgrade->left_ns) / 1000;
    latency_note(&server->instance, LATENCY_ENGINE_SWAP, upgrade->last_pause_us);
}

void upgrade_add_info(const struct upgrade *upgrade, struct buffer *text)
{
    add_text(text, "engine_build", engine_running_build().text);
    add_text(text, "engine_file", upgrade->running_file);
    add_count(text, "engine_swaps", upgrade->swaps);
    add_number(text, "engine_last_pause_usec", upgrade->last_pause_us);
    add_text(text, "engine_last_error", upgrade->failure.message);
}
