/* suanpan check: reads all of a data folder or a backup, and says what is wrong and what can be restored. */
#include "base/disk.h"
#include "cli/cold_files.h"
#include "cli/rebuild.h"
#include "cli/report.h"
#include "cli/salvage.h"
#include "cli/subcommand.h"
#include "store/replay.h"
#include "store/upkeep.h"
#include "table/depot.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FLAG_REPAIR,
    FLAG_NO_REPLAY,
};

enum {
    EXIT_DAMAGED = 1,
    EXIT_TORN = 3,
    UPKEEP_BUDGET_US = 200,
};

struct check {
    struct archive archive;
    uint64_t bytes, records, highest_database;
    int cold_home;
    uint64_t faults, cold_files, cold_bytes;
    bool torn;
    struct failure last_fault;
};

static void parse_files(struct check *check, const archive_file_vector *files)
{
    for (size_t i = 0; i < files->count; i++) {
        struct pass pass = pass_start(&files->items[i]);
        for (struct record record; pass_next_record(&pass, &record); check->records++) {
            const struct record_head *head = &record.head;
            uint64_t highest =
                MAX(head->database, head->kind == RECORD_SWAPDB ? (uint64_t)head->numbers[0] : 0);
            check->highest_database = MAX(check->highest_database, highest);
        }
        pass_finish(&pass);
        check->bytes += files->items[i].frames.size;
        progress_update(check->bytes, -1);
    }
}

/* Returns whether the file is still held to be sound. */
static bool replay_file(struct replay *replay, struct archive_file *file, uint64_t start)
{
    struct pass pass = pass_start(file);
    struct record_reader *records = &pass.records;
    for (uint64_t tidied = replay->records; pass_next_batch(&pass);) {
        size_t skipped = MIN(start - MIN(start, records->position), records->input.length);
        if (!record_skip(records, skipped))
            pass_reject_batch(&pass, "a record is malformed");
        for (struct failure cause; records->input.length > 0;) {
            if (!replay_some(replay, records, &cause))
                pass_reject_batch(&pass, cause.message);
        }
        /* As in recovery, so that this needs no more memory than a server. */
        while (upkeep_free_some(replay->store))
            ;
        if (replay->records - tidied >= 50 * UPKEEP_BUDGET_US) {
            tidied = replay->records;
            progress_update(replay->records, -1);
            if (file->kind == FILE_SEGMENT)
                upkeep_run(replay->store, UPKEEP_BUDGET_US);
        }
    }
    pass_finish(&pass);
    return file->outcome == FRAMES_ENDED;
}

static void replay_range(struct replay *replay, const struct plan *range)
{
    store_start_over(replay->store);
    bool sound = !range->snapshot || replay_file(replay, range->snapshot, 0);
    for (struct archive_file *segment = range->first_segment; sound && segment <= range->cut.segment;
         segment++)
        sound = replay_file(replay, segment, range->snapshot ? range->snapshot->id.number : 0);
}

/* The log once, from the oldest base of each range, and every other snapshot by itself. */
static void replay_all(const struct check *check)
{
    struct settings settings;
    settings_init(&settings);
    settings.databases =
        (int64_t)MIN(check->highest_database, (uint64_t)setting_find(BYTES("databases"))->most - 1) + 1;
    struct replay *replay = memory_allocate_zeroed(sizeof *replay);
    replay->store = store_create(&settings);
    replay->store->depot->home = check->cold_home;

    progress_start("Replaying", "record");
    plan_vector ranges = timeline_ranges(&check->archive);
    for (size_t i = 0; i < ranges.count; i++)
        replay_range(replay, &ranges.items[i]);
    for (size_t i = 0; i < check->archive.snapshots.count; i++) {
        struct archive_file *snapshot = &check->archive.snapshots.items[i];
        bool wanted = archive_verify(snapshot);
        for (size_t j = 0; j < ranges.count; j++)
            wanted &= ranges.items[j].snapshot != snapshot;
        store_start_over(replay->store);
        if (wanted)
            replay_file(replay, snapshot, 0);
    }
    progress_finish(replay->records);

    VECTOR_FREE(&ranges);
    store_free(replay->store);
    replay_free(replay);
    memory_free(replay);
    settings_free(&settings);
}

/* A bad header is met from the segment before it too. */
static void report_fault(struct check *check, const struct failure *fault)
{
    if (strcmp(fault->message, check->last_fault.message) != 0) {
        printf("Damage: %s\n", fault->message);
        check->faults++;
    }
    check->last_fault = *fault;
}

/* Beside a server, an end that seems torn is a write under way. */
static bool has_grown(const struct archive *archive, const struct archive_file *segment)
{
    struct archive now;
    archive_open(&now, archive->path);
    const struct archive_file *last = &now.segments.items[now.segments.count - 1],
                              *then = &archive->segments.items[archive->segments.count - 1];
    bool grown =
        last->id.number > then->id.number || (segment == then && last->frames.size > then->frames.size);
    archive_close(&now);
    return grown;
}

static void report_files(struct check *check)
{
    const struct archive *archive = &check->archive;
    struct failure why;
    for (size_t i = 0; i < archive->segments.count; i++) {
        struct archive_file *segment = &archive->segments.items[i];
        enum sequel sequel = archive_sequel(archive, segment, &why);
        if (sequel == SEQUEL_DAMAGE)
            report_fault(check, &why);
        if (sequel == SEQUEL_TORN && !has_grown(archive, segment)) {
            printf("Torn end: %s\n", why.message);
            check->torn = true;
        }
    }
    for (size_t i = 0; i < archive->snapshots.count; i++) {
        if (!timeline_snapshot_end(archive, &archive->snapshots.items[i], &why))
            report_fault(check, &why);
    }
    if (archive->snapshots.count == 0 && archive->segments.items[0].id.number != 1) {
        failure_set(&why, "there is no snapshot, and the log before %s is missing",
                    archive->segments.items[0].frames.name);
        report_fault(check, &why);
    }
}

