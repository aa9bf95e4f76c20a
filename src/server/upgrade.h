/* Changing engines: for CONFIG SET engine, at the start, and every few commands in tests. A worker checks the
 * file, tries it and loads it; the command thread only leaves one engine and enters the other. Command thread
 * only, but for upgrade_job_run. */
#pragma once

#include "base/engine.h"
#include "commands/call.h"

#include <limits.h>

struct server;

struct upgrade_job {
    const char *engine_dir;
    char file[PATH_MAX]; /* as it was asked for; then its real path */
    int data_folder;
    bool is_installed;      /* the one that came with the executable, for which the setting is empty */
    struct failure failure; /* empty if the engine is staged */
};

struct upgrade {
    enum {
        UPGRADE_NONE,
        UPGRADE_TRYING,
        UPGRADE_STAGED,
        UPGRADE_STAGED_AT_START,
        UPGRADE_STAGED_FOR_TEST,
    } phase;
    struct upgrade_job job;
    char engine_dir[PATH_MAX], running_file[PATH_MAX];

    uint64_t finished;      /* attempts */
    struct failure failure; /* of the last; empty if it succeeded */
    uint64_t swaps, commands_at_swap;
    int64_t left_ns, last_pause_us;
};

/* At the start: stages the engine that the settings or an earlier upgrade name. */
MUST_USE bool upgrade_open(struct server *server, struct failure *failure);
void upgrade_close(void);

/* Whether a CONFIG SET names the engine, and so is for upgrade_command. That waits until the new one runs. */
bool upgrade_is_asked(const struct call *call);
MUST_USE enum status upgrade_command(struct call *call);

/* Call between turns. Returns whether to leave the engine now, with ENGINE_WANTS_SWAP. */
bool upgrade_advance(struct server *server);

/* Call when an engine is about to take its first turn. */
void upgrade_arrive(struct server *server);

void upgrade_add_info(const struct upgrade *upgrade, struct buffer *text);

void upgrade_job_run(struct upgrade_job *job);
