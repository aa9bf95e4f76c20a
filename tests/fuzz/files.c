/* Targets for the data folder's files and for RDB files, and the seeds that the product makes for them. Their
 * checksums are worked out here, around whatever the input has. */
#include "base/clock.h"
#include "base/digest.h"
#include "base/disk.h"
#include "fuzz.h"
#include "persist/recovery.h"
#include "probe.h"
#include "rdb/format.h"
#include "rdb/translation.h"
#include "store/cold.h"
#include "store/rows_record.h"
#include "store/tables.h"

#include <inttypes.h>
#include <stdio.h>

/* A string of any length is valid, but the fuzzer has no time for long ones. */
static bool is_modest(struct bytes records)
{
    struct record_reader reader = {records};
    struct record record;
    bool modest = true;
    while (record_read(&reader, &record) == RECORD_READ)
        modest &= record.head.kind != RECORD_STRING_RANGE || record.head.numbers[0] < 64 * (int64_t)KIB ||
                  record.head.numbers[0] > (int64_t)ENTRY_MAX_LENGTH;
    record_reader_clear(&reader);
    return modest;
}

static void load_and_use(struct bytes records, bool is_snapshot)
{
    struct rig *rig = rig_create();
    if (is_modest(records) && rig_replay(rig, records, is_snapshot)) {
        rig_open(rig);
        /* What a snapshot says of a cold file is believed, so where the two differ, counts may be wrong. */
        bool may_miscount = store_has_cold_rows(rig->store);
        probe_use(rig);
        if (!may_miscount)
            probe_snapshot(rig);
    }
    rig_free(rig);
}

void fuzz_log(struct bytes input)
{
    load_and_use(input, false);
}

void fuzz_snapshot(struct bytes input)
{
    load_and_use(input, true);
}

/* The size of a snapshot in two bytes, its records, and a cold file. */
void fuzz_cold(struct bytes input)
{
    struct bytes records = take_bytes(&input, take_number(&input, 2));
    if (input.length < COLD_HEADER_SIZE)
        return;
    uint64_t id = load_u64(input.data + 16);
    struct buffer image = {0}, copy = {0};
    buffer_append(&image, take_bytes(&input, COLD_HEADER_SIZE));
    while (input.length >= COLD_PAGE_HEADER_SIZE) {
        size_t offset = image.length, padding = load_u32(input.data + 12);
        size_t size = MAX(MIN(load_u32(input.data + 8), input.length) / 8 * 8, COLD_PAGE_HEADER_SIZE);
        struct bytes page = take_bytes(&input, size);
        padding = MIN(padding, size - COLD_PAGE_HEADER_SIZE);
        buffer_append(&image, bytes_head(page, size - padding));
        cold_page_end(&image, id, offset, padding);
    }
    cold_image_end(&image, id);
    int error = cold_image_take(buffer_bytes(&image), &copy, &id);
    ASSERT(cold_file_store(rig_folder(), id, buffer_bytes(&image)) == 0);
    ASSERT(cold_file_load(rig_folder(), (struct cold_file){id, image.length}, &copy) == error);

    load_and_use(records, true);
    remove_cold_files();
    buffer_free(&image);
    buffer_free(&copy);
}

static void damage(const struct frame_writer *file, struct bytes *input)
{
    static const char zeros[512];
    uint64_t kind = take_number(input, 1) % 4, offset = take_number(input, 2) % (file->size + 1);
    if (kind == 1)
        ASSERT(disk_truncate(file->fd, offset) == 0);
    else if (kind == 2)
        ASSERT(disk_write(file->fd, offset / sizeof zeros * sizeof zeros,
                          (struct bytes){zeros, sizeof zeros}) == 0);
    else if (kind == 3)
        ASSERT(disk_write(file->fd, offset, take_bytes(input, 4)) == 0);
}

