/* Files that have no name, and go with the process. */
#pragma once

/* Fails if it cannot be made. */
int temporary_open(void);

/* For an errno value from using one. */
_Noreturn void temporary_fail(int error);
