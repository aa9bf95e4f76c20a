#include "persist/sweep.h"

#include "base/digest.h"
#include "base/disk.h"
#include "base/glob.h"
#include "base/notice.h"
#include "log/folder.h"
#include "persist/stage.h"
#include "table/shelf.h"

#include <errno.h>

/* No process makes this many files. */
#define UNSETTLED_IDS ((uint64_t)1 << 48)

struct sweep {
    struct sweep_job *job;
    uint64_t digest;
    bool reads; /* the snapshots, rather than only list them */
    cold_file_vector needed;
    VECTOR(struct sweep_root) roots;
};

bool records_list_cold_files(struct record_reader *records, cold_file_vector *files)
{
    struct record record;
    enum record_outcome outcome;
    while ((outcome = record_read(records, &record)) == RECORD_READ) {
        if (record.head.kind == RECORD_TABLE_COLD)
            VECTOR_PUSH(files, cold_file_in(record.head.numbers));
    }
    return outcome == RECORD_INPUT_ENDED;
}

static void add_files(cold_file_vector *to, const cold_file_vector *files)
{
    for (size_t i = 0; i < files->count; i++)
        VECTOR_PUSH(to, files->items[i]);
}

void sweep_prepare(struct sweep_job *job, const struct depot *depot)
{
    job->folder = depot->home;
    job->may_sweep = job->wants_to_sweep;
    if (!job->may_sweep)
        return;
    job->unsettled_id = depot->unsettled_file_id;
    add_files(&job->in_use, &depot->promised);
    for (struct link *link = depot->shelves.first; link; link = link->next) {
        const extent_vector *extents = &LINK_OWNER(link, struct shelf, link)->extents;
        for (size_t i = 0; i < extents->count; i++)
            VECTOR_PUSH(&job->in_use, extents->items[i]->file);
    }
}

/* Nothing can be rebuilt from a snapshot that is damaged, so that needs no files. */
static bool is_conclusive(enum frames_outcome outcome)
{
    return outcome == FRAMES_ENDED || outcome == FRAMES_TORN || outcome == FRAMES_DAMAGED;
}

static bool read_files(const struct sweep_job *job, struct frame_reader *file, cold_file_vector *files)
{
    for (size_t i = 0; i < job->roots.count; i++) {
        if (job->roots.items[i].salt == file->header.salt) {
            add_files(files, &job->roots.items[i].files);
            return true;
        }
    }
    struct record_reader records = {0};
    struct failure failure;
    enum frames_outcome outcome;
    do
        outcome = frame_reader_next(file, &records.input, &failure);
    while (outcome == FRAMES_READ && !job->cancelled && records_list_cold_files(&records, files));
    record_reader_clear(&records);
    return is_conclusive(outcome);
}

static bool visit_snapshot(struct sweep *sweep, int folder, const char *name)
{
    sweep->digest = digest_plain(bytes_of(name), sweep->digest);
    if (!sweep->reads)
        return true;
    struct frame_reader file;
    struct failure failure;
    enum frames_outcome outcome = frame_reader_open(&file, folder, name, FILE_SNAPSHOT, &failure);
    struct sweep_root root = {file.header.salt};
    bool known = outcome == FRAMES_READ ? read_files(sweep->job, &file, &root.files) : is_conclusive(outcome);
    frame_reader_close(&file);
    cold_files_sort(&root.files);
    add_files(&sweep->needed, &root.files);
    if (known)
        VECTOR_PUSH(&sweep->roots, root);
    else
        VECTOR_FREE(&root.files);
    return known;
}

static bool visit_folder(struct sweep *sweep, int folder)
{
    data_file_vector snapshots = {0};
    bool known = folder_list(folder, FILE_SNAPSHOT, &snapshots, &(struct failure){0});
    for (size_t i = 0; known && i < snapshots.count; i++) {
        char name[FILE_NAME_SIZE];
        known = !snapshots.items[i].published ||
                visit_snapshot(sweep, folder, folder_file_name(name, FILE_SNAPSHOT, snapshots.items[i]));
    }
    VECTOR_FREE(&snapshots);
    return known;
}

