/* The engines that are loaded: the one that runs, one that is staged, and any that workers have yet to leave.
 */
#pragma once

#include "base/engine.h"

/* Loads the engine that came with the executable; or, for a trial, another, if it has that fingerprint. */
MUST_USE bool engines_start(struct failure *failure);
MUST_USE bool engines_start_trial(const char *path, uint64_t fingerprint, struct failure *failure);

const struct engine *engines_current(void);

/* Makes the staged engine the current one. The command thread must be outside the old. */
void engines_swap(void);
