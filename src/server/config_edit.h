/* Changes the text of a config file so that it gives certain settings, and leaves all else as it is. Any
 * thread. */
#pragma once

#include "server/config_file.h"

/* `names` has a space on each side of each name. Returns whether a secret was put into the text. */
bool config_edit(const struct config_source *source, struct buffer *text, const struct settings *wanted,
                 const char *names);

/* Whether such a list has this name. */
bool config_names_hold(const char *names, const char *name);
