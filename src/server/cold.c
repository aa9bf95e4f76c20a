#include "server/cold.h"

#include "base/disk.h"
#include "commands/cold_gate.h"
#include "server/clients.h"
#include "server/info.h"
#include "store/cold.h"
#include "store/spill.h"
#include "table/shelf.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* A link to where the data folder was when it took its cold folder, which tells a copy from the original. */
#define OWNER_LINK "cold.owner"
#define NEW_LINK "cold.new"

static bool is_same_folder(const char *path, const char *other)
{
    struct stat first, second;
    return stat(path, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static int set_link(int home, const char *name, const char *target)
{
    disk_remove(home, NEW_LINK);
    int error = symlinkat(target, home, NEW_LINK) == 0 ? disk_rename(home, NEW_LINK, name) : errno;
    return error ? error : disk_sync_folder(home);
}

static bool has_cold_files(const char *path)
{
    int folder;
    struct buffer names = {0};
    bool found = false;
    if (disk_open_folder(path, &folder) != 0)
        return false;
    for (size_t at = 0, end = disk_list(folder, &names) ? 0 : names.length; at < end;
         at += strlen(names.data + at) + 1)
        found |= strncmp(names.data + at, "cold-", 5) == 0 && strstr(names.data + at, ".rows");
    buffer_free(&names);
    disk_close(folder);
    return found;
}

static int make_folder(const char *path)
{
    if (mkdir(path, 0750) != 0)
        return errno == EEXIST ? 0 : errno;
    char above[PATH_MAX];
    snprintf(above, sizeof above, "%s/..", path);
    int parent, error = disk_open_folder(above, &parent);
    if (error)
        return error;
    error = disk_sync_folder(parent);
    disk_close(parent);
    return error;
}

/* The server's working folder is the data folder. */
static bool link_folder(int home, const char *path, struct failure *failure)
{
    if (is_same_folder(path, COLD_FOLDER))
        return true;
    if (has_cold_files(COLD_FOLDER))
        return failure_set(
            failure, "the data folder's cold files are not in cold-dir; move " COLD_FOLDER "/* to %s", path);
    struct stat old;
    if (lstat(COLD_FOLDER, &old) != 0 && has_cold_files(path))
        return failure_set(
            failure, "cold-dir %s holds the cold files of another data folder; name an empty one", path);
    int error = make_folder(path);
    if (error)
        return failure_set_errno(failure, error, "cold-dir %s cannot be created", path);
    if (is_same_folder(path, COLD_FOLDER))
        return true;

    error = disk_remove_subfolder(home, COLD_FOLDER);
    error = error && error != ENOENT && error != ENOTDIR ? error : set_link(home, COLD_FOLDER, path);
    return !error || failure_set_errno(failure, error,
                                       "the data folder's `" COLD_FOLDER "` cannot be linked to %s", path);
}

/* Each server removes the files that it has no use for, so no two may share a folder, even in turn. */
static bool claim_folder(struct server *server, struct failure *failure)
{
    int home = server->keeper.folder, error = disk_open_folder(COLD_FOLDER, &server->cold_lock);
    if (error)
        return failure_set_errno(
            failure, error, "the folder that the data folder's `" COLD_FOLDER "` links to cannot be opened");
    if (is_same_folder(COLD_FOLDER, "."))
        return true;
    if (disk_lock_folder(server->cold_lock) == EWOULDBLOCK)
        return failure_set(failure, "the cold folder is locked: another server is using it");
    if (is_same_folder(OWNER_LINK, "."))
        return true;

    char owner[PATH_MAX] = "";
    if (is_same_folder(OWNER_LINK "/" COLD_FOLDER, COLD_FOLDER) &&
        readlink(OWNER_LINK, owner, sizeof owner - 1) > 0)
        return failure_set(
            failure, "the cold folder belongs to the data folder %s; `suanpan restore` makes a copy of both",
            owner);
    error = set_link(home, OWNER_LINK, server->instance.settings.dir);
    return !error || failure_set_errno(failure, error, "the link " OWNER_LINK " cannot be made");
}

bool cold_open(struct server *server, struct failure *failure)
{
    const char *path = server->instance.settings.cold_dir;
    struct stat entry;
    if (strstr(server->instance.settings.dir, "/diverged-") && lstat(COLD_FOLDER, &entry) != 0 &&
        has_cold_files("../" COLD_FOLDER))
        return failure_set(failure, "the data folder's cold files are those of the folder above; `suanpan "
                                    "restore` makes a data folder with its own");
    if (path[0] && !link_folder(server->keeper.folder, path, failure))
        return false;
    return lstat(COLD_FOLDER, &entry) != 0 || !S_ISLNK(entry.st_mode) || claim_folder(server, failure);
}

void cold_begin_turn(struct server *server)
{
    struct instance *instance = &server->instance;
    struct depot *depot = instance->store->depot;
    instance_set_concern(instance, CONCERN_COLD, store_has_cold_rows(instance->store));
    bool quick = depot_collect(depot, LANE_QUICK), bulk = depot_collect(depot, LANE_BULK);
    if (!quick && !bulk)
        return;
    depot_dispatch(depot);
    cold_gate_wake(instance);
    if (bulk) {
        clients_retry(instance);
        server->next_upkeep_us = server->upkeep_need == UPKEEP_NONE ? 0 : server->next_upkeep_us;
    }
}

int64_t cold_end_turn(struct server *server)
{
    struct instance *instance = &server->instance;
    struct store *store = instance->store;
    depot_dispatch(store->depot);
    cold_gate_trim(instance);

    uint64_t merges = store->spill->merges;
    enum spill_outlook outlook = spill_outlook(store);
    int64_t pause_us = spill_advance(store);
    if (merges != store->spill->merges || outlook != spill_outlook(store))
        clients_retry(instance);
    return pause_us;
}

void cold_close(struct server *server)
{
    if (server->instance.store) {
        spill_stop(server->instance.store);
        depot_stop(server->instance.store->depot);
    }
    if (server->cold_lock > 0)
        disk_close(server->cold_lock);
}

void cold_section(const struct server *server, struct buffer *text)
{
    const struct store *store = server->instance.store;
    const struct depot *depot = store->depot;
    uint64_t rows = 0, files = 0, outdated = 0, disk_bytes = 0, index_bytes = 0, masks = 0;
    for (struct link *link = depot->shelves.first; link; link = link->next) {
        const struct shelf *shelf = LINK_OWNER(link, struct shelf, link);
        rows += shelf->rows;
        files += shelf->extents.count;
        outdated += shelf->outdated_files;
        disk_bytes += shelf->disk_bytes;
        index_bytes += shelf->index_bytes + shelf->extents.capacity * sizeof(struct extent *);
        masks += shelf->masks.rows;
    }
    add_count(text, "cold_rows", rows);
    add_count(text, "cold_masked_rows", masks);
    add_count(text, "cold_files", files);
    add_count(text, "cold_outdated_files", outdated);
    add_count(text, "cold_disk_bytes", disk_bytes);
    add_count(text, "cold_index_bytes", index_bytes);
    add_count(text, "cold_cache_bytes", depot_cache_bytes(depot));
    add_count(text, "cold_waiting_clients", server->instance.waiting[WAIT_COLD].length);
    add_count(text, "cold_reads", depot->counts.reads);
    add_count(text, "cold_blocking_reads", depot->counts.spot_reads);
    add_count(text, "cold_read_errors", depot->counts.read_errors);
    add_count(text, "cold_warmed_rows", depot->counts.warmed);
    add_count(text, "cold_merges", store->spill->merges);
    add_count(text, "cold_merge_in_progress", store->spill->merging);
    add_count(text, "cold_written_bytes", store->spill->written_bytes);
    add_text(text, "cold_last_write_status", store->spill->error ? "err" : "ok");
}