/* Newest first, so that a file is judged by the snapshot that a server keeps longest. */
static void report_cold_files(struct check *check)
{
    cold_file_vector seen = {0};
    struct buffer image = {0};
    for (size_t i = check->archive.snapshots.count; i-- > 0;) {
        struct archive_file *snapshot = &check->archive.snapshots.items[i];
        cold_file_vector files = {0};
        snapshot_cold_files(snapshot, &files);
        for (const struct cold_file *file = files.items; file < files.items + files.count; file++) {
            if (cold_files_have(&seen, file->id))
                continue;
            struct failure why;
            int error = cold_file_load(check->cold_home, *file, &image);
            if (error && !snapshot_is_gone(&check->archive, snapshot) &&
                !cold_file_failure(&why, file->id, error))
                report_fault(check, &why);
            check->cold_files += !error;
            check->cold_bytes += error ? 0 : file->size;
        }
        while (files.count > 0)
            VECTOR_PUSH(&seen, files.items[--files.count]);
        cold_files_sort(&seen);
        VECTOR_FREE(&files);
    }
    buffer_free(&image);
    VECTOR_FREE(&seen);
}

static void report_verdict(const struct check *check)
{
    const struct archive *archive = &check->archive;
    struct buffer ranges = {0};
    timeline_describe(archive, &ranges);
    printf("%sRead %zu snapshot%s and %zu log segment%s: %" PRIu64 " bytes, %" PRIu64 " records\n",
           ranges.data, archive->snapshots.count, plural(archive->snapshots.count), archive->segments.count,
           plural(archive->segments.count), check->bytes, check->records);
    buffer_free(&ranges);
    if (check->cold_files > 0)
        printf("Read %" PRIu64 " cold file%s: %" PRIu64 " bytes\n", check->cold_files,
               plural(check->cold_files), check->cold_bytes);
    if (check->faults)
        printf("%s is damaged; --repair NEW writes what can be saved to a new folder\n", archive->path);
    else if (check->torn)
        printf("%s is sound but for an unfinished last write, which a server drops as it starts\n",
               archive->path);
    else
        printf("%s is sound\n", archive->path);
}

static void report_loss(const struct archive *archive, const struct cut *cut, const struct failure *why)
{
    uint64_t bytes = cut->segment->frames.size - cut->segment->sound_size;
    uint64_t reached = MAX(cut->position, archive->stamps.finished.position);
    for (struct archive_file *later = cut->segment; (later = archive_next_segment(archive, later));) {
        bytes += later->frames.size;
        reached = MAX(reached, later->end);
    }
    printf("Lost: every change after position %" PRIu64 " (%s), because %s\n", cut->position,
           show_time(cut->time_ms).text, why->message);
    printf("%" PRIu64 " bytes of later log stay in %s; it reached position %" PRIu64 " at least\n", bytes,
           archive->path, reached);
}

static void repair(const struct check *check, const char *path)
{
    const struct archive *archive = &check->archive;
    struct plan plan;
    struct failure why;
    bool loses;
    if (!timeline_plan_newest(archive, &plan, &loses, &why))
        fail("no consistent state of %s can be rebuilt: %s", archive->path, why.message);
    size_t lost_files = rebuild(archive, &plan, path, 0, true);
    if (lost_files > 0)
        printf("Lost: the rows of %zu cold file%s, which answer with an error\n", lost_files,
               plural(lost_files));
    if (loses)
        report_loss(archive, &plan.cut, &why);
    else if (lost_files == 0)
        puts(check->torn ? "Lost: only the torn end" : "Lost: nothing of the newest state");
}

static void run_check(const struct invocation *invocation)
{
    if (invocation->operand_count != 1)
        fail_usage("check takes one data folder or backup");
    const char *repaired = invocation->values[FLAG_REPAIR];
    struct check check = {0};
    archive_open(&check.archive, invocation->operands[0]);
    check.cold_home = archive_cold_home(&check.archive);
    if (repaired)
        rebuild_check_target(&check.archive, repaired);

    progress_start("Reading", "byte");
    parse_files(&check, &check.archive.snapshots);
    parse_files(&check, &check.archive.segments);
    progress_finish(check.bytes);
    if (!invocation->values[FLAG_NO_REPLAY])
        replay_all(&check);
    report_files(&check);
    report_cold_files(&check);
    report_verdict(&check);

    if (repaired && check.faults && salvage_segment(&check.archive) && !invocation->values[FLAG_NO_REPLAY])
        replay_all(&check);
    if (repaired)
        repair(&check, repaired);
    archive_close(&check.archive);
    disk_close(check.cold_home);
    if (!repaired && (check.faults || check.torn))
        exit(check.faults ? EXIT_DAMAGED : EXIT_TORN);
}

const struct subcommand check_subcommand = {
    .name = "check",
    .synopsis = "FOLDER [--repair NEW] [OPTION...]",
    .summary = "Verify a data folder or a backup; exits with 1 on damage, and with 3 if only its end is torn",
    .flags =
        {
            [FLAG_REPAIR] = {"repair", "NEW", "write the newest state that can be saved to a new folder"},
            [FLAG_NO_REPLAY] = {"no-replay", NULL, "do not load the data, which takes a server's memory"},
        },
    .run = run_check,
};
