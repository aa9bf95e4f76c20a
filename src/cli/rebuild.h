/* Writes the data folder that a plan describes, whole or not at all, and says so on standard output. It gets
 * a history of its own, so that its files are never taken for later ones of the source. */
#pragma once

#include "cli/timeline.h"

/* Fails unless `path` is new or an empty folder, outside the archive. For before any long work. */
void rebuild_check_target(const struct archive *archive, const char *path);

/* Returns how many cold files could not be copied, which only one that `salvages` goes on from. */
size_t rebuild(const struct archive *archive, const struct plan *plan, const char *path, uint64_t rate,
               bool salvages);
