#include "server/export.h"

#include "base/clock.h"
#include "base/machine.h"
#include "base/random.h"
#include "server/server.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    RELAY_SIZE = 256 * 1024,
    POLL_US = 1000,
    IDLE_US = 100 * 1000,
    KEEPALIVE_MS = 1000,
    NICENESS = 10,
    LOG_ROOM_BYTES = 256 * 1024 * 1024,
};

static bool lacks_memory(const struct settings *settings)
{
    uint64_t limit =
        MIN(machine_memory_bytes(), settings->maxmemory ? (uint64_t)settings->maxmemory : UINT64_MAX);
    return machine_resident_bytes() + dump_total_bytes() > limit;
}

/* NULL if there is none. In a container, the kernel may answer a lack of memory by killing all its processes.
 */
static const char *swapping_shortage(const struct keeper *keeper)
{
    struct statvfs disk;
    if (fstatvfs(keeper->folder, &disk) == 0 &&
        disk.f_bavail * disk.f_frsize < 2 * dump_total_bytes() + LOG_ROOM_BYTES)
        return "neither memory nor the disk has room";
    if (machine_resident_bytes() + memory_usage().large_bytes > machine_memory_bytes())
        return "the values over 1 MB have no room in memory";
    return NULL;
}

enum status export_sync(struct call *call)
{
    struct server *server = server_of(call);
    struct keeper *keeper = &server->keeper;
    const struct replica *replica = call->client->replica;
    /* A replica says where it listens. It would be sent the file again and again. */
    if (!replica || !replica->takes_mark || replica->endpoint.port)
        return reply_error(call->reply, "ERR SYNC only gives an RDB file, to a client that has sent REPLCONF "
                                        "capa eof, as `redis-cli --rdb` does");
    if (server->follower.phase != FOLLOWER_OFF && server->follower.phase != FOLLOWER_STREAMS)
        return reply_error(call->reply, "NOMASTERLINK Can't SYNC while not connected with my master");
    if (server->export.phase != EXPORT_IDLE)
        return reply_error(call->reply, "ERR another client is being sent an RDB file");

    bool swaps = lacks_memory(&call->instance->settings);
    const char *shortage = swaps ? swapping_shortage(keeper) : NULL;
    if (shortage)
        return reply_error(call->reply,
                           "ERR an RDB file is made from a second copy of the data, for which %s. Run "
                           "`suanpan export --rdb --dir` on a backup elsewhere",
                           shortage);

    struct export *export = &server->export;
    *export =
        (struct export){EXPORT_AWAITS_FILES, swaps, log_end(&keeper->log), .sent_ms = clock_steady_ms()};
    for (size_t i = 0; i < RDB_MARK_SIZE; i += 8)
        snprintf(export->mark + i, 9, "%08" PRIx32, (uint32_t)random_secret());
    /* Changes have gone unlogged. A snapshot that is running may have ended its walk before some of them. */
    if (keeper->log.mode != LOG_ON || keeper->needs_snapshot) {
        export->awaited_attempt = keeper->attempts + 1 + keeper_is_saving(keeper);
        keeper->scheduled = true;
    }
    call->client->modes = MODE_REPLICA | MODE_REPLY_OFF;
    call->instance->exportee = call->client;
    return STATUS_OK;
}

static void send_bytes(struct server *server, struct bytes bytes)
{
    reply_raw(&server->instance.exportee->connection.reply, bytes);
    client_has_output(&server->instance, server->instance.exportee, false);
    server->export.sent_ms = clock_steady_ms();
}

static void stop_tool(struct export *export)
{
    if (export->phase != EXPORT_RELAYS)
        return;
    if (export->tool)
        kill(export->tool, SIGKILL);
    close(export->output);
    close(export->messages);
}

/* Without the closing mark, the client knows that what it has is not whole. */
static void end(struct server *server, const char *trouble)
{
    struct export *export = &server->export;
    struct client *client = server->instance.exportee;
    if (trouble)
        notice(NOTICE_WARNING, "The RDB file for a client is given up: %s", trouble);
    else
        notice(NOTICE_NORMAL, "A client has been sent an RDB file of %" PRIu64 " bytes", export->sent_bytes);
    if (client && !trouble)
        send_bytes(server, bytes_of(export->mark));
    else if (client && export->sent_bytes == 0)
        reply_error(&client->connection.reply, "ERR the RDB file cannot be made: %s", trouble);
    if (client)
        client_close_soon(&server->instance, client);
    server->instance.exportee = NULL;
    stop_tool(export);
    export->phase = export->tool ? EXPORT_REAPS : EXPORT_IDLE;
}

static int spawn(struct export *export, const char *path, int output)
{
    /* If whatever started the server left this ignored, the tool's status would be lost. */
    signal(SIGCHLD, SIG_DFL);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, export->messages, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &(sigset_t){0});
    char *const arguments[] = {"suanpan", "export", "--rdb", "--dir", ".", export->swaps ? "--swap=." : NULL,
                               NULL};
    int error = posix_spawn(&export->tool, path, &files, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

/* The tool gives way to the server for the processor, and is the one to go if memory runs out. */
static void demote(pid_t tool)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/oom_score_adj", tool);
    FILE *score = fopen(path, "we");
    if (score) {
        fputs("1000", score);
        fclose(score);
    }
    setpriority(PRIO_PROCESS, (id_t)tool, getpriority(PRIO_PROCESS, 0) + NICENESS);
}

