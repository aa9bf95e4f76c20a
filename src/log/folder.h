/* The files of a data folder, by name. Any thread.
 *
 *   log-000000000007.log                 the segment with that number
 *   snapshot-00000000000012345678.snap   the snapshot whose walk started at that log position
 *   newest-000000000007.mark             empty; shows that the log reached that segment, should it go missing
 *
 * A file has `.new` after its name until it is published. A snapshot is of no use before then. A segment is:
 * it is published only once the one before is synced, so it counts if that one turns out whole. */
#pragma once

#include "base/vector.h"
#include "log/frames.h"

struct data_file {
    uint64_t number;
    bool published;
};

typedef VECTOR(struct data_file) data_file_vector;

/* Returns `name`. */
const char *folder_file_name(char name[FILE_NAME_SIZE], enum file_kind kind, struct data_file file);

/* Appends the files of one kind, in ascending order. */
MUST_USE bool folder_list(int folder, enum file_kind kind, data_file_vector *files, struct failure *failure);

/* These return 0 or an errno value. */

/* Gives a file, which has been synced, its final name, for good. May be repeated after a failure. */
MUST_USE int folder_publish(int folder, enum file_kind kind, uint64_t number);

/* Moves the mark to a segment that is published. It may lag behind after a power cut, which does no harm. */
MUST_USE int folder_move_mark(int folder, uint64_t sequence);

int folder_remove(int folder, enum file_kind kind, struct data_file file);