/* Writes one file, and adds its records to the count. */
static void write_frames(struct bytes *input, struct file_header *next, int64_t *count)
{
    static const char filling[40 * KIB];
    uint64_t choices = take_number(input, 1);
    enum file_kind kind = (enum file_kind)(choices % 4 % 3);
    struct file_header header = *next;
    header.after_gap = choices & 8;
    if (choices & 16)
        header = (struct file_header){take_number(input, 1), take_number(input, 1), take_number(input, 8)};
    char name[FILE_NAME_SIZE];
    folder_file_name(
        name, kind,
        (struct data_file){kind == FILE_SNAPSHOT ? header.position : header.sequence, !(choices & 4)});
    struct frame_writer file;
    ASSERT(frame_writer_create(&file, rig_folder(), name, kind == FILE_MARK ? FILE_SEGMENT : kind, &header) ==
           0);

    struct record_writer records = {.now_ms = 1};
    struct buffer scratch = {0};
    for (uint64_t left = choices >> 5; left > 0; left--) {
        uint64_t shape = take_number(input, 1);
        if (kind == FILE_SNAPSHOT && left == 1)
            record_write(
                &records,
                &(struct record_head){RECORD_SNAPSHOT_END, .numbers = {(int64_t)(header.position + shape)}},
                NULL, 0);
        else if (shape % 4 > 0)
            record_write(&records, &(struct record_head){RECORD_STRING, 0, BYTES("key")},
                         &(struct bytes){filling, shape == 255 ? sizeof filling : 3 * shape}, 1);
        record_end_group(&records);
        file.size_to_note = shape & 4 ? file.size : file.size_to_note;
        ASSERT(frame_writer_add(&file, buffer_bytes(&records.output), &scratch) == 0);
        next->position += kind == FILE_SEGMENT ? records.output.length : 0;
        *count += records.output.length > 0;
        records.output.length = 0;
        if (shape & 8)
            record_reset(&records);
    }
    next->sequence += kind == FILE_SEGMENT;
    damage(&file, input);
    disk_close(file.fd);
    record_writer_free(&records);
    buffer_free(&scratch);
}

/* The input describes segments, snapshots and marks, and harm that comes to them. Recovery must end, and
 * apply no record that was not written. */
void fuzz_frames(struct bytes input)
{
    struct file_header next = {.history = 1, .sequence = 1};
    int64_t written = 0;
    for (unsigned i = 0; i < 8 && input.length > 0; i++)
        write_frames(&input, &next, &written);

    static struct recovery recovery;
    struct failure failure;
    struct rig *rig = rig_create();
    int folder = rig_folder();
    enum recovery_outcome outcome =
        recovery_start(&recovery, folder, rig->store, &failure) ? RECOVERY_GOES_ON : RECOVERY_FAILED;
    while (outcome == RECOVERY_GOES_ON)
        outcome = recovery_run(&recovery, 0, &failure);
    ASSERT(recovery.replay.records <= (uint64_t)written);
    recovery_free(&recovery);
    rig_free(rig);

    for (enum file_kind kind = FILE_SEGMENT; kind <= FILE_MARK; kind++) {
        data_file_vector files = {0};
        ASSERT(folder_list(folder, kind, &files, &failure));
        VECTOR_FOR_EACH (file, &files)
            folder_remove(folder, kind, *file);
        VECTOR_FREE(&files);
    }
}

/* Whole if `dice` is NULL. Returns whether it was accepted. */
static bool translate(struct bytes file, uint64_t *dice, struct buffer *records)
{
    struct translation translation = {.database_count = 4, .records.now_ms = clock_unix_ms()};
    enum translation_outcome outcome = TRANSLATION_STARVED;
    while (outcome != TRANSLATION_DONE && outcome != TRANSLATION_REFUSED) {
        if (outcome == TRANSLATION_STARVED) {
            struct bytes piece = take_bytes(&file, dice ? piece_size(dice) : file.length);
            rdb_reader_feed(&translation.reader, piece, file.length == 0);
        }
        outcome = translation_run(&translation);
        if (outcome == TRANSLATION_HAS_BATCH || outcome == TRANSLATION_DONE) {
            buffer_append(records, buffer_bytes(&translation.records.output));
            translation.records.output.length = 0;
        }
    }
    translation_free(&translation);
    return outcome == TRANSLATION_DONE;
}

