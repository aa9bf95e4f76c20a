/* Has a crash log the build and a stack trace, before the signal takes its course. */
#pragma once

void crash_watch(void);