static void weigh_roots(struct sweep_root roots[], size_t count)
{
    for (size_t i = 0; i + 1 < count; i++) {
        const cold_file_vector *files = &roots[i].files;
        for (size_t j = 0; j < files->count; j++)
            roots[i].own_bytes +=
                cold_files_have(&roots[i + 1].files, files->items[j].id) ? 0 : files->items[j].size;
    }
}

uint64_t sweep_bytes_only_in(const struct sweep_job *job, uint64_t salt)
{
    for (size_t i = 0; i < job->roots.count; i++) {
        if (job->roots.items[i].salt == salt)
            return job->roots.items[i].own_bytes;
    }
    return 0;
}

/* False if it cannot be told what they need. */
static bool visit_snapshots(struct sweep *sweep)
{
    int home = sweep->job->folder;
    struct buffer names = {0};
    sweep->digest = 1;
    bool known = visit_folder(sweep, home) && disk_list(home, &names) == 0;
    weigh_roots(sweep->roots.items, sweep->roots.count);
    for (size_t at = 0; known && at < names.length; at += strlen(names.data + at) + 1) {
        int aside;
        if (!glob_matches(BYTES("diverged-*Z"), bytes_of(names.data + at), false))
            continue;
        known =
            disk_open_subfolder(home, names.data + at, DISK_READ, &aside) == 0 && visit_folder(sweep, aside);
        if (aside >= 0)
            disk_close(aside);
    }
    buffer_free(&names);
    return known;
}

static bool has_stage(int folder)
{
    int stage, error = stage_open(folder, &stage);
    if (!error)
        disk_close(stage);
    return error != ENOENT;
}

static void free_roots(struct sweep_job *job)
{
    for (size_t i = 0; i < job->roots.count; i++)
        VECTOR_FREE(&job->roots.items[i].files);
    VECTOR_FREE(&job->roots);
}

static bool remove_unneeded(struct sweep *sweep, const cold_file_vector *present)
{
    struct sweep_job *job = sweep->job;
    sweep->reads = true;
    bool known = visit_snapshots(sweep);
    free_roots(job);
    for (size_t i = 0; i < sweep->roots.count; i++)
        VECTOR_PUSH(&job->roots, sweep->roots.items[i]);
    /* A snapshot that has been removed must not come back after a power cut, without its files. */
    if (!known || disk_sync_folder(job->folder) != 0)
        return false;

    cold_files_sort(&sweep->needed);
    for (const struct cold_file *file = present->items; file < present->items + present->count; file++) {
        if (cold_files_have(&sweep->needed, file->id))
            continue;
        if (job->cancelled || has_stage(job->folder))
            return false;
        int error = cold_file_remove(job->folder, file->id);
        if (error && error != ENOENT)
            notice(NOTICE_WARNING, "%s cannot be removed: %s", cold_file_path(file->id).text,
                   strerror(error));
    }
    return true;
}

/* Snapshots are read only if some file is not in use. */
static bool sweep_files(struct sweep *sweep)
{
    struct sweep_job *job = sweep->job;
    cold_file_vector present = {0};
    bool swept = cold_files_list(job->folder, &present) == 0;
    cold_files_sort(&job->in_use);
    size_t idle = 0;
    for (size_t i = 0; i < present.count; i++) {
        uint64_t id = present.items[i].id;
        if (id - job->unsettled_id >= UNSETTLED_IDS && !cold_files_have(&job->in_use, id))
            present.items[idle++] = present.items[i];
    }
    present.count = idle;
    swept = swept && (idle == 0 || remove_unneeded(sweep, &present));
    VECTOR_FREE(&present);
    return swept;
}

void sweep_job_run(struct sweep_job *job)
{
    struct sweep sweep = {job};
    bool has_files = disk_describe(job->folder, COLD_FOLDER, &(struct disk_facts){0}) == 0;
    if (!has_files || has_stage(job->folder) || !visit_snapshots(&sweep))
        job->swept = sweep.digest = 0;
    else if (job->may_sweep && sweep_files(&sweep))
        job->swept = sweep.digest;
    job->wants_to_sweep = job->swept != sweep.digest;
    VECTOR_FREE(&sweep.needed);
    VECTOR_FREE(&sweep.roots);
    VECTOR_FREE(&job->in_use);
}

void sweep_job_free(struct sweep_job *job)
{
    free_roots(job);
    VECTOR_FREE(&job->in_use);
    *job = (struct sweep_job){0};
}
