/* What the tool tells its operator on standard error: failures, notes and progress. */
#pragma once

#include "base/bytes.h"

/* These end the process, with status 1 and 2. Only handlers given to at_quick_exit run. */
_Noreturn void fail(const char *format, ...) PRINTF_LIKE(1);
_Noreturn void fail_usage(const char *format, ...) PRINTF_LIKE(1);

/* For the signals by which a job is commonly ended, so that it can clean up first. */
void on_fatal_signals(void (*handler)(int));

void note(const char *format, ...) PRINTF_LIKE(1);

enum {
    SHOWN_BYTES_MAX = 80
};

struct shown {
    char text[4 * SHOWN_BYTES_MAX + 8];
};

/* Users' text made fit for a message: quoted, shortened, and with no control characters. Other scripts stay
 * readable. Pass `show(cell).text` straight to the function that prints it. */
struct shown show(struct bytes text);

/* "s" unless `count` is one. */
const char *plural(uint64_t count);

/* One step of a job at a time. A terminal gets a line that is redrawn, anything else a line every few
 * seconds. `fraction` is negative where the size of the step is unknown. */
void progress_start(const char *step, const char *unit);
void progress_update(uint64_t count, double fraction);
void progress_finish(uint64_t count);
