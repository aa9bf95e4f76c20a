/* Reads pages of cold files, many at once, and cuts the wanted blocks out of them. Any thread. */
#pragma once

#include "base/chain.h"
#include "table/cold_file.h"

/* What is known of a range of ids in one page: a block, or an error, or only that it has been asked for. */
struct piece {
    struct piece *next;
    uint64_t serial; /* of its extent */
    uint64_t first_id, last_id;
    uint32_t page;
    int error;
    struct block *block; /* NULL, or it follows the piece */

    /* For the depot. */
    struct link link;
    uint64_t stamp;
    uint8_t lane;
    bool passing;
};

struct page_read {
    struct piece *wanted; /* its ids are one, or all of the page's; the depot alone changes it */
    uint64_t file_id;
    uint64_t first_id, last_id; /* of the page */
    uint64_t columns;
    uint32_t offset, size;
    struct piece *pieces; /* the result, by `next`: the blocks with those ids, or an error for the page; none
                             if the read before has them */
};

struct read_job {
    int home;
    VECTOR(struct page_read) reads;
    size_t page_count; /* that they took */
};

void read_job_run(struct read_job *job);
