/* Writes hot rows to cold files, together with what is left of the file that they overlay. Runs on the spill
 * worker, and works on copies. */
#pragma once

#include "table/extent.h"

enum {
    /* No merge writes more files than this. */
    MERGE_MAX_FILES = 1024
};

typedef VECTOR(struct extent *) extent_vector;

struct merge_job {
    int home;
    cold_file_vector doomed; /* files to remove first */

    uint64_t first_id, last_id; /* what the new files are to stand for */
    struct buffer hot;          /* a run of blocks */
    struct cold_file old;       /* its size is 0 if there is none to read */
    uint64_t old_columns;
    struct buffer masks;    /* a run of blocks, with the ids that are to be left out of it */
    uint64_t first_file_id; /* the others follow on from it */
    size_t file_size;       /* about the most for each */

    extent_vector extents; /* the result, in order; none if no row is left */
    int read_error, write_error;
};

void merge_job_run(struct merge_job *job);

/* Leaves it zeroed. */
void merge_job_free(struct merge_job *job);
