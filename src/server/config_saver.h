/* Writes settings back to the config file, for CONFIG REWRITE and `config-autosave`. A worker reads, edits
 * and writes the file; only the client that asked waits for it. Command thread only, but for config_job_run.
 */
#pragma once

#include "commands/call.h"
#include "server/config_file.h"

struct server;

struct config_job {
    const struct config_source *source;
    struct settings settings;
    struct buffer names;
    struct failure failure; /* empty if it succeeded */
};

struct config_saver {
    struct config_source source;
    struct buffer unsaved; /* the names of settings that no job has saved or is saving; see config_edit */
    uint64_t asked, started, finished; /* requests, numbered from 1; a job serves all made before it */
    struct failure failure;            /* of the last job */
    struct config_job job;
};

/* With `config-autosave`, has this setting saved soon. */
void config_saver_note(struct server *server, const char *name);

/* Ends a CONFIG SET that has taken effect: its reply waits until its settings are saved. */
enum status config_saver_after_set(struct call *call);

/* Whether the command has done its work and is run again only for config_saver_reply. */
bool config_saver_is_awaited(const struct call *call);
enum status config_saver_reply(struct call *call);

enum status config_rewrite(struct call *call);

/* Call once a turn. */
void config_saver_advance(struct server *server);

/* Waits for what is still to be saved. */
void config_saver_close(struct server *server);

void config_saver_add_info(const struct config_saver *saver, struct buffer *text);

void config_job_run(struct config_job *job);
