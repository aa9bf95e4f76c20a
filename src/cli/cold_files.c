#include "cli/cold_files.h"

#include "base/disk.h"
#include "cli/report.h"

#include <fcntl.h>
#include <unistd.h>

int archive_cold_home(const struct archive *archive)
{
    bool is_above = disk_describe(archive->folder, COLD_FOLDER, &(struct disk_facts){0}) != 0;
    int home, error = disk_open(archive->folder, is_above ? ".." : ".", DISK_READ, &home);
    return error ? dup(archive->folder) : home;
}

void snapshot_cold_files(struct archive_file *snapshot, cold_file_vector *files)
{
    struct pass pass = pass_start(snapshot);
    for (struct record record; pass_next_record(&pass, &record);) {
        if (record.head.kind == RECORD_TABLE_COLD)
            VECTOR_PUSH(files, cold_file_in(record.head.numbers));
    }
    pass_finish(&pass);
}

bool snapshot_is_gone(const struct archive *archive, const struct archive_file *snapshot)
{
    return disk_describe(archive->folder, snapshot->frames.name, &(struct disk_facts){0}) != 0;
}

size_t copy_cold_files(struct copier *copier, const struct archive *archive, struct archive_file *snapshot)
{
    int home = archive_cold_home(archive);
    cold_file_vector files = {0};
    struct buffer image = {0};
    size_t faults = 0;
    snapshot_cold_files(snapshot, &files);
    for (const struct cold_file *file = files.items; file < files.items + files.count; file++) {
        struct disk_facts facts;
        if (disk_describe(copier->folder, cold_file_path(file->id).text, &facts) == 0 &&
            facts.size == file->size)
            continue;
        int error = cold_file_load(home, *file, &image);
        struct failure why;
        if (error && !cold_file_failure(&why, file->id, error) && !snapshot_is_gone(archive, snapshot))
            note("%s: %s", archive->path, why.message);
        faults += error != 0;
        if (!error) {
            copier_pace(copier, file->size);
            copier_check(copier, cold_file_store(copier->folder, file->id, buffer_bytes(&image)));
            copier->cold_files++;
        }
    }
    buffer_free(&image);
    VECTOR_FREE(&files);
    disk_close(home);
    return faults;
}

void remove_cold_files(int folder)
{
    cold_file_vector files = {0};
    for (bool listed = cold_files_list(folder, &files) == 0; listed && files.count > 0;)
        cold_file_remove(folder, files.items[--files.count].id);
    VECTOR_FREE(&files);
    unlinkat(folder, COLD_FOLDER, AT_REMOVEDIR);
}
