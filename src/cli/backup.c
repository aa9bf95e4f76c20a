/* suanpan backup: adds to a backup what a data folder holds and it does not.
 *
 * Files come in an order that leaves the backup usable at every step: the log, oldest first; the snapshots
 * that rest on it, each after its cold files; then the mark and the stamp that promise it. */
#include "base/disk.h"
#include "cli/cold_files.h"
#include "cli/live_source.h"
#include "cli/registrar.h"
#include "cli/report.h"
#include "cli/subcommand.h"
#include "cli/timeline.h"
#include "persist/sweep.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    FLAG_DIR,
    FLAG_TO,
    FLAG_RATE,
    FLAG_KEEP,
    FLAG_SHARD,
};

#define DEFAULT_RATE (100 * MIB)

struct backup_job {
    struct archive source, backup; /* the second as it was before this run */
    struct copier copier;
    uint64_t last_number, end;  /* of the backup's last segment, as it grows; 0 if there is none */
    size_t segments, snapshots; /* copied */
    bool left_out;              /* a damaged snapshot */
};

static struct archive_file *last_of(const archive_file_vector *files)
{
    return files->count ? &files->items[files->count - 1] : NULL;
}

/* What the source loses in a power cut must not be in the backup, or the two would part ways. A source that
 * cannot be synced, as on a read-only mount, is no less worth saving. */
static void sync_source(const struct archive *source)
{
    int error = disk_sync_folder(source->folder);
    for (size_t i = source->segments.count - MIN(source->segments.count, 2); i < source->segments.count; i++)
        error = error ? error : disk_sync(source->segments.items[i].frames.fd);
    if (error && error != EROFS && error != EINVAL)
        note("cannot sync %s: %s", source->path, strerror(error));
}

/* Log after a gap is of no use until it has a snapshot, and a server that starts without one removes it. */
static bool awaits_snapshot(const struct archive *source, const struct archive_file *segment)
{
    const struct archive_file *snapshot = last_of(&source->snapshots);
    return segment->frames.header.after_gap &&
           (!snapshot || snapshot->id.number < segment->frames.header.position);
}

/* Returns the folder's path, which the caller frees. */
static char *open_live_source(struct archive *source, const struct address *server)
{
    for (bool lacks_snapshot = false;; lacks_snapshot = true) {
        struct live_source live = live_source_prepare(server, lacks_snapshot);
        archive_open(source, live.path);
        struct archive_file *last = last_of(&source->segments);
        if (last->has_header && last->frames.header.position + last->frames.size < live.position)
            fail("%s holds less log than the server has written; run this on the server's machine",
                 live.path);

        bool awaits = false;
        for (size_t i = 0; i < source->segments.count; i++)
            awaits |= awaits_snapshot(source, &source->segments.items[i]);
        if (!awaits || lacks_snapshot)
            return live.path;
        archive_close(source);
        memory_free(live.path);
    }
}

static void check_for_base(const struct archive *source)
{
    bool found = archive_find_segment(source, 1);
    for (size_t i = 0; i < source->snapshots.count; i++)
        found |= archive_find_segment(source, source->snapshots.items[i].frames.header.sequence) != NULL;
    if (!found)
        fail("%s has neither a snapshot with its log nor the beginning of the log; see suanpan check",
             source->path);
}

static void open_backup(struct backup_job *job, const char *path, uint64_t rate)
{
    int folder = -1, parent;
    bool created = mkdir(path, ACCESSPERMS) == 0;
    int error = created || errno == EEXIST ? disk_open_folder(path, &folder) : errno;
    if (error)
        fail("cannot create the folder %s: %s", path, strerror(error));
    job->copier = copier_start(path, folder, job->source.history, rate);
    if (created && disk_open(folder, "..", DISK_READ, &parent) == 0) {
        copier_check(&job->copier, disk_sync_folder(parent));
        disk_close(parent);
    }

    struct archive *backup = &job->backup;
    archive_open_perhaps_empty(backup, path);
    if (!backup->stamps.is_backup && (backup->segments.count || backup->snapshots.count || backup->mark))
        fail("%s is a data folder, not a backup", path);
    if (backup->segments.count == 0 && backup->mark)
        fail("the backup %s has lost its log; back up into a new folder", path);
    if (backup->history && backup->history != job->source.history)
        fail("%s is a backup of another data set than %s, and a restored folder counts as another; back up "
             "into a new folder",
             path, job->source.path);
    if (!backup->stamps.is_backup)
        copier_check(&job->copier, stamps_finish(&backup->stamps, folder, (struct stamp){0}));
}

