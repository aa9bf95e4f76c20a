/* The cold files that an archive's snapshots refer to. Unlike its other files they are not held open, so
 * beside a server they may go when their snapshot does. */
#pragma once

#include "cli/copier.h"
#include "table/cold_file.h"

/* The folder whose `cold` has them: the archive's own or, for a `diverged-` one, that above it. The caller
 * closes it. */
int archive_cold_home(const struct archive *archive);

/* Adds those that the sound part of a snapshot refers to. */
void snapshot_cold_files(struct archive_file *snapshot, cold_file_vector *files);

/* Whether a server has removed the snapshot since the archive was opened. */
bool snapshot_is_gone(const struct archive *archive, const struct archive_file *snapshot);

/* Copies those of a snapshot's files that the copier's folder lacks. It goes on past any that cannot be read,
 * tells of each unless the snapshot has gone, and returns how many there were. */
MUST_USE size_t copy_cold_files(struct copier *copier, const struct archive *archive,
                                struct archive_file *snapshot);

/* Removes all of a folder's cold files, and their folder. */
void remove_cold_files(int folder);
