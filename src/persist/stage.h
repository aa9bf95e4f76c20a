/* The stage: a data folder that is put together inside the real one, to take its place. Any thread.
 *
 * Its name says how far it is, so that a crash at any step leaves either the old files or the new:
 *
 *   incoming          being filled; the old files count
 *   incoming.whole    the new files count, and the old ones are being removed
 *   incoming.moving   they are gone, and the new ones are being moved up
 *
 * Old files that hold writes which the new ones lack are kept, in a folder named `diverged-` and the time. */
#pragma once

#include "base/disk.h"
#include "base/status.h"

/* These three return 0 or an errno value. */
MUST_USE int stage_open(int folder, int *stage);
MUST_USE int stage_create(int folder, int *stage); /* in place of any that there is */
int stage_discard(int folder);

/* Replaces the folder's data files by the stage's, which are synced. No file of either may be written
 * meanwhile. */
MUST_USE bool stage_commit(int folder, bool sets_aside, struct failure *failure);

/* Finishes a commit that was interrupted, if there is one. */
MUST_USE bool stage_finish(int folder, struct failure *failure);