static void start_tool(struct server *server)
{
    struct export *export = &server->export;
    char folder[PATH_MAX - 16] = "", path[PATH_MAX];
    char *slash = readlink("/proc/self/exe", folder, sizeof folder - 1) > 0 ? strrchr(folder, '/') : NULL;
    snprintf(path, sizeof path, "%.*s/suanpan", slash ? (int)(slash - folder) : 0, folder);

    int ends[2] = {-1, -1};
    export->phase = EXPORT_RELAYS;
    export->messages = memfd_create("export-messages", MFD_CLOEXEC);
    int error = export->messages < 0 || pipe2(ends, O_CLOEXEC) < 0 ? errno : spawn(export, path, ends[1]);
    export->output = ends[0];
    close(ends[1]);
    if (error) {
        struct failure failure;
        failure_set_errno(&failure, error, "%s cannot be started", path);
        export->tool = 0;
        end(server, failure.message);
        return;
    }
    fcntl(export->output, F_SETFL, O_NONBLOCK);
    fcntl(export->output, F_SETPIPE_SZ, 4 * RELAY_SIZE);
    demote(export->tool);
}

static void await_files(struct server *server)
{
    const struct export *export = &server->export;
    struct keeper *keeper = &server->keeper;
    if (keeper->attempts < export->awaited_attempt) {
        keeper->haste = HASTE_CAPPED;
        keeper->scheduled |= !keeper_is_saving(keeper);
    } else if (export->awaited_attempt && keeper->last_error) {
        end(server, "the snapshot that it needs was not saved");
    } else if (keeper->log.written >= export->position) {
        start_tool(server);
    } else if (log_error(&keeper->log)) {
        end(server, "the log cannot be written");
    }
}

/* The tool's last line says why it failed. */
static void end_with_tool(struct server *server, int status)
{
    struct export *export = &server->export;
    struct failure failure = {""};
    off_t size = lseek(export->messages, 0, SEEK_END), wanted = MIN(size, (off_t)sizeof failure.message);
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL)
        failure_set(&failure, "the process that writes it was ended by a signal: %s",
                    strsignal(WTERMSIG(status)));
    else if (WIFSIGNALED(status) || wanted <= 0 ||
             pread(export->messages, failure.message, (size_t)wanted - 1, size - wanted) <= 0)
        failure_set(&failure, "the process that writes it was killed, perhaps for lack of memory");
    const char *line_end = strrchr(failure.message, '\n');
    export->tool = 0;
    end(server, status == 0 ? NULL : line_end ? line_end + 1 : failure.message);
}

/* Returns whether there may be more at once. */
static bool relay(struct server *server)
{
    struct export *export = &server->export;
    struct client *client = server->instance.exportee;
    struct buffer *output = &client->connection.reply.buffer;
    if (connection_unsent(&client->connection) >= RELAY_SIZE) {
        if ((clock_steady_ms() - export->sent_ms) / 1000 >= server->instance.settings.repl_timeout) {
            client_kill(&server->instance, client);
            end(server, "the client has taken nothing for repl-timeout");
        }
        return false;
    }

    size_t start = output->length;
    if (export->sent_bytes == 0)
        buffer_printf(output, "$EOF:%s\r\n", export->mark);
    ssize_t count = read(export->output, buffer_reserve(output, RELAY_SIZE), RELAY_SIZE);
    output->length = count > 0 ? output->length + (size_t)count : start;
    int status;
    if (count > 0) {
        export->sent_bytes += (uint64_t)count;
        send_bytes(server, BYTES(""));
    } else if (count == 0 && waitpid(export->tool, &status, WNOHANG) == export->tool) {
        end_with_tool(server, status);
    }
    return count == RELAY_SIZE;
}

int64_t export_advance(struct server *server)
{
    struct export *export = &server->export;
    if (export->phase == EXPORT_REAPS && waitpid(export->tool, NULL, WNOHANG) != 0)
        *export = (struct export){0};
    if (export->phase == EXPORT_IDLE || export->phase == EXPORT_REAPS)
        return export->phase == EXPORT_IDLE ? IDLE_US : POLL_US;
    if (!server->instance.exportee || server->instance.exportee->closing || server->instance.loading) {
        end(server, server->instance.loading ? "the data is being replaced" : "its connection was closed");
        return POLL_US;
    }
    if (export->sent_bytes == 0 && clock_steady_ms() - export->sent_ms >= KEEPALIVE_MS)
        send_bytes(server, BYTES("\n"));
    if (export->phase == EXPORT_AWAITS_FILES)
        await_files(server);
    return export->phase == EXPORT_RELAYS && relay(server) ? 0 : POLL_US;
}

void export_close(struct export *export)
{
    stop_tool(export);
    if (export->tool)
        waitpid(export->tool, NULL, 0);
}
