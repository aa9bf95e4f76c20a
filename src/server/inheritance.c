#include "server/inheritance.h"

#include "base/clock.h"
#include "persist/stage.h"
#include "server/server.h"

#include <errno.h>
#include <inttypes.h>

static bool exists(int folder, const char *name)
{
    return name[0] && disk_describe(folder, name, &(struct disk_facts){0}) != ENOENT;
}

/* Beside these a dump may be hours old. */
static bool check_for_append_only_files(int folder, const struct settings *settings, struct failure *failure)
{
    const char *name = exists(folder, settings->appenddirname)    ? settings->appenddirname
                       : exists(folder, settings->appendfilename) ? settings->appendfilename
                                                                  : NULL;
    return !name ||
           failure_set(
               failure,
               "the data folder holds Redis's %s, which Suanpan does not read. Start Redis on it. Then "
               "either start Suanpan in another folder and send it REPLICAOF; or send Redis SHUTDOWN "
               "SAVE, move %s away, and start Suanpan here, which loads %s",
               name, name, settings->dbfilename);
}

bool inheritance_open(struct server *server, struct failure *failure)
{
    const struct settings *settings = &server->instance.settings;
    struct inheritance *inheritance = &server->inheritance;
    int folder = server->keeper.folder;
    bool is_empty, has_dump = exists(folder, settings->dbfilename);
    if (!keeper_survey(&server->keeper, &is_empty, failure) ||
        (is_empty && !check_for_append_only_files(folder, settings, failure)))
        return false;
    if (has_dump && !is_empty)
        notice(NOTICE_NORMAL, "%s is not loaded, since the folder has Suanpan's own files",
               settings->dbfilename);
    if (!has_dump || !is_empty)
        return keeper_load(&server->keeper, failure);

    struct disk_facts facts;
    int error = disk_describe(folder, settings->dbfilename, &facts);
    error = error ? error : disk_open(folder, settings->dbfilename, DISK_READ, &inheritance->fd);
    if (error)
        return failure_set_errno(failure, error, "%s cannot be opened", settings->dbfilename);
    notice(NOTICE_NORMAL, "Reading Redis's %s, of %" PRIu64 " bytes", settings->dbfilename, facts.size);
    inheritance->size = facts.size;
    inheritance->staging = staging_create(folder, settings, server->follower.phase != FOLLOWER_OFF);
    server->keeper.opened_ms = server->started_ms;
    return true;
}

static void stop_reading(struct inheritance *inheritance)
{
    disk_close(inheritance->fd);
    staging_free(inheritance->staging);
    inheritance->staging = NULL;
}

void inheritance_close(struct server *server)
{
    if (!server->inheritance.staging)
        return;
    stop_reading(&server->inheritance);
    stage_discard(server->keeper.folder);
}

static void load_stage(struct server *server)
{
    const struct staging *staging = server->inheritance.staging;
    notice(
        NOTICE_NORMAL, "%s is sound. Loading its %" PRIu64 " keys, and leaving out %" PRIu64 " expired ones",
        server->instance.settings.dbfilename, staging->translation.keys, staging->translation.expired_keys);
    server->reload = (struct reload){true, {staging->log_end, .is_only_copy = true}, -1};
    /* It will load far faster than that log. */
    server->keeper.scheduled = true;
    stop_reading(&server->inheritance);
}

bool inheritance_advance(struct server *server, int64_t budget_us)
{
    struct inheritance *inheritance = &server->inheritance;
    struct rdb_reader *reader = &inheritance->staging->translation.reader;
    for (int64_t end_us = clock_steady_us() + budget_us; clock_steady_us() < end_us;) {
        enum translation_outcome outcome = staging_run(inheritance->staging);
        if (outcome == TRANSLATION_DONE) {
            load_stage(server);
            return true;
        }
        if (outcome == TRANSLATION_REFUSED ||
            (outcome == TRANSLATION_STARVED && !rdb_reader_fill(reader, inheritance->fd))) {
            struct failure failure;
            failure_set(&failure, "%s cannot be loaded: %s", server->instance.settings.dbfilename,
                        reader->failure.message);
            notice_fatal(failure.message);
            return false;
        }
    }
    return true;
}
