#include "table/cold_file.h"

#include "base/digest.h"
#include "base/disk.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define UNPUBLISHED ".new"

struct header {
    char magic[8];
    uint32_t version;
    uint16_t byte_order, flags;
    uint64_t id, size;
};

struct page_header {
    uint64_t checksum; /* of the rest of the page */
    uint32_t size, padding;
};

_Static_assert(sizeof(struct header) == COLD_HEADER_SIZE, "the header has no padding");
_Static_assert(sizeof(struct page_header) == COLD_PAGE_HEADER_SIZE, "nor has that of a page");

static int compare_ids(const void *a, const void *b)
{
    return (load_u64(a) > load_u64(b)) - (load_u64(a) < load_u64(b));
}

void cold_files_sort(cold_file_vector *files)
{
    if (files->count == 0)
        return;
    qsort(files->items, files->count, sizeof *files->items, compare_ids);
    size_t kept = 1;
    for (size_t i = 1; i < files->count; i++) {
        if (files->items[i].id != files->items[kept - 1].id)
            files->items[kept++] = files->items[i];
    }
    files->count = kept;
}

bool cold_files_have(const cold_file_vector *sorted, uint64_t id)
{
    return sorted->count > 0 &&
           bsearch(&id, sorted->items, sorted->count, sizeof *sorted->items, compare_ids);
}

static struct cold_path path_ending(uint64_t id, const char *ending)
{
    struct cold_path path;
    snprintf(path.text, sizeof path.text, COLD_FOLDER "/cold-%016" PRIx64 ".rows%s", id, ending);
    return path;
}

struct cold_path cold_file_path(uint64_t id)
{
    return path_ending(id, "");
}

static const char *name_in(const struct cold_path *path)
{
    return path->text + sizeof COLD_FOLDER;
}

static struct header header_of(uint64_t id, uint64_t size)
{
    return (struct header){{'S', 'U', 'A', 'N', 'C', 'O', 'L', 'D'}, 1, 0x0102, 0, id, size};
}

static uint64_t page_checksum(struct bytes page, uint64_t id, uint64_t offset)
{
    return digest_plain(bytes_slice(page, sizeof(uint64_t), page.length), id + (offset << 32));
}

static void add_zeros(struct buffer *image, size_t count)
{
    memset(buffer_reserve(image, count), 0, count);
    image->length += count;
}

void cold_image_start(struct buffer *image)
{
    image->length = 0;
    add_zeros(image, COLD_HEADER_SIZE);
}

void cold_page_start(struct buffer *image)
{
    add_zeros(image, COLD_PAGE_HEADER_SIZE);
}

void cold_page_end(struct buffer *image, uint64_t id, size_t offset, size_t padding)
{
    add_zeros(image, padding);
    struct page_header *header = (struct page_header *)(image->data + offset);
    header->size = (uint32_t)(image->length - offset);
    header->padding = (uint32_t)padding;
    header->checksum = page_checksum(bytes_slice(buffer_bytes(image), offset, image->length), id, offset);
}

void cold_image_end(struct buffer *image, uint64_t id)
{
    *(struct header *)image->data = header_of(id, image->length);
}

static bool run_is_valid(struct bytes run)
{
    while (run.length >= sizeof(struct block)) {
        const struct block *block = (const struct block *)run.data;
        if ((size_t)(block_lows(block) - (const uint8_t *)block) > run.length ||
            run_stride(block) > run.length || !block_is_valid(block, block_size(block)))
            return false;
        run_next(&run);
    }
    return run.length == 0;
}

size_t cold_page_open(struct bytes bytes, uint64_t id, uint64_t offset, struct bytes *run)
{
    const struct page_header *header = (const struct page_header *)bytes.data;
    if (bytes.length < sizeof *header || header->size > bytes.length || header->size % 8 != 0 ||
        header->size <= sizeof *header + header->padding ||
        header->checksum != page_checksum(bytes_head(bytes, header->size), id, offset))
        return 0;
    *run = bytes_slice(bytes, sizeof *header, header->size - header->padding);
    return run_is_valid(*run) ? header->size : 0;
}

