/* Reads settings in redis.conf's syntax, from files and from the command line. */
#pragma once

#include "base/settings.h"

/* `[file.conf] [--name value ...]`. Sets `config_file` to the file's full path, for the caller to free. A
 * failure names the line or the option, and never shows a secret. */
MUST_USE bool config_read_arguments(struct settings *settings, int argc, char **argv, char **config_file,
                                    struct failure *failure);
