/* Reads settings in redis.conf's syntax, from files and from the command line. Any thread. */
#pragma once

#include "base/settings.h"
#include "server/config_text.h"

/* Where the settings came from. The texts are owned. */
struct config_source {
    char *path;   /* of the file, in full; NULL if there is none */
    char *folder; /* where the server was started, from which relative includes are found */
};

/* A `user` or `rename-command`, which can be judged only once all settings and commands are known. */
struct config_directive {
    struct config_words words;
    char *place;   /* owned; for a message */
    unsigned file; /* the same for all of one file, or of the command line */
};

typedef VECTOR(struct config_directive) config_directives;

/* What was read besides settings. */
struct config_rest {
    struct buffer without_effect; /* the names of those given that have none, each after a space */
    config_directives directives;
};

/* `[file.conf] [--name value ...]`. A failure names the line or the option, and never shows a secret. */
MUST_USE bool config_read_arguments(struct settings *settings, int argc, char **argv,
                                    struct config_source *source, struct config_rest *rest,
                                    struct failure *failure);

void config_rest_free(struct config_rest *rest);
void config_source_free(struct config_source *source);

/* A line of the main file that gives a setting or a user: itself, or through what it includes. */
struct config_mention {
    const struct setting *setting;
    struct config_line line;
    bool included;
    char *user; /* owned, or NULL */
};

typedef VECTOR(struct config_mention) config_mentions;

/* Reads what the main file's text would give a server, passing over any line that would stop it. */
void config_survey(const struct config_source *source, struct bytes text, struct settings *settings,
                   config_mentions *mentions);
void config_mentions_free(config_mentions *mentions);