_Noreturn static void fail_diverged(const struct backup_job *job, const struct archive_file *copy)
{
    fail("the history of %s has diverged from the backup %s, at or before %s; back up into a new folder",
         job->source.path, job->backup.path, copy->frames.name);
}

_Noreturn static void fail_damaged(const struct archive *archive, const struct failure *why)
{
    fail("%s: %s; see suanpan check", archive->path, why->message);
}

/* Checks that the source goes on from the backup's last segment, and adds what that segment has gained. */
static void extend_last_segment(struct backup_job *job, struct archive_file *copy)
{
    struct failure why;
    if (archive_sequel(&job->backup, copy, &why) == SEQUEL_DAMAGE)
        fail_damaged(&job->backup, &why);
    struct archive_file *segment = archive_find_segment(&job->source, copy->id.number),
                        *oldest = job->source.segments.items;
    if (segment && !copier_is_copy(&job->copier, segment, copy)) {
        if (archive_sequel(&job->source, segment, &why) == SEQUEL_DAMAGE)
            fail_damaged(&job->source, &why);
        fail_diverged(job, copy);
    }
    if (!segment && (oldest->id.number < copy->id.number || oldest->frames.header.position < copy->end))
        fail_diverged(job, copy);

    copier_extend(&job->copier, segment, copy);
    job->last_number = copy->id.number;
    job->end = segment ? segment->end : copy->end;
    job->segments += job->end > copy->end;
}

static void copy_segment(struct backup_job *job, struct archive_file *segment)
{
    if (!segment->has_header)
        fail_damaged(&job->source, &segment->fault);
    uint64_t start = segment->frames.header.position;
    if (job->last_number && (segment->id.number != job->last_number + 1 || start != job->end)) {
        struct stamps *stamps = &job->backup.stamps;
        struct stamp drop = {job->end, stamps->finished.position == job->end ? stamps->finished.time_ms : 0};
        copier_check(&job->copier, stamps_add_drop(stamps, job->copier.folder, drop));
        note("positions %" PRIu64 " to %" PRIu64 " were dropped before this backup, and cannot be restored; "
             "back up more often, or keep more log",
             job->end, start);
    }
    copier_copy_segment(&job->copier, segment);
    job->last_number = segment->id.number;
    job->end = segment->end;
    job->segments++;
}

/* Returns whether that was all that the source has logged. */
static bool copy_log(struct backup_job *job)
{
    const struct archive *source = &job->source;
    if (job->backup.segments.count > 0)
        extend_last_segment(job, last_of(&job->backup.segments));
    for (size_t i = 0; i < source->segments.count; i++) {
        struct archive_file *segment = &source->segments.items[i];
        if (segment->id.number < job->last_number)
            continue;
        if (segment->id.number > job->last_number && awaits_snapshot(source, segment)) {
            note("changes after position %" PRIu64
                 " are left out: `appendonly no` left some unlogged, and no "
                 "snapshot has followed yet",
                 job->end);
            return false;
        }
        if (segment->id.number > job->last_number)
            copy_segment(job, segment);
        struct failure why;
        enum sequel sequel = archive_sequel(source, segment, &why);
        if (sequel == SEQUEL_DAMAGE)
            fail_damaged(source, &why);
        if (sequel == SEQUEL_TORN)
            break;
    }
    return true;
}

static void copy_snapshots(struct backup_job *job)
{
    const struct archive_file *newest = last_of(&job->backup.snapshots);
    for (size_t i = 0; i < job->source.snapshots.count; i++) {
        struct archive_file *snapshot = &job->source.snapshots.items[i];
        struct failure why;
        if (newest && snapshot->id.number <= newest->id.number)
            continue;
        if (snapshot->has_header && copy_cold_files(&job->copier, &job->source, snapshot) > 0) {
            job->left_out |= !snapshot_is_gone(&job->source, snapshot);
        } else if (snapshot->has_header &&
                   archive_find_segment(&job->source, snapshot->frames.header.sequence) &&
                   copier_copy_snapshot(&job->copier, snapshot, job->end)) {
            job->snapshots++;
        } else {
            timeline_snapshot_end(&job->source, snapshot, &why);
            note("%s: %s", job->source.path, why.message);
            job->left_out = true;
        }
    }
}

