/* The container that log segments and snapshots share: a header, then batches of bytes, each cut into
 * checksummed frames. A batch is read whole or not at all. docs/formats.md gives the bytes. Any thread. */
#pragma once

#include "base/buffer.h"
#include "base/status.h"

enum {
    FILE_HEADER_SIZE = 64,
    FILE_NAME_SIZE = 48,
};

enum file_kind {
    FILE_SEGMENT,
    FILE_SNAPSHOT,
    FILE_MARK, /* only a name: see folder.h */
};

struct file_header {
    uint64_t history;  /* random, and the same in all files that descend from one empty folder */
    uint64_t sequence; /* a segment's number; for a snapshot, that of the segment which holds `position` */
    uint64_t position; /* in the log: where a segment, or a snapshot's walk, starts */
    int64_t time_ms;
    uint64_t salt;  /* random, so that no frame is valid in another file, nor can a client forge one */
    bool after_gap; /* changes were made before this segment that no segment holds */
};

void file_header_pack(char to[FILE_HEADER_SIZE], enum file_kind kind, const struct file_header *header);

struct frame_writer {
    int fd;
    uint64_t salt;
    uint64_t size;
    uint64_t noted_size;   /* the most that the file itself says was synced */
    uint64_t size_to_note; /* the owner raises this, and the next batch then says so */
};

/* Creates a file and writes its header. Returns 0 or an errno value, and leaves no file then. */
MUST_USE int frame_writer_create(struct frame_writer *writer, int folder, const char *name,
                                 enum file_kind kind, const struct file_header *header);

/* The most that a batch of `length` bytes takes in a file. */
uint64_t frames_size(uint64_t length);

/* Appends a batch. An empty one says that all before it is synced. Returns 0 or an errno value; `size` has
 * then not moved. */
MUST_USE int frame_writer_add(struct frame_writer *writer, struct bytes batch, struct buffer *scratch);

struct frame_reader {
    char name[FILE_NAME_SIZE];
    int fd;
    struct file_header header;
    bool may_have_holes; /* a segment is in use before it is synced */
    uint64_t size;
    uint64_t offset; /* the end of the last whole batch */
    uint64_t
        resumes_at; /* after FRAMES_DAMAGED from frame_reader_next: the first valid frame after the damage */
    uint64_t noted_size; /* the most that the file has so far said was synced */

    struct buffer window; /* the file's bytes from `window_offset` on */
    uint64_t window_offset;
    struct buffer batch;
};

enum frames_outcome {
    FRAMES_READ,
    FRAMES_ENDED,
    FRAMES_TORN,            /* the rest is as a crash leaves what was not synced */
    FRAMES_DAMAGED,         /* something that was once written whole is not as it was */
    FRAMES_UNKNOWN_VERSION, /* written by another release */
    FRAMES_UNREADABLE,
};

/* With any outcome after FRAMES_ENDED, these two set a failure that names the file and the offset. The reader
 * is to be closed whatever the outcome. */
enum frames_outcome frame_reader_open(struct frame_reader *reader, int folder, const char *name,
                                      enum file_kind kind, struct failure *failure);

/* The batch is valid until the next call. */
enum frames_outcome frame_reader_next(struct frame_reader *reader, struct bytes *batch,
                                      struct failure *failure);

/* Harmless on a zeroed or closed reader. */
void frame_reader_close(struct frame_reader *reader);
