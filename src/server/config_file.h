/* Reads settings in redis.conf's syntax, from files and from the command line. */
#pragma once

#include "base/settings.h"

/* `[file.conf] [--name value ...]`. Sets `config_file` to the file's full path, for the caller to free. A
 * failure names the line or the option, and never shows a secret. The names of those given that have no
 * effect are appended to `without_effect`. */
MUST_USE bool config_read_arguments(struct settings *settings, int argc, char **argv, char **config_file,
                                    struct buffer *without_effect, struct failure *failure);