bool cold_file_failure(struct failure *failure, uint64_t id, int error)
{
    struct cold_path path = cold_file_path(id);
    if (error == EBADMSG || error == ENOENT)
        return failure_set(failure, "%s is %s", path.text, error == ENOENT ? "missing" : "damaged");
    return failure_set_errno(failure, error, "%s cannot be read", path.text);
}

/* With the slack of a run. */
static int read_image(int fd, size_t size, struct buffer *image)
{
    image->length = 0;
    memset(buffer_reserve(image, size + BULK_PADDING) + size, 0, BULK_PADDING);
    int error = disk_read(fd, 0, image->data, size, &image->length);
    return error ? error : image->length < size ? EBADMSG : 0;
}

static int check_image(struct bytes image, uint64_t id)
{
    struct header expected = header_of(id, image.length);
    if (image.length <= sizeof expected || memcmp(image.data, &expected, sizeof expected) != 0)
        return EBADMSG;
    for (size_t offset = sizeof expected, size; offset < image.length; offset += size) {
        size = cold_page_open(bytes_slice(image, offset, image.length), id, offset, &(struct bytes){0});
        if (size == 0)
            return EBADMSG;
    }
    return 0;
}

int cold_image_take(struct bytes image, struct buffer *copy, uint64_t *id)
{
    copy->length = 0;
    buffer_append(copy, image);
    add_zeros(copy, COLD_HEADER_SIZE + BULK_PADDING);
    *id = ((const struct header *)copy->data)->id;
    return check_image(bytes_head(buffer_bytes(copy), image.length), *id);
}

int cold_file_load(int home, struct cold_file file, struct buffer *image)
{
    int fd, error = disk_open(home, cold_file_path(file.id).text, DISK_READ, &fd);
    if (error)
        return error;
    error = file.size > COLD_MAX_FILE_SIZE ? EBADMSG : read_image(fd, file.size, image);
    disk_close(fd);
    return error ? error : check_image(buffer_bytes(image), file.id);
}

static int open_folder(int home, int *folder)
{
    int error = disk_open(home, COLD_FOLDER, DISK_READ, folder);
    if (error != ENOENT)
        return error;
    error = disk_open_subfolder(home, COLD_FOLDER, DISK_CREATE, folder);
    if (!error && (error = disk_sync_folder(home)) != 0)
        disk_close(*folder);
    return error;
}

int cold_file_store(int home, uint64_t id, struct bytes image)
{
    struct cold_path draft = path_ending(id, UNPUBLISHED), path = cold_file_path(id);
    int folder, fd, error = open_folder(home, &folder);
    if (error)
        return error;
    error = disk_open(folder, name_in(&draft), DISK_CREATE, &fd);
    if (!error) {
        error = disk_write(fd, 0, image);
        error = error ? error : disk_sync(fd);
        disk_close(fd);
    }
    error = error ? error : disk_rename(folder, name_in(&draft), name_in(&path));
    if (error)
        disk_remove(folder, name_in(&draft));
    error = error ? error : disk_sync_folder(folder);
    disk_close(folder);
    return error;
}

int cold_file_remove(int home, uint64_t id)
{
    int error = disk_remove(home, cold_file_path(id).text);
    return error == ENOENT ? disk_remove(home, path_ending(id, UNPUBLISHED).text) : error;
}

static bool parse_name(const char *name, uint64_t *id)
{
    const char *dash = strchr(name, '-');
    *id = dash ? strtoull(dash + 1, NULL, 16) : 0;
    struct cold_path draft = path_ending(*id, UNPUBLISHED), path = cold_file_path(*id);
    return strcmp(name, name_in(&path)) == 0 || strcmp(name, name_in(&draft)) == 0;
}

int cold_files_list(int home, cold_file_vector *files)
{
    int folder, error = disk_open(home, COLD_FOLDER, DISK_READ, &folder);
    if (error)
        return error == ENOENT ? 0 : error;
    struct buffer names = {0};
    error = disk_list(folder, &names);
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1) {
        struct cold_file file = {0};
        if (parse_name(names.data + at, &file.id))
            VECTOR_PUSH(files, file);
    }
    buffer_free(&names);
    disk_close(folder);
    return error;
}
