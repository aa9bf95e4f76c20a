/* A data folder or a backup, as it was at one instant. It changes no file.
 *
 * Recovery reads one unbroken log and stops at the first fault. The operator's tools also have to read
 * around faults, and beside a server that goes on working, so an archive holds every file open and judges
 * each by itself, when it is first read.
 *
 * Invariants:
 *  1. It holds all that was written to the log before it was opened, and the log of each snapshot in it.
 *  2. The header of a file with `has_header` agrees with its name, and has the archive's history. */
#pragma once

#include "cli/stamp.h"
#include "log/folder.h"
#include "log/record.h"

struct archive_file {
    enum file_kind kind;
    struct data_file id;
    struct frame_reader frames;
    bool has_header;

    /* FRAMES_READ until a pass has reached its end or a fault; then the rest is known. */
    enum frames_outcome outcome;
    struct failure fault; /* unless the outcome is FRAMES_ENDED */
    uint64_t sound_size;
    uint64_t end; /* the log position after a segment's sound batches, or from which a snapshot is whole */
};

typedef VECTOR(struct archive_file) archive_file_vector;

struct archive {
    const char *path;
    int folder;
    uint64_t history;
    int64_t opened_ms;
    archive_file_vector segments, snapshots; /* ascending; the snapshots are the published ones */
    uint64_t mark;                           /* or 0 */
    struct stamps stamps;
    bool has_torn_header; /* a last segment, which is left out, had only just been created */
    struct failure torn_header;
};

/* Fails if the folder cannot be read; archive_open also if it holds no data. */
void archive_open(struct archive *archive, const char *path);
void archive_open_perhaps_empty(struct archive *archive, const char *path);
void archive_close(struct archive *archive);

/* NULL if there is none with that number. */
struct archive_file *archive_find_segment(const struct archive *archive, uint64_t number);

/* NULL after the last. */
struct archive_file *archive_next_segment(const struct archive *archive, struct archive_file *segment);

/* Reads a file through, unless that has been done. Returns whether all of it is sound. */
bool archive_verify(struct archive_file *file);

enum sequel {
    SEQUEL_JOINED,  /* the next segment goes on from it */
    SEQUEL_END,     /* the log ends here */
    SEQUEL_TORN,    /* the same, but for a write that was cut short */
    SEQUEL_GAP,     /* changes went unlogged */
    SEQUEL_DROPPED, /* log that never reached this backup */
    SEQUEL_DAMAGE,
};

/* What comes after a segment's sound batches. From SEQUEL_TORN on, `why` says it in words. */
enum sequel archive_sequel(const struct archive *archive, struct archive_file *segment, struct failure *why);

/* One reading of a file; one at a time for each file. */
struct pass {
    struct archive_file *file;
    struct record_reader records; /* its input is the current batch */
    uint64_t batch_offset, batch_position;
    uint64_t end; /* as in the file, so far */
    bool stopped;
};

struct pass pass_start(struct archive_file *file);

/* Starts on a segment at the end of a batch, after a part that is known to be sound. Its records lack their
 * context. */
struct pass pass_resume(struct archive_file *segment, uint64_t offset, uint64_t position);

/* These return false at the end or at a fault, as the file's outcome then tells. */
MUST_USE bool pass_next_batch(struct pass *pass);
MUST_USE bool pass_next_record(struct pass *pass, struct record *record);

/* Ends the sound part of the file before the current batch, whose checksums are right but records wrong. */
void pass_reject_batch(struct pass *pass, const char *cause);

void pass_finish(struct pass *pass);
