/* Reads settings in redis.conf's syntax, from files and from the command line. Any thread. */
#pragma once

#include "base/settings.h"
#include "server/config_text.h"

/* Where the settings came from. The texts are owned. */
struct config_source {
    char *path;   /* of the file, in full; NULL if there is none */
    char *folder; /* where the server was started, from which relative includes are found */
};

/* `[file.conf] [--name value ...]`. A failure names the line or the option, and never shows a secret. The
 * names of those given that have no effect are appended to `without_effect`. */
MUST_USE bool config_read_arguments(struct settings *settings, int argc, char **argv,
                                    struct config_source *source, struct buffer *without_effect,
                                    struct failure *failure);

void config_source_free(struct config_source *source);

/* A line of the main file that gives a setting: itself, or through what it includes. */
struct config_mention {
    const struct setting *setting;
    struct config_line line;
    bool included;
};

typedef VECTOR(struct config_mention) config_mentions;

/* Reads what the main file's text would give a server, passing over any line that would stop it. */
void config_survey(const struct config_source *source, struct bytes text, struct settings *settings,
                   config_mentions *mentions);