static void finish(struct backup_job *job, bool is_current)
{
    const struct stamps *theirs = &job->source.stamps;
    struct stamp stamp = {job->end, job->backup.stamps.finished.time_ms};
    if (is_current)
        stamp.time_ms = theirs->is_backup ? theirs->finished.time_ms : job->source.opened_ms;
    copier_check(&job->copier, folder_move_mark(job->copier.folder, job->last_number));
    copier_check(&job->copier, stamps_finish(&job->backup.stamps, job->copier.folder, stamp));
    printf("Copied %" PRIu64 " bytes: %zu snapshot%s", job->copier.bytes, job->snapshots,
           plural(job->snapshots));
    if (job->copier.cold_files > 0)
        printf(", %zu cold file%s", job->copier.cold_files, plural(job->copier.cold_files));
    printf(" and %zu new or grown log segment%s\n", job->segments, plural(job->segments));
    printf("%s holds %s up to position %" PRIu64 "\n", job->backup.path, job->source.path, job->end);
}

/* The newest snapshot that, with its log, is sound and restores that time. */
static const struct archive_file *find_base(const struct archive *backup, int64_t time_ms)
{
    for (size_t i = backup->snapshots.count; i-- > 0;) {
        struct archive_file *snapshot = &backup->snapshots.items[i], *segment;
        if (snapshot->frames.header.time_ms <= time_ms &&
            (segment = timeline_snapshot_end(backup, snapshot, &(struct failure){0})) &&
            timeline_cut(segment, snapshot->end).time_ms <= time_ms)
            return snapshot;
    }
    return NULL;
}

static size_t remove_before(const struct copier *copier, const archive_file_vector *files, uint64_t number)
{
    size_t count = 0;
    for (; count < files->count && files->items[count].id.number < number; count++)
        copier_check(copier, folder_remove(copier->folder, files->items[count].kind, files->items[count].id));
    copier_check(copier, disk_sync_folder(copier->folder));
    return count;
}

/* Snapshots go first, so that none is ever left without its log. */
static void prune(const struct copier *copier, int64_t keep_seconds)
{
    struct archive backup;
    archive_open(&backup, copier->path);
    const struct archive_file *base = find_base(&backup, backup.opened_ms - keep_seconds * 1000);
    size_t snapshots = 0, segments = 0;
    if (base) {
        snapshots = remove_before(copier, &backup.snapshots, base->id.number);
        segments = remove_before(copier, &backup.segments, base->frames.header.sequence);
        copier_check(copier, stamps_remove_drops_before(&backup.stamps, copier->folder, base->id.number + 1));
    }
    struct sweep_job sweep = {copier->folder, .may_sweep = true};
    sweep_job_run(&sweep);
    sweep_job_free(&sweep);
    printf("Pruned %zu snapshot%s and %zu log segment%s\n", snapshots, plural(snapshots), segments,
           plural(segments));
    archive_close(&backup);
}

/* The source is NULL if the server is to be asked. */
static void read_operands(const struct invocation *invocation, const char **source, const char **backup)
{
    size_t count = invocation->operand_count;
    *source = invocation->values[FLAG_DIR];
    *backup = invocation->values[FLAG_TO];
    if (!*backup && count > 0)
        *backup = invocation->operands[--count];
    if (!*source && count > 0)
        *source = invocation->operands[--count];
    if (!*backup || count > 0)
        fail_usage("backup takes the folder to back up into, and before it at most a data folder");
    if (*source && invocation->server.given)
        fail_usage("backup takes a data folder or a server to ask for its folder, not both");
}

