#include "persist/stage.h"

#include "base/clock.h"
#include "base/glob.h"
#include "base/notice.h"
#include "log/folder.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>

#define FILLING "incoming"
#define WHOLE "incoming.whole"
#define MOVING "incoming.moving"
/* Inside the stage. If it is there, the old files go into it. */
#define ASIDE "aside"

enum {
    KEPT_ASIDES = 2
};

/* Moves a folder's data files into another, or with -1 removes them. */
static int clear_out(int folder, int to_folder)
{
    static const enum file_kind kinds[] = {FILE_SNAPSHOT, FILE_MARK, FILE_SEGMENT};
    int error = 0;
    for (size_t i = 0; !error && i < COUNT_OF(kinds); i++) {
        data_file_vector files = {0};
        error = folder_list(folder, kinds[i], &files, &(struct failure){0}) ? 0 : EIO;
        for (size_t j = 0; !error && j < files.count; j++) {
            char name[FILE_NAME_SIZE];
            folder_file_name(name, kinds[i], files.items[j]);
            error = to_folder < 0 ? disk_remove(folder, name) : disk_move(folder, name, to_folder, name);
        }
        VECTOR_FREE(&files);
    }
    if (!error && to_folder >= 0)
        error = disk_sync_folder(to_folder);
    return error ? error : disk_sync_folder(folder);
}

/* Leaves a folder in which there is anything but data files. */
static int remove_folder(int folder, const char *name)
{
    int doomed, error = disk_open_subfolder(folder, name, DISK_READ, &doomed);
    if (error)
        return error == ENOENT ? 0 : error;
    error = remove_folder(doomed, ASIDE);
    error = error ? error : clear_out(doomed, -1);
    disk_close(doomed);
    return error ? error : disk_remove_subfolder(folder, name);
}

int stage_open(int folder, int *stage)
{
    return disk_open_subfolder(folder, FILLING, DISK_READ, stage);
}

int stage_create(int folder, int *stage)
{
    int error = stage_discard(folder);
    return error ? error : disk_open_subfolder(folder, FILLING, DISK_CREATE, stage);
}

int stage_discard(int folder)
{
    return remove_folder(folder, FILLING);
}

static int rename_for_good(int folder, const char *from, const char *to)
{
    int error = disk_rename(folder, from, to);
    return error ? error : disk_sync_folder(folder);
}

/* Their names sort by time. */
static void prune_asides(int folder)
{
    struct buffer names = {0};
    size_t end = disk_list(folder, &names) == 0 ? names.length : 0;
    for (const char *name = names.data; name && name < names.data + end; name += strlen(name) + 1) {
        size_t newer = 0;
        for (const char *other = names.data; other < names.data + end; other += strlen(other) + 1)
            newer += glob_matches(BYTES("diverged-*Z"), bytes_of(other), false) && strcmp(other, name) > 0;
        if (glob_matches(BYTES("diverged-*Z"), bytes_of(name), false) && newer >= KEPT_ASIDES &&
            remove_folder(folder, name) == 0)
            notice(NOTICE_NORMAL, "%s is removed, as there are %d newer ones", name, KEPT_ASIDES);
    }
    buffer_free(&names);
}

static int publish_aside(int folder, int stage)
{
    int64_t now_ms = clock_unix_ms();
    char name[FILE_NAME_SIZE];
    struct tm utc;
    size_t length =
        strftime(name, sizeof name, "diverged-%Y%m%dT%H%M%S", gmtime_r(&(time_t){now_ms / 1000}, &utc));
    snprintf(name + length, sizeof name - length, ".%03dZ", (int)(now_ms % 1000));
    int error = disk_move(stage, ASIDE, folder, name);
    if (error)
        return error == ENOENT ? 0 : error;
    notice(NOTICE_WARNING, "The old files, with the writes that the primary lacks, are kept in %s", name);
    prune_asides(folder);
    return 0;
}

static int remove_old_files(int folder)
{
    int stage, aside, error = disk_open_subfolder(folder, WHOLE, DISK_READ, &stage);
    if (error)
        return error == ENOENT ? 0 : error;
    error = disk_open_subfolder(stage, ASIDE, DISK_READ, &aside);
    error = error && error != ENOENT ? error : clear_out(folder, aside);
    if (aside >= 0)
        disk_close(aside);
    disk_close(stage);
    return error ? error : rename_for_good(folder, WHOLE, MOVING);
}

static int move_new_files(int folder)
{
    int stage, error = disk_open_subfolder(folder, MOVING, DISK_READ, &stage);
    if (error)
        return error == ENOENT ? 0 : error;
    error = publish_aside(folder, stage);
    error = error ? error : clear_out(stage, folder);
    disk_close(stage);
    error = error ? error : disk_remove_subfolder(folder, MOVING);
    return error ? error : disk_sync_folder(folder);
}

bool stage_finish(int folder, struct failure *failure)
{
    int error = remove_old_files(folder);
    error = error ? error : move_new_files(folder);
    return !error ||
           failure_set_errno(failure, error, "the files from the primary cannot be moved into place");
}

bool stage_commit(int folder, bool sets_aside, struct failure *failure)
{
    int stage, aside, error = stage_open(folder, &stage);
    if (!error && sets_aside && (error = disk_open_subfolder(stage, ASIDE, DISK_CREATE, &aside)) == 0)
        disk_close(aside);
    error = error ? error : disk_sync_folder(stage);
    if (stage >= 0)
        disk_close(stage);
    error = error ? error : rename_for_good(folder, FILLING, WHOLE);
    return error ? failure_set_errno(failure, error, "the folder " FILLING " cannot be committed")
                 : stage_finish(folder, failure);
}
