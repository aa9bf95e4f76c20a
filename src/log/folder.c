#include "log/folder.h"

#include "base/disk.h"
#include "base/number.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const struct {
    const char *stem, *extension;
    int digits;
} NAMES[] = {[FILE_SEGMENT] = {"log-", ".log", 12},
             [FILE_SNAPSHOT] = {"snapshot-", ".snap", 20},
             [FILE_MARK] = {"newest-", ".mark", 12}};

const char *folder_file_name(char name[FILE_NAME_SIZE], enum file_kind kind, struct data_file file)
{
    snprintf(name, FILE_NAME_SIZE, "%s%0*" PRIu64 "%s%s", NAMES[kind].stem, NAMES[kind].digits, file.number,
             NAMES[kind].extension, file.published ? "" : ".new");
    return name;
}

static bool parse_name(const char *name, enum file_kind kind, struct data_file *file)
{
    size_t start = strlen(NAMES[kind].stem), length = strlen(name);
    if (length <= start ||
        !digits_to_u64((struct bytes){name + start, strspn(name + start, "0123456789")}, &file->number))
        return false;
    char expected[FILE_NAME_SIZE];
    file->published = strcmp(name + length - 4, ".new") != 0;
    return strcmp(name, folder_file_name(expected, kind, *file)) == 0;
}

static int compare_files(const void *a, const void *b)
{
    const struct data_file *first = a, *second = b;
    if (first->number != second->number)
        return first->number < second->number ? -1 : 1;
    return second->published - first->published;
}

bool folder_list(int folder, enum file_kind kind, data_file_vector *files, struct failure *failure)
{
    struct buffer names = {0};
    int error = disk_list(folder, &names);
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1) {
        struct data_file file;
        if (parse_name(names.data + at, kind, &file))
            VECTOR_PUSH(files, file);
    }
    buffer_free(&names);
    if (files->count > 1)
        qsort(files->items, files->count, sizeof *files->items, compare_files);
    return !error || failure_set_errno(failure, error, "the data folder cannot be listed");
}

int folder_publish(int folder, enum file_kind kind, uint64_t number)
{
    char from[FILE_NAME_SIZE], to[FILE_NAME_SIZE];
    int error = disk_rename(folder, folder_file_name(from, kind, (struct data_file){number, false}),
                            folder_file_name(to, kind, (struct data_file){number, true}));
    if (error == ENOENT)
        error = disk_describe(folder, to, &(struct disk_facts){0});
    return error ? error : disk_sync_folder(folder);
}

int folder_move_mark(int folder, uint64_t sequence)
{
    char from[FILE_NAME_SIZE], to[FILE_NAME_SIZE];
    folder_file_name(to, FILE_MARK, (struct data_file){sequence, true});
    data_file_vector marks = {0};
    int error = folder_list(folder, FILE_MARK, &marks, &(struct failure){0}) ? 0 : EIO, fd;
    for (size_t i = 0; !error && i < marks.count; i++) {
        if (marks.items[i].number != sequence)
            error = disk_rename(folder, folder_file_name(from, FILE_MARK, marks.items[i]), to);
    }
    if (!error && marks.count == 0 && (error = disk_open(folder, to, DISK_CREATE, &fd)) == 0)
        disk_close(fd);
    VECTOR_FREE(&marks);
    return error;
}

int folder_remove(int folder, enum file_kind kind, struct data_file file)
{
    char name[FILE_NAME_SIZE];
    return disk_remove(folder, folder_file_name(name, kind, file));
}