/* A file without its checksum. It has to come to the same records however it is cut. */
void fuzz_rdb(struct bytes input)
{
    uint64_t checksum = rdb_checksum(0, input);
    struct buffer file = {0}, whole = {0}, cut = {0};
    buffer_append(&file, input);
    buffer_append(&file, (struct bytes){(const char *)&checksum, sizeof checksum});

    bool accepted = translate(buffer_bytes(&file), NULL, &whole);
    ASSERT(translate(buffer_bytes(&file), &checksum, &cut) == accepted);
    ASSERT(!accepted || bytes_equal(buffer_bytes(&whole), buffer_bytes(&cut)));
    if (accepted)
        load_and_use(buffer_bytes(&whole), false);
    buffer_free(&file);
    buffer_free(&whole);
    buffer_free(&cut);
}

static void sow(const char *target, struct bytes seed)
{
    char name[64];
    snprintf(name, sizeof name, "%s/%016" PRIx64, target, digest_plain(seed, 0));
    write_file(name, seed);
}

static void sow_cold_files(struct bytes snapshot)
{
    cold_file_vector files = {0};
    struct buffer seed = {0}, image = {0};
    ASSERT(cold_files_list(rig_folder(), &files) == 0);
    VECTOR_FOR_EACH (file, &files) {
        struct disk_facts facts;
        ASSERT(disk_describe(rig_folder(), cold_file_path(file->id).text, &facts) == 0);
        ASSERT(cold_file_load(rig_folder(), (struct cold_file){file->id, facts.size}, &image) == 0);
        seed.length = 0;
        buffer_append(&seed, (struct bytes){(const char *)&snapshot.length, 2});
        buffer_append(&seed, snapshot);
        buffer_append(&seed, buffer_bytes(&image));
        sow("cold-seeds", buffer_bytes(&seed));
    }
    remove_cold_files();
    VECTOR_FREE(&files);
    buffer_free(&seed);
    buffer_free(&image);
}

/* Records that only commands outside the rig lead to: those of moves, migrations and CRON. */
static void sow_rows(const struct table *table)
{
    struct row_batch batch = grid_take_rows(table_grid(table), &(struct id_span){0, UINT64_MAX}, false);
    if (!batch.rows || table->sheet->lexicon)
        return;
    static struct loose_rows rows;
    struct record_writer records = {.now_ms = 1};
    tables_describe(&records, 0, table);
    rows_record_unpack(&rows, table, batch.block);
    rows_record_write(&records, 0, table, &rows);
    rows_record_write(&records, 0, table, &rows);
    source_write(&records, &(struct source_mark){"a replication id", 7});
    share_describe(&records, &(struct share){true, 2, {{3}}, .name = "cluster/shard"});
    record_write(&records, &(struct record_head){RECORD_CRON_SET},
                 (struct bytes[]){BYTES("job"), BYTES("@daily"), BYTES("default"), BYTES("PING")}, 4);
    record_write(&records, &(struct record_head){RECORD_CRON_RUN, .numbers = {7}}, &BYTES("job"), 1);
    sow("log-seeds", buffer_bytes(&records.output));
    record_writer_free(&records);
}

void fuzz_sow(struct bytes input)
{
    struct rig *rig = rig_create();
    rig_open(rig);
    rig_run(rig, input, (struct bytes){0});
    sow("log-seeds", buffer_bytes(&rig->log.records.output));
    VECTOR_FOR_EACH (table, &rig->store->databases[0]->catalog.tables)
        sow_rows(*table);
    rig_start_snapshot(rig);
    rig_finish_snapshot(rig);
    sow("snapshot-seeds", buffer_bytes(&rig->snapshot.output));
    sow_cold_files(buffer_bytes(&rig->snapshot.output));
    rig_free(rig);
}
