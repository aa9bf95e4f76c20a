/* Cold files: rows of one sheet in order of id, as checksummed pages of blocks. docs/formats.md gives the
 * bytes. Any thread.
 *
 * A file never changes, and is named by an id that no other file has, on any node. They all lie in the folder
 * `cold` of the data folder, which may be a link. */
#pragma once

#include "base/status.h"
#include "base/vector.h"
#include "grid/rows.h"

#define COLD_FOLDER "cold"

enum {
    COLD_HEADER_SIZE = 32,
    COLD_PAGE_HEADER_SIZE = 16,
    COLD_MAX_FILE_SIZE = 64 * 1024 * 1024,
};

struct cold_file {
    uint64_t id;
    uint64_t size;
};

typedef VECTOR(struct cold_file) cold_file_vector;

/* From the numbers of a TABLE_COLD record. */
static inline struct cold_file cold_file_in(const int64_t numbers[])
{
    return (struct cold_file){(uint64_t)numbers[0], (uint64_t)numbers[1]};
}

/* Sorts by id, and drops repeats. */
void cold_files_sort(cold_file_vector *files);
bool cold_files_have(const cold_file_vector *sorted, uint64_t id);

/* From the data folder. */
struct cold_path {
    char text[48];
};

struct cold_path cold_file_path(uint64_t id);

/* Building a file in memory: the header, and for each page a start, its blocks, and an end. */
void cold_image_start(struct buffer *image);
void cold_page_start(struct buffer *image);
void cold_page_end(struct buffer *image, uint64_t id, size_t offset, size_t padding);
void cold_image_end(struct buffer *image, uint64_t id);

/* The size of the page that starts these bytes, and its blocks as a run; or 0 if it is not the one that was
 * written at that offset. The bytes are aligned to 8, and have the slack of a run. */
size_t cold_page_open(struct bytes bytes, uint64_t id, uint64_t offset, struct bytes *run);

/* The rest return 0 or an errno value, which is EBADMSG for damage. `home` is the data folder. */

/* Says what such an error means, and names the file. Returns false. */
bool cold_file_failure(struct failure *failure, uint64_t id, int error);

/* Checks a file that has come from elsewhere, by way of a copy, and tells its id. */
MUST_USE int cold_image_take(struct bytes image, struct buffer *copy, uint64_t *id);

/* Reads a whole file, and checks it. */
MUST_USE int cold_file_load(int home, struct cold_file file, struct buffer *image);

/* Writes and publishes a file, and makes the folder if need be. */
MUST_USE int cold_file_store(int home, uint64_t id, struct bytes image);

/* Also removes what was left of an attempt to write it. */
int cold_file_remove(int home, uint64_t id);

/* Appends all files, published or not, without their sizes. A missing folder has none. */
MUST_USE int cold_files_list(int home, cold_file_vector *files);
