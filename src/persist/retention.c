#include "persist/retention.h"

#include "base/disk.h"
#include "base/notice.h"
#include "log/folder.h"
#include "persist/sweep.h"

enum {
    REQUIRED_BASES = 2,
    /* Bases in between are kept only this far apart, as a part of either limit. */
    SPACING_DIVISOR = 8,
};

struct base {
    struct file_header header; /* for the beginning of the log, that of the first segment */
    uint64_t bytes;            /* 0 for that */
    bool stays;
};

struct survey {
    VECTOR(struct base) bases; /* oldest first */
    data_file_vector segments;
    VECTOR(uint64_t) segment_bytes;
};

/* One that cannot be read is no base, and is left for the operator. */
static void add_base(struct survey *survey, int folder, enum file_kind kind, struct data_file file)
{
    char name[FILE_NAME_SIZE];
    struct frame_reader reader;
    struct failure failure;
    if (frame_reader_open(&reader, folder, folder_file_name(name, kind, file), kind, &failure) == FRAMES_READ)
        VECTOR_PUSH(&survey->bases, (struct base){reader.header, kind == FILE_SNAPSHOT ? reader.size : 0});
    frame_reader_close(&reader);
}

static bool take_survey(struct survey *survey, const struct retention_job *job)
{
    int folder = job->folder;
    data_file_vector snapshots = {0};
    struct failure failure;
    bool listed = folder_list(folder, FILE_SNAPSHOT, &snapshots, &failure) &&
                  folder_list(folder, FILE_SEGMENT, &survey->segments, &failure);
    for (size_t i = 0; i < survey->segments.count; i++) {
        char name[FILE_NAME_SIZE];
        struct disk_facts facts;
        int error =
            disk_describe(folder, folder_file_name(name, FILE_SEGMENT, survey->segments.items[i]), &facts);
        VECTOR_PUSH(&survey->segment_bytes, error ? 0 : facts.size);
        if (survey->segments.items[i].number == 1)
            add_base(survey, folder, FILE_SEGMENT, survey->segments.items[i]);
    }
    for (size_t i = 0; i < snapshots.count; i++) {
        if (snapshots.items[i].published)
            add_base(survey, folder, FILE_SNAPSHOT, snapshots.items[i]);
        else if (snapshots.items[i].number < job->abandoned_before)
            folder_remove(folder, FILE_SNAPSHOT, snapshots.items[i]);
    }
    VECTOR_FREE(&snapshots);
    return listed && survey->bases.count > 0;
}

static uint64_t log_bytes_from(const struct survey *survey, uint64_t sequence)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < survey->segments.count; i++)
        bytes += survey->segments.items[i].number >= sequence ? survey->segment_bytes.items[i] : 0;
    return bytes;
}

/* Marks the bases that stay if the one at `oldest` does. Returns the bytes that count against the limit. */
static uint64_t plan_from(struct survey *survey, size_t oldest, const struct retention_job *job)
{
    struct base *bases = survey->bases.items;
    const struct file_header *last_kept = &bases[oldest].header;
    uint64_t bytes = log_bytes_from(survey, last_kept->sequence);
    for (size_t i = 0; i < survey->bases.count; i++) {
        bool required = i + REQUIRED_BASES >= survey->bases.count;
        bool spaced = i > oldest &&
                      (bases[i].header.time_ms - last_kept->time_ms >= job->keep_ms / SPACING_DIVISOR ||
                       bases[i].header.position - last_kept->position >= job->keep_bytes / SPACING_DIVISOR);
        bases[i].stays = i == oldest || required || spaced;
        if (spaced && !required) {
            last_kept = &bases[i].header;
            bytes += bases[i].bytes;
        }
        if (bases[i].stays && !required)
            bytes += sweep_bytes_only_in(job->sweep, bases[i].header.salt);
    }
    return bytes;
}

static size_t plan(struct survey *survey, const struct retention_job *job)
{
    /* A base is of use only for the moments before the next one. */
    size_t oldest = 0;
    while (oldest + REQUIRED_BASES < survey->bases.count &&
           (survey->bases.items[oldest + 1].header.time_ms <= job->now_ms - job->keep_ms ||
            plan_from(survey, oldest, job) > job->keep_bytes))
        oldest++;
    plan_from(survey, oldest, job);
    return oldest;
}

static bool remove_file(int folder, enum file_kind kind, struct data_file file)
{
    char name[FILE_NAME_SIZE];
    int error = folder_remove(folder, kind, file);
    if (error)
        notice(NOTICE_WARNING, "%s cannot be removed: %s", folder_file_name(name, kind, file),
               strerror(error));
    return !error;
}

/* Snapshots go first, and for good, so that none is ever left without its log. */
static void carry_out(struct retention_job *job, const struct survey *survey, const struct base *oldest)
{
    bool going_well = true;
    for (const struct base *base = survey->bases.items; base < survey->bases.items + survey->bases.count;
         base++) {
        if (base->bytes > 0 && !base->stays) {
            going_well &=
                remove_file(job->folder, FILE_SNAPSHOT, (struct data_file){base->header.position, true});
        } else if (base->bytes > 0) {
            job->snapshots++;
            job->snapshot_bytes += base->bytes;
        }
    }
    going_well = going_well && survey->segments.count > 0 &&
                 survey->segments.items[0].number < oldest->header.sequence &&
                 disk_sync_folder(job->folder) == 0;

    for (size_t i = 0; i < survey->segments.count; i++) {
        struct data_file segment = survey->segments.items[i];
        going_well = going_well && segment.number < oldest->header.sequence &&
                     remove_file(job->folder, FILE_SEGMENT, segment);
        job->segments += !going_well;
        job->log_bytes += going_well ? 0 : survey->segment_bytes.items[i];
    }
    job->oldest_ms = oldest->header.time_ms;
    job->oldest_position = oldest->header.position;
}

void retention_job_run(struct retention_job *job)
{
    struct survey survey = {0};
    if (take_survey(&survey, job))
        carry_out(job, &survey, &survey.bases.items[plan(&survey, job)]);
    VECTOR_FREE(&survey.bases);
    VECTOR_FREE(&survey.segments);
    VECTOR_FREE(&survey.segment_bytes);
}
