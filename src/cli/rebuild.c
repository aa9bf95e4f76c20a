#include "cli/rebuild.h"

#include "base/disk.h"
#include "base/random.h"
#include "cli/cold_files.h"
#include "cli/report.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A new folder is filled under another name. One that exists may be a mount point, so it is filled in place:
 * there the mark comes first, and keeps a server from starting until the last segment has come too. */
static struct {
    int folder;
    char draft[PATH_MAX]; /* empty if in place */
    bool is_ours;         /* whether a failure is to empty it */
} target;

static void discard_target(void)
{
    static const enum file_kind kinds[] = {FILE_SEGMENT, FILE_SNAPSHOT, FILE_MARK};
    for (size_t i = 0; target.is_ours && i < COUNT_OF(kinds); i++) {
        data_file_vector files = {0};
        bool listed = folder_list(target.folder, kinds[i], &files, &(struct failure){0});
        while (listed && files.count > 0)
            folder_remove(target.folder, kinds[i], files.items[--files.count]);
        VECTOR_FREE(&files);
    }
    if (target.is_ours)
        remove_cold_files(target.folder);
    if (target.draft[0])
        rmdir(target.draft);
}

/* Returns 0 or an errno value. */
static int open_parent(const char *path, int *parent)
{
    char *copy = bytes_duplicate(bytes_of(path));
    int error = disk_open_folder(dirname(copy), parent);
    memory_free(copy);
    return error;
}

static void check_empty(int folder, const char *path)
{
    struct buffer names = {0};
    int error = disk_list(folder, &names);
    if (error)
        fail("cannot list %s: %s", path, strerror(error));
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1) {
        struct bytes name = bytes_of(names.data + at);
        if (!bytes_is(name, ".") && !bytes_is(name, "..") && !bytes_is(name, "lost+found"))
            fail("%s is not empty: it holds %s; name a new folder", path, show(name).text);
    }
    buffer_free(&names);
}

void rebuild_check_target(const struct archive *archive, const char *path)
{
    int folder, error = disk_open_folder(path, &folder);
    if (!error)
        check_empty(folder, path);
    else if (error == ENOENT && *path)
        error = open_parent(path, &folder);
    if (error)
        fail("cannot create the folder %s: %s", path, strerror(error));

    struct stat source, home;
    if (fstat(archive->folder, &source) == 0 && fstat(folder, &home) == 0 && source.st_dev == home.st_dev &&
        source.st_ino == home.st_ino)
        fail("%s is inside %s, which is to stay as it is", path, archive->path);
    disk_close(folder);
}

static void open_target(const char *path)
{
    int error = disk_open_folder(path, &target.folder);
    if (error == ENOENT) {
        size_t length = strlen(path);
        while (length > 1 && path[length - 1] == '/')
            length--;
        snprintf(target.draft, sizeof target.draft, "%.*s.partial-%08" PRIx32, (int)length, path,
                 (uint32_t)random_secret());
        error =
            mkdir(target.draft, ACCESSPERMS) == 0 ? disk_open_folder(target.draft, &target.folder) : errno;
    }
    if (error)
        fail("cannot create the folder %s: %s", path, strerror(error));
    at_quick_exit(discard_target);
}

static void publish_target(const struct copier *copier)
{
    if (target.draft[0]) {
        int parent;
        copier_check(copier, open_parent(target.draft, &parent));
        copier_check(copier, rename(target.draft, copier->path) == 0 ? disk_sync_folder(parent) : errno);
        disk_close(parent);
    }
    target.is_ours = false;
}

static void report(const struct archive *archive, const struct plan *plan, const char *path)
{
    const struct cut *cut = &plan->cut;
    for (size_t i = 0; i < archive->snapshots.count; i++) {
        if (archive->snapshots.items[i].outcome > FRAMES_ENDED)
            note("passed over a snapshot: %s", archive->snapshots.items[i].fault.message);
    }
    printf("Restored %s up to position %" PRIu64 ", as of %s, from %s\n", path, cut->position,
           show_time(cut->time_ms).text,
           plan->snapshot ? plan->snapshot->frames.name : "the beginning of the log");

    struct failure why;
    if (cut->next_kind)
        printf("Stopped before the %s record of %s\n", cut->next_kind, show_time(cut->next_ms).text);
    else if (archive_sequel(archive, cut->segment, &why) >= SEQUEL_TORN)
        printf("Stopped where %s\n", why.message);
    else
        puts("Stopped at the end of the log");
}

size_t rebuild(const struct archive *archive, const struct plan *plan, const char *path, uint64_t rate,
               bool salvages)
{
    open_target(path);
    struct copier copier = copier_start(path, target.folder, random_secret() | 1, rate);
    check_empty(target.folder, path);
    target.is_ours = true;
    copier_check(&copier, folder_move_mark(target.folder, plan->cut.segment->id.number));
    copier_check(&copier, disk_sync_folder(target.folder));

    progress_start("Copying", "byte");
    size_t lost_files = plan->snapshot ? copy_cold_files(&copier, archive, plan->snapshot) : 0;
    if (lost_files > 0 && !salvages)
        fail("%s needs cold files that cannot be read; suanpan check --repair saves the other rows",
             plan->snapshot->frames.name);
    if (plan->snapshot && !copier_copy_snapshot(&copier, plan->snapshot, plan->cut.position))
        fail("%s", plan->snapshot->fault.message);
    for (struct archive_file *segment = plan->first_segment; segment < plan->cut.segment; segment++) {
        copier_copy_segment(&copier, segment);
        if (!archive_verify(segment))
            fail("%s", segment->fault.message);
    }
    copier_copy_head(&copier, plan->cut.segment, plan->cut.position);
    progress_finish(copier.bytes);

    publish_target(&copier);
    report(archive, plan, path);
    return lost_files;
}