/* `server` is asked for its folder if `source` is NULL. That has to have the history, unless it is 0. */
static void back_up(const struct invocation *invocation, const char *source, const struct address *server,
                    uint64_t history, const char *backup)
{
    uint64_t rate = invocation_bytes(invocation, FLAG_RATE, DEFAULT_RATE);
    int64_t keep_seconds = invocation_seconds(invocation, FLAG_KEEP, -1);

    struct backup_job job = {0};
    char *live_path = source ? NULL : open_live_source(&job.source, server);
    if (source)
        archive_open(&job.source, source);
    if (history && job.source.history != history)
        fail("%s here holds other data than %s:%d; run this on that machine, with --shard", job.source.path,
             server->host, server->port);
    check_for_base(&job.source);
    sync_source(&job.source);
    open_backup(&job, backup, rate);
    progress_start("Copying", "byte");
    bool is_current = copy_log(&job);
    copy_snapshots(&job);
    progress_finish(job.copier.bytes);
    finish(&job, is_current);
    if (job.left_out)
        fail("the backup lacks a snapshot that is damaged in %s; see suanpan check", job.source.path);

    archive_close(&job.source);
    archive_close(&job.backup);
    memory_free(live_path);
    if (keep_seconds >= 0)
        prune(&job.copier, keep_seconds);
}

static void back_up_shard(const struct invocation *invocation, const struct registrar *registrar,
                          const struct shard *shard, const char *backup)
{
    if (!shard->primary_lease)
        fail("the shard %s has no primary; see suanpan cluster status", shard->name);
    /* Which a shard's name may be. */
    if (strspn(shard->name, ".") == strlen(shard->name))
        fail("the shard %s cannot have a folder of that name", shard->name);
    struct address primary = registrar_address(registrar, &shard->charter.primary);
    struct buffer path = {0};
    buffer_printf(&path, "%s/%s", backup, shard->name);
    back_up(invocation, NULL, &primary, shard->charter.history, path.data);
    buffer_free(&path);
}

/* If slots moved between the copying of one shard and another, their keys may be in neither backup. */
static void back_up_cluster(const struct invocation *invocation, const char *backup)
{
    struct registrar registrar;
    registrar_open(&registrar, &invocation->cluster, &invocation->server);
    const char *name = invocation->values[FLAG_SHARD];
    const struct shard *only = name ? registrar_shard(&registrar, name) : NULL;
    if (mkdir(backup, ACCESSPERMS) < 0 && errno != EEXIST)
        fail("cannot create the folder %s: %s", backup, strerror(errno));
    uint64_t version = registrar.view->version;
    FOR_EACH_SHARD (shard, registrar.view) {
        if (only ? shard == only : shard->primary_lease || !shard->drained)
            back_up_shard(invocation, &registrar, shard, backup);
    }
    registrar_refresh(&registrar);
    if (registrar.view->version != version)
        fail("slots moved during the backup, so its shards do not fit together; run it again");
    printf("The slot map was at version %" PRIu64 " throughout\n", version);
    registrar_close(&registrar);
}

static void run_backup(const struct invocation *invocation)
{
    const char *source, *backup;
    read_operands(invocation, &source, &backup);
    if (invocation->cluster.given ? source != NULL : invocation->values[FLAG_SHARD] != NULL)
        fail_usage("backup takes --shard only with --etcd, and a data folder only without");
    if (invocation->cluster.given)
        back_up_cluster(invocation, backup);
    else
        back_up(invocation, source, &invocation->server, 0, backup);
}

const struct subcommand backup_subcommand = {
    .name = "backup",
    .synopsis = "[FOLDER] BACKUP [OPTION...]",
    .summary = "Copy what is new in a server's data folder into a backup, while the server runs",
    .uses_server = true,
    .uses_cluster = true,
    .flags =
        {
            [FLAG_DIR] = {"dir", "FOLDER", "the data folder; default: ask the server"},
            [FLAG_TO] = {"to", "BACKUP", "another way to name the backup"},
            [FLAG_RATE] = {"rate", "BYTES", RATE_HELP "default 100mb"},
            [FLAG_SHARD] = {"shard", "NAME", "with --etcd, only this shard; default: all"},
            [FLAG_KEEP] = {"keep", "DURATION", "then remove what restores only older moments, as in 30d"},
        },
    .run = run_backup,
};
