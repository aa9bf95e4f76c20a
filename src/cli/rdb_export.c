#include "cli/rdb_export.h"

#include "base/clock.h"
#include "base/disk.h"
#include "cli/archive.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cli/report.h"
#include "cli/scratch.h"
#include "persist/recovery.h"
#include "rdb/format.h"
#include "rdb/writer.h"

enum {
    RECEIVE_SIZE = 256 * 1024,
    SLICE_US = 20 * 1000,
    /* Beside a server, a file may be renamed or removed between being listed and being opened. */
    ATTEMPTS = 3,
};

static void receive(redisContext *connection, struct buffer *input)
{
    size_t count = connection_read(connection, buffer_reserve(input, RECEIVE_SIZE), RECEIVE_SIZE);
    if (count == 0)
        fail("the server stopped before the end of the file; its log says why");
    input->length += count;
}

/* Takes the line before the file, which the caller frees. Empty lines are signs of life. */
static char *take_heading(redisContext *connection, struct buffer *input)
{
    for (;;) {
        const char *end = memchr(buffer_bytes(input).data, '\n', input->length);
        if (!end) {
            receive(connection, input);
            continue;
        }
        size_t length = (size_t)(end - input->data);
        char *line = length > 1 ? bytes_duplicate(bytes_head(buffer_bytes(input), length - 1)) : NULL;
        buffer_consume(input, length + 1);
        if (line)
            return line;
    }
}

void rdb_export_server(const struct address *address, void (*sink)(void *context, struct bytes part),
                       void *context)
{
    redisContext *connection = connection_open(address);
    freeReplyObject(connection_call(connection, "REPLCONF capa eof"));
    freeReplyObject(connection_try(connection, "REPLCONF rdb-only 1"));
    connection_write(connection, BYTES("SYNC\r\n"));

    struct buffer input = {0};
    char *heading = take_heading(connection, &input);
    bool is_marked = strncmp(heading, "$EOF:", 5) == 0 && strlen(heading) == 5 + RDB_MARK_SIZE;
    uint64_t size = UINT64_MAX, done = 0;
    if (!is_marked && (heading[0] != '$' || !digits_to_u64(bytes_of(heading + 1), &size)))
        fail("the server refused SYNC: %s", heading + (heading[0] == '-'));

    progress_start("Receiving", "byte");
    for (;; receive(connection, &input)) {
        /* What may be the start of the closing mark is held back. */
        size_t ready =
            is_marked ? input.length - MIN(input.length, RDB_MARK_SIZE) : MIN(input.length, size - done);
        sink(context, bytes_head(buffer_bytes(&input), ready));
        buffer_consume(&input, ready);
        done += ready;
        if (is_marked ? bytes_equal(buffer_bytes(&input), bytes_of(heading + 5)) : done == size)
            break;
        progress_update(done, is_marked ? -1 : (double)done / (double)size);
    }
    progress_finish(done);
    memory_free(heading);
    buffer_free(&input);
    connection_close(connection);
}

static bool recover(int folder, struct store *store, int64_t *saved_ms, struct failure *failure)
{
    struct recovery *recovery = memory_allocate(sizeof *recovery);
    enum recovery_outcome outcome =
        recovery_start(recovery, folder, store, failure) ? RECOVERY_GOES_ON : RECOVERY_FAILED;
    while (outcome == RECOVERY_GOES_ON) {
        outcome = recovery_run(recovery, SLICE_US, failure);
        struct recovery_progress progress = recovery_progress(recovery);
        progress_update(progress.done_bytes,
                        (double)progress.done_bytes / (double)MAX(progress.total_bytes, 1));
    }
    if (outcome == RECOVERY_DONE)
        progress_finish(recovery_progress(recovery).done_bytes);
    *saved_ms = MAX(recovery->log.records.time_ms, recovery->log.file.header.time_ms);
    recovery_free(recovery);
    memory_free(recovery);
    return outcome == RECOVERY_DONE;
}

static _Noreturn void fail_to_load(const char *path, const struct failure *failure)
{
    struct archive archive;
    archive_open_perhaps_empty(&archive, path);
    if (archive.segments.count == 0 && archive.snapshots.count == 0 && !archive.mark)
        fail("%s holds no Suanpan data", path);
    fail("cannot load the data in %s: %s", path, failure->message);
}

void rdb_export_folder(const char *path, const char *swap_path)
{
    int folder, error = disk_open_folder(path, &folder);
    if (error)
        fail("cannot open the folder %s: %s", path, strerror(error));
    struct scratch scratch;
    scratch_open(&scratch, swap_path);
    struct store *store = scratch.store;
    struct failure failure;
    int64_t saved_ms;
    progress_start("Loading", "byte");
    for (int attempt = 1; !recover(folder, store, &saved_ms, &failure); attempt++) {
        if (attempt == ATTEMPTS)
            fail_to_load(path, &failure);
        store_start_over(store);
    }
    if (!rdb_write_file(store, saved_ms, output_write, &failure))
        fail("cannot read all the data in %s: %s", path, failure.message);
    scratch_close(&scratch);
    disk_close(folder);
}
