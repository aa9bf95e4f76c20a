/* Makes a data folder of an RDB file, in the stage: a log that holds its keys, under a new history. Loading
 * that is ordinary recovery, and until then the data that there is stays as it is. One thread at a time. */
#pragma once

#include "base/settings.h"
#include "log/frames.h"
#include "rdb/translation.h"

struct staging {
    struct translation translation; /* the owner feeds its reader, whose failure is also the staging's */
    struct source_mark source;      /* the owner sets this, if it knows better than the file */
    uint64_t log_end;

    int folder, stage;
    uint64_t segment_size;
    struct file_header header; /* of the segment */
    struct frame_writer segment;
    struct buffer scratch;
};

/* Touches no file. A replica `keeps_expired` keys, and with them its place in the source's stream. */
struct staging *staging_create(int folder, const struct settings *settings, bool keeps_expired);

/* Writes a batch at most. With TRANSLATION_DONE the stage is whole and synced. */
enum translation_outcome staging_run(struct staging *staging);

/* Leaves the stage as it is. Takes NULL. */
void staging_free(struct staging *staging);
