/* Messages for the operator, which the host writes: what Redis calls its log. Any thread. */
#pragma once

#include "base/macros.h"

enum notice_level {
    NOTICE_DEBUG,
    NOTICE_VERBOSE,
    NOTICE_NORMAL,
    NOTICE_WARNING,
    NOTICE_NOTHING,
};

/* One line. Control characters are escaped, so that no client's text can forge another. */
EXPORTED void notice(enum notice_level level, const char *format, ...) PRINTF_LIKE(2);

/* Why the server cannot start. It is said whatever the level, and on standard error too if there is a file.
 */
EXPORTED void notice_fatal(const char *reason);

EXPORTED void notice_set_level(enum notice_level level);

/* From now on appends to this file, instead of standard output. Returns 0 or an errno value. Call it before
 * any other thread runs. */
EXPORTED int notice_set_file(const char *path);
