/* Copies files of an archive into a folder, verifying them as it goes, at a pace and evenly. Failing to write
 * is fatal, as is a signal; either removes the file that was being created. One at a time. */
#pragma once

#include "cli/archive.h"

/* For a flag's help. */
#define RATE_HELP "copy at most this much a second, as in 50mb; 0 for no limit; "

struct copier {
    const char *path; /* for messages */
    int folder;
    uint64_t history; /* that the copies get */
    uint64_t rate;    /* in bytes a second, or 0 */

    uint64_t bytes; /* copied so far */
    size_t cold_files;
    int64_t paced_until_ns;
};

/* Locks the folder, which the caller keeps open. */
struct copier copier_start(const char *path, int folder, uint64_t history, uint64_t rate);

/* Fails, naming the folder, unless `error` is 0. */
void copier_check(const struct copier *copier, int error);

/* For a file that is copied whole: counts its bytes, and returns once the pace allows them. */
void copier_pace(struct copier *copier, uint64_t size);

/* Publishes a segment's sound batches. */
void copier_copy_segment(struct copier *copier, struct archive_file *segment);

/* Publishes a segment up to a position between groups, closed as a server closes its log. */
void copier_copy_head(struct copier *copier, struct archive_file *segment, uint64_t position);

/* Drops what is torn from `copy`, and adds what follows in `segment`, of which it is a copy, unless that is
 * NULL. */
void copier_extend(struct copier *copier, struct archive_file *segment, const struct archive_file *copy);

/* Publishes a snapshot, unless it turns out to be unsound or to need the log beyond `log_end`. */
MUST_USE bool copier_copy_snapshot(struct copier *copier, struct archive_file *snapshot, uint64_t log_end);

/* Whether a file starts with the sound part of `copy`. */
bool copier_is_copy(struct copier *copier, const struct archive_file *file, const struct archive_file *copy);
