/* Writes settings and users back to their files, for CONFIG REWRITE, `config-autosave` and ACL SAVE. A worker
 * reads, edits and writes the files; only the client that asked waits for it. Command thread only, but for
 * config_job_run. */
#pragma once

#include "commands/call.h"
#include "server/config_edit.h"

struct server;

struct config_job {
    const struct config_source *source;
    struct settings settings;
    saved_users users;
    struct buffer names;
    bool saves_aclfile;
    struct failure failure, acl_failure; /* empty if it succeeded */
};

struct config_saver {
    struct config_source source;
    struct buffer unsaved; /* the names that no job has saved or is saving, as for config_edit */
    bool config_is_due, aclfile_is_due;
    uint64_t asked, started, finished;   /* requests, numbered from 1; a job serves all made before it */
    struct failure failure, acl_failure; /* of the last job that wrote each file */
    struct config_job job;
};

/* With `config-autosave`, has this setting saved soon. */
void config_saver_note(struct server *server, const char *name);

/* The same for the users, unless there is an aclfile. Returns whether they will be. */
bool config_saver_note_users(struct server *server);

/* Ends a command that has taken effect: its reply, `count` or for 0 OK, waits for all that is to be saved. */
enum status config_saver_await(struct call *call, int64_t count);

/* Ends a CONFIG SET that has taken effect: its reply waits until its settings are saved. */
enum status config_saver_after_set(struct call *call);

/* Whether the command has done its work and is run again only for config_saver_reply. */
bool config_saver_is_awaited(const struct call *call);
enum status config_saver_reply(struct call *call);

enum status config_rewrite(struct call *call);
enum status config_save_aclfile(struct call *call);

static inline bool config_saver_is_busy(const struct config_saver *saver)
{
    return saver->finished != saver->asked;
}

/* Call once a turn. */
void config_saver_advance(struct server *server);

/* Waits for what is still to be saved. */
void config_saver_close(struct server *server);

void config_saver_add_info(const struct config_saver *saver, struct buffer *text);

void config_job_run(struct config_job *job);
